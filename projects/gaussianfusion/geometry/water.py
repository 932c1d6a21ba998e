"""The water plane: (nx, ny, nz, d) in the camera frame, with n . p = d on the water.

n is the unit vector down, so d is the camera's height above the water in metres.
"""

import numpy as np
from numpy.typing import ArrayLike


def level_plane(cam2world: np.ndarray, level: float) -> np.ndarray:
    """The plane (4,) of water at world z = `level`."""
    return np.array([*cam2world[2, :3], level - cam2world[2, 3]])


def onto_plane(points: ArrayLike, plane: ArrayLike) -> np.ndarray:
    """Camera points (..., 3), moved straight up or down onto the water."""
    points, plane = np.asarray(points, float), np.asarray(plane, float)
    return points + (plane[3] - points @ plane[:3])[..., None] * plane[:3]
