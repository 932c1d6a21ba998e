"""Small floating objects that a 2D detector does not know, found where radar says they are.

A spot near the echo's waterline that differs from the water to both sides gives the object's
colour. The pixels of that colour about the spot then give its box, also against a busy shore.
"""

from typing import NamedTuple

import cv2
import numpy as np

_SPOT_WIDTHS = 0.8, 1.3, 2.0, 3.2, 4.5  # metres
_LEAST_SPOT = 3  # pixels; anything smaller may be a wave
_LEAST_CONTRAST = 14.0  # the distance between two colours, in grey levels
_RIVAL_SHARE = 0.6  # With a second spot of this share of the contrast, the owner is unclear.
_SAME_COLOUR = 0.55  # as a share of the distance between the spot's colour and the water's
_SAME_WATER = 0.35  # likewise
_STRIPE = 0.8  # the greatest height of a stripe in another colour, in spot widths
_REACH = 1.75  # spot widths to each side, within which the object must end
_SLACK = 1.5  # times the error in the waterline that the region allows for
_MOST_HEIGHT = 12.0  # metres, of a large pillar buoy
_ASPECTS = 1.0, 4.0  # height over width. Flatter things are more often a piece of a hull.


class _Spot(NamedTuple):
    contrast: float
    x: int
    y: int
    width: int
    colour: np.ndarray  # (3,)
    water: np.ndarray  # (3,), the colour beside it


def _distance(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.linalg.norm(first - second, axis=-1)


def _spots(image: np.ndarray, search: np.ndarray, width: int) -> list[_Spot]:
    """For each column of the box `search` (4,), the spot of this width that stands out most."""
    x1, y1, x2, y2 = search
    left = max(x1 - 2 * width, 0)
    patch = image[y1 : y2 + 1, left : x2 + 2 * width + 1].astype(np.float32)
    means = cv2.blur(patch, (width, max(2, width // 3)))
    before, middle, after = means[:, : -2 * width], means[:, width:-width], means[:, 2 * width :]
    # An edge, such as the end of a hull, has different colours to its two sides.
    contrasts = np.minimum(_distance(middle, before), _distance(middle, after))
    contrasts -= _distance(before, after)
    return [
        _Spot(contrasts[y, x], left + width + x, y1 + y, width, middle[y, x], before[y, x])
        for x, y in enumerate(contrasts.argmax(0))
        if x1 <= left + width + x <= x2
    ]


def _only_spot(image: np.ndarray, search: np.ndarray, width: int) -> _Spot | None:
    spots = _spots(image, search, width)
    if not spots:
        return None
    best = max(spots, key=lambda spot: spot.contrast)
    rivals = [spot.contrast for spot in spots if abs(spot.x - best.x) > _REACH * width]
    is_clear = best.contrast >= max(_LEAST_CONTRAST, max(rivals, default=0) / _RIVAL_SHARE)
    return best if is_clear else None


def _outline(image: np.ndarray, spot: _Spot, most_height: int) -> np.ndarray | None:
    """The box (4,) of the pixels about a spot that have its colour, unless they run on."""
    reach = round(_REACH * spot.width)
    left, top = max(spot.x - reach, 0), max(spot.y - most_height, 0)
    patch = image[top : spot.y + 2 * reach, left : spot.x + reach + 1].astype(np.float32)
    is_like = _distance(patch, spot.colour) < _SAME_COLOUR * _distance(spot.colour, spot.water)
    stripe = np.ones((2 * round(_STRIPE * spot.width / 2) + 1, 1), np.uint8)
    mask = cv2.morphologyEx(is_like.astype(np.uint8), cv2.MORPH_CLOSE, stripe)
    _, parts, bounds, _ = cv2.connectedComponentsWithStats(mask)
    part = parts[spot.y - top, spot.x - left]
    x, y, width, height, _ = bounds[part]
    is_whole = x > 0 and y > 0 and x + width < patch.shape[1] and y + height < len(patch)
    if part == 0 or not is_whole or not _ASPECTS[0] <= height / width <= _ASPECTS[1]:
        return None
    # Whole numbers are the middles of pixels.
    return np.array([left + x, top + y, left + x + width, top + y + height]) - 0.5


def _is_afloat(image: np.ndarray, box: np.ndarray, spot: _Spot) -> bool:
    """Whether open water lies to both sides of a box's foot, and not a hull that it is part of."""
    x1, _, x2, y2 = np.ceil(box).astype(int)
    width = x2 - x1
    rows = max(2, width // 4)
    for columns in (slice(max(x1 - width, 0), x1), slice(x2, x2 + width)):
        beside, below = image[y2 - rows : y2, columns], image[y2 + rows : y2 + 4 * rows, columns]
        if not below.size or not beside.size:
            return False
        differences = _distance(beside, np.median(below, (0, 1)))
        if differences.mean() > _SAME_WATER * _distance(spot.colour, spot.water):
            return False
    return True


def find_buoy(
    image: np.ndarray, region: np.ndarray, waterline: float, pixels_per_metre: float
) -> tuple[float, ...] | None:
    """The box of the one small object that stands out in an echo's region, if there is one.

    Args:
        image: (H, W, 3), upright.
        region: (4,), x1 y1 x2 y2 in pixels, in which the echo's owner must lie.
        waterline: The row at which it is expected to float.
        pixels_per_metre: At the echo's range.
    """
    slack = _SLACK * (region[3] - waterline)
    highest, lowest = waterline - slack, waterline + slack
    search = np.array([region[0], highest, region[2], lowest]).clip(0).astype(int)
    if search[1] >= min(search[3], len(image)):
        return None
    widths = {max(_LEAST_SPOT, round(metres * pixels_per_metre)) for metres in _SPOT_WIDTHS}
    for width in sorted(widths, reverse=True):  # A narrow spot may be only the object's top.
        spot = _only_spot(image, search, width)
        if spot is None:
            continue
        box = _outline(image, spot, round(_MOST_HEIGHT * pixels_per_metre))
        if box is not None and highest <= box[3] <= lowest and _is_afloat(image, box, spot):
            return tuple(box.tolist())
    return None
