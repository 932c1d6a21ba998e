"""Augmentations for a few small objects on much empty water: more of them, and more decoys."""

import string

import cv2
import numpy as np
from mmcv.transforms import BaseTransform
from mmdet3d.registry import TRANSFORMS

from gaussianfusion.data.loading import LABEL_KEYS
from gaussianfusion.geometry.horizon import Horizon, find_horizon, plane_horizon
from gaussianfusion.visualization.lettering import FONT, draw_outlined

_MARGIN = 3  # pixels about a box, over which a copy fades into its new place
_LEAST_COPY = np.array([10, 5])  # width and height in pixels, below which a copy is not shrunk
_LABEL_MARGIN = 1.5  # pixels that blur and the labeller leave about an object, at any size
_LEAST_SCALE = 0.3
# A ship on the horizon is far longer for its height than any boat. Stretching larger copies, or
# those on open water, would teach that shores and wind streaks are ships.
_SHIP_SHARE = 0.5  # of the copies on the horizon
_SHIP_HEIGHTS, _SHIP_ASPECTS = (5, 11), (4, 10)  # pixels; length over height
_LEAST_CONTRAST = 0.35  # of the original's, as haze leaves it on the horizon
_LEAST_NEAR_CONTRAST = 0.6
_LEAST_VISIBLE = 22.0  # grey levels
_ON_HORIZON_SHARE = 0.4
_SPECKS = 1e-4, 2e-2  # for each pixel
_SPECK_LEVELS = 15, 90  # grey levels, on average
_DARK_SPECK_SHARE = 0.35  # weed and wave shadows; the rest is glitter
_OUTLINED_SHARE = 0.5
_INK = 235, 235, 235
_FONT_SCALES = 0.25, 1.2
_LETTERS = list(string.ascii_uppercase + string.digits + "-: ")


def _log_uniform(low: float, high: float) -> float:
    return float(np.exp(np.random.uniform(np.log(low), np.log(high))))


def _fading(length: int) -> np.ndarray:
    """Weights (length,) that rise from each end to 1 within the margin."""
    steps = np.arange(1, length + 1)
    return (np.minimum(steps, steps[::-1]) / _MARGIN).clip(max=1)


