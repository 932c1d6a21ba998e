"""Magnified crops, in which a 2D detector sees the far objects that it misses in a whole picture.

Crops and boxes are x1 y1 x2 y2 in the pixels of an upright picture.
"""

import numpy as np

from gaussianfusion.geometry.horizon import Horizon
from gaussianfusion.labelling.sightings import Box2D, BoxDetector

_CROP_WIDTH = 1 / 4  # of the picture's. A detector scales its input up to its own size.
_ASPECT = 9 / 16
_OVERLAP = 0.2  # of a crop's width, so that a small object is whole in one of two neighbours
_ABOVE = 0.3  # the share of a crop that lies above the horizon, or above an echo's region
_MOST_CROPS = 8
_EDGE = 0.01  # of a crop's width. A box this near a crop's edge is cut off by it.


def _crop_size(size: np.ndarray) -> np.ndarray:
    """Width and height (2,), for a picture of this `size` (2,)."""
    return np.minimum(np.ceil(_CROP_WIDTH * size[0] * np.array([1, _ASPECT])), size)


def _placed(corners: np.ndarray, size: np.ndarray) -> np.ndarray:
    """Crops (n, 4) with about these top left corners (n, 2), inside the picture."""
    corners = np.clip(np.round(corners), 0, size - _crop_size(size))
    return np.hstack([corners, corners + _crop_size(size)]).astype(int)


def along_horizon(horizon: Horizon, cam2img: np.ndarray, size: np.ndarray) -> np.ndarray:
    """Crops (n, 4) from side to side of a picture of this width and height (2,)."""
    width, height = _crop_size(size)
    count = int(np.ceil((size[0] - width) / ((1 - _OVERLAP) * width))) + 1
    lefts = np.linspace(0, size[0] - width, count)
    tops = horizon.rows(lefts + width / 2, cam2img) - _ABOVE * height
    return _placed(np.column_stack([lefts, tops]), size)


def about_regions(regions: np.ndarray, size: np.ndarray) -> np.ndarray:
    """A few crops (n, 4) that hold the small `regions` (m, 4). Large ones need no magnifying."""
    crops: list[np.ndarray] = []
    extent = _crop_size(size)
    margin = _OVERLAP * extent[0] / 2
    waiting = regions[regions[:, 2] - regions[:, 0] < extent[0] / 2]
    waiting = waiting[np.argsort(waiting[:, 0])]
    while len(waiting) and len(crops) < _MOST_CROPS:
        x1, y1, _, y2 = waiting[0]
        corner = [x1 - margin, (y1 + y2) / 2 - _ABOVE * extent[1]]
        (crop,) = _placed(np.array([corner]), size)
        crops.append(crop)
        held = (waiting[:, :2] >= crop[:2]).all(1) & (waiting[:, 2:] <= crop[2:]).all(1)
        waiting = waiting[1:][~held[1:]]
    return np.array(crops, int).reshape(-1, 4)


def detect_in_crop(
    detector: BoxDetector, image: np.ndarray, crop: np.ndarray
) -> tuple[list[Box2D], list[Box2D]]:
    """The boxes that are whole in a crop (4,), and those that it cuts off."""
    x1, y1, x2, y2 = crop
    is_inner_edge = crop != [0, 0, image.shape[1], len(image)]
    whole: list[Box2D] = []
    cut: list[Box2D] = []
    for box in detector(image[y1:y2, x1:x2]):
        corners = np.add(box.bbox, [x1, y1, x1, y1])
        is_cut = (is_inner_edge & (np.abs(corners - crop) < _EDGE * (x2 - x1))).any()
        (cut if is_cut else whole).append(box._replace(bbox=tuple(corners.tolist())))
    return whole, cut
