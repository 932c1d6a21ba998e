"""A thread for each live source, which connects again whenever it has to."""

import os
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import closing
from typing import Any

from gaussianfusion.errors import UserError
from gaussianfusion.sensors.clocks import local_time
from gaussianfusion.sensors.readings import Reading

_RETRY_SECONDS = 0.5
_STOP_SECONDS = 1.0  # after which a thread that waits in a library is left behind


def _cause(error: Exception) -> str:
    """A library's own message may hold the address, and so the password."""
    if isinstance(error, UserError):
        return str(error)
    number = getattr(error, "errno", None)
    if type(error).__module__ == "av.error" or isinstance(error, socket.gaierror):
        return f"{error.strerror}."  # type: ignore[attr-defined]
    if isinstance(number, int):
        return f"{os.strerror(number)}."
    return f"The connection failed with {type(error).__name__}."


class SourceThread(threading.Thread):
    """Gives each of a source's readings to `deliver`, on this thread.

    Attributes:
        fault: Why its last connection ended, until another gives a reading.
        connected_at: The local time at which it was last known to be connected.
    """

    def __init__(
        self,
        sensor: str,
        connect: Callable[[], Iterator[Reading | None]],
        deliver: Callable[[Reading], None],
    ) -> None:
        super().__init__(name=sensor, daemon=True)
        self.sensor, self._connect, self._deliver = sensor, connect, deliver
        self.fault: str | None = None
        self.connected_at = local_time()
        self._stopping = threading.Event()

    def run(self) -> None:
        while not self._stopping.is_set():
            try:
                self._read_until_it_ends()
                self.fault = "The connection ended."
            except Exception as error:  # Whatever a device sends, the next attempt may do better.
                self.fault = _cause(error)
            self._stopping.wait(_RETRY_SECONDS)

    def _read_until_it_ends(self) -> None:
        readings: Any = self._connect()
        with closing(readings):
            for reading in readings:
                if self._stopping.is_set():
                    return
                self.connected_at = local_time()
                if reading is not None:
                    self.fault = None
                    self._deliver(reading)

    def __enter__(self) -> SourceThread:
        self.start()
        return self

    def __exit__(self, *error: object) -> None:
        self._stopping.set()
        self.join(_STOP_SECONDS)
