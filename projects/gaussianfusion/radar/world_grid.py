"""A square of cells about the ship, whose values stay in their place as the ship moves."""

import cv2
import numpy as np

from gaussianfusion.radar.polar import polar_to_top_view, top_view_to_polar


class WorldGrid:
    """It is read and written as a polar image (bearings, bins), clockwise from north.

    A place that the square has newly come to cover has the value 0.
    """

    def __init__(self, bearings: int, dtype: type) -> None:
        self._bearings = bearings
        self._values: np.ndarray = np.zeros((2, 2), dtype)
        self._pixel2world = np.eye(3)

    def move(self, world2world: np.ndarray) -> None:
        """To another world frame, by the pose (4, 4) of this one there."""
        self._pixel2world = world2world[np.ix_([0, 1, 3], [0, 1, 3])] @ self._pixel2world

    def centre_on(self, centre: np.ndarray, cell: float, bins: int) -> None:
        """`centre` (2,) is metres north and east. In whole cells, it moves no value."""
        half = (bins - 0.5) * cell
        north, east = centre
        pixel2world = np.array([[0, -cell, north + half], [cell, 0, east - half], [0, 0, 1]])
        new2old = np.linalg.solve(self._pixel2world, pixel2world)[:2]
        flags = cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP
        self._values = cv2.warpAffine(self._values, new2old, (2 * bins, 2 * bins), flags=flags)
        self._pixel2world = pixel2world

    def read(self) -> np.ndarray:
        return top_view_to_polar(self._values, self._bearings)

    def write(self, polar: np.ndarray) -> None:
        self._values = polar_to_top_view(polar)

    def add(self, polar: np.ndarray, limit: float) -> None:
        """Unlike `write` after `read`, this does not blur what the grid holds."""
        self._values = np.clip(self._values + polar_to_top_view(polar), -limit, limit)
