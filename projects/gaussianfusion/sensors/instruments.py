"""From what all the instruments on a bus said, to one position, heading and attitude over time.

Two receivers or two compasses disagree a little, and mixing them would make the ship shiver. So
the best of each kind is followed, and another stands in only through a long outage.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from gaussianfusion.geometry.geodesy import steps_between
from gaussianfusion.geometry.trajectory import MAX_FIX_GAP, MAX_GAP
from gaussianfusion.sensors import plausibility

_GOOD_COVERAGE = 0.9  # of the best instrument's
_MIN_STAND_IN = 5.0  # seconds
_MIN_TRAVEL = 20.0  # metres; a receiver that shows under half of such a way has frozen
# A receiver's cost is the metres by which its fixes zigzag, plus these.
_COST_PER_INTERVAL = 0.1  # metres for each second between fixes
_COST_PER_LATENESS, _MAX_LATENESS = 1.0, 5.0  # metres for each second, and seconds
_COST_OF_CHANGING = 0.5  # metres
_MAX_PHASES = 10


class Samples(NamedTuple):
    """n samples of one instrument, in order of time."""

    name: str
    order: np.ndarray  # (n,), where each came among all navigation sentences
    times: np.ndarray  # (n,), Unix seconds
    values: np.ndarray  # (n, d)

    def rows(self, index: np.ndarray) -> Samples:
        return Samples(self.name, self.order[index], self.times[index], self.values[index])

    def by_time(self) -> Samples:
        """Sorted, with the first of those that share a time, and none without one."""
        timed = self.rows(np.isfinite(self.times))
        return timed.rows(np.unique(timed.times, return_index=True)[1])

    def coverage(self, max_gap: float) -> float:
        """Seconds in which there is no longer gap."""
        steps = np.diff(self.times)
        return float(steps[steps <= max_gap].sum())


def no_samples(columns: int) -> Samples:
    return Samples("", np.zeros(0), np.zeros(0), np.zeros((0, columns)))


def follow(ranked: Sequence[Samples], max_gap: float = MAX_GAP) -> Samples:
    """The first instrument that covers the recording, with others through its outages."""
    enough = _GOOD_COVERAGE * max(samples.coverage(max_gap) for samples in ranked)
    followed, *others = sorted(ranked, key=lambda samples: samples.coverage(max_gap) < enough)
    for other in others:
        bounds = np.concatenate([[-np.inf], followed.times, [np.inf]])
        outage = np.searchsorted(followed.times, other.times)
        # The gap that is left at each change keeps poses from being interpolated across it.
        clear = np.minimum(other.times - bounds[outage], bounds[outage + 1] - other.times) > max_gap
        lasts = np.bincount(outage, clear * np.diff(other.times, prepend=other.times[:1]))
        extra = other.rows(clear & (lasts[outage] >= _MIN_STAND_IN))
        joined = map(np.concatenate, zip(followed[1:], extra[1:]))
        followed = Samples(followed.name, *joined).by_time()
    return followed


def _zigzag(fixes: Samples) -> float:
    """The usual metres from a fix to the line between its neighbours."""
    if len(fixes.times) < 3:
        return 0.0
    steps, seconds = steps_between(*fixes.values[:, :2].T), np.diff(fixes.times)[:, None]
    misses = (steps[:-1] * seconds[1:] - steps[1:] * seconds[:-1]) / (seconds[:-1] + seconds[1:])
    return float(np.percentile(np.hypot(*misses.T), 75))


def _lateness(fixes: Samples, rivals: Sequence[Samples]) -> float:
    """Seconds by which others are ahead when its fixes come, as with a plotter's repeats."""
    lateness = 0.0
    for rival in rivals:
        by_order = np.argsort(rival.order)
        latest = np.searchsorted(rival.order[by_order], fixes.order) - 1
        ahead = (rival.times[by_order][latest] - fixes.times)[latest >= 0]
        if len(ahead) and np.median(ahead) < _MAX_LATENESS:
            lateness = max(lateness, float(np.median(ahead)))
    return lateness


