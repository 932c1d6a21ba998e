"""Other vessels' AIS reports, from NMEA sentences or from a table."""

import math
from collections import OrderedDict, defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from pyais.exceptions import AISBaseException
from pyais.queue import NMEAQueue

from gaussianfusion.errors import UserError
from gaussianfusion.geometry.geodesy import steps_between, to_world
from gaussianfusion.sensors.navigation import Navigation
from gaussianfusion.sensors.nmea import KNOT
from gaussianfusion.sensors.tables import read_rows, time_order, to_numbers

_POSITION_TYPES = 1, 2, 3, 18, 19, 21
_NO_SPEED = 102.3 * KNOT - 1e-6  # and the next three are what AIS sends for "not available"
_NO_COURSE = 360
_NO_SECOND = 60
_MAX_CLOCK_LEAD = 5.0  # seconds by which a fix may seem to come after its reception
_MAX_DELAY = 30.0  # seconds; a second of the minute that implies more is a wrong clock's
_MAX_VESSELS = 5000  # whose names are remembered
_MAX_NAME = 40  # letters; AIS itself has 34
_TELLING_SPEED, _LEAST_SPEED_RATIO = 2.0, 0.7  # m/s; and of the speed made good to the stated one
_OWN_METRES = 30.0
_COLUMNS = "time mmsi latitude longitude {name} {heading} {speed} {course}"


class Dimensions(NamedTuple):
    """Metres from the AIS antenna to each side of a vessel."""

    to_bow: float = 0
    to_stern: float = 0
    to_port: float = 0
    to_starboard: float = 0


class AisReport(NamedTuple):
    """A vessel's position. Angles are true degrees, and NaN is unknown."""

    received: float  # Unix seconds
    time: float  # of the fix
    mmsi: int
    latitude: float
    longitude: float
    speed: float = math.nan  # over ground, m/s
    course: float = math.nan
    heading: float = math.nan
    name: str | None = None
    hull: Dimensions = Dimensions()

    def checked(self) -> AisReport | None:
        """With NaN for what is marked as not available; None if that is the position."""
        on_globe = abs(self.latitude) <= 90 and abs(self.longitude) <= 180
        if not on_globe or self.latitude == self.longitude == 0:
            return None
        return self._replace(
            speed=self.speed if 0 <= self.speed < _NO_SPEED else math.nan,
            course=self.course if 0 <= self.course < _NO_COURSE else math.nan,
            heading=self.heading if 0 <= self.heading <= 360 else math.nan,
        )


def _name(text: str | None) -> str | None:
    return (text or "").strip(" @")[:_MAX_NAME] or None


class AisDecoder:
    """Joins the parts of messages, and remembers each vessel's name and size."""

    def __init__(self) -> None:
        self._queue = NMEAQueue()
        self._facts: OrderedDict[int, dict[str, Any]] = OrderedDict()

    def add(self, received: float, sentence: str) -> AisReport | None:
        """One `!AIVDM` sentence. Returns the position that it completes, if any."""
        try:
            self._queue.put_line(sentence.encode("ascii"))
            whole: Any = self._queue.get_or_none()
            if whole is None or not whole.is_valid:
                return None
            message = {k: v for k, v in whole.decode().asdict().items() if v is not None}
        except AISBaseException, ValueError, IndexError:
            return None
        facts = self._remember(message)
        if message.get("msg_type") not in _POSITION_TYPES or message.get("virtual_aid"):
            return None
        if not {"mmsi", "lat", "lon"} <= message.keys():
            return None
        report = AisReport(
            received,
            _fix_time(received, message.get("second", _NO_SECOND)),
            message["mmsi"],
            message["lat"],
            message["lon"],
            message.get("speed", math.nan) * KNOT,
            message.get("course", math.nan),
            message.get("heading", math.nan),
            **facts,
        )
        return report.checked()

    def _remember(self, message: dict[str, Any]) -> dict[str, Any]:
        mmsi = message.get("mmsi", 0)
        facts = self._facts[mmsi] = self._facts.pop(mmsi, {})
        if name := _name(message.get("shipname") or message.get("name")):
            facts["name"] = name
        if set(Dimensions._fields) <= message.keys():
            facts["hull"] = Dimensions(*(message[side] for side in Dimensions._fields))
        if len(self._facts) > _MAX_VESSELS:
            self._facts.popitem(last=False)
        return facts


