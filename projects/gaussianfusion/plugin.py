"""Registers every component with mmdet3d. Configs name this module in `custom_imports`."""

from mmdet3d.registry import INFERENCERS

import gaussianfusion.data
import gaussianfusion.engine.hooks
import gaussianfusion.engine.progress
import gaussianfusion.evaluation.metric
import gaussianfusion.models
import gaussianfusion.stereo.classical
import gaussianfusion.stereo.network
import gaussianfusion.stereo.transforms
import gaussianfusion.stock.adapters
import gaussianfusion.stock.ranging  # noqa: F401
from gaussianfusion.compat import mend_inferencers, mend_operator_search
from gaussianfusion.inference.detector import Detector

mend_inferencers()
mend_operator_search()
INFERENCERS.register_module("GaussianFusionInferencer", module=Detector)
