"""CenterNet's heatmap: its target, its loss and its peaks."""

import torch
import torch.nn.functional as F
from torch import Tensor

from gaussianfusion.models.structures import STRIDE, Objects, Truth

_OVERLAP = 0.7
_SOFT_SPREAD = 1 / 6  # of a box's side: how unsure its centre is
_LEAST_SPREAD = 0.6  # cells, since a centre near a cell's edge is as much its neighbour's
_SHIFTS = 2.0, 8.0  # pixels, the least and the most reach of `near_centres`


def centre_cells(objects: Objects, height: int, width: int) -> Tensor:
    """The (column, row) cell (B, K, 2) of each 2D box's centre, on a map of this size."""
    column, row = (objects.box_centres / STRIDE).floor().long().unbind(-1)
    return torch.stack([column.clamp(0, width - 1), row.clamp(0, height - 1)], -1)


def near_centres(objects: Objects) -> Objects:
    """With each box moved at random, about as far as its peak may miss its centre."""
    reach = (_SOFT_SPREAD * objects.box_sizes).clamp(*_SHIFTS)
    shifts = (2 * torch.rand_like(reach) - 1) * reach
    return objects._replace(boxes=objects.boxes + shifts.repeat(1, 1, 2))


def peak_radius(sizes: Tensor) -> Tensor:
    """Box sizes (..., 2) in cells to the radii (...) of their peaks, in whole cells."""
    a, b = sizes.ceil().double().unbind(-1)
    o = _OVERLAP
    return (((o * (a + b)) ** 2 + 4 * o * (1 - o) * a * b).sqrt() - o * (a + b)).floor().float()


def _round_bell(objects: Objects, distances: Tensor) -> Tensor:
    radius = peak_radius(objects.box_sizes / STRIDE)[..., None]
    return torch.exp(-0.5 * (distances * 6 / (2 * radius + 1)) ** 2) * (distances.abs() <= radius)


def _soft_bell(objects: Objects, axis: int, steps: Tensor) -> Tensor:
    spread = (_SOFT_SPREAD * objects.box_sizes[..., axis, None] / STRIDE).clamp(min=_LEAST_SPREAD)
    deviations = (steps + 0.5 - objects.box_centres[..., axis, None] / STRIDE) / spread
    # Only the centre's own cell may reach 1, which marks a hit.
    return torch.exp(-0.5 * deviations**2).clamp(max=0.99) * (deviations.abs() < 3)


def heatmap_target(objects: Objects, shape: torch.Size, soft: bool = False) -> Tensor:
    """Gaussian peaks of height 1, merged by their maximum, on a map (B, classes, H, W).

    CenterNet's are round, and a small boat's is a single cell. `soft` ones have their box's shape.
    """
    _, classes, height, width = shape
    cells = centre_cells(objects, height, width)

    def profile(axis: int, length: int) -> Tensor:
        steps = torch.arange(length, device=cells.device)
        from_cell = steps - cells[..., axis, None]
        bell = _soft_bell(objects, axis, steps) if soft else _round_bell(objects, from_cell)
        return torch.where(from_cell == 0, 1, bell) * objects.valid[..., None]

    peaks = profile(1, height)[..., None] * profile(0, width)[..., None, :]
    if classes == 1:
        return peaks.amax(1, keepdim=True)
    index = objects.labels[..., None, None].expand_as(peaks)
    return peaks.new_zeros(shape).scatter_reduce(1, index, peaks, "amax")


def covered_cells(boxes: Tensor, height: int, width: int) -> Tensor:
    """Which cells (B, 1, H, W) touch any of the boxes (B, I, 4) in pixels."""
    cells = (boxes / STRIDE).floor()

    def span(axis: int, length: int) -> Tensor:
        steps = torch.arange(length, device=boxes.device)
        return ((steps >= cells[..., axis, None]) & (steps <= cells[..., axis + 2, None])).float()

    return (span(1, height).transpose(1, 2) @ span(0, width) > 0)[:, None]


def focal_loss(logits: Tensor, truth: Truth, soft: bool = False) -> Tensor:
    """CenterNet's focal loss on logits (B, classes, H, W). Ignore regions are not background."""
    target = heatmap_target(truth.objects, logits.shape, soft)
    chance = logits.sigmoid()
    # Log-sigmoids keep a gradient on a badly missed object, where a clamped sigmoid has none.
    hit = (1 - chance) ** 2 * F.logsigmoid(logits)
    miss = (1 - target) ** 4 * chance**2 * F.logsigmoid(-logits)
    miss = miss * ~(covered_cells(truth.ignored, *logits.shape[2:]) & (target == 0))
    return -torch.where(target == 1, hit, miss).sum() / truth.objects.valid.sum().clamp(min=1)


def find_peaks(logits: Tensor, count: int) -> tuple[Tensor, Tensor, Tensor]:
    """The best local maxima of (B, classes, H, W): scores and labels (B, K), cells (B, K, 2).

    Where there are fewer than `count`, the rest score 0.
    """
    height, width = logits.shape[2:]
    peaks = logits.sigmoid() * (logits == F.max_pool2d(logits, 3, 1, 1))
    scores, index = peaks.flatten(1).topk(min(count, peaks[0].numel()))
    rows = index // width
    labels = rows // height
    return scores, labels, torch.stack([index - rows * width, rows - labels * height], -1)
