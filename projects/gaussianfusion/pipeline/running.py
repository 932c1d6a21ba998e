"""`gfpp run` on a recording."""

import sys
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

import numpy as np
from tqdm import tqdm

from gaussianfusion.datasets.recordings import Recording
from gaussianfusion.errors import UserError
from gaussianfusion.outputs.destinations import Destinations, open_destinations
from gaussianfusion.outputs.video_writer import open_video
from gaussianfusion.pipeline import events, health
from gaussianfusion.pipeline.finders import Finder
from gaussianfusion.pipeline.lookout import Line, Lookout
from gaussianfusion.tracking.alarms import AlarmLimits, TrackAlarms
from gaussianfusion.tracking.tracker import Tracker
from gaussianfusion.visualization.overlay import PICTURE_WIDTH
from gaussianfusion.visualization.track_view import draw_tracks

MAX_COAST = 30.0
"""Seconds; twelve turns of the usual radar."""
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


class _Announcer:
    """Tells standard error when an alarm starts, and when a sensor works again."""

    def __init__(self, start: float) -> None:
        self.counts: Counter[str] = Counter()
        self._start = start
        self._standing: dict[tuple, dict] = {}

    def __call__(self, line: Line) -> None:
        standing = {(alarm["kind"], alarm.get("id")): alarm for alarm in line["alarms"]}
        moment = f"{line['time'] - self._start:.1f} s"
        for key, alarm in standing.items():
            if key not in self._standing:
                self.counts[alarm["kind"]] += 1
                tqdm.write(f"{moment}: ALARM {alarm['kind']}. {alarm['message']}", sys.stderr)
        for key, alarm in self._standing.items():
            if key not in standing and "sensor" in alarm:
                tqdm.write(f"{moment}: the alarm {alarm['kind']} has ended.", sys.stderr)
        self._standing = standing


def run_recording(
    recording: Recording,
    find: Finder | None,
    destinations: Destinations,
    limits: AlarmLimits = AlarmLimits(),  # noqa: B008
    video: Path | None = None,
    every: float = 0.0,
    max_coast: float = MAX_COAST,
) -> str:
    """Track through a recording. Without `find`, its camera is not used."""
    _check(recording, find is not None)
    start, end = events.span(recording, find is not None)
    period = _interval(np.array([turn.sweep.end for turn in recording.turns]))
    interval = max(_interval(recording.camera.times), every) if find else period
    lookout = Lookout(
        recording.name,
        recording.rig,
        recording.navigation,
        find,
        health.CameraHealth(start, interval) if find else None,
        health.RadarHealth(start, period) if recording.turns else None,
        Tracker(max_coast),
        TrackAlarms(limits),
    )
    announce, picture, pictures, read = _Announcer(start), None, 0, 0
    unranged = 0
    with ExitStack() as stack:
        writer = stack.enter_context(open_destinations(destinations))
        rate = float(np.clip(1 / max(interval, 1e-3), 1, 60))
        add_picture = video and stack.enter_context(open_video(video, rate, PICTURE_WIDTH))
        progress = stack.enter_context(tqdm(desc="run", total=end - start, bar_format=_PROGRESS))
        for event in events.replay(recording, find is not None, every):
            line = lookout.handle(event)
            read += not isinstance(event, events.Tick)
            if line is None:
                continue
            announce(line)
            unranged += len(line["unranged"])
            writer.write(line, lookout.ship.velocity)
            picture = event.image if isinstance(event, events.CameraImage) else picture
            # The video goes on through a sensor's silence, since its alarm is to be seen.
            due = isinstance(event, events.CameraImage if find else events.SweptTurn)
            if add_picture and (due or event.time - start >= (pictures + 2) * interval):
                add_picture(_draw(lookout, line, picture))
                pictures = max(pictures + 1, int((event.time - start) / interval))
            progress.update(min(event.time, end) - start - progress.n)
        if not read:
            raise UserError(f"{recording.name}: none of its files could be read. Copy them again.")
    alarms = ", ".join(f"{count} {kind}" for kind, count in announce.counts.items())
    summary = f"{writer.confirmed} confirmed tracks; alarms: {alarms or 'none'}"
    return f"{summary}; {unranged} boxes could not be ranged" if unranged else summary


def _draw(lookout: Lookout, line: Line, picture: np.ndarray | None) -> np.ndarray:
    ship, camera, echoes = lookout.ship, lookout.rig.camera, np.zeros((0, 2))
    if lookout.outlines and line["sensors"]["radar"] == health.OK:
        echoes = lookout.outlines.in_world(ship.origin) - ship.place
    if line["sensors"].get("camera") == "silent":
        picture = None
    lens = camera.lens if camera and lookout.find else None
    return draw_tracks(line, picture, lens, echoes, ship.heading, ship.velocity, lookout.reach)
