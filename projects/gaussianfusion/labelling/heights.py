"""How tall the objects of a class are. With a box's height, that tells a range."""

from typing import NamedTuple

import numpy as np

from gaussianfusion.labelling.sightings import Sighting

_ENOUGH_TRACKS = 50
_LEAST_SPREAD = 0.1
_DEVIATIONS_A_MEDIAN = 1.48  # of a normal distribution, for each median absolute deviation


class HeightPrior(NamedTuple):
    """Heights are log-normal, with long tails."""

    median: float  # metres
    spread: float

    def log_odds(self, heights: np.ndarray) -> np.ndarray:
        """Against a class that could be of any size."""
        misfit = np.log(heights / self.median) / self.spread
        return np.log(ANY_HEIGHT.spread / self.spread) - 2.5 * np.log1p(misfit**2 / 4)


ANY_HEIGHT = HeightPrior(4.0, 1.3)
_KNOWN_HEIGHTS = dict(
    car=HeightPrior(1.5, 0.12),
    person=HeightPrior(1.7, 0.12),
    truck=HeightPrior(2.4, 0.3),
    bus=HeightPrior(3.1, 0.2),
)


def known_height(kind: str) -> HeightPrior:
    return _KNOWN_HEIGHTS.get(kind.lower(), ANY_HEIGHT)


def fit_heights(tracks: list[list[Sighting]], prior: HeightPrior) -> HeightPrior:
    """A class's heights from its own boxes, by the likeliest candidate of each."""
    # Objects count, not boxes: a few boats, long in view, would set the whole class's height.
    logs = []
    for track in tracks:
        best = [(s, max(s.candidates, key=lambda c: c.score)) for s in track if s.candidates]
        if heights := [s.height * candidate.range for s, candidate in best if candidate.score > 0]:
            logs.append(np.log(np.median(heights)))
    if len(logs) < _ENOUGH_TRACKS:
        return prior
    middle = np.median(logs)
    spread = _DEVIATIONS_A_MEDIAN * np.median(np.abs(logs - middle))
    return HeightPrior(
        float(np.exp(middle)), float(np.clip(spread, _LEAST_SPREAD, ANY_HEIGHT.spread))
    )
