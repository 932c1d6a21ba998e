"""Original images to the upright pinhole images that models see."""

import functools

import cv2
import numpy as np

from gaussianfusion.geometry.camera import resize_matrix
from gaussianfusion.geometry.lens import Lens

SIZE_DIVISOR, PADDING = 32, 114
"""A network's input is padded, at the right and the bottom, to such a multiple with this grey."""
UNKNOWN = 128
"""What a mask holds where its image is padding."""


def padded_size(pixels: int) -> int:
    return -(-pixels // SIZE_DIVISOR) * SIZE_DIVISOR


def scaled_width(lens: Lens, width: int, focal: float | None) -> int:
    """`width`, or the one that gives the camera this focal length in pixels, within reason."""
    if focal is None:
        return width
    return int(np.clip(round(lens.upright.width * focal / lens.pinhole[0, 0]), 32, 8192))


def _resizing(lens: Lens, width: int) -> tuple[np.ndarray, tuple[int, int]]:
    """The map of pixels (3, 3) and the new size, for the upright picture at `width` pixels."""
    lens = lens.upright
    height = max(1, round(lens.height * width / lens.width))
    return resize_matrix(width / lens.width, height / lens.height), (width, height)


def pinhole_camera(lens: Lens, width: int) -> tuple[np.ndarray, tuple[int, int]]:
    """The cam2img (3, 3) and (width, height) of a camera scaled to `width` pixels."""
    scale, size = _resizing(lens, width)
    return scale @ lens.pinhole, size


def turn_image(image: np.ndarray, quarter_turns: int) -> np.ndarray:
    """An image (H, W, ...) turned clockwise."""
    return np.ascontiguousarray(np.rot90(image, -quarter_turns))


def _source_maps(lens: Lens, width: int, cam2window: np.ndarray, size: tuple[int, int]) -> tuple:
    """For `cv2.remap`, from an upright picture at `width` pixels to a pinhole window of `size`."""
    source = _resizing(lens, width)[0] @ lens.matrix
    make = cv2.fisheye.initUndistortRectifyMap if lens.fisheye else cv2.initUndistortRectifyMap
    return make(source, np.array(lens.distortion), np.eye(3), cam2window, size, cv2.CV_16SC2)


@functools.lru_cache(maxsize=8)
def _whole_maps(lens: Lens, width: int) -> tuple:
    return _source_maps(lens, width, *pinhole_camera(lens, width))


def _upright_at(image: np.ndarray, lens: Lens, width: int) -> np.ndarray:
    image = turn_image(image, lens.quarter_turns)
    if width == image.shape[1]:
        return image
    # Averaging keeps far objects of a pixel or two, which point sampling would skip.
    method = cv2.INTER_AREA if width < image.shape[1] else cv2.INTER_LINEAR
    return cv2.resize(image, _resizing(lens, width)[1], interpolation=method)


def pinhole_image(image: np.ndarray, lens: Lens, width: int) -> np.ndarray:
    """Stand up, resize and undistort an image (H, W, 3) to match `pinhole_camera`."""
    image, lens = _upright_at(image, lens, width), lens.upright
    if not lens.fisheye and not any(lens.distortion):
        return image
    whole, fraction = _whole_maps(lens, width)
    return cv2.remap(image, whole, fraction, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)


def pinhole_window(
    image: np.ndarray, lens: Lens, width: int, window2img: np.ndarray, rows: int
) -> np.ndarray:
    """A part (rows, width, 3) of `pinhole_image`, whose pixels lie there at `window2img` (3, 3)."""
    cam2window = np.linalg.inv(window2img) @ pinhole_camera(lens, width)[0]
    whole, fraction = _source_maps(lens.upright, width, cam2window, (width, rows))
    image = _upright_at(image, lens, width)
    return cv2.remap(image, whole, fraction, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
