"""The padded batches that pass between a model's parts.

B is frames, N echoes, K objects. Pixels are those of the network's input. Lengths are metres in
the camera frame. A cell is one position of the output map, `STRIDE` pixels wide.
"""

from typing import Any, NamedTuple

import torch
from torch import Tensor

STRIDE = 4
MAX_OBJECTS = 128
MAX_CANDIDATES = 512


class Scene(NamedTuple):
    """What a model knows besides the image."""

    radar: Tensor  # (B, N, C), starting with x, y, z
    radar_mask: Tensor  # (B, N), false for padding
    cam2img: Tensor  # (B, 3, 3)
    water_plane: Tensor  # (B, 4), zeros if unknown
    image_size: Tensor  # (B, 2), width and height without padding
    blobs: Tensor | None = None  # (B, M, `radar.blob_history.BLOB_COLUMNS`), of the last few turns

    @property
    def focal(self) -> Tensor:
        """(B, 1, 2): fx and fy."""
        return torch.stack([self.cam2img[:, 0, 0], self.cam2img[:, 1, 1]], -1)[:, None]

    @property
    def principal(self) -> Tensor:
        """(B, 1, 2): cx and cy."""
        return self.cam2img[:, None, :2, 2]

    def slopes(self, pixels: Tensor) -> Tensor:
        """Pixels (B, K, 2) to (x/z, y/z)."""
        return (pixels - self.principal) / self.focal

    def echoes(self, margin: float = 0.0) -> tuple[Tensor, Tensor, Tensor]:
        """Each echo's pixel (B, N, 2) and depth (B, N), and whether its column is in view.

        `margin` widens the view by that much x/z to each side.
        """
        depth = self.radar[..., 2].clamp(min=0.1)
        pixels = self.radar[..., :2] / depth[..., None] * self.focal + self.principal
        beyond = margin * self.focal[..., 0]
        inside = (pixels[..., 0] >= -beyond) & (pixels[..., 0] < self.image_size[:, :1] + beyond)
        return pixels, depth, self.radar_mask & (self.radar[..., 2] > 0.1) & inside


class Objects(NamedTuple):
    """Labels, proposals or detections."""

    valid: Tensor  # (B, K), false for padding
    labels: Tensor  # (B, K)
    scores: Tensor  # (B, K)
    boxes: Tensor  # (B, K, 4), x1 y1 x2 y2 in pixels
    centres: Tensor  # (B, K, 2), the projected 3D centre in pixels
    depths: Tensor  # (B, K)
    sizes: Tensor  # (B, K, 3), length, height, width
    alphas: Tensor  # (B, K), yaw less the bearing
    velocities: Tensor  # (B, K, 2), x and z in m/s

    @property
    def box_centres(self) -> Tensor:
        return (self.boxes[..., :2] + self.boxes[..., 2:]) / 2

    @property
    def box_sizes(self) -> Tensor:
        return self.boxes[..., 2:] - self.boxes[..., :2]

    def yaws(self, scene: Scene) -> Tensor:
        """(B, K), not wrapped."""
        return self.alphas + scene.slopes(self.centres)[..., 0].atan()

    def positions(self, scene: Scene) -> Tensor:
        """True centres (B, K, 3)."""
        depths = self.depths[..., None]
        return torch.cat([scene.slopes(self.centres) * depths, depths], -1)

    def detach(self) -> Objects:
        return Objects(*(field.detach() for field in self))


class Truth(NamedTuple):
    """Labels. Values that are unknown or padding are harmless placeholders, behind a mask."""

    objects: Objects
    has_3d: Tensor  # (B, K)
    has_velocity: Tensor  # (B, K)
    ignored: Tensor  # (B, I, 4), boxes in pixels; padding lies outside the image

    @property
    def weights(self) -> Tensor:
        """(B, K), of each label in the 3D losses: its confidence, or 0 if it has no 3D box."""
        return self.objects.scores * self.has_3d


class Association(NamedTuple):
    values: Tensor  # (B, K, C), depth and any other radar columns; finite even where not valid
    valid: Tensor  # (B, K), whether radar gave the depth
    losses: dict[str, Tensor]
    frustums: Tensor  # (B, K, 4), where it looked: least and most x/z, then least and most z


def take(values: Tensor, index: Tensor) -> Tensor:
    """Rows of `values` (B, N, ...) at `index` (B, ...), frame by frame."""
    batch, count = values.shape[:2]
    first = torch.arange(batch, device=index.device).view(-1, *[1] * (index.dim() - 1)) * count
    rows = values.flatten(0, 1).index_select(0, (index + first).flatten())
    return rows.view(*index.shape, *values.shape[2:])


def repeated(batch: Any, times: int) -> Any:
    """A tensor (B, ...), or named tuples of them, as (times B, ...)."""
    if batch is None:
        return None
    if isinstance(batch, Tensor):
        return torch.cat([batch] * times)
    return type(batch)(*(repeated(field, times) for field in batch))


def bounded_exp(x: Tensor) -> Tensor:
    """exp, finite for any output of an untrained or half-precision network."""
    return x.clamp(-12, 12).exp()


def masked_mean(values: Tensor, mask: Tensor) -> Tensor:
    """The mean of `values` (B, K, ...) by a `mask` (B, K) or weights; 0 if all of those are 0."""
    per_object = values.reshape(*mask.shape, -1).mean(-1)
    return torch.where(mask > 0, per_object * mask, 0).sum() / mask.sum().clamp(min=1)


def masked_max(features: Tensor, mask: Tensor) -> Tensor:
    """The maximum of (..., n, C) over the real points of `mask` (..., n); 0 with none."""
    pooled = torch.where(mask[..., None], features, -1e30).amax(-2)
    return pooled * mask.any(-1, keepdim=True)
