"""The right camera, LiDAR and water masks in a pipeline. They add to `data.loading`'s sample:

right_img      (H, W, 3)  uint8 BGR, through a pinhole
right_cam2img  (3, 3)
right2left     (4, 4)
resting_plane  (4,)       the water plane with the ship at rest
lidar          (n, 3)     camera frame, metres
water_mask     (H, W)     uint8 over `img`: 255 for water, 0 for the rest, or `UNKNOWN`
"""

from pathlib import Path

import numpy as np
import torch
from mmcv.transforms import BaseTransform
from mmdet3d.registry import TRANSFORMS

from gaussianfusion.data.frame_pictures import FramePictures
from gaussianfusion.data.loading import PackFrame, image_tensor
from gaussianfusion.data.samples import STOCK_METAINFO
from gaussianfusion.datasets.infos import read_water_mask
from gaussianfusion.datasets.schema import CAMERA, RIGHT_CAMERA
from gaussianfusion.geometry.camera import in_view
from gaussianfusion.geometry.lens import Lens
from gaussianfusion.geometry.pinhole import pinhole_image
from gaussianfusion.geometry.poses import transform
from gaussianfusion.geometry.stereo_pairs import check_baseline
from gaussianfusion.sensors.lidar import read_lidar


@TRANSFORMS.register_module()
class LoadRight(BaseTransform):
    """After `LoadFrame`: the right image at the left one's width, and optionally the LiDAR."""

    def __init__(self, lidar: bool = False) -> None:
        self.lidar = lidar

    def transform(self, results: dict) -> dict:
        frame, root, width = results["frame"], Path(results["root"]), results["img"].shape[1]
        camera = frame["images"][RIGHT_CAMERA]
        check_baseline(np.array(camera["cam2front"]))
        points = np.zeros((0, 3))
        if self.lidar and "lidar_path" in frame:
            points = transform(frame["lidar2cam"], read_lidar(root / frame["lidar_path"]))
        right = FramePictures(root, frame, results["cache_dir"], RIGHT_CAMERA).whole(width)
        return dict(
            results,
            right_img=right.image,
            right_cam2img=right.cam2img,
            right2left=np.array(camera["cam2front"]),
            resting_plane=np.array(frame["resting_plane"]),
            lidar=points[in_view(points, results["cam2img"], width)],
        )


@TRANSFORMS.register_module()
class PackStereoFrame(PackFrame):
    def transform(self, results: dict) -> dict:
        packed = super().transform(results)
        packed["inputs"].update(
            right_img=image_tensor(results["right_img"]),
            lidar=torch.tensor(results["lidar"], dtype=torch.float32),
        )
        rig = {key: results[key] for key in ("right_cam2img", "right2left", "resting_plane")}
        packed["data_samples"].set_metainfo(dict(STOCK_METAINFO, **rig))
        return packed


@TRANSFORMS.register_module()
class LoadWaterMask(BaseTransform):
    """After `LoadFrame`."""

    def transform(self, results: dict) -> dict:
        frame = results["frame"]
        mask = read_water_mask(Path(results["root"]), frame) * np.uint8(255)
        mask = pinhole_image(mask, Lens.of(frame["images"][CAMERA]), results["img"].shape[1])
        return dict(results, water_mask=(mask > 127) * np.uint8(255))


@TRANSFORMS.register_module()
class PackWaterMask(PackFrame):
    def transform(self, results: dict) -> dict:
        packed = super().transform(results)
        packed["inputs"]["water_mask"] = torch.from_numpy(results["water_mask"])
        return packed
