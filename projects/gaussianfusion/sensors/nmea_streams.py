"""NMEA 0183 and AIS as they come, by TCP, UDP or a serial port. Nothing is ever sent."""

import re
import socket
from collections import defaultdict
from collections.abc import Iterator

from gaussianfusion.sensors.clocks import local_time
from gaussianfusion.sensors.nmea import NOT_TEXT
from gaussianfusion.sensors.readings import NmeaLine
from gaussianfusion.sensors.udp import POLL_SECONDS, Endpoint, UdpListener

_ENDS_WHOLE = re.compile(rb"[$!][^$!\\]*\*[0-9A-Fa-f]{2}$")
_MAX_LINE_BYTES = 1024
_CONNECT_SECONDS = 3.0
_DEAD_SECONDS = 10.0  # of silence. A cut cable does not close a TCP connection.
_READ_BYTES = 4096


class LineSplitter:
    """Bytes to lines. Reads end anywhere, and a datagram often lacks its line end."""

    def __init__(self) -> None:
        self._rest = b""

    def __call__(self, content: bytes, time: float) -> list[NmeaLine]:
        *lines, rest = re.split(rb"[\r\n]", self._rest + content.translate(None, NOT_TEXT))
        self._rest = rest[-_MAX_LINE_BYTES:]
        if _ENDS_WHOLE.search(self._rest):
            lines.append(self._rest)
            self._rest = b""
        return [NmeaLine(time, line.decode()) for line in lines if b"$" in line or b"!" in line]


def read_tcp(endpoint: Endpoint) -> Iterator[NmeaLine | None]:
    split = LineSplitter()
    with socket.create_connection(endpoint, _CONNECT_SECONDS) as link:
        link.settimeout(POLL_SECONDS)
        heard = local_time()
        while local_time() - heard < _DEAD_SECONDS:
            try:
                content = link.recv(_READ_BYTES)
            except TimeoutError:
                yield None
                continue
            if not content:
                return
            heard = local_time()
            yield from split(content, heard)
            yield None


def read_udp(endpoint: Endpoint) -> Iterator[NmeaLine | None]:
    splitters: dict[str, LineSplitter] = defaultdict(LineSplitter)
    with UdpListener([endpoint]) as listener:
        for datagram in listener:
            if datagram is not None:
                yield from splitters[datagram.sender](datagram.content, datagram.time)
            yield None


def read_serial(device: str, baud: int) -> Iterator[NmeaLine | None]:
    import serial

    split = LineSplitter()
    with serial.Serial(device, baud, timeout=POLL_SECONDS) as port:
        while True:
            content = port.read(max(port.in_waiting, 1))
            yield from split(content, local_time())
            yield None
