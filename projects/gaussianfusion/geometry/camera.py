"""Projection through a pinhole, and OpenCV's lens model on top of it."""

import cv2
import numpy as np
from numpy.typing import ArrayLike

NEAR_PLANE = 0.1
"""Metres. Nothing nearer than this is projected."""
_MAX_UNDISTORT_STEPS = 200


def project(points: ArrayLike, cam2img: ArrayLike) -> np.ndarray:
    """Camera points (..., 3) to pinhole pixels (..., 2); NaN behind the near plane."""
    rays = np.asarray(points, float) @ np.asarray(cam2img, float).T
    return rays[..., :2] / np.where(rays[..., 2:] >= NEAR_PLANE, rays[..., 2:], np.nan)


def pixel_rays(pixels: ArrayLike, cam2img: ArrayLike) -> np.ndarray:
    """Pinhole pixels (..., 2) to the camera points (..., 3) at depth 1 behind them."""
    pixels = np.asarray(pixels, float)
    homogeneous = np.concatenate([pixels, np.ones_like(pixels[..., :1])], -1)
    return homogeneous @ np.linalg.inv(np.asarray(cam2img, float)).T


def distort(pixels: ArrayLike, cam2img: ArrayLike, distortion: ArrayLike | None) -> np.ndarray:
    """Pinhole pixels (..., 2) to where the lens puts them.

    `distortion` is in OpenCV's order.
    """
    pixels = np.asarray(pixels, float)
    if distortion is None or pixels.size == 0:
        return pixels
    rays, still = pixel_rays(pixels, cam2img).reshape(-1, 3), np.zeros(3)
    lens = np.asarray(cam2img, float), np.asarray(distortion, float)
    return cv2.projectPoints(rays, still, still, *lens)[0].reshape(pixels.shape)


def undistort(pixels: ArrayLike, cam2img: ArrayLike, distortion: ArrayLike | None) -> np.ndarray:
    """The inverse of `distort`."""
    pixels = np.asarray(pixels, float)
    if distortion is None or pixels.size == 0:
        return pixels
    matrix, lens = np.asarray(cam2img, float), np.asarray(distortion, float)
    guess = cv2.undistortPoints(pixels.reshape(-1, 1, 2), matrix, lens, P=matrix).reshape(
        pixels.shape
    )
    # OpenCV stops after five steps, pixels short in the corners of a wide lens.
    miss = pixels - distort(guess, matrix, lens)
    for _ in range(_MAX_UNDISTORT_STEPS):
        if not np.abs(miss).max() > 1e-3:
            break
        left = pixels - distort(guess + miss, matrix, lens)
        # Where a lens model folds back it has no inverse, and further steps would run away.
        better = (left**2).sum(-1, keepdims=True) < (miss**2).sum(-1, keepdims=True)
        guess, miss = np.where(better, guess + miss, guess), np.where(better, left, miss)
    return guess


def resize_matrix(scale_x: float, scale_y: float) -> np.ndarray:
    """The (3, 3) map of pixel coordinates under `cv2.resize`, which aligns the image's edges."""
    return np.array([[scale_x, 0, (scale_x - 1) / 2], [0, scale_y, (scale_y - 1) / 2], [0, 0, 1]])


def in_view(points: np.ndarray, cam2img: ArrayLike, width: int, margin: float = 0.0) -> np.ndarray:
    """Which camera points (n, 3) fall in the image's columns, widened by `margin` widths.

    Rows are not tested, because a radar measures little or no elevation.
    """
    columns = project(points, cam2img)[:, 0]
    return (columns >= -margin * width) & (columns < (1 + margin) * width)


def nominal_pinhole(width: int, height: int) -> np.ndarray:
    """A cam2img (3, 3) for a picture without a calibration. Only 2D boxes may rest on it."""
    return np.array([[width, 0, width / 2], [0, width, height / 2], [0, 0, 1]])
