"""`Tracker`: identity, course and speed over ground, and closest approach, from all sensors."""

import itertools
import math
from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from gaussianfusion.errors import UserError
from gaussianfusion.geometry.ellipses import mahalanobis
from gaussianfusion.geometry.geodesy import Origin, world2world
from gaussianfusion.geometry.poses import transform
from gaussianfusion.inference.targets import Target
from gaussianfusion.parallel import one_blas_thread
from gaussianfusion.tracking.ais_links import AisLinks
from gaussianfusion.tracking.ais_tracks import AisTracks, Vessel
from gaussianfusion.tracking.filters import MOORED
from gaussianfusion.tracking.life import Life
from gaussianfusion.tracking.measurements import Measurement, Scan
from gaussianfusion.tracking.noise import NoiseEstimate
from gaussianfusion.tracking.sensor_tracks import SensorTracks
from gaussianfusion.tracking.target_scans import target_measurements
from gaussianfusion.tracking.tracks import OwnShip, Status, Track

_OWN_SECONDS = 3.0  # over which the own ship's velocity is measured
_AGREEING_DISTANCE = 9.0  # squared, by the covariance of an AIS position
_LINK_SECONDS = 1.0  # between two comparisons of AIS with the other tracks


class Tracker:
    """Follows objects in the world frame.

    `update` takes one frame's targets. To mix sensors, call `add` with each one's scans as they
    come, and `tracks` whenever the picture is wanted.

    Args:
        max_coast: Seconds for which a long-held track is reckoned on without a sighting.

    Example:
        >>> tracker = Tracker()
        >>> tracks = tracker.update(time, targets, own_ship=dict(north=0, east=0, heading=90))
    """

    def __init__(self, max_coast: float = 20.0) -> None:
        self.max_coast, self._ids = max_coast, itertools.count(1)
        self.reset()

    def reset(self) -> None:
        """Forget every track, as for another recording. Ids are not used again."""
        self._sensors, self._ais = SensorTracks(self.max_coast), AisTracks()
        self._links, self._linked_at = AisLinks(), -math.inf
        self._noise = NoiseEstimate()
        self._origin: Origin | None = None
        self._own: deque[tuple[float, ...]] = deque()
        self._time = self._picture_time = self._news_time = -math.inf

    def move_origin(self, origin: Origin | None) -> None:
        """From now on, north and east are from this latitude and longitude."""
        if origin is None or origin == self._origin:
            return
        change, self._origin = world2world(self._origin, origin), origin
        self.move_sensor_tracks(change)
        self._ais.move(change)
        self._own = deque((time, *transform(change, [*place, 0])[:2]) for time, *place in self._own)

    def move_sensor_tracks(self, change: np.ndarray) -> None:
        """Move all tracks but those of AIS by a pose (4, 4), as when the ship's is corrected."""
        self._sensors.estimates = self._sensors.estimates.moved(change)
        self._noise.forget_places()

    @property
    def own_velocity(self) -> np.ndarray | None:
        """North and east in m/s, over the last few seconds of `update`."""
        if len(self._own) < 2 or self._own[-1][0] == self._own[0][0]:
            return None
        change = np.subtract(self._own[-1], self._own[0])
        return change[1:] / change[0]

    @property
    def radar_yaw(self) -> tuple[float, float]:
        """The degrees that the radar's yaw lacks, judging by AIS, and the deviation of that."""
        yaw, deviation = self._links.yaw
        return math.degrees(yaw), math.degrees(deviation)

    @property
    def landmarks(self) -> np.ndarray:
        """The places (n, 2) of the confirmed tracks that stand still."""
        still = [life.confirmed and not life.moving for life in self._sensors.lives]
        return self._sensors.estimates.means[np.flatnonzero(still), MOORED, :2]

    def update(
        self,
        time: float,
        targets: Sequence[Target | Mapping[str, Any]],
        own_ship: Mapping[str, Any] | None = None,
    ) -> list[dict[str, Any]]:
        """Take one frame's targets, and return every track. A lost one is returned once.

        A target needs `north` and `east`; others are passed over. With `own_ship`, tracks also
        get their range, bearing and closest approach. If `own_ship` or the targets have an
        `origin`, the tracks follow it when it moves. A late frame is used too, and the tracks
        are then of the newest time so far.
        """
        if time < self._time - self.max_coast:
            raise UserError(
                f"The time goes back from {self._time} to {time}. Sort the frames by time."
            )
        given = [vars(target) if isinstance(target, Target) else target for target in targets]
        place = np.array([own_ship["north"], own_ship["east"]], float) if own_ship else None
        if place is not None and not np.isfinite(place).all():
            raise UserError(f"own_ship at the time {time} has a NaN. Give None if it is unknown.")
        origins = (entry.get("origin") for entry in (own_ship or {}, *given))
        self.move_origin(next(filter(None, origins), None))
        measurements = target_measurements(time, given, place, self._noise)
        self.add(Scan("camera", time, [m for m in measurements if m.source == "camera"]))
        # A frame is no chance for the radar to see, unless it brings some of the radar's targets.
        if echoes := [m for m in measurements if m.source == "radar"]:
            self.add(Scan("radar", time, echoes))
        own = None
        if own_ship and place is not None:
            own = self._own_ship(time, place, own_ship.get("heading"))
        self._time = max(self._time, time)
        return [track.to_json(own) for track in self.tracks(self._time, place)]

    def _own_ship(self, time: float, place: np.ndarray, heading: float | None) -> OwnShip:
        """At the newest time so far."""
        if time >= self._time:
            self._own.append((time, *place))
            while len(self._own) > 2 and time - self._own[0][0] > _OWN_SECONDS:
                self._own.popleft()
        elif self.own_velocity is not None:
            place = place + (self._time - time) * self.own_velocity
        return OwnShip(place, self.own_velocity, heading)

    @one_blas_thread()
    def add(self, scan: Scan) -> list[Measurement]:
        """Take one sensor's scan. Returns its measurements that no likely track explains."""
        if scan.source != "ais":
            # A live picture's scan may come after a newer turn's, and its boxes are still news.
            newest = self._picture_time if scan.source == "camera" else self._sensors.time
            self._news_time = max(scan.time, newest)
            if scan.source == "camera":
                self._picture_time = self._news_time
            return self._sensors.add(scan)
        self._ais.add(scan.time, scan.measurements)
        return []

    @one_blas_thread()
    def tracks(self, time: float, own_place: np.ndarray | None = None) -> list[Track]:
        """Every track at `time`, or at the newest scan's if that is later. A lost one comes once.

        AIS vessels are joined with the other tracks only if `own_place` (2,) is given.
        """
        time = max(time, self._sensors.time, self._ais.time)
        self._sensors.advance(time)
        self._ais.advance(time)
        ended = self._ended()
        if own_place is not None and time - self._linked_at >= _LINK_SECONDS:
            self._links.update(self._ais, self._sensors, own_place)
            self._linked_at = time
        lives = self._sensors.lives
        rows = np.flatnonzero([life.is_worth_showing for life in lives])
        states = zip(*self._sensors.estimates.rows(rows).combined())
        own = {lives[row]: self._of_sensors(lives[row], *state) for row, state in zip(rows, states)}
        shown: list[tuple[Life | Vessel, Track]] = []
        for vessel, *state in zip(self._ais.vessels, *self._ais.estimates.combined()):
            track, life = _of_vessel(vessel, *state), self._links.links.get(vessel)
            if life is not None and life in own:
                seen = own.pop(life)
                if retired := _share_id(vessel, life):
                    ended.append(replace(seen, id=retired, status="lost", sources=()))
                track = _fused(track, seen)
            shown.append((vessel, track))
        live = []
        for holder, track in [*shown, *own.items()]:
            holder.id = holder.id or next(self._ids)
            live.append(replace(track, id=holder.id))
        return sorted(live, key=lambda track: track.id) + ended

    def add_sensor_velocity(self, change: np.ndarray) -> None:
        """Add m/s (2,) to all tracks but those of AIS, as when the ship's velocity is corrected."""
        self._sensors.add_velocity(change)

    def _ended(self) -> list[Track]:
        ended = []
        for vessel, estimates in self._ais.ended:
            life = self._links.links.pop(vessel, None)
            if life in self._sensors.lives and life.id is None:  # Its echo carries the id on.
                life.id = vessel.id
            elif vessel.id:
                track = _of_vessel(vessel, *(moment[0] for moment in estimates.combined()))
                ended.append(replace(track, status="lost", sources=(), vanished=True))
        for life, estimates, vanished in self._sensors.ended:
            if life.id:
                track = self._of_sensors(life, *(moment[0] for moment in estimates.combined()))
                ended.append(replace(track, status="lost", sources=(), vanished=vanished))
        self._ais.ended.clear()
        self._sensors.ended.clear()
        return ended

    def _of_sensors(self, life: Life, mean: np.ndarray, covariance: np.ndarray) -> Track:
        sources, details = self._sensors.holders(life), dict(life.details)
        camera = life.records.get("camera")
        if "bbox" in details and (camera is None or camera.last.time < self._news_time):
            details["bbox"] = None
        if life.seen < self._news_time and "radar" in sources:
            details.update(range_source="radar")
        elif life.seen < self._news_time:
            details.update(bbox=None, range_source="reckoning", radar_time=None)
        status: Status = "tracking" if life.confirmed else "acquiring"
        track = _track(life, status, mean, covariance, life.bias)
        return replace(track, sources=tuple(sorted(sources)), details=details, spread=life.spread)


