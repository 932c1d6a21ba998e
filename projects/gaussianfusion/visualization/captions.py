"""Where to write each object's text, so that it hides no object and no other text."""

import numpy as np

from gaussianfusion.geometry.boxes import box_overlap

_GAP = 3  # pixels
_ROWS = 6  # of text, that are tried above and below an object


def place_captions(
    boxes: np.ndarray, sizes: np.ndarray, below: np.ndarray, canvas: tuple[int, int]
) -> list[np.ndarray | None]:
    """A place (4,) for the caption of each of the `boxes` (n, 4), or None if there is no room.

    Args:
        sizes: (n, 2), the width and the height of each caption. A width of 0 is no caption.
        below: (n,), whether it is better under its box than over it.
        canvas: The picture's width and height. All is in pixels.
    """
    taken = boxes
    places: list[np.ndarray | None] = []
    for (x1, y1, x2, y2), (width, height), under in zip(boxes, sizes, below):
        steps = np.arange(_ROWS) * (height + _GAP)
        tops = np.concatenate([y1 - _GAP - height - steps, y2 + _GAP + steps])
        tops = np.roll(tops, _ROWS) if under else tops
        left = np.clip((x1 + x2 - width) / 2, 0, max(canvas[0] - width, 0))
        tried = np.column_stack([0 * tops + left, tops, 0 * tops + left + width, tops + height])
        # Text may stand on a large object that holds its own, as a buoy before a ship.
        around = (boxes[:, :2] <= [x1, y1]).all(1) & (boxes[:, 2:] >= [x2, y2]).all(1)
        overlaps = box_overlap(tried, taken)
        overlaps[:, np.flatnonzero(around)] = 0
        free = (tops >= 0) & (tops + height <= canvas[1]) & ~overlaps.any(1)
        place = tried[free.argmax()] if width and free.any() else None
        places.append(place)
        if place is not None:
            taken = np.vstack([taken, place])
    return places
