"""Readings to a folder in the layout of docs/own-rig.md. It is whole at every moment.

A picture's file is complete before its row is added, and a row is added whole or not at all.
"""

import itertools
from collections import Counter
from pathlib import Path

import cv2

from gaussianfusion.errors import UserError
from gaussianfusion.files import append_whole, read_text, write_bytes, write_text
from gaussianfusion.radar.pcd import pcd_bytes
from gaussianfusion.sensors import readings
from gaussianfusion.sensors.rig import Rig

_JPEG_QUALITY = 92


def check_is_new(folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise UserError(f"{folder}: is not empty, and may be a recording. Name a new folder.")


class Recorder:
    """The folder's `rig.json` names only those sensors that have given something.

    Attributes:
        counts: The files that have been written, by sensor.
    """

    def __init__(self, folder: Path, rig: Rig) -> None:
        check_is_new(folder)
        self.folder = self._first_folder = folder
        self._rig = rig
        self.counts: Counter[str] = Counter()
        self._described: set[str] | None = None

    def add(self, reading: readings.Reading) -> None:
        """Its time is in Unix seconds. After an `OSError`, later readings may still be added."""
        self._describe()
        match reading:
            case readings.CameraImage(time, image):
                content = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY])[1]
                self._add_file("camera", time, content.tobytes(), ".jpg")
            case readings.EncodedImage(time, encoded, suffix):
                self._add_file("camera", time, encoded, suffix)
            case readings.PolarTurn(time=time, range=metres, image=image):
                content = cv2.imencode(".png", image)[1]
                self._add_file("radar", time, content.tobytes(), ".png", range=f"{metres:.2f}")
            case readings.RadarCloud(time, points):
                self._add_file("radar", time, pcd_bytes(points), ".pcd")
            case readings.NmeaLine(_, text):
                append_whole(self.folder / "nmea.log", f"{text}\r\n")
            case readings.ClockStep(seconds=seconds, corrects_the_past=True):
                self._shift_times(seconds)
            case readings.ClockStep():  # Two clocks' times must not be mixed in one sequence.
                stem, numbers = self._first_folder.resolve(), itertools.count(2)
                others = (stem.with_name(f"{stem.name}-{number}") for number in numbers)
                self.folder = next(other for other in others if not other.exists())
                self.counts, self._described = Counter(), None

    def _add_file(self, sensor: str, time: float, content: bytes, suffix: str, **more: str) -> None:
        name = f"{self.counts[sensor]:07d}{suffix}"
        write_bytes(self.folder / sensor / name, content)
        cells = dict(time=f"{time:.6f}", **more, file=name)
        rows = [list(cells.values())]
        if not self.counts[sensor]:
            rows.insert(0, list(cells))
        append_whole(self.folder / f"{sensor}.csv", "".join(",".join(row) + "\n" for row in rows))
        self.counts[sensor] += 1
        self._describe()

    def _describe(self) -> None:
        if self._described == set(self.counts):
            return
        silent = {sensor: None for sensor in ("camera", "radar") if not self.counts[sensor]}
        rig = self._rig.model_copy(update=dict(silent, right=None, lidar=None))
        rig.write(self.folder / "rig.json")
        self._described = set(self.counts)

    def _shift_times(self, seconds: float) -> None:
        for sensor in +self.counts:
            table = self.folder / f"{sensor}.csv"
            header, *rows = read_text(table).splitlines()
            parts = (row.partition(",") for row in rows)
            rows = [f"{float(time) + seconds:.6f},{rest}" for time, _, rest in parts]
            write_text(table, "\n".join([header, *rows, ""]))
