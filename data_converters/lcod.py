"""The Lake Constance obstacle detection set: one HDF5 file a frame, in `train/` and `test/`."""

import functools
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from gaussianfusion.converters.checks import write_checked
from gaussianfusion.converters.leaning_boxes import add_leaning_box
from gaussianfusion.datasets import schema
from gaussianfusion.datasets.schema import CAMERA, RIGHT_CAMERA, Frame
from gaussianfusion.datasets.splits import split_frames
from gaussianfusion.errors import UserError
from gaussianfusion.files import list_files, write_array
from gaussianfusion.geometry.water import level_plane
from gaussianfusion.parallel import map_on_all_cores
from gaussianfusion.sensors.images import write_image

ROWS = 1200
"""The publishers keep this many rows of each image."""
_NEW_TRIP_SECONDS, _REACH = 3600.0, 250.0


def convert(source: Path, out: Path) -> None:
    """Write infos of one class, with 8-bit images and the LiDAR under `out`."""
    files = {name: list_files(source / name, (".hdf5", ".h5")) for name in ("train", "test")}
    if not (paths := files["train"] + files["test"]):
        raise UserError(f"{source}: no .hdf5 files in train/ or test/. Name the folder above them.")
    frames = list(map_on_all_cores(functools.partial(_read, out), paths, len(paths), "lcod"))
    resting = np.median([frame["water_plane"] for frame in frames], 0)
    resting[:3] /= np.linalg.norm(resting[:3])
    start = last = -np.inf
    for index, (path, frame) in enumerate(
        sorted(zip(paths, frames), key=lambda p: p[1]["timestamp"])
    ):
        start = frame["timestamp"] if frame["timestamp"] - last > _NEW_TRIP_SECONDS else start
        frame["sample_idx"], frame["sequence"] = index, f"{path.parent.name}_{start:.0f}"
        frame["resting_plane"], last = resting.tolist(), frame["timestamp"]
    count = len(files["train"])
    splits = split_frames(frames[:count])
    # The publishers have their own test set, so all that is held out of theirs for training is val.
    splits["val"] = splits.get("val", []) + splits.get("test", [])
    metainfo = schema.make_metainfo("lcod", ["obstacle"], list("xyz"), _REACH)
    write_checked(out, metainfo, {**splits, "test": frames[count:]})


def _read(out: Path, path: Path) -> Frame:
    try:
        import h5py
    except ImportError:
        raise UserError("Reading HDF5 needs h5py. Run: pip install -e '.[lcod]'") from None
    try:
        with h5py.File(path) as file:
            return _frame(file, out, f"frames/{path.parent.name}/{path.stem}")
    except (OSError, KeyError, ValueError) as error:
        if isinstance(error, OSError) and error.filename:
            raise
        raise UserError(
            f"{path}: not a whole Lake Constance frame named like 1623850022_100.hdf5 ({error}). "
            "Copy it again."
        ) from None


def _pose(rotation: Any, translation: Any = (0, 0, 0)) -> np.ndarray:
    pose = np.eye(4)
    pose[:3, :3], pose[:3, 3] = np.reshape(rotation, (3, 3)), np.ravel(translation)
    return pose


def _camera(group: Any, out: Path, name: str) -> schema.Image:
    pixels = cv2.convertScaleAbs(group["image"][:ROWS], alpha=255 / 65535)
    write_image(out / name, cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR))
    return schema.Image(
        img_path=name,
        cam2img=np.reshape(group["K"], (3, 3)).tolist(),
        width=pixels.shape[1],
        height=len(pixels),
        distortion=np.ravel(group["D"]).tolist(),
    )


def _frame(file: Any, out: Path, name: str) -> Frame:
    seconds, milliseconds = map(int, Path(name).name.split("_"))
    lidar2rectified, right2left, rectified2water = (
        _pose(file[f"calib_{key}/R"], file[f"calib_{key}/t"])
        for key in ("lidar_to_cam", "cam_r_to_cam_l", "cam_to_plane")
    )
    # Two of those speak of the rectified left camera, and the images are not rectified.
    cam2rectified = _pose(file["left_image/R"])
    cam2water = rectified2water @ cam2rectified
    left, right = (
        _camera(file[f"{side}_image"], out, f"{name}_{side}.png") for side in ("left", "right")
    )
    right["cam2front"] = right2left.tolist()
    points = file["pointcloud"][:, :3]
    write_array(out / f"{name}.npy", points[np.isfinite(points).all(1)].astype(np.float32))
    frame = Frame(
        sample_idx=0,
        sequence="",
        timestamp=seconds + milliseconds / 1000,
        images={CAMERA: left, RIGHT_CAMERA: right},
        cam_instances={CAMERA: []},
        water_plane=level_plane(cam2water[[2, 0, 1, 3]], 0).tolist(),
        lidar_path=f"{name}.npy",
        lidar2cam=(cam2rectified.T @ lidar2rectified).tolist(),
    )
    water2cam, boxes = np.linalg.inv(cam2water), file.get("bounding_boxes", {})
    for key in sorted(boxes, key=lambda key: int(key.rpartition("_")[2])):
        centre, size, turn = (
            np.ravel(boxes[key][k]) for k in ("location", "dimensions", "rotation_y")
        )
        # At a turn of 0 the length lies along z, and sizes are stored as width, height, length.
        pose = water2cam @ _pose(Rotation.from_euler("y", turn[0]).as_matrix(), centre)
        add_leaning_box(frame, 0, pose[:3, 3], pose[:3, 2::-1].T, size[::-1])
    return frame
