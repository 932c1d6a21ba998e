"""An NMEA bus's recent sentences, kept apart by instrument, and given their dates and times."""

import math
import time
from collections import defaultdict, deque
from collections.abc import Iterator

import numpy as np

from gaussianfusion.sensors.instruments import Samples, time_by_order
from gaussianfusion.sensors.nmea import (
    Report,
    SentenceReader,
    ais_sentences,
    sentence_kind,
    tag_time,
)

_DAY = 86400.0
_GPS_ROLLOVER = 1024 * 7 * _DAY  # An old receiver's date falls back by this.
_MAX_CLOCK_ERROR = 30 * _DAY
_SATELLITE_TALKERS = ("GP", "GN", "GL", "GA", "GB", "BD")
_MAX_INSTRUMENTS = 64  # of each kind
# Lower is better. What is missing here is a motion sensor's own sentence.
_HEADING_RANKS = dict(THS=0, HDT=0, HDG=2, HDM=3, VHW=4, PRDID=5)
_MOTION_SENSOR_RANK = 1
_MAX_COUNTING_ERROR = 0.5  # seconds
_MAX_TILT = 60.0  # degrees


class Bus:
    """`Navigation` explains `near` and `variation`. Up to `limit` rows an instrument are kept."""

    def __init__(self, near: float | None, variation: float | None, limit: int | None) -> None:
        self.reader = SentenceReader()
        self.lacks_variation = False
        self._near, self._variation, self._limit = near, variation, limit
        self.count = 0  # of the navigation sentences so far
        self._arrival = math.nan  # of the newest, by its tag
        self._ais: deque[tuple[int, str]] = deque(maxlen=limit)  # with the order before each
        # By kind, then by instrument: rows of a sentence's order, clock, values and arrival.
        self._rows: dict[str, dict[str, deque[tuple[float, ...]]]] = defaultdict(dict)
        self._first_from_talker: dict[str, str] = {}

    def add(self, line: str) -> None:
        for address, report in self.reader(line):
            self.count += 1
            self._arrival = tag_time(line)
            self._add_report(address, report)
        self._ais.extend((self.count, text) for text in ais_sentences(line))

    def timed_ais(self, fixes: Samples) -> Iterator[tuple[float, str]]:
        """Each AIS sentence with the time at which it came, judging by the fixes around it."""
        if len(fixes.times) and self._ais:
            by_order = np.argsort(fixes.order)
            orders = [order + 0.5 for order, _ in self._ais]
            times = np.maximum.accumulate(
                np.interp(orders, fixes.order[by_order], fixes.times[by_order])
            )
            yield from zip(times.tolist(), (text for _, text in self._ais))

    def _add_report(self, address: str, report: Report) -> None:
        talker, clock = address[:2], report.clock
        if math.isfinite(clock + report.midnight):
            self._keep("date", talker, clock, self._without_rollover(report.midnight + clock))
        if math.isfinite(report.latitude) and (report.latitude or report.longitude):
            receiver = f"{talker} ({report.decimals} decimals)"
            values = report.latitude, report.longitude, 0, report.speed
            if math.isfinite(clock):
                self._first_from_talker.setdefault(talker, "fix")
                self._keep("fix", receiver, clock, *values)
            elif math.isfinite(self._arrival):  # as from a gateway to NMEA 2000
                self._keep("untimed fix", receiver, self._arrival, *values)
        if 0 <= report.heading <= 360 or -180 <= report.magnetic_heading <= 540:
            self._first_from_talker.setdefault(talker, "heading")
            readings = report.heading, report.magnetic_heading, report.variation
            self._keep("heading", address, clock, *readings)
        if abs(report.variation) <= 180:
            self._keep("variation", address, math.nan, report.variation)
        for kind, angle in (("pitch", report.pitch), ("roll", report.roll)):
            if abs(angle) <= _MAX_TILT:
                self._keep(kind, address, clock, angle)

    def _keep(self, kind: str, instrument: str, clock: float, *values: float) -> None:
        known = self._rows[kind]
        if instrument in known or len(known) < _MAX_INSTRUMENTS:
            rows = known.setdefault(instrument, deque(maxlen=self._limit))
            rows.append((self.count, clock, *values, self._arrival))

    def forget_before(self, order: float) -> None:
        """The last date and the last variation are kept, since they may come seldom."""
        for kind, known in self._rows.items():
            least = 1 if kind in ("date", "variation") else 0
            for instrument, rows in list(known.items()):
                while len(rows) > least and rows[0][0] < order:
                    rows.popleft()
                if not rows:
                    del known[instrument]

    def _tables(self, kind: str) -> dict[str, np.ndarray]:
        return {name: np.array(rows) for name, rows in self._rows[kind].items()}

    @property
    def _now(self) -> float:
        return time.time() if self._near is None else self._near

    def _without_rollover(self, moment: float) -> float:
        mended = moment + _GPS_ROLLOVER * round((self._now - moment) / _GPS_ROLLOVER)
        return mended if abs(mended - self._now) < _MAX_CLOCK_ERROR else moment

    def _dated(self, talker: str, order: np.ndarray, clocks: np.ndarray) -> np.ndarray:
        """Unix seconds (n,) of times of day, by the latest date of this talker, or of another."""
        dates = self._rows["date"]
        if not dates:
            running = np.unwrap(clocks, period=_DAY)
            return running + _DAY * round((self._now - np.median(running)) / _DAY)
        table = np.array(dates.get(talker) or max(dates.values(), key=len))
        latest = table[np.maximum(np.searchsorted(table[:, 0], order, "right") - 1, 0), 2]
        return clocks + _DAY * np.round((latest - clocks) / _DAY)

    def receivers(self) -> list[Samples]:
        """Each one's latitude, longitude, metres down and speed.

        Fixes that have only their time of arrival are used if there are no others.
        """
        if not self.has("fix"):
            tables = self._tables("untimed fix").items()
            return [Samples(name, t[:, 0], t[:, 1], t[:, 2:-1]).by_time() for name, t in tables]
        return [
            Samples(name, t[:, 0], self._dated(name[:2], t[:, 0], t[:, 1]), t[:, 2:-1]).by_time()
            for name, t in self._tables("fix").items()
        ]

    def _mended_by_arrival(
        self, times: np.ndarray, table: np.ndarray, fixes: Samples
    ) -> np.ndarray:
        """Counting sentences drifts through a long gap in the fixes. Times of arrival do not."""
        if np.isnan(table[:, -1]).all() or not len(fixes.times):
            return times
        kind = "fix" if self.has("fix") else "untimed fix"
        arrivals = {row[0]: row[-1] for rows in self._rows[kind].values() for row in rows}
        fixes = fixes.rows(np.argsort(fixes.order))
        offsets = fixes.times - [arrivals.get(order, math.nan) for order in fixes.order.tolist()]
        before = np.maximum(np.searchsorted(fixes.order, table[:, 0], "right") - 1, 0)
        by_arrival = table[:, -1] + offsets[before]
        return np.where(np.abs(by_arrival - times) > _MAX_COUNTING_ERROR, by_arrival, times)

    def _timed(self, name: str, table: np.ndarray, values: np.ndarray, fixes: Samples) -> Samples:
        order, clocks, talker = table[:, 0], table[:, 1], name[:2]
        # A satellite compass sends its heading in one burst with the fix.
        with_fix = talker in _SATELLITE_TALKERS and fixes.name.startswith(talker)
        with_fix = with_fix and self._first_from_talker.get(talker) == "fix"
        times = time_by_order(order, fixes, with_fix)
        times = self._mended_by_arrival(times, table, fixes)
        stated = clocks + _DAY * np.round((times - clocks) / _DAY)
        times = np.where(np.isnan(clocks), times, stated)
        return Samples(name, order, times, values[:, None]).rows(np.isfinite(values)).by_time()

    def _variations(self, order: np.ndarray, own: np.ndarray) -> np.ndarray:
        """For magnetic headings (n,): the rig's variation, or their own, or another sentence's."""
        if self._variation is not None:
            return np.full(len(order), self._variation)
        tables = self._tables("variation")
        if not tables or not np.isnan(own).any():
            return own
        # An instrument that knows no variation may send 0, and VTG only implies one.
        best = min(tables, key=lambda name: (not tables[name][:, 2].any(), name.endswith("VTG")))
        return np.where(np.isnan(own), np.interp(order, *tables[best][:, [0, 2]].T), own)

    def compasses(self, fixes: Samples) -> dict[int, list[Samples]]:
        """True headings in degrees, by the rank of their kind of sentence."""
        ranked = defaultdict(list)
        self.lacks_variation = False
        for name, table in self._tables("heading").items():
            order, _, true, magnetic, own, _ = table.T
            degrees = np.where(np.isnan(true), magnetic + self._variations(order, own), true)
            self.lacks_variation |= bool(np.isnan(degrees).all())
            rank = _HEADING_RANKS.get(sentence_kind(name), _MOTION_SENSOR_RANK)
            ranked[rank].append(self._timed(name, table, degrees, fixes))
        return ranked

    def tilts(self, kind: str, fixes: Samples) -> list[Samples]:
        """Each instrument's `pitch` or `roll` in degrees, the most frequent first."""
        found = [self._timed(name, t, t[:, 2], fixes) for name, t in self._tables(kind).items()]
        return sorted(found, key=lambda samples: -len(samples.times))

    def has(self, kind: str) -> bool:
        return bool(self._rows[kind])
