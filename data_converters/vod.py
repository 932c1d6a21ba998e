"""View-of-Delft: road scenes in two KITTI-like trees, `radar/` and `lidar/`."""

import re
from pathlib import Path

import numpy as np
from tqdm import tqdm

from gaussianfusion.converters.checks import write_checked
from gaussianfusion.converters.leaning_boxes import add_leaning_box
from gaussianfusion.datasets import schema
from gaussianfusion.datasets.infos import UNLABELLED, relative_path, write_radar
from gaussianfusion.datasets.schema import CAMERA, Frame
from gaussianfusion.datasets.splits import split_frames
from gaussianfusion.errors import UserError
from gaussianfusion.files import list_files, read_bytes, read_text
from gaussianfusion.geometry.camera import in_view
from gaussianfusion.geometry.poses import transform
from gaussianfusion.sensors.images import IMAGE_SUFFIXES, read_image

CLASSES = "Car", "Pedestrian", "Cyclist"
RADAR_COLUMNS = ["x", "y", "z", "rcs", "radial_speed"]
RADAR_RANGE = 100.0
PROTOCOL = schema.Protocol(range_bands=[15.0, 30.0], ate_limit=5.0, ave_limit=9.4)
_RADAR_FIELDS, _RATE = 7, 10.0


def convert(source: Path, out: Path, classes: tuple[str, ...] = CLASSES) -> None:
    """Write infos. Objects of other `classes` become ignore regions."""
    radar, lidar = source / "radar/training", source / "lidar/training"
    images = list_files(lidar / "image_2", IMAGE_SUFFIXES) or list_files(
        radar / "image_2", IMAGE_SUFFIXES
    )
    if not (images := [path for path in images if path.stem.isdigit()]):
        raise UserError(
            f"{source}: no numbered images in lidar/training/image_2. Name the folder that holds "
            "radar/ and lidar/."
        )
    labelled: list[Frame] = []
    unlabelled: list[Frame] = []
    seen: set[str] = set()
    for image in tqdm(images, "vod", unit="frame"):
        frame, labels = _frame(image, radar, out), lidar / f"label_2/{image.stem}.txt"
        if labels.exists():
            seen |= _add_labels(frame, labels, lidar / f"calib/{image.stem}.txt", classes)
        (labelled if labels.exists() else unlabelled).append(frame)
    if labelled and classes != CLASSES and (unknown := {c.lower() for c in classes} - seen):
        raise UserError(f"{source}: no class {min(unknown)!r}. Choose among {sorted(seen)}.")
    splits = {**_splits(source / "lidar/ImageSets", labelled), UNLABELLED: unlabelled}
    metainfo = schema.make_metainfo("vod", list(classes), RADAR_COLUMNS, RADAR_RANGE, PROTOCOL)
    write_checked(out, metainfo, splits)


def _splits(folder: Path, frames: list[Frame]) -> dict[str, list[Frame]]:
    """The publisher's lists if they are there, and else stretches of the drive."""
    paths = {split: folder / f"{split}.txt" for split in ("train", "val", "test")}
    lists = {
        split: set(map(int, re.findall(r"\d+", read_text(path))))
        for split, path in paths.items()
        if path.exists()
    }
    if not lists:
        return split_frames(frames)
    return {split: [f for f in frames if f["sample_idx"] in ids] for split, ids in lists.items()}


def _matrix(path: Path, key: str) -> np.ndarray:
    """A calibration's (3, 4) matrix."""
    for line in read_text(path).splitlines():
        name, _, values = line.partition(":")
        try:
            if name.strip() == key:
                return np.array(values.split(), float).reshape(3, 4)
        except ValueError:
            break
    raise UserError(f"{path}: has no `{key}:` with 12 numbers. Copy the file again.")


def _frame(image: Path, tree: Path, out: Path) -> Frame:
    calibration, scan = tree / f"calib/{image.stem}.txt", tree / f"velodyne/{image.stem}.bin"
    cam2img, (height, width) = _matrix(calibration, "P2")[:, :3], read_image(image).shape[:2]
    content = read_bytes(scan)
    if len(content) % (4 * _RADAR_FIELDS):
        raise UserError(f"{scan}: not whole records of {_RADAR_FIELDS} floats. Copy it again.")
    rows = np.frombuffer(content, "<f4").reshape(-1, _RADAR_FIELDS)
    # In this tree the key means the radar. The speed is the one with the car's own taken out.
    places = transform(_matrix(calibration, "Tr_velo_to_cam"), rows[:, :3])
    points = np.column_stack([places, rows[:, [3, 5]]])
    keep = in_view(places, cam2img, width, 0.1) & (places[:, 2] <= RADAR_RANGE)
    camera = schema.Image(
        img_path=relative_path(image, out), cam2img=cam2img.tolist(), width=width, height=height
    )
    return Frame(
        sample_idx=int(image.stem),
        sequence="vod",
        timestamp=int(image.stem) / _RATE,
        images={CAMERA: camera},
        cam_instances={CAMERA: []},
        radar_points=write_radar(out, image.stem, points[keep & np.isfinite(points).all(1)]),
    )


def _add_labels(frame: Frame, path: Path, calibration: Path, classes: tuple[str, ...]) -> set[str]:
    """Returns the classes met, in lower case."""
    lidar2cam, names = _matrix(calibration, "Tr_velo_to_cam")[:, :3], [c.lower() for c in classes]
    seen = set()
    for number, line in enumerate(read_text(path).splitlines(), 1):
        if not line.strip():
            continue
        name, *fields = line.lower().split()
        try:
            height, width, length, x, y, z, rotation = map(float, fields[7:14])
        except ValueError:
            raise UserError(f"{path}, line {number}: not a KITTI label. Copy it again.") from None
        seen.add(name)
        # Boxes are upright for the LiDAR, against which the camera is pitched by about 7 degrees.
        turn = -(rotation + np.pi / 2)
        cos, sin = np.cos(turn), np.sin(turn)
        axes = np.array([[cos, sin, 0], [0, 0, 1], [-sin, cos, 0]]) @ lidar2cam.T
        label = names.index(name) if name in names else None
        add_leaning_box(
            frame, label, [x, y, z] + axes[1] * height / 2, axes, [length, height, width]
        )
    return seen
