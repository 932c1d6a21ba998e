"""The stereo network's head: a footprint and a score for each cell of the top view."""

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
import torchvision.ops
from mmcv.ops import nms_rotated
from torch import Tensor, nn

from gaussianfusion.stereo import footprints
from gaussianfusion.stereo.layers import layer

_PRIOR, _CANDIDATES, _MAX_BOXES, _ANY_OVERLAP = 0.01, 1000, 100, 1e-4
_FOOTPRINT = [0, 2, 3, 5, 6]  # of a box (7,)


class Cells(NamedTuple):
    """What one frame's n cells predict."""

    logits: Tensor  # (n,)
    centreness: Tensor  # (n,), logits
    centres: Tensor  # (n, 2), x and z in the grid's frame
    sizes: Tensor  # (n, 2), length and width
    code: Tensor  # (n, 4), of the yaw
    heights: Tensor  # (n,), logarithms of metres

    def rows(self, index: Tensor) -> Cells:
        return Cells(*(field[index] for field in self))

    def footprints(self, yaws: Tensor) -> Tensor:
        return torch.cat([self.centres, self.sizes, yaws[:, None]], 1)


def assign(places: Tensor, boxes: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Cells (n, 2) inside footprints (k, 5): their indices, their boxes' and their centreness.

    Every box owns at least its nearest cell, since a buoy can be smaller than one.
    """
    distances = (places[:, None] - boxes[:, :2]).square().sum(-1)
    inside = (footprints.local(places[:, None], boxes).abs() <= boxes[:, 2:4] / 2).all(-1)
    inside[distances.argmin(0), torch.arange(len(boxes), device=boxes.device)] = True
    cells = inside.any(1).nonzero()[:, 0]
    distances, inside = distances[cells], inside[cells]
    if not len(cells):
        return cells, cells, places[:0, 0]
    nearest, owners = torch.where(inside, distances, torch.inf).min(1)
    farthest = (distances * inside).amax(0).clamp(min=1e-6)
    return cells, owners, (-0.25 * nearest / farthest[owners]).exp()


class TopHead(nn.Module):
    """Two towers: one for the class, one for the box.

    Args:
        threshold: The least class times centreness probability.
        per_object: Weigh labels alike. Otherwise cells are, and a ship outweighs a hundred buoys.
        unit: Metres that one unit of an offset or a size stands for.
    """

    def __init__(
        self, width: int, threshold: float = 0.3, per_object: bool = False, unit: float = 1.0
    ) -> None:
        super().__init__()
        self.threshold, self.per_object, self.unit = threshold, per_object, unit
        lasts = [nn.Conv2d(width, outputs, 3, padding=1) for outputs in (1, 10)]
        self.towers = nn.ModuleList(
            nn.Sequential(layer(2, width, width), layer(2, width, width), last) for last in lasts
        )
        for last, bias in zip(lasts, (math.log(_PRIOR / (1 - _PRIOR)), 0)):
            nn.init.normal_(last.weight, std=0.01)
            nn.init.constant_(last.get_parameter("bias"), bias)

    def forward(self, features: Tensor, places: Tensor) -> list[Cells]:
        """A map (B, C, Z, X) whose cells lie at `places` (Z X, 2), to each frame's predictions."""
        maps = torch.cat([tower(features) for tower in self.towers], 1).float()
        return [
            Cells(
                rows[:, 0],
                rows[:, 1],
                places + self.unit * rows[:, 2:4],
                self.unit * F.softplus(rows[:, 4:6]) + 0.01,
                2 * rows[:, 6:10].sigmoid() - 1,
                rows[:, 10] + 1,
            )
            for rows in maps.flatten(2).mT
        ]

    def loss(
        self, frames: list[Cells], places: Tensor, labels: list[Tensor], ignored: Tensor
    ) -> dict[str, Tensor]:
        """`labels` are (k, 7) in the grid's frame. Cells in `ignored` (B, n) are no background."""
        sums: dict[str, list[Tensor]] = {}
        count = places.new_zeros(())
        for cells, boxes, unknown in zip(frames, labels, ignored):
            index, owners, centreness = assign(places, boxes[:, _FOOTPRINT])
            found, wanted = cells.rows(index), boxes[owners]
            shares = torch.ones_like(centreness)
            if self.per_object:
                shares = shares / owners.bincount()[owners].sqrt()
            target, weights = torch.zeros_like(cells.logits), (~unknown).float()
            target[index], weights[index] = 1, shares
            decoded = found.footprints(footprints.decode_yaw(found.code, 0))
            errors = dict(
                box=footprints.distance_iou_loss(decoded, wanted[:, _FOOTPRINT]) * centreness,
                centreness=F.binary_cross_entropy_with_logits(
                    found.centreness, centreness, reduction="none"
                ),
                centre=(found.centres - wanted[:, [0, 2]]).abs().sum(1),
                yaw=(found.code - footprints.encode_yaw(wanted[:, 6])).abs().mean(1),
                height=(found.heights - wanted[:, 4].log()).abs(),
            )
            terms = {name: error * shares for name, error in errors.items()}
            terms["focal"] = torchvision.ops.sigmoid_focal_loss(cells.logits, target) * weights
            for name, term in terms.items():
                sums.setdefault(name, []).append(term.sum())
            count = count + shares.sum()
        return {
            name: torch.stack(values).sum() / count.clamp(min=1) for name, values in sums.items()
        }

    def decode(self, cells: Cells) -> tuple[Tensor, Tensor]:
        """Boxes (n, 7) that stand on y = 0 of the grid's frame and do not overlap, and scores."""
        scores = cells.logits.sigmoid() * cells.centreness.sigmoid()
        scores, index = scores.topk(min(_CANDIDATES, len(scores)))
        found, scores = cells.rows(index[scores > self.threshold]), scores[scores > self.threshold]
        yaws = footprints.decode_yaw(found.code)
        # mmcv turns its boxes the other way.
        keep = (
            nms_rotated(found.footprints(-yaws), scores, _ANY_OVERLAP)[1]
            if len(scores)
            else index[:0]
        )
        found, yaws = found.rows(keep[:_MAX_BOXES]), yaws[keep[:_MAX_BOXES]]
        (length, width) = found.sizes.sort(1, descending=True).values.T
        heights = found.heights.exp()
        yaws = yaws + torch.pi / 2 * (found.sizes[:, 1] > found.sizes[:, 0])
        yaws = (yaws + torch.pi / 2) % torch.pi - torch.pi / 2
        x, z = found.centres.T
        return torch.stack([x, -heights / 2, z, length, heights, width, yaws], 1), scores[
            keep[:_MAX_BOXES]
        ]
