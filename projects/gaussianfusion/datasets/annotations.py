"""The thesis's COCO-style JSON: labels on the way in and out, and detection results.

Unlike a box in the infos, `location` is the centre of the bottom face and `dim` is
(height, width, length). This module is the only place that converts between the two.
"""

import math
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, NotRequired

import numpy as np
from pydantic import AfterValidator, Field, FiniteFloat, TypeAdapter
from typing_extensions import TypedDict

from gaussianfusion.datasets import schema
from gaussianfusion.datasets.dialects import check_roboflow, to_plain_coco
from gaussianfusion.datasets.frame_index import is_from_roboflow
from gaussianfusion.datasets.schema import CAMERA, Frame, Instance, Metainfo
from gaussianfusion.errors import UserError
from gaussianfusion.files import read_json
from gaussianfusion.geometry.boxes import wrap_angle
from gaussianfusion.validation import (
    Distortion,
    Intrinsics,
    Pixels,
    Size3,
    Vector3,
    Vector4,
    validate,
)


class Category(TypedDict):
    id: int
    name: str


class BenchmarkImage(TypedDict):
    id: int
    file_name: NotRequired[str]
    width: NotRequired[Pixels]
    height: NotRequired[Pixels]
    camera_intrinsic: NotRequired[Intrinsics]
    calib: NotRequired[Annotated[list[Vector4], Field(min_length=3, max_length=3)]]
    distortion: NotRequired[Distortion]
    distortion_model: NotRequired[Literal["fisheye"]]
    quarter_turns: NotRequired[Annotated[int, Field(ge=0, le=3)]]
    radar_pc: NotRequired[list[list[float | None]]]
    trans_matrix: NotRequired[list[list[float | None]]]
    water_plane: NotRequired[Vector4]
    sequence: NotRequired[str]
    timestamp: NotRequired[FiniteFloat]
    split: NotRequired[Annotated[str, Field(pattern=r"^\w+$")]]


class Annotation(TypedDict):
    """A label, an ignore region (`iscrowd` 1) or, with a `score`, a detection."""

    image_id: int
    category_id: int
    bbox: tuple[
        FiniteFloat,
        FiniteFloat,
        Annotated[FiniteFloat, Field(ge=0)],
        Annotated[FiniteFloat, Field(ge=0)],
    ]
    id: NotRequired[int]
    area: NotRequired[Any]  # square pixels; only for other tools
    iscrowd: NotRequired[int]
    location: NotRequired[Vector3]
    dim: NotRequired[Size3]
    rotation_y: NotRequired[FiniteFloat]
    velocity_cam: NotRequired[Annotated[list[float | None], Field(min_length=3)] | None]
    track_id: NotRequired[int]
    range_source: NotRequired[str]
    confidence: NotRequired[FiniteFloat]
    score: NotRequired[FiniteFloat]
    range_deviation: NotRequired[float]
    frustum: NotRequired[Vector4]


def _whole_or_2d(annotation: Annotation) -> Annotation:
    missing = [key for key in ("location", "dim", "rotation_y") if key not in annotation]
    if 0 < len(missing) < 3:
        raise ValueError(
            f"{missing[0]} is missing: a 3D box has location, dim and rotation_y, "
            "and a 2D-only label none of them"
        )
    return annotation


CheckedAnnotation = Annotated[Annotation, AfterValidator(_whole_or_2d)]


class Benchmark(TypedDict):
    images: list[BenchmarkImage]
    annotations: list[CheckedAnnotation]
    categories: Annotated[list[Category], Field(min_length=1)]
    info: NotRequired[Any]  # pycocotools 2.0.9 and 2.0.10 load no results without it
    protocol: NotRequired[schema.Protocol]
    simulated: NotRequired[bool]


_BENCHMARK = TypeAdapter(Benchmark)


def read_benchmark(path: Path) -> Benchmark:
    return check_benchmark(read_json(path), path)


