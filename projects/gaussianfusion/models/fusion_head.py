"""CenterFusion's head: associate radar, paint it, and regress again."""

from typing import Any, ClassVar

import torch
from mmdet3d.registry import MODELS
from torch import Tensor, nn

from gaussianfusion.datasets.schema import Metainfo
from gaussianfusion.errors import UserError
from gaussianfusion.models.associators.rgpnet import DEPTH_SHARE
from gaussianfusion.models.branch import Branch, neighbours
from gaussianfusion.models.center_head import CenterNet3DHead, Tensors, velocity_loss
from gaussianfusion.models.painting import paint, painted_rectangles
from gaussianfusion.models.rotation import angle_loss, decode_angle
from gaussianfusion.models.structures import Association, Objects, Scene, Truth

_SOURCES = ("predictions", "labels", "noised_labels")


@MODELS.register_module()
class CenterFusionHead(CenterNet3DHead):
    """Secondary depth, rotation and velocity, from image features joined with the radar heatmap.

    Args:
        associator: The config of a `FrustumAssociator`.
        train_frustums: What frustums are built from in training: "predictions" at the labelled
            cells, as at test time; "labels", as in the thesis; or "noised_labels".
        depth_noise: The relative deviation of a noised label's depth.
        min_score: Weaker peaks paint nothing.
    """

    SECONDARY: ClassVar[tuple[str, ...]] = "depth", "rotation", "velocity"

    def __init__(
        self,
        associator: dict,
        metainfo: Metainfo,
        train_frustums: str = "predictions",
        depth_noise: float = 0.1,
        min_score: float = 0.05,
        **kwargs: Any,
    ) -> None:
        super().__init__(metainfo=metainfo, **kwargs)
        if train_frustums not in _SOURCES:
            raise UserError(f"train_frustums is {train_frustums!r}. Choose among {_SOURCES}.")
        self.train_frustums, self.depth_noise = train_frustums, depth_noise
        self.min_score = min_score
        self.associator = MODELS.build(associator, default_args=dict(metainfo=metainfo))
        joined = self.in_channels + len(self.associator.channels)
        self.secondary: dict[str, Branch] = nn.ModuleDict(  # type: ignore[assignment]
            {name: Branch(joined, self.hidden, 3, self.BRANCHES[name]) for name in self.SECONDARY}
        )

    def frustum_sources(self, proposals: Objects, truth: Truth | None) -> Objects:
        """The objects that look for echoes. No gradient passes through them."""
        found = proposals.detach()._replace(valid=proposals.scores > self.min_score)
        if truth is None or self.train_frustums == "predictions":
            return found
        labels = truth.objects
        if self.train_frustums == "noised_labels":
            noise = (torch.randn_like(labels.depths) * self.depth_noise).exp()
            labels = labels._replace(depths=labels.depths * noise)
        # A 2D-only label has no depth to build a frustum on.
        return labels._replace(valid=truth.has_3d)

    def refine(
        self,
        proposals: Objects,
        raw: Tensors,
        patches: Tensor,
        cells: Tensor,
        shape: torch.Size,
        scene: Scene,
        truth: Truth | None = None,
    ) -> tuple[Objects, Tensors]:
        sources = self.frustum_sources(proposals, truth)
        found = self.associator(sources, scene, truth)
        second = self.regress_again(patches, cells, shape, sources, found, scene)
        objects = proposals._replace(
            depths=self.decode_depth(second["depth"], scene),
            alphas=decode_angle(second["rotation"]),
            velocities=second["velocity"],
        )
        if truth is None:
            return objects, dict(radar_ranged=found.valid, frustums=found.frustums)
        if self.associator.thesis and "loss_rgp_depth" in found.losses:
            found.losses["loss_rgp_depth"] = self._map_loss(
                cells, shape, sources, found, scene, truth
            )
        return objects, dict(
            loss_fused_depth=self.depth_loss(objects.depths, truth),
            loss_fused_rotation=angle_loss(second["rotation"], truth.objects.alphas, truth.weights),
            loss_fused_velocity=velocity_loss(objects.velocities, truth),
            **found.losses,
        )

    def regress_again(
        self,
        patches: Tensor,
        cells: Tensor,
        shape: torch.Size,
        sources: Objects,
        found: Association,
        scene: Scene,
    ) -> Tensors:
        """The secondary branches' outputs (B, K, ...), from the patches and the radar heatmap."""
        around, inside = neighbours(cells, *shape)
        depths = found.values[..., :1] / self.magnification(scene)[..., None]
        values = torch.cat([depths, found.values[..., 1:]], -1)
        painted = self._paint(around.flatten(1, 2), cells, sources, values, found.valid)
        joined = torch.cat([patches, painted.view(*inside.shape, -1) * inside[..., None]], -1)
        return {name: branch.at(joined) for name, branch in self.secondary.items()}

    def _paint(
        self, queries: Tensor, cells: Tensor, sources: Objects, values: Tensor, valid: Tensor
    ) -> Tensor:
        epsilon, _ = self.associator.frustum.enlargement(sources.depths)
        rectangles = painted_rectangles(sources, 1 + epsilon)
        return paint(queries, cells, rectangles, values / self.associator.channels.scales, valid)

    def _map_loss(
        self,
        cells: Tensor,
        shape: torch.Size,
        sources: Objects,
        found: Association,
        scene: Scene,
        truth: Truth,
    ) -> Tensor:
        """The thesis's RGPNet term: L1 to the map that the labels' nearest echoes would paint."""
        labels = truth.objects._replace(valid=truth.has_3d)
        members = self.associator.gather(
            self.associator.frustums(labels, scene), labels.valid, scene
        )
        nearest = torch.where(members.mask, members.values[..., 0], 1e9).amin(-1, keepdim=True)
        everywhere = torch.cartesian_prod(
            *(torch.arange(n, device=cells.device) for n in shape[::-1])
        )
        everywhere = everywhere.expand(len(cells), -1, -1)
        wanted = self._paint(everywhere, cells, labels, nearest, members.mask.any(-1))
        painted = self._paint(everywhere, cells, sources, found.values, found.valid)
        return DEPTH_SHARE * (painted - wanted)[..., 0].abs().mean()
