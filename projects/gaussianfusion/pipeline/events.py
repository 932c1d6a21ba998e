"""What sensors tell `gfpp run`, each at its own time, and a recording as a stream of that."""

import heapq
import itertools
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from gaussianfusion.datasets.recordings import Recording
from gaussianfusion.parallel import readable
from gaussianfusion.radar.swept_turns import SweptTurn, read_swept_turns
from gaussianfusion.sensors.ais import AisReport
from gaussianfusion.sensors.readings import CameraImage

_TICK_SECONDS = 0.25
_MAX_IDLE_SECONDS = 30.0  # When nothing at all comes for longer, the recording was paused.
_MAX_TAIL_SECONDS = 10.0  # by which navigation may outlast the sensors without their having failed


class AisEvent(NamedTuple):
    time: float
    report: AisReport


class Tick(NamedTuple):
    """Time passes, so that a silent sensor is noticed."""

    time: float


Event = CameraImage | SweptTurn | AisEvent | Tick


def recorded_turns(recording: Recording, with_points: bool = False) -> Iterator[SweptTurn]:
    if (radar := recording.rig.radar) is None:
        return iter(())
    return read_swept_turns(recording.turns, radar, with_points)


def _pictures(recording: Recording, every: float) -> Iterator[CameraImage]:
    times, chosen, last = recording.camera.times, [], -np.inf
    for index, time in enumerate(times.tolist()):
        # A camera's clock jitters, and a step of 0.9999 s should pass for a second.
        if time - last >= 0.99 * every:
            chosen.append(index)
            last = time
    if recording.decode:
        return (
            CameraImage(float(times[index]), image) for index, image in recording.decode(chosen)
        )
    return readable(lambda i: CameraImage(float(times[i]), recording.picture(i)), chosen, threads=1)


def span(recording: Recording, with_camera: bool) -> tuple[float, float]:
    """The Unix seconds at which a replay starts and ends."""
    times = [turn.sweep.end for turn in recording.turns]
    times += recording.camera.times.tolist() if with_camera else []
    fixes = recording.navigation.fix_times if recording.navigation else np.zeros(0)
    if not times:  # AIS alone
        return fixes[0], fixes[-1]
    if len(fixes) and fixes[-1] > max(times) + _MAX_TAIL_SECONDS:
        return min(times), fixes[-1]
    return min(times), max(times)


def replay(recording: Recording, with_camera: bool, every: float = 0.0) -> Iterator[Event]:
    """A recording's events in order of time, with ticks between them."""
    start, end = span(recording, with_camera)
    fixes = recording.navigation.fix_times if recording.navigation else np.zeros(0)
    streams: list[Iterable[Event]] = [
        (AisEvent(report.received, report) for report in recording.ais()),
        recorded_turns(recording, with_points=with_camera),
        _pictures(recording, every) if with_camera else (),
        (Tick(float(time)) for time in itertools.chain([start], fixes[fixes > start], [end])),
    ]
    now = start
    for event in heapq.merge(*streams, key=lambda event: event.time):
        if event.time > end:
            return
        until = min(event.time, now + _MAX_IDLE_SECONDS)
        yield from map(Tick, np.arange(now + _TICK_SECONDS, until, _TICK_SECONDS).tolist())
        if not isinstance(event, Tick) or event.time - now >= _TICK_SECONDS or event.time == end:
            yield event
            now = max(now, event.time)
