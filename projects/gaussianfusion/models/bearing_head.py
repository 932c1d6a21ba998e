"""The head of `gfpp_bearing`: the camera proposes, an echo ranges, the range sets the scale."""

from typing import Any, ClassVar

import torch
from mmdet3d.registry import MODELS
from torch import Tensor, nn

from gaussianfusion.io.schema import Metainfo
from gaussianfusion.models.center_head import CenterNet3DHead, Tensors, velocity_loss
from gaussianfusion.models.rotation import angle_loss, decode_angle
from gaussianfusion.models.structures import Objects, Scene, Truth, bounded_exp, masked_mean

_LOOK = 32


@MODELS.register_module()
class BearingHead(CenterNet3DHead):
    """Depth comes straight from the associator. Size, yaw and velocity are then refined.

    Args:
        associator: The config of a `BearingAssociator`.
        depth_noise: In training, the camera's log depth is spoilt by this deviation plus its own
            uncertainty, since it errs far more on new frames than on those it has learnt.
        box_noise: Likewise for the 2D box and the 3D size, as a fraction of each.
    """

    BRANCHES: ClassVar[dict[str, int]] = dict(CenterNet3DHead.BRANCHES, spread=1, look=_LOOK)

    def __init__(
        self,
        associator: dict,
        metainfo: Metainfo,
        depth_noise: float = 0.2,
        box_noise: float = 0.06,
        **kwargs: Any,
    ) -> None:
        super().__init__(metainfo=metainfo, **kwargs)
        self.depth_noise, self.box_noise = depth_noise, box_noise
        self.associator = MODELS.build(associator, default_args=dict(metainfo=metainfo))
        self.shape = nn.Sequential(
            nn.Linear(_LOOK + self.associator.width + 2, self.hidden),
            nn.SiLU(),
            nn.Linear(self.hidden, 3 + 8 + 2),
        )

    def _spoilt(self, objects: Objects, spread: Tensor) -> Objects:
        # A mix of deviations gives the long tails that real errors have.
        deviation = (
            (self.depth_noise + spread * (self.depth_noise > 0)) * 2 * torch.rand_like(spread)
        )
        jitter = (
            torch.randn_like(objects.boxes) * self.box_noise * objects.box_sizes.repeat(1, 1, 2)
        )
        depths = objects.depths * (torch.randn_like(spread) * deviation).exp()
        sizes = objects.sizes * (torch.randn_like(objects.sizes) * self.box_noise).exp()
        return objects._replace(depths=depths, boxes=objects.boxes + jitter, sizes=sizes)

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
        spread = 0.01 + 0.5 * (raw["spread"][..., 0] - 1).sigmoid()
        sources = proposals.detach()
        if self.training:
            sources = self._spoilt(sources, spread.detach())
        found = self.associator(sources, scene, spread.detach(), truth)

        angles = sources.box_sizes.clamp(min=1) / scene.focal
        implied = angles * found.depths.detach()[..., None]
        evidence = torch.cat([raw["look"], found.echo, implied.log() - 1], -1)
        size, rotation, velocity = self.shape(evidence).split([3, 8, 2], -1)
        rotation, velocity = raw["rotation"] + rotation, raw["velocity"] + velocity
        sizes = bounded_exp(size) * implied[..., 1:] * self.median_size / self.median_size[1]
        objects = proposals._replace(
            depths=found.depths, sizes=sizes, alphas=decode_angle(rotation), velocities=velocity
        )
        if truth is None:
            deviations = found.deviations(objects, scene)
            return objects, dict(radar_ranged=found.valid, range_deviations=deviations)
        labels = truth.objects
        error = (proposals.depths.detach() / labels.depths).log().abs()
        return objects, dict(
            loss_spread=masked_mean(error / spread + spread.log(), truth.has_3d) / 10,
            loss_fused_size=masked_mean((sizes / labels.sizes).log().abs(), truth.has_3d),
            loss_fused_rotation=angle_loss(rotation, labels.alphas, truth.has_3d),
            loss_fused_velocity=velocity_loss(velocity, truth),
            **found.losses,
        )
