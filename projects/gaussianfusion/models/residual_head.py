"""The second stage of the thesis's models: the fused depth itself, plus a bounded residual."""

import math
from typing import Any

import torch
import torch.nn.functional as F
from mmdet3d.registry import MODELS
from torch import Tensor

from gaussianfusion.models.branch import Branch
from gaussianfusion.models.center_head import Tensors, velocity_loss
from gaussianfusion.models.echo_check import EchoCheck, Verdict
from gaussianfusion.models.fusion_head import CenterFusionHead
from gaussianfusion.models.rotation import angle_loss, decode_angle
from gaussianfusion.models.structures import (
    Association,
    Objects,
    Scene,
    Truth,
    masked_mean,
    repeated,
)

_MAX_SPREAD = 0.5  # in log depth
_SPREAD_LOSS_WEIGHT, _DEPTH_LOSS_WEIGHT = 0.1, 0.3
_BOX_NOISE, _SIZE_NOISE = 0.05, 0.08  # deviations in training, as shares of the box and the size
_MAX_LOST_SHARE = 0.3  # of a training frame's echoes
_NOISE_FACTOR = (
    2.5  # the largest deviation of the noise in training, as a multiple of `depth_noise`
)
_FRAMES = 8  # A smaller batch is repeated with other noise, which costs no pass through the image.


@MODELS.register_module()
class ResidualFusionHead(CenterFusionHead):
    """Depth follows the associator's echo, or stays the camera's where that echo is doubtful.

    Rotation and velocity come from the radar heatmap, as in `CenterFusionHead`.

    Args:
        spreads_searched: The frustum's depth tolerance gains this many times the error that the
            camera expects of itself.
        depth_noise: What the camera's log depth errs by on new frames, beyond its error on the
            frames that it has learnt. It is added to the expected error, and in training to the
            frustum's depth.
    """

    SECONDARY = "rotation", "velocity"

    def __init__(
        self, spreads_searched: float = 2.5, depth_noise: float = 0.1, **kwargs: Any
    ) -> None:
        super().__init__(depth_noise=depth_noise, **kwargs)
        self.spreads_searched = spreads_searched
        self.spread = Branch(self.in_channels, self.hidden, 1, 1)
        self.spread.reset_output(-1)
        self.echo_check = EchoCheck()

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
        learnt_spreads = 0.01 + _MAX_SPREAD * self.spread.at(patches.detach())[..., 0].sigmoid()
        spreads = (learnt_spreads.detach() ** 2 + self.depth_noise**2).sqrt()
        sources = self.frustum_sources(proposals, truth)
        if truth is None:
            found, depths = self._associate(sources, spreads, scene, None)
        else:
            found, depths = self._learn_to_associate(sources, spreads, scene, truth)
        second = self.regress_again(patches, cells, shape, sources, found, scene)
        objects = proposals._replace(
            depths=torch.where(found.valid, depths, proposals.depths),
            alphas=decode_angle(second["rotation"]),
            velocities=second["velocity"],
        )
        if truth is None:
            return objects, dict(radar_ranged=found.valid, frustums=found.frustums)
        errors = (proposals.depths.detach() / truth.objects.depths).log().abs()
        likelihood = masked_mean(errors / learnt_spreads + learnt_spreads.log(), truth.weights)
        return objects, dict(
            loss_spread=_SPREAD_LOSS_WEIGHT * likelihood,
            loss_fused_rotation=angle_loss(second["rotation"], truth.objects.alphas, truth.weights),
            loss_fused_velocity=velocity_loss(objects.velocities, truth),
            **found.losses,
        )

    def _associate(
        self, sources: Objects, spreads: Tensor, scene: Scene, truth: Truth | None
    ) -> tuple[Association, Tensor]:
        """The association, valid only where its echo is trusted, and the centres' depths (B, K)."""
        frustums = self.associator.frustums(sources, scene)
        margins = self.spreads_searched * spreads * sources.depths
        frustums = frustums._replace(tolerance=frustums.tolerance + margins)
        members = self.associator.gather(frustums, sources.valid, scene)
        values, losses = self.associator.fuse(members, frustums, scene, truth)
        fused, has_echo = values[..., 0].detach(), members.mask.any(-1)
        verdict = self.echo_check(fused, members, frustums, sources, spreads, scene)
        if truth is not None:
            losses = dict(losses, **_verdict_losses(verdict, has_echo, sources, truth))
        trusted = has_echo & (verdict.trust > 0)
        found = Association(values.detach(), trusted, losses, frustums.footprints(scene))
        return found, verdict.depths

    def _learn_to_associate(
        self, sources: Objects, spreads: Tensor, scene: Scene, truth: Truth
    ) -> tuple[Association, Tensor]:
        """As `_associate`, from proposals as wrong as they will be on new frames."""
        frames = len(spreads)
        if self.training:
            times = math.ceil(_FRAMES / frames)
            sources, spreads, scene, truth = (
                repeated(batch, times) for batch in (sources, spreads, scene, truth)
            )
            sources, scene = _with_noise(sources, self.depth_noise), _with_lost_echoes(scene)
        found, depths = self._associate(sources, spreads, scene, truth)
        values, valid, losses, frustums = found
        return Association(values[:frames], valid[:frames], losses, frustums[:frames]), depths[
            :frames
        ]


def _with_noise(objects: Objects, depth_noise: float) -> Objects:
    # A mix of deviations gives the long tails that real errors have.
    deviations = torch.rand_like(objects.depths) * _NOISE_FACTOR * depth_noise
    moves = torch.randn_like(objects.boxes) * _BOX_NOISE * objects.box_sizes.repeat(1, 1, 2)
    return objects._replace(
        depths=objects.depths * (torch.randn_like(deviations) * deviations).exp(),
        boxes=objects.boxes + moves,
        sizes=objects.sizes * (torch.randn_like(objects.sizes) * _SIZE_NOISE).exp(),
    )


def _with_lost_echoes(scene: Scene) -> Scene:
    """A small set's echo patterns would otherwise be learnt by heart."""
    luck = torch.rand_like(scene.radar[..., 0])
    lost = luck < _MAX_LOST_SHARE * torch.rand_like(luck[:, :1])
    return scene._replace(radar_mask=scene.radar_mask & ~lost)


def _verdict_losses(verdict: Verdict, has_echo: Tensor, sources: Objects, truth: Truth) -> Tensors:
    scored, wanted = truth.weights * has_echo, truth.objects.depths
    gains = (sources.depths / wanted).log().abs() - (verdict.depths / wanted).log().abs()
    # Weighed by what is at stake, the choice has the least expected error.
    choice = F.binary_cross_entropy_with_logits(
        verdict.trust, (gains > 0).float(), reduction="none"
    )
    return dict(
        loss_fused_depth=-_DEPTH_LOSS_WEIGHT * masked_mean(verdict.log_likelihood(wanted), scored),
        loss_trust=masked_mean(gains.abs() * choice, scored),
    )
