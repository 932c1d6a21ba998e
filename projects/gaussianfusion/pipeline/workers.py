"""The slow parts of a live run, each on its own thread, so that none holds up the loop."""

import math
import queue
import threading
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from gaussianfusion.datasets.recorder import Recorder
from gaussianfusion.errors import UserError
from gaussianfusion.pipeline.camera_stage import Look
from gaussianfusion.process import tell
from gaussianfusion.radar.swept_turns import SweptTurn, swept_image
from gaussianfusion.radar.turns import Sweep, Turn
from gaussianfusion.sensors.clocks import local_time
from gaussianfusion.sensors.readings import CameraImage, PolarTurn, Reading
from gaussianfusion.sensors.rig import RadarRig

_JITTER = 0.9  # of `every`, so that a camera's uneven frames do not halve the rate
_MAX_WAITING_TURNS = 4  # Only a computer that is too slow for its radar ever has as many.
_MAX_WAITING_PICTURES, _MAX_WAITING_READINGS = 8, 4096
_FAULT_SECONDS = 5.0  # for which a recording's fault stands
Wake = Callable[[Future], None]


class ModelWorker(ThreadPoolExecutor):
    """Looks at one picture at a time, `every` seconds apart. The others are dropped.

    Attributes:
        fault: The error of the model's last attempt, if that failed.
    """

    def __init__(self, every: float, wake: Wake) -> None:
        super().__init__(1, "model")
        self._every, self._wake = every, wake
        self._work: Future[Look] | None = None
        self._started = -math.inf
        self.fault: str | None = None

    @property
    def is_ready(self) -> bool:
        return self._work is None and local_time() - self._started >= _JITTER * self._every

    @property
    def busy_seconds(self) -> float:
        return local_time() - self._started if self._work else 0.0

    def offer(self, job: Callable[[], Look]) -> None:
        if self.is_ready:
            self._work, self._started = self.submit(job), local_time()
            self._work.add_done_callback(self._wake)

    def forget(self) -> None:
        self._work = None

    def finished(self) -> Iterator[Look]:
        if self._work and self._work.done():
            work, self._work = self._work, None
            error = work.exception()  # Radar and AIS must go on, even if a GPU has no memory left.
            self.fault = None if error is None else f"{type(error).__name__}: {error!s:.200}"
            if error is None:
                yield work.result()


class EchoWorker(ThreadPoolExecutor):
    """Finds the echoes of each turn."""

    def __init__(self, with_points: bool, wake: Wake) -> None:
        super().__init__(1, "echoes")
        self._with_points, self._wake = with_points, wake
        self._work: deque[Future[SweptTurn]] = deque()

    @property
    def is_busy(self) -> bool:
        return bool(self._work)

    def offer(self, polar: PolarTurn, radar: RadarRig) -> None:
        if len(self._work) >= _MAX_WAITING_TURNS:
            self._work[1].cancel()
            del self._work[1]
            tell("The computer is too slow for the radar. A turn is left out.")
        self._work.append(self.submit(self._echoes, polar, radar))
        self._work[-1].add_done_callback(self._wake)

    def _echoes(self, polar: PolarTurn, radar: RadarRig) -> SweptTurn:
        sweep = Sweep.steady(polar.time, polar.period, radar, north_up=False)
        turn = Turn(Path("The radar's turn"), sweep, polar.range)
        swept = swept_image(polar.image, turn, radar, self._with_points)
        return swept._replace(coverage=polar.coverage)

    def forget(self) -> None:
        self._work.clear()

    def finished(self) -> Iterator[SweptTurn]:
        while self._work and self._work[0].done():
            try:
                yield self._work.popleft().result()
            except UserError as error:
                tell(f"Skipped. {error}")


class RecordingWorker(threading.Thread):
    """A slow disk costs pictures, and a full one is tried again with each reading."""

    def __init__(self, recorder: Recorder, every: float) -> None:
        super().__init__(name="recorder")
        self._recorder, self._every = recorder, every
        self._queue: queue.Queue[Reading | None] = queue.Queue(_MAX_WAITING_READINGS)
        self._room_for_pictures = threading.Semaphore(_MAX_WAITING_PICTURES)
        self._picture_time = self._fault_time = -math.inf
        self._fault = ""

    @property
    def fault(self) -> str | None:
        return self._fault if local_time() - self._fault_time < _FAULT_SECONDS else None

    def _fail(self, cause: str) -> None:
        self._fault, self._fault_time = cause, local_time()

    def offer(self, reading: Reading) -> None:
        is_picture = isinstance(reading, CameraImage)
        if is_picture and abs(reading.time - self._picture_time) < _JITTER * self._every:
            return
        if self._queue.full() or (is_picture and not self._room_for_pictures.acquire(False)):
            self._fail("The disk is too slow")
            return
        if is_picture:
            self._picture_time = reading.time
        self._queue.put(reading)

    def run(self) -> None:
        for reading in iter(self._queue.get, None):
            try:
                self._recorder.add(reading)
            except (OSError, UserError) as error:
                self._fail(getattr(error, "strerror", None) or str(error))
            if isinstance(reading, CameraImage):
                self._room_for_pictures.release()

    def __enter__(self) -> RecordingWorker:
        self.start()
        return self

    def __exit__(self, *error: object) -> None:
        self._queue.put(None)
        self.join()
