"""3D boxes in the camera frame, and their 2D outlines.

A box is (x, y, z, length, height, width, yaw), with (x, y, z) its true centre. Seen from above:

        z
        ^     yaw 0: the length lies along +x
        |     yaw -pi/2: the bow points along +z, away from the camera
        +---> x

so the heading is (cos yaw, -sin yaw) in (x, z). A 2D box is (x1, y1, x2, y2) in pixels.
"""

import numpy as np
from numpy.typing import ArrayLike

from gaussianfusion.geometry.camera import NEAR_PLANE, project
from gaussianfusion.geometry.poses import transform

# Along the length, down and across. The first four corners are the bottom face, bow first.
_SIGNS = np.array([[a, b, c] for b in (1, -1) for a, c in ((1, 1), (1, -1), (-1, -1), (-1, 1))])
EDGES = np.array(
    [edge for i in range(4) for edge in ((i, (i + 1) % 4), (i + 4, (i + 1) % 4 + 4), (i, i + 4))]
)


def wrap_angle(angle: ArrayLike) -> np.ndarray:
    """Radians into [-pi, pi)."""
    return (np.asarray(angle, float) + np.pi) % (2 * np.pi) - np.pi


def heading_to_yaw(heading: ArrayLike) -> np.ndarray:
    """Directions (..., 3) in the camera frame to yaws (...)."""
    heading = np.asarray(heading, float)
    return np.arctan2(-heading[..., 2], heading[..., 0])


def move_boxes(source2target: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """Boxes (n, 7) into another frame whose y also points about down."""
    yaws = boxes[:, 6]
    headings = np.column_stack([np.cos(yaws), 0 * yaws, -np.sin(yaws)]) @ source2target[:3, :3].T
    centres = transform(source2target, boxes[:, :3])
    return np.column_stack([centres, boxes[:, 3:6], heading_to_yaw(headings)])


def box_corners(boxes: ArrayLike, water_plane: ArrayLike | None = None) -> np.ndarray:
    """Boxes (n, 7) to corners (n, 8, 3), upright on `water_plane` if given, else on the camera."""
    boxes = np.asarray(boxes, float).reshape(-1, 7)
    down = np.array([0.0, 1, 0]) if water_plane is None else np.asarray(water_plane, float)[:3]
    x, z = np.cos(boxes[:, 6]), -np.sin(boxes[:, 6])
    along = np.stack([x, -(down[0] * x + down[2] * z) / down[1], z], -1)
    along /= np.linalg.norm(along, axis=-1, keepdims=True)
    axes = np.stack([along, np.broadcast_to(down, along.shape), np.cross(along, down)], 1)
    return boxes[:, None, :3] + (_SIGNS * boxes[:, None, 3:6] / 2) @ axes


def oriented_corners(centre: ArrayLike, axes: ArrayLike, size: ArrayLike) -> np.ndarray:
    """Corners (8, 3) of a box whose sides `size` (3,) lie along the rows of `axes` (3, 3)."""
    return np.asarray(centre) + (_SIGNS * np.asarray(size) / 2) @ np.asarray(axes)


def _cut_edges(corners: np.ndarray) -> np.ndarray:
    """Corners (..., 8, 3) to edges (..., 12, 2, 3) cut at the near plane; NaN if all behind it."""
    edges = corners[..., EDGES, :]
    span = edges[..., ::-1, :] - edges
    short = np.maximum(2 * NEAR_PLANE - edges[..., 2:], 0)
    behind = (short > 0).all(-2, keepdims=True)
    return edges + span * short / np.where(behind, np.nan, np.where(short > 0, span[..., 2:], 1))


def visible_edges(corners: np.ndarray) -> np.ndarray:
    """The edges (e, 2, 3) of one box's corners (8, 3), cut at the near plane."""
    edges = _cut_edges(corners)
    return edges[~np.isnan(edges[:, 0, 0])]


def outlines(corners: np.ndarray, cam2img: ArrayLike) -> np.ndarray:
    """2D boxes (n, 4), not clipped, around corners (n, 8, 3); NaN for a box behind the camera."""
    pixels = project(_cut_edges(corners), cam2img).reshape(-1, 2 * len(EDGES), 2)
    return np.hstack([np.fmin.reduce(pixels, 1), np.fmax.reduce(pixels, 1)])


def outline(corners: np.ndarray, cam2img: ArrayLike, width: int, height: int) -> np.ndarray | None:
    """The 2D box (4,) around one box's corners (8, 3) in a pinhole image; None if out of view."""
    box = clip_boxes(outlines(corners[None], cam2img)[0], width, height)
    return box if (box[2:] > box[:2]).all() else None


def clip_boxes(boxes: np.ndarray, width: float, height: float) -> np.ndarray:
    """2D boxes (..., 4) cut to the image."""
    return np.clip(boxes, 0, [width, height, width, height])


def box_area(boxes: np.ndarray) -> np.ndarray:
    """2D boxes (..., 4) to square pixels (...)."""
    return np.prod(np.maximum(boxes[..., 2:] - boxes[..., :2], 0), -1)


def box_overlap(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Square pixels (n, m) that 2D boxes (n, 4) and (m, 4) share."""
    low = np.maximum(first[:, None, :2], second[None, :, :2])
    return box_area(np.concatenate([low, np.minimum(first[:, None, 2:], second[None, :, 2:])], -1))
