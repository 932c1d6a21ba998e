"""`Navigation`: where the ship was, from NMEA sentences or from rows of a table."""

import bisect
import math
import threading
from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.transform import Rotation

from gaussianfusion.geometry import geodesy
from gaussianfusion.geometry.geodesy import Origin
from gaussianfusion.geometry.trajectory import MAX_FIX_GAP, Trajectory, covered
from gaussianfusion.sensors import instruments
from gaussianfusion.sensors.instruments import Samples
from gaussianfusion.sensors.nmea_bus import Bus

HISTORY = 60.0
"""Seconds that a live `Navigation` remembers."""
_FIX_PREDICTION, _HEADING_PREDICTION = 4.9, 2.0  # seconds past the newest sample, when live
_MAX_RATE = 200  # samples a second of one instrument, which bounds the memory
_RATE_SECONDS = 1.0  # over which the rates for a prediction are measured
_HEAVE_SECONDS = 30.0
_NO_HEADING = -1.0  # in a table whose headings are otherwise from 0 to 360
_MAX_UNWRAPPED_STEP = 45.0  # degrees; a heading past 360 must run on from the last, as 511 does not
_ORIGIN_CHUNK = 1024  # fixes that are tested at a time


class _Series(NamedTuple):
    """Values (n, d) without wraps, at increasing times (n,)."""

    times: np.ndarray
    values: np.ndarray

    def at(self, times: np.ndarray) -> np.ndarray:
        # Cut first, because np.interp copies a column, which for a long log is most of the work.
        first, last = np.searchsorted(self.times, [times.min(), times.max()])
        part = slice(max(first - 1, 0), last + 1)
        columns = self.values[part].T
        return np.column_stack([np.interp(times, self.times[part], column) for column in columns])

    def continued(self, seconds: float, steadily: bool = True) -> _Series:
        """With one more sample, that much later: at the latest rates, or else unchanged."""
        if len(self.times) < 2 or self.times[-1] - self.times[-2] > MAX_FIX_GAP:
            return self
        earlier = self.at(self.times[-1:] - _RATE_SECONDS)[0]
        rates = (self.values[-1] - earlier) / min(_RATE_SECONDS, self.times[-1] - self.times[0])
        predicted = self.values[-1] + seconds * rates if steadily else self.values[-1]
        times = np.append(self.times, self.times[-1] + seconds)
        return _Series(times, np.vstack([self.values, predicted]))


class _Motion(NamedTuple):
    position: _Series  # latitude, longitude and metres down
    heading: _Series  # degrees, true
    pitch: _Series
    roll: _Series
    measured_until: float
    fixes: Samples