def _phases(fixes: Samples) -> list[Samples]:
    """Two receivers may share a talker, and differ only in when in each second they send."""
    phases = np.round(fixes.times % 1, 2)
    known = np.unique(phases)
    if not 1 < len(known) <= _MAX_PHASES or _zigzag(fixes) < 1:
        return []
    return [fixes.rows(phases == p)._replace(name=f"{fixes.name} at {p:.2f} s") for p in known]


def _believable(fixes: Samples) -> Samples:
    latitude, longitude, _, speed = fixes.values.T
    fixes = fixes.rows(plausibility.fresh_fixes(fixes.times, latitude, longitude, speed))
    return fixes.rows(plausibility.possible_fixes(fixes.times, *fixes.values[:, :2].T))


def _travel(fixes: Samples) -> float:
    return float(np.hypot(*steps_between(*fixes.values[:, :2].T).T).sum())


def choose_fixes(receivers: Sequence[Samples], before: str) -> Samples:
    """The steadiest receiver's believable fixes: latitude, longitude, metres down and speed.

    `before` names the receiver that has been followed so far.
    """
    whole = [fixes for fixes in receivers if len(fixes.times) > 1]
    if not whole:
        return no_samples(4)
    candidates = [_believable(part) for fixes in whole for part in (fixes, *_phases(fixes))]
    if len(candidates) == 1:
        return candidates[0]

    def speed(fixes: Samples) -> float:
        return _travel(fixes) / max(np.ptp(fixes.times), 1)

    fastest = max(candidates, key=speed)
    moving = _travel(fastest) > _MIN_TRAVEL and speed(fastest) > plausibility.UNDER_WAY

    def cost(fixes: Samples) -> tuple[bool, float]:
        frozen = moving and _travel(fixes) == 0
        metres = _zigzag(fixes) + _COST_PER_LATENESS * _lateness(fixes, whole)
        metres += _COST_PER_INTERVAL * fixes.coverage(MAX_FIX_GAP) / len(fixes.times)
        return frozen, metres + (0 if fixes.name == before else _COST_OF_CHANGING)

    return follow(sorted(candidates, key=cost), MAX_FIX_GAP)


def time_by_order(order: np.ndarray, fixes: Samples, with_fix: bool = False) -> np.ndarray:
    """Times (n,) for one instrument's sentences, from where they came among the fixes.

    Those between two fixes are spread evenly between them. NaN is for those before the first.

    Args:
        with_fix: The receiver itself sends them, after a fix of the same instant.
    """
    by_order = np.argsort(fixes.order)
    fix_times = fixes.times[by_order]
    interval = np.searchsorted(fixes.order[by_order], order, "right") - 1
    known = interval >= 0
    if len(fix_times) < 2 or not known.any():
        return np.full(len(order), np.nan)
    counts = np.bincount(interval[known], minlength=len(fix_times))
    seconds = np.diff(fix_times)
    whole = (counts[:-1] > 0) & (seconds > 0)
    # The newest interval is still open, so its sentences come at the usual rate.
    spacing = np.append(seconds / np.maximum(counts[:-1], 1), np.nan)
    if whole.any():
        spacing[-1] = np.median(spacing[:-1][whole])
    rank = np.arange(len(order)) - np.searchsorted(interval, interval)
    times = fix_times[interval] + (rank + (0 if with_fix else 0.5)) * spacing[interval]
    return np.where(known & (spacing[interval] > 0), times, np.nan)


def choose_headings(compasses: Mapping[int, list[Samples]], fixes: Samples) -> Samples:
    """The believable true headings of the best compass. The keys rank the kinds of sentence."""
    ranked = [
        samples.rows(plausibility.possible_headings(samples.times, samples.values[:, 0]))
        for rank in sorted(compasses)
        for samples in sorted(compasses[rank], key=lambda samples: -len(samples.times))
    ]
    ranked = [samples for samples in ranked if len(samples.times)]
    if not ranked:
        return no_samples(1)
    directions = [(samples.times, samples.values[:, 0]) for samples in ranked]
    course = plausibility.courses(fixes.times, *fixes.values[:, :2].T)
    working = []
    for index, samples in enumerate(ranked):
        others = directions[:index] + directions[index + 1 :]
        working.append(
            samples.rows(plausibility.moving_headings(*directions[index], others, course))
        )
    return follow(working)
