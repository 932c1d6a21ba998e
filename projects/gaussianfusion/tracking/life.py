"""The life of a radar's or a camera's track: when it is confirmed, held, and given up."""

import math
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gaussianfusion.tracking.measurements import Measurement, Source, Start

_REMEMBERED_SCANS = 16
# Evidence is the natural logarithm of the odds that a track is an object and not clutter.
_CONFIRMING_EVIDENCE, _DROPPING_EVIDENCE, _MAX_EVIDENCE = 8.0, -2.5, 12.0
_PROMISING_EVIDENCE = 2.5  # which two good plots give
_MAX_HIT_EVIDENCE = 3.0  # So it takes four turns, however clean the sea is.
_MISS_EVIDENCE = math.log(0.3)  # for an echo that shows in 70% of the turns
# Where the clutter is unknown, a track must be seen in most scans over this many seconds.
_CONFIRM_SECONDS = 1.0
_SETTLING_SECONDS = 5.0
_CAMERA_HITS = 3  # from which a track is afloat, whatever the radar takes for land
_SPREAD_MEMORY = 0.95  # the share of a hull's extent that is kept through a smaller sighting


@dataclass
class SensorRecord:
    """What one sensor has made of one track, since it first saw it."""

    first: float
    last: Measurement
    hits: int = 0
    chances: int = 0
    scans: deque[int] = field(default_factory=lambda: deque(maxlen=_REMEMBERED_SCANS))  # that hit


@dataclass(eq=False)
class Life:
    """All that is known of a track besides its motion."""

    born: float
    seen: float = -math.inf  # the time of its newest sighting
    heard: float = -math.inf  # when a sighting last arrived
    hidden: float = -math.inf  # when it last lay in the shadow of another object
    id: int | None = None  # given when it is first reported
    confirmed: bool = False
    moving: bool = False
    evidence: float = 0.0
    start: Start = Start.ANY
    turns_inland: int = 0  # for which it has stood on land or behind it
    range_time: float = -math.inf  # of the newest range that was used
    echo_time: float = -math.inf  # of the newest one that came from a radar
    bias: np.ndarray = field(default_factory=lambda: np.zeros((2, 2)))
    spread: np.ndarray = field(default_factory=lambda: np.zeros((2, 2)))
    details: Mapping[str, Any] = field(default_factory=dict)
    records: dict[Source, SensorRecord] = field(default_factory=dict)

    def hit(self, measurement: Measurement, scan: int, now: float, density: float | None) -> None:
        """Note a sighting. `density` is its likelihood, which a track's first sighting lacks."""
        source, time = measurement.source, measurement.time
        record = self.records.setdefault(source, SensorRecord(time, measurement))
        record.hits += 1
        record.chances += 1
        record.scans.append(scan)
        record.last = measurement
        self.seen, self.heard = max(self.seen, time), now
        self.details = {**self.details, **measurement.details}
        if measurement.clutter is None:
            mostly_seen = 2 * record.hits > record.chances
            self.confirmed |= mostly_seen and time - record.first >= _CONFIRM_SECONDS
            return
        self.start = measurement.start
        if density is not None:
            gain = min(math.log(density / measurement.clutter), _MAX_HIT_EVIDENCE)
            self.evidence = min(self.evidence + gain, _MAX_EVIDENCE)

    def is_promising(self, measurement: Measurement, density: float) -> bool:
        """Whether this new track, with one more sighting, is enough to bring back an unseen one."""
        if measurement.clutter is None:
            return True
        return self.evidence + math.log(density / measurement.clutter) >= _PROMISING_EVIDENCE

    def take_range(self, measurement: Measurement) -> None:
        """Note that a sighting's range was used, and not only its bearing."""
        self.range_time = max(self.range_time, measurement.time)
        if measurement.echo_time is not None:
            self.echo_time = max(self.echo_time, measurement.echo_time)
        elif measurement.source == "radar":
            self.echo_time = max(self.echo_time, measurement.time)
        self.bias = measurement.bias
        self.spread = max(_SPREAD_MEMORY * self.spread, measurement.spread, key=np.trace)

    def miss(self, source: Source) -> None:
        """Note that a sensor could have seen the track, and did not."""
        if record := self.records.get(source):
            record.chances += 1
            if record.last.clutter is not None:
                self.evidence = max(self.evidence + _MISS_EVIDENCE, 2 * _DROPPING_EVIDENCE)

    @property
    def has_evidence(self) -> bool:
        """Whether its echoes are enough to confirm it, where it is."""
        allowed = self.start is Start.ANY or (self.start is Start.MOVING and self.moving)
        return allowed and self.evidence >= _CONFIRMING_EVIDENCE

    @property
    def is_by_evidence(self) -> bool:
        """Whether a radar has seen it whose clutter is known."""
        return any(record.last.clutter is not None for record in self.records.values())

    @property
    def is_settled(self) -> bool:
        """Whether it has lain still and been seen for long enough to be there still."""
        return self.confirmed and not self.moving and self.seen - self.born >= _SETTLING_SECONDS

    @property
    def is_known_to_camera(self) -> bool:
        return "camera" in self.records and self.records["camera"].hits >= _CAMERA_HITS

    @property
    def lacks_echo(self) -> bool:
        """Whether it is a camera's track that the radar has yet to bear out."""
        return "camera" in self.records and self.evidence < _PROMISING_EVIDENCE

    @property
    def is_likely(self) -> bool:
        return self.confirmed or self.evidence > _CONFIRMING_EVIDENCE / 2

    @property
    def is_clutter(self) -> bool:
        return self.evidence < _DROPPING_EVIDENCE and "camera" not in self.records

    @property
    def is_worth_showing(self) -> bool:
        """Most new tracks of a radar are clutter, and are kept back until they are confirmed."""
        return self.confirmed or any(r.last.clutter is None for r in self.records.values())

    def was_seen_beside(self, other: Life) -> bool:
        """Whether one scan lately had a measurement for each, which makes them two objects."""
        return any(
            source in other.records
            and not set(record.scans).isdisjoint(other.records[source].scans)
            for source, record in self.records.items()
        )

    def absorb(self, other: Life) -> None:
        """Take over the past of a duplicate."""
        self.born, self.seen = min(self.born, other.born), max(self.seen, other.seen)
        self.heard = max(self.heard, other.heard)
        self.details = {**other.details, **self.details}
        self.evidence = max(self.evidence, other.evidence)
        for source, record in other.records.items():
            if source not in self.records or self.records[source].last.time < record.last.time:
                self.records[source] = record
