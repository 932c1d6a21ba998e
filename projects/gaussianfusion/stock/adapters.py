"""Our frames for stock models, and radar for stock infos."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from mmcv.transforms import BaseTransform
from mmdet3d.registry import TRANSFORMS
from mmdet3d.structures import CameraInstance3DBoxes, CameraPoints

from gaussianfusion.data.loading import PackFrame
from gaussianfusion.data.samples import STOCK_METAINFO
from gaussianfusion.errors import UserError
from gaussianfusion.files import read_array
from gaussianfusion.geometry.poses import transform


@TRANSFORMS.register_module()
class PackStockFrame(PackFrame):
    """Pack a sample for a stock head, which needs a 3D box with its centre in the image.

    Other labels are left out, so they count as background. Boxes have no velocity.

    Args:
        skip_empty: Draw another frame for one without labels. SMOKE fails on a batch of those.
    """

    def __init__(self, skip_empty: bool = False) -> None:
        self.skip_empty = skip_empty

    def transform(self, results: dict) -> dict | None:  # type: ignore[override]
        packed = super().transform(results)
        sample = packed["data_samples"]
        instances_3d = sample.gt_instances_3d
        size = instances_3d.centers_2d.new_tensor(sample.img_shape[::-1])
        in_view = ((instances_3d.centers_2d >= 0) & (instances_3d.centers_2d < size)).all(1)
        keep = instances_3d.has_3d & in_view
        if self.skip_empty and not keep.any():
            return None
        instances_3d.bboxes_3d = CameraInstance3DBoxes(instances_3d.bboxes_3d.tensor[:, :7])
        sample.gt_instances_3d, sample.gt_instances = instances_3d[keep], sample.gt_instances[keep]
        sample.set_metainfo(STOCK_METAINFO)
        return packed


@TRANSFORMS.register_module()
class LoadRadarPoints(BaseTransform):
    """Add radar to a stock monocular pipeline, as `points` in the camera frame.

    Put it after the image's loader and before any flip, and list `points` in `Pack3DDetInputs`.

    Args:
        folder: Holds `<image's stem>.npy` for each image: rows (N, C) that start with x, y, z.
        radar2cam: (4, 4), unless the points are in the camera frame already.
    """

    def __init__(self, folder: str, radar2cam: Sequence[Sequence[float]] | None = None) -> None:
        self.folder = Path(folder)
        self.radar2cam = np.eye(4) if radar2cam is None else np.array(radar2cam, float)
        if self.radar2cam.shape != (4, 4):
            raise UserError("LoadRadarPoints: radar2cam is not 4 x 4. Correct the config.")

    def transform(self, results: dict) -> dict:
        points = read_array(self.folder / f"{Path(results['img_path']).stem}.npy")
        points[:, :3] = transform(self.radar2cam, points[:, :3])
        return dict(results, points=CameraPoints(points, points_dim=points.shape[1]))
