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
"""Seconds. Across a longer gap between headings the pose is unknown."""
MAX_FIX_GAP = 5.0
"""The same between positions, which change more smoothly. Some receivers send one in 4 s."""
_ARC_STEPS = 16


def covered(samples: np.ndarray, times: ArrayLike, max_gap: float = MAX_GAP) -> np.ndarray:
    """Which times lie on a sample's, or between two samples (n,) at most `max_gap` apart."""
    times = np.asarray(times, float)
    if not len(samples):
        return np.zeros(times.shape, bool)
    after = np.searchsorted(samples, times, "left")
    before = np.searchsorted(samples, times, "right") - 1
    inside = (before >= 0) & (after < len(samples))
    return inside & (samples.take(after, mode="clip") - samples[before] <= max_gap)


@dataclass(frozen=True)
class Trajectory:
    times: np.ndarray  # (n,), Unix seconds, increasing
    positions: np.ndarray  # (n, 3)
    rotations: Rotation  # n of them, body to world

    def at(self, times: ArrayLike) -> np.ndarray:
        """body2world (..., 4, 4). Times beyond the ends get the end's pose."""
        times = np.clip(times, self.times[0], self.times[-1])
        flat, near = times.ravel(), self.between(times.min(), times.max())
        positions = np.stack([np.interp(flat, near.times, axis) for axis in near.positions.T], -1)
        rotations = Slerp(near.times, near.rotations)(flat)
        return pose_matrix(rotations, positions).reshape(*times.shape, 4, 4)

    def between(self, start: float, end: float) -> Trajectory:
        """The samples that span an interval; at least two."""
        first = int(np.clip(np.searchsorted(self.times, start) - 1, 0, len(self.times) - 2))
        part = slice(first, max(int(np.searchsorted(self.times, end)) + 1, first + 2))
        return Trajectory(self.times[part], self.positions[part], self.rotations[part])


def steady_passage(start: float, end: float, at: float, speed: float, rate: float) -> Trajectory:
    """A level ship from `start` to `end`, in its own body frame of the time `at`.

    It makes `speed` m/s ahead, and turns at `rate` degrees a second to starboard.
    """
    times = np.linspace(start, max(end, start + 1e-3), _ARC_STEPS)
    seconds = times - at
    turned = np.radians(rate) * seconds
    # The chord of an arc points along the heading halfway through it.
    chords = speed * seconds * np.sinc(turned / (2 * np.pi))
    directions = np.column_stack([np.cos(turned / 2), np.sin(turned / 2), 0 * turned])
    return Trajectory(
        times, chords[:, None] * directions, Rotation.from_euler("z", turned[:, None])
    )


def heading(body2world: np.ndarray) -> np.ndarray:
    """Poses (..., 4, 4) to radians (...) clockwise from north."""
    return np.arctan2(body2world[..., 1, 0], body2world[..., 0, 0])
