"""Which of one instrument's samples a ship could really have had.

Times are Unix seconds (n,), increasing. Each function returns a mask (n,) of what to keep.
"""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
from scipy.ndimage import median_filter

from gaussianfusion.geometry.geodesy import steps_between
from gaussianfusion.geometry.trajectory import MAX_FIX_GAP, MAX_GAP

MAX_SPEED = 60.0
"""Metres a second. No boat that carries us is faster."""
UNDER_WAY = 1.5
"""Metres a second, from which the course over ground means something."""
_POSITION_SLACK, _ACCELERATION = 10.0, 4.0  # metres, and m/s^2: what a step may be off its rate
_COARSE_STEP = 26.0  # metres, of an old receiver that gives only hundredths of a minute
_HEADING_SLACK, _TURN_ACCELERATION = 20.0, 20.0  # the same in degrees
_NOISE_FACTOR = 6.0  # times a step's usual miss
_RATE_STEPS = 7  # over which a rate is the median
_MAX_EXCURSION = 30.0  # seconds; a level that lasts longer is a new one, and no outlier
_MAX_PASSES = 12
_MAX_HOLD = 2.5  # seconds for which a fast logger repeats a slow receiver's fix
_FROZEN_METRES = 20.0  # that the receiver's own speed covers while its position stands still
_MIN_STUCK_SECONDS = 5.0
_COMPASS_SWING, _COURSE_SWING = 5.0, 40.0  # degrees, that a working compass would have shown
_COMPASS_OFFSET, _COURSE_OFFSET = 10.0, 45.0  # degrees, by which a reading of 0 is no heading
_COURSE_SECONDS = 4.0  # over which a course is measured, at the least
_COURSE_METRES = 40.0  # and likewise the way, so that a receiver's wander is no course
_SETTLING_SECONDS = 8.0  # over which a compass's noise and its swinging in a seaway even out

Directions = tuple[np.ndarray, np.ndarray]
"""Times (n,) and degrees from true north (n,)."""


def wrap_degrees(degrees: np.ndarray) -> np.ndarray:
    return (degrees + 180) % 360 - 180


