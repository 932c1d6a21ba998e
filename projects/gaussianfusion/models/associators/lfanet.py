"""CenterFusion++: a small network reads a top-view snapshot of each frustum."""

import math
from typing import Any

import torch
from mmdet3d.registry import MODELS
from torch import Tensor, nn

from gaussianfusion.models.associators.base import FrustumAssociator, Fused, Members
from gaussianfusion.models.frustum import Frustums
from gaussianfusion.models.structures import Objects, Scene, Truth, bounded_exp, masked_mean, take

SIDE = 32
_FIRST_DEPTH = 0.2  # of the radar's range


def snapshots(members: Members, frustums: Frustums, scene: Scene, values: Tensor) -> Tensor:
    """Top views (B, K, C, 32, 32) of the smallest square about each frustum. Rows grow with z.

    Each member stamps its `values` (B, K, n, C) on 3 x 3 pixels. Earlier slots lie on top.
    """
    left, right, near, far = frustums.footprints(scene)[..., None].unbind(-2)
    low, high = torch.minimum(left * near, left * far), torch.maximum(right * near, right * far)
    side = torch.maximum(high - low, far - near)
    z = members.values[..., 0]
    x = ((left + right) + members.points[..., 0] * (right - left)) / 2 * z
    taps = torch.arange(9, device=z.device)
    column = (((x - (low + high) / 2) / side + 0.5) * SIDE).floor().long()[..., None] + taps % 3 - 1
    row = (((z - (near + far) / 2) / side + 0.5) * SIDE).floor().long()[..., None] + taps // 3 - 1
    drawn = members.mask[..., None] & (column >= 0) & (column < SIDE) & (row >= 0) & (row < SIDE)
    count = z.shape[-1]
    slots = torch.where(drawn, torch.arange(count, device=z.device)[:, None], count).flatten(2)
    top = (
        slots.new_full((*z.shape[:2], SIDE * SIDE), count)
        .scatter_reduce(2, ((row * SIDE + column) * drawn).flatten(2), slots, "amin")
        .flatten(0, 1)
    )
    pixels = take(values.flatten(0, 1), top.clamp(max=count - 1)) * (top < count)[..., None]
    return pixels.view(*z.shape[:2], SIDE, SIDE, -1).permute(0, 1, 4, 2, 3)


@MODELS.register_module()
class LFANet(FrustumAssociator):
    """LFANet-IMG. Its frustum spans the bearings of the 3D box's footprint, not the 2D box.

    Args:
        features: The width of its layers.
        clamp: Keep the depth inside the frustum.
        within_frustum: Read and predict depth as a place in the frustum, and not in metres from
            the camera, which is too coarse to follow an echo. `thesis` turns this off.
    """

    nearest_first = True

    def __init__(
        self, features: int = 256, clamp: bool = False, within_frustum: bool = False, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.clamp, channels = clamp, len(self.channels)
        self.within_frustum = within_frustum and not self.thesis
        layers: list[nn.Module] = []
        for inputs, pool in ((channels, 2), (features, 4), (features, 4)):
            layers += [nn.Conv2d(inputs, features, 3, padding=1), nn.MaxPool2d(pool), nn.ReLU()]
        ending = nn.Linear(features, features), nn.ReLU(), nn.Linear(features, channels)
        self.net = nn.Sequential(*layers, nn.Flatten(), *ending)

    def frustums(self, proposals: Objects, scene: Scene) -> Frustums:
        frustums = self.frustum(proposals, scene)
        (x, _, z), yaws = proposals.positions(scene).unbind(-1), proposals.yaws(scene)
        along, across = proposals.sizes[..., 0] / 2, proposals.sizes[..., 2] / 2
        corners = [
            (
                (x + a * yaws.cos() + b * yaws.sin())
                / (z - a * yaws.sin() + b * yaws.cos()).clamp(min=0.1)
            )
            for a in (along, -along)
            for b in (across, -across)
        ]
        bearings = torch.stack(corners, -1).atan()
        first, last = bearings.amin(-1), bearings.amax(-1)
        middle, half = (first + last) / 2, (last - first) / 2 * frustums.widening
        left, right = ((middle + sign * half).clamp(-1.5, 1.5).tan() for sign in (-1, 1))
        focal = scene.focal[..., 0]
        return frustums._replace(
            column=scene.principal[..., 0] + focal * (left + right) / 2,
            half_width=(focal * (right - left) / 2).clamp(min=0.5),
        )

    def fuse(
        self, members: Members, frustums: Frustums, scene: Scene, truth: Truth | None
    ) -> Fused:
        if self.within_frustum:
            return self._fuse_within(members, frustums, scene, truth)
        scales = self.channels.scales
        pictures = snapshots(members, frustums, scene, members.values / scales)
        raw = self.net(pictures.flatten(0, 1)).view(*pictures.shape[:3])
        values = torch.cat([bounded_exp(raw[..., :1] + math.log(_FIRST_DEPTH)), raw[..., 1:]], -1)
        values, losses = values * scales, {}
        depths = values[..., 0]
        if truth is not None:
            wanted = truth.objects.depths
            error = depths - wanted if self.thesis else (depths / wanted).log()
            losses["loss_lfa"] = masked_mean(error.abs(), truth.weights * members.mask.any(-1))
        if self.clamp:
            held = depths.clamp(
                frustums.depth - frustums.tolerance, frustums.depth + frustums.tolerance
            )
            values = torch.cat([held[..., None], values[..., 1:]], -1)
        return values, losses

    def _fuse_within(
        self, members: Members, frustums: Frustums, scene: Scene, truth: Truth | None
    ) -> Fused:
        scales = self.channels.scales[1:]
        places = members.points[..., 1:] + 2  # from 1 to 3, so that an echo is never blank
        stamps = torch.cat([places, members.values[..., 1:] / scales], -1)
        pictures = snapshots(members, frustums, scene, stamps)
        raw = self.net(pictures.flatten(0, 1)).view(*pictures.shape[:3])
        depths = frustums.depth + raw[..., 0].tanh() * frustums.tolerance
        values = torch.cat([depths[..., None], raw[..., 1:] * scales], -1)
        if truth is None:
            return values, {}
        errors = (depths - truth.objects.depths).abs() / frustums.tolerance
        return values, dict(loss_lfa=masked_mean(errors, truth.weights * members.mask.any(-1)))