def check_benchmark(content: Any, path: Path) -> Benchmark:
    """The content of a label file, validated."""
    to_plain_coco(content)

    def describe(location: tuple) -> str:
        key = {"images": "id", "annotations": "image_id"}.get(location[0]) if location else None
        entry = content[location[0]][location[1]] if key and len(location) > 1 else None
        return f" (image {entry.get(key)})" if isinstance(entry, dict) else ""

    truth = validate(_BENCHMARK, content, path, describe)
    if len({image["id"] for image in truth["images"]}) < len(truth["images"]):
        raise UserError(f"{path}: two images have the same id. Give each its own.")
    check_references(truth["annotations"], truth, path)
    return truth


def check_count(count: int, place: object) -> None:
    if count > schema.MAX_LABELS:
        raise UserError(
            f"{place}: more than {schema.MAX_LABELS} objects in one image. Keep the best of them."
        )


def check_references(annotations: list[Annotation], truth: Benchmark, path: Path) -> None:
    for image, count in Counter(item["image_id"] for item in annotations).most_common(1):
        check_count(count, f"{path}, image {image}")
    for key, used, known in (
        ("image_id", {a["image_id"] for a in annotations}, {i["id"] for i in truth["images"]}),
        (
            "category_id",
            {a["category_id"] for a in annotations},
            {c["id"] for c in truth["categories"]},
        ),
    ):
        if used - known:
            raise UserError(
                f"{path}: {key} {min(used - known)} is not among those that the labels list. "
                "Correct the id, or check that the files belong to the same split."
            )


def box_2d(annotation: Annotation) -> list[float]:
    """x1 y1 x2 y2 in original pixels."""
    left, top, width, height = annotation["bbox"]
    return [left, top, left + width, top + height]


def box_3d(annotation: Annotation) -> list[float] | None:
    """The box (7,) of `geometry.boxes`, or None for a 2D-only label."""
    if "location" not in annotation:
        return None
    (x, y, z), (height, width, length) = annotation["location"], annotation["dim"]
    return [x, y - height / 2, z, length, height, width, annotation["rotation_y"]]


def velocity(annotation: Annotation) -> list[float]:
    """Camera (x, z) in m/s, NaN if unknown. The thesis marks that with -1000."""
    x, y, z = (annotation.get("velocity_cam") or [None] * 3)[:3]
    if x is None or z is None or not (x > -1000 and z > -1000) or (y or 0) <= -1000:
        return schema.UNKNOWN_VELOCITY
    return [x, z]


def make_annotation(
    image_id: int,
    label: int,
    bbox: Sequence[float],
    box: Sequence[float] | None = None,
    speed: Sequence[float] = schema.UNKNOWN_VELOCITY,
) -> Annotation:
    """The inverse of `box_2d`, `box_3d` and `velocity`. Category ids count from 1."""
    x1, y1, x2, y2 = bbox
    entry = Annotation(image_id=image_id, category_id=label + 1, bbox=(x1, y1, x2 - x1, y2 - y1))
    entry["area"], entry["iscrowd"] = (x2 - x1) * (y2 - y1), 0
    if box is not None:
        x, y, z, length, height, width, yaw = box
        entry["location"] = [x, y + height / 2, z]
        entry["dim"] = [height, width, length]
        entry["rotation_y"] = yaw
        entry["velocity_cam"] = None if math.isnan(speed[0]) else [speed[0], 0.0, speed[1]]
    return entry


def by_image(annotations: list[Annotation]) -> dict[int, list[Annotation]]:
    groups: dict[int, list[Annotation]] = {}
    for annotation in annotations:
        groups.setdefault(annotation["image_id"], []).append(annotation)
    return groups


def box_scale(
    frame: Frame | None,
    width: float | None,
    height: float | None,
    path: Path,
    stretched: bool = False,
) -> np.ndarray:
    """What takes corners (4,) drawn on a resized copy of a frame to the original's pixels."""
    if frame is None or not width or not height:
        return np.ones(4)
    camera = frame["images"][CAMERA]
    scale = np.array([camera["width"] / width, camera["height"] / height] * 2)
    if abs(scale[0] / scale[1] - 1) > 0.01 and not stretched:
        raise UserError(
            f"{path}: drawn on {width:g} x {height:g} images, but the camera's are "
            f"{camera['width']} x {camera['height']}. Label the uncropped images."
        )
    return scale


