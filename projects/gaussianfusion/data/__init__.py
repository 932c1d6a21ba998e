"""The dataset and its transforms, registered with mmdet3d."""

from gaussianfusion.data.augment import BlackIn, JitterColour, MirrorFrame, ShiftWindow
from gaussianfusion.data.dataset import MaritimeDataset
from gaussianfusion.data.faults import RadarFaults
from gaussianfusion.data.loading import LoadFrame, PackFrame
from gaussianfusion.data.small_objects import AddDecoys, PasteCopies

__all__ = [
    "AddDecoys",
    "BlackIn",
    "JitterColour",
    "LoadFrame",
    "MaritimeDataset",
    "MirrorFrame",
    "PackFrame",
    "PasteCopies",
    "RadarFaults",
    "ShiftWindow",
]
