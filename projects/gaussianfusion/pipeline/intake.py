"""All live sources, as one bounded stream of readings on the ship's clock."""

import functools
import threading
import time
from collections import deque
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from contextlib import ExitStack

from gaussianfusion.process import tell
from gaussianfusion.radar.spoke_assembly import with_whole_turns
from gaussianfusion.sensors.addresses import Connection
from gaussianfusion.sensors.clocks import ShipClock, local_time
from gaussianfusion.sensors.readings import NmeaLine, Reading
from gaussianfusion.sensors.rig import Rig
from gaussianfusion.sensors.source_threads import SourceThread

# The readings that may wait. The loop takes them many times a second, and the oldest go first.
_QUEUE_LENGTHS = dict(navigation=4096, radar=16, camera=8)
_LOST_SECONDS = 2.5
_CLOCK_SECONDS = 0.5  # between two looks at the fixes


def at_its_own_pace(open_file: Callable[[], Iterator[Reading | None]]) -> Connection:
    """A file among live sources is played once, as if it were happening now."""
    played = threading.Event()

    def connect() -> Iterator[Reading | None]:
        if played.is_set():
            return
        played.set()
        shift = None
        for reading in filter(None, open_file()):
            shift = local_time() - reading.time if shift is None else shift
            time.sleep(max(reading.time + shift - local_time(), 0))
            yield reading._replace(time=reading.time + shift)

    return connect


def _turns_of(connect: Connection, rig: Rig) -> Iterator[Reading | None]:
    return with_whole_turns(connect(), rig.sweeps_clockwise)


class Intake:
    """Use it in a `with` block, which starts and stops the sources' threads.

    Attributes:
        own_sentences: Those that we have sent, which may come back by a network's broadcast.
    """

    def __init__(self, rig: Rig, connections: Mapping[str, Sequence[Connection]]) -> None:
        self.clock = ShipClock(rig.navigation.variation)
        self.own_sentences: Container[str] = ()
        self._news = threading.Event()
        self._queues: dict[str, deque[Reading]] = {
            sensor: deque(maxlen=length) for sensor, length in _QUEUE_LENGTHS.items()
        }
        self._threads = [
            SourceThread(
                sensor,
                functools.partial(_turns_of, connect, rig),
                functools.partial(self._deliver, sensor),
            )
            for sensor, own in connections.items()
            for connect in own
        ]
        self._told: dict[SourceThread, str | None] = {}
        self._stack, self._looked = ExitStack(), 0.0

    def __enter__(self) -> Intake:
        for thread in self._threads:
            self._stack.enter_context(thread)
        return self

    def __exit__(self, *error: object) -> None:
        self._stack.close()

    @property
    def sensors(self) -> set[str]:
        return {thread.sensor for thread in self._threads}

    @property
    def faults(self) -> dict[str, str]:
        """Why a sensor's source gives nothing, where that is known."""
        return {thread.sensor: fault for thread in self._threads if (fault := thread.fault)}

    @property
    def lost_bus(self) -> str | None:
        """Why a source of NMEA cannot be reached. It may be the only one that has AIS."""
        for thread in self._threads:
            is_lost = local_time() - thread.connected_at > _LOST_SECONDS
            if thread.sensor == "navigation" and is_lost:
                return thread.fault or "It does not answer."
        return None

    def now(self) -> float:
        """Unix seconds on the ship's clock."""
        return local_time() + self.clock.offset

    def wake(self, *_: object) -> None:
        """Ends a `take` that is waiting."""
        self._news.set()

    def _deliver(self, sensor: str, reading: Reading) -> None:
        self._queues[sensor].append(reading)
        if sensor != "navigation":  # Sentences are many, and can wait for the next look.
            self.wake()

    def take(self, seconds: float) -> list[Reading]:
        """What has come, after waiting that long at most. `clock.navigation` has its sentences."""
        self._news.wait(seconds)
        self._news.clear()
        taken: list[Reading] = []
        for queue in self._queues.values():
            for reading in [queue.popleft() for _ in range(len(queue))]:
                if isinstance(reading, NmeaLine):
                    if reading.text in self.own_sentences:
                        continue
                    reading = self.clock.add(reading)
                taken.append(reading)
        step = None
        if local_time() - self._looked > _CLOCK_SECONDS:
            self._looked = local_time()
            step = self.clock.update(self._looked)
        taken = [reading._replace(time=reading.time + self.clock.offset) for reading in taken]
        return [step, *taken] if step else taken

    def report_faults(self) -> None:
        """Tell standard error of each source's new fault."""
        for thread in self._threads:
            fault = thread.fault
            if fault and fault != self._told.get(thread):
                tell(f"The {thread.sensor}'s source: {fault} Trying again.")
            self._told[thread] = fault
