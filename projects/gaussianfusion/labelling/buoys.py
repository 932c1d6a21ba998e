"""Small floating objects that a 2D detector does not know, found where radar says they are."""

import cv2
import numpy as np

_WIDTHS, _HEIGHTS = (0.3, 8.0), (0.4, 10.0)  # metres, from a marker to a large pillar buoy
_LEAST_AREA = 6  # pixels; anything smaller may be a wave
_LEAST_CONTRAST = 14.0  # grey levels
_DEVIATIONS = 5.0  # times the median deviation of its row, which waves and glitter raise
_LEAST_FLANK = 16  # pixels to each side of the region, from which the background is learnt
_RIVAL_SHARE = 0.5  # With a second object of this share of the area, the echo's owner is unclear.


def _standing_out(patch: np.ndarray) -> np.ndarray:
    """Which pixels (h, w) differ from their row. Water, horizon and haze run along the rows."""
    deviations = np.abs(patch - np.median(patch, axis=1, keepdims=True)).max(2)
    limits = np.maximum(_DEVIATIONS * np.median(deviations, axis=1), _LEAST_CONTRAST)
    mask = (deviations > limits[:, None]).astype(np.uint8)
    # A buoy's stripe may have the colour of the water.
    return cv2.morphologyEx(mask, cv2.MORPH_CLOSE, np.ones((5, 1), np.uint8))


def find_buoy(
    image: np.ndarray, region: np.ndarray, pixels_per_metre: float
) -> tuple[float, ...] | None:
    """The box of the one small object that stands out in an echo's region, if there is one.

    Args:
        image: (H, W, 3), upright.
        region: (4,), x1 y1 x2 y2 in pixels, in which the echo's owner must lie.
        pixels_per_metre: At the echo's range.
    """
    x1, y1, x2, y2 = np.round(region).astype(int)
    flank = max(x2 - x1, _LEAST_FLANK)
    left, top = max(x1 - flank, 0), max(y1, 0)
    patch = image[top : y2 + 1, left : x2 + flank + 1].astype(np.float32)
    if not patch.size:
        return None
    parts = cv2.connectedComponentsWithStats(_standing_out(patch))[2][1:]
    inside = [part for part in parts if x1 <= left + part[0] + part[2] / 2 <= x2]
    if not inside:
        return None
    (x, y, width, height, area), *others = sorted(inside, key=lambda part: -part[-1])
    is_alone = not others or others[0][-1] < _RIVAL_SHARE * area
    is_whole = x > 0 and y > 0 and x + width < patch.shape[1] and y + height < len(patch)
    has_size = (
        area >= _LEAST_AREA
        and _WIDTHS[0] <= width / pixels_per_metre <= _WIDTHS[1]
        and _HEIGHTS[0] <= height / pixels_per_metre <= _HEIGHTS[1]
    )
    if not (is_alone and is_whole and has_size):
        return None
    corners = np.array([left + x, top + y, left + x + width, top + y + height])
    return tuple((corners - 0.5).tolist())  # Whole numbers are the middles of pixels.
