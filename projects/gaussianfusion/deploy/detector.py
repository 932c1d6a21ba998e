"""`Detector`: arrays in, targets out."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import ArrayLike
from pydantic import TypeAdapter

from gaussianfusion.deploy.backends import Backend, OnnxBackend
from gaussianfusion.deploy.radar_input import RadarImage
from gaussianfusion.deploy.targets import Target, Viewpoint
from gaussianfusion.errors import UserError
from gaussianfusion.geometry.poses import CAMERA_AXES, mount_pose
from gaussianfusion.io import schema
from gaussianfusion.io.files import validate
from gaussianfusion.io.infos import MAX_ECHOES
from gaussianfusion.io.pinhole import (
    PADDING,
    padded_size,
    pinhole_camera,
    pinhole_image,
    to_original,
)
from gaussianfusion.machine import one_blas_thread
from gaussianfusion.radar import deskew

MAX_RADAR_AGE = 3.0
"""Seconds from a turn's end, after which it is stale and the camera ranges alone."""
_SLOWEST_TURN = 3.0
_CAMERA, _POSE = TypeAdapter(schema.Image), TypeAdapter(schema.Pose)
FORWARD = mount_pose([0, 0, 0], [0, 0, 0], CAMERA_AXES)


@dataclass(frozen=True)
class View:
    """One camera frame and what goes with it. docs/frames.md defines the frames."""

    image: np.ndarray  # uint8 (H, W, 3) in BGR as OpenCV reads it, or grey or BGRA
    radar: ArrayLike | RadarImage | None  # points (N, C): camera frame, `Detector.radar_columns`
    cam2img: ArrayLike  # (3, 3), of `image`
    distortion: ArrayLike | None = None  # k1 k2 p1 p2 k3
    water_plane: ArrayLike | None = None  # (4,); leave it out unless roll and pitch are measured
    cam2world: ArrayLike | None = None  # (4, 4), into north, east, down
    cam2body: ArrayLike | None = None  # (4, 4); by default the camera looks along the bow
    time: float | None = None  # Unix seconds
    radar_age: float = 0.0  # seconds from the end of the radar's turn to `time`


class _Prepared(NamedTuple):
    image: np.ndarray
    radar: np.ndarray
    water_plane: np.ndarray
    camera: schema.Image
    cam2img: np.ndarray
    viewpoint: Viewpoint


