"""`Detector`: arrays in, targets out."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from gaussianfusion.datasets.infos import MAX_ECHOES
from gaussianfusion.errors import UserError
from gaussianfusion.geometry.band import Band, band_inputs, banded_views, whole_view
from gaussianfusion.geometry.lens import Lens
from gaussianfusion.geometry.pinhole import (
    PADDING,
    padded_size,
    pinhole_camera,
    pinhole_image,
    scaled_width,
)
from gaussianfusion.geometry.poses import CAMERA_AXES, mount_pose
from gaussianfusion.inference.backends import Backend, OnnxBackend
from gaussianfusion.inference.detections import range_sources, to_original
from gaussianfusion.inference.live_radar import LiveRadar, RadarView
from gaussianfusion.inference.radar_image import RadarImage
from gaussianfusion.inference.targets import Target, Viewpoint
from gaussianfusion.inference.views import (
    RightView,
    View,
    checked_camera,
    checked_plane,
    checked_pose,
)
from gaussianfusion.parallel import one_blas_thread
from gaussianfusion.radar import deskew
from gaussianfusion.radar.blob_history import BLOB_COLUMNS, MAX_BLOBS, NO_BLOBS
from gaussianfusion.radar.turns import MAX_RADAR_AGE
from gaussianfusion.sensors.camera_pose import pose_in_world
from gaussianfusion.sensors.navigation import Navigation
from gaussianfusion.sensors.rig import Rig

_SLOWEST_TURN = 3.0  # seconds
_LEAST_UPRIGHT = 0.7  # the cosine of a camera's roll
FORWARD = mount_pose([0, 0, 0], [0, 0, 0], CAMERA_AXES)


class _Prepared(NamedTuple):
    image: np.ndarray
    cam2img: np.ndarray
    band: Band | None
    radar: np.ndarray
    blobs: np.ndarray
    water_plane: np.ndarray
    lens: Lens
    viewpoint: Viewpoint
    stereo: dict[str, np.ndarray]

    @property
    def shapes(self) -> tuple:
        return self.image.shape, self.band and self.band.image.shape


class Detector:
    """A trained model.

    Args:
        model: A checkpoint, an `.onnx` file from `gfpp export`, or a config by path or name.
        weights: The checkpoint, if `model` is a config. `stereo_classical` needs none.
        device: Such as "cpu" or "cuda:1"; by default a GPU if there is one.
        threshold: The least score; by default the one that gave the best F1 in training.
        rig: The boat's sensors: a `Rig`, or the path of a `rig.json`.

    Attributes:
        navigation: Feed it the boat's NMEA sentences or poses. It is used if there is a rig.

    Example:
        >>> detector = Detector("best.pth", rig="my_boat/rig.json")
        >>> detector.navigation.add_sentence(line)
        >>> targets = detector(image, RadarImage(turn, end_time=turn_time), time=image_time)
    """

    needs_depth: ClassVar[bool] = True

    def __init__(
        self,
        model: str | Path | Backend,
        weights: str | Path | None = None,
        device: str | None = None,
        threshold: float | None = None,
        rig: Rig | str | Path | None = None,
    ) -> None:
        self.rig = Rig.read(rig) if isinstance(rig, str | Path) else rig
        self.navigation = Navigation(variation=self.rig.navigation.variation if self.rig else None)
        if not isinstance(model, str | Path):
            self.backend = model
        elif Path(model).suffix.lower() == ".onnx":
            self.backend = OnnxBackend(Path(model), device)
        else:
            from gaussianfusion.export.restoring import load_model, make_backend

            checkpoint = None if weights is None else Path(weights)
            self.backend = make_backend(*load_model(model, checkpoint), device)
        card = self.backend.card
        if card.get("only_2d") and self.needs_depth:
            raise UserError(
                f"{weights or model}: has learnt no depth. Give it as --detector, so that the "
                "ranger ranges its boxes. Or train on 3D labels, with --pretrained-2d."
            )
        self.classes, self.radar_columns = card["classes"], card["radar_columns"]
        self.threshold = card["threshold"] if threshold is None else threshold
        trained = card.get("radar_settings")
        self._radar = LiveRadar(self.rig, trained["method"] if trained else None)

    def __call__(
        self,
        image: np.ndarray,
        radar: ArrayLike | RadarImage | None = None,
        cam2img: ArrayLike | None = None,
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
        for shapes in {frame.shapes for frame in prepared}:
            group = {index: frame for index, frame in enumerate(prepared) if frame.shapes == shapes}
            found = self.backend(_stack(list(group.values())), self.threshold)
            for row, (index, frame) in enumerate(group.items()):
                targets[index] = self._targets(
                    {name: value[row] for name, value in found.items()}, frame
                )
        return [targets[index] for index in range(len(prepared))]

    def own_ship(self, time: float) -> dict[str, Any] | None:
        """What `Tracker.update` takes, from the navigation; None if there is no pose."""
        if self.rig is None or not (pose := pose_in_world(self.rig, self.navigation, time)):
            return None
        camera = self.rig.require_camera()
        viewpoint = Viewpoint(camera.lens, camera.cam2body, pose.cam2world, None, pose.origin)
        return dict(viewpoint.own_ship() or {}, origin=pose.origin)

    def radar_points(self, view: View) -> np.ndarray:
        """The points (N, `radar_columns`) that the network gets for a view."""
        return self._prepare(view).radar

    def _viewpoint(self, view: View, lens: Lens) -> tuple[Viewpoint, np.ndarray]:
        """Where the camera was, and its water plane (4,). The view's own values come first."""
        cam2body, cam2world, origin, plane = FORWARD, None, None, np.zeros(4)
        if view.cam2body is not None:
            cam2body = checked_pose("cam2body", view.cam2body)
            if abs(cam2body[2, 0]) > _LEAST_UPRIGHT or cam2body[2, 1] < -_LEAST_UPRIGHT:
                raise UserError("cam2body has the camera on its side. Give that roll in a rig.")
        elif self.rig:
            cam2body = self.rig.require_camera().cam2body
        pose = None
        if self.rig and view.time is not None:
            pose = pose_in_world(self.rig, self.navigation, view.time, cam2body)
        if pose:
            cam2world, origin = pose.cam2world, pose.origin
            plane = plane if pose.water_plane is None else pose.water_plane
        if view.cam2world is not None:
            cam2world, origin = checked_pose("cam2world", view.cam2world), None
        if view.water_plane is not None:
            plane = checked_plane(view.water_plane)
        return Viewpoint(lens, cam2body, cam2world, None, origin), plane

    def _prepare(self, view: View) -> _Prepared:
        image, lens = checked_camera(view, self.rig.camera if self.rig else None)
        viewpoint, plane = self._viewpoint(view, lens)
        radar, age, blobs = self._points(view, lens, viewpoint.cam2body)
        if view.time is not None:
            viewpoint = replace(viewpoint, radar_time=round(view.time - age, 4))
            aged = self.radar_columns[: self.backend.card["columns_read"]]
            viewpoint = viewpoint.with_echoes(radar, aged, view.time)
        card = self.backend.card
        input_width = scaled_width(lens, card["input_width"], card["input_focal"])
        if card.get("horizon_band"):
            views = banded_views(image, lens, input_width, plane)
        else:
            views = whole_view(image, lens, input_width)
        return _Prepared(
            *views,
            radar,
            blobs,
            plane,
            lens,
            viewpoint,
            _stereo_inputs(view.right, input_width) if card["stereo"] else {},
        )

    def _points(self, view: View, lens: Lens, cam2body: np.ndarray) -> RadarView:
        """With points (N, `radar_columns`)."""
        names, needed = self.radar_columns, self.radar_columns[: self.backend.card["columns_read"]]
        age = view.radar_age or 0.0
        if view.radar is None or not needed or age > MAX_RADAR_AGE:
            return RadarView(np.zeros((0, len(names))), age)
        if isinstance(view.radar, RadarImage):
            if needed != deskew.DOPPLER_COLUMNS[: len(needed)]:
                raise UserError(
                    f"The model was trained on points with {', '.join(needed)}. Give "
                    "those, not an image."
                )
            points, age, blobs = self._radar.points(view, lens, cam2body, self.navigation)
            all_known = names == deskew.DOPPLER_COLUMNS[: len(names)]
            points = points[:, : len(names) if all_known else len(needed)]
        else:
            points = _checked_points(view.radar, needed, len(names))
            blobs = NO_BLOBS if view.blobs is None else _checked_blobs(view.blobs)
        points = np.pad(points, ((0, 0), (0, len(names) - points.shape[1])))
        usable = np.isfinite(points).all(1)
        if "age" in names:
            usable &= points[:, names.index("age")] <= MAX_RADAR_AGE + _SLOWEST_TURN
        return RadarView(points[usable], age, blobs)

    def _targets(self, found: dict[str, np.ndarray], frame: _Prepared) -> list[Target]:
        found = {name: value[found["scores"] >= self.threshold] for name, value in found.items()}
        found = to_original(found, frame.lens, frame.cam2img, frame.image.shape[:2])
        rows = {name: value.tolist() for name, value in found.items()}
        names = [self.classes[label] for label in rows["labels"]]
        deviations = rows.get("range_deviations", [None] * len(names))
        fields = rows["scores"], rows["boxes"], rows["boxes_3d"], range_sources(found), deviations
        return list(map(frame.viewpoint.target, names, *fields))


