"""A user's own rig, in the layout that docs/own-rig.md describes."""

import re
from collections.abc import Iterator
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np
from tqdm import tqdm

from gaussianfusion.converters import camera_files
from gaussianfusion.converters.assembly import convert_recordings
from gaussianfusion.converters.radar_only import convert_turns
from gaussianfusion.converters.recording import Options, find_entry, find_sequences, turn_periods
from gaussianfusion.converters.source_files import has_sources, read_sources, rig_path
from gaussianfusion.converters.unpacking import unpack_once
from gaussianfusion.datasets.recordings import Recording, TimedFiles
from gaussianfusion.errors import UserError
from gaussianfusion.files import list_files
from gaussianfusion.radar.point_files import POINT_SUFFIXES
from gaussianfusion.radar.turns import Sweep, Turn
from gaussianfusion.sensors.ais import decode_sentences
from gaussianfusion.sensors.images import IMAGE_SUFFIXES, read_exif
from gaussianfusion.sensors.navigation_files import read_nmea, read_poses
from gaussianfusion.sensors.rig import MAX_RADAR_RANGE, MIN_RADAR_RANGE, CameraRig, RadarRig, Rig
from gaussianfusion.sensors.tables import Row, read_numbers, read_rows, time_order, to_numbers
from gaussianfusion.sensors.video import VIDEO_SUFFIXES, VideoIndex, index_video, read_frames

_MAX_PERIOD = 4.5  # seconds; no marine radar turns more slowly
_NORTH_UP = dict(head=False, headup=False, hu=False, north=True, northup=True, nu=True)
_VIDEOS = tuple(f"camera{suffix}" for suffix in VIDEO_SUFFIXES)
_TABLE_SUFFIXES = ".csv", ".txt", ".tsv"


def convert(source: Path, out: Path, **common: Any) -> None:
    """Convert a sequence or a folder of them. `common` are the fields of `Options`."""
    options = Options(**common)
    # A sequence whose camera is misnamed is still found by its tables, and then refused.
    marks = "camera", *_VIDEOS, "camera.csv", "radar.csv", "radar"
    folders = find_sequences(source, marks, lambda folder: has_sources(folder, source))
    recordings = []
    for folder in tqdm(folders, "sequences"):
        files = read_sources(folder, source)
        files.refuse_live()
        plain = unpack_once(files, out) if files.has_files else folder
        recordings.append(_read(plain, source, out, options))
    if all(recording.rig.camera is None for recording in recordings):
        convert_turns(recordings, out, options)
    else:
        convert_recordings("folder", recordings, out, options)


def read_for_run(folder: Path, options: Options, with_camera: bool) -> Recording:
    """Only the sensors that `gfpp run` uses. A position is kept even if there is no heading."""
    rig = _read_rig(folder, folder.resolve().parent, ("radar",))
    rig = rig.model_copy(update=dict(right=None, lidar=None))
    recording = Recording(folder.resolve().name, rig)
    if with_camera:
        recording = _with_camera(folder, rig, Path())
    _add_radar(recording, folder, options)
    _add_navigation(recording, folder, need_heading=False)
    return recording


def table_path(folder: Path, sensor: str) -> Path:
    names = [sensor + suffix for suffix in _TABLE_SUFFIXES]
    return find_entry(folder, *names) or folder / names[0]


def _read_rig(folder: Path, source: Path, sensors: tuple[str, ...]) -> Rig:
    """The sequence's own or the shared one, which must have those `sensors` that have files."""
    path = rig_path(folder, source)
    rig = Rig.read(path)
    for sensor in sensors:
        files = find_entry(folder, sensor, *(_VIDEOS if sensor == "camera" else ()))
        if files and getattr(rig, sensor) is None:
            raise UserError(f"{path}: has no `{sensor}`, though {files} exists. Add it.")
    return rig


