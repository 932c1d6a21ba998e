"""Fitting a config to a converted folder, and to the checkpoint that it starts from."""

import copy
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from mmengine.config import Config

from gaussianfusion.datasets.infos import list_splits, read_infos
from gaussianfusion.datasets.schema import CAMERA, Frame, Metainfo
from gaussianfusion.errors import UserError
from gaussianfusion.geometry.lens import Lens
from gaussianfusion.models import checkpoints
from gaussianfusion.stock.data_settings import (
    FROM_DATA,
    fill_settings,
    label_priors,
    trained_priors,
)

_BACKEND_PACKAGES = dict(TensorboardVisBackend="tensorboard", WandbVisBackend="wandb")


def read_metainfo(cfg: Config) -> Metainfo:
    root = Path(cfg.data_root)
    splits = list_splits(root)
    return read_infos(root, cfg.test_split if cfg.test_split in splits else splits[0])["metainfo"]


def image_cache(work_dir: str) -> Path:
    return Path(work_dir, ".image_cache")


def _fit_model(cfg: Config, source: str | None, meta: dict) -> int:
    """Weights keep the scale and the priors that they were trained with. Returns the test width."""

    def frames() -> list[Frame]:
        return read_infos(Path(cfg.data_root), "train")["data_list"]

    def classes() -> int:
        return len(read_metainfo(cfg)["categories"])

    def priors() -> dict:
        return (
            trained_priors(meta.get("model", {})) if source else label_priors(frames(), classes())
        )

    fill_settings(cfg.model, classes, priors)
    trained_width = meta.get("input_width", cfg.input_width)
    # Only fine-tuning, by `load_from`, may choose another width.
    if cfg.get("resume") or not cfg.get("load_from"):
        cfg.input_width = trained_width
    if cfg.input_focal == FROM_DATA and source:
        cfg.input_focal = meta.get("input_focal")
    elif cfg.input_focal == FROM_DATA:
        lenses = [Lens.of(frame["images"][CAMERA]) for frame in frames()]
        shares = [lens.pinhole[0, 0] / lens.upright.width for lens in lenses]
        cfg.input_focal = cfg.input_width * float(np.median(shares))
    return cfg.test_width or trained_width


def _views(cfg: Config, meta: dict, phase: str) -> str:
    """`LoadFrame`'s. Only fine-tuning, by `load_from`, may choose other views than the weights'."""
    fine_tuning = phase != "test" and not cfg.get("resume")
    model = cfg.model if fine_tuning else meta.get("model", cfg.model)
    if not model.get("horizon_band"):
        return "whole"
    return "any" if phase == "train" else "banded"


def _fit_backends(cfg: Config) -> None:
    """Other places to log to add to the local files, and must be installed."""
    backends = cfg.visualizer.get("vis_backends") or []
    kinds = [backend["type"] for backend in backends]
    for kind, package in _BACKEND_PACKAGES.items():
        if kind in kinds and find_spec(package) is None:
            raise UserError(f"{kind} needs the package {package}. Run: pip install {package}")
    if "LocalVisBackend" not in kinds:
        cfg.visualizer.vis_backends = [dict(type="LocalVisBackend"), *backends]


def fit_to_data(cfg: Config) -> Config:
    """A copy of the config with `data_root`, the splits and the sizes filled in throughout."""
    cfg = copy.deepcopy(cfg)
    splits = list_splits(Path(cfg.data_root))
    source = cfg.get("load_from") or cfg.model.get("checkpoint")
    meta = checkpoints.read_checkpoint(Path(source)).get("meta", {}) if source else {}
    test_width = _fit_model(cfg, source, meta)
    # Another kind of dataset makes its own splits.
    if "val" not in splits and cfg.train_dataloader.dataset.type == "MaritimeDataset":
        cfg.val_dataloader = cfg.val_cfg = cfg.val_evaluator = None
    for phase, split in (("train", "train"), ("val", "val"), ("test", cfg.test_split)):
        if cfg.get(f"{phase}_dataloader") is None:
            continue
        dataset, place = (
            cfg[f"{phase}_dataloader"].dataset,
            dict(data_root=cfg.data_root, split=split),
        )
        dataset.update(place)
        for step in dataset.pipeline:
            if step.type == "LoadFrame":
                step.width = test_width if phase == "test" else cfg.input_width
                step.focal, step.views = cfg.input_focal, _views(cfg, meta, phase)
            elif step.type == "ShiftWindow":
                step.size = cfg.train_window
            elif step.type == "RadarFaults":
                step.update({**cfg.get(f"{phase}_faults", {}), **step})
            elif step.type == "BlackIn":
                step.setdefault("prob", cfg.get("black_in", 0.0))
        if phase != "train":
            cfg[f"{phase}_evaluator"].update(place)
        if phase != "test" and cfg.cache_images:
            dataset.cache_dir = str(image_cache(cfg.work_dir))
    cfg.test_evaluator.out_dir = cfg.work_dir
    _fit_backends(cfg)
    return cfg
