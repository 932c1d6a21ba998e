"""Rigid transforms, named `source2target`, as float64 (4, 4) matrices."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.transform import Rotation


def pose_matrix(rotation: Rotation, translation: ArrayLike) -> np.ndarray:
    """Rotations and translations (..., 3) to matrices (..., 4, 4)."""
    translation = np.asarray(translation, float)
    pose = np.tile(np.eye(4), (*translation.shape[:-1], 1, 1))
    pose[..., :3, :3] = rotation.as_matrix()
    pose[..., :3, 3] = translation
    return pose


def transform(source2target: ArrayLike, points: ArrayLike) -> np.ndarray:
    """Move points (..., 3) by one pose (4, 4), or by a pose each (..., 4, 4)."""
    pose, points = np.asarray(source2target, float), np.asarray(points, float)
    if pose.ndim == 2:
        return points @ pose[:3, :3].T + pose[:3, 3]
    return np.einsum("...ij,...j->...i", pose[..., :3, :3], points) + pose[..., :3, 3]