def _read(folder: Path, source: Path, out: Path, options: Options) -> Recording:
    sensors = "camera", "right", "lidar", *(["radar"] if options.radar else [])
    rig = _read_rig(folder, source, sensors)
    recording = (
        _with_camera(folder, rig, out) if rig.camera else Recording(folder.resolve().name, rig)
    )
    if rig.right:
        right, recording.right = _read_camera(folder, "right", rig.right)
        recording.rig = recording.rig.model_copy(update=dict(right=right))
    _add_radar(recording, folder, options)
    if rig.lidar:
        recording.lidar = _all_files(folder, "lidar", (".npy",))
    _add_navigation(recording, folder)
    recording.water_masks = find_entry(folder, "water_masks")
    recording.labels = find_entry(folder, "labels.json")
    return recording


def _with_camera(folder: Path, rig: Rig, out: Path) -> Recording:
    name = folder.resolve().name
    if video := find_entry(folder, *_VIDEOS):
        return _video_recording(name, video, rig, out)
    camera, images = _read_camera(folder, "camera", rig.require_camera())
    return Recording(name, rig.model_copy(update=dict(camera=camera)), images)


def _add_radar(recording: Recording, folder: Path, options: Options) -> None:
    radar = None
    if recording.rig.radar and options.radar:
        radar = options.applied_to(recording.rig.radar)
        _add_turns(recording, folder, radar)
    recording.rig = recording.rig.model_copy(update=dict(radar=radar))


def _add_navigation(recording: Recording, folder: Path, need_heading: bool = True) -> None:
    variation = recording.rig.navigation.variation
    if table_path(folder, "poses").exists():
        recording.navigation = read_poses(table_path(folder, "poses"), variation)
    elif log := find_entry(folder, "nmea.log", "nmea.txt", "nmea.nmea"):
        times = recording.camera.times.tolist() or [turn.sweep.end for turn in recording.turns]
        near = float(np.median(times)) if times else None
        navigation, notes = read_nmea(log, variation, near)
        if navigation.bus.has("heading") or not need_heading:
            recording.navigation = navigation
        recording.ais = lambda: decode_sentences(navigation.ais_sentences())
        recording.notes += notes
    else:
        recording.notes.append("no poses.csv or nmea.log, so there is no de-skew")


def _timed_rows(
    folder: Path, sensor: str, suffixes: tuple[str, ...], columns: str
) -> tuple[list[Row], np.ndarray, list[Path | None]]:
    """The rows of `<sensor>.csv` in order of time, with their times and those files that exist."""
    table = table_path(folder, sensor)
    rows = read_rows(table, columns)
    times = to_numbers(table, rows, "time")
    names = [PureWindowsPath(row.cells["file"]).name.lower() for row in rows]
    order = time_order(table, times, names)
    files = list_files(find_entry(folder, sensor) or folder / sensor, suffixes)
    known = {key.lower(): path for path in files for key in (path.name, path.stem)}
    return [rows[i] for i in order], times[order], [known.get(names[i]) for i in order]


def _absent_files(folder: Path, sensor: str, suffixes: tuple, rows: list[Row]) -> UserError:
    names = ", ".join(row.cells["file"] for row in rows[:5])
    return UserError(
        f"{table_path(folder, sensor)}: {len(rows)} files are not in {folder / sensor} as "
        f"{' '.join(suffixes)}: {names}. Copy them there, or delete their rows."
    )


def _all_files(folder: Path, sensor: str, suffixes: tuple[str, ...]) -> TimedFiles:
    rows, times, paths = _timed_rows(folder, sensor, suffixes, "time file")
    if absent := [row for row, path in zip(rows, paths) if path is None]:
        raise _absent_files(folder, sensor, suffixes, absent)
    return TimedFiles(times, [path for path in paths if path])


def _read_camera(folder: Path, sensor: str, camera: CameraRig) -> tuple[CameraRig, TimedFiles]:
    images = _all_files(folder, sensor, IMAGE_SUFFIXES)
    for path in images.paths:
        if tag := read_exif(path):
            return camera_files.as_shown(camera, tag.quarter_turns, tag.stored_size, path), images
    return camera, images


