"""Folders of YOLO text files, from Ultralytics, CVAT, Roboflow, Label Studio or PoLaRIS."""

import re
from os.path import commonpath
from pathlib import Path
from typing import NamedTuple

import numpy as np
import yaml

from gaussianfusion.datasets.dialects import check_roboflow
from gaussianfusion.datasets.frame_index import FrameIndex, video_frame_number
from gaussianfusion.datasets.schema import CAMERA, Frame
from gaussianfusion.errors import UserError
from gaussianfusion.files import read_text
from gaussianfusion.labelling.sightings import Box2D, FrameBoxes

_NAME_LISTS = ("classes.txt", "obj.names", "_darknet.labels")
_OTHER_CAMERAS = {"right", "tir", "lidar", "radar"}
_OTHER_TEXTS = re.compile(r"(readme.*|train|val|valid|validation|test)\.txt", re.IGNORECASE)
# Ultralytics names a video's frames after the video, and counts them from 1.
_VIDEO_FRAME = re.compile(r"camera_([1-9]\d*)", re.IGNORECASE)
_OVERHANG = 0.001  # of the image, which rounding may add
_Row = tuple[int, list[float]]


class _Classes(NamedTuple):
    names: dict[int, str]
    has_keypoints: bool = False


def _read_classes(path: Path) -> _Classes | None:
    if path.name.lower() in _NAME_LISTS:
        names = filter(None, map(str.strip, read_text(path).splitlines()))
        return _Classes(dict(enumerate(names)))
    if path.suffix.lower() not in (".yaml", ".yml"):
        return None
    try:
        # Every value stays text, so that a class may be called "no".
        content = yaml.load(read_text(path), yaml.BaseLoader)
        if not isinstance(content, dict) or "names" not in content:
            return None
        given = content["names"]
        pairs = enumerate(given) if isinstance(given, list) else given.items()
        return _Classes({int(key): str(name) for key, name in pairs}, "kpt_shape" in content)
    except yaml.YAMLError, AttributeError, ValueError, RecursionError:
        raise UserError(f"{path}: `names` should list the classes. Correct the file.") from None


def _read_rows(path: Path) -> list[_Row]:
    rows: list[_Row] = []
    for number, line in enumerate(read_text(path).splitlines(), 1):
        text = line.partition("#")[0]
        # Beside commas alone a comma separates. Otherwise it is a decimal mark.
        text = text.replace(",", " " if "." in text else ".")
        try:
            if values := list(map(float, text.replace(";", " ").replace('"', " ").split())):
                rows.append((number, values))
        except ValueError:
            if rows or not text.strip().lower().startswith("class"):  # a header
                raise _bad_row(path, number) from None
    return rows


def _bad_row(path: Path, line: int) -> UserError:
    return UserError(
        f"{path}, line {line}: a row is a class from classes.txt or data.yaml, then the box's "
        "centre and size, or an outline's points, as fractions of the image. Correct it."
    )


def _widths_with_ids(rows: list[_Row]) -> set[int]:
    """The lengths of row that end in a track's id. No score or coordinate is always whole."""
    ends: dict[int, list[float]] = {}
    for _, values in rows:
        ends.setdefault(len(values), []).append(values[-1])
    return {
        width
        for width, last in ends.items()
        if width > 5
        and all(value.is_integer() and value >= 0 for value in last)
        and (max(last) > 1 or width == 7 or (width % 2 == 0 and min(last) == 0))
    }


def _box(values: list[float], frame: Frame, classes: _Classes, track: int) -> Box2D:
    """From a row without an id. Raises ValueError for one that is no box."""
    kind, *numbers = values[:5] if classes.has_keypoints else values
    score = numbers.pop() if len(numbers) % 2 else 1.0
    inside = all(-_OVERHANG <= value <= 1 + _OVERHANG for value in (*numbers, score))
    if len(numbers) < 4 or not inside or (classes.names and kind not in classes.names):
        raise ValueError
    points = np.reshape(numbers, (-1, 2))
    if len(points) == 2:
        points = points[0] + np.array([[-0.5], [0.5]]) * points[1]
    camera = frame["images"][CAMERA]
    corners = np.array([points.min(0), points.max(0)]) * [camera["width"], camera["height"]]
    name = classes.names[int(kind)] if classes.names else "obstacle"
    return Box2D(tuple(corners.ravel()), name, track, score)


def _image_name(parts: tuple[str, ...], from_video: bool) -> str:
    counted = _VIDEO_FRAME.fullmatch(Path(parts[-1]).stem) if from_video else None
    return "/".join([*parts[:-1], f"{int(counted[1]) - 1}.txt" if counted else parts[-1]])


def label_files(folder: Path) -> list[Path]:
    return [
        path
        for path in sorted(folder.rglob("[!.]*"))
        if path.suffix.lower() == ".txt"
        and path.name.lower() not in _NAME_LISTS
        and not _OTHER_TEXTS.fullmatch(path.name)
        and not _OTHER_CAMERAS.intersection(path.relative_to(folder).parts)
    ]


def read_yolo(folder: Path, index: FrameIndex) -> FrameBoxes:
    check_roboflow(folder)
    # The folder that is named may be the labels/ or the labels/train/ of an export.
    above = [parent for parent in folder.resolve().parents[:2] if "labels" in folder.parts[-2:]]
    candidates = [*folder.resolve().rglob("[!.]*"), *(p for up in above for p in up.iterdir())]
    lists = {p: found for p in sorted(candidates) if p.is_file() and (found := _read_classes(p))}
    paths = label_files(folder)
    from_video = any(video_frame_number(frame) is not None for frame in index.in_sequence(None))
    names = [_image_name(path.relative_to(folder).parts, from_video) for path in paths]
    frames = index.find_all([dict(file_name=name) for name in names])
    rows = {path: _read_rows(path) for path, frame in zip(paths, frames) if frame}
    with_ids = _widths_with_ids([row for own in rows.values() for row in own])
    for path, frame in zip(paths, frames):
        if frame is None:
            yield None, []
            continue
        # Each sequence may have its own list, in its own order.
        own = path.resolve()
        nearest = max(lists, key=lambda other: len(commonpath([other, own])), default=None)
        classes, boxes = lists[nearest] if nearest else _Classes({}), []
        for line, values in rows[path]:
            try:
                if path.parent.name.startswith("id_"):  # PoLaRIS counts ships and buoys apart.
                    track = int(2 * values.pop(1)) + (1 if "buoy" in path.parts else 0)
                else:
                    tracked = len(values) in with_ids and not classes.has_keypoints
                    track = int(values.pop()) if tracked else -1
                boxes.append(_box(values, frame, classes, track))
            except ValueError, IndexError, OverflowError:
                raise _bad_row(path, line) from None
        yield frame, boxes
