"""3D obstacles from a ship's camera and marine radar.

Importing this package is cheap. `gaussianfusion.plugin` registers its parts with mmdet3d.
"""

import importlib
from typing import TYPE_CHECKING, Any

import gaussianfusion.compat  # noqa: F401

if TYPE_CHECKING:
    from gaussianfusion.deploy.detector import Detector
    from gaussianfusion.deploy.radar_input import RadarImage
    from gaussianfusion.deploy.targets import Target
    from gaussianfusion.deploy.tracking import Tracker
    from gaussianfusion.deploy.views import RightView, View

__all__ = ["Detector", "RadarImage", "RightView", "Target", "Tracker", "View"]
_MODULES = dict(
    Detector="detector",
    View="views",
    RightView="views",
    RadarImage="radar_input",
    Target="targets",
    Tracker="tracking",
)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.deploy.{_MODULES[name]}"), name)
