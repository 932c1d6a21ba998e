"""Whether each sensor works. A failed one must never look like an empty sea."""

import math

import cv2
import numpy as np

from gaussianfusion.pipeline.events import SweptTurn
from gaussianfusion.pipeline.reckoning import ShipState
from gaussianfusion.tracking.alarms import Alarm

OK = "ok"
_SILENT_SECONDS, _SILENT_FRAMES = 2.5, 2.0  # A camera is silent after the longer of the two.
_SILENT_TURNS = 1.85  # so that the alarm is out before the second missing turn is due
_DARK_LEVEL, _DARK_PERCENTILE = 24, 98  # A night's few lights do not make a picture.
_BLANK_LEVELS = 8  # between a picture's darkest and brightest pixel
_SAME_LEVELS = 2  # by which a codec's repeats of one picture differ
_FROZEN_SECONDS = 1.5
_SAMPLE_STEP = 4  # pixels
_MOVED_CELLS = 2.0  # After so much way, no true turn is the same as the last.
_LEAST_COVERAGE = 0.8  # of a live turn's spokes
_MESSAGES = dict(
    camera_silent="The camera sends no pictures.",
    camera_dark="The camera's picture is dark.",
    camera_blank="The camera's picture is blank.",
    camera_frozen="The camera repeats one picture.",
    camera_stalled="The model gives no answer.",
    radar_incomplete="Much of each radar turn does not arrive.",
    radar_silent="The radar sends no turns.",
    radar_blank="The radar shows no echo at all. It may be on standby.",
    radar_frozen="The radar repeats one turn.",
    no_position="The ship's position is unknown. Tracks are reckoned from the last one.",
    no_heading="The ship's heading is unknown. Courses are wrong once the ship turns.",
)


class CameraHealth:
    """`interval` is the usual seconds between pictures, and `start` when the first is awaited."""

    def __init__(self, start: float, interval: float) -> None:
        self._patience = max(_SILENT_SECONDS, _SILENT_FRAMES * interval)
        self._heard = self._changed = start
        self._image: np.ndarray | None = None
        self._fault = OK

    def add(self, time: float, image: np.ndarray) -> bool:
        """Whether the picture shows the sea as it is now."""
        same = self._image is not None and self._image.shape == image.shape
        if not same or cv2.norm(image, self._image, cv2.NORM_INF) > _SAME_LEVELS:  # type: ignore[arg-type]
            self._image, self._changed = image, time
        self._heard, sample = time, image[::_SAMPLE_STEP, ::_SAMPLE_STEP]
        if np.mean(sample <= _DARK_LEVEL) >= _DARK_PERCENTILE / 100:
            self._fault = "dark"
        elif np.ptp(sample[..., 1]) <= _BLANK_LEVELS:
            self._fault = "blank"
        elif time - self._changed >= _FROZEN_SECONDS:
            self._fault = "frozen"
        else:
            self._fault = OK
        return self._fault == OK and self._changed == time

    def state(self, time: float) -> str:
        return "silent" if time - self._heard > self._patience else self._fault


class RadarHealth:
    """`period` is the usual seconds between turns, and `start` when the first is awaited.

    Without a period, that of the newest turn is taken.
    """

    def __init__(self, start: float, period: float | None) -> None:
        self._heard, self._period = start, period
        self._turn_seconds, self._incomplete_turns = 0.0, 0
        self._ranges, self._place = np.zeros(0), np.zeros(2)
        self._blank_turns, self._fault = 0, OK

    def add(self, turn: SweptTurn, place: np.ndarray) -> bool:
        """Whether the turn shows the sea as it is now. `place` (2,) is the ship's, in metres."""
        self._heard, ranges = turn.time, turn.outlines.ranges
        self._turn_seconds = turn.turn.sweep.end - turn.turn.sweep.start
        is_whole = turn.coverage >= _LEAST_COVERAGE
        self._incomplete_turns = 0 if is_whole else self._incomplete_turns + 1
        if not np.array_equal(ranges, self._ranges):
            self._ranges, self._place = ranges, place
        self._blank_turns = 0 if len(ranges) else self._blank_turns + 1
        if self._blank_turns:
            self._fault = "blank" if self._blank_turns >= 2 else self._fault
        elif math.dist(place, self._place) > _MOVED_CELLS * turn.cell:
            self._fault = "frozen"
        else:
            self._fault = "incomplete" if self._incomplete_turns >= 2 else OK
        return self._fault != "frozen"

    def state(self, time: float) -> str:
        patience = max(_SILENT_TURNS * (self._period or self._turn_seconds), 1.0)
        return "silent" if time - self._heard > patience else self._fault


def navigation_state(ship: ShipState) -> str:
    faults = ["no position"] * (not ship.has_position) + ["no heading"] * (not ship.has_heading)
    return " and ".join(faults) or OK


def sensor_alarms(states: dict[str, str]) -> list[Alarm]:
    """An alarm for each fault in a line's `sensors`."""
    alarms = []
    for sensor, state in states.items():
        for fault in [] if state == OK else state.split(" and "):
            kind = fault.replace(" ", "_") if sensor == "navigation" else f"{sensor}_{fault}"
            alarms.append(Alarm(kind, _MESSAGES[kind], dict(sensor=sensor)))
    return alarms
