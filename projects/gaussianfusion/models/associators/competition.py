"""Objects on one bearing compete for its echoes."""

import torch
from torch import Tensor, nn

from gaussianfusion.models.associators.mixture import Mixture
from gaussianfusion.models.structures import Objects, take


def _claims(objects: Objects, first: Mixture, depths: Tensor) -> Tensor:
    """How firmly objects in front, and objects behind, hold each bin: (B, K, BINS, 2)."""
    weights, best = first.log_weights[..., 1:].exp().max(-1, keepdim=True)
    held = first.depths[..., 1:].gather(-1, best).log()
    low = torch.maximum(objects.boxes[:, :, None], objects.boxes[:, None])[..., :2]
    high = torch.minimum(objects.boxes[:, :, None], objects.boxes[:, None])[..., 2:]
    shared, sizes = (high - low).clamp(min=0), objects.box_sizes.clamp(min=1)
    larger = torch.maximum(sizes.prod(-1)[:, :, None], sizes.prod(-1)[:, None])
    # Two peaks on one object are not rivals, and a faint peak is hardly one.
    rivals = (shared.prod(-1) < 0.5 * larger) * shared[..., 0] / sizes[..., :1]
    rivals = rivals * (weights[..., 0] * (objects.scores / 0.3).clamp(max=1) ** 2)[:, None]
    rivals = rivals * (1 - torch.eye(rivals.shape[1], device=rivals.device))
    strength, rival = rivals.topk(min(4, rivals.shape[1]))
    gaps = depths.log()[..., None] - take(held[..., 0], rival)[:, :, None]
    claims = strength[:, :, None] * (-((gaps / 0.04) ** 2)).exp()
    in_front = (take(objects.depths, rival) < objects.depths[..., None])[:, :, None]
    return torch.stack([(claims * in_front).amax(-1), (claims * ~in_front).amax(-1)], -1)


def compete(yielding: nn.Module, objects: Objects, first: Mixture) -> Mixture:
    """Weigh each bin anew. `yielding` learns how much it gives way, from 4 features to 1."""
    claims = _claims(objects, first, first.depths[..., 1:])
    own, total = first.log_weights[..., 1:, None].exp(), claims.sum(-1, keepdim=True)
    change = 4 * yielding(torch.cat([claims, own, own * total], -1)) * total
    logits = first.log_weights + nn.functional.pad(change[..., 0], (1, 0))
    return first._replace(log_weights=logits.log_softmax(-1))
