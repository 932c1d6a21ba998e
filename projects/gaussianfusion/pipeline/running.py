"""`gfpp run` on a recording."""

import threading
from contextlib import ExitStack

import numpy as np
from tqdm import tqdm

from gaussianfusion.datasets.recordings import Recording
from gaussianfusion.errors import UserError
from gaussianfusion.pipeline import events, health
from gaussianfusion.pipeline.finders import Finder
from gaussianfusion.pipeline.lookout import Lookout
from gaussianfusion.pipeline.publishing import Publisher, RunSettings
from gaussianfusion.tracking.alarms import TrackAlarms
from gaussianfusion.tracking.tracker import Tracker

_USUAL_INTERVAL = 2.5  # seconds, for a sensor that has given only one picture or turn
_PROGRESS = "{l_bar}{bar}| {n:.0f}/{total:.0f} s of the recording [{elapsed}<{remaining}]"


def _interval(times: np.ndarray) -> float:
    return float(np.median(np.diff(np.sort(times)))) if len(times) > 1 else _USUAL_INTERVAL


def _check(recording: Recording, with_camera: bool) -> None:
    first_report = next(iter(recording.ais()), None)
    if not (recording.turns or with_camera or (first_report and recording.navigation)):
        raise UserError(
            f"{recording.name}: has no radar, and no AIS with a position of its own. To use its "
            "camera, name a MODEL or a --detector."
        )


def run_recording(
    recording: Recording,
    find: Finder | None,
    settings: RunSettings,
    stop: threading.Event | None = None,
) -> str:
    """Track through a recording, or until `stop` is set. Without `find`, its camera is not used."""
    _check(recording, find is not None)
    start, end = events.span(recording, find is not None)
    period = _interval(np.array([turn.sweep.end for turn in recording.turns]))
    interval = max(_interval(recording.camera.times), settings.every) if find else period
    lookout = Lookout(
        recording.name,
        recording.rig,
        recording.navigation,
        find,
        health.CameraHealth(start, interval) if find else None,
        health.RadarHealth(start, period) if recording.turns else None,
        Tracker(settings.max_coast),
        TrackAlarms(settings.limits),
    )
    read = 0
    with ExitStack() as stack:
        publisher = Publisher(settings, interval, stack)
        progress = stack.enter_context(tqdm(desc="run", total=end - start, bar_format=_PROGRESS))
        for event in events.replay(recording, find is not None, settings.every):
            read += not isinstance(event, events.Tick)
            if line := lookout.handle(event):
                publisher.publish(lookout.situation(line))
                progress.update(min(event.time, end) - start - progress.n)
            if stop and stop.is_set():
                return f"Stopped after {progress.n:.0f} s; {publisher.summary()}"
        if not read:
            raise UserError(f"{recording.name}: none of its files could be read. Copy them again.")
    return publisher.summary()