class Navigation:
    """A history of the ship's poses. One thread may feed it while another asks it.

    Args:
        history: Seconds to remember. With None it is a recording: everything is kept, and no
            pose is predicted past the last sample.
        variation: The magnetic variation in degrees east, in place of what sentences say.
        near: Any Unix time within half a day of the sentences, for those that have no date or a
            date that is 1,024 weeks behind. By default it is the computer's time.

    Example:
        >>> navigation = Navigation()
        >>> for line in serial_port:
        ...     navigation.add_sentence(line)
        >>> body2world = navigation.pose(time)  # None if it is not known
    """

    def __init__(
        self,
        history: float | None = HISTORY,
        variation: float | None = None,
        near: float | None = None,
    ) -> None:
        limit = None if history is None else math.ceil(history * _MAX_RATE)
        self.history, self.bus = history, Bus(near, variation, limit)
        self.fed = False
        self.receiver = self.compass = ""
        self._rows: deque[tuple[float, ...]] = deque(maxlen=limit)
        self._last_heading = math.nan
        self._origins: list[tuple[float, Origin]] = []
        self._origins_until = -math.inf
        self._solved: _Motion | None = None
        self._lock = threading.Lock()

    def add_sentence(self, line: str | bytes) -> None:
        """One line of NMEA 0183, with or without a logger's columns. Give all lines, in order."""
        with self._lock:
            self.bus.add(line if isinstance(line, str) else line.decode("latin-1"))
            self.fed, self._solved = True, None

    def add_pose(
        self,
        time: float,
        latitude: float,
        longitude: float,
        heading: float,
        pitch: float = math.nan,
        roll: float = math.nan,
        down: float = 0.0,
    ) -> None:
        """One row: Unix seconds, degrees and metres. The heading is true, and NaN is unknown."""
        with self._lock:
            self.fed, self._solved = True, None
            if latitude == longitude == 0:  # what loggers write until there is a fix
                return
            if abs(heading) <= 360 or abs(heading - self._last_heading) < _MAX_UNWRAPPED_STEP:
                self._last_heading = heading
            else:
                heading = math.nan
            if abs(latitude) > 90:
                latitude = math.nan
            self._rows.append((time, latitude, longitude, down, heading, pitch, roll))

    @property
    def _motion(self) -> _Motion:
        with self._lock:
            if self._solved is None:
                self._solved = self._solve()
            return self._solved

    def _solve(self) -> _Motion:
        rows = np.array(self._rows).reshape(-1, 7)
        if ((rows[:, 4] >= 0) | (rows[:, 4] == _NO_HEADING) | np.isnan(rows[:, 4])).all():
            rows[rows[:, 4] == _NO_HEADING, 4] = np.nan

        def from_rows(*columns: int) -> list[Samples]:
            known = rows[np.isfinite(rows[:, columns]).all(1)]
            samples = Samples("rows", np.zeros(len(known)), known[:, 0], known[:, columns])
            return [samples.by_time()] if len(known) else []

        # A row has no speed of its own.
        tabled = [s._replace(values=np.pad(s.values, ((0, 0), (0, 1)))) for s in from_rows(1, 2, 3)]
        fixes = instruments.choose_fixes([*tabled, *self.bus.receivers()], self.receiver)
        compasses = {-1: from_rows(4), **self.bus.compasses(fixes)}
        headings = instruments.choose_headings(compasses, fixes)
        self.receiver, self.compass = fixes.name, headings.name
        self._move_origin(fixes)

        places = fixes.values[:, :3].copy()
        places[:, 1] = np.unwrap(places[:, 1], period=360)
        series = [
            _Series(fixes.times, places),
            _Series(headings.times, np.unwrap(headings.values, period=360, axis=0)),
        ]
        for column, kind in ((5, "pitch"), (6, "roll")):
            sensors = [*from_rows(column), *self.bus.tilts(kind, fixes)]
            tilt = instruments.follow(sensors or [instruments.no_samples(1)])
            series.append(_Series(tilt.times, tilt.values))
        position, heading, pitch, roll = series
        measured_until = min(part.times.max(initial=-math.inf) for part in (position, heading))
        if self.history is not None and len(fixes.times):
            self._forget_before(fixes, fixes.times[-1] - self.history)
            position = position.continued(_FIX_PREDICTION)
            heading = heading.continued(_HEADING_PREDICTION)
            # A ship rolls back within seconds, so its tilt is held.
            pitch, roll = (t.continued(_HEADING_PREDICTION, steadily=False) for t in (pitch, roll))
        return _Motion(position, heading, pitch, roll, measured_until, fixes)

    def _forget_before(self, fixes: Samples, time: float) -> None:
        self.bus.forget_before(fixes.order[fixes.times >= time].min())
        while self._rows and self._rows[0][0] < time:
            self._rows.popleft()
        while len(self._origins) > 1 and self._origins[1][0] < time:
            del self._origins[0]

    def _move_origin(self, fixes: Samples) -> None:
        """The first fix is the origin, until a fix is out of its reach and becomes the next."""
        start = int(np.searchsorted(fixes.times, self._origins_until, "right"))
        while start < len(fixes.times):
            latitude, longitude = fixes.values[start : start + _ORIGIN_CHUNK, :2].T
            reached = np.zeros(len(latitude), bool)
            if self._origins:
                reached = geodesy.within_reach(latitude, longitude, self._origins[-1][1])
            if reached.all():
                start += len(reached)
            else:
                first = int(reached.argmin())
                origin = float(latitude[first]), float(longitude[first])
                self._origins.append((float(fixes.times[start + first]), origin))
                start += first + 1
            self._origins_until = fixes.times[start - 1]

    @property
    def fixes(self) -> Samples:
        """The measured positions that are believed."""
        return self._motion.fixes

    @property
    def fix_times(self) -> np.ndarray:
        """Unix seconds (n,) of the positions that are believed."""
        return self._motion.position.times

    @property
    def measured_until(self) -> float:
        """Unix seconds, after which poses are predicted and may still change."""
        return self._motion.measured_until

    def covers(self, times: ArrayLike) -> np.ndarray:
        """At which times both position and heading are known."""
        return self.knows_position(times) & self.knows_heading(times)

    def knows_position(self, times: ArrayLike) -> np.ndarray:
        return covered(self._motion.position.times, times, MAX_FIX_GAP)

    def knows_heading(self, times: ArrayLike) -> np.ndarray:
        return covered(self._motion.heading.times, times)

    def places(self, times: np.ndarray, origin: Origin) -> np.ndarray:
        """Metres north and east (n, 2) at times (n,) whose position is known."""
        latitude, longitude, _ = self._motion.position.at(times).T
        return geodesy.to_world(latitude, longitude, origin)

    def headings(self, times: np.ndarray, origin: Origin) -> np.ndarray:
        """Degrees (n,) from the north of `origin`'s world, at times whose heading is known."""
        latitude, longitude, _ = self._motion.position.at(times).T
        gained = np.degrees(geodesy.convergence(latitude, longitude, origin))
        return self._motion.heading.at(times)[:, 0] + gained

    def ais_sentences(self) -> Iterator[tuple[float, str]]:
        """The other vessels' sentences that came with a recording's, each with its time."""
        return self.bus.timed_ais(self._motion.fixes)

    def knows_attitude(self, times: ArrayLike) -> np.ndarray:
        """At which times roll and pitch are measured. At other times they are taken as 0."""
        motion = self._motion
        return covered(motion.pitch.times, times) & covered(motion.roll.times, times)

    def origin(self, time: float) -> Origin | None:
        """The origin of the world frame at a time, or None before there is any fix."""
        if not len(self.fix_times):
            return None
        with self._lock:
            index = bisect.bisect_right(self._origins, time, key=lambda entry: entry[0])
            return self._origins[max(index - 1, 0)][1]

    def pose(self, time: float) -> np.ndarray | None:
        """body2world (4, 4) in the world of `origin(time)`, or None if it is not known."""
        origin = self.origin(time)
        if origin is None or not self.covers(time):
            return None
        return self.trajectory(time, time, origin).at(time)

    def trajectory(self, start: float, end: float, origin: Origin) -> Trajectory:
        """The poses through an interval that is covered, in the world of `origin`."""
        motion = self._motion
        knots = [np.array([start, max(end, start + 1e-3)])]
        for part in (motion.position, motion.heading, motion.pitch, motion.roll):
            knots.append(part.times[slice(*np.searchsorted(part.times, [start, end]))])
        times = np.unique(np.concatenate(knots))
        angles = np.zeros((len(times), 3))
        angles[:, 0] = self.headings(times, origin)
        if self.knows_attitude([start, end]).all():
            angles[:, 1:] = np.hstack([motion.pitch.at(times), motion.roll.at(times)])
        positions = np.column_stack([self.places(times, origin), motion.position.at(times)[:, 2]])
        return Trajectory(times, positions, Rotation.from_euler("ZYX", angles, degrees=True))

    def resting_level(self, time: float) -> float:
        """The body's world z without heave: its mean over half a minute.

        One level for a whole recording would not do, since tide and GNSS height both drift.
        """
        position, half = self._motion.position, _HEAVE_SECONDS / 2
        first, last = np.searchsorted(position.times, [time - half, time + half])
        return float(position.values[first:last, 2].sum() / max(last - first, 1))
