"""The horizon, from the water plane or from the picture."""

from typing import NamedTuple

import cv2
import numpy as np

_SEARCH_WIDTH, _BLOCKS = 256, 16  # the picture is searched at this width, in so many column blocks
_MAX_ROLL = np.radians(8)
_STRONG_EDGE = 4.0  # grey levels in two rows; a stronger edge counts hardly more, so length wins
# Edges have strengths from 0 to 1.
_LEAST_STRENGTH = 0.4
# Real horizons are about 3 times as strong as the edges below them. On a road, or at the top of a
# built-up shore, the ratio is about 1.
_LEAST_RATIO = 1.4
_ROWS_BELOW = slice(3, 22)  # at the search's scale; about the height of the band


class Horizon(NamedTuple):
    """The line y/z = offset + slope * x/z in the camera frame."""

    offset: float
    slope: float

    def rows(self, columns: np.ndarray, cam2img: np.ndarray) -> np.ndarray:
        """Its pixel rows (n,) at pixel columns (n,) of a pinhole image."""
        across = (columns - cam2img[0, 2]) / cam2img[0, 0]
        return (self.offset + self.slope * across) * cam2img[1, 1] + cam2img[1, 2]


def plane_horizon(water_plane: np.ndarray) -> Horizon:
    """The horizon of a known water plane (4,)."""
    right, down, ahead = water_plane[:3]
    return Horizon(float(-ahead / down), float(-right / down))


def find_horizon(image: np.ndarray, cam2img: np.ndarray) -> Horizon | None:
    """`likeliest_horizon`, if that is a clear line with open water below it."""
    horizon, is_clear = _search(image, cam2img)
    return horizon if is_clear else None


def likeliest_horizon(image: np.ndarray, cam2img: np.ndarray) -> Horizon:
    """The clearest straight edge right across a pinhole image (H, W, 3).

    On the water that is the horizon or a far shore. Waves change the sign of the edge along a
    line, and the ridge of a hill is not straight.
    """
    return _search(image, cam2img)[0]


def _search(image: np.ndarray, cam2img: np.ndarray) -> tuple[Horizon, bool]:
    scale = _SEARCH_WIDTH / image.shape[1]
    height = max(1, round(len(image) * scale))
    sparse = image[:, :: max(1, int(1 / scale))]  # Columns are averaged in blocks anyway.
    small = cv2.resize(sparse, (_SEARCH_WIDTH, height), interpolation=cv2.INTER_AREA)
    blocks = small.reshape(height, _BLOCKS, -1, 3).mean(2, dtype=np.float32)
    edges = cv2.Sobel(blocks, -1, 0, 1, ksize=1)
    edges = edges / (np.abs(edges) + _STRONG_EDGE)

    reach = round(np.tan(_MAX_ROLL) * _SEARCH_WIDTH)
    slopes = np.arange(-reach, reach + 1) / _SEARCH_WIDTH
    middles = (np.arange(_BLOCKS) + 0.5 - _BLOCKS / 2) * _SEARCH_WIDTH / _BLOCKS
    shifts = np.round(slopes[:, None] * middles).astype(int) + reach
    padded = np.pad(edges.transpose(1, 2, 0), ((0, 0), (0, 0), (reach, reach)))
    columns = np.lib.stride_tricks.sliding_window_view(padded, height, axis=2)
    scores = np.abs(columns[np.arange(_BLOCKS), :, shifts].mean(1)).max(1)  # (slopes, rows)
    best, row = np.unravel_index(scores.argmax(), scores.shape)
    below = np.abs(columns[np.arange(_BLOCKS), :, shifts[best]]).max(1)[:, row:][:, _ROWS_BELOW]
    roughness = np.median(below) if below.size else 1.0
    is_clear = bool(scores[best, row] >= max(_LEAST_STRENGTH, _LEAST_RATIO * roughness))
    (fx, _, cx), (_, fy, cy), _ = cam2img
    middle_row = (row + 0.5) * len(image) / height - 0.5
    row_at_axis = middle_row + slopes[best] * (cx - image.shape[1] / 2)
    return Horizon(float((row_at_axis - cy) / fy), float(slopes[best] * fx / fy)), is_clear
