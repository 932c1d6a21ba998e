"""nuScenes, through its devkit. Each camera's key frame becomes a frame of its own."""

from collections.abc import Sequence
from pathlib import Path
from struct import error as StructError
from typing import Any

import numpy as np
from nuscenes.eval.detection.constants import DETECTION_NAMES
from nuscenes.eval.detection.utils import category_to_detection_name
from nuscenes.nuscenes import NuScenes
from nuscenes.utils.data_classes import RadarPointCloud
from nuscenes.utils.splits import create_splits_scenes
from scipy.spatial.transform import Rotation
from tqdm import tqdm

from gaussianfusion.converters.checks import write_checked
from gaussianfusion.converters.leaning_boxes import add_leaning_box
from gaussianfusion.datasets import schema
from gaussianfusion.datasets.infos import relative_path, write_radar
from gaussianfusion.datasets.schema import CAMERA, Frame
from gaussianfusion.errors import UserError
from gaussianfusion.evaluation.nuscenes_submission import devkit_split, open_tables
from gaussianfusion.geometry.camera import in_view
from gaussianfusion.geometry.poses import UP_AXES, pose_matrix, transform

RADAR_COLUMNS = ["x", "y", "z", "rcs", "vx", "vz", "age"]
RADAR_RANGE = 100.0
PROTOCOL = schema.Protocol(range_bands=[20.0, 40.0], ate_limit=5.0, ave_limit=9.4)
_RCS, _DOPPLER, _BLIND_RANGE = 5, slice(8, 10), 1.0


def convert(
    source: Path,
    out: Path,
    version: str | None = None,
    sweeps: int = 3,
    cameras: Sequence[str] = (),
) -> None:
    """Write the publisher's splits, with the last `sweeps` of every radar, for all `cameras`."""
    versions = sorted(path.name for path in source.glob("v1.0-*/"))
    if version is None and len(versions) != 1:
        raise UserError(
            f"{source}: holds the tables {versions}. Name the folder that holds v1.0-trainval or "
            "v1.0-mini, and choose one with --version."
        )
    version = version or versions[0]
    tables, scenes = open_tables(source, version), create_splits_scenes()
    known = sorted(sensor["channel"] for sensor in tables.sensor if sensor["modality"] == "camera")
    if unknown := set(cameras) - set(known):
        raise UserError(f"{source}: no camera {min(unknown)}. Choose among {', '.join(known)}.")
    names = ["test"] if version.endswith("test") else ["train", "val"]
    split_of = {scene: name for name in names for scene in scenes[devkit_split(version, name)]}
    splits: dict[str, list[Frame]] = {name: [] for name in names}
    for number, sample in enumerate(tqdm(tables.sample, "nuscenes", unit="sample")):
        scene = tables.get("scene", sample["scene_token"])["name"]
        if scene not in split_of:
            continue
        echoes = _read_echoes(tables, sample, sweeps)
        for index, channel in enumerate(known):
            if channel in (cameras or known):
                frame = _frame(
                    tables, tables.get("sample_data", sample["data"][channel]), echoes, out
                )
                frame["sample_idx"] = number * len(known) + index
                frame["sequence"] = f"{scene}_{channel}"
                splits[split_of[scene]].append(frame)
    if not any(splits.values()):
        raise UserError(f"{source / version}: no scene is in a published split. Copy it again.")
    metainfo = schema.make_metainfo(
        "nuscenes", DETECTION_NAMES, RADAR_COLUMNS, RADAR_RANGE, PROTOCOL
    )
    metainfo["nuscenes"] = schema.NuScenesSource(
        root=relative_path(source.resolve(), out),
        version=version,
        all_cameras=set(cameras or known) == set(known),
    )
    write_checked(out, metainfo, splits)


def _pose(record: dict[str, Any]) -> np.ndarray:
    return pose_matrix(Rotation.from_quat(np.roll(record["rotation"], -1)), record["translation"])


def _sensor2global(tables: NuScenes, data: dict) -> np.ndarray:
    mount = tables.get("calibrated_sensor", data["calibrated_sensor_token"])
    return _pose(tables.get("ego_pose", data["ego_pose_token"])) @ _pose(mount)


def _read_echoes(tables: NuScenes, sample: dict, sweeps: int) -> np.ndarray:
    """Rows (n, 8) in the global frame: place, Doppler velocity over ground, RCS and Unix time.

    The devkit's own reader of several sweeps would leave the velocities in each radar's frame.
    """
    rows = [np.zeros((0, 8))]
    for token in sample["data"].values():
        for _ in range(sweeps):
            if (
                not token
                or (data := tables.get("sample_data", token))["sensor_modality"] != "radar"
            ):
                break
            path, pose = tables.get_sample_data_path(token), _sensor2global(tables, data)
            try:
                cloud = RadarPointCloud.from_file(path)
            except (OSError, AssertionError, ValueError, IndexError, StructError) as error:
                raise UserError(
                    f"{path}: missing or not a whole point cloud ({error!r:.60}). Unpack samples/ "
                    "and sweeps/ again, or use --sweeps 1."
                ) from None
            cloud.remove_close(_BLIND_RANGE)
            points, token = cloud.points.T, data["prev"]
            motion = transform(pose, points[:, :3]), points[:, _DOPPLER] @ pose[:3, :2].T
            times = np.full(len(points), data["timestamp"] / 1e6)
            rows.append(np.column_stack([*motion, points[:, _RCS], times]))
    return np.vstack(rows)


def _frame(tables: NuScenes, data: dict, echoes: np.ndarray, out: Path) -> Frame:
    cam2global, time = _sensor2global(tables, data), data["timestamp"] / 1e6
    mount = tables.get("calibrated_sensor", data["calibrated_sensor_token"])
    global2cam = np.linalg.inv(cam2global)
    turn, places = global2cam[:3, :3], transform(global2cam, echoes[:, :3])
    camera = schema.Image(
        img_path=relative_path(Path(tables.get_sample_data_path(data["token"])), out),
        cam2img=mount["camera_intrinsic"],
        width=data["width"],
        height=data["height"],
    )
    points = np.column_stack(
        [places, echoes[:, 6], echoes[:, 3:6] @ turn[::2].T, time - echoes[:, 7]]
    )
    keep = in_view(places, camera["cam2img"], camera["width"], 0.1) & (places[:, 2] <= RADAR_RANGE)
    frame = Frame(
        sample_idx=0,
        sequence="",
        timestamp=time,
        images={CAMERA: camera},
        cam_instances={CAMERA: []},
        cam2body=(pose_matrix(Rotation.from_matrix(UP_AXES), [0, 0, 0]) @ _pose(mount)).tolist(),
        radar_points=write_radar(out, data["token"], points[keep]),
        nuscenes=schema.NuScenesFrame(token=data["sample_token"], cam2global=cam2global.tolist()),
    )
    for token in tables.get("sample", data["sample_token"])["anns"]:
        item = tables.get("sample_annotation", token)
        name, pose = category_to_detection_name(item["category_name"]), global2cam @ _pose(item)
        # The benchmark leaves out what no LiDAR or radar point fell on.
        counted = name and item["num_lidar_pts"] + item["num_radar_pts"]
        add_leaning_box(
            frame,
            DETECTION_NAMES.index(name) if counted else None,
            pose[:3, 3],
            pose[:3, [0, 2, 1]].T,
            np.array(item["size"])[[1, 2, 0]],
            velocity=turn[::2] @ tables.box_velocity(token),
            track_id=tables.getind("instance", item["instance_token"]),
        )
    return frame
