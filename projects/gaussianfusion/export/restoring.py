"""A config and a checkpoint to a model, with what must travel beside it."""

import math
from pathlib import Path
from typing import Any

from mmengine.config import Config

from gaussianfusion.datasets.results import DEFAULT_THRESHOLD
from gaussianfusion.datasets.schema import POHANG_RADAR_RANGE, Metainfo, class_names, make_metainfo
from gaussianfusion.devices import find_device
from gaussianfusion.engine.building import build_detector, columns_read, needs_training
from gaussianfusion.engine.config import read_config
from gaussianfusion.engine.trained import adopt_model, checkpoint_config
from gaussianfusion.errors import UserError
from gaussianfusion.export.sample_backend import SampleBackend
from gaussianfusion.export.torch_backend import TorchBackend
from gaussianfusion.files import is_checkpoint
from gaussianfusion.inference.backends import Backend, Card
from gaussianfusion.models import checkpoints
from gaussianfusion.models.fusion_detector import FusionDetector
from gaussianfusion.stock.data_settings import fill_settings, trained_priors

PLAIN_METAINFO = make_metainfo("none", ["obstacle"], list("xyz"), POHANG_RADAR_RANGE)


def build_model(
    config: str | Path | Config, metainfo: Metainfo, threshold: float | None = None
) -> tuple[Any, Card]:
    """With random weights."""
    cfg = config if isinstance(config, Config) else read_config(config)
    model = build_detector(cfg.model, metainfo, cfg.get("model_source")).eval()
    card = Card(
        classes=class_names(metainfo),
        radar_columns=metainfo["radar_columns"],
        columns_read=columns_read(model),
        input_width=cfg.input_width,
        input_focal=cfg.input_focal,
        threshold=threshold if threshold and math.isfinite(threshold) else DEFAULT_THRESHOLD,
        stereo=getattr(model, "needs_right_image", False),
        horizon_band=getattr(model, "horizon_band", False),
    )
    if "radar_settings" in metainfo:
        card["radar_settings"] = metainfo["radar_settings"]
    return model, card


def load_model(config: str | Path, checkpoint: Path | None) -> tuple[Any, Card]:
    """From a config and its checkpoint, or from either one.

    Only a model without weights goes without a checkpoint.
    """
    if checkpoint is None and is_checkpoint(config):
        checkpoint = Path(config)
        cfg = checkpoint_config(checkpoint)
    else:
        cfg = read_config(config)
    if checkpoint is None:
        if needs_training(cfg.model):
            raise UserError(f"{config}: needs its checkpoint. Name the best.pth of its run.")
        return build_model(cfg, PLAIN_METAINFO)
    content = checkpoints.read_checkpoint(checkpoint)
    if "meta" not in content:
        raise UserError(
            f"{checkpoint}: names no classes or radar columns. Use one from `gfpp train`."
        )
    meta = content["meta"]
    if meta["model"]["type"] == "WaterSegmenter":
        raise UserError(
            f"{checkpoint}: finds water, not obstacles. Give it to convert's --segmenter."
        )
    metainfo = meta["dataset_meta"]
    cfg.input_width, cfg.input_focal = meta["input_width"], meta.get("input_focal")
    fill_settings(
        cfg.model, lambda: len(metainfo["categories"]), lambda: trained_priors(meta["model"])
    )
    adopt_model(cfg, meta, checkpoint)  # before stock heads write into theirs
    model, card = build_model(cfg, metainfo, meta["progress"].get("score_threshold"))
    checkpoints.load_weights(model, content["state_dict"], checkpoint)
    card["only_2d"] = bool(meta["progress"].get("only_2d"))
    return model, card


def make_backend(model: Any, card: Card, device: str | None = None) -> Backend:
    """By default on a GPU, if there is one."""
    kind = TorchBackend if isinstance(model, FusionDetector) else SampleBackend
    return kind(model, card, find_device(device))
