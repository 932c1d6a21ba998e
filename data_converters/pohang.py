"""The raw Pohang Canal dataset, whole or partly downloaded."""

import contextlib
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pymap3d
import utm
from pydantic import FiniteFloat, TypeAdapter
from scipy.spatial.transform import Rotation
from tqdm import tqdm
from typing_extensions import TypedDict

from gaussianfusion.converters.assembly import convert_recordings
from gaussianfusion.converters.recording import Options, find_sequences, turn_periods
from gaussianfusion.datasets import schema
from gaussianfusion.datasets.recordings import Recording, TimedFiles
from gaussianfusion.errors import UserError
from gaussianfusion.files import list_files, read_json
from gaussianfusion.geometry.poses import pose_matrix
from gaussianfusion.radar.turns import Sweep, Turn
from gaussianfusion.sensors.images import IMAGE_SUFFIXES, read_radar_image
from gaussianfusion.sensors.navigation import Navigation
from gaussianfusion.sensors.navigation_files import from_table
from gaussianfusion.sensors.rig import CameraRig, Mount, RadarRig, Rig
from gaussianfusion.sensors.tables import read_numbers, time_order
from gaussianfusion.validation import Distortion, Pixels, Positive, Quaternion, Vector3, validate

METRES_PER_PIXEL = schema.POHANG_RADAR_RANGE / 1024
CAMERA_HEIGHT = 2.6
"""Metres above the water, from stereo on a real frame."""
_UTM_ZONE = 52, "N"
_HALF_SCAN = 0.05
_MAX_LEVER = 500.0
_CAMERA_FILES = (
    "calibration/extrinsics.json",
    "calibration/intrinsics.json",
    "stereo/timestamp.txt",
    "stereo/left_images",
)
_RADAR_FILES = "radar/timestamp.txt", "radar/images"
_BASELINE = "navigation/baseline.txt"


class _Extrinsic(TypedDict):
    quaternion: Quaternion
    translation: Vector3


class _Scales(TypedDict, total=False):
    metres_per_pixel: Positive
    camera_height: Positive


class _Intrinsic(TypedDict):
    focal_length: Positive
    cc_x: FiniteFloat
    cc_y: FiniteFloat
    distortion_coefficients: Distortion
    image_width: Pixels
    image_height: Pixels


_EXTRINSIC, _INTRINSIC = TypeAdapter(dict[str, _Extrinsic]), TypeAdapter(dict[str, _Intrinsic])


def convert(
    source: Path,
    out: Path,
    metres_per_pixel: float | None = None,
    bow: float = 0.0,
    camera_height: float | None = None,
    **common: Any,
) -> None:
    """Convert a sequence or a folder of them. `common` are the fields of `Options`."""
    options = Options(**common)
    folders = find_sequences(source, ("stereo", "calibration", "stereo.zip", "calibration.zip"))
    _check_download(folders, options)
    recordings = [
        _read(folder, options, metres_per_pixel, bow, camera_height)
        for folder in tqdm(folders, "sequences")
    ]
    convert_recordings("pohang", recordings, out, options)


def read_for_run(folder: Path, options: Options) -> Recording:
    """Whatever has been downloaded of its radar and its navigation."""
    options = replace(options, radar=(folder / "radar").exists(), deskew=False)
    _check_download([folder], options)
    return _read(folder, options)


def _read(
    folder: Path,
    options: Options,
    metres_per_pixel: float | None = None,
    bow: float = 0.0,
    camera_height: float | None = None,
) -> Recording:
    path = folder / schema.POHANG_SCALES_FILE
    scales = validate(TypeAdapter(_Scales), read_json(path) if path.exists() else {}, path)
    recording = _read_sequence(folder, camera_height or scales.get("camera_height", CAMERA_HEIGHT))
    if options.radar:
        scale = metres_per_pixel or scales.get("metres_per_pixel", METRES_PER_PIXEL)
        _add_radar(recording, folder, scale, bow, options)
    return recording


def _check_download(folders: list[Path], options: Options) -> None:
    needed = list(_CAMERA_FILES)
    if options.radar:
        needed += _RADAR_FILES
    if options.radar and options.deskew:
        needed.append(_BASELINE)
    missing = {
        folder: [name for name in needed if not (folder / name).exists()] for folder in folders
    }
    names = {name for lacking in missing.values() for name in lacking}
    if not names:
        return
    listing = "; ".join(
        f"{f} lacks {', '.join(lacking)}" for f, lacking in missing.items() if lacking
    )
    archives = ", ".join(sorted({f"{name.partition('/')[0]}.zip" for name in names}))
    without = "--no-deskew" if names == {_BASELINE} else "--no-radar"
    otherwise = f", or convert with {without}" if names.isdisjoint(_CAMERA_FILES) else ""
    raise UserError(f"{listing}. Download {archives} and unpack in place{otherwise}.")


