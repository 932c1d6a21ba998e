"""Registers every component with mmdet3d. Configs name this module in `custom_imports`."""

from gaussianfusion import data, engine, models
from gaussianfusion.engine import hooks, loops, runner
from gaussianfusion.evaluation import metric

__all__ = ["data", "engine", "hooks", "loops", "metric", "models", "runner"]
