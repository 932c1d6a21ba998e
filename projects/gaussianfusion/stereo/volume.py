"""The plane-sweep volume: its depths, filling it from the right image, and reading it at points.

A volume (B, C, D, h, w) spans the left image and the depths from edge to edge, whatever its size.
"""

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

_OUTSIDE = -9.0


class Cameras(NamedTuple):
    """A batch of pairs, whose images all have one size."""

    cam2img: Tensor  # (B, 3, 3), the left one's
    right_cam2img: Tensor
    left2right: Tensor  # (B, 4, 4)
    size: Tensor  # (2,), width and height


class Depths(NamedTuple):
    near: float = 24.0
    far: float = 248.0
    planes: int = 112
    logarithmic: bool = False  # with few planes, even steps would be far too coarse nearby

    def centres(self, count: int, like: Tensor) -> Tensor:
        """The metres (count,) in the middle of as many equal slices."""
        shares = (torch.arange(count, device=like.device) + 0.5) / count
        if self.logarithmic:
            return self.near * (self.far / self.near) ** shares
        return self.near + (self.far - self.near) * shares

    def coordinates(self, depths: Tensor) -> Tensor:
        """Metres to `grid_sample`'s coordinates, -1 at `near` and 1 at `far`."""
        if self.logarithmic:
            return (
                2 * (depths.clamp(min=0.1) / self.near).log() / math.log(self.far / self.near) - 1
            )
        return 2 * (depths - self.near) / (self.far - self.near) - 1


def _normalising(cameras: Cameras) -> Tensor:
    """(3, 3), from pixels to `grid_sample`'s coordinates."""
    matrix = torch.diag(F.pad(2 / cameras.size, (0, 1), value=1))
    matrix[:2, 2] = 1 / cameras.size - 1
    return matrix


def sweep(right: Tensor, cameras: Cameras, depths: Tensor) -> Tensor:
    """The right map (B, C, h, w) as the left camera sees it at each depth (D,): (B, C, D, h, w)."""
    (batch, _, height, width), normalising = right.shape, _normalising(cameras)
    identity = torch.eye(2, 3, device=right.device)[None]
    cells = F.pad(F.affine_grid(identity, [1, 1, height, width], False), (0, 1), value=1)
    projection = normalising @ cameras.right_cam2img @ cameras.left2right[:, :3]
    at_infinity = projection[..., :3] @ (normalising @ cameras.cam2img).inverse()
    rays = (cells.view(1, -1, 3) @ at_infinity.mT)[:, None]
    shifts = (projection[:, None, :, 3] / depths[:, None])[:, :, None]
    grid = (rays[..., :2] + shifts[..., :2]).div_(rays[..., 2:] + shifts[..., 2:])
    return F.grid_sample(right, grid, align_corners=False).view(
        batch, -1, len(depths), height, width
    )


@torch.no_grad()
def mismatch(images: Tensor, cameras: Cameras, depths: Tensor, shape: torch.Size) -> Tensor:
    """How unlike the left and the right images (2 B, 3, H, W) are by depth: (B, 1, D, *shape).

    It compares single pixels, so it knows from the first step what features need long to learn.
    """
    grey = F.avg_pool2d(images.mean(1, keepdim=True), (2, 1))
    detail = grey - F.avg_pool2d(grey, (1, 5), 1, (0, 2), count_include_pad=False)
    left, right = (10 * detail).tanh().chunk(2)
    errors = sweep(right, cameras, depths).sub_(left[:, :, None]).square_()
    costs = F.adaptive_avg_pool2d(errors[:, 0], (shape[0], shape[1]))
    mean = costs.mean(1, keepdim=True)
    return (3 * (costs - mean) / (mean + 0.003))[:, None]


def locate(points: Tensor, cameras: Cameras, depths: Depths) -> Tensor:
    """Camera points (B, ..., 3) to their coordinates (B, ..., 3) in the volume."""
    rays = points.flatten(1, -2) @ (_normalising(cameras) @ cameras.cam2img).mT
    pixels = torch.where(rays[..., 2:] > 0.1, rays[..., :2] / rays[..., 2:], _OUTSIDE)
    return torch.cat([pixels, depths.coordinates(rays[..., 2:])], -1).view_as(points)


def expected_depths(logits: Tensor, places: Tensor, depths: Depths) -> Tensor:
    """The depth map (B, n) at places (B, n, 2) in the volume, from its logits (B, 1, D, h, w).

    It equals upsampling them to the image's size and four times the depths, and reading that there.
    """
    columns = F.grid_sample(logits[:, 0], places[:, None], "bilinear", "border", False)[:, :, 0]
    fine = F.interpolate(columns.mT, scale_factor=4, mode="linear")
    return fine.softmax(-1) @ depths.centres(fine.shape[-1], fine)