def _sensor(path: Path, form: TypeAdapter, *names: str) -> Any:
    """The first of these sensors that a calibration file has, or None."""
    content = read_json(path)
    name = next((name for name in names if isinstance(content, dict) and name in content), None)
    return name and validate(form, {name: content[name]}, path)[name]


def _mount(folder: Path, *names: str) -> np.ndarray:
    path = folder / "calibration/extrinsics.json"
    if not (entry := _sensor(path, _EXTRINSIC, *names)):
        raise UserError(f"{path}: has no {' or '.join(names)}. Download calibration.zip again.")
    if np.abs(entry["translation"]).max() > _MAX_LEVER:
        raise UserError(f"{path}: {names[0]} would be far off the ship. Give metres.")
    pose = pose_matrix(Rotation.from_quat(entry["quaternion"]), entry["translation"])
    # In the body frame a camera's y points down, and a radar's or a LiDAR's z points up.
    if (pose[2, 1] if names[0].startswith("stereo") else -pose[2, 2]) < 0.7 or pose[0, 0] < -0.7:
        raise UserError(f"{path}: {names[0]} would not be upright. Order quaternions x, y, z, w.")
    return pose


def _timed_files(table: Path, folder: Path) -> tuple[np.ndarray, list[Path], int]:
    """The times and files of a timestamp.txt that are there, and how many are not."""
    rows = read_numbers(table, "time seq")
    files = {int(p.stem): p for p in list_files(folder, IMAGE_SUFFIXES) if p.stem.isdigit()}
    rows = rows[time_order(table, rows[:, 0], rows[:, 1].tolist())]
    present = rows[[int(seq) in files for seq in rows[:, 1]]]
    return present[:, 0], [files[int(seq)] for seq in present[:, 1]], len(rows) - len(present)


def _read_camera(folder: Path, side: str) -> tuple[CameraRig, TimedFiles, int]:
    path = folder / "calibration/intrinsics.json"
    if not (entry := _sensor(path, _INTRINSIC, f"stereo_{side}")):
        raise UserError(f"{path}: has no stereo_{side}. Download calibration.zip again.")
    focal = entry["focal_length"]
    camera = CameraRig(
        cam2img=[[focal, 0, entry["cc_x"]], [0, focal, entry["cc_y"]], [0, 0, 1]],
        width=entry["image_width"],
        height=entry["image_height"],
        distortion=entry["distortion_coefficients"],
        distortion_model="standard",
        rotation_tag="ignore",
        **CameraRig.keys_for(_mount(folder, f"stereo_{side}")),
    )
    times, paths, absent = _timed_files(
        folder / "stereo/timestamp.txt", folder / f"stereo/{side}_images"
    )
    return camera, TimedFiles(times, paths), absent


def _read_sequence(folder: Path, camera_height: float) -> Recording:
    camera, images, absent = _read_camera(folder, "left")
    if not images.paths:
        raise UserError(
            f"{folder}/stereo: none of the images in timestamp.txt is there. Unpack stereo.zip."
        )
    rig = validate(TypeAdapter(Rig), dict(camera=camera, camera_height=camera_height), folder)
    recording, right, lidar = Recording(folder.resolve().name, rig, images), None, None
    recording.water_masks = folder / "stereo/water_masks"
    if absent:
        recording.notes.append(f"{absent} images in timestamp.txt are not there")
    if (folder / "stereo/right_images").is_dir():
        right, recording.right, _ = _read_camera(folder, "right")
    if (folder / _BASELINE).exists():
        recording.navigation = _read_baseline(folder / _BASELINE)
    if (folder / "labels.json").exists():
        recording.labels = folder / "labels.json"
    scans = {
        float(path.stem) / (1 if "." in path.stem else 1e9): path
        for path in list_files(folder / "lidar/lidar_front/points", (".bin",))
        if path.stem.replace(".", "", 1).isdigit()
    }
    if scans:
        starts = sorted(scans)
        paths = [scans[start] for start in starts]
        recording.lidar = TimedFiles(np.array(starts) + _HALF_SCAN, paths)
        lidar = Mount(**Mount.keys_for(_mount(folder, "lidar_front")))
    recording.rig = rig.model_copy(update=dict(right=right, lidar=lidar))
    return recording


