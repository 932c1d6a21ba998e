"""Spokes to whole turns. Range changes, lost spokes and late packets are ordinary."""

from collections.abc import Iterable, Iterator

import numpy as np

from gaussianfusion.sensors.readings import PolarTurn, Spokes

_MAX_ROWS = 2048
_MAX_PAUSE = 0.9  # seconds between spokes. After a longer one, the antenna may have gone round.
_MAX_LATE_DEGREES = 30.0  # by which a packet may come out of order
_MAX_FILLED_DEGREES = 1.5  # between two spokes; a Furuno sends only one in nine
_MAX_HELD_SPOKES = 40_000  # which is over two turns of any radar, unless its antenna has stopped
_NEWEST_SPOKES = 33  # whose range is the turn's
_LEAST_DELAYED_PERCENT = 5


class TurnAssembler:
    """A turn runs from the bow to the bow. One whose start was not heard is left out."""

    def __init__(self, clockwise: bool = True) -> None:
        self._sense = 1 if clockwise else -1
        self._held: list[Spokes] = []
        self._held_count = 0
        self._has_start = False
        self._progress, self._time = 0.0, -np.inf

    def _degrees_swept(self, spokes: Spokes) -> np.ndarray:
        return self._sense * spokes.bearings % 360

    def add(self, spokes: Spokes) -> list[PolarTurn]:
        """The turns that these spokes complete."""
        spokes = _without_strays(spokes)
        swept, turns, start = self._degrees_swept(spokes), [], 0
        step = (swept[0] - self._progress) % 360
        if abs(spokes.times[0] - self._time) > _MAX_PAUSE or self._held_count > _MAX_HELD_SPOKES:
            turns += self.finish()
            self._has_start, self._progress = swept[0] == 0, swept[0]
        elif step > 360 - _MAX_LATE_DEGREES:
            self._hold(spokes, swept <= self._progress)  # The rest are of the turn before.
            return []
        falls = -np.diff(swept, prepend=self._progress)
        for index in np.flatnonzero(falls > _MAX_LATE_DEGREES).tolist():
            # A smaller fall is a radar that has lost count, and its turn cannot be timed.
            is_wrap = bool(falls[index] > 180)
            self._has_start &= is_wrap
            self._hold(spokes, slice(start, index))
            turns += self._whole_turn()
            self._has_start, start = is_wrap, index
        self._hold(spokes, slice(start, None))
        self._progress, self._time = float(swept[-1]), spokes.time
        return turns

    def finish(self) -> list[PolarTurn]:
        """At the end of the spokes: the turn in hand, if it reached the bow."""
        if self._held:
            last = self._progress + 1.5 * 360 / self._held[-1].spokes_a_turn
            self._has_start &= last >= 360
        return self._whole_turn()

    def _hold(self, spokes: Spokes, rows: slice | np.ndarray) -> None:
        if len((spokes := spokes.rows(rows)).times):
            self._held.append(spokes)
            self._held_count += len(spokes.times)

    def _whole_turn(self) -> list[PolarTurn]:
        held, self._held, self._held_count = self._held, [], 0
        if not self._has_start or not held:
            return []
        times = np.concatenate([spokes.times for spokes in held])
        swept = np.concatenate([self._degrees_swept(spokes) for spokes in held])
        if np.ptp(swept) < 2 * _MAX_LATE_DEGREES:  # too little to tell the antenna's speed by
            return []
        ranges = np.concatenate([spokes.ranges for spokes in held])[-_NEWEST_SPOKES:]
        reach = float(np.sort(ranges)[len(ranges) // 2])
        return [PolarTurn(*_end_and_period(times, swept), reach, *_drawn(held, reach))]


def _without_strays(spokes: Spokes) -> Spokes:
    """A spoke whose bearing is far from both of its neighbours' is damaged."""
    close = np.abs((np.diff(spokes.bearings) + 180) % 360 - 180) <= _MAX_LATE_DEGREES
    if close.all() or not close.any():
        return spokes
    return spokes.rows(np.append(close, False) | np.append(False, close))


def _end_and_period(times: np.ndarray, degrees: np.ndarray) -> tuple[float, float]:
    """Spokes are timed on arrival, so the line through them is moved to the least delayed."""
    seconds = times - times[0]
    rate = max(np.polyfit(degrees, seconds, 1)[0], 0)
    start = np.percentile(seconds - rate * degrees, _LEAST_DELAYED_PERCENT)
    return float(times[0] + start + 360 * rate), float(360 * rate)


def _rescaled(cells: np.ndarray, share: float, bins: int) -> np.ndarray:
    """Spokes (n, bins) that reach `share` times as far. A bin has its strongest cell."""
    if share == 1 and cells.shape[1] == bins:
        return cells
    edges = (np.arange(bins + 1) * (share * cells.shape[1] / bins)).astype(int)
    padded = np.pad(cells, ((0, 0), (0, 1)))
    return np.maximum.reduceat(padded, edges.clip(max=cells.shape[1]), axis=1)[:, :-1]


def _drawn(held: list[Spokes], reach: float) -> tuple[np.ndarray, float]:
    """The polar image out to `reach` metres, and the share of its rows that were received."""
    count = min(int(np.median([spokes.spokes_a_turn for spokes in held])), _MAX_ROWS)
    bins = held[-1].cells.shape[1]
    image, received = np.zeros((count, bins), np.uint8), np.zeros(count, bool)
    for spokes in held:
        rows = np.rint(spokes.bearings * (count / 360)).astype(int) % count
        received[rows] = True
        for own_range in np.unique(spokes.ranges).tolist():
            alike = spokes.ranges == own_range
            image[rows[alike]] = _rescaled(spokes.cells[alike], reach / own_range, bins)
    # A short gap takes the nearer of the spokes beside it.
    known, rows = np.flatnonzero(received), np.arange(count)
    around = np.concatenate([known[-1:] - count, known, known[:1] + count])
    after = np.searchsorted(around, rows)
    left, right = around[after - 1], around[after]
    filled = received | (right - left <= _MAX_FILLED_DEGREES * count / 360)
    nearest = np.where(rows - left < right - rows, left, right) % count
    return image[np.where(filled, nearest, rows)], float(filled.mean())


def with_whole_turns[T](
    readings: Iterable[T | Spokes], clockwise: bool = True
) -> Iterator[T | PolarTurn | None]:
    """A source's readings, with turns in place of spokes, and None after each batch of spokes."""
    assembler = TurnAssembler(clockwise)
    for reading in readings:
        if isinstance(reading, Spokes):
            yield from assembler.add(reading)
            yield None
        else:
            yield reading
    yield from assembler.finish()
