"""CenterNet's heatmap: its target, its loss and its peaks."""

import torch
import torch.nn.functional as F
from torch import Tensor

from gaussianfusion.models.structures import STRIDE, Objects, Truth

_OVERLAP = 0.7


def centre_cells(objects: Objects, height: int, width: int) -> Tensor:
    """The (column, row) cell (B, K, 2) of each 2D box's centre, on a map of this size."""
    column, row = (objects.box_centres / STRIDE).floor().long().unbind(-1)
    return torch.stack([column.clamp(0, width - 1), row.clamp(0, height - 1)], -1)


def peak_radius(sizes: Tensor) -> Tensor:
    """Box sizes (..., 2) in cells to the radii (...) of their peaks, in whole cells."""
    a, b = sizes.ceil().double().unbind(-1)
    o = _OVERLAP
    return (((o * (a + b)) ** 2 + 4 * o * (1 - o) * a * b).sqrt() - o * (a + b)).floor().float()


def heatmap_target(objects: Objects, shape: torch.Size) -> Tensor:
    """Gaussian peaks of height 1, merged by their maximum, on a map (B, classes, H, W)."""
    _, classes, height, width = shape
    cells = centre_cells(objects, height, width)
    radius = peak_radius(objects.box_sizes / STRIDE)[..., None]

    def profile(axis: int, length: int) -> Tensor:
        distance = torch.arange(length, device=cells.device) - cells[..., axis, None]
        bell = torch.exp(-0.5 * (distance * 6 / (2 * radius + 1)) ** 2)
        return bell * (distance.abs() <= radius) * objects.valid[..., None]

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


def focal_loss(logits: Tensor, truth: Truth) -> Tensor:
    """CenterNet's focal loss on logits (B, classes, H, W). Ignore regions are not background."""
    target = heatmap_target(truth.objects, logits.shape)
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
