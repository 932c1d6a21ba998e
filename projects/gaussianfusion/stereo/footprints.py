"""Boxes seen from above, as (x, z, length, width, yaw) with yaw as in `geometry.boxes`."""

import torch
from torch import Tensor

_SIGNS = ((1, 1), (-1, 1), (-1, -1), (1, -1))  # anticlockwise in x and z


def local(points: Tensor, boxes: Tensor) -> Tensor:
    """Points (..., 2) along and across boxes (..., 5)."""
    (x, z) = (points - boxes[..., :2]).unbind(-1)
    cos = boxes[..., 4].cos()
    sin = boxes[..., 4].sin()
    return torch.stack([x * cos - z * sin, x * sin + z * cos], -1)


def corners(boxes: Tensor) -> Tensor:
    """(n, 5) to (n, 4, 2)."""
    along, across = (boxes.new_tensor(_SIGNS) * boxes[:, None, 2:4] / 2).unbind(-1)
    cos, sin = boxes[:, 4:].cos(), boxes[:, 4:].sin()
    return boxes[:, None, :2] + torch.stack(
        [along * cos + across * sin, across * cos - along * sin], -1
    )


def _swept_inside(polygon: Tensor, box: Tensor) -> Tensor:
    """The area (n,) that the parts of a polygon's edges within a box sweep about the origin."""
    start, end = polygon, polygon.roll(-1, 1)
    first, half = local(start, box[:, None]), box[:, None, 2:4] / 2
    step = local(end, box[:, None]) - first
    step = torch.where(step.abs() < 1e-6, 1e-6, step)
    crossings = torch.stack([(-half - first) / step, (half - first) / step])
    enters = crossings.amin(0).amax(-1).clamp(min=0)
    leaves = crossings.amax(0).amin(-1).clamp(max=1)
    whole = start[..., 0] * end[..., 1] - start[..., 1] * end[..., 0]
    return (whole * (leaves - enters).clamp(min=0)).sum(-1) / 2


def distance_iou_loss(found: Tensor, wanted: Tensor) -> Tensor:
    """1 - IoU, plus the squared distance over the enclosing box's squared diagonal: (n,)."""
    origin = torch.cat([wanted[:, :2], 0 * wanted[:, 2:]], 1)
    # Edges that lie on one another must count once, so one box gives way by a hair.
    found, wanted = found - origin, (wanted - origin) * wanted.new_tensor([1, 1, 1.0001, 1.0001, 1])
    first, second = corners(found), corners(wanted)
    # Green's theorem: the overlap's outline is each box's edges within the other.
    shared = _swept_inside(first, wanted) + _swept_inside(second, found)
    union = found[:, 2] * found[:, 3] + wanted[:, 2] * wanted[:, 3] - shared
    both = torch.cat([first, second], 1)
    diagonal = (both.amax(1) - both.amin(1)).square().sum(1)
    return 1 - shared / union + found[:, :2].square().sum(1) / diagonal


def encode_yaw(yaws: Tensor) -> Tensor:
    """Radians (...) to four phases (..., 4), in which bow and stern are alike."""
    return (2 * yaws[..., None] + torch.arange(4, device=yaws.device) * torch.pi / 2).cos()


def decode_yaw(code: Tensor, least: float = 0.47) -> Tensor:
    """The inverse, into -pi/2 to pi/2. A code whose squared length is under `least` gives 0."""
    sine, cosine = code[..., 1] - code[..., 3], code[..., 0] - code[..., 2]
    # atan2 has no gradient at the origin, where an untrained code lies.
    return torch.where(sine**2 + cosine**2 < least, 0, -torch.atan2(sine, cosine + 1e-6) / 2)
