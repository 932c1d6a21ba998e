"""`gfpp run` on live sensors."""

import math
import threading
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

from gaussianfusion.datasets.recorder import Recorder
from gaussianfusion.pipeline import health
from gaussianfusion.pipeline.camera_stage import Look
from gaussianfusion.pipeline.events import AisEvent, Event, Tick
from gaussianfusion.pipeline.finders import Finder
from gaussianfusion.pipeline.intake import Intake
from gaussianfusion.pipeline.lookout import Line, Lookout
from gaussianfusion.pipeline.publishing import Publisher, RunSettings
from gaussianfusion.pipeline.workers import EchoWorker, ModelWorker, RecordingWorker
from gaussianfusion.process import tell
from gaussianfusion.sensors.ais import AisDecoder
from gaussianfusion.sensors.clocks import MAX_SLEW, local_time
from gaussianfusion.sensors.nmea import ais_sentences
from gaussianfusion.sensors.readings import CameraImage, ClockStep, NmeaLine, PolarTurn, Reading
from gaussianfusion.sensors.rig import Rig
from gaussianfusion.tracking.alarms import Alarm, TrackAlarms
from gaussianfusion.tracking.tracker import Tracker

START_SECONDS = 6.0
"""For which sensors are awaited at the start. A first whole turn may take two of a slow radar's."""
_WAIT_SECONDS = 0.1
_WATCH_SECONDS = 0.19  # between the pictures that are checked and shown, where no model takes them
_YIELDING_SECONDS = 0.6  # for which pictures give way to a radar turn
_STALLED_SECONDS = 10.0  # that a model may take for one picture
_VIDEO_INTERVAL = 0.2  # seconds


class LiveRun:
    """The loop only hands work on, and so never falls behind. Lines are of the present moment."""

    def __init__(
        self, name: str, rig: Rig, intake: Intake, find: Finder | None, settings: RunSettings
    ) -> None:
        self._name, self._rig, self._intake = name, rig, intake
        self._find, self._settings = find, settings
        self._tracker, self._ais = Tracker(settings.max_coast), AisDecoder()
        self._model = ModelWorker(settings.every, intake.wake)
        self._echoes = EchoWorker(find is not None, intake.wake)
        self._recording: RecordingWorker | None = None
        self._start_afresh()

    def _start_afresh(self) -> None:
        """No sensor counts as working until it has been heard."""
        sensors = self._intake.sensors
        self._tracker.reset()
        self._lookout = Lookout(
            self._name,
            self._rig,
            self._intake.clock.navigation,
            self._find,
            health.CameraHealth(-math.inf, 0) if "camera" in sensors else None,
            health.RadarHealth(-math.inf, None) if "radar" in sensors else None,
            self._tracker,
            TrackAlarms(self._settings.limits),
        )
        self._lookout.hand_over = self._model.offer
        self._began, self._is_starting = local_time(), True
        self._now = self._watched = -math.inf

    def run(self, stop: threading.Event, record: Path | None, record_every: float = 0.0) -> str:
        with ExitStack() as stack:
            if record:
                worker = RecordingWorker(Recorder(record, self._rig), record_every)
                self._recording = stack.enter_context(worker)
            for part in (self._model, self._echoes, self._intake):
                stack.enter_context(part)
            # It is closed first, so that a model that hangs keeps no targets on the plotter.
            publisher = Publisher(self._settings, _VIDEO_INTERVAL, stack, live=True)
            self._intake.own_sentences = publisher.writer.sent
            self._began = local_time()
            tell(f"{self._name}: running. Stop it with Ctrl+C.")
            while not stop.is_set():
                for event in self._events(self._intake.take(_WAIT_SECONDS)):
                    self._now = max(self._now, self._intake.now())
                    line = self._lookout.handle(event, self._now)
                    if line and self._has_started(line):
                        self._add_faults(line, publisher)
                        publisher.publish(self._lookout.situation(line))
                self._intake.report_faults()
        return publisher.summary()

    def _events(self, readings: list[Reading]) -> Iterator[Event | Look]:
        newest = None
        for reading in readings:
            if self._recording:
                self._recording.offer(reading)
            if isinstance(reading, CameraImage):
                newest = reading
            elif isinstance(reading, PolarTurn) and self._rig.radar:
                self._echoes.offer(reading, self._rig.radar)
            elif isinstance(reading, NmeaLine) and self._settings.ais:
                reports = (self._ais.add(reading.time, s) for s in ais_sentences(reading.text))
                yield from (AisEvent(reading.time, report) for report in reports if report)
            elif isinstance(reading, ClockStep) and abs(reading.seconds) > MAX_SLEW:
                self._step(reading)
        yield from self._model.finished()
        has_turn = self._echoes.is_busy
        yield from self._echoes.finished()
        if newest and self._is_wanted(newest, has_turn):
            self._watched = newest.time
            yield newest
        yield Tick(self._now)

    def _is_wanted(self, picture: CameraImage, has_turn: bool) -> bool:
        """A picture that shared the cores with a radar turn would be late. The next one is not."""
        waited = picture.time - self._watched
        if has_turn:
            return waited >= _YIELDING_SECONDS
        return (self._find is not None and self._model.is_ready) or waited >= _WATCH_SECONDS

    def _step(self, step: ClockStep) -> None:
        tell(
            f"The GNSS time is {step.seconds:+.1f} s from the clock so far, and is followed from "
            "now on. Tracking starts afresh."
        )
        self._model.forget()
        self._echoes.forget()
        self._start_afresh()

    def _has_started(self, line: Line) -> bool:
        """Until the sensors have had time to answer, their alarms would be false."""
        awaited = [line["sensors"][sensor] for sensor in self._intake.sensors]
        if local_time() - self._began > START_SECONDS or set(awaited) == {health.OK}:
            self._is_starting = False
        if self._is_starting:
            self._lookout.ask_for_a_line()
        return not self._is_starting

    def _add_faults(self, line: Line, publisher: Publisher) -> None:
        causes, alarms = self._intake.faults, []
        if self._model.fault or self._model.busy_seconds > _STALLED_SECONDS:
            line["sensors"] = dict(line["sensors"], camera="stalled")
            line["alarms"] += [a.to_json() for a in health.sensor_alarms(dict(camera="stalled"))]
            causes["camera"] = self._model.fault or f"It has taken {_STALLED_SECONDS:g} s."
        for alarm in line["alarms"]:
            if alarm.get("sensor") in causes:
                alarm["message"] += f" {causes[alarm['sensor']]}"
        if cause := self._intake.lost_bus:
            message = f"A source of navigation or AIS is lost. {cause}"
            alarms.append(Alarm("nmea_lost", message, dict(sensor="navigation")))
        if self._recording and (fault := self._recording.fault):
            alarms.append(Alarm("recording_failed", f"The recording has gaps. {fault}."))
        faulty = publisher.writer.faults
        if faults := " ".join(f"{name}: {cause}." for name, cause in faulty.items()):
            alarms.append(Alarm("output_failed", f"Tracks do not reach {faults}"))
        line["alarms"] += [alarm.to_json() for alarm in alarms]
