"""The water plane from stereo points. It says when it cannot tell, and never guesses."""

import math
from typing import NamedTuple

import numpy as np

from gaussianfusion.geometry.camera import project

WIDTH = 640
"""Pixels at which a pair is matched for its plane alone: about a third of Pohang's."""
REACH = 40.0
"""Metres. Water that is farther says little, since stereo's error grows with depth squared."""
_RESIDUAL, _TRIALS, _SAMPLE = 0.2, 100, 4000
_MIN_INLIERS, _MIN_SHARE, _MIN_SPREAD = 300, 0.4, 0.5
# How far a plane may lie from the one at rest. A wall or a quay's top lies farther.
_MAX_TILT_DEGREES, _MAX_HEAVE_SHARE, _MAX_HEAVE = 12.0, 0.25, 0.7


class Surface(NamedTuple):
    plane: np.ndarray | None  # (4,) as in `geometry.water`
    failure: str = ""  # why there is none


def water_points(
    points: np.ndarray, resting: np.ndarray, cam2img: np.ndarray, mask: np.ndarray | None = None
) -> np.ndarray:
    """A sample of those camera points (n, 3) that may be water.

    A segmenter's `mask` (H, W) decides. Without one they are the points of the lower image, where
    the plane at rest (4,) would be within reach.
    """
    points = points[:: max(1, len(points) // (8 * _SAMPLE))]
    points = points[points[:, 2] <= REACH]
    if mask is None:
        chosen = points @ resting[:3] / points[:, 2] > resting[3] / REACH
    else:
        pixels = np.nan_to_num(project(points, cam2img)).round().astype(int)
        columns, rows = pixels.clip(0, np.array(mask.shape[::-1]) - 1).T
        chosen = mask[rows, columns]
    return points[chosen][:: max(1, int(chosen.sum()) // _SAMPLE)].astype(float)


def _planes(fits: np.ndarray) -> np.ndarray:
    """(a, b, c) of y = a x + b z + c, (..., 3), to planes (..., 4)."""
    a, b, c = np.moveaxis(fits, -1, 0)
    return np.stack([-a, np.ones_like(a), -b, c], -1) / np.sqrt(1 + a**2 + b**2)[..., None]


def _plausible(planes: np.ndarray, resting: np.ndarray) -> np.ndarray:
    upright = planes[..., :3] @ resting[:3] > math.cos(math.radians(_MAX_TILT_DEGREES))
    heave = np.abs(planes[..., 3] - resting[3])
    return upright & (heave < max(_MAX_HEAVE, _MAX_HEAVE_SHARE * resting[3])) & (planes[..., 3] > 0)


def fit_surface(points: np.ndarray, resting: np.ndarray) -> Surface:
    """RANSAC over water points (n, 3), among planes near the one at rest (4,). It is seeded."""
    if len(points) < _MIN_INLIERS:
        return Surface(None, "too little of the water has texture to match")
    terms, heights = np.column_stack([points[:, ::2], np.ones(len(points))]), points[:, 1]
    drawn = np.random.default_rng(0).integers(len(points), size=(_TRIALS, 3))
    fits = (np.linalg.pinv(terms[drawn]) @ heights[drawn, None])[..., 0]
    # Truncated squares tell apart the many planes that hold nearly the same points.
    costs = np.minimum((fits @ terms.T - heights) ** 2, _RESIDUAL**2).sum(1)
    fit = fits[np.where(_plausible(_planes(fits), resting), costs, np.inf).argmin()]
    for residual in (_RESIDUAL, _RESIDUAL, _RESIDUAL / 2, _RESIDUAL / 2):
        inliers = np.abs(terms @ fit - heights) < residual
        fit = np.linalg.lstsq(terms[inliers], heights[inliers], rcond=None)[0]
    inliers = np.abs(terms @ fit - heights) < _RESIDUAL
    if inliers.sum() < max(_MIN_INLIERS, _MIN_SHARE * len(points)):
        return Surface(None, "the points do not lie on one plane")
    if np.linalg.eigvalsh(np.cov(terms[inliers, :2].T))[0] < _MIN_SPREAD**2:
        return Surface(None, "the visible water is too narrow a strip")
    if not _plausible(_planes(fit), resting):
        return Surface(None, "the plane is far from the camera's mounting height or level")
    return Surface(_planes(fit))


def estimate_surface(
    points: np.ndarray, resting: np.ndarray, cam2img: np.ndarray, mask: np.ndarray | None = None
) -> Surface:
    """The plane under a whole reconstruction (n, 3). The arguments are those of `water_points`."""
    return fit_surface(water_points(points, resting, cam2img, mask), resting)