class Detector:
    """A trained model.

    Args:
        model: A config, by path or packaged name; or an `.onnx` file from `gfpp export`.
        weights: The config's checkpoint.
        device: Such as "cpu" or "cuda:1"; by default a GPU if there is one.
        threshold: The least score; by default the one that gave the best F1 in training.

    Example:
        >>> detector = Detector("gfpp_bearing", "best.pth")
        >>> targets = detector(image, radar_points, cam2img)
    """

    def __init__(
        self,
        model: str | Path | Backend,
        weights: str | Path | None = None,
        device: str | None = None,
        threshold: float | None = None,
    ) -> None:
        if not isinstance(model, str | Path):
            self.backend = model
        elif Path(model).suffix.lower() == ".onnx":
            self.backend = OnnxBackend(Path(model), device)
        elif weights is None:
            raise UserError(
                f"{model}: a config needs its checkpoint. Name the best.pth of its run."
            )
        else:
            from gaussianfusion.deploy.torch_backend import TorchBackend, load_model

            self.backend = TorchBackend(*load_model(model, Path(weights)), device)
        card = self.backend.card
        self.classes, self.radar_columns = card["classes"], card["radar_columns"]
        self.threshold = card["threshold"] if threshold is None else threshold

    def __call__(
        self,
        image: np.ndarray,
        radar: ArrayLike | RadarImage | None,
        cam2img: ArrayLike,
        *more: Any,
        **named: Any,
    ) -> list[Target]:
        """One frame's targets, best first. The arguments are the fields of `View`."""
        return self.batch([View(image, radar, cam2img, *more, **named)])[0]

    @one_blas_thread()
    def batch(self, views: Sequence[View]) -> list[list[Target]]:
        """The targets of several frames, which may differ in size."""
        prepared = list(map(self._prepare, views))
        targets: dict[int, list[Target]] = {}
        # Padding to a common size would change what the network sees near the edges.
        for shape in {frame.image.shape for frame in prepared}:
            group = {
                index: frame for index, frame in enumerate(prepared) if frame.image.shape == shape
            }
            found = self.backend(_stack(list(group.values())))
            for row, (index, frame) in enumerate(group.items()):
                targets[index] = self._targets(
                    {name: value[row] for name, value in found.items()}, frame
                )
        return [targets[index] for index in range(len(prepared))]

    def _prepare(self, view: View) -> _Prepared:
        image = np.asarray(view.image)
        if image.dtype != np.uint8 or image.shape[2:] not in ((), (3,), (4,)) or image.ndim < 2:
            raise UserError(
                f"The image is {image.dtype} {image.shape}. Give uint8 (H, W, 3), in BGR."
            )
        if image.shape[2:] != (3,):
            image = cv2.cvtColor(
                image, cv2.COLOR_GRAY2BGR if image.ndim == 2 else cv2.COLOR_BGRA2BGR
            )
        height, width = image.shape[:2]
        given = dict(
            img_path="", cam2img=np.asarray(view.cam2img).tolist(), width=width, height=height
        )
        if view.distortion is not None:
            given["distortion"] = np.ravel(view.distortion).tolist()
        camera = validate(_CAMERA, given, Path("The camera"))
        if abs(camera["cam2img"][0][2] / width - 0.5) > 0.22:
            raise UserError(
                f"cam2img has its centre at column {camera['cam2img'][0][2]:.0f} of an image "
                f"{width} wide. Give the intrinsics of the image as it is passed."
            )
        plane = np.zeros(4) if view.water_plane is None else np.asarray(view.water_plane, float)
        if plane.shape != (4,) or (
            plane.any()
            and not (abs(np.linalg.norm(plane[:3]) - 1) < 0.01 and plane[1] > 0 < plane[3])
        ):
            raise UserError(
                "water_plane is the unit vector down, then the camera's height. Level at "
                "3 m is 0, 1, 0, 3."
            )
        cam2body, cam2world = (
            None
            if pose is None
            else np.array(validate(_POSE, np.asarray(pose).tolist(), Path(name)))
            for name, pose in (("cam2body", view.cam2body), ("cam2world", view.cam2world))
        )
        swept = None if view.time is None else round(view.time - view.radar_age, 4)
        viewpoint = Viewpoint(width, FORWARD if cam2body is None else cam2body, cam2world, swept)
        input_width = self.backend.card["input_width"]
        radar = self._points(view, camera, viewpoint.cam2body, plane)
        return _Prepared(
            pinhole_image(image, camera, input_width),
            radar,
            plane,
            camera,
            pinhole_camera(camera, input_width)[0],
            viewpoint,
        )

    def _points(
        self, view: View, camera: schema.Image, cam2body: np.ndarray, plane: np.ndarray
    ) -> np.ndarray:
        names, needed = self.radar_columns, self.radar_columns[: self.backend.card["columns_read"]]
        if view.radar is None or not needed or view.radar_age > MAX_RADAR_AGE:
            return np.zeros((0, len(names)))
        if isinstance(view.radar, RadarImage):
            if needed != deskew.COLUMNS[: len(needed)]:
                raise UserError(
                    f"The model was trained on points with {', '.join(needed)}. Give "
                    "those, not an image."
                )
            points = view.radar.points(camera, cam2body, plane, view.radar_age)[:, : len(needed)]
        else:
            points = (
                np.asarray(view.radar, float) if np.size(view.radar) else np.zeros((0, len(needed)))
            )
            if (
                points.ndim != 2
                or points.shape[1] not in (len(needed), len(names))
                or len(points) > MAX_ECHOES
            ):
                raise UserError(
                    f"The radar has the shape {points.shape}. Give up to {MAX_ECHOES} rows of "
                    f"{', '.join(needed)}, in the camera frame, or a RadarImage."
                )
        points = np.pad(points, ((0, 0), (0, len(names) - points.shape[1])))
        fresh = (
            points[:, names.index("age")] <= MAX_RADAR_AGE + _SLOWEST_TURN
            if "age" in names
            else True
        )
        return points[np.isfinite(points).all(1) & fresh]

    def _targets(self, found: dict[str, np.ndarray], frame: _Prepared) -> list[Target]:
        found = {name: value[found["scores"] >= self.threshold] for name, value in found.items()}
        rows = {
            k: v.tolist()
            for k, v in to_original(
                found, frame.camera, frame.cam2img, frame.image.shape[:2]
            ).items()
        }
        blank = [None] * len(rows["scores"])
        further = zip(rows.get("radar_ranged", blank), rows.get("range_deviations", blank))
        return [
            frame.viewpoint.target(
                self.classes[label], score, bbox, box, "radar" if radar else "camera", deviation
            )
            for label, score, bbox, box, (radar, deviation) in zip(
                rows["labels"], rows["scores"], rows["boxes"], rows["boxes_3d"], further
            )
        ]


def _stack(frames: list[_Prepared]) -> dict[str, np.ndarray]:
    """A backend's inputs, from frames of one size."""
    height, width = frames[0].image.shape[:2]
    images = np.full((len(frames), padded_size(height), padded_size(width), 3), PADDING, np.uint8)
    count = max(1, *(len(frame.radar) for frame in frames))
    radar = np.zeros((len(frames), count, frames[0].radar.shape[1]), np.float32)
    mask = np.zeros(radar.shape[:2], bool)
    for row, frame in enumerate(frames):
        images[row, :height, :width] = frame.image
        radar[row, : len(frame.radar)], mask[row, : len(frame.radar)] = frame.radar, True
    return dict(
        image=images,
        radar=radar,
        radar_mask=mask,
        cam2img=np.array([frame.cam2img for frame in frames], np.float32),
        water_plane=np.array([frame.water_plane for frame in frames], np.float32),
        image_size=np.array([[width, height]] * len(frames), np.float32),
    )