def _runs(changes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first and the last index of each run of samples, from where (n - 1,) they change."""
    ends = np.flatnonzero(changes)
    return np.append(0, ends + 1), np.append(ends, len(changes))


def _odd_steps(seconds: np.ndarray, steps: np.ndarray, slack: float, change: float) -> np.ndarray:
    """Which steps (n - 1, d) are far from what the rate around them would give."""
    rates = median_filter(steps / seconds[:, None], (_RATE_STEPS, 1), mode="mirror")
    misses = np.linalg.norm(steps - rates * seconds[:, None], axis=1)
    return misses > slack + change * seconds**2 + _NOISE_FACTOR * np.median(misses)


def _without_jumps(
    times: np.ndarray, jumps: Callable[[np.ndarray], np.ndarray], gap: float
) -> np.ndarray:
    """Drop short excursions. `jumps` tells which steps between the given indices are impossible."""
    kept = np.arange(len(times))
    for _ in range(_MAX_PASSES):
        if len(kept) < 2:
            break
        first, last = _runs(jumps(kept))
        if len(first) == 1:
            break
        sizes = np.pad(last - first + 1.0, 1, constant_values=np.inf)
        shortest = (sizes[1:-1] <= sizes[:-2]) & (sizes[1:-1] <= sizes[2:])
        brief = shortest & (times[kept[last]] - times[kept[first]] < _MAX_EXCURSION)
        if not brief.any() or brief.all():
            # Both levels last. A gap keeps poses from being interpolated across the step.
            since = times[kept] - np.repeat(times[kept[first]], last - first + 1)
            kept = kept[(since >= gap) | (np.arange(len(kept)) <= last[0])]
            break
        kept = kept[~np.repeat(brief, last - first + 1)]
    return np.isin(np.arange(len(times)), kept)


def possible_fixes(times: np.ndarray, latitude: np.ndarray, longitude: np.ndarray) -> np.ndarray:
    hundredths = 100 * 60 * np.concatenate([latitude, longitude])
    coarse = np.abs(hundredths - hundredths.round()).max(initial=0) < 1e-6
    slack = _POSITION_SLACK + (_COARSE_STEP if coarse else 0)

    def jumps(index: np.ndarray) -> np.ndarray:
        seconds, steps = np.diff(times[index]), steps_between(latitude[index], longitude[index])
        too_fast = np.hypot(*steps.T) > slack + MAX_SPEED * seconds
        return too_fast | _odd_steps(seconds, steps, slack, _ACCELERATION)

    return _without_jumps(times, jumps, MAX_FIX_GAP)


def fresh_fixes(
    times: np.ndarray, latitude: np.ndarray, longitude: np.ndarray, speed: np.ndarray
) -> np.ndarray:
    """Without the fixes that only repeat an earlier one while the ship moves on."""
    first, last = _runs((np.diff(latitude) != 0) | (np.diff(longitude) != 0))
    held = np.diff(times[first], append=np.inf) <= _MAX_HOLD
    if len(first) > 1:  # The newest run has not ended yet.
        held[-1] = held[-2] and last[-1] - first[-1] <= last[-2] - first[-2]
    way = np.cumsum(np.nan_to_num(speed) * np.diff(times, prepend=times[0]))
    lasted = times[last] - times[first]
    frozen = way[last] - way[first] > np.maximum(_FROZEN_METRES, UNDER_WAY / 2 * lasted)
    kept = ~np.repeat(held | frozen, last - first + 1)
    kept[first] = True
    return kept


def possible_headings(times: np.ndarray, degrees: np.ndarray) -> np.ndarray:
    def jumps(index: np.ndarray) -> np.ndarray:
        steps = wrap_degrees(np.diff(degrees[index]))[:, None]
        return _odd_steps(np.diff(times[index]), steps, _HEADING_SLACK, _TURN_ACCELERATION)

    return _without_jumps(times, jumps, MAX_GAP)


def courses(times: np.ndarray, latitude: np.ndarray, longitude: np.ndarray) -> Directions:
    """The course over ground, every few seconds while the ship is under way."""
    index = np.unique(times // _COURSE_SECONDS, return_index=True)[1]
    steps = steps_between(latitude[index], longitude[index])
    places = np.vstack([np.zeros(2), steps.cumsum(0)])
    way = np.append(0, np.hypot(*steps.T).cumsum())
    ends = np.searchsorted(way, way + _COURSE_METRES)
    starts = np.flatnonzero(ends < len(index))
    ends = ends[starts]
    start_times, seconds = times[index[starts]], times[index[ends]] - times[index[starts]]
    north, east = (places[ends] - places[starts]).T
    known = np.hypot(north, east) > np.maximum(UNDER_WAY * seconds, _COURSE_METRES / 2)
    known &= seconds < _COURSE_METRES / UNDER_WAY + _COURSE_SECONDS
    return (start_times + seconds / 2)[known], np.degrees(np.arctan2(east, north))[known]


def _settled(times: np.ndarray, degrees: np.ndarray) -> np.ndarray:
    """A compass's readings without wraps, and without what swings back within seconds."""
    rate = len(times) / max(np.ptp(times), _SETTLING_SECONDS)
    window = int(_SETTLING_SECONDS * rate) | 1
    return median_filter(np.unwrap(degrees, period=360), window, mode="mirror")


def _constant_spans(times: np.ndarray, degrees: np.ndarray) -> Iterator[tuple[int, int]]:
    first, last = _runs(np.diff(degrees) != 0)
    long = times[last] - times[first] >= _MIN_STUCK_SECONDS
    return zip(first[long], last[long])


def moving_headings(
    times: np.ndarray, degrees: np.ndarray, compasses: Sequence[Directions], course: Directions
) -> np.ndarray:
    """Without the readings of a compass that stands still while the ship turns.

    The other `compasses` and the `course` over ground show whether it does. A dead instrument
    often reads exactly 0, and then it is enough that they point elsewhere.
    """
    spans, kept = list(_constant_spans(times, degrees)), np.ones(len(times), bool)
    if not spans:
        return kept
    references = [
        (*other, _settled(*other), _COMPASS_SWING, _COMPASS_OFFSET) for other in compasses
    ]
    # Going astern reverses the course, and is no turn.
    references.append((*course, np.unwrap(course[1], period=180), _COURSE_SWING, _COURSE_OFFSET))
    for first, last in spans:
        for other_times, other, settled, max_swing, max_offset in references:
            start, end = np.searchsorted(other_times, times[[first, last]])
            if end - start < 2:
                continue
            swing = np.ptp(np.percentile(settled[start:end], [5, 95]))
            offset = np.median(np.abs(wrap_degrees(other[start:end])))
            if swing > max_swing or (degrees[first] == 0 and offset > max_offset):
                kept[first : last + 1] = False
    return kept