def rescaled(
    annotations: list[Annotation], image: BenchmarkImage, frame: Frame | None, path: Path
) -> list[Annotation]:
    """An image's annotations in the pixels of its frame."""
    stretched = is_from_roboflow(image.get("file_name", "")) and check_roboflow(path.parent)
    scale = box_scale(frame, image.get("width"), image.get("height"), path, stretched)
    return [{**item, "bbox": tuple((scale * item["bbox"]).tolist())} for item in annotations]


def set_labels(frame: Frame, annotations: list[Annotation], labels: dict[int, int]) -> None:
    """Give a frame its instances and ignore regions. `labels` maps category ids to labels."""
    instances: list[Instance] = []
    regions = []
    for annotation in annotations:
        box = box_3d(annotation)
        if annotation.get("iscrowd") or min(annotation["bbox"][2:]) == 0:
            regions.append(box_2d(annotation))
            continue
        if box is not None:
            box[6] = float(wrap_angle(box[6]))
        instances.append(
            schema.make_instance(
                box_2d(annotation),
                labels[annotation["category_id"]],
                # A hull alongside can be in view with its centre behind the camera.
                box if box is not None and box[2] > 0 else None,
                frame["images"][CAMERA]["cam2img"],
                velocity(annotation),
                annotation.get("track_id", -1),
                annotation.get("range_source", "given"),
                annotation.get("confidence", 1.0),
            )
        )
    frame["cam_instances"] = {CAMERA: instances}
    frame["ignore_regions"] = regions


def to_benchmark(metainfo: Metainfo, frames: list[Frame]) -> Benchmark:
    """The labels of some frames, with `sample_idx` as the image id."""
    images, annotations = [], []
    for frame in frames:
        camera, index = frame["images"][CAMERA], frame["sample_idx"]
        image: Any = dict(
            id=index,
            file_name=camera["img_path"],
            width=camera["width"],
            height=camera["height"],
            camera_intrinsic=camera["cam2img"],
            calib=np.pad(camera["cam2img"], ((0, 0), (0, 1))).tolist(),
            distortion=camera.get("distortion"),
            distortion_model=camera.get("distortion_model"),
            quarter_turns=camera.get("quarter_turns"),
            sequence=frame["sequence"],
            timestamp=frame["timestamp"],
            trans_matrix=frame.get("cam2world"),
            water_plane=frame.get("water_plane"),
        )
        images.append({key: value for key, value in image.items() if value is not None})
        for item in frame["cam_instances"][CAMERA]:
            box = item["bbox_3d"] if item["bbox_3d_isvalid"] else None
            entry = make_annotation(index, item["bbox_label"], item["bbox"], box, item["velocity"])
            entry["track_id"] = item["track_id"]
            entry["range_source"], entry["confidence"] = item["range_source"], item["confidence"]
            annotations.append(entry)
        for region in frame.get("ignore_regions", []):
            annotations.append(make_annotation(index, 0, region))
            annotations[-1]["iscrowd"] = 1
    for number, annotation in enumerate(annotations, 1):
        annotation["id"] = number
    return Benchmark(
        info=dict(description=metainfo["dataset"]),
        images=images,  # type: ignore[typeddict-item]
        annotations=annotations,
        categories=[Category(id=i + 1, name=name) for name, i in metainfo["categories"].items()],
        protocol=metainfo["protocol"],
        simulated=metainfo["simulated"],
    )


def category_labels(categories: list[Category]) -> tuple[list[str], dict[int, int]]:
    """Class names in the order of their ids, and the label of each id."""
    names = list(dict.fromkeys(c["name"] for c in sorted(categories, key=lambda c: c["id"])))
    return names, {c["id"]: names.index(c["name"]) for c in categories}