def _fix_time(received: float, second: int) -> float:
    """The time before reception that has this second of the minute."""
    delay = (received - second + _MAX_CLOCK_LEAD) % 60 - _MAX_CLOCK_LEAD
    return received - delay if second < _NO_SECOND and 0 < delay <= _MAX_DELAY else received


def decode_sentences(sentences: Iterable[tuple[float, str]]) -> Iterator[AisReport]:
    """From each sentence's time of reception and its text."""
    decoder = AisDecoder()
    return filter(None, (decoder.add(*sentence) for sentence in sentences))


def read_ais_table(path: Path) -> list[AisReport]:
    """`ais.csv`, in order of time. A vessel's name is kept from any earlier row."""
    rows = read_rows(path, _COLUMNS)
    if not rows:
        return []
    times, mmsis = to_numbers(path, rows, "time"), to_numbers(path, rows, "mmsi")
    time_order(path, np.unique(times), range(len(rows)))  # Many vessels may share a second.
    if (wrong := np.flatnonzero((mmsis % 1 != 0) | (mmsis < 0) | (mmsis >= 2**30))).size:
        raise UserError(
            f"{path}, line {rows[wrong[0]].line}: the mmsi is not a number of nine digits. "
            "Correct or delete the line."
        )
    names = "latitude", "longitude", "speed", "course", "heading"
    values = np.column_stack([to_numbers(path, rows, name, blanks=True) for name in names])
    reports, known = [], {}
    for index in np.argsort(times, kind="stable").tolist():
        time, mmsi = float(times[index]), int(mmsis[index])
        if name := _name(rows[index].cells.get("name")):
            known[mmsi] = name
        latitude, longitude, speed, course, heading = values[index].tolist()
        report = AisReport(
            time, time, mmsi, latitude, longitude, speed, course, heading, known.get(mmsi)
        )
        if checked := report.checked():
            reports.append(checked)
    if not reports:
        raise UserError(f"{path}: no position in it is on the globe. Give decimal degrees.")
    _check_speeds(path, reports)
    return reports


def _check_speeds(path: Path, reports: list[AisReport]) -> None:
    """Most AIS software writes knots, whatever it calls the column."""
    ordered = sorted(reports, key=lambda report: (report.mmsi, report.time))
    mmsis, times, latitudes, longitudes, speeds = np.array(
        [(r.mmsi, r.time, r.latitude, r.longitude, r.speed) for r in ordered]
    ).T
    seconds = np.diff(times)
    telling = (
        (np.diff(mmsis) == 0) & (seconds >= 1) & (seconds < 60) & (speeds[1:] > _TELLING_SPEED)
    )
    if telling.sum() >= 3:
        made_good = np.hypot(*steps_between(latitudes, longitudes)[telling].T) / seconds[telling]
        if np.median(made_good / speeds[1:][telling]) < _LEAST_SPEED_RATIO:
            raise UserError(
                f"{path}: the vessels move much more slowly than their `speed` in m/s. If it is "
                "in knots, name the column `speed_kn`."
            )


def own_mmsis(reports: list[AisReport], navigation: Navigation) -> set[int]:
    """Of the reports that follow the ship wherever it goes, as its own transponder's do."""
    by_vessel = defaultdict(list)
    for report in reports:
        by_vessel[report.mmsi].append((report.time, report.latitude, report.longitude))
    found = set()
    for mmsi, rows in by_vessel.items():
        times, latitudes, longitudes = np.array(rows).T
        known, origin = navigation.knows_position(times), (latitudes[0], longitudes[0])
        if known.any():
            ship = navigation.places(times[known], origin)
            gaps = np.hypot(*(to_world(latitudes[known], longitudes[known], origin) - ship).T)
            if gaps.max() < _OWN_METRES < np.hypot(*np.ptp(ship, axis=0)) / 4:
                found.add(mmsi)
    return found
