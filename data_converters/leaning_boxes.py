"""Labels from boxes that lean in any direction, as road and lake datasets give them."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from gaussianfusion.datasets.schema import CAMERA, Frame, make_instance
from gaussianfusion.geometry.boxes import heading_to_yaw, oriented_corners, outline
from gaussianfusion.geometry.camera import project
from gaussianfusion.geometry.lens import Lens


def add_leaning_box(
    frame: Frame,
    label: int | None,
    centre: ArrayLike,
    axes: ArrayLike,
    size: ArrayLike,
    **more: Any,
) -> None:
    """Label a frame with a box, whose 2D box is its projection.

    One without a `label`, or centred outside the image, becomes an ignore region.

    Args:
        centre: (3,) in the camera frame, metres.
        axes: Rows (3, 3) along its length, its height and its width.
        size: Those three, in metres.
        more: Further arguments of `make_instance`.
    """
    camera = frame["images"][CAMERA]
    cam2img, width, height = camera["cam2img"], camera["width"], camera["height"]
    bbox = outline(oriented_corners(centre, axes, size), cam2img, width, height)
    if bbox is None:
        return
    if "distortion" in camera:
        bbox = Lens.of(camera).boxes_from_pinhole(bbox, cam2img)[0]
    u, v = project(centre, cam2img)
    if label is None or not (0 <= u < width and 0 <= v < height):
        frame.setdefault("ignore_regions", []).append(bbox.tolist())
        return
    box = np.concatenate([centre, size, heading_to_yaw(np.asarray(axes)[:1])])
    frame["cam_instances"][CAMERA].append(make_instance(bbox, label, box, cam2img, **more))
