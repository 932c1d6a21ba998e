"""Augmentations that keep image, intrinsics, labels, radar and water plane together."""

from collections.abc import Callable

import cv2
import numpy as np
from mmcv.transforms import BaseTransform
from mmdet3d.registry import TRANSFORMS

from gaussianfusion.data.loading import ignore_labels
from gaussianfusion.geometry.band import Band
from gaussianfusion.geometry.boxes import box_area, clip_boxes, wrap_angle
from gaussianfusion.geometry.pinhole import PADDING, UNKNOWN
from gaussianfusion.radar.blob_history import BLOB_COLUMNS

_LUMA = np.array([0.114, 0.587, 0.299])
# Principal colour axes of natural images in BGR, scaled by their deviations.
_LIGHTING = np.array([[-0.125, -0.124, -0.126], [0.013, 0.0, -0.012], [0.001, -0.003, 0.001]])
_MIN_VISIBLE = 0.3
_BLOB_MIRROR = np.where(np.isin(BLOB_COLUMNS, ["x", "xz"]), -1, 1).astype(np.float32)
_IMAGES = {"img", "right_img"}


def warp(results: dict, matrix: np.ndarray, size: tuple[int, int]) -> None:
    """Move a sample's pixels by a scale and shift (3, 3) into a window of (width, height)."""
    results["img"] = cv2.warpAffine(results["img"], matrix[:2], size, borderValue=(PADDING,) * 3)
    if "water_mask" in results:
        results["water_mask"] = cv2.warpAffine(
            results["water_mask"], matrix[:2], size, flags=cv2.INTER_NEAREST, borderValue=(UNKNOWN,)
        )
    results["cam2img"] = matrix @ results["cam2img"]
    if band := results.get("band"):
        results["band"] = band._replace(band2img=matrix @ band.band2img)
    for key in ("boxes", "ignored"):
        results[key] = results[key] * np.tile(matrix.diagonal()[:2], 2) + np.tile(matrix[:2, 2], 2)
    # A sliver of an object is neither an example of one nor background.
    boxes = results["boxes"]
    keep = box_area(clip_boxes(boxes, *size)) >= _MIN_VISIBLE * box_area(boxes)
    ignore_labels(results, ~keep)


def _recolour(results: dict, change: Callable[[np.ndarray], np.ndarray], keys: set[str]) -> None:
    """Change the pixels of the images with these keys, and of the band."""
    for key in results.keys() & keys:
        results[key] = change(results[key])
    if band := results.get("band"):
        results["band"] = band._replace(image=change(band.image))


@TRANSFORMS.register_module()
class ShiftWindow(BaseTransform):
    """Cut a randomly shifted window out of the image.

    Args:
        size: The window's (width, height); the image's own by default. A smaller window trains
            faster, and usually lies about the objects' rows.
        shift: Deviation of the shift, as a fraction of the window, cut at two deviations.
        zoom: The range of a random magnification. It changes the focal length, not the depths.
        about_objects: The share of windows that are placed on one of the objects. A small window
            is otherwise nearly always empty.
    """

    def __init__(
        self,
        size: tuple[int, int] | None = None,
        shift: float = 0.1,
        zoom: tuple[float, float] = (1.0, 1.0),
        about_objects: float = 0.0,
    ) -> None:
        self.size, self.shift, self.zoom = size, shift, zoom
        self.about_objects = about_objects

    def transform(self, results: dict) -> dict:
        scale = np.exp(np.random.uniform(*np.log(self.zoom)))
        image = np.array(results["img"].shape[1::-1])
        window = image if self.size is None else np.array(self.size)
        slack = scale * image - window
        corner, boxes = np.random.uniform(size=2) * slack, scale * results["boxes"]
        if len(boxes) and self.about_objects:
            if np.random.uniform() < self.about_objects:
                middle = boxes[np.random.randint(len(boxes))].reshape(2, 2).mean(0)
                corner = middle - window * np.random.uniform(0.2, 0.8, 2)
                corner = np.clip(corner, slack.clip(max=0), slack.clip(min=0))
        # One window in eight lies anywhere, so that sky and near water are learnt as background.
        elif len(boxes) and slack[1] > 0 and np.random.uniform() > 1 / 8:
            corner[1] = np.clip(boxes[:, 1::2].mean() - window[1] / 2, 0, slack[1])
        corner = np.round(corner + np.clip(np.random.normal(size=2), -2, 2) * self.shift * window)
        matrix = np.array([[scale, 0, -corner[0]], [0, scale, -corner[1]], [0, 0, 1]])
        warp(results, matrix, (int(window[0]), int(window[1])))
        return results


