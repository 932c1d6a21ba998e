"""An undistorted pair to 3D points, by OpenCV's semi-global block matching."""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from gaussianfusion.errors import UserError
from gaussianfusion.geometry.lens import Lens
from gaussianfusion.geometry.pinhole import pinhole_camera, pinhole_image

NEAREST = 5.0
"""Metres. It sets how many disparities are searched, and nothing nearer is seen."""
_MIN_BASELINE, _MAX_BASELINE, _MAX_DISPARITIES = 0.02, 30.0, 512


class Pair(NamedTuple):
    """Two pinhole images of one instant. They need not be rectified."""

    left: np.ndarray  # (H, W, 3) uint8 BGR
    right: np.ndarray
    cam2img: np.ndarray  # (3, 3), the left one's
    right_cam2img: np.ndarray
    right2left: np.ndarray  # (4, 4)


class Rectified(NamedTuple):
    left: np.ndarray  # (H, W) grey, with matching points on one row
    right: np.ndarray
    cam2img: np.ndarray  # (3, 3), of both
    rotation: np.ndarray  # (3, 3), from the left camera to its rectified frame
    baseline: float  # metres


def check_baseline(right2left: np.ndarray) -> None:
    x, y, z = right2left[:3, 3]
    if not max(_MIN_BASELINE, math.hypot(y, z)) < x < _MAX_BASELINE:
        raise UserError(
            f"The right camera is at ({x:.3g}, {y:.3g}, {z:.3g}) m from the left one, which is not "
            "just to its right. Give the two positions in metres, or swap the cameras."
        )


@functools.lru_cache(maxsize=4)
def _rectification(calibration: bytes, size: tuple[int, int]) -> tuple:
    left, right, pose = np.split(np.frombuffer(calibration, np.float32).astype(float), [9, 18])
    matrices, right2left = (left.reshape(3, 3), right.reshape(3, 3)), pose.reshape(4, 4)
    check_baseline(right2left)
    left2right, none = np.linalg.inv(right2left), np.zeros(5)
    lenses = matrices[0], none, matrices[1], none
    *turns, projection = cv2.stereoRectify(
        *lenses, size, left2right[:3, :3], left2right[:3, 3:], alpha=0
    )[:3]
    maps = [
        cv2.initUndistortRectifyMap(matrix, none, turn, projection, size, cv2.CV_16SC2)
        for matrix, turn in zip(matrices, turns)
    ]
    return maps, projection[:, :3], turns[0], float(np.linalg.norm(right2left[:3, 3]))


def rectify(pair: Pair) -> Rectified:
    # Rounded, since the last bit moves pixels, and callers keep matrices in either precision.
    calibration = np.concatenate([np.ravel(m) for m in pair[2:]], dtype=np.float32).tobytes()
    maps, *geometry = _rectification(calibration, pair.left.shape[1::-1])
    left, right = (
        cv2.remap(cv2.cvtColor(image, cv2.COLOR_BGR2GRAY), whole, fraction, cv2.INTER_LINEAR)
        for image, (whole, fraction) in zip(pair[:2], maps)
    )
    return Rectified(left, right, *geometry)


def disparities(pair: Rectified) -> np.ndarray:
    """(H, W) in pixels of the rectified left image; 0 or less where there is no match."""
    count = min(16 * math.ceil(pair.cam2img[0, 0] * pair.baseline / NEAREST / 16), _MAX_DISPARITIES)
    matcher = cv2.StereoSGBM.create(
        numDisparities=count,
        blockSize=5,
        P1=200,
        P2=400,
        preFilterCap=31,
        uniquenessRatio=15,
        speckleWindowSize=100,
        speckleRange=4,
        # The default mode has no path from below, which tilts the water by 0.15 degrees.
        mode=cv2.STEREO_SGBM_MODE_HH4,
    )
    # OpenCV leaves the first `count` columns empty, though far things there are in both images.
    left, right = (cv2.copyMakeBorder(i, 0, 0, count, 0, cv2.BORDER_CONSTANT) for i in pair[:2])
    found = matcher.compute(left, right)[:, count:].astype(np.float32) / 16
    return found * (found < np.arange(found.shape[1]))


def reconstruct(pair: Pair) -> np.ndarray:
    """The matched points (n, 3) in the left camera's frame, in metres."""
    rectified = rectify(pair)
    found = disparities(rectified)
    rows, columns = np.nonzero(found > 0)
    depths = np.float32(rectified.cam2img[0, 0] * rectified.baseline) / found[rows, columns]
    pixel2camera = (rectified.rotation.T @ np.linalg.inv(rectified.cam2img)).astype(np.float32)
    return (pixel2camera @ np.array([columns * depths, rows * depths, depths], np.float32)).T


def pinhole_pair(
    images: Sequence[np.ndarray], cameras: Sequence[Lens], right2left: np.ndarray, width: int
) -> Pair:
    """A left and a right image, undistorted and scaled to `width` pixels."""
    left, right = (pinhole_image(image, camera, width) for image, camera in zip(images, cameras))
    cam2img, right_cam2img = (pinhole_camera(camera, width)[0] for camera in cameras)
    return Pair(left, right, cam2img, right_cam2img, right2left)


def scaled(pair: Pair, width: int) -> Pair:
    cameras = [
        Lens(tuple(map(tuple, cam2img)), image.shape[1], len(image))
        for image, cam2img in zip(pair[:2], pair[2:4])
    ]
    return pinhole_pair(pair[:2], cameras, pair.right2left, width)
