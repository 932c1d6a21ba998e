"""3D obstacles from a ship's camera and marine radar.

Importing this package is cheap. `gaussianfusion.plugin` registers its parts with mmdet3d.
"""

import importlib
from typing import TYPE_CHECKING, Any

import gaussianfusion.compat  # noqa: F401

if TYPE_CHECKING:
    from gaussianfusion.inference.detector import Detector
    from gaussianfusion.inference.radar_image import RadarImage
    from gaussianfusion.inference.ranger import Ranger
    from gaussianfusion.inference.targets import Target
    from gaussianfusion.inference.views import RightView, View
    from gaussianfusion.sensors.navigation import Navigation
    from gaussianfusion.sensors.rig import Rig
    from gaussianfusion.tracking.measurements import Measurement, Scan
    from gaussianfusion.tracking.tracker import Tracker
    from gaussianfusion.tracking.tracks import Track

__all__ = [
    "Detector",
    "Measurement",
    "Navigation",
    "RadarImage",
    "Ranger",
    "Rig",
    "RightView",
    "Scan",
    "Target",
    "Track",
    "Tracker",
    "View",
]
_MODULES = dict(
    Detector="inference.detector",
    Measurement="tracking.measurements",
    Scan="tracking.measurements",
    Track="tracking.tracks",
    Navigation="sensors.navigation",
    Rig="sensors.rig",
    RadarImage="inference.radar_image",
    Ranger="inference.ranger",
    RightView="inference.views",
    Target="inference.targets",
    Tracker="tracking.tracker",
    View="inference.views",
)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
