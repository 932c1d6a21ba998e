"""Registers every component with mmdet3d. Configs name this module in `custom_imports`."""

from mmdet3d.registry import INFERENCERS

from gaussianfusion import data, engine, models
from gaussianfusion.deploy.detector import Detector
from gaussianfusion.engine import hooks, loops, runner
from gaussianfusion.evaluation import metric
from gaussianfusion.stock import ranging, transforms

INFERENCERS.register_module("GaussianFusionInferencer", module=Detector)

__all__ = [
    "data",
    "engine",
    "hooks",
    "loops",
    "metric",
    "models",
    "ranging",
    "runner",
    "transforms",
]
