"""The ships within an echo that is too large to be one ship.

Side lobes, a wake or sea clutter join a near ship's echo to whatever lies about it. Those are
thin, and the ship is the thick part.
"""

import cv2
import numpy as np

from gaussianfusion.radar.polar import pixel_polar

LONGEST_SHIP = 480.0  # metres, with a margin
_LEAST_LENGTH = 150.0  # metres, of a nearer echo that spans more than a radian
_MAX_LENGTH, _MAX_RADIUS = 3000.0, 250.0  # metres; a longer or a thicker echo is land
# A thick part has room for a circle whose radius is this share of the largest that fits the echo.
_CORE_SHARE = 0.8
_LEAST_RADIUS = 2.0  # pixels, of that largest circle
_THIN_SHARE = 0.5  # the same for a thin part, which has no room for that
_MAX_AREA_SHARE = 0.8  # of the echo; if more of it is not thin, it is all one thing
_RING_SHARE = 0.8  # of a ring's outline lies at the range of its thick parts. A shore's does not.
_WORKING_PIXELS = 192  # a side, to which a large echo is shrunk


def thick_parts(mask: np.ndarray, outline: np.ndarray, cell: float) -> list[np.ndarray]:
    """The outlines of one echo's thick parts. There are none if the echo is all one thing.

    Args:
        mask: A top view (S, S) of 0 and 1, with the antenna at its centre.
        outline: (n, 1, 2), the columns and rows of the echo's outer edge, as OpenCV gives them.
        cell: The metres of a pixel.
    """
    left, top, width, height = cv2.boundingRect(outline)
    length = cell * np.hypot(width, height)
    distance = cell * np.hypot(left + (width - len(mask)) / 2, top + (height - len(mask)) / 2)
    if not min(LONGEST_SHIP, max(distance, _LEAST_LENGTH)) < length < _MAX_LENGTH:
        return []
    step = -(-max(width, height) // _WORKING_PIXELS)
    window = mask[top : top + height : step, left : left + width : step]
    inside = cv2.fillPoly(np.zeros(window.shape, np.uint8), [(outline - (left, top)) // step], (1,))
    echo = np.pad(inside & window, 1)
    radii = cv2.distanceTransform(echo, cv2.DIST_L2, cv2.DIST_MASK_5)
    radius = float(radii.max())
    if radius < _LEAST_RADIUS or radius * step * cell > _MAX_RADIUS:
        return []
    if _covered(echo, radii, _THIN_SHARE * radius).sum() > _MAX_AREA_SHARE * echo.sum():
        return []
    thick = _covered(echo, radii, _CORE_SHARE * radius)
    parts, _ = cv2.findContours(thick, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    return [(part - 1) * step + (left, top) for part in parts]


def _covered(echo: np.ndarray, radii: np.ndarray, least: float) -> np.ndarray:
    """The part of an echo (H, W) that circles of at least this radius in pixels can reach."""
    off_core = (radii < least).view(np.uint8)
    distances = cv2.distanceTransform(off_core, cv2.DIST_L2, cv2.DIST_MASK_5)
    return echo & (distances <= least / _CORE_SHARE)


def is_ring(outline: np.ndarray, parts: list[np.ndarray], size: int) -> bool:
    """Whether an echo is only its thick parts and their side lobes, in a top view of this size."""
    ranges, thick_ranges = (
        pixel_polar(edge[:, 0, 0], edge[:, 0, 1], size)[0] for edge in (outline, np.vstack(parts))
    )
    beside = (ranges >= thick_ranges.min() - 1) & (ranges <= thick_ranges.max() + 1)
    return len(parts) == 1 and bool(beside.mean() >= _RING_SHARE)
