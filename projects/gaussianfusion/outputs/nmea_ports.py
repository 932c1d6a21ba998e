"""Where NMEA sentences go: a file, a pipe, a serial port or a UDP address."""

import os
import re
import socket
from collections.abc import Callable
from contextlib import ExitStack, closing
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

import pynmea2

from gaussianfusion.errors import UserError
from gaussianfusion.files import atomic_text
from gaussianfusion.sensors.nmea import USUAL_BAUD

# A radar's own log has the same sentences as ours, so a file of ours starts with a private one.
_OUR_MARK = pynmea2.ProprietarySentence("GFP", ["P", "TRACKS"]).render(newline=True)
_SERIAL_PORT = re.compile(r"/dev/(serial/|[^/]+$)")  # which may not be plugged in
_BITS_A_BYTE = 10  # with the start and the stop bit
_BAUD_RATES = 1200, 2400, 4800, 9600, 19200, 38400, 57600, 115200, 230400


class Port(NamedTuple):
    send: Callable[[str], object]
    bytes_a_second: float | None = None  # None if it is as fast as is needed


class _Device:
    """A serial port or a pipe. After an error it is opened again, as it may have been unplugged."""

    def __init__(self, path: Path, baud: int | None, may_wait: bool) -> None:
        self._path, self._may_wait, self.baud = path, may_wait, baud
        self._descriptor: int | None = None
        if may_wait or path.exists():
            self._descriptor = self._open(0)
        else:
            self.baud = baud or USUAL_BAUD

    def _open(self, flags: int) -> int:
        # Without O_NOCTTY, a serial port could become our terminal, and its hang-up end us.
        descriptor = os.open(self._path, flags | os.O_WRONLY | getattr(os, "O_NOCTTY", 0))
        if os.isatty(descriptor):
            import termios

            try:
                self.baud = _make_raw(descriptor, self.baud, self._path)
            except termios.error as error:
                os.close(descriptor)
                raise OSError(*error.args) from None
        os.set_blocking(descriptor, self._may_wait)
        return descriptor

    def send(self, sentence: str) -> None:
        if self._descriptor is None:
            self._descriptor = self._open(os.O_NONBLOCK)
        try:
            os.write(self._descriptor, sentence.encode("ascii"))
        except BlockingIOError:
            raise
        except OSError:
            self.close()
            raise

    def close(self) -> None:
        descriptor, self._descriptor = self._descriptor, None
        if descriptor is not None:
            os.close(descriptor)


def open_port(address: str, baud: int | None, stack: ExitStack, live: bool = False) -> Port:
    """`baud` is a serial port's speed, or that of a serial line beyond another kind of port.

    For a `live` run, sending to a port that is full fails, and does not wait.
    """
    path = Path(address)
    if "://" in address:
        send = _udp(address, stack)
    elif not path.is_file() and (path.exists() or _SERIAL_PORT.match(address)):
        device = stack.enter_context(closing(_Device(path, baud, may_wait=not live)))
        send, baud = device.send, device.baud
    else:
        send = _file(path, stack)
    return Port(send, baud and baud / _BITS_A_BYTE)


def _make_raw(descriptor: int, baud: int | None, path: Path) -> int | None:
    """A port in its usual mode would turn each line end into CR CR LF. Returns its speed."""
    import termios
    import tty

    codes = {rate: getattr(termios, f"B{rate}") for rate in _BAUD_RATES}
    if baud and baud not in codes:
        raise UserError(f"{path}: has no speed of {baud} baud. Choose among {_BAUD_RATES}.")
    tty.setraw(descriptor)
    settings = termios.tcgetattr(descriptor)
    if baud:
        settings[tty.ISPEED] = settings[tty.OSPEED] = codes[baud]
        termios.tcsetattr(descriptor, termios.TCSANOW, settings)
    return next((rate for rate, code in codes.items() if code == settings[tty.OSPEED]), None)


def _file(path: Path, stack: ExitStack) -> Callable[[str], object]:
    if path.exists():
        with path.open("rb") as old:
            if not _OUR_MARK.encode().startswith(old.read(len(_OUR_MARK))):
                raise UserError(f"{path}: exists, and may be a recording. Name another file.")
    file = stack.enter_context(atomic_text(path))
    file.write(_OUR_MARK)
    return file.write


def _udp(address: str, stack: ExitStack) -> Callable[[str], object]:
    try:
        url = urlsplit(address)
        if url.scheme != "udp" or not url.hostname or not url.port:
            raise ValueError("not udp://HOST:PORT")
        family, kind, _, _, peer = socket.getaddrinfo(
            url.hostname, url.port, type=socket.SOCK_DGRAM
        )[0]
    except (ValueError, OSError) as error:
        raise UserError(
            f"{address}: {error}. Name a file, or an address like udp://127.0.0.1:10110."
        ) from None
    link = stack.enter_context(socket.socket(family, kind))
    link.setsockopt(socket.SOL_SOCKET, socket.SO_BROADCAST, 1)
    return lambda sentence: link.sendto(sentence.encode("ascii"), peer)
