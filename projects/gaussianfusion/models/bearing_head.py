"""The head of `gfpp_bearing`: the camera proposes, an echo ranges, the range sets the scale."""

import math
from typing import Any

import torch
from mmdet3d.registry import MODELS
from torch import Tensor, nn

from gaussianfusion.datasets.schema import Metainfo
from gaussianfusion.models.associators.ranger_associator import shipped_weights
from gaussianfusion.models.branch import Branch
from gaussianfusion.models.center_head import CenterNet3DHead, Tensors, velocity_loss
from gaussianfusion.models.motion_head import MotionHead
from gaussianfusion.models.rotation import angle_loss, decode_angle
from gaussianfusion.models.structures import (
    Objects,
    Scene,
    Truth,
    bounded_exp,
    masked_mean,
    repeated,
)

_LOOK = 32
_FRAMES = 8  # A smaller batch is repeated with other errors, which costs no pass through the image.
# How a box's edges move as it grows about the horizon: its foot more than its top.
_GROWTH = -0.35, -0.35, 0.35, 0.65
# The share of the camera's error in depth that is an error in its box's size. It was 0.2 on
# simulated val and 0.5 on Astyx val.
_BOX_SHARE = 0.3
_CAMERA_AXIS_WEIGHT = 0.2  # beside the axis that the blobs give, which is at most 1 long
_BOX_TAIL = 0.6  # the deviation between boxes of the logarithm of their noise


@MODELS.register_module()
class BearingHead(CenterNet3DHead):
    """Depth comes straight from the associator. Box, size, yaw and velocity are then refined.

    No gradient of this stage reaches the image features, so its peaks are the camera's alone.

    Args:
        associator: The config of a `BearingAssociator`.
        depth_noise: In training, the camera's log depth gets noise of this deviation, since it errs
            far more on new frames than on those it has learnt.
        box_noise: Likewise for each edge of the 2D box, as a fraction of the box.
        motion: Take velocity and yaw from the ranger's `MotionHead`, in frames with whole turns.
        least_rival_score: Weaker peaks neither hide other objects nor compete for their echoes.
    """

    growth: Tensor

    def __init__(
        self,
        associator: dict,
        metainfo: Metainfo,
        depth_noise: float = 0.15,
        box_noise: float = 0.05,
        motion: bool = False,
        least_rival_score: float = 0.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(metainfo=metainfo, **kwargs)
        self.depth_noise, self.box_noise = depth_noise, box_noise
        self.min_score = least_rival_score
        self.register_buffer("growth", torch.tensor(_GROWTH), persistent=False)
        self.look = Branch(self.in_channels, self.hidden, 1, 1 + _LOOK)
        self.associator = MODELS.build(associator, default_args=dict(metainfo=metainfo))
        self.shape = nn.Sequential(
            nn.Linear(_LOOK + self.associator.width + 2, self.hidden),
            nn.SiLU(),
            nn.Linear(self.hidden, 3 + 8 + 2),
        )
        self.motion = None
        if motion:
            self.motion = MotionHead()
            self.motion.load_state_dict(shipped_weights("motion"))
            # A few labels, and those often lifted, would only spoil what it has learnt.
            self.motion.requires_grad_(False)

    def _growing(self, log_factors: Tensor) -> Tensor:
        """How the edges (B, K, 4) of boxes move, in their own sizes, as they grow by (B, K)."""
        return (log_factors[..., None].exp() - 1) * self.growth

    def _with_noise(self, objects: Objects) -> Objects:
        # A mix of deviations gives the long tails that real errors have.
        both = objects.depths.expand(2, -1, -1)
        alone, shared = torch.randn_like(both) * torch.rand_like(both) * 2 * self.depth_noise
        # A box that is too small also looks too far and stands too high. Were those errors drawn
        # apart, the three would pass for three independent measurements, and outvote a plain echo.
        # A few boxes are far worse than the rest, as those of half-hidden objects are.
        roughness = (_BOX_TAIL * torch.randn_like(alone) - _BOX_TAIL**2 / 2).exp()[..., None]
        moves = (
            self._growing(-shared) + torch.randn_like(objects.boxes) * roughness * self.box_noise
        )
        return objects._replace(
            depths=objects.depths * (alone + shared).exp(),
            boxes=objects.boxes + moves * objects.box_sizes.repeat(1, 1, 2),
            sizes=objects.sizes * (torch.randn_like(objects.sizes) * self.depth_noise / 2).exp(),
        )

    def _with_motion(self, objects: Objects, scene: Scene, by_radar: Tensor) -> Objects:
        if self.motion is None:
            return objects
        motion = self.motion(objects, scene)
        alphas = motion.alphas(objects, scene, _CAMERA_AXIS_WEIGHT)
        return objects._replace(
            alphas=torch.where(by_radar, alphas, objects.alphas),
            velocities=torch.where(motion.known[..., None], motion.velocities, objects.velocities),
        )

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
        look = self.look.at(patches.detach())
        first = torch.cat([raw["rotation"], raw["velocity"]], -1).detach()
        sources = proposals = proposals.detach()
        if truth is not None and self.training:
            times = math.ceil(_FRAMES / len(look))
            look, first = repeated(look, times), repeated(first, times)
            scene, truth = repeated(scene, times), repeated(truth, times)
            proposals = repeated(proposals, times)
            sources = self._with_noise(proposals)
        sources = sources._replace(scores=sources.scores * (sources.scores >= self.min_score))
        spread = 0.01 + 0.5 * (look[..., 0] - 1).sigmoid()
        found = self.associator(sources, scene, spread.detach(), truth)

        angles = sources.box_sizes.clamp(min=1) / scene.focal
        implied = angles * found.depths.detach()[..., None]
        evidence = torch.cat([look[..., 1:], found.echo, implied.log() - 1], -1)
        size, change = self.shape(evidence).split([3, 8 + 2], -1)
        rotation, velocity = (first + change).split([8, 2], -1)
        sizes = bounded_exp(size) * implied[..., 1:] * self.median_size / self.median_size[1]
        objects = proposals._replace(
            depths=found.depths, sizes=sizes, alphas=decode_angle(rotation), velocities=velocity
        )
        if truth is None:
            objects = self._with_motion(objects, scene, found.valid)
            # What radar finds nearer than the camera thought is also larger than its box.
            nearer = (proposals.depths / found.depths).log().clamp(-0.5, 0.5) * found.valid
            moves = self._growing(_BOX_SHARE * nearer) * objects.box_sizes.repeat(1, 1, 2)
            objects = objects._replace(boxes=objects.boxes + moves)
            deviations = found.deviations(objects, scene)
            return objects, dict(radar_ranged=found.valid, range_deviations=deviations)
        labels = truth.objects
        error = (proposals.depths / labels.depths).log().abs()
        return objects, dict(
            loss_spread=masked_mean(error / spread + spread.log(), truth.weights) / 10,
            loss_fused_size=masked_mean((sizes / labels.sizes).log().abs(), truth.weights),
            loss_fused_rotation=angle_loss(rotation, labels.alphas, truth.weights),
            loss_fused_velocity=velocity_loss(velocity, truth),
            **found.losses,
        )
