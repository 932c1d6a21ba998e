"""The two ends of a pipeline. Between them a sample is a dict of arrays:

img          (H, W, 3)  uint8 BGR, through a pinhole
cam2img      (3, 3)     of `img`
band         `geometry.band.Band`, only in testing a model that looks at the horizon finely
radar        (N, C)     camera frame, metres; `radar_columns` names the columns
blobs        (M, 8)     of the last few turns, as in `radar.blob_history`; may be left out
water_plane  (4,)       camera frame; zeros if unknown
boxes        (n, 4)     pixels of `img`
ignored      (m, 4)     pixels of `img`
labels       (n,)
boxes_3d     (n, 7)     as in `geometry.boxes`; zeros where `has_3d` (n,) is false
velocities   (n, 2)     camera x and z, m/s; NaN if unknown
confidences  (n,)       from 0 to 1, by which a label counts in the 3D losses

Radar and 3D boxes stay in the camera frame and meet the image only through `cam2img`. A
transform that moves pixels therefore updates that matrix and the 2D boxes, and no more.
"""

from pathlib import Path
from typing import Literal

import numpy as np
import torch
from mmcv.transforms import BaseTransform
from mmdet3d.registry import TRANSFORMS
from mmdet3d.structures import CameraInstance3DBoxes, Det3DDataSample
from mmengine.structures import InstanceData

from gaussianfusion.data.frame_pictures import FramePictures
from gaussianfusion.datasets.infos import read_radar
from gaussianfusion.datasets.schema import CAMERA
from gaussianfusion.datasets.turn_files import read_blobs
from gaussianfusion.geometry.boxes import box_area, clip_boxes
from gaussianfusion.geometry.camera import project
from gaussianfusion.geometry.lens import Lens
from gaussianfusion.geometry.pinhole import scaled_width
from gaussianfusion.radar.blob_history import NO_BLOBS

LABEL_KEYS = ("boxes", "labels", "boxes_3d", "has_3d", "velocities", "confidences")
# Pixels. A thinner object is left to the band, where its label has its true margin.
_LEAST_COARSE_SIDE = 5.0


def ignore_labels(results: dict, which: np.ndarray) -> None:
    """Turn some of a sample's labels, by a mask (K,), into ignore regions."""
    results["ignored"] = np.vstack([results["ignored"], results["boxes"][which]])
    results.update({key: results[key][~which] for key in LABEL_KEYS})


@TRANSFORMS.register_module()
class LoadFrame(BaseTransform):
    """Read a frame, undistorted and scaled to `width` pixels, or to a `focal` length.

    Args:
        views: "whole" gives that one picture. A model with a `horizon_band` is tested on "banded",
            and trained on "any": one of the three scales at which it may see a frame.
    """

    def __init__(
        self,
        width: int,
        focal: float | None = None,
        views: Literal["whole", "banded", "any"] = "whole",
    ) -> None:
        self.width, self.focal, self.views = width, focal, views

    def transform(self, results: dict) -> dict:
        frame, root = results["frame"], Path(results["root"])
        camera, instances = frame["images"][CAMERA], frame["cam_instances"][CAMERA]
        lens, plane = Lens.of(camera), np.array(frame.get("water_plane", np.zeros(4)))
        pictures = FramePictures(root, frame, results["cache_dir"])
        width = scaled_width(lens, self.width, self.focal)
        has_finer_view = False
        if self.views == "banded":
            image, cam2img, band = pictures.banded(width, plane)
        elif self.views == "any":
            (image, cam2img, band), has_finer_view = pictures.at_any_scale(width, plane)
        else:
            image, cam2img, band = pictures.whole(width)
        if band:
            results["band"] = band
        results.update(
            img=image,
            cam2img=cam2img,
            radar=read_radar(root, frame, len(results["radar_columns"])),
            blobs=read_blobs(root, frame),
            water_plane=plane,
            boxes=lens.boxes_to_pinhole([item["bbox"] for item in instances], cam2img),
            ignored=lens.boxes_to_pinhole(frame.get("ignore_regions", []), cam2img),
            labels=np.array([item["bbox_label"] for item in instances], np.int64),
            boxes_3d=np.array([item["bbox_3d"] for item in instances]).reshape(-1, 7),
            has_3d=np.array([item["bbox_3d_isvalid"] for item in instances], bool),
            confidences=np.array([item["confidence"] for item in instances], float),
            velocities=np.array([item["velocity"] for item in instances]).reshape(-1, 2),
        )
        if has_finer_view:
            sides = results["boxes"][:, 2:] - results["boxes"][:, :2]
            ignore_labels(results, sides.min(1) < _LEAST_COARSE_SIDE)
        return results


@TRANSFORMS.register_module()
class PackFrame(BaseTransform):
    """Pack a sample as mmdet3d expects, with the radar as `points`."""

    def transform(self, results: dict) -> dict:
        frame, (height, width) = results["frame"], results["img"].shape[:2]
        camera = frame["images"][CAMERA]
        clipped = clip_boxes(results["boxes"], width, height)
        keep = box_area(clipped) > 0
        boxes, labels, boxes_3d, has_3d, velocities, confidences = (
            array[keep] for array in (clipped, *(results[key] for key in LABEL_KEYS[1:]))
        )
        centres = np.nan_to_num(project(boxes_3d[:, :3], results["cam2img"]))
        sample = Det3DDataSample(
            metainfo=dict(
                sample_idx=frame["sample_idx"],
                img_path=str(Path(results["root"], camera["img_path"])),
                img_shape=(height, width),
                ori_shape=(camera["height"], camera["width"]),
                cam2img=results["cam2img"],
                camera=camera,
                water_plane=results["water_plane"],
                band=results.get("band"),
                blobs=results.get("blobs", NO_BLOBS),
                box_type_3d=CameraInstance3DBoxes,
            )
        )
        sample.gt_instances = InstanceData(bboxes=_floats(boxes), labels=torch.from_numpy(labels))
        sample.ignored_instances = InstanceData(bboxes=_floats(results["ignored"]))
        sample.gt_instances_3d = InstanceData(
            bboxes_3d=CameraInstance3DBoxes(
                _floats(np.hstack([boxes_3d, velocities])), box_dim=9, origin=(0.5, 0.5, 0.5)
            ),
            labels_3d=sample.gt_instances.labels,
            centers_2d=_floats(centres),
            depths=_floats(boxes_3d[:, 2]),
            confidences=_floats(np.where(has_3d, confidences, 1)),
            has_3d=torch.from_numpy(has_3d),
        )
        image = image_tensor(results["img"])
        return dict(inputs=dict(img=image, points=_floats(results["radar"])), data_samples=sample)


def image_tensor(image: np.ndarray) -> torch.Tensor:
    """(H, W, 3) to (3, H, W), with channels still last in memory."""
    return torch.from_numpy(np.ascontiguousarray(image)).permute(2, 0, 1)


def _floats(array: np.ndarray) -> torch.Tensor:
    return torch.from_numpy(array.astype(np.float32))
