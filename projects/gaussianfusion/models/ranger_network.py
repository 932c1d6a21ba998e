"""The network of `Ranger`: an associator that needs only boxes, and heads for the rest."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from gaussianfusion.models.associators.bearing import Ranging
from gaussianfusion.models.associators.ranger_associator import RangerAssociator
from gaussianfusion.models.associators.scorer import small_net
from gaussianfusion.models.motion_head import MotionHead
from gaussianfusion.models.structures import Objects, Scene, Truth, bounded_exp, masked_mean
from gaussianfusion.radar.deskew import COLUMNS

BINS = 192
"""Enough for heights from 0.6 to 66 m, about a guess of 6 m."""
_USUAL_SHAPE = 3.0, 1.0, 1.0  # length, height and width, in heights
_SHAPE_WIDTH = 64
_SHAPE_AXIS_WEIGHT = 0.4  # beside the axis that the motion head finds, which is at most 1 long
_AGREEMENT = 0.1  # of the depth, within which the probability counts as confidence


class Shapes(NamedTuple):
    sizes: Tensor  # (B, K, 3), length, height and width in metres
    axes: Tensor  # (B, K, 2), the cosine and the sine of twice the yaw less the bearing
    centres: Tensor  # (B, K, 2), the projected 3D centre in pixels


def guessed_objects(boxes: Tensor, scores: Tensor, depths: Tensor, scene: Scene) -> Objects:
    """Proposals from no more than their boxes (B, K, 4), scores and guessed depths (B, K)."""
    centres = (boxes[..., :2] + boxes[..., 2:]) / 2
    heights = (boxes[..., 3] - boxes[..., 1]).clamp(min=1) / scene.focal[..., 1] * depths
    sizes = torch.stack([heights * share for share in _USUAL_SHAPE], -1)
    zeros = torch.zeros_like(depths)
    return Objects(
        scores > 0, zeros.long(), scores, boxes, centres, depths, sizes, zeros, 0 * centres
    )


class RangerNetwork(nn.Module):
    def __init__(self, **parts: Any) -> None:
        super().__init__()
        metainfo: Any = dict(radar_columns=COLUMNS)
        self.associator = RangerAssociator(metainfo, pretrained=False, bins=BINS, **parts)
        self.shape = nn.Sequential(
            nn.Linear(self.associator.width + 7, _SHAPE_WIDTH),
            nn.SiLU(),
            small_net(_SHAPE_WIDTH, _SHAPE_WIDTH, 3 + 2 + 2),
        )
        self.motion = MotionHead()

    def _shapes(self, objects: Objects, scene: Scene, found: Ranging) -> Shapes:
        pixels = objects.box_sizes.clamp(min=1)
        angles = pixels / scene.focal
        implied = angles * found.depths.detach()[..., None]
        # How near a side of the picture is, in the box's own width. A box may be cut off there.
        gaps = objects.boxes[..., 0], scene.image_size[:, :1] - objects.boxes[..., 2]
        cut = (-10 * torch.stack(gaps, -1).clamp(min=0) / pixels[..., :1]).exp()
        slope = scene.slopes(objects.box_centres)[..., :1]
        evidence = [found.echo, implied.log() - 1, angles.log() + 3, cut, slope]
        size, axes, offsets = self.shape(torch.cat(evidence, -1)).split([3, 2, 2], -1)
        usual = torch.stack([implied[..., 1] * share for share in _USUAL_SHAPE], -1)
        return Shapes(usual * bounded_exp(size), axes, objects.box_centres + offsets * pixels)

    def losses(
        self, objects: Objects, scene: Scene, spread: Tensor, truth: Truth
    ) -> dict[str, Tensor]:
        found = self.associator(objects, scene, spread, truth)
        shapes, labels = self._shapes(objects, scene, found), truth.objects
        # The shape at a wrong range is not worth learning.
        right = truth.has_3d & ((found.depths / labels.depths - 1).abs() < _AGREEMENT)
        axes = torch.stack([(2 * labels.alphas).cos(), (2 * labels.alphas).sin()], -1)
        long = labels.sizes[..., 0] > 1.5 * labels.sizes[..., 2]
        offsets = (shapes.centres - labels.centres) / objects.box_sizes.clamp(min=1)
        return dict(
            found.losses,
            loss_size=masked_mean((shapes.sizes / labels.sizes).log().abs(), right),
            loss_axis=masked_mean((shapes.axes - axes).abs(), right & long),
            loss_centre=masked_mean(offsets.abs(), right),
        )

    def forward(
        self,
        boxes: Tensor,
        scores: Tensor,
        depths: Tensor,
        spreads: Tensor,
        radar: Tensor,
        radar_mask: Tensor,
        cam2img: Tensor,
        water_plane: Tensor,
        image_size: Tensor,
        blobs: Tensor,
    ) -> dict[str, Tensor]:
        """`inference.ranger` describes the inputs and the outputs."""
        scene = Scene(radar, radar_mask, cam2img, water_plane, image_size, blobs)
        objects = guessed_objects(boxes, scores, depths, scene)
        found = self.associator(objects, scene, spreads)
        shapes = self._shapes(objects, scene, found)
        alphas = torch.atan2(shapes.axes[..., 1], shapes.axes[..., 0] + 1e-9) / 2
        ranged = objects._replace(depths=found.depths, centres=shapes.centres, alphas=alphas)
        motion = self.motion(ranged, scene)
        ranged = ranged._replace(alphas=motion.alphas(ranged, scene, _SHAPE_AXIS_WEIGHT))
        near = _AGREEMENT * found.depths[..., None]
        return dict(
            ranged_depths=found.depths,
            deviations=found.deviations(objects, scene),
            confidences=found.mixture.mass_within(found.depths, near)[..., 0],
            by_radar=found.valid,
            sizes=shapes.sizes,
            yaws=ranged.yaws(scene),
            velocities=motion.velocities,
            has_velocity=motion.known & found.valid,
            slopes=scene.slopes(shapes.centres),
            chances=found.mixture.log_weights.exp(),
            faces=found.faces,
            centres=found.mixture.depths[..., 1:],
        )
