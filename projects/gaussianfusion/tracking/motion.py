"""Whether a track is under way. An anchored ship is not, however its echo jitters."""

import numpy as np

from gaussianfusion.geometry.ellipses import mahalanobis
from gaussianfusion.tracking.filters import MOORED, Estimates

# The probability of being moored, below which a track gets under way and above which it stops.
_STARTING_PROBABILITY, _STOPPING_PROBABILITY = 0.05, 0.5
# The squared Mahalanobis distance of its velocity from zero, for the same two.
_STARTING_DISTANCE, _STOPPING_DISTANCE = 9.0, 1.0
_LEAST_SPEED_DEVIATION = 0.1  # m/s


def judge_motion(estimates: Estimates, was_moving: np.ndarray) -> np.ndarray:
    """Which of n tracks (n,) are clearly moving."""
    means, covariances = estimates.combined()
    noise = covariances[:, 2:, 2:] + _LEAST_SPEED_DEVIATION**2 * np.eye(2)
    distances, moored = mahalanobis(means[:, 2:], noise), estimates.modes[:, MOORED]
    starts = (moored < _STARTING_PROBABILITY) & (distances > _STARTING_DISTANCE)
    goes_on = (moored < _STOPPING_PROBABILITY) & (distances > _STOPPING_DISTANCE)
    return np.where(was_moving, goes_on, starts)
