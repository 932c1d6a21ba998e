"""mmdet3d's samples, as models that we did not write need them and leave them."""

import numpy as np
from mmdet3d.structures import CameraInstance3DBoxes

from gaussianfusion.geometry.boxes import box_corners, outlines, wrap_angle

STOCK_METAINFO = dict(
    # The model's input is the only image that it knows, so its 2D boxes are in those pixels.
    boxes_in_input_pixels=True,
    scale_factor=(1.0, 1.0),
    box_type_3d=CameraInstance3DBoxes,
    # SMOKE's map from the image to its output, and whether it may learn from the 3D boxes.
    trans_mat=np.diag([0.25, 0.25, 1]),
    affine_aug=False,
)
FURTHER_FIELDS = "radar_ranged", "stereo_ranged", "frustums", "range_deviations"


def centred_boxes(boxes: CameraInstance3DBoxes) -> np.ndarray:
    """Rows (n, 7) as in `geometry.boxes`. mmdet3d stores the bottom face's centre instead."""
    rows = boxes.tensor[:, :7].detach().cpu().double().numpy().copy()
    rows[:, 1] -= rows[:, 4] / 2
    rows[:, 6] = wrap_angle(rows[:, 6])
    return rows


def detections(sample: dict) -> dict[str, np.ndarray]:
    """A predicted sample's arrays (n, ...), with projections for 2D boxes if it has none."""
    instances_3d, instances_2d = sample["pred_instances_3d"], sample.get("pred_instances", {})
    rows = centred_boxes(instances_3d["bboxes_3d"])
    stored = instances_3d["bboxes_3d"].tensor.cpu().numpy()
    if "bboxes" in instances_2d and len(instances_2d["bboxes"]) == len(rows):
        boxes = instances_2d["bboxes"].cpu().numpy()
    else:
        plane = sample["water_plane"] if np.any(sample["water_plane"]) else None
        boxes = np.nan_to_num(outlines(box_corners(rows, plane), sample["cam2img"]))
    return dict(
        scores=instances_3d["scores_3d"].cpu().numpy(),
        labels=instances_3d["labels_3d"].cpu().numpy(),
        boxes=boxes,
        boxes_3d=rows,
        velocities=stored[:, 7:9] if stored.shape[1] > 7 else np.full((len(rows), 2), np.nan),
        **{
            name: instances_3d[name].cpu().numpy()
            for name in FURTHER_FIELDS
            if name in instances_3d
        },
    )
