"""A camera's view without its picture: true boxes and radar points, for training the ranger."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gaussianfusion.geometry.boxes import box_area, box_overlap, clip_boxes, heading_to_yaw
from gaussianfusion.geometry.camera import NEAR_PLANE, project
from gaussianfusion.geometry.lens import Lens
from gaussianfusion.geometry.poses import transform
from gaussianfusion.radar.blob_history import NO_BLOBS
from gaussianfusion.simulation.harbour import Body

_FIELDS_OF_VIEW, _WIDTHS = (25.0, 110.0), (640, 2600)  # degrees, and pixels
_LEAST_PIXELS = 5  # a side, of a box that a detector finds
_MOST_HIDDEN = 0.85  # of a box, by the box of a nearer object


class BareView(NamedTuple):
    """All is in the camera frame, in metres, and in the pixels of a pinhole camera."""

    radar: np.ndarray  # (n, `radar.deskew.COLUMNS`)
    cam2img: np.ndarray  # (3, 3)
    image_size: np.ndarray  # (2,), width and height
    water_plane: np.ndarray  # (4,), as the navigation has it; zeros if it has no roll and pitch
    boxes: np.ndarray  # (k, 4)
    boxes_3d: np.ndarray  # (k, 7), as in `geometry.boxes`
    velocities: np.ndarray  # (k, 2), x and z in m/s
    blobs: np.ndarray = NO_BLOBS  # (m, `radar.blob_history.BLOB_COLUMNS`)


def log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def random_lens(rng: np.random.Generator) -> Lens:
    width = int(rng.uniform(*_WIDTHS))
    height = int(width * rng.uniform(0.45, 0.75))
    focal = (
        width
        / 2
        / np.tan(np.radians(rng.triangular(_FIELDS_OF_VIEW[0], 60, _FIELDS_OF_VIEW[1])) / 2)
    )
    return Lens(((focal, 0, width / 2), (0, focal, height / 2), (0, 0, 1)), width, height)


def seen_boxes(
    bodies: Sequence[Body], time: float, cam2world: np.ndarray, lens: Lens, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The `boxes`, `boxes_3d` and `velocities` of the bodies that a detector could find."""
    world2cam, rows = np.linalg.inv(cam2world), []
    centres = transform(world2cam, [[*body.place(time), 0] for body in bodies] or np.zeros((0, 3)))
    for body, centre, ahead in zip(bodies, centres, lens.wants_radar(centres)):
        if not ahead or centre[2] <= NEAR_PLANE:
            continue
        shape2cam = world2cam @ body.pose(time)
        pixels = project(transform(shape2cam, body.corners), lens.matrix)
        if np.isfinite(pixels).all():
            length, width, height = body.size
            middle = transform(shape2cam, (body.corners.min(0) + body.corners.max(0)) / 2)
            yaw = heading_to_yaw(shape2cam[:3, 0])
            box = [*middle, length, height, width, yaw]
            rows.append([*pixels.min(0), *pixels.max(0), *box, *world2cam[::2, :2] @ body.velocity])
    table = np.array(rows, np.float32).reshape(-1, 13)
    whole, boxes_3d, velocities = np.split(table, [4, 11], axis=1)
    boxes = clip_boxes(whole, lens.width, lens.height).astype(np.float32)
    nearer = boxes_3d[:, 2] < boxes_3d[:, 2:3]
    hidden = (box_overlap(boxes, boxes) * nearer).max(1, initial=0) / box_area(boxes).clip(min=1)
    kept = (boxes[:, 2:] - boxes[:, :2] >= _LEAST_PIXELS).all(1)
    kept &= box_area(boxes) > 0.3 * box_area(whole)
    # A hull fills only a part of its box, so what lies behind that box is often seen all the same.
    kept &= (hidden < _MOST_HIDDEN) | (rng.uniform(size=len(kept)) < 0.25)
    return boxes[kept], boxes_3d[kept], velocities[kept]
