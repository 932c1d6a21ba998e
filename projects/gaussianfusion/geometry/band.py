"""Two views of a picture for the cost of one: the horizon finely, and the whole of it coarsely.

The band follows the horizon when the ship rolls. Each of its columns is shifted up or down, so
that the horizon is level in it.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gaussianfusion.geometry.horizon import Horizon, find_horizon, plane_horizon
from gaussianfusion.geometry.lens import Lens
from gaussianfusion.geometry.pinhole import (
    PADDING,
    SIZE_DIVISOR,
    padded_size,
    pinhole_camera,
    pinhole_image,
    pinhole_window,
)

ZOOM = 2
"""The band is up to this many times as wide as the input width, and the coarse view as narrow."""
_LEAST_ZOOM = 1.25  # A picture with hardly more pixels than the input gains nothing from a band.
# Heights are shares of the input width. At 1,024 pixels they are 80, 48 and 192 rows.
_ABOVE = 5 / 64  # for far ships and towers, which the band would otherwise cut off
_LEAST_ABOVE = 3 / 64  # for an error of 1.5 degrees in the pitch, or in a line that was found
_MOST_ROWS = 3 / 16  # With these the two views have as many pixels as the usual one.
# For each metre of the camera's height. A buoy below the band then has 6 coarse pixels a metre.
_BELOW_PER_METRE = 3 / 128
_LEAST_PIXELS = 2 * SIZE_DIVISOR  # on each side of what an exported graph takes


class BandPlace(NamedTuple):
    horizon: Horizon
    above: int  # rows of the band above the horizon
    rows: int
    width: int  # of the whole picture at the band's scale


class Band(NamedTuple):
    image: np.ndarray  # (h, w, 3)
    band2img: np.ndarray  # (3, 3), from its pixels to those of the coarse view


class Views(NamedTuple):
    """What a network sees. Without a band, `image` has the full input width."""

    image: np.ndarray  # (H, W, 3), through a pinhole
    cam2img: np.ndarray  # (3, 3), of `image`
    band: Band | None = None


def has_detail_to_spare(lens: Lens, width: int) -> bool:
    """Whether a camera has enough more pixels than an input `width` for a band to show more."""
    return lens.upright.width >= _LEAST_ZOOM * width


def place_band(
    lens: Lens, width: int, water_plane: np.ndarray, image: np.ndarray, cam2img: np.ndarray
) -> BandPlace | None:
    """Where the small objects lie, or None if they may lie anywhere.

    Args:
        width: The model's input width.
        water_plane: (4,), or zeros if it is unknown. The horizon is then looked for in `image`.
        image, cam2img: The pinhole picture at any size, and its matrix (3, 3).
    """
    most_rows = max(padded_size(round(_MOST_ROWS * width)), _LEAST_PIXELS)
    fine_width = min(lens.upright.width, ZOOM * width)
    if not water_plane.any():
        horizon = find_horizon(image, cam2img)
        above = round(_LEAST_ABOVE * width)
        return None if horizon is None else BandPlace(horizon, above, most_rows, fine_width)
    below = round(_BELOW_PER_METRE * water_plane[3] * width)
    above = min(round(_ABOVE * width), most_rows - below)
    if above < _LEAST_ABOVE * width:  # From high up, far objects spread over much of the picture.
        return None
    rows = max(padded_size(above + below), _LEAST_PIXELS)
    return BandPlace(plane_horizon(water_plane), above, rows, fine_width)


def band_to_fine(place: BandPlace, lens: Lens) -> np.ndarray:
    """The map (3, 3) from a band's pixels to those of the whole picture at the band's scale."""
    cam2img, _ = pinhole_camera(lens, place.width)
    first, second = place.horizon.rows(np.array([0, 1]), cam2img)
    return np.array([[1, 0, 0], [second - first, 1, round(first) - place.above], [0, 0, 1]])


def whole_view(image: np.ndarray, lens: Lens, width: int) -> Views:
    """An original image (H, W, 3) as one pinhole picture of `width` pixels."""
    return Views(pinhole_image(image, lens, width), pinhole_camera(lens, width)[0])


def banded_views(image: np.ndarray, lens: Lens, width: int, water_plane: np.ndarray) -> Views:
    """The coarse view and the band of an original image (H, W, 3), or else its `whole_view`."""
    if not has_detail_to_spare(lens, width):
        return whole_view(image, lens, width)
    coarse = whole_view(image, lens, width // ZOOM)
    place = place_band(lens, width, water_plane, coarse.image, coarse.cam2img)
    if place is None:
        return whole_view(image, lens, width)
    band2fine = band_to_fine(place, lens)
    pixels = pinhole_window(image, lens, place.width, band2fine, place.rows)
    fine2img = coarse.cam2img @ np.linalg.inv(pinhole_camera(lens, place.width)[0])
    return coarse._replace(band=Band(pixels, fine2img @ band2fine))


def band_inputs(bands: Sequence[Band | None]) -> dict[str, np.ndarray]:
    """A network's inputs `band`, `band2img` and `band_size`, as docs/on-board.md lists them."""
    sizes = np.array([band.image.shape[1::-1] if band else (0, 0) for band in bands])
    width, height = (max(padded_size(pixels), _LEAST_PIXELS) for pixels in sizes.max(0))
    images = np.full((len(bands), height, width, 3), PADDING, np.uint8)
    for padded, band, (columns, rows) in zip(images, bands, sizes):
        if band:
            padded[:rows, :columns] = band.image
    matrices = np.array([band.band2img if band else np.eye(3) for band in bands], np.float32)
    return dict(band=images, band2img=matrices, band_size=sizes.astype(np.float32))
