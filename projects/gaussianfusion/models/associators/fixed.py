"""The two associators that learn nothing: CenterFusion's and GaussianFusion's."""

from typing import Any

from mmdet3d.registry import MODELS

from gaussianfusion.models.associators.base import FrustumAssociator, Fused, Members, weighted_mean
from gaussianfusion.models.frustum import Frustums
from gaussianfusion.models.structures import Scene, Truth


@MODELS.register_module()
class NearestAssociator(FrustumAssociator):
    """CenterFusion: the frustum's nearest echo."""

    nearest_first = True

    def fuse(
        self, members: Members, frustums: Frustums, scene: Scene, truth: Truth | None
    ) -> Fused:
        return members.values[:, :, 0], {}


@MODELS.register_module()
class GaussianAssociator(FrustumAssociator):
    """GaussianFusion: the mean of the echoes under a fixed Gaussian about the frustum's centre.

    Args:
        alpha: The Gaussian's variances are alpha times the square of the frustum's sides.
    """

    def __init__(self, alpha: float = 0.1, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.alpha = alpha

    def fuse(
        self, members: Members, frustums: Frustums, scene: Scene, truth: Truth | None
    ) -> Fused:
        return weighted_mean(members, -(members.points**2).sum(-1) / (8 * self.alpha)), {}
