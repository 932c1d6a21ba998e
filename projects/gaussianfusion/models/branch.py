"""Regression branches that run at chosen cells only."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from gaussianfusion.models.structures import take


def neighbours(cells: Tensor, height: int, width: int) -> tuple[Tensor, Tensor]:
    """The cells (B, K, 9, 2) about (column, row) cells (B, K, 2), and which are on the map."""
    taps = torch.arange(9, device=cells.device)
    around = cells[:, :, None] + torch.stack([taps % 3, taps // 3], -1) - 1
    inside = (around >= 0).all(-1) & (around[..., 0] < width) & (around[..., 1] < height)
    return around, inside


def gather_patches(features: Tensor, cells: Tensor) -> Tensor:
    """Float32 patches (B, K, 9, C) of a map (B, C, H, W), with zeros off its edges."""
    height, width = features.shape[2:]
    around, inside = neighbours(cells, height, width)
    index = (around[..., 1] * width + around[..., 0]) * inside
    return take(features.permute(0, 2, 3, 1).flatten(1, 2), index).float() * inside[..., None]


class Branch(nn.Module):
    """A 3 x 3 convolution followed by 1 x 1 ones, with ReLUs between.

    Only the first layer sees neighbours, so `at` on a cell's patch is exactly the dense output
    at that cell, for a few hundred positions instead of tens of thousands.
    """

    def __init__(self, in_channels: int, hidden: int, depth: int, out_channels: int) -> None:
        super().__init__()
        self.first = nn.Conv2d(in_channels, hidden, 3, padding=1)
        widths = [hidden] * (depth - 1) + [out_channels]
        self.rest = nn.ModuleList(nn.Linear(hidden, width) for width in widths)
        self.reset_output(0)

    def reset_output(self, bias: float) -> None:
        """Start near `bias` everywhere, so that the first predictions are the priors."""
        weight, last_bias = self.rest[-1].parameters()
        nn.init.normal_(weight, std=0.01)
        nn.init.constant_(last_bias, bias)

    def _finish(self, x: Tensor) -> Tensor:
        for layer in self.rest:
            x = layer(x.relu_())
        return x

    def forward(self, features: Tensor) -> Tensor:
        """(B, C, H, W) to (B, O, H, W)."""
        return self._finish(self.first(features).permute(0, 2, 3, 1)).permute(0, 3, 1, 2)

    def at(self, patches: Tensor) -> Tensor:
        """(B, K, 9, C) to (B, K, O)."""
        weight = self.first.weight.permute(0, 2, 3, 1).flatten(1)
        return self._finish(F.linear(patches.flatten(2), weight, self.first.bias))
