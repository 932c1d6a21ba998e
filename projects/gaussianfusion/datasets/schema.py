"""The info schema: mmdet3d's layout, in builtin types only. docs/formats.md explains each field."""

import math
from pathlib import Path
from typing import Annotated, Literal, NotRequired

import numpy as np
from numpy.typing import ArrayLike
from pydantic import AfterValidator, ConfigDict, Field, FiniteFloat, with_config
from typing_extensions import TypedDict

from gaussianfusion.errors import UserError
from gaussianfusion.geometry.camera import project
from gaussianfusion.sensors.rig import ExtractionMethod
from gaussianfusion.validation import (
    Distortion,
    Intrinsics,
    Pixels,
    Pose,
    Positive,
    Vector2,
    Vector4,
)

FORMAT_VERSION = 2
CAMERA, RIGHT_CAMERA = "CAM_FRONT", "CAM_RIGHT"
MAX_LABELS = 1000
"""Objects in one frame."""
_MAX_DEPTH, _MAX_SIZE = 50_000, 1000
UNKNOWN_VELOCITY = [math.nan, math.nan]


COVERAGE, NORMAL_QUANTILE = 0.9, 1.645
"""That many of a range's deviations to each side hold the truth that often."""

# Users and later releases may add fields, and a rewrite must not drop them.
_keep_extra = with_config(ConfigDict(extra="allow"))


@_keep_extra
class Instance(TypedDict):
    bbox: Vector4
    bbox_label: int
    bbox_3d: Annotated[list[FiniteFloat], Field(min_length=7, max_length=7)]
    bbox_label_3d: int
    bbox_3d_isvalid: bool
    center_2d: Vector2
    depth: FiniteFloat
    velocity: Annotated[list[float], Field(min_length=2, max_length=2)]
    track_id: int
    range_source: str
    confidence: FiniteFloat


def _check_instance(instance: Instance) -> Instance:
    x1, y1, x2, y2 = instance["bbox"]
    if x2 <= x1 or y2 <= y1:
        raise ValueError("bbox should have a width and a height above 0")
    if instance["bbox_3d_isvalid"] and min(instance["bbox_3d"][2:6]) <= 0:
        raise ValueError("bbox_3d should have a depth and three sizes above 0")
    if instance["bbox_3d"][2] > _MAX_DEPTH or max(instance["bbox_3d"][3:6]) > _MAX_SIZE:
        raise ValueError("the 3D box is larger or farther than any ship; it should be in metres")
    return instance


_CheckedInstance = Annotated[Instance, AfterValidator(_check_instance)]


@_keep_extra
class Image(TypedDict):
    img_path: str
    cam2img: Intrinsics
    width: Pixels
    height: Pixels
    distortion: NotRequired[Distortion]
    distortion_model: NotRequired[Literal["fisheye"]]
    quarter_turns: NotRequired[Annotated[int, Field(ge=0, le=3)]]
    cam2front: NotRequired[Pose]


@_keep_extra
class RadarPoints(TypedDict):
    radar_path: str
    radar2cam: NotRequired[Pose]
    metres_per_pixel: NotRequired[Positive]
    bow: NotRequired[FiniteFloat]


class NuScenesFrame(TypedDict):
    token: str  # of its sample
    cam2global: Pose


class NuScenesSource(TypedDict):
    root: str
    version: str
    all_cameras: bool


@_keep_extra
class Frame(TypedDict):
    sample_idx: int
    sequence: str
    timestamp: FiniteFloat
    images: dict[str, Image]
    cam_instances: dict[str, Annotated[list[_CheckedInstance], Field(max_length=MAX_LABELS)]]
    radar_points: NotRequired[RadarPoints]
    ignore_regions: NotRequired[list[Vector4]]
    cam2world: NotRequired[Pose]
    origin: NotRequired[Vector2]
    cam2body: NotRequired[Pose]
    water_plane: NotRequired[Vector4]
    resting_plane: NotRequired[Vector4]
    water_mask_path: NotRequired[str]
    radar_turns: NotRequired[list[str]]
    radar_time: NotRequired[FiniteFloat]
    lidar_path: NotRequired[str]
    lidar2cam: NotRequired[Pose]
    nuscenes: NotRequired[NuScenesFrame]


@_keep_extra
class Protocol(TypedDict):
    """The constants of the metric, in metres and m/s."""

    range_bands: Vector2
    ate_limit: Positive
    ave_limit: Positive


THESIS_PROTOCOL = Protocol(range_bands=[100.0, 250.0], ate_limit=100.0, ave_limit=9.4)
POHANG_SCALES_FILE = "calibration/scales.json"
"""Ours: the radar's scale and the camera's height, where they are not Pohang's own."""
POHANG_RADAR_RANGE = 1654.8


class RadarSettings(TypedDict):
    """How radar images were made into points."""

    method: ExtractionMethod
    threshold: int | None  # None if it was estimated
    blind_range: float  # metres
    beam_width: NotRequired[float]  # degrees, if the rig states it


@_keep_extra
class Metainfo(TypedDict):
    dataset: str
    simulated: bool
    categories: dict[str, int]
    radar_columns: list[str]
    radar_range: Positive
    protocol: Protocol
    info_version: str
    format_version: int
    radar_settings: NotRequired[RadarSettings]
    nuscenes: NotRequired[NuScenesSource]


class Infos(TypedDict):
    metainfo: Metainfo
    data_list: list[Frame]


def make_metainfo(
    dataset: str,
    classes: list[str],
    radar_columns: list[str],
    radar_range: float,
    protocol: Protocol = THESIS_PROTOCOL,
    simulated: bool = False,
) -> Metainfo:
    return Metainfo(
        dataset=dataset,
        simulated=simulated,
        categories={name: index for index, name in enumerate(classes)},
        radar_columns=radar_columns,
        radar_range=float(radar_range),
        protocol=protocol,
        info_version="1.1",
        format_version=FORMAT_VERSION,
    )


def class_names(metainfo: Metainfo) -> list[str]:
    """Names in the order of their labels."""
    return sorted(metainfo["categories"], key=metainfo["categories"].__getitem__)


def make_instance(
    bbox: ArrayLike,
    label: int,
    box_3d: ArrayLike | None,
    cam2img: ArrayLike,
    velocity: ArrayLike = UNKNOWN_VELOCITY,
    track_id: int = -1,
    range_source: str = "given",
    confidence: float = 1.0,
) -> Instance:
    """One label from a 2D box (4,) in original pixels and a box (7,), or None if 2D only."""
    box = np.zeros(7) if box_3d is None else np.asarray(box_3d, float)
    return Instance(
        bbox=np.asarray(bbox, float).tolist(),
        bbox_label=int(label),
        bbox_3d=box.tolist(),
        bbox_label_3d=int(label),
        bbox_3d_isvalid=box_3d is not None,
        center_2d=np.nan_to_num(project(box[:3], cam2img)).tolist(),
        depth=float(box[2]),
        velocity=np.asarray(velocity, float).tolist(),
        track_id=int(track_id),
        range_source="none" if box_3d is None else range_source,
        confidence=float(confidence),
    )


def check_as_trained(what: str, trained: list[str], given: list[str], path: Path) -> None:
    """Refuse names, of classes or of radar columns, that a model knows in another order."""
    if trained != given:
        raise UserError(
            f"{path}: the model was trained with the {what} {trained}, but the data has {given}. "
            "Use data converted in the same way, or train on this data."
        )
