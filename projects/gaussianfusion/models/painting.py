"""CenterFusion's radar heatmap, evaluated only at the cells that a head reads."""

import torch
from torch import Tensor

from gaussianfusion.models.structures import STRIDE, Objects, take

_FRACTION = 0.3


def painted_rectangles(objects: Objects, widening: Tensor) -> Tensor:
    """The first and last cells (B, K, 4) that each object paints, as x1 y1 x2 y2."""
    scale = torch.stack([widening, torch.ones_like(widening)], -1)
    half = objects.box_sizes * scale * (_FRACTION / 2)
    return (
        torch.cat([objects.box_centres - half, objects.box_centres + half], -1) / STRIDE
    ).floor()


def paint(
    queries: Tensor, cells: Tensor, rectangles: Tensor, values: Tensor, valid: Tensor
) -> Tensor:
    """The radar heatmap (B, Q, C) at the cells `queries` (B, Q, 2).

    Where rectangles overlap the nearer object wins, but each object keeps its own centre cell.

    Args:
        cells: (B, K, 2), each object's centre cell.
        rectangles: (B, K, 4) from `painted_rectangles`.
        values: (B, K, C), starting with a channel that grows with depth.
        valid: (B, K), which objects paint.
    """
    x, y = queries[:, :, None].unbind(-1)
    x1, y1, x2, y2 = rectangles[:, None].unbind(-1)
    owns = (x == cells[:, None, :, 0]) & (y == cells[:, None, :, 1]) & valid[:, None]
    covers = (x >= x1) & (x <= x2) & (y >= y1) & (y <= y2) & valid[:, None]
    claims = owns | (covers & ~owns.any(-1, keepdim=True))
    winner = torch.where(claims, values[:, None, :, 0], torch.inf).argmin(-1)
    return take(values, winner) * claims.any(-1, keepdim=True)
