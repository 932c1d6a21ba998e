"""2D boxes as labelling tools save them: COCO JSON, CVAT XML, and YOLO or PoLaRIS text."""

import sys
from collections.abc import Iterator
from os.path import commonpath
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from gaussianfusion.errors import UserError
from gaussianfusion.geometry.boxes import box_area, box_overlap, clip_boxes
from gaussianfusion.io import benchmark
from gaussianfusion.io.files import read_bytes, read_text
from gaussianfusion.io.frame_index import FrameIndex
from gaussianfusion.io.schema import CAMERA, Frame
from gaussianfusion.io.tables import read_rows, to_numbers
from gaussianfusion.labelling.sightings import Box2D

IGNORE = ""
"""The kind of a box that is an ignore region."""
_NAME_FILES = ("classes.txt", "obj.names")
_OTHER_CAMERAS = {"right", "tir", "lidar", "radar"}
_Images = Iterator[tuple[Frame | None, list[Box2D]]]


def read_boxes(
    path: Path, frames: list[Frame], sequence: str | None = None
) -> dict[int, list[Box2D]]:
    """Boxes by `sample_idx`. A frame that the files do not mention is left out, not empty."""
    index = FrameIndex(frames, path, sequence)
    readers = {".json": _coco, ".xml": _cvat}
    if not path.is_dir() and path.suffix.lower() not in readers:
        raise UserError(f"{path}: name a COCO .json, a CVAT .xml, or a folder of YOLO .txt files.")
    boxes: dict[int, list[Box2D]] = {}
    strays = 0
    for frame, found in (
        _text_files(path, index) if path.is_dir() else readers[path.suffix.lower()](path, index)
    ):
        strays += frame is None
        if frame is not None:
            known = boxes.setdefault(frame["sample_idx"], [])
            benchmark.check_count(len(known) + len(found), path)
            _add(known, found, frame)
    if not boxes:
        example = Path(frames[0]["images"][CAMERA]["img_path"]).name
        raise UserError(
            f"{path}: names none of the converted images. Their names are like {example}."
        )
    if strays:
        print(f"{path}: {strays} images are not among the converted frames", file=sys.stderr)
    return boxes


def _add(known: list[Box2D], found: list[Box2D], frame: Frame) -> None:
    """PoLaRIS gives a moving object twice, once with its id. That one is kept."""
    camera, earlier = frame["images"][CAMERA], np.array([box.bbox for box in known]).reshape(-1, 4)
    for box in found:
        corners = clip_boxes(np.array([box.bbox]), camera["width"], camera["height"])
        if not box_area(corners)[0]:
            continue
        box = box._replace(bbox=tuple(corners[0].tolist()))
        same = box_overlap(corners, earlier)[0] > 0.8 * np.maximum(
            box_area(earlier), box_area(corners)
        )
        if not same.any():
            known.append(box)
        elif box.track_id >= 0:
            known[same.argmax()] = box


def _coco(path: Path, index: FrameIndex) -> _Images:
    content = benchmark.read_benchmark(path)
    names = {c["id"]: c["name"] for c in content["categories"]}
    annotations = benchmark.by_image(content["annotations"])
    for image, frame in zip(content["images"], index.find_all(content["images"])):
        scale = benchmark.box_scale(frame, image.get("width"), image.get("height"), path)
        yield (
            frame,
            [
                Box2D(
                    tuple(scale * benchmark.box_2d(item)),
                    IGNORE if item.get("iscrowd") else names[item["category_id"]],
                    item.get("track_id", -1),
                    item.get("score", 1.0),
                )
                for item in annotations.get(image["id"], [])
            ],
        )


def _shapes(parent: ElementTree.Element) -> list[ElementTree.Element]:
    """Those that have an area. A line or a point is no obstacle's outline."""
    return [element for element in parent if element.tag in ("box", "polygon", "mask", "ellipse")]


def _bounds(shape: ElementTree.Element) -> np.ndarray:
    """x1 y1 x2 y2 about a CVAT shape."""

    def values(keys: str) -> np.ndarray:
        return np.array([float(shape.attrib[key]) for key in keys.split()])

    if shape.tag == "polygon":
        points = np.array([pair.split(",") for pair in shape.attrib["points"].split(";")], float)
        low, high = points.reshape(-1, 2).min(0), points.reshape(-1, 2).max(0)
    elif shape.tag == "mask":
        low, high = values("left top"), values("left top") + values("width height")
    elif shape.tag == "ellipse":
        low, high = values("cx cy") - values("rx ry"), values("cx cy") + values("rx ry")
    else:
        low, high = values("xtl ytl"), values("xbr ybr")
    turn, half = np.radians(float(shape.get("rotation", 0))), (high - low) / 2
    half = abs(np.cos(turn)) * half + abs(np.sin(turn)) * half[::-1]
    return np.concatenate([(low + high) / 2 - half, (low + high) / 2 + half])


