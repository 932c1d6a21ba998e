"""Where to look for an object's echoes: frustums, their growth, and radar pillars."""

from typing import NamedTuple

import torch
from mmdet3d.registry import TASK_UTILS
from torch import Tensor

from gaussianfusion.models.structures import STRIDE, Objects, Scene


class Frustums(NamedTuple):
    """A widened 2D box and an interval of depth about each proposal. All fields are (B, K)."""

    column: Tensor  # of the box's centre, in pixels
    half_width: Tensor  # pixels
    top: Tensor  # pixels
    bottom: Tensor  # pixels
    depth: Tensor  # metres
    tolerance: Tensor  # metres to each side of `depth`
    widening: Tensor  # the factor 1 + epsilon that `half_width` includes

    def footprints(self, scene: Scene) -> Tensor:
        """(B, K, 4) as in `Association.frustums`."""
        sides = torch.stack([self.column - self.half_width, self.column + self.half_width], -1)
        slopes = (sides - scene.principal[..., :1]) / scene.focal[..., :1]
        ends = torch.stack([self.depth - self.tolerance, self.depth + self.tolerance], -1)
        return torch.cat([slopes, ends.clamp(min=0)], -1)

    def normalise(self, columns: Tensor, depths: Tensor) -> Tensor:
        """Columns and depths (B, K, n) to (B, K, n, 2), where the frustum spans -1 to 1."""
        across = (columns - self.column[..., None]) / self.half_width[..., None]
        return torch.stack(
            [across, (depths - self.depth[..., None]) / self.tolerance[..., None]], -1
        )


@TASK_UTILS.register_module()
class StaticFrustum:
    """Frustums enlarged by constants.

    Args:
        epsilon: The box is 1 + epsilon times as wide.
        delta: The depth tolerance is 1 + delta times the object's half extent in depth.
        kappa: The tolerance gains this fraction of the depth. The thesis has none.
    """

    def __init__(self, epsilon: float = 0.0, delta: float = 0.0, kappa: float = 0.0) -> None:
        self.epsilon, self.delta, self.kappa = epsilon, delta, kappa

    def enlargement(self, depths: Tensor) -> tuple[Tensor, Tensor]:
        """Epsilon and delta at depths in metres."""
        return torch.full_like(depths, self.epsilon), torch.full_like(depths, self.delta)

    def __call__(self, objects: Objects, scene: Scene) -> Frustums:
        epsilon, delta = self.enlargement(objects.depths)
        yaws, (length, _, width) = objects.yaws(scene), objects.sizes.unbind(-1)
        half_extent = (length * yaws.sin().abs() + width * yaws.cos().abs()) / 2
        return Frustums(
            column=objects.box_centres[..., 0],
            half_width=(objects.box_sizes[..., 0] * (1 + epsilon) / 2).clamp(min=0.5),
            top=objects.boxes[..., 1],
            bottom=objects.boxes[..., 3],
            depth=objects.depths,
            tolerance=(half_extent * (1 + delta) + self.kappa * objects.depths).clamp(min=0.01),
            widening=1 + epsilon,
        )


@TASK_UTILS.register_module()
class DynamicFrustum(StaticFrustum):
    """Frustums that grow with depth z: both constants gain k z^2, and epsilon stops at `cap`.

    `k_depth` gives delta its own rate.
    """

    def __init__(
        self,
        epsilon: float = 0.5,
        delta: float = 1.0,
        kappa: float = 0.0,
        k: float = 5e-6,
        k_depth: float | None = None,
        cap: float | None = 2.0,
    ) -> None:
        super().__init__(epsilon, delta, kappa)
        self.k, self.k_depth, self.cap = k, k if k_depth is None else k_depth, cap

    def enlargement(self, depths: Tensor) -> tuple[Tensor, Tensor]:
        epsilon = self.epsilon + self.k * depths**2
        capped = epsilon if self.cap is None else epsilon.clamp(max=self.cap)
        return capped, self.delta + self.k_depth * depths**2


@TASK_UTILS.register_module()
class RadarPillar:
    """The upright box that stands on each echo, in metres.

    With no `height` only columns are tested, which suits a radar without elevation.
    """

    def __init__(self, width: float = 0.2, height: float | None = None) -> None:
        self.width, self.height = width, height

    def members(self, frustums: Frustums, scene: Scene) -> Tensor:
        """Which echoes (B, K, N) lie in each frustum, its box rounded outward to whole cells."""
        pixels, depths, usable = scene.echoes()

        def meets(low: Tensor, high: Tensor, box_low: Tensor, box_high: Tensor) -> Tensor:
            first, last = (low / STRIDE).floor()[:, None], (high / STRIDE).floor()[:, None]
            starts, ends = (box_low / STRIDE).floor(), (box_high / STRIDE).ceil()
            return (last >= starts[..., None]) & (first <= ends[..., None])

        (column, row), half = pixels.unbind(-1), scene.focal[..., 0] * self.width / 2 / depths
        left, right = frustums.column - frustums.half_width, frustums.column + frustums.half_width
        inside = usable[:, None] & meets(column - half, column + half, left, right)
        if self.height is not None:
            top = row - scene.focal[..., 1] * self.height / depths
            inside = inside & meets(top, row, frustums.top, frustums.bottom)
        gap = (depths[:, None] - frustums.depth[..., None]).abs()
        return inside & (gap < frustums.tolerance[..., None])
