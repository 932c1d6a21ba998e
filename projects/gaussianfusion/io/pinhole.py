"""Original images to the pinhole images that models see, and detections back again."""

import functools

import cv2
import numpy as np

from gaussianfusion.geometry.boxes import box_area, clip_boxes
from gaussianfusion.geometry.camera import boxes_from_pinhole, resize_matrix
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


def range_sources(found: dict[str, np.ndarray]) -> list[str]:
    """What ranged each of one frame's detections."""
    sources = np.full(len(found["scores"]), "camera", object)
    for sensor in ("radar", "stereo"):
        sources[found.get(f"{sensor}_ranged", [])] = sensor
    return sources.tolist()


def to_original(
    found: dict[str, np.ndarray], camera: Image, cam2img: np.ndarray, shape: tuple[int, ...]
) -> dict[str, np.ndarray]:
    """One frame's detections (K, ...) without padding, and with their 2D boxes in original pixels.

    `cam2img` and `shape` (height, width) are those of the pinhole image.
    """
    # Clipped first, because a lens model folds back on itself far outside the image.
    boxes = np.clip(found["boxes"], -1, [shape[1] + 1, shape[0] + 1] * 2)
    boxes = boxes_from_pinhole(boxes, camera["cam2img"], camera.get("distortion"), cam2img)
    boxes = clip_boxes(boxes, camera["width"], camera["height"]).astype(np.float32)
    keep = (found["scores"] > 0) & (box_area(boxes) > 0)
    return {name: value[keep] for name, value in dict(found, boxes=boxes).items()}
