"""Any timm backbone, by name."""

import logging
import textwrap
from typing import cast

import timm
import torch
from mmdet3d.registry import MODELS
from mmengine.model import BaseModule
from timm.models import FeatureInfo
from torch import Tensor

from gaussianfusion.errors import UserError

_STRIDES = (4, 8, 16, 32)


@MODELS.register_module()
class TimmBackbone(BaseModule):
    """Feature maps at strides 4, 8, 16 and 32, with `out_channels` channels.

    Pretrained weights are fetched by `init_weights`, so testing a checkpoint needs no network.
    """

    def __init__(self, name: str, pretrained: bool = True) -> None:
        super().__init__()
        self.name, self.pretrained = name, pretrained
        try:
            self.net = timm.create_model(name, features_only=True)
            info = cast(FeatureInfo, self.net.feature_info)
            strides = info.reduction()
            self.levels = [strides.index(stride) for stride in _STRIDES]
        except (RuntimeError, ValueError) as error:
            raise UserError(
                f"Backbone {name!r}: {error}. In the config, name a timm model that has feature "
                "maps at strides 4, 8, 16 and 32."
            ) from None
        self.out_channels = [info.channels()[level] for level in self.levels]

    def init_weights(self) -> None:
        if not self.pretrained:
            return
        # timm warns that the classifier's weights go unused, which is the intent.
        logging.getLogger("timm").setLevel(logging.ERROR)
        try:
            source = timm.create_model(self.name, features_only=True, pretrained=True)
        except Exception as error:  # The hub's client has many kinds of failure.
            raise UserError(
                f"The pretrained weights of {self.name} could not be had "
                f"({textwrap.shorten(repr(error), 200)}). Check the connection to huggingface.co, "
                "or train from random weights with --no-pretrained."
            ) from None
        self.net.load_state_dict(source.state_dict())

    def forward(self, images: Tensor) -> list[Tensor]:
        if not images.is_contiguous():
            maps = self.net(images)
            return [maps[level] for level in self.levels]
        # Channels last is the faster layout, but stock heads need the one that they gave.
        maps = self.net(images.contiguous(memory_format=torch.channels_last))
        return [maps[level].contiguous() for level in self.levels]
