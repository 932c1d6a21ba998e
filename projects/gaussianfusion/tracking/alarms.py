"""Alarms about tracks: one that will pass too close, and one that is lost."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gaussianfusion.geometry.ellipses import at_right_angles, unit, variance_along
from gaussianfusion.tracking.tracks import OwnShip, Track

_ENDING_MARGIN = 1.25  # times the limits, so that a track on the limit does not ring on and off
_MAX_DOUBT = 0.35  # The deviation of a CPA, as a share of the limit, up to which it is believed.
_BEAM_SHARE = 0.03  # of the range, by which the beam alone widens an echo to each side
# A danger must last for this share of the time that is left, and for these seconds at most.
_WAITING_SHARE, _MAX_WAIT = 0.15, 10.0
_LOST_SECONDS = 5.0  # for which a lost target's alarm is repeated


@dataclass(frozen=True)
class Alarm:
    kind: str
    message: str
    facts: dict[str, Any] = field(default_factory=dict)  # such as the track's `id`

    def to_json(self) -> dict[str, Any]:
        return dict(kind=self.kind, message=self.message, **self.facts)


@dataclass(frozen=True)
class AlarmLimits:
    cpa: float = 100.0  # metres
    tcpa: float = 180.0  # seconds
    lost_range: float = 3704.0  # metres, within which a lost target raises an alarm


class TrackAlarms:
    def __init__(self, limits: AlarmLimits) -> None:
        self.limits = limits
        self._dangerous: set[int] = set()
        self._threatening: dict[int, float] = {}  # since when each has seemed dangerous
        self._lost: list[tuple[float, Alarm]] = []

    def update(
        self, time: float, tracks: Sequence[Track], fields: Sequence[dict], own: OwnShip
    ) -> list[Alarm]:
        """The alarms that stand now. `fields` has each track as a line gives it."""
        alarms, dangerous, threatening = [], set(), {}
        self._lost = [(since, alarm) for since, alarm in self._lost if time - since < _LOST_SECONDS]
        for track, shown in zip(tracks, fields):
            if track.status == "tracking" and self._is_dangerous(track, shown, own):
                threatening[track.id] = self._threatening.get(track.id, time)
            since = threatening.get(track.id)
            if since is not None and (
                track.id in self._dangerous or _has_lasted(time - since, shown["tcpa"])
            ):
                dangerous.add(track.id)
                cpa, tcpa = shown["cpa"], shown["tcpa"]
                message = f"Track {track.id} will pass at {cpa:.0f} m in {tcpa:.0f} s."
                alarms.append(Alarm("cpa", message, dict(id=track.id, cpa=cpa, tcpa=tcpa)))
            near = shown["range"] <= self.limits.lost_range
            if track.vanished and (near or track.id in self._dangerous):
                place = {key: shown[key] for key in ("id", "latitude", "longitude", "range")}
                message = f"Track {track.id} is lost, at a range of {shown['range']:.0f} m."
                self._lost.append((time, Alarm("lost_target", message, place)))
        self._dangerous, self._threatening = dangerous, threatening
        alarms.sort(key=lambda alarm: alarm.facts["tcpa"])
        return alarms + [alarm for _, alarm in self._lost]

    def _is_dangerous(self, track: Track, shown: dict, own: OwnShip) -> bool:
        if own.velocity is None:
            return False
        tcpa, limits = shown["tcpa"], self.limits
        if not 0 < tcpa < _ENDING_MARGIN * limits.tcpa:
            return False
        aside = at_right_angles(unit(track.velocity - own.velocity))
        # A long ship's end passes closer than its middle. A straight hull's variance is L^2 / 12.
        reach = math.sqrt(3 * max(float(variance_along(aside, track.spread)), 0))
        cpa = shown["cpa"] - max(reach - _BEAM_SHARE * shown["range"], 0)
        if track.id in self._dangerous:
            return cpa < _ENDING_MARGIN * limits.cpa
        if not (track.sources and cpa < limits.cpa and tcpa < limits.tcpa):
            return False
        # A young track's course is a guess. The doubt shrinks with the time that is left.
        doubt = tcpa * math.sqrt(np.maximum(variance_along(aside, track.velocity_covariance), 0))
        return (
            doubt < _MAX_DOUBT * limits.cpa
            or cpa + doubt < limits.cpa
            or shown["range"] < limits.cpa
        )


def _has_lasted(seconds: float, tcpa: float) -> bool:
    """Most false tracks and wrong courses are over in a few turns. A near danger cannot wait."""
    return seconds >= min(_WAITING_SHARE * tcpa, _MAX_WAIT)