def _checked_points(radar: ArrayLike, needed: list[str], columns: int) -> np.ndarray:
    points = np.asarray(radar, float) if np.size(radar) else np.zeros((0, len(needed)))
    if (
        points.ndim != 2
        or points.shape[1] not in (len(needed), columns)
        or len(points) > MAX_ECHOES
    ):
        raise UserError(
            f"The radar has the shape {points.shape}. Give up to {MAX_ECHOES} rows of "
            f"{', '.join(needed)}, in the camera frame, or a RadarImage."
        )
    return points


def _checked_blobs(blobs: np.ndarray) -> np.ndarray:
    shaped = np.shape(blobs)[1:] == NO_BLOBS.shape[1:] and len(blobs) <= MAX_BLOBS
    if not (shaped and np.isfinite(blobs).all()):
        raise UserError(
            f"The blobs have the shape {np.shape(blobs)}. Give up to {MAX_BLOBS} finite rows of "
            f"{', '.join(BLOB_COLUMNS)}."
        )
    return blobs


def _stereo_inputs(right: RightView | None, width: int) -> dict[str, np.ndarray]:
    if right is None:
        raise UserError("This model needs the right camera too. Give right=RightView(...).")
    if not np.any(right.resting_plane):
        raise UserError(
            "resting_plane cannot be unknown. For a level camera 3 m up give 0, 1, 0, 3."
        )
    image, lens = checked_camera(right, None)
    return dict(
        right_image=pinhole_image(image, lens, width),
        right_cam2img=pinhole_camera(lens, width)[0],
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
    most_blobs = max(1, *(len(frame.blobs) for frame in frames))
    blobs = np.zeros((len(frames), most_blobs, len(BLOB_COLUMNS)), np.float32)
    for row, frame in enumerate(frames):
        blobs[row, : len(frame.blobs)] = frame.blobs
        images[row, :height, :width] = frame.image
        radar[row, : len(frame.radar)], mask[row, : len(frame.radar)] = frame.radar, True
    return dict(
        image=images,
        radar=radar,
        radar_mask=mask,
        blobs=blobs,
        cam2img=np.array([frame.cam2img for frame in frames], np.float32),
        water_plane=np.array([frame.water_plane for frame in frames], np.float32),
        image_size=np.array([[width, height]] * len(frames), np.float32),
        **{name: np.stack([frame.stereo[name] for frame in frames]) for name in frames[0].stereo},
        **(band_inputs([frame.band for frame in frames]) if frames[0].band else {}),
    )
