"""A user's own rig, in the layout that docs/own-rig.md describes."""

from pathlib import Path, PureWindowsPath
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import AwareDatetime, BaseModel, ConfigDict, Field, FiniteFloat, TypeAdapter
from scipy.spatial.transform import Rotation
from tqdm import tqdm

from gaussianfusion.converters import video
from gaussianfusion.converters.assembly import convert_recordings
from gaussianfusion.converters.nmea import read_nmea
from gaussianfusion.converters.recording import (
    Camera,
    Lidar,
    Navigation,
    Options,
    Recording,
    find_sequences,
    make_navigation,
    turn_periods,
)
from gaussianfusion.errors import UserError
from gaussianfusion.geometry.poses import CAMERA_AXES, UP_AXES, mount_pose
from gaussianfusion.io import schema
from gaussianfusion.io.files import list_files, read_json, validate
from gaussianfusion.io.images import IMAGE_SUFFIXES
from gaussianfusion.io.tables import Rows, read_numbers, read_rows, time_order, to_numbers
from gaussianfusion.radar.turns import POINT_SUFFIXES, Sweep, Turn

_Metres = Annotated[float, Field(ge=-500, le=500)]
_MAX_PERIOD = 4.5
_ORIENTATIONS = {"head": False, "head-up": False, "north": True, "north-up": True}


class _Mount(BaseModel):
    # A misspelt key would otherwise leave a default in place, and the boxes plausible.
    model_config = ConfigDict(extra="forbid")

    position: tuple[_Metres, _Metres, _Metres] = (0, 0, 0)
    yaw: FiniteFloat = 0
    pitch: FiniteFloat = 0
    roll: FiniteFloat = 0

    def pose(self, axes: np.ndarray) -> np.ndarray:
        return mount_pose(self.position, (self.yaw, self.pitch, self.roll), axes)


class _Camera(_Mount):
    width: schema.Pixels
    height: schema.Pixels
    cam2img: schema.Intrinsics
    distortion: schema.Distortion | None = None
    start_time: AwareDatetime | None = None


class _Radar(_Mount):
    layout: Literal["top_view", "polar", "points"]
    range: Annotated[float, Field(gt=0, le=200_000)] | None = None
    orientation: Literal["head-up", "north-up"] = "head-up"
    period: schema.Positive | None = None


class _Rig(BaseModel):
    model_config = ConfigDict(extra="forbid")

    camera: _Camera
    camera_height: Annotated[float, Field(gt=0, le=100)]
    right: _Camera | None = None
    radar: _Radar | None = None
    lidar: _Mount | None = None


def convert(source: Path, out: Path, **common: Any) -> None:
    """Convert a sequence or a folder of them. `common` are the fields of `Options`."""
    options = Options(**common)
    marks = ("camera", *(f"camera{s}" for v in video.VIDEO_SUFFIXES for s in (v, v.upper())))
    folders = find_sequences(source, marks)
    recordings = [_read(folder, source, out, options) for folder in tqdm(folders, "sequences")]
    convert_recordings("folder", recordings, out, options)


def _find(folder: Path, stem: str, suffixes: tuple[str, ...]) -> Path | None:
    return next((p for p in list_files(folder, suffixes) if p.stem.lower() == stem), None)


def _table(folder: Path, sensor: str) -> Path:
    return _find(folder, sensor, (".csv", ".txt", ".tsv")) or folder / f"{sensor}.csv"


def _read(folder: Path, source: Path, out: Path, options: Options) -> Recording:
    path = next(
        (f / "rig.json" for f in (folder, source) if (f / "rig.json").exists()), folder / "rig.json"
    )
    rig, name = validate(TypeAdapter(_Rig), read_json(path), path), folder.resolve().name
    for sensor in ("right", "lidar", *["radar"] * options.radar):
        if (folder / sensor).is_dir() and getattr(rig, sensor) is None:
            raise UserError(f"{path}: has no `{sensor}`, though {folder / sensor} exists. Add it.")

    if film := _find(folder, "camera", video.VIDEO_SUFFIXES):
        recording = _video_recording(name, film, rig, out)
    else:
        recording = Recording(name, _read_camera(folder, "camera", rig.camera), rig.camera_height)
    if rig.right:
        recording.right = _read_camera(folder, "right", rig.right)
    if rig.radar and options.radar:
        _add_radar(recording, folder, rig.radar)
    if rig.lidar:
        _, times, paths = _timed_files(folder, "lidar", (".npy",))
        recording.lidar = Lidar(rig.lidar.pose(UP_AXES), times, paths)
    if _table(folder, "poses").exists():
        recording.navigation = _read_poses(_table(folder, "poses"))
    elif log := _find(folder, "nmea", (".log", ".txt", ".nmea")):
        recording.navigation, recording.notes = read_nmea(log)
    else:
        recording.notes.append("no poses.csv or nmea.log, so there is no de-skew")
    recording.water_masks = folder / "water_masks"
    recording.labels = _find(folder, "labels", (".json",))
    return recording


