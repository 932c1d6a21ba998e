"""Modulated deformable convolution (DCNv2) as a matrix product and one table look-up."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn


class _TableGradient(torch.autograd.Function):
    """Passes the bags' sums on, and gives their table its gradient.

    That is a look-up too, with rows and bags exchanged: on a CPU it is several times as fast as
    `embedding_bag`'s own backward pass.
    """

    @staticmethod
    def forward(ctx: Any, sums: Tensor, table: Tensor, index: Tensor, shares: Tensor) -> Tensor:
        ctx.save_for_backward(index, shares)
        ctx.rows = len(table)
        return sums.view_as(sums)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:  # type: ignore[override]
        index, shares = ctx.saved_tensors
        order, counts = (
            index.flatten().argsort(stable=True),
            index.flatten().bincount(minlength=ctx.rows),
        )
        bags, starts, gradient = (
            order // index.shape[1],
            counts.cumsum(0) - counts,
            gradient.contiguous(),
        )
        weights = shares.flatten().index_select(0, order)
        of_table = F.embedding_bag(bags, gradient, starts, mode="sum", per_sample_weights=weights)
        return gradient, of_table, None, None


def _weighted_sums(table: Tensor, index: Tensor, shares: Tensor) -> Tensor:
    """Sums (n, C) of a table's rows `index` (n, k), each times its share (n, k)."""
    if not (table.requires_grad and table.is_cpu):
        return F.embedding_bag(index, table, mode="sum", per_sample_weights=shares)
    return _TableGradient.apply(
        _weighted_sums(table.detach(), index, shares), table, index, shares.detach()
    )


def deform_conv3x3(x: Tensor, offset: Tensor, mask: Tensor, weight: Tensor) -> Tensor:
    """Equals `torchvision.ops.deform_conv2d` at stride 1 and padding 1, without a bias.

    Sampling is linear, so each tap's weights can be applied first, to every pixel. An output
    pixel is then a weighted sum of 36 rows of that table: 9 taps by 4 bilinear neighbours. This
    is one `embedding_bag`, and it reads rows as wide as the output, which is never the wider.

    Args:
        x: (B, C, H, W).
        offset: (B, 18, H, W), the row and column shift of each tap, in pixels.
        mask: (B, 9, H, W).
        weight: (O, C, 3, 3).

    Returns:
        (B, O, H, W), with channels last in memory.
    """
    batch, channels, height, width = x.shape
    # A border of zeros, with positions clamped onto it, stands for everything outside.
    pixels = F.pad(x.permute(0, 2, 3, 1), (0, 0, 1, 2, 1, 2))
    table = (pixels @ weight.permute(1, 2, 3, 0).reshape(channels, -1)).view(-1, len(weight))

    def steps(count: int) -> Tensor:
        return torch.arange(count, device=x.device, dtype=torch.int32)

    # Positions need float32: half precision has steps of a quarter pixel at column 256.
    offset, taps = offset.permute(0, 2, 3, 1).float(), steps(9)
    row = (offset[..., 0::2] + (steps(height)[:, None, None] + taps // 3)).clamp(0, height + 1)
    column = (offset[..., 1::2] + (steps(width)[:, None] + taps % 3)).clamp(0, width + 1)
    # A diverged network must give a NaN loss, not an index out of range.
    top, left = row.detach().nan_to_num().int(), column.detach().nan_to_num().int()
    pitch = 9 * (width + 3)
    first = top * pitch + left * 9 + (steps(batch).view(-1, 1, 1, 1) * (height + 3) * pitch + taps)
    index = torch.cat([first, first + 9, first + pitch, first + (pitch + 9)], -1)

    mask, across = mask.permute(0, 2, 3, 1).float(), column - left
    lower = mask * (row - top)
    upper = mask - lower
    upper_right, lower_right = upper * across, lower * across
    shares = torch.cat([upper - upper_right, upper_right, lower - lower_right, lower_right], -1)
    out = _weighted_sums(table, index.view(-1, 36), shares.view(-1, 36).to(table))
    return out.view(batch, height, width, -1).permute(0, 3, 1, 2)


def sampled_conv3x3(x: Tensor, offset: Tensor, mask: Tensor, weight: Tensor) -> Tensor:
    """The same with `grid_sample`, for ONNX, where `embedding_bag` becomes a very slow loop."""
    batch, channels, height, width = x.shape
    taps = torch.arange(9, device=x.device)[:, None, None]
    rows = offset[:, 0::2] + (torch.arange(height, device=x.device)[:, None] + (taps // 3 - 0.5))
    columns = offset[:, 1::2] + (torch.arange(width, device=x.device) + (taps % 3 - 0.5))
    grid = torch.stack([columns / width, rows / height], -1).flatten(0, 1) * 2 - 1
    # As a convolution, ONNX Runtime would spend a tenth of a frame reordering this table.
    table = weight.permute(2, 3, 0, 1).reshape(-1, channels) @ x.flatten(2)
    sampled = F.grid_sample(table.reshape(batch * 9, -1, height, width), grid, align_corners=False)
    return (sampled.unflatten(0, (batch, 9)) * mask[:, :, None]).sum(1)


class DeformableConv(nn.Conv2d):
    """A 3 x 3 layer with the parameters, and their names, of mmcv's `DCNv2`."""

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__(in_channels, out_channels, 3, padding=1)
        self.conv_offset = nn.Conv2d(in_channels, 27, 3, padding=1)
        self.reset_offsets()

    def reset_offsets(self) -> None:
        for parameter in self.conv_offset.parameters():
            nn.init.zeros_(parameter)

    def offset_and_mask(self, x: Tensor) -> tuple[Tensor, Tensor]:
        raw = self.conv_offset(x)
        return raw[:, :18], raw[:, 18:].sigmoid()

    def forward(self, x: Tensor) -> Tensor:
        form = sampled_conv3x3 if torch.onnx.is_in_onnx_export() else deform_conv3x3
        out = form(x, *self.offset_and_mask(x), self.weight)
        return out if self.bias is None else out + self.bias.view(-1, 1, 1).to(out)
