"""Point encoders for RGPNet: points (G, n, 2) with a mask (G, n) in, features (G, 64) out."""

from itertools import pairwise, zip_longest
from typing import Any

import torch
import torch.nn.functional as F
from mmdet3d.registry import MODELS
from torch import Tensor, nn

from gaussianfusion.models.structures import masked_max, take

WIDTH = 64


@torch.no_grad()
def farthest_points(points: Tensor, mask: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Farthest-point sampling from the first point on: indices and a mask, both (G, count)."""
    x, y = points[..., 0].contiguous(), points[..., 1].contiguous()
    # Padding, and points already taken, stay at -1 and are chosen only when nothing else is left.
    distance = torch.where(mask, torch.inf, -1.0)
    index = torch.zeros_like(mask[:, :1], dtype=torch.long)
    gaps, chosen = [], []
    for _ in range(count):
        chosen.append(index)
        gaps.append(distance.gather(1, index))
        dx, dy = x - x.gather(1, index), y - y.gather(1, index)
        distance = torch.minimum(distance, torch.addcmul(dx * dx, dy, dy)).scatter_(1, index, -1.0)
        index = distance.argmax(1, keepdim=True)
    return torch.cat(chosen, 1), torch.cat(gaps, 1) >= 0


def _two_layers(width: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(width, width), nn.GELU(), nn.Linear(width, width))


@MODELS.register_module()
class MixerEncoder(nn.Module):
    """RGPNet-B: one MLP-Mixer block on exactly `tokens` points, sorted by depth."""

    def __init__(self, tokens: int = 128) -> None:
        super().__init__()
        self.tokens = tokens
        self.embed = nn.Linear(2, WIDTH)
        self.token_norm, self.token_mix = nn.LayerNorm(WIDTH), _two_layers(tokens)
        self.channel_norm, self.channel_mix = nn.LayerNorm(WIDTH), _two_layers(WIDTH)

    def forward(self, points: Tensor, mask: Tensor) -> Tensor:
        missing = self.tokens - points.shape[1]
        if missing >= 0:
            points, mask = F.pad(points, (0, 0, 0, missing)), F.pad(mask, (0, missing))
        else:
            index, mask = farthest_points(points, mask, self.tokens)
            points = take(points, index)
        # Token mixing depends on order. The column breaks ties, which a radar image's grid has.
        key = points[..., 1].double() + 1e-9 * points[..., 0].double()
        order = torch.where(mask, key, torch.inf).topk(self.tokens, largest=False).indices
        points, mask = take(points, order), take(mask, order)
        x = self.embed(points)
        x = x + self.token_mix((self.token_norm(x) * mask[..., None]).mT).mT
        return masked_max(x + self.channel_mix(self.channel_norm(x)), mask)


class MaskedBatchNorm(nn.BatchNorm1d):
    """Batch norm over the real points of (G, n, C); padding would drag the statistics to zero."""

    running_mean: Tensor
    running_var: Tensor

    def masked(self, x: Tensor, mask: Tensor) -> Tensor:
        mean, variance = self.running_mean, self.running_var
        if self.training:
            weights = mask[..., None] / mask.sum().clamp(min=1)
            mean = (x * weights).sum((0, 1))
            variance = ((x - mean) ** 2 * weights).sum((0, 1))
            rate = 0.1 * (mask.sum() > 1)
            self.running_mean.lerp_(mean.detach(), rate)
            self.running_var.lerp_(variance.detach(), rate)
        return (x - mean) * (variance + self.eps).rsqrt() * self.weight + self.bias


@MODELS.register_module()
class PointEncoder(nn.Module):
    """RGPNet-A: two layers on each point, then the maximum. The thesis has neither option on."""

    def __init__(self, batch_norm: bool = False, dropout: float = 0.0) -> None:
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(n, WIDTH, bias=not batch_norm) for n in (2, WIDTH))
        self.norms = nn.ModuleList(MaskedBatchNorm(WIDTH) for _ in self.layers if batch_norm)
        self.dropout = nn.Dropout(dropout)

    def forward(self, points: Tensor, mask: Tensor) -> Tensor:
        norm: Any
        for layer, norm in zip_longest(self.layers, self.norms):
            points = layer(points)
            points = self.dropout((points if norm is None else norm.masked(points, mask)).relu())
        return masked_max(points, mask)


def _point_layers(*widths: int) -> nn.Sequential:
    return nn.Sequential(
        *(part for a, b in pairwise(widths) for part in (nn.Linear(a, b), nn.ReLU()))
    )


class SetAbstraction(nn.Module):
    """One level of PointNet++: pool each centre's 16 nearest points within each radius."""

    def __init__(self, centres: int, radii: tuple[float, ...], *widths: int) -> None:
        super().__init__()
        self.centres, self.radii = centres, radii
        self.scales = nn.ModuleList(_point_layers(*widths) for _ in radii)

    def forward(
        self, points: Tensor, features: Tensor, mask: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Points (G, n, 2), features (G, n, C) and a mask (G, n) to the same for the centres."""
        index, real = farthest_points(points, mask, self.centres)
        centres = take(points, index)
        gaps = torch.where(
            mask[:, None], (centres[:, :, None] - points[:, None]).norm(dim=-1), torch.inf
        )
        gaps, near = gaps.topk(min(16, gaps.shape[-1]), largest=False)
        groups = torch.cat([take(points, near) - centres[:, :, None], take(features, near)], -1)
        pooled = [
            masked_max(net(groups), gaps <= radius) for net, radius in zip(self.scales, self.radii)
        ]
        return centres, torch.cat(pooled, -1), real


@MODELS.register_module()
class PointNet2Encoder(nn.Module):
    """PointNet++ with multi-scale grouping, sized for a frustum. The thesis's is unpublished."""

    def __init__(self) -> None:
        super().__init__()
        self.levels = nn.ModuleList(
            [
                SetAbstraction(32, (0.2, 0.4), 2, 32, 32, 64),
                SetAbstraction(8, (0.4, 0.8), 130, 64, 64, 128),
            ]
        )
        self.whole = _point_layers(258, 128, WIDTH)

    def forward(self, points: Tensor, mask: Tensor) -> Tensor:
        features = points[..., :0]
        for level in self.levels:
            points, features, mask = level(points, features, mask)
        return masked_max(self.whole(torch.cat([points, features], -1)), mask)