def _cut_out(image: np.ndarray, box: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """An object's difference (h, w, 3) from the water beside it, and its box (4,) in that."""
    left, top = np.floor(box[:2]).astype(int) - _MARGIN
    right, bottom = np.ceil(box[2:]).astype(int) + _MARGIN + 1
    if min(left, top) < 0 or right > image.shape[1] or bottom > len(image):
        return None
    patch = image[top:bottom, left:right].astype(np.float32)
    patch -= patch[:, [0, -1]].mean(1, keepdims=True)
    patch *= np.outer(_fading(len(patch)), _fading(patch.shape[1]))[..., None]
    return patch, box - [left, top, left, top]


def _farther(patch: np.ndarray, box: np.ndarray, nearness: float) -> tuple[np.ndarray, np.ndarray]:
    """A `_cut_out`, smaller and fainter. `nearness` is 0 on the horizon, and 1 at its own place."""
    sides = (box[2:] - box[:2]).clip(1)
    if nearness == 0 and np.random.uniform() < _SHIP_SHARE:
        scale = _log_uniform(*_SHIP_HEIGHTS) * np.array([_log_uniform(*_SHIP_ASPECTS), 1]) / sides
        patch = -np.abs(patch)  # So far away, a hull is a dark shape.
    else:
        least = np.clip((_LEAST_COPY / sides).max(), _LEAST_SCALE, 1)
        scale = np.full(2, _log_uniform(least, 1))
    size = np.ceil(scale * patch.shape[1::-1]).astype(int)
    box = (box + 0.5) * np.tile(size / patch.shape[1::-1], 2) - 0.5
    box += _LABEL_MARGIN * np.tile((1 - scale).clip(0), 2) * [-1, -1, 1, 1]
    patch = cv2.resize(patch, size, interpolation=cv2.INTER_AREA)
    least_contrast = _LEAST_CONTRAST if nearness == 0 else _LEAST_NEAR_CONTRAST
    return patch * _log_uniform(least_contrast, 1), box


@TRANSFORMS.register_module()
class PasteCopies(BaseTransform):
    """Paste up to `most` copies of a picture's own objects between them and the horizon.

    The copies are 2D-only labels, since they have no echoes.
    """

    def __init__(self, most: int = 4) -> None:
        self.most = most

    def transform(self, results: dict) -> dict:
        originals, plane = len(results["boxes"]), results["water_plane"]
        if not originals or not self.most:
            return results
        source = results["img"]
        horizon = plane_horizon(plane) if plane.any() else find_horizon(source, results["cam2img"])
        results["img"] = source.copy()
        for index in np.random.randint(originals, size=np.random.randint(self.most + 1)):
            if cut_out := _cut_out(source, results["boxes"][index]):
                self._paste(results, index, cut_out, horizon)
        return results

    def _paste(
        self,
        results: dict,
        index: int,
        cut_out: tuple[np.ndarray, np.ndarray],
        horizon: Horizon | None,
    ) -> None:
        image, waterline = results["img"], results["boxes"][index, 3]
        is_on_horizon = horizon and np.random.uniform() < _ON_HORIZON_SHARE
        nearness = 0 if is_on_horizon else np.random.uniform()
        patch, box = _farther(*cut_out, nearness)
        left = np.random.randint(max(1, image.shape[1] - patch.shape[1]))
        if horizon:
            farthest = horizon.rows(np.array(left + box[0]), results["cam2img"]) + _MARGIN
            waterline = farthest + nearness * (waterline - farthest)
        top = round(waterline - box[3])
        right, bottom = left + patch.shape[1], top + len(patch)
        taken = np.vstack([results["boxes"], results["ignored"]])
        overlaps = (taken[:, :2] < [right, bottom]).all(1) & (taken[:, 2:] > [left, top]).all(1)
        is_inside = top >= 0 and right <= image.shape[1] and bottom <= len(image)
        if overlaps.any() or not is_inside or np.abs(patch).max() < _LEAST_VISIBLE:
            return
        image[top:bottom, left:right] = (image[top:bottom, left:right] + patch).round().clip(0, 255)
        for key in LABEL_KEYS:
            results[key] = np.concatenate([results[key], results[key][[index]]])
        results["boxes"][-1], results["has_3d"][-1] = box + [left, top, left, top], False


def _with_specks(image: np.ndarray) -> np.ndarray:
    height, width = image.shape[:2]
    count = int(height * width * _log_uniform(*_SPECKS))
    rows = np.random.randint(np.random.randint(height), height, count)
    specks = np.zeros((height, width), np.float32)
    specks[rows, np.random.randint(width, size=count)] = np.random.exponential(size=count)
    blur_y = np.random.uniform(0.4, 1)  # pixels
    blur_x = blur_y * np.random.uniform(1, 4)
    level = np.random.uniform(*_SPECK_LEVELS) * 2 * np.pi * blur_x * blur_y
    if np.random.uniform() < _DARK_SPECK_SHARE:
        level *= -0.5
    specks = level * cv2.GaussianBlur(specks, (0, 0), blur_x, sigmaY=blur_y)
    return (image + specks[..., None]).clip(0, 255).astype(np.uint8)


def _with_text(image: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    text = "".join(np.random.choice(_LETTERS, np.random.randint(2, 12)))
    place = np.random.randint(image.shape[1]) * 3 // 4, np.random.randint(len(image))
    scale, written = _log_uniform(*_FONT_SCALES), image.copy()
    if np.random.uniform() < _OUTLINED_SHARE:
        draw_outlined(written, text, place, scale, _INK)
    else:
        cv2.putText(written, text, place, FONT, scale, _INK, np.random.randint(1, 3))
    for x1, y1, x2, y2 in boxes.round().clip(0).astype(int):
        written[y1 : y2 + 1, x1 : x2 + 1] = image[y1 : y2 + 1, x1 : x2 + 1]
    return written


@TRANSFORMS.register_module()
class AddDecoys(BaseTransform):
    """Draw what is often taken for a boat, but is missing from a calm day's pictures.

    Args:
        specks: The share of pictures that get glitter or weed.
        text: The share that get writing, such as the time that a network camera draws in.
    """

    def __init__(self, specks: float = 0.4, text: float = 0.25) -> None:
        self.specks, self.text = specks, text

    def transform(self, results: dict) -> dict:
        if np.random.uniform() < self.specks:
            results["img"] = _with_specks(results["img"])
        if np.random.uniform() < self.text:
            results["img"] = _with_text(results["img"], results["boxes"])
        return results
