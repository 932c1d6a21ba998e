"""The vessels that report themselves by AIS. A report's MMSI names its track."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from gaussianfusion.geometry.poses import transform_places
from gaussianfusion.tracking.association import Batch
from gaussianfusion.tracking.filters import Estimates
from gaussianfusion.tracking.measurements import Measurement
from gaussianfusion.tracking.motion import judge_motion

_VELOCITY_DEVIATION = 0.15  # m/s, of a reported speed and course
# A vessel is lost after several missed reports. Slow ones report every 3 minutes, others in 30 s.
_SLOW_TIMEOUT, _FAST_TIMEOUT = 600.0, 180.0  # seconds
_SLOW_SPEED = 1.5  # m/s
_MAX_SPEED = 60.0  # m/s; a longer step than this allows is a wrong position, or another sender
_STEP_SLACK = 200.0  # metres


@dataclass(eq=False)
class Vessel:
    mmsi: int
    born: float
    last: Measurement
    id: int | None = None
    moving: bool = False
    doubted: bool = False  # Its newest report was a jump, and was not used.
    details: Mapping[str, Any] = field(default_factory=dict)


class AisTracks:
    """`vessels[i]` and row i of `estimates` are one track, at `time`."""

    def __init__(self) -> None:
        self.time = -math.inf
        self.vessels: list[Vessel] = []
        self.estimates = Estimates.empty()
        self.ended: list[tuple[Vessel, Estimates]] = []

    def advance(self, time: float) -> None:
        if time <= self.time:
            return
        self.estimates, self.time = self.estimates.predicted(time - self.time), time
        speeds = np.hypot(*self.estimates.combined()[0][:, 2:].T)
        silences = time - np.array([vessel.last.time for vessel in self.vessels])
        self._end(silences > np.where(speeds < _SLOW_SPEED, _SLOW_TIMEOUT, _FAST_TIMEOUT))

    def move(self, world2world: np.ndarray) -> None:
        """To another world frame, by the pose (4, 4) of this one there."""
        self.estimates = self.estimates.moved(world2world)
        for vessel in self.vessels:
            place = transform_places(world2world, vessel.last.place)
            vessel.last = replace(vessel.last, place=place)

    def _end(self, over: np.ndarray) -> None:
        for row in np.flatnonzero(over):
            self.ended.append((self.vessels[row], self.estimates.rows(np.array([row]))))
        self.vessels = [vessel for vessel, gone in zip(self.vessels, over) if not gone]
        self.estimates = self.estimates.rows(~over)

    def add(self, time: float, reports: Sequence[Measurement]) -> None:
        """Take reports that had come by `time`. Of one vessel's, only the newest is used."""
        self.advance(time)
        newest = {r.mmsi: r for r in sorted(reports, key=lambda r: r.time) if r.mmsi is not None}
        rows = {vessel.mmsi: row for row, vessel in enumerate(self.vessels)}
        continuing: dict[int, Measurement] = {}
        for mmsi, report in newest.items():
            if mmsi not in rows:
                self.vessels.append(Vessel(mmsi, report.time, report, details=report.details))
                self.estimates = self.estimates.joined(self._started(report))
                continue
            vessel = self.vessels[rows[mmsi]]
            elapsed = report.time - vessel.last.time
            jumps = (
                np.hypot(*(report.place - vessel.last.place)) > _MAX_SPEED * elapsed + _STEP_SLACK
            )
            if elapsed <= 0:
                continue
            if jumps and not vessel.doubted:
                vessel.doubted = True
                continue
            if jumps:
                self.estimates.put(np.array([rows[mmsi]]), self._started(report))
            else:
                continuing[rows[mmsi]] = report
            vessel.last, vessel.doubted = report, False
            vessel.details = {**vessel.details, **report.details}
        index, batch = (
            np.array(list(continuing), int),
            Batch.of(list(continuing.values()), self.time),
        )
        updated = self.estimates.rows(index).updated(batch.observations)
        self.estimates.put(index, _with_velocities(updated, list(continuing.values())))
        was_moving = np.array([vessel.moving for vessel in self.vessels], bool)
        for vessel, moving in zip(self.vessels, judge_motion(self.estimates, was_moving).tolist()):
            vessel.moving = moving

    def _started(self, report: Measurement) -> Estimates:
        first = Estimates.start(Batch.of([report], self.time).observations)
        return _with_velocities(first, [report])


def _with_velocities(estimates: Estimates, reports: Sequence[Measurement]) -> Estimates:
    rows = np.flatnonzero([report.velocity is not None for report in reports])
    velocities = np.array([reports[row].velocity for row in rows.tolist()]).reshape(-1, 2)
    estimates.put(rows, estimates.rows(rows).with_velocities(velocities, _VELOCITY_DEVIATION))
    return estimates