def _cvat(path: Path, index: FrameIndex) -> _Images:
    def box(element: ElementTree.Element, scale: np.ndarray, kind: str, track: int = -1) -> Box2D:
        corners = _bounds(element)
        if not np.isfinite(corners).all() or corners[2] < corners[0] or corners[3] < corners[1]:
            raise ValueError(f"a box has the corners {corners.tolist()}")
        return Box2D(tuple(scale * corners), kind, track)

    try:
        root = ElementTree.fromstring(read_bytes(path))
        images = list(root.iter("image"))
        found = index.find_all([dict(file_name=image.attrib["name"]) for image in images])
        for image, frame in zip(images, found):
            scale = benchmark.box_scale(
                frame, float(image.get("width", 0)), float(image.get("height", 0)), path
            )
            yield (
                frame,
                [box(element, scale, element.attrib["label"]) for element in _shapes(image)],
            )
        if tracks := root.findall("track"):
            numbered = _task_frames(root, index)
            size = [
                float(root.findtext(f".//original_size/{side}", "0"))
                for side in ("width", "height")
            ]
            yield from ((frame, []) for frame in numbered.values())
            for track in tracks:
                for element in (e for e in _shapes(track) if e.get("outside") != "1"):
                    frame = numbered.get(int(element.attrib["frame"]))
                    scale = benchmark.box_scale(frame, size[0], size[1], path)
                    yield (
                        frame,
                        [box(element, scale, track.attrib["label"], int(track.attrib["id"]))],
                    )
    except (ElementTree.ParseError, KeyError, ValueError) as error:
        raise UserError(
            f"{path}: not a whole CVAT file ({error!r}). Export it again as CVAT 1.1."
        ) from None


def _task_frames(root: ElementTree.Element, index: FrameIndex) -> dict[int, Frame]:
    """Frames by CVAT's number. Tracks do not name their images, so the count has to."""
    sequence, size = index.usual, int(root.findtext(".//size", "0"))
    frames = [
        f for group in index.frames.values() for f in group if sequence in (None, f["sequence"])
    ]
    frames.sort(key=lambda frame: frame["timestamp"])
    paths = [Path(frame["images"][CAMERA]["img_path"]) for frame in frames]
    if len({frame["sequence"] for frame in frames}) == 1:
        if paths[0].parts[0] == "frames":  # cut from a video, and named by their numbers in it
            first = int(root.findtext(".//start_frame", "0"))
            last = int(root.findtext(".//stop_frame", str(size - 1)))
            return {
                int(p.stem): frame
                for p, frame in zip(paths, frames)
                if first <= int(p.stem) <= last
            }
        if size == len(frames):
            return dict(enumerate(frames))
    raise UserError(
        f"{index.source}: its tracks count {size} frames, and no one sequence is known to have as "
        'many. Give --sequence, or export as "CVAT for images", which names them.'
    )


def _text_files(folder: Path, index: FrameIndex) -> _Images:
    files = sorted(path for path in folder.rglob("[!.]*") if path.is_file())
    lists = {
        path: [line.strip() for line in read_text(path).splitlines() if line.strip()]
        for path in files
        if path.name.lower() in _NAME_FILES
    }
    inside = {
        path: path.relative_to(folder).parts
        for path in files
        if path.suffix.lower() == ".txt" and path not in lists
    }
    inside = {path: parts for path, parts in inside.items() if not _OTHER_CAMERAS & set(parts)}
    found = index.find_all([dict(file_name="/".join(parts)) for parts in inside.values()])
    for (path, parts), frame in zip(inside.items(), found):
        if frame is None:
            yield None, []
            continue
        # Each sequence may have its own list, in its own order.
        nearest = max(lists, key=lambda other: len(commonpath([other, path])), default=None)
        names = lists[nearest] if nearest else []
        tracked = path.parent.name.startswith("id_")
        rows = read_rows(path, "class id cx cy w h" if tracked else "class cx cy w h [score]")
        camera, boxes = frame["images"][CAMERA], []
        for row in rows:
            kind, *values = to_numbers(path, [row], range(len(row[1])))[0]
            # PoLaRIS counts ships and buoys apart.
            track = int(2 * values.pop(0) + ("buoy" in parts)) if tracked else -1
            x, y, w, h, score = [*values, 1.0][:5]
            if not all(0 <= v <= 1.001 for v in (x, y, w, h, score)) or (
                names and not 0 <= kind < len(names)
            ):
                raise UserError(
                    f"{path}, line {row[0]}: a row is a class from classes.txt, then the "
                    "box's centre and size as fractions of the image. Correct it."
                )
            corners = np.array([x - w / 2, y - h / 2, x + w / 2, y + h / 2]) * (
                [camera["width"], camera["height"]] * 2
            )
            boxes.append(
                Box2D(tuple(corners), names[int(kind)] if names else "obstacle", track, score)
            )
        yield frame, boxes
