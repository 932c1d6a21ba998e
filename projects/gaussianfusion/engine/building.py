"""A model from its config and the data's metainfo, whether it is ours or a stock one."""

import inspect

from mmdet3d.registry import MODELS
from mmengine.registry import DefaultScope
from torch import nn

from gaussianfusion.io.schema import Metainfo


def build_detector(config: dict, metainfo: Metainfo) -> nn.Module:
    with DefaultScope.overwrite_default_scope("mmdet3d"):
        kind = MODELS.get(config["type"]) if isinstance(config["type"], str) else config["type"]
        wanted = kind is not None and "metainfo" in inspect.signature(kind).parameters
        return MODELS.build(dict(config, metainfo=metainfo) if wanted else config)


def columns_read(model: nn.Module) -> int:
    """How many of the first radar columns a model needs; 0 for one without radar."""
    return max(getattr(part, "last_column", -1) for part in model.modules()) + 1


def needs_training(model: nn.Module) -> bool:
    return next(model.parameters(), None) is not None


def drop_pretraining(config: dict) -> None:
    """Make a model's config start its backbone from random weights."""
    backbone = config.get("detector", config).get("backbone", {})
    if backbone.get("type") == "TimmBackbone":
        backbone["pretrained"] = False
    backbone.pop("init_cfg", None)