def _video_times(video: VideoIndex, camera: CameraRig) -> tuple[np.ndarray, np.ndarray]:
    """Unix seconds (n,) and the numbers (n,) of their frames."""
    table, count = table_path(video.path.parent, "camera"), len(video.offsets)
    if table.exists():
        times, numbers = read_numbers(table, "time frame").T
        order = time_order(table, times, numbers.tolist())
        if numbers.min() < 0 or numbers.max() >= count or (numbers % 1).any():
            raise UserError(
                f"{video.path}: has the frames 0 to {count - 1}, but {table.name} has "
                f"{numbers.min():g} to {numbers.max():g}. Count from 0, and shorten the table if "
                "the video is cut short."
            )
        return times[order], numbers[order].astype(int)
    if camera.start_time is None:
        raise UserError(
            f"{video.path}: has no times. Give camera.start_time in rig.json, or camera.csv."
        )
    if video.restart is not None:
        raise UserError(
            f"{video.path}: its clock restarts at frame {video.restart}, as where recordings are "
            "joined, so the later times are unknown. Give each piece its own folder and "
            "start_time, or give every frame's time in camera.csv."
        )
    return camera.start_time.timestamp() + video.offsets, np.arange(count)


def _video_recording(name: str, path: Path, rig: Rig, out: Path) -> Recording:
    size = rig.require_camera().width, rig.require_camera().height
    video = index_video(path, size, rig.require_camera().video_stream)
    camera = camera_files.as_shown(rig.require_camera(), video.quarter_turns, video.size, path)
    times, numbers = _video_times(video, camera)
    paths = [camera_files.frame_path(out, name, number) for number in numbers]

    def extract(chosen: list[int]) -> None:
        turned = camera.rotation_tag == "apply"
        camera_files.write_frames(video, numbers[chosen].tolist(), turned, out, name)

    def decode(chosen: list[int]) -> Iterator[tuple[int, np.ndarray]]:
        indices = dict(zip(numbers[chosen].tolist(), chosen))
        frames = read_frames(video, set(indices), camera.rotation_tag == "apply", progress=False)
        return ((indices[number], image) for number, image in frames)

    rig = rig.model_copy(update=dict(camera=camera))
    recording = Recording(name, rig, TimedFiles(times, paths), extract=extract, decode=decode)
    if video.cut_short:
        recording.notes.append(
            f"{path.name} is cut short: it ends after {video.offsets[-1]:.1f} of its "
            f"{video.stated_seconds:.1f} s"
        )
    return recording


def _add_turns(recording: Recording, folder: Path, radar: RadarRig) -> None:
    suffixes = POINT_SUFFIXES if radar.layout == "points" else IMAGE_SUFFIXES
    rows, ends, paths = _timed_rows(folder, "radar", suffixes, "time file [range] [orientation]")
    if absent := [row for row, path in zip(rows, paths) if path is None]:
        if 2 * len(absent) > len(rows):
            raise _absent_files(folder, "radar", suffixes, absent)
        recording.notes.append(f"{len(absent)} radar files are not there, and are skipped")
    table = table_path(folder, "radar")
    periods = np.zeros(len(ends)) if radar.layout == "points" else turn_periods(ends)
    if radar.period is None and np.median(periods) > _MAX_PERIOD:
        raise UserError(
            f"{table}: rows are {np.median(periods):.0f} s apart, which is longer than any turn. "
            "Give the seconds of one turn as radar.period in rig.json."
        )
    ranges = np.nan_to_num(to_numbers(table, rows, "range", blanks=True), nan=radar.range or 0)
    for row, end, period, reach, path in zip(rows, ends, periods, ranges.tolist(), paths):
        orientation = row.cells.get("orientation") or radar.orientation
        north_up = _NORTH_UP.get(re.sub(r"[-_ ]", "", orientation.lower()))
        if not MIN_RADAR_RANGE <= reach <= MAX_RADAR_RANGE or north_up is None:
            raise UserError(
                f"{table}, line {row.line}: a turn needs a range in metres, from "
                f"{MIN_RADAR_RANGE:g} to {MAX_RADAR_RANGE:,.0f}, and head-up or north-up. Give "
                "them in this row, or for all turns in rig.json."
            )
        if path:
            seconds = 0 if radar.layout == "points" else radar.period or period
            sweep = Sweep.steady(end, seconds, radar, north_up)
            recording.turns.append(Turn(path, sweep, reach, north_up))
