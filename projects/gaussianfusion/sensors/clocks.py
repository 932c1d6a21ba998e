"""Every sensor's times on one clock: that of the GNSS receiver, or the computer's without one."""

import math
import statistics
import time
from collections import deque

import numpy as np

from gaussianfusion.sensors.navigation import Navigation
from gaussianfusion.sensors.nmea import with_tag_time
from gaussianfusion.sensors.readings import ClockStep, NmeaLine

_BOOT_TIME = time.time() - time.monotonic()
_MAX_DRIFT = 0.002  # seconds a second, by which a sensor's clock may run slow
MAX_SLEW = 1.0
"""Seconds. No track survives a greater change of the ship's clock."""
_VOTING_SECONDS = 9  # each of which gives one estimate of the offset
_KEPT_ARRIVALS = 2000  # sentences, which is some seconds of the busiest bus


def local_time() -> float:
    """The computer's Unix seconds. They do not jump when its clock is set."""
    return _BOOT_TIME + time.monotonic()


class SensorClock:
    """A sensor's own times as local ones, by the message that was least delayed."""

    def __init__(self) -> None:
        self._offset, self._arrival, self._sensor_time = math.inf, -math.inf, -math.inf

    def local(self, sensor_time: float, arrival: float) -> float:
        if sensor_time < self._sensor_time:  # It was set back, or has started again.
            self._offset = math.inf
        drift = _MAX_DRIFT * abs(arrival - self._arrival)
        self._offset = min(self._offset + drift, arrival - sensor_time)
        self._arrival, self._sensor_time = arrival, sensor_time
        return sensor_time + self._offset


class ShipClock:
    """Feeds a `Navigation`, and learns from its fixes how far off the local clock is.

    Attributes:
        offset: Seconds to add to a local time.
        is_set: Whether the offset comes from a fix.
    """

    def __init__(self, variation: float | None, near: float | None = None) -> None:
        self.offset, self.is_set = 0.0, False
        self._settings = variation, near
        self._start_afresh()

    def _start_afresh(self) -> None:
        variation, near = self._settings
        self.navigation = Navigation(variation=variation, near=near)
        self._arrivals: deque[tuple[int, float]] = deque(maxlen=_KEPT_ARRIVALS)
        self._estimates: dict[int, float] = {}  # by the whole local second

    def add(self, line: NmeaLine) -> NmeaLine:
        """Returns the line with a tag of its local time, as a log should have it."""
        line = line._replace(text=with_tag_time(line.text, line.time))
        self.navigation.add_sentence(line.text)
        self._arrivals.append((self.navigation.bus.count, line.time))
        return line

    def update(self, now: float) -> ClockStep | None:
        """Follow the newest fixes at a local time. The first setting, and a jump, give a step."""
        self._estimate()
        if not self._estimates:
            return None
        change = statistics.median_high(self._estimates.values()) - self.offset
        self.offset += change
        was_set, self.is_set = self.is_set, True
        if was_set and abs(change) <= MAX_SLEW:
            return None
        if was_set:  # The receiver's clock has jumped. Its earlier fixes would mix with new ones.
            self._start_afresh()
        return ClockStep(now + self.offset, change, corrects_the_past=not was_set)

    def _estimate(self) -> None:
        if not self._arrivals:
            return
        fixes = self.navigation.fixes
        counts, arrivals = np.array(self._arrivals).T
        recent = fixes.rows(fixes.order > counts[0])
        arrived = arrivals[np.searchsorted(counts, recent.order)]
        for fix_time, arrival in zip(recent.times.tolist(), arrived.tolist()):
            # Of one second's fixes, the one that was least delayed tells the most.
            earlier = self._estimates.get(int(arrival), -math.inf)
            self._estimates[int(arrival)] = max(earlier, fix_time - arrival)
        self._estimates = dict(sorted(self._estimates.items())[-_VOTING_SECONDS:])
