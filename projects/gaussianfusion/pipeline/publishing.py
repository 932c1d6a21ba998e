"""Each line of `gfpp run` to all of its outputs: files, plotter, video, page and standard error."""

import math
from collections import Counter
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from gaussianfusion.outputs.destinations import Destinations, TrackWriter
from gaussianfusion.outputs.live_page import serve_page
from gaussianfusion.outputs.sentences import utc
from gaussianfusion.outputs.situation import Situation
from gaussianfusion.outputs.video_writer import open_video
from gaussianfusion.pipeline.lookout import Line
from gaussianfusion.process import tell
from gaussianfusion.tracking.alarms import AlarmLimits
from gaussianfusion.visualization.overlay import PICTURE_WIDTH
from gaussianfusion.visualization.track_view import draw_tracks

_MAX_VIDEO_RATE = 60  # pictures a second


@dataclass(frozen=True)
class RunSettings:
    """`gfpp run --help` explains each."""

    destinations: Destinations = field(default_factory=Destinations)
    limits: AlarmLimits = field(default_factory=AlarmLimits)
    video: Path | None = None
    web: tuple[str, int] | None = None
    every: float = 0.0
    max_coast: float = 30.0  # seconds; twelve turns of the usual radar
    ais: bool = True


class _Announcer:
    """Tells standard error when an alarm starts, and when a sensor works again."""

    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self._standing: dict[tuple, dict] = {}

    def __call__(self, line: Line, moment: str) -> None:
        standing = {(alarm["kind"], alarm.get("id")): alarm for alarm in line["alarms"]}
        for key, alarm in standing.items():
            if key not in self._standing:
                self.counts[alarm["kind"]] += 1
                tell(f"{moment}: ALARM {alarm['kind']}. {alarm['message']}")
        for key, alarm in self._standing.items():
            if key not in standing and "id" not in alarm:
                tell(f"{moment}: the alarm {alarm['kind']} has ended.")
        self._standing = standing


class Publisher:
    """`interval` is the seconds between the video's pictures. Closing `stack` ends all outputs."""

    def __init__(
        self, settings: RunSettings, interval: float, stack: ExitStack, live: bool = False
    ) -> None:
        self._page = settings.web and stack.enter_context(serve_page(settings.web, live))
        self.writer, self._video = TrackWriter(settings.destinations, stack, live), None
        if settings.video:
            rate = float(np.clip(1 / max(interval, 1e-3), 1, _MAX_VIDEO_RATE))
            video = open_video(settings.video, rate, PICTURE_WIDTH)
            self._video = stack.enter_context(self.writer.whole_file("--video", video))
        self._announce, self._interval, self._live = _Announcer(), interval, live
        self._start: float | None = None
        self._drawn_at, self._unranged = -math.inf, 0

    def publish(self, situation: Situation) -> None:
        line = situation.line
        self._start = line["time"] if self._start is None else self._start
        moment = f"{line['time'] - self._start:.1f} s"
        self.writer.write(line, situation.velocity)
        self._announce(line, f"{utc(line['time']):%H:%M:%S} UTC" if self._live else moment)
        self._unranged += len(line["unranged"])
        if self._page:
            self._page.show(situation)
        if (video := self._video) and self._is_due(situation):
            self._drawn_at = line["time"]
            self.writer.attempt("--video", lambda: video(_drawn(situation)))

    def _is_due(self, situation: Situation) -> bool:
        waited = abs(situation.line["time"] - self._drawn_at)
        if self._live:
            return waited >= self._interval
        # The video goes on through a sensor's silence, since its alarm is to be seen.
        return situation.is_news or (math.isfinite(waited) and waited >= 2 * self._interval)

    def summary(self) -> str:
        alarms = ", ".join(f"{count} {kind}" for kind, count in self._announce.counts.items())
        summary = f"{self.writer.confirmed} confirmed tracks; alarms: {alarms or 'none'}"
        if self._unranged:
            return f"{summary}; {self._unranged} boxes could not be ranged"
        return summary


def _drawn(situation: Situation) -> np.ndarray:
    turn, view = situation.turn, situation.view
    echoes = np.zeros((0, 2))
    if turn:
        echoes = turn.in_world(situation.line["origin"]) - situation.place
    return draw_tracks(
        situation.line,
        view.image if view else None,
        situation.lens,
        echoes,
        situation.heading,
        situation.velocity,
        situation.reach,
    )
