"""GaussianFusion++: a network predicts the Gaussian that weighs a frustum's echoes."""

import math
from typing import Any

import torch
from mmdet3d.registry import MODELS
from torch import Tensor, nn

from gaussianfusion.models.associators.base import FrustumAssociator, Fused, Members, weighted_mean
from gaussianfusion.models.associators.encoders import WIDTH
from gaussianfusion.models.frustum import Frustums
from gaussianfusion.models.structures import STRIDE, Scene, Truth, masked_mean

# GaussianFusion's deviation at alpha = 0.1, in half frustums.
_FIRST_DEVIATION = 2 * math.sqrt(0.1)
DEPTH_SHARE, _LIKELIHOOD_SHARE = 0.8, 0.2


def mahalanobis(offsets: Tensor, deviations: Tensor, correlation: Tensor) -> tuple[Tensor, Tensor]:
    """Squared distances (..., n) of offsets (..., n, 2), and the covariance's log determinant.

    The Gaussian has `deviations` (..., 2) and `correlation` (...).
    """
    var_u, var_z = (deviations**2 + 1e-6).unbind(-1)
    cross = correlation * deviations[..., 0] * deviations[..., 1]
    determinant = var_u * var_z - cross**2
    u, z = offsets.unbind(-1)
    squared = var_z[..., None] * u**2 - 2 * cross[..., None] * u * z + var_u[..., None] * z**2
    return squared / determinant[..., None], determinant.log()


@MODELS.register_module()
class RGPNet(FrustumAssociator):
    """It starts as GaussianFusion's fixed Gaussian, and learns a mean and a covariance.

    Args:
        encoder: The config of a point encoder; `PointEncoder` for RGPNet-A, `MixerEncoder` for
            RGPNet-B, or `PointNet2Encoder`.
    """

    def __init__(self, encoder: dict, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.encoder = MODELS.build(encoder)
        self.mean, self.covariance = nn.Linear(WIDTH, 2), nn.Linear(WIDTH, 3)
        for layer in (self.mean, self.covariance):
            nn.init.normal_(layer.weight, std=1e-3)
            nn.init.zeros_(layer.bias)

    def gaussian(self, points: Tensor, mask: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Mean and deviations (B, K, 2) and correlation (B, K), from points (B, K, n, 2)."""
        features = self.encoder(points.flatten(0, 1), mask.flatten(0, 1))
        features = features.view(*mask.shape[:2], -1)
        spread = self.covariance(features)
        deviations = (spread[..., :2] + math.log(_FIRST_DEVIATION)).clamp(-2, 5).exp()
        return self.mean(features), deviations, 0.99 * spread[..., 2].tanh()

    def _units(self, points: Tensor, frustums: Frustums) -> Tensor:
        """Normalised points (B, K, n, 2) for the network. The thesis gives cells and metres."""
        if not self.thesis:
            return points
        scale = torch.stack([frustums.half_width / STRIDE, frustums.tolerance], -1)[:, :, None]
        return (
            points * scale + torch.stack([frustums.column / STRIDE, frustums.depth], -1)[:, :, None]
        )

    def fuse(
        self, members: Members, frustums: Frustums, scene: Scene, truth: Truth | None
    ) -> Fused:
        points = self._units(members.points, frustums)
        mean, *spread = self.gaussian(points, members.mask)
        distances, log_determinant = mahalanobis(points - mean[:, :, None], *spread)
        values = weighted_mean(members, -0.5 * distances)
        if truth is None:
            return values, {}
        labels = truth.objects
        goal = frustums.normalise(labels.box_centres[..., :1], labels.depths[..., None])
        scored = truth.weights * (members.mask.any(-1) & (goal[:, :, 0].abs() <= 1).all(-1))
        distance, _ = mahalanobis(self._units(goal, frustums) - mean[:, :, None], *spread)
        likelihood = masked_mean(0.5 * (log_determinant + distance[..., 0]), scored)
        error = masked_mean((values[..., 0] - labels.depths).abs() / frustums.tolerance, scored)
        return values, dict(
            loss_rgp_depth=DEPTH_SHARE * error, loss_rgp_likelihood=_LIKELIHOOD_SHARE * likelihood
        )