def _timed_files(
    folder: Path, sensor: str, suffixes: tuple[str, ...], columns: str = "time file"
) -> tuple[Rows, np.ndarray, list[Path]]:
    """The rows of `<sensor>.csv` in order of time, with their times and their files."""
    table, files = _table(folder, sensor), list_files(folder / sensor, suffixes)
    rows = read_rows(table, columns)
    times = to_numbers(table, rows, [0])[:, 0]
    order = time_order(table, times)
    known = {key.lower(): path for path in files for key in (path.name, path.stem)}
    names = [PureWindowsPath(rows[index][1][1]).name for index in order]
    if absent := [name for name in names if name.lower() not in known]:
        raise UserError(
            f"{table}: {len(absent)} files are not in {folder / sensor} as {' '.join(suffixes)}: "
            f"{', '.join(absent[:5])}. Copy them there, or delete their rows."
        )
    return [rows[index] for index in order], times[order], [known[name.lower()] for name in names]


def _camera(entry: _Camera, times: np.ndarray, paths: list[Path]) -> Camera:
    lens = schema.Image(img_path="", cam2img=entry.cam2img, width=entry.width, height=entry.height)
    if entry.distortion:
        lens["distortion"] = entry.distortion
    return Camera(lens, entry.pose(CAMERA_AXES), times, paths)


def _read_camera(folder: Path, sensor: str, entry: _Camera) -> Camera:
    return _camera(entry, *_timed_files(folder, sensor, IMAGE_SUFFIXES)[1:])


def _video_recording(name: str, film: Path, rig: _Rig, out: Path) -> Recording:
    table = _table(film.parent, "camera")
    if table.exists():
        times, numbers = read_numbers(table, "time frame").T
    elif rig.camera.start_time:
        times = rig.camera.start_time.timestamp() + video.frame_offsets(film)
        numbers = np.arange(len(times))
    else:
        raise UserError(f"{film}: has no times. Give camera.start_time in rig.json, or camera.csv.")
    order = time_order(table, times)
    numbers = numbers[order].astype(int)
    paths = [out / "frames" / name / f"{number:06d}.jpg" for number in numbers]

    def extract(chosen: list[int]) -> None:
        video.write_frames(film, {numbers[index]: paths[index] for index in chosen})

    return Recording(
        name, _camera(rig.camera, times[order], paths), rig.camera_height, extract=extract
    )


def _add_radar(recording: Recording, folder: Path, radar: _Radar) -> None:
    suffixes = POINT_SUFFIXES if radar.layout == "points" else IMAGE_SUFFIXES
    rows, ends, paths = _timed_files(folder, "radar", suffixes, "time file [range] [orientation]")
    table = _table(folder, "radar")
    periods = turn_periods(ends) * (radar.layout != "points")
    if radar.period is None and np.median(periods) > _MAX_PERIOD:
        raise UserError(
            f"{table}: rows are {np.median(periods):.0f} s apart, which is longer than any turn. "
            "Give the seconds of one turn as radar.period in rig.json."
        )
    for (line, fields), end, period, path in zip(rows, ends, periods, paths):
        reach = to_numbers(table, [(line, fields)], [2]).item() if any(fields[2:3]) else radar.range
        orientation = fields[3].lower() if len(fields) > 3 else radar.orientation
        # Radars show their range in miles, and a number that small is no range in metres.
        if reach is None or reach < 25 or orientation not in _ORIENTATIONS:
            raise UserError(
                f"{table}, line {line}: a turn needs a range in metres (25 or more), and head-up "
                "or north-up. Give them in this row, or for all turns in rig.json."
            )
        sweep, north_up = Sweep.steady(end, radar.period or period), _ORIENTATIONS[orientation]
        recording.turns.append(
            Turn(path, sweep, reach, polar=radar.layout == "polar", north_up=north_up)
        )
        recording.radar_range = max(recording.radar_range, reach)
    recording.radar2body = radar.pose(UP_AXES)


def _read_poses(path: Path) -> Navigation:
    rows = read_numbers(path, "time latitude longitude heading [pitch] [roll]")
    if rows.shape[1] == 5:
        raise UserError(f"{path}: has pitch but no roll. Give both, or neither.")
    angles = np.pad(rows[:, 3:], ((0, 0), (0, 6 - rows.shape[1])))
    places = np.pad(rows[:, 1:3], ((0, 0), (0, 1)))
    time_order(path, rows[:, 0])
    rotations = Rotation.from_euler("ZYX", angles, degrees=True)
    return make_navigation(path, rows[:, 0], places, rotations, rows.shape[1] == 6)
