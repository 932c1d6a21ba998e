"""Magnified cuts of a picture, for objects that are too small to see in the whole."""

from collections.abc import Iterator

import numpy as np

TILE_WIDTH, TILE_HEIGHT = 212, 128  # pixels of a close-up
_SMALL = 32  # pixels of the whole view, under which a box's longer side calls for a close-up
_CONTEXT = 3.0  # boxes, that a close-up spans
_MAX_ZOOM = 4.0  # pixels of a close-up for each of the picture


def windows(boxes: np.ndarray, view_scale: float, size: tuple[int, int]) -> Iterator[np.ndarray]:
    """Windows (4,) that show each small one of the `boxes` (n, 4), in their order.

    All are x1 y1 x2 y2 in the pixels of a picture whose width and height are `size`. The whole
    view shows that picture at `view_scale`.
    """
    tile, sizes = np.array([TILE_WIDTH, TILE_HEIGHT]), boxes[:, 2:] - boxes[:, :2]
    waiting = sizes.max(1) * view_scale < _SMALL
    while waiting.any():
        first = waiting.argmax()
        extent = tile * max((_CONTEXT * sizes[first] / tile).max(), 1 / _MAX_ZOOM)
        corner = boxes[first, :2] + (sizes[first] - extent) / 2
        corner = corner.clip(0, np.maximum(size - extent, 0))
        waiting &= ~((boxes[:, :2] >= corner) & (boxes[:, 2:] <= corner + extent)).all(1)
        waiting[first] = False
        yield np.concatenate([corner, corner + extent])