def _track(
    holder: Life | Vessel,
    status: Status,
    mean: np.ndarray,
    covariance: np.ndarray,
    bias: np.ndarray,
) -> Track:
    velocity = mean[2:] if holder.moving else np.zeros(2)
    withheld = mean[2:] - velocity
    velocity_covariance = covariance[2:, 2:] + withheld[:, None] * withheld
    return Track(
        holder.id or 0, status, mean[:2], covariance[:2, :2] + bias, velocity, velocity_covariance
    )


def _of_vessel(vessel: Vessel, mean: np.ndarray, covariance: np.ndarray) -> Track:
    track = _track(vessel, "tracking", mean, covariance, vessel.last.bias)
    return replace(
        track, sources=("ais",), mmsi=vessel.mmsi, details=vessel.details, spread=vessel.last.spread
    )


def _share_id(vessel: Vessel, life: Life) -> int | None:
    """Give the vessel the older of the two ids. Returns the other, if both had one."""
    ids = sorted(filter(None, (vessel.id, life.id)))
    vessel.id, life.id = ids[0] if ids else None, None
    return ids[1] if len(ids) == 2 else None


def _fused(reported: Track, seen: Track) -> Track:
    """The ship's own sensors refine what AIS says, where they agree with it."""
    agrees = mahalanobis(seen.place - reported.place, reported.covariance) < _AGREEING_DISTANCE
    both = [reported, seen] if agrees else [reported]
    place = min(both, key=lambda track: np.trace(track.covariance))
    motion = min(both, key=lambda track: np.trace(track.velocity_covariance))
    return replace(
        reported,
        place=place.place,
        covariance=place.covariance,
        velocity=motion.velocity,
        velocity_covariance=motion.velocity_covariance,
        sources=(*seen.sources, "ais"),
        spread=max(reported.spread, seen.spread, key=np.trace),
        details={**seen.details, **reported.details},
    )
