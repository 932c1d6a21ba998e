"""Image files, as 8-bit arrays whatever they were saved as."""

import io
import warnings
from pathlib import Path

import cv2
import numpy as np
import PIL.Image

from gaussianfusion.errors import UserError
from gaussianfusion.io.files import read_bytes, write_bytes

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff")
MAX_PIXELS = 80_000_000
_TWELVE_BITS = 4095


def write_image(path: Path, image: np.ndarray) -> None:
    """Write a BGR or grey image in the format of the path's suffix."""
    write_bytes(path, cv2.imencode(path.suffix, image)[1].tobytes())


def _decode(path: Path) -> np.ndarray:
    """uint8 (H, W) or (H, W, 3 or 4). The size is read first: a small file can unpack to any."""
    content = read_bytes(path)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            pixels = np.prod(PIL.Image.open(io.BytesIO(content)).size, dtype=float)
    except PIL.Image.DecompressionBombError:
        pixels = np.inf
    except (OSError, ValueError):
        pixels = 0
    if pixels > MAX_PIXELS:
        raise UserError(f"{path}: past the limit of {MAX_PIXELS:,} pixels. Shrink the images.")
    # This also leaves an EXIF rotation out, as it must: a calibration describes the stored pixels.
    image = cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_UNCHANGED) if pixels else None
    if image is None:
        raise UserError(f"{path}: not an image, or cut short. Copy it again.")
    if image.dtype == np.uint8:
        return image
    brightest = np.atleast_3d(image)[..., :3].max()
    if image.dtype != np.uint16 or 0 < brightest <= _TWELVE_BITS:
        raise UserError(
            f"{path}: {image.dtype} values up to {brightest}, so full scale is unknown. Save "
            "it with 8 bits, or spread it over all 16."
        )
    return cv2.convertScaleAbs(image, alpha=255 / 65535)


def to_bgr(image: np.ndarray) -> np.ndarray:
    """Grey, BGR or BGRA to BGR (H, W, 3)."""
    if image.shape[2:] == (3,):
        return image
    return cv2.cvtColor(image, cv2.COLOR_GRAY2BGR if image.ndim == 2 else cv2.COLOR_BGRA2BGR)


def read_image(path: Path) -> np.ndarray:
    """A picture as BGR (H, W, 3)."""
    return to_bgr(_decode(path))


def read_levels(path: Path) -> np.ndarray:
    """A radar image or a mask as levels (H, W): the brightest colour's, and 0 where transparent."""
    image = _decode(path)
    if image.ndim == 2:
        return image
    blue, green, red, *alpha = cv2.split(image)
    levels = cv2.max(cv2.max(blue, green), red)
    return cv2.multiply(levels, alpha[0], scale=1 / 255) if alpha else levels
