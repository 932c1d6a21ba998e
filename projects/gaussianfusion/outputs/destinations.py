"""Lines of tracks, written to each of the places that the user asked for."""

import errno
import functools
import json
import os
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

import numpy as np

from gaussianfusion.errors import UserError
from gaussianfusion.files import append_whole, atomic_text
from gaussianfusion.outputs.charts import NmeaEncoder, features
from gaussianfusion.outputs.nmea_ports import open_port
from gaussianfusion.outputs.target_lines import format_line
from gaussianfusion.process import tell

_MAX_PAUSE = 10.0  # seconds
_REMEMBERED_SENTENCES = 256


@dataclass(frozen=True)
class Destinations:
    """`gfpp run --help` explains each."""

    out: Path | None = None
    geojson: Path | None = None
    nmea: str | None = None
    own_ship: bool = False
    realtime: bool = False
    first_number: int = 0
    baud: int | None = None

    def check(self, *inputs: Path) -> None:
        files = [
            Path(path).resolve() for path in (*inputs, self.out, self.geojson, self.nmea) if path
        ]
        if len(set(files)) < len(files):
            raise UserError(
                f"{max(files, key=files.count)}: is named twice. Give each of --out, --geojson and "
                "--nmea a file other than this one."
            )
        for path, suffix in ((self.out, ".jsonl"), (self.geojson, ".geojson")):
            if path and path.suffix.lower() != suffix:
                raise UserError(f"{path}: is not a {suffix} file. End the name in that.")


@contextmanager
def _feature_collection(path: Path) -> Iterator[TextIO]:
    with atomic_text(path) as file:
        file.write('{"type": "FeatureCollection", "features": [')
        yield file
        file.write("\n]}\n")


class TrackWriter:
    """A `live` run adds to `--out` as it goes, and outlives the failure of any output.

    Attributes:
        confirmed: How many confirmed tracks have been written.
        faults: What is wrong with each output that fails at present.
        sent: The last NMEA sentences, without their line ends.
    """

    def __init__(self, wanted: Destinations, stack: ExitStack, live: bool = False) -> None:
        wanted.check()
        self.confirmed, self._tracking = 0, set[int]()
        self.faults: dict[str, str] = {}
        self.sent: deque[str] = deque(maxlen=_REMEMBERED_SENTENCES)
        self._whole_files: set[str] = set()
        self._is_live, self._realtime = live, wanted.realtime and not live
        self._due, self._time = time.monotonic(), np.inf
        self._add_line: Callable[[str], object] | None = None
        if wanted.out and live:
            self.attempt("--out", functools.partial(os.makedirs, wanted.out.parent, exist_ok=True))
            self._add_line = functools.partial(append_whole, wanted.out)
        elif wanted.out:
            self._add_line = stack.enter_context(atomic_text(wanted.out)).write
        self._collection, self._separator = None, ""
        if wanted.geojson:
            collection = self.whole_file("--geojson", _feature_collection(wanted.geojson))
            self._collection = stack.enter_context(collection)
        self._port = open_port(wanted.nmea, wanted.baud, stack, live) if wanted.nmea else None
        rate = self._port and self._port.bytes_a_second
        self._encoder = NmeaEncoder(wanted.own_ship, wanted.first_number, rate)
        # Also after an error or an interruption, or the targets would stay on the plotter.
        stack.callback(lambda: self._send(self._encoder.finish()))

    def attempt(self, output: str, write: Callable[[], object]) -> None:
        if output in self.faults and output in self._whole_files:
            return
        try:
            write()
        except OSError as error:
            if not self._is_live:
                raise
            self.faults[output] = error.strerror or "It cannot be written"
        else:
            self.faults.pop(output, None)

    @contextmanager
    def whole_file[T](self, output: str, file: AbstractContextManager[T]) -> Iterator[T]:
        """A file that one lost write spoils. A live run then drops it, and keeps the others."""
        self._whole_files.add(output)
        with ExitStack() as stack:
            yield stack.enter_context(file)
            closing = stack.pop_all()
        try:
            with closing:
                if output in self.faults:
                    raise OSError(errno.EIO, self.faults[output])
        except OSError as error:
            if not self._is_live:
                raise
            tell(f"{output}: {error.strerror}. The file is not written.")

    def restart_clock(self) -> None:
        """The next line is of another recording, and is not waited for."""
        self._time = np.inf

    def write(self, line: dict, own_velocity: np.ndarray | None) -> None:
        tracking = {track["id"] for track in line["targets"] if track["status"] == "tracking"}
        self.confirmed += len(tracking - self._tracking)
        self._tracking = tracking
        if self._realtime:
            self._due += min(max(line["time"] - self._time, 0), _MAX_PAUSE)
            self._time = line["time"]
            time.sleep(max(0, self._due - time.monotonic()))
        if self._port:
            self._send(self._encoder(line, own_velocity))
        if add_line := self._add_line:
            self.attempt("--out", lambda: add_line(format_line(line)))
        if collection := self._collection:
            self.attempt("--geojson", lambda: self._add_features(collection, line))

    def _add_features(self, collection: TextIO, line: dict) -> None:
        for feature in features(line):
            collection.write(f"{self._separator}\n{json.dumps(feature)}")
            self._separator = ","

    def _send(self, sentences: list[str]) -> None:
        if port := self._port:
            for sentence in sentences:
                self.sent.append(sentence.rstrip())
                self.attempt("--nmea", functools.partial(port.send, sentence))


@contextmanager
def open_destinations(wanted: Destinations) -> Iterator[TrackWriter]:
    """Files appear, whole, only if the block ends well."""
    with ExitStack() as stack:
        yield TrackWriter(wanted, stack)
