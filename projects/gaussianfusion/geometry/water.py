"""The water plane: (nx, ny, nz, d) in the camera frame, with n . p = d on the water.

n is the unit vector down, so d is the camera's height above the water in metres.
"""

import numpy as np


def level_plane(cam2world: np.ndarray, level: float) -> np.ndarray:
    """The plane (4,) of water at world z = `level`."""
    return np.array([*cam2world[2, :3], level - cam2world[2, 3]])
