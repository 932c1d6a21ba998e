"""The classical detector's mathematics: points above the water, to cells, to boxes.

Everything is in the water frame of `geometry.water`.
"""

from typing import NamedTuple

import cv2
import numpy as np

CELL = 0.5
CORNER, SHAPE = np.array([-100.0, 0.0]), (500, 400)
"""The grid starts at this x and z, and has these rows (z) and columns (x)."""
_LOWEST, _HIGHEST, _MIN_POINTS, _FULL_POINTS = 0.25, 3.0, 5, 300
_CELL_CORNERS = np.array([[0, 0], [1, 0], [0, 1], [1, 1]], np.int32)


class Grid(NamedTuple):
    occupied: np.ndarray  # `SHAPE`, bool
    cells: np.ndarray  # (n, 2), the column and row of each counted point
    heights: np.ndarray  # (n,), metres above the water


def occupancy(points: np.ndarray) -> Grid:
    """The cells that points (n, 3) mark."""
    points = points[(points[:, 1] <= -_LOWEST) & (points[:, 1] >= -_HIGHEST)]
    cells = np.floor((points[:, ::2] - CORNER) / CELL).astype(int)
    inside = ((cells >= 0) & (cells < SHAPE[::-1])).all(1)
    cells = cells[inside]
    counts = np.bincount(cells @ [1, SHAPE[1]], minlength=SHAPE[0] * SHAPE[1]).reshape(SHAPE)
    closed = cv2.morphologyEx(counts.astype(np.float32), cv2.MORPH_CLOSE, np.ones((7, 7)))
    return Grid(cv2.blur(closed, (3, 3)) >= _MIN_POINTS, cells, -points[inside, 1])


def grid_boxes(grid: Grid) -> tuple[np.ndarray, np.ndarray]:
    """A box (n, 7) that stands on the water about each group of cells, and its score (n,)."""
    outlines, _ = cv2.findContours(
        grid.occupied.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE
    )
    places, boxes, scores = (grid.cells + 0.5) * CELL + CORNER, [], []
    for outline in outlines:
        hull = cv2.convexHull((outline + _CELL_CORNERS).reshape(-1, 2))
        m = cv2.moments(hull)
        spreads, axes = np.linalg.eigh([[m["mu20"], m["mu11"]], [m["mu11"], m["mu02"]]])
        along_axes = (hull[:, 0] * CELL + CORNER) @ axes
        low, high = along_axes.min(0), along_axes.max(0)
        (x, z), (width, length) = axes @ (low + high) / 2, high - low
        near = np.flatnonzero(np.abs(places[:, 1] - z) < length + width)
        within = near[(np.abs((places[near] - [x, z]) @ axes) <= (high - low) / 2).all(1)]
        height = grid.heights[within].max(initial=_LOWEST)
        boxes.append(
            [x, -height / 2, z, length, height, width, np.arctan2(-axes[1, 1], axes[0, 1])]
        )
        elongation, nearness = spreads[1] / spreads.sum(), 1 / (1 + np.hypot(x, z))
        scores.append(0.4 * elongation + 0.2 * nearness + 0.4 * min(1, len(within) / _FULL_POINTS))
    return np.reshape(boxes, (-1, 7)), np.array(scores)
