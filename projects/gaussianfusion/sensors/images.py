"""Image files, as 8-bit arrays whatever they were saved as."""

import io
import warnings
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import PIL.Image

from gaussianfusion.errors import LimitError, UserError
from gaussianfusion.files import read_bytes, write_bytes

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff")
MAX_PIXELS = 80_000_000
_TWELVE_BITS = 4095
_ORIENTATION_TAG = 0x0112
_QUARTER_TURNS = {3: 2, 4: 2, 5: 3, 6: 1, 7: 1, 8: 3}  # by the tag's value; 4, 5 and 7 also mirror


def write_image(path: Path, image: np.ndarray) -> None:
    """Write a BGR or grey image in the format of the path's suffix."""
    write_bytes(path, cv2.imencode(path.suffix, image)[1].tobytes())


def _decode(path: Path, flags: int = cv2.IMREAD_UNCHANGED) -> np.ndarray:
    """uint8 (H, W) or (H, W, 3 or 4). The size is read first: a small file can unpack to any."""
    content = read_bytes(path)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            pixels = np.prod(PIL.Image.open(io.BytesIO(content)).size, dtype=float)
    except PIL.Image.DecompressionBombError:
        pixels = np.inf
    except OSError, ValueError:
        pixels = 0
    if pixels > MAX_PIXELS:
        raise LimitError(f"{path}: past the limit of {MAX_PIXELS:,} pixels. Shrink the images.")
    image = cv2.imdecode(np.frombuffer(content, np.uint8), flags) if pixels else None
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


def read_image(path: Path, apply_exif: bool = False) -> np.ndarray:
    """A picture as BGR (H, W, 3): as it is stored, or as its EXIF tag has viewers show it."""
    as_shown = cv2.IMREAD_ANYCOLOR | cv2.IMREAD_ANYDEPTH
    return to_bgr(_decode(path, as_shown if apply_exif else cv2.IMREAD_UNCHANGED))


class ExifTag(NamedTuple):
    stored_size: tuple[int, int]  # width and height
    quarter_turns: int = 0  # clockwise, by which a viewer turns the picture
    changes_picture: bool = False  # it is turned or mirrored


def read_exif(path: Path) -> ExifTag | None:
    """None if the file is no image."""
    try:
        with PIL.Image.open(path) as image:
            # To look for a tag that is not in a PNG's header, PIL would decode all of it.
            tag = image.getexif().get(_ORIENTATION_TAG, 1) if "exif" in image.info else 1
            return ExifTag(image.size, _QUARTER_TURNS.get(tag, 0), tag in range(2, 9))
    except OSError, ValueError, SyntaxError, PIL.Image.DecompressionBombError:
        return None


def read_radar_image(path: Path) -> np.ndarray:
    """Grey (H, W) or BGR (H, W, 3). What is transparent is black."""
    image = _decode(path)
    if image.shape[2:] != (4,):
        return image
    return cv2.multiply(image[..., :3], cv2.merge([image[..., 3]] * 3), scale=1 / 255)


def read_mask(path: Path) -> np.ndarray:
    """Which pixels (H, W) are neither black nor transparent."""
    return np.atleast_3d(read_radar_image(path)).any(-1)