def _read_baseline(path: Path) -> Navigation:
    rows = read_numbers(path, "time qx qy qz qw x y z")
    rows = rows[time_order(path, rows[:, 0], list(map(bytes, rows)))]
    if np.abs(np.linalg.norm(rows[:, 1:5], axis=1) - 1).max() > 0.01:
        raise UserError(f"{path}: a quaternion is not of length 1. Download navigation.zip again.")
    rotations = Rotation.from_quat(rows[:, 1:5])
    if np.median(rotations.apply([0, 0, 1])[:, 2]) < 0.7:
        raise UserError(f"{path}: the ship would not be upright. Order quaternions x, y, z, w.")
    northing, easting, down = rows[:, 5:].T
    try:
        latitude, longitude = utm.to_latlon(easting, northing, *_UTM_ZONE)
        ahead = utm.to_latlon(easting, northing + 100, *_UTM_ZONE)
    except utm.OutOfRangeError:
        raise UserError(
            f"{path}: x and y should be UTM northing and easting. Check them."
        ) from None
    # Grid north is 0.22 degrees from true north here, which is 6 m at the radar's range.
    north, east, _ = pymap3d.geodetic2ned(*ahead, 0, latitude, longitude, 0)
    angles = rotations.as_euler("ZYX", degrees=True)
    angles[:, 0] = (angles[:, 0] + np.degrees(np.arctan2(east, north))) % 360
    return from_table(path, np.column_stack([rows[:, 0], latitude, longitude, angles, down]))


def _add_radar(
    recording: Recording, folder: Path, metres_per_pixel: float, bow: float, options: Options
) -> None:
    times, paths, absent = _timed_files(folder / "radar/timestamp.txt", folder / "radar/images")
    if not paths:
        raise UserError(
            f"{folder}/radar: none of the images in timestamp.txt is there. Unpack radar.zip, or "
            "convert with --no-radar."
        )
    if absent:
        recording.notes.append(f"{absent} radar images are not there")
    periods = turn_periods(times)
    # The two mounts differ by 0.7 m in height, which changes neither range nor bearing.
    mount = Mount.keys_for(_mount(folder, "radar_high", "radar_low"))
    reach = metres_per_pixel * _image_side(paths) / 2
    facts = dict(mount, layout="top_view", range=reach, bow=bow, period=np.median(periods))
    radar = options.applied_to(validate(TypeAdapter(RadarRig), facts, folder / "radar"))
    recording.rig = recording.rig.model_copy(update=dict(radar=radar))
    recording.metres_per_pixel = metres_per_pixel
    wedges = folder / "radar/timestamp_deg.txt"
    sweeps = _read_sweeps(wedges, radar) if wedges.exists() else {}
    if guessed := sum(int(path.stem) not in sweeps for path in paths):
        recording.notes.append(f"{guessed} turns are not in {wedges.name}, and taken as steady")
    for time, period, path in zip(times, periods, paths):
        sweep = sweeps.get(int(path.stem)) or Sweep.steady(time, period, radar, north_up=False)
        recording.turns.append(Turn(path, sweep, reach))


def _image_side(paths: list[Path]) -> int:
    """Of the first image that can be read. Bad ones are counted when their turn comes."""
    for path in paths[:-1]:
        with contextlib.suppress(UserError):
            return len(read_radar_image(path))
    return len(read_radar_image(paths[-1]))


def _read_sweeps(path: Path, radar: RadarRig) -> dict[int, Sweep]:
    """Each whole turn's sweep. A row gives the time at which a wedge was complete."""
    rows = read_numbers(path, "time seq start_deg end_deg")
    rows = rows[np.lexsort((rows[:, 0], rows[:, 1]))]
    sweeps = {}
    for turn in np.split(rows, np.flatnonzero(np.diff(rows[:, 1])) + 1):
        turn = turn[np.unique(turn[:, 0], return_index=True)[1]]
        if len(turn) < 2:
            continue
        degrees = np.unwrap([turn[0, 2], *turn[:, 3]], period=360)
        if degrees[-1] - degrees[0] > 270 and (np.diff(degrees) >= 0).all():
            rate = (turn[-1, 0] - turn[0, 0]) / (degrees[-1] - degrees[1])
            start = turn[0, 0] - rate * (degrees[1] - degrees[0])
            times = np.array([start, *turn[:, 0]]) - radar.delay
            sweeps[int(turn[0, 1])] = Sweep(degrees - radar.bow, times)
    return sweeps
