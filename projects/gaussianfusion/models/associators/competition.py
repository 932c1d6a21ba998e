"""Objects on one bearing compete for its echoes."""

import torch
from torch import Tensor

from gaussianfusion.models.associators.mixture import Mixture
from gaussianfusion.models.structures import Objects, take


def _shared(objects: Objects) -> Tensor:
    """The width and height (B, K, K, 2) that each two boxes have in common."""
    low = torch.maximum(objects.boxes[:, :, None], objects.boxes[:, None])[..., :2]
    high = torch.minimum(objects.boxes[:, :, None], objects.boxes[:, None])[..., 2:]
    return (high - low).clamp(min=0)


def others(objects: Objects) -> Tensor:
    """How surely (B, K, K) the peak of a column is an object, and not that of the row.

    Of several peaks on one object only the best counts, and a faint peak hardly does.
    """
    areas = objects.box_sizes.clamp(min=1).prod(-1)
    apart = _shared(objects).prod(-1) < 0.5 * torch.maximum(areas[:, :, None], areas[:, None])
    beaten = (~apart & (objects.scores[:, None] > objects.scores[..., None])).any(-1)
    apart = apart * (1 - torch.eye(areas.shape[1], device=areas.device))
    return apart * (~beaten * (objects.scores / 0.3).clamp(max=1) ** 2)[:, None]


def claims(objects: Objects, first: Mixture, company: Tensor) -> Tensor:
    """How firmly objects in front, and objects behind, hold each bin: (B, K, BINS, 2)."""
    depths = first.depths[..., 1:]
    weights, best = first.log_weights[..., 1:].exp().max(-1, keepdim=True)
    held = depths.gather(-1, best).log()
    overlap = _shared(objects)[..., 0] / objects.box_sizes.clamp(min=1)[..., :1]
    rivals = company * overlap * weights[:, None, :, 0]
    strength, rival = rivals.topk(min(4, rivals.shape[1]))
    gaps = depths.log()[..., None] - take(held[..., 0], rival)[:, :, None]
    firmness = strength[:, :, None] * (-((gaps / 0.04) ** 2)).exp()
    feet = objects.boxes[..., 3]  # On one bearing, the nearer stands lower.
    in_front = (take(feet, rival) > feet[..., None])[:, :, None]
    return torch.stack([(firmness * in_front).amax(-1), (firmness * ~in_front).amax(-1)], -1)
