"""Fitting a config to a converted folder."""

import copy
from pathlib import Path

from mmengine.config import Config

from gaussianfusion.io.infos import list_splits, read_infos
from gaussianfusion.io.schema import Metainfo
from gaussianfusion.models import checkpoints
from gaussianfusion.stock.settings import fill_settings, label_priors, trained_priors


def fit_to_data(cfg: Config) -> Config:
    """A copy of the config with `data_root` and the splits filled in throughout."""
    cfg = copy.deepcopy(cfg)
    root = Path(cfg.data_root)
    splits = list_splits(root)

    def classes() -> int:
        return len(read_metainfo(cfg)["categories"])

    def priors() -> dict:
        # Weights keep the priors that they were trained with, whatever the data is now.
        if source := cfg.get("load_from") or cfg.model.get("checkpoint"):
            meta = checkpoints.read_checkpoint(Path(source)).get("meta", {})
            return trained_priors(meta.get("model", {}))
        return label_priors(read_infos(root, "train")["data_list"], classes())

    fill_settings(cfg.model, classes, priors)
    if "val" not in splits:
        cfg.val_dataloader = cfg.val_cfg = cfg.val_evaluator = None
    for phase, split in (("train", "train"), ("val", "val"), ("test", cfg.test_split)):
        if cfg.get(f"{phase}_dataloader") is None:
            continue
        place = dict(data_root=str(root), split=split)
        cfg[f"{phase}_dataloader"].dataset.update(place)
        for step in cfg[f"{phase}_dataloader"].dataset.pipeline:
            if step.type == "LoadFrame":
                step.setdefault("width", cfg.input_width)
            elif step.type == "ShiftWindow":
                step.setdefault("size", cfg.train_window)
        if phase != "train":
            cfg[f"{phase}_evaluator"].update(place)
        if phase != "test" and cfg.cache_images:
            cfg[f"{phase}_dataloader"].dataset.cache_dir = str(image_cache(cfg.work_dir))
    cfg.test_evaluator.out_dir = cfg.work_dir
    return cfg


def read_metainfo(cfg: Config) -> Metainfo:
    root = Path(cfg.data_root)
    splits = list_splits(root)
    return read_infos(root, cfg.test_split if cfg.test_split in splits else splits[0])["metainfo"]


def image_cache(work_dir: str) -> Path:
    return Path(work_dir, ".image_cache")
