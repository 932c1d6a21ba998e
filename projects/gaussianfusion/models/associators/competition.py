"""Objects on one bearing hide one another, and compete for its echoes."""

from typing import NamedTuple

import torch
from torch import Tensor

from gaussianfusion.models.associators.mixture import Mixture
from gaussianfusion.models.structures import Objects, take


class PairwiseOverlap(NamedTuple):
    """How the peak of each column stands to that of each row. All are (B, K, K)."""

    others: Tensor  # from 0 to 1, how surely it is an object, and not the row's
    cover: Tensor  # that, times the share of the row's width that it takes up
    in_front: Tensor

    @classmethod
    def of(cls, objects: Objects) -> PairwiseOverlap:
        """Of several peaks on one object only the best counts, and a faint peak hardly does."""
        boxes, scores, sizes = objects.boxes, objects.scores, objects.box_sizes.clamp(min=1)
        low = torch.maximum(boxes[:, :, None, :2], boxes[:, None, :, :2])
        shared = (torch.minimum(boxes[:, :, None, 2:], boxes[:, None, :, 2:]) - low).clamp(min=0)
        areas = sizes.prod(-1)
        apart = shared.prod(-1) < 0.5 * torch.maximum(areas[:, :, None], areas[:, None])
        beaten = (~apart & (scores[:, None] > scores[..., None])).any(-1)
        apart = apart * (1 - torch.eye(areas.shape[1], device=areas.device))
        others = apart * (~beaten * (scores / 0.3).clamp(max=1) ** 2)[:, None]
        # On one bearing, the nearer stands lower.
        in_front = boxes[:, None, :, 3] > boxes[..., 3:]
        return cls(others, others * shared[..., 0] / sizes[..., :1], in_front)

    def hidden(self, objects: Objects, columns: Tensor) -> Tensor:
        """Which pixel columns (B, K, n) lie in the box that hides the most of each object."""
        cover, rival = (self.cover * self.in_front * (self.others > 0.5)).max(-1)
        front = take(objects.boxes, rival)
        return (columns > front[..., :1]) & (columns < front[..., 2:3]) & (cover > 0)[..., None]

    def claims(self, first: Mixture) -> Tensor:
        """How firmly objects in front, and objects behind, hold each bin: (B, K, BINS, 2)."""
        depths = first.depths[..., 1:]
        weights, best = first.log_weights[..., 1:].exp().max(-1, keepdim=True)
        held = depths.gather(-1, best).log()
        rivals = self.cover * weights[:, None, :, 0]
        strength, rival = rivals.topk(min(4, rivals.shape[1]))
        gaps = depths.log()[..., None] - take(held[..., 0], rival)[:, :, None]
        firmness = strength[:, :, None] * (-((gaps / 0.04) ** 2)).exp()
        in_front = self.in_front.gather(-1, rival)[:, :, None]
        return torch.stack([(firmness * in_front).amax(-1), (firmness * ~in_front).amax(-1)], -1)
