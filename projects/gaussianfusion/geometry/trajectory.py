"""The ship's pose over time.

The body frame is forward, starboard, down. The world is north, east, down, in metres from an
origin, with north true.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.transform import Rotation, Slerp

from gaussianfusion.geometry.poses import pose_matrix

MAX_GAP = 3.0
"""Seconds. Across a longer gap in navigation the pose is unknown."""
_HEAVE_WINDOW = 30.0


@dataclass(frozen=True)
class Trajectory:
    times: np.ndarray  # (n,), Unix seconds, increasing
    positions: np.ndarray  # (n, 3)
    rotations: Rotation  # n of them, body to world

    def covers(self, times: ArrayLike) -> np.ndarray:
        """Which times lie between two samples at most `MAX_GAP` apart."""
        times = np.asarray(times, float)
        after = np.searchsorted(self.times, times).clip(1, len(self.times) - 1)
        first, last = self.times[after - 1], self.times[after]
        return (first <= times) & (times <= last) & (last - first <= MAX_GAP)

    def at(self, times: ArrayLike) -> np.ndarray:
        """body2world (..., 4, 4). Times beyond the ends get the end's pose."""
        times = np.clip(times, self.times[0], self.times[-1])
        flat, near = times.ravel(), self.between(times.min(), times.max())
        positions = np.stack([np.interp(flat, near.times, axis) for axis in near.positions.T], -1)
        rotations = Slerp(near.times, near.rotations)(flat)
        return pose_matrix(rotations, positions).reshape(*times.shape, 4, 4)

    def between(self, start: float, end: float) -> "Trajectory":
        """The samples that span an interval; at least two."""
        first = int(np.clip(np.searchsorted(self.times, start) - 1, 0, len(self.times) - 2))
        part = slice(first, max(int(np.searchsorted(self.times, end)) + 1, first + 2))
        return Trajectory(self.times[part], self.positions[part], self.rotations[part])

    def resting_level(self, times: np.ndarray) -> np.ndarray:
        """The body's world z (n,) without heave: its mean over half a minute.

        One level for a whole recording would not do, since tide and GNSS height both drift.
        """
        sums = np.concatenate([[0], np.cumsum(self.positions[:, 2])])
        half = _HEAVE_WINDOW / 2
        first, last = np.searchsorted(self.times, [times - half, times + half])
        return (sums[last] - sums[first]) / np.maximum(last - first, 1)


def heading(body2world: np.ndarray) -> np.ndarray:
    """Poses (..., 4, 4) to radians (...) clockwise from north."""
    return np.arctan2(body2world[..., 1, 0], body2world[..., 0, 0])
