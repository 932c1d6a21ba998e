"""Tracks for chart plotters and maps: a stream of NMEA 0183, and GeoJSON features."""

import math
from typing import NamedTuple

import numpy as np

from gaussianfusion.geometry.geodesy import to_globe
from gaussianfusion.outputs import sentences
from gaussianfusion.outputs.sentences import Line

_INTERVAL = 1.0  # seconds between two rounds of sentences
_ALARM_INTERVAL = 10.0  # seconds after which a standing alarm is sent again
_DANGER_SECONDS = 360.0  # A closest approach that is farther off than this does not count.
_DANGER_SPEED = 1.0  # m/s: an approach one second later is as safe as one this much wider
_LINE_SHARE = 0.9  # of a serial line's capacity is used, so that no queue builds up
_TTM_BYTES = 76
_MAX_BUDGET_SECONDS = 3.0


def features(line: Line) -> list[dict]:
    """A GeoJSON point for each track of a line that has a place on the chart."""
    return [
        dict(
            type="Feature",
            geometry=dict(
                type="Point",
                coordinates=to_globe(track["north"], track["east"], line["origin"])[::-1],
            ),
            properties=dict(track, time=sentences.utc(line["time"]).isoformat()),
        )
        for track in line["targets"]
        if track["north"] is not None
    ]


def safety(track: Line) -> float:
    """Metres; the least is the most dangerous."""
    tcpa = track.get("tcpa")
    if tcpa is None or not 0 < tcpa < _DANGER_SECONDS:
        return track["range"] + _DANGER_SPEED * _DANGER_SECONDS
    return track["cpa"] + _DANGER_SPEED * tcpa


class _Sent(NamedTuple):
    """A track as the plotter last had it. Its north and east are of its own line's origin."""

    line: Line
    track: Line


class NmeaEncoder:
    """Tracks as `TTM` and sensor alarms as `ALR`, once a second, the most dangerous first.

    Args:
        own_ship: Also send the `RMC` and `HDT` to plot them by.
        first_number: Targets are numbered from it up to 99, or from 100 on, a hundred numbers.
            With more tracks than numbers, the most dangerous are sent.
        bytes_a_second: Of a slow line. Half of it goes to the most dangerous targets, and the
            others share the rest in turn.
    """

    def __init__(
        self, own_ship: bool = False, first_number: int = 0, bytes_a_second: float | None = None
    ) -> None:
        self.own_ship, self.bytes_a_second = own_ship, bytes_a_second
        last = 99 if first_number < 100 else first_number + 99
        # A released number goes to the back, so that a plotter does not join two targets.
        self._free = list(range(first_number, last + 1))
        self._capacity = len(self._free)
        self._numbers: dict[int, int] = {}
        self._sent: dict[int, _Sent] = {}
        self._alarm_numbers: dict[str, int] = {}
        self._alarm_times: dict[str, float] = {}
        self._time = -math.inf

    def __call__(self, line: Line, own_velocity: np.ndarray | None) -> list[str]:
        """One line's sentences."""
        time, told = line["time"], self._alarms(line)
        if 0 <= time - self._time < 0.99 * _INTERVAL:
            return told
        seconds = min(abs(time - self._time), _MAX_BUDGET_SECONDS) if self._sent else _INTERVAL
        self._time = time
        if self.own_ship:
            told += sentences.own_ship_sentences(line, own_velocity)
        held = [
            t for t in line["targets"] if t["status"] != "lost" and sentences.can_be_sent(line, t)
        ]
        live = {track["id"]: track for track in sorted(held, key=safety)[: self._capacity]}
        for key in live:
            if key not in self._numbers and self._free:
                self._numbers[key] = self._free.pop(0)
        # Whatever the plotter was shown and is gone must be told lost, or it stays on the chart.
        lost = self._release([key for key in self._numbers if key not in live])
        frame = {key: line.get(key) for key in ("time", "origin", "own_ship", "antenna")}
        numbered = [key for key in live if key in self._numbers]
        for key in self._chosen(numbered, seconds, sum(map(len, told + lost))):
            delay = sum(map(len, told)) / self.bytes_a_second if self.bytes_a_second else 0.0
            number, track = self._numbers[key], live[key]
            told.append(sentences.target_sentence(number, line, track, own_velocity, time + delay))
            self._sent[key] = _Sent(frame, track)
        return told + lost

    def finish(self) -> list[str]:
        """Every target that the plotter has, as lost."""
        return self._release(list(self._numbers))

    def _chosen(self, keys: list[int], seconds: float, used: int) -> list[int]:
        """Those of the tracks, which are in order of danger, that fit the line this time."""
        if not self.bytes_a_second:
            return sorted(keys)
        count = max(1, int((_LINE_SHARE * self.bytes_a_second * seconds - used) / _TTM_BYTES))
        first = -(-count // 2)

        def last_sent(key: int) -> float:
            return self._sent[key].line["time"] if key in self._sent else -math.inf

        return keys[:first] + sorted(keys[first:], key=last_sent)[: count - first]

    def _release(self, keys: list[int]) -> list[str]:
        told = []
        for key in keys:
            self._free.append(number := self._numbers.pop(key))
            if sent := self._sent.pop(key, None):
                track = dict(sent.track, status="lost")
                told.append(sentences.target_sentence(number, sent.line, track, None, self._time))
        return told

    def _alarms(self, line: Line) -> list[str]:
        time, told = line["time"], []
        kinds = [alarm["kind"] for alarm in line.get("alarms", []) if "sensor" in alarm]
        for kind in dict.fromkeys([*kinds, *self._alarm_times]):
            number = self._alarm_numbers.setdefault(kind, len(self._alarm_numbers) + 1)
            if kind not in kinds:
                del self._alarm_times[kind]
            elif time - self._alarm_times.get(kind, -math.inf) >= _ALARM_INTERVAL:
                self._alarm_times[kind] = time
            else:
                continue
            told.append(sentences.alarm_sentence(number, kind, kind in kinds, time))
        return told
