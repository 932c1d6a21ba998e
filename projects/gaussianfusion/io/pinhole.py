"""Original images to the pinhole images that models see."""

import functools

import cv2
import numpy as np

from gaussianfusion.geometry.camera import resize_matrix
from gaussianfusion.io.schema import Image

SIZE_DIVISOR, PADDING = 32, 114
"""A network's input is padded, at the right and the bottom, to such a multiple with this grey."""
UNKNOWN = 128
"""What a mask holds where its image is padding."""


def padded_size(pixels: int) -> int:
    return -(-pixels // SIZE_DIVISOR) * SIZE_DIVISOR


def scaled_width(camera: Image, width: int, focal: float | None) -> int:
    """`width`, or the one that gives the camera this focal length in pixels, within reason."""
    if focal is None:
        return width
    return int(np.clip(round(camera["width"] * focal / camera["cam2img"][0][0]), 32, 8192))


def pinhole_camera(camera: Image, width: int) -> tuple[np.ndarray, tuple[int, int]]:
    """The cam2img (3, 3) and (width, height) of a camera scaled to `width` pixels."""
    height = max(1, round(camera["height"] * width / camera["width"]))
    scale = resize_matrix(width / camera["width"], height / camera["height"])
    return scale @ np.array(camera["cam2img"]), (width, height)


@functools.lru_cache(maxsize=8)
def _lens_maps(cam2img: tuple, distortion: tuple, size: tuple[int, int]) -> tuple:
    matrix = np.reshape(cam2img, (3, 3))
    return cv2.initUndistortRectifyMap(
        matrix, np.array(distortion), np.eye(3), matrix, size, cv2.CV_16SC2
    )


def pinhole_image(image: np.ndarray, camera: Image, width: int) -> np.ndarray:
    """Resize and undistort an image (H, W, 3) to match `pinhole_camera`."""
    cam2img, size = pinhole_camera(camera, width)
    # Averaging keeps far objects of a pixel or two, which point sampling would skip.
    method = cv2.INTER_AREA if width < camera["width"] else cv2.INTER_LINEAR
    image = cv2.resize(image, size, interpolation=method)
    if not any(camera.get("distortion", ())):
        return image
    whole, fraction = _lens_maps(tuple(cam2img.flat), tuple(camera["distortion"]), size)
    return cv2.remap(image, whole, fraction, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
