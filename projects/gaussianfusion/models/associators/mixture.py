"""A distribution over an object's depth, with one hypothesis for each echo."""

from typing import NamedTuple

import torch
from torch import Tensor

from gaussianfusion.datasets.schema import COVERAGE
from gaussianfusion.models.structures import Truth, masked_mean


class Mixture(NamedTuple):
    """Laplace densities over depth, each (B, K, H). Hypothesis 0 is "no echo"."""

    log_weights: Tensor
    depths: Tensor
    scales: Tensor

    def log_density(self, depths: Tensor) -> Tensor:
        """At depths (B, K)."""
        gaps = (depths[..., None] - self.depths).abs()
        return (self.log_weights - gaps / self.scales - (2 * self.scales).log()).logsumexp(-1)

    def median(self) -> Tensor:
        """The index (B, K, 1) of the hypothesis with the least expected error, relative to depth.

        That is the median under weights divided by depth, so a close call goes to the nearer echo.
        A mean would lie between a boat and the shore behind it.
        """
        order = self.depths.topk(self.depths.shape[-1], largest=False).indices
        weights = (self.log_weights - self.depths.log()).softmax(-1)
        below = (weights.gather(-1, order).cumsum(-1) < 0.5).sum(-1, keepdim=True)
        return order.gather(-1, below.clamp(max=order.shape[-1] - 1))

    def mass_within(self, depths: Tensor, widths: Tensor) -> Tensor:
        """The probability (B, K, 1) of lying within `widths` (B, K, 1) of `depths` (B, K)."""
        gaps = depths[..., None] - self.depths
        ends = torch.stack([gaps + widths, gaps - widths]) / self.scales
        below = ends.sign() * (1 - (-ends.abs()).exp()) / 2
        return (self.log_weights.exp() * (below[0] - below[1])).sum(-1, keepdim=True)

    def half_width(self, depths: Tensor) -> Tensor:
        """Metres (B, K) to each side of `depths` that hold `COVERAGE` of the mass, by bisection."""
        width, factor = depths[..., None] * 0.1, 16.0
        for _ in range(9):
            enough = self.mass_within(depths, width) > COVERAGE
            width, factor = torch.where(enough, width / factor, width * factor), factor**0.5
        return width[..., 0]


def negative_log_likelihood(mixture: Mixture, truth: Truth) -> Tensor:
    """The mean negative log-likelihood of the labels' log depths."""
    wanted = truth.objects.depths
    return -masked_mean(mixture.log_density(wanted) + wanted.log(), truth.weights)