@TRANSFORMS.register_module()
class MirrorFrame(BaseTransform):
    """With probability `prob`, mirror the whole scene left to right."""

    def __init__(self, prob: float = 0.5) -> None:
        self.prob = prob

    def transform(self, results: dict) -> dict:
        if np.random.uniform() >= self.prob:
            return results
        last = results["img"].shape[1] - 1
        for key in results.keys() & {*_IMAGES, "water_mask"}:
            results[key] = cv2.flip(results[key], 1)
        pixels, mirror = np.array([[-1, 0, last], [0, 1, 0], [0, 0, 1]]), np.diag([-1, 1, 1, 1])
        for key in results.keys() & {"cam2img", "right_cam2img"}:
            results[key] = pixels @ results[key] @ mirror[:3, :3]
        for key in results.keys() & {"water_plane", "resting_plane", "lidar"}:
            results[key] = results[key] * mirror.diagonal()[: results[key].shape[-1]]
        if band := results.get("band"):
            own = np.array([[-1, 0, band.image.shape[1] - 1], [0, 1, 0], [0, 0, 1]])
            results["band"] = Band(cv2.flip(band.image, 1), pixels @ band.band2img @ own)
        if "right2left" in results:  # That camera is now on the left, which a plane sweep allows.
            results["right2left"] = mirror @ results["right2left"] @ mirror
        for key in ("boxes", "ignored"):
            results[key] = results[key][:, [2, 1, 0, 3]] * [-1, 1, -1, 1] + [last, 0, last, 0]
        signs = [-1 if name in ("x", "vx") else 1 for name in results["radar_columns"]]
        results["radar"] = results["radar"] * np.array(signs, np.float32)
        if "blobs" in results:
            results["blobs"] = results["blobs"] * _BLOB_MIRROR
        results["velocities"] = results["velocities"] * [-1, 1]
        results["boxes_3d"] = results["boxes_3d"] * [-1, 1, 1, 1, 1, 1, -1]
        results["boxes_3d"][:, 6] = wrap_angle(results["boxes_3d"][:, 6] + np.pi)
        return results


@TRANSFORMS.register_module()
class JitterColour(BaseTransform):
    """Vary brightness, contrast and saturation by up to `amount`, and add lighting noise.

    `gamma` is the deviation of the logarithm of a random gamma: dull days and sunny ones.
    """

    def __init__(self, amount: float = 0.4, lighting: float = 0.1, gamma: float = 0.0) -> None:
        self.amount, self.lighting, self.gamma = amount, lighting, gamma

    def transform(self, results: dict) -> dict:
        brightness, contrast, saturation = 1 + np.random.uniform(-self.amount, self.amount, 3)
        mean = _LUMA @ cv2.mean(results["img"])[:3]
        # All four changes are linear, so one pass over the pixels does them.
        mix = saturation * np.eye(3) + (1 - saturation) * _LUMA
        tint = 255 * np.random.normal(0, self.lighting, 3) @ _LIGHTING
        offset = brightness * (1 - contrast) * mean + tint
        matrix = np.column_stack([brightness * contrast * mix, offset])
        results = dict(results)
        _recolour(results, lambda image: cv2.transform(image, matrix), _IMAGES)
        if self.gamma:
            powers = np.exp(self.gamma * (np.random.normal() + np.random.normal(0, 0.25, 3)))
            curves = (255 * np.linspace(0, 1, 256)[:, None, None] ** powers).round()
            _recolour(results, lambda image: cv2.LUT(image, curves.astype(np.uint8)), _IMAGES)
        return results


@TRANSFORMS.register_module()
class BlackIn(BaseTransform):
    """With probability `prob`, black out the image and keep the radar and the labels."""

    def __init__(self, prob: float = 0.0) -> None:
        self.prob = prob

    def transform(self, results: dict) -> dict:
        if np.random.uniform() < self.prob:
            _recolour(results, np.zeros_like, {"img"})
        return results
