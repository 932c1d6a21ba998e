"""Astyx HiRes2019: road scenes with a camera, radar points and 3D boxes."""

from pathlib import Path
from typing import NotRequired

import numpy as np
from pydantic import TypeAdapter
from scipy.spatial.transform import Rotation
from tqdm import tqdm
from typing_extensions import TypedDict

from gaussianfusion.converters.checks import write_checked
from gaussianfusion.converters.leaning_boxes import add_leaning_box
from gaussianfusion.datasets import schema
from gaussianfusion.datasets.infos import relative_path, write_radar
from gaussianfusion.datasets.schema import CAMERA, Frame
from gaussianfusion.errors import UserError
from gaussianfusion.files import list_files, read_json
from gaussianfusion.geometry.camera import in_view
from gaussianfusion.geometry.poses import transform
from gaussianfusion.sensors.images import IMAGE_SUFFIXES, read_image
from gaussianfusion.sensors.tables import read_numbers
from gaussianfusion.validation import Intrinsics, Pose, Quaternion, Size3, Vector3, validate

RADAR_COLUMNS = ["x", "y", "z", "intensity", "radial_speed"]
RADAR_RANGE = 120.0
PROTOCOL = schema.Protocol(range_bands=[30.0, 60.0], ate_limit=10.0, ave_limit=9.4)
# Whole drives: neighbouring frames are near-duplicates, so a random split would leak.
FIRST_FRAME = {"train": 0, "val": 379, "test": 470}
_MAGNITUDE_FLOOR, _MAGNITUDE_SPAN = 45.0, 57.0


class _Calibration(TypedDict):
    T_to_ref_COS: Pose
    K: NotRequired[Intrinsics]


class _Sensor(TypedDict):
    sensor_uid: str
    calib_data: _Calibration


class _Sensors(TypedDict):
    sensors: list[_Sensor]


class _Object(TypedDict):
    classname: str
    center3d: Vector3
    dimension3d: Size3
    orientation_quat: Quaternion


class _Objects(TypedDict):
    objects: list[_Object]


_SENSORS, _OBJECTS = TypeAdapter(_Sensors), TypeAdapter(_Objects)


def convert(source: Path, out: Path, classes: list[str] | None = None) -> None:
    """Write infos. Every object is an "obstacle" unless `classes` names Astyx's own."""
    images = [p for p in list_files(source / "camera_front", IMAGE_SUFFIXES) if p.stem.isdigit()]
    if not images:
        raise UserError(
            f"{source}: no numbered images in camera_front/. Name the folder that holds "
            "camera_front, radar_6455, calibration and groundtruth_obj3d."
        )
    splits: dict[str, list[Frame]] = {split: [] for split in FIRST_FRAME}
    seen: set[str] = set()
    for image in tqdm(images, "astyx", unit="frame"):
        split = [name for name, first in FIRST_FRAME.items() if int(image.stem) >= first][-1]
        path = source / "groundtruth_obj3d" / f"{image.stem}.json"
        objects = validate(_OBJECTS, read_json(path), path)["objects"]
        seen.update(item["classname"] for item in objects)
        splits[split].append(_frame(image, out, f"astyx_{split}", objects, classes))
    if unknown := set(classes or ()) - seen:
        raise UserError(f"{source}: no class {min(unknown)!r}. Choose among {sorted(seen)}.")
    names = classes or ["obstacle"]
    metainfo = schema.make_metainfo("astyx", names, RADAR_COLUMNS, RADAR_RANGE, PROTOCOL)
    write_checked(out, metainfo, splits)


def _read_camera(path: Path) -> tuple[np.ndarray, list[list[float]]]:
    """radar2cam (4, 4) and cam2img (3, 3)."""
    for sensor in validate(_SENSORS, read_json(path), path)["sensors"]:
        if sensor["sensor_uid"] == "camera_front" and "K" in sensor["calib_data"]:
            return np.linalg.inv(sensor["calib_data"]["T_to_ref_COS"]), sensor["calib_data"]["K"]
    raise UserError(f"{path}: no camera_front sensor with a matrix K. Copy the file again.")


def _frame(
    image: Path, out: Path, sequence: str, objects: list[_Object], classes: list[str] | None
) -> Frame:
    source, name = image.parents[1], image.stem
    radar2cam, cam2img = _read_camera(source / "calibration" / f"{name}.json")
    height, width = read_image(image).shape[:2]

    radar_path = source / "radar_6455" / f"{name}.txt"
    rows = read_numbers(radar_path, "x y z doppler mag")
    if not len(rows):
        raise UserError(f"{radar_path}: no radar points, which Astyx always has. Copy it again.")
    intensity = (rows[:, 4] - _MAGNITUDE_FLOOR) / _MAGNITUDE_SPAN
    points = np.column_stack([transform(radar2cam, rows[:, :3]), intensity, rows[:, 3]])
    points = points[in_view(points[:, :3], cam2img, width, 0.1) & (points[:, 2] <= RADAR_RANGE)]

    camera = schema.Image(
        img_path=relative_path(image, out), cam2img=cam2img, width=width, height=height
    )
    frame = Frame(
        sample_idx=int(name),
        sequence=sequence,
        # Astyx has no clock. Its frames are far apart, and nothing may track across them.
        timestamp=60.0 * int(name),
        images={CAMERA: camera},
        cam_instances={CAMERA: []},
        radar_points=write_radar(out, name, points),
    )
    for item in objects:
        # The radar's frame leans against the road, so yaw is taken only in the camera's.
        turn = Rotation.from_quat(np.roll(item["orientation_quat"], -1))
        axes, size = (radar2cam[:3, :3] @ turn.as_matrix()).T, np.array(item["dimension3d"])
        label = {name: i for i, name in enumerate(classes)}.get(item["classname"]) if classes else 0
        centre = transform(radar2cam, item["center3d"])
        add_leaning_box(frame, label, centre, axes[[0, 2, 1]], size[[0, 2, 1]])
    return frame
