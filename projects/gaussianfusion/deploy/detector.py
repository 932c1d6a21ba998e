"""`Detector`: arrays in, targets out."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from gaussianfusion.deploy.backends import Backend, OnnxBackend
from gaussianfusion.deploy.radar_input import RadarImage
from gaussianfusion.deploy.targets import Target, Viewpoint
from gaussianfusion.deploy.views import RightView, View, checked_camera, checked_plane, checked_pose
from gaussianfusion.errors import UserError
from gaussianfusion.geometry.poses import CAMERA_AXES, mount_pose
from gaussianfusion.io import schema
from gaussianfusion.io.detections import range_sources, to_original
from gaussianfusion.io.infos import MAX_ECHOES
from gaussianfusion.io.pinhole import (
    PADDING,
    padded_size,
    pinhole_camera,
    pinhole_image,
    scaled_width,
)
from gaussianfusion.machine import one_blas_thread
from gaussianfusion.radar import deskew
from gaussianfusion.radar.turns import MAX_RADAR_AGE

_SLOWEST_TURN = 3.0
FORWARD = mount_pose([0, 0, 0], [0, 0, 0], CAMERA_AXES)


class _Prepared(NamedTuple):
    image: np.ndarray
    radar: np.ndarray
    water_plane: np.ndarray
    camera: schema.Image
    cam2img: np.ndarray
    viewpoint: Viewpoint
    stereo: dict[str, np.ndarray]


class Detector:
    """A trained model.

    Args:
        model: A config, by path or packaged name; or an `.onnx` file from `gfpp export`.
        weights: The config's checkpoint. `stereo_classical` needs none.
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
        else:
            from gaussianfusion.deploy.loading import load_model, make_backend

            checkpoint = None if weights is None else Path(weights)
            self.backend = make_backend(*load_model(model, checkpoint), device)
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
        image, camera = checked_camera(view.image, view.cam2img, view.distortion)
        plane = np.zeros(4) if view.water_plane is None else checked_plane(view.water_plane)
        cam2body, cam2world = (
            None if pose is None else checked_pose(name, pose)
            for name, pose in (("cam2body", view.cam2body), ("cam2world", view.cam2world))
        )
        swept = None if view.time is None else round(view.time - view.radar_age, 4)
        mount = FORWARD if cam2body is None else cam2body
        viewpoint = Viewpoint(camera["width"], mount, cam2world, swept)
        card = self.backend.card
        input_width = scaled_width(camera, card["input_width"], card["input_focal"])
        radar = self._points(view, camera, viewpoint.cam2body, plane)
        return _Prepared(
            pinhole_image(image, camera, input_width),
            radar,
            plane,
            camera,
            pinhole_camera(camera, input_width)[0],
            viewpoint,
            _stereo_inputs(view.right, input_width) if card["stereo"] else {},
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
        found = to_original(found, frame.camera, frame.cam2img, frame.image.shape[:2])
        rows = {name: value.tolist() for name, value in found.items()}
        names = [self.classes[label] for label in rows["labels"]]
        deviations = rows.get("range_deviations", [None] * len(names))
        fields = rows["scores"], rows["boxes"], rows["boxes_3d"], range_sources(found), deviations
        return list(map(frame.viewpoint.target, names, *fields))


def _stereo_inputs(right: RightView | None, width: int) -> dict[str, np.ndarray]:
    if right is None:
        raise UserError("This model needs the right camera too. Give right=RightView(...).")
    if not np.any(right.resting_plane):
        raise UserError(
            "resting_plane cannot be unknown. For a level camera 3 m up give 0, 1, 0, 3."
        )
    image, camera = checked_camera(right.image, right.cam2img, right.distortion)
    return dict(
        right_image=pinhole_image(image, camera, width),
        right_cam2img=pinhole_camera(camera, width)[0],
        right2left=checked_pose("right2left", right.right2left),
        resting_plane=checked_plane(right.resting_plane),
    )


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
        **{name: np.stack([frame.stereo[name] for frame in frames]) for name in frames[0].stereo},
    )
