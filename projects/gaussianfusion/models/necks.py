"""Necks: a backbone's maps at strides 4 to 32 in, one map at stride 4 out."""

import warnings
from collections.abc import Sequence

import torch.nn.functional as F
from mmcv.cnn import ConvModule
from mmdet3d.models.necks import DLANeck
from mmdet3d.registry import MODELS
from torch import Tensor, nn

from gaussianfusion.models.deform import DeformableConv


@MODELS.register_module()
class DeformableDLANeck(DLANeck):
    """mmdet3d's `DLANeck` with our deformable layer, which needs no compiled code.

    The output is as wide as the first input. `deformable=False` leaves plain convolutions.
    """

    def __init__(self, in_channels: Sequence[int], deformable: bool = True) -> None:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Unnecessary conv bias")
            super().__init__(list(in_channels), 0, len(in_channels) - 1, dict(type="BN"), False)
        for block in self.modules():
            if deformable and isinstance(block, ConvModule):
                block.conv = DeformableConv(block.in_channels, block.out_channels)

    def init_weights(self) -> None:
        super().init_weights()
        for layer in self.modules():
            if isinstance(layer, DeformableConv):
                layer.reset_offsets()


@MODELS.register_module()
class SumPyramid(nn.Module):
    """A light top-down pyramid for CPUs: narrow each map, add the coarser one, and mix."""

    def __init__(self, in_channels: Sequence[int], out_channels: int) -> None:
        super().__init__()
        norm = dict(type="BN")
        self.narrow = nn.ModuleList(
            ConvModule(width, out_channels, 1, norm_cfg=norm, act_cfg=None) for width in in_channels
        )
        self.mix = nn.ModuleList(
            ConvModule(out_channels, out_channels, 3, padding=1, norm_cfg=norm)
            for _ in in_channels[1:]
        )

    def forward(self, maps: Sequence[Tensor]) -> list[Tensor]:
        x = self.narrow[-1](maps[-1])
        for level in reversed(range(len(self.mix))):
            x = self.mix[level](self.narrow[level](maps[level]) + F.interpolate(x, scale_factor=2))
        return [x]
