"""`Rig`: every fact about a boat's sensors. docs/own-rig.md explains each key of `rig.json`."""

from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from pydantic import (
    AwareDatetime,
    BaseModel,
    ConfigDict,
    Field,
    FiniteFloat,
    TypeAdapter,
    model_validator,
)
from scipy.spatial.transform import Rotation

from gaussianfusion.errors import UserError
from gaussianfusion.files import read_json, write_json
from gaussianfusion.geometry.lens import Lens
from gaussianfusion.geometry.poses import CAMERA_AXES, UP_AXES, mount_pose, pose_matrix
from gaussianfusion.validation import Distortion, Intrinsics, Pixels, Positive, validate

USUAL_BEAM_WIDTH = 2.0
"""Degrees, for a radar whose own is neither stated nor told by its echoes."""
BLIND_RANGE = 10.0
"""Metres. Nearer echoes are the ship's own."""
MIN_RADAR_RANGE, MAX_RADAR_RANGE = 25.0, 200_000.0
"""Metres. Radars show their range in miles, and a number that small is no range in metres."""
ExtractionMethod = Literal["faces", "thesis"]
Orientation = Literal["head-up", "north-up"]
Direction = Literal["clockwise", "anticlockwise"]
# Ours, and the names that ROS and Kalibr give the same models.
_FISHEYE_MODELS = ("fisheye", "equidistant")
DistortionModel = Literal[
    "standard", "plumb_bob", "radtan", "rational", "rational_polynomial", "fisheye", "equidistant"
]
_Metres = Annotated[float, Field(ge=-500, le=500)]

# An address may hold a password. What says where readings come from is never written or shown.
_UNWRITTEN = Field(exclude=True, repr=False)
_Private = Annotated[str | None, _UNWRITTEN]


class _Facts(BaseModel):
    # A misspelt key would otherwise leave a default in place, and the boxes plausible.
    model_config = ConfigDict(extra="forbid", frozen=True)


class Mount(_Facts):
    """Where a sensor is on the ship. On its own, it describes a LiDAR."""

    AXES: ClassVar[np.ndarray] = UP_AXES

    position: tuple[_Metres, _Metres, _Metres] = (0, 0, 0)  # forward, starboard, down
    yaw: FiniteFloat = 0  # degrees to starboard
    pitch: FiniteFloat = 0  # degrees up
    roll: FiniteFloat = 0  # degrees to starboard

    @property
    def sensor2body(self) -> np.ndarray:
        """(4, 4)."""
        return mount_pose(self.position, (self.yaw, self.pitch, self.roll), self.AXES)

    @classmethod
    def keys_for(cls, sensor2body: np.ndarray) -> dict[str, Any]:
        """The position and the angles that give this pose (4, 4)."""
        turn = Rotation.from_matrix(sensor2body[:3, :3] @ cls.AXES.T)
        yaw, pitch, roll = turn.as_euler("ZYX", degrees=True).tolist()
        return dict(position=tuple(sensor2body[:3, 3].tolist()), yaw=yaw, pitch=pitch, roll=roll)


class CameraRig(Mount):
    """A camera. Its lens and its roll are those of the picture as a viewer shows it."""

    AXES: ClassVar[np.ndarray] = CAMERA_AXES

    width: Pixels
    height: Pixels
    cam2img: Intrinsics
    distortion: Distortion | None = None
    distortion_model: DistortionModel | None = None
    rotation_tag: Literal["apply", "ignore"] = "apply"  # EXIF's, or a video's
    start_time: AwareDatetime | None = None  # of a video's first frame
    video_stream: Annotated[int, Field(ge=0)] | None = None
    source: _Private = None  # docs/sources.md explains this and the next two
    topic: _Private = None
    latency: Annotated[float, Field(ge=0, le=2), _UNWRITTEN] = 0  # seconds, of a live camera

    @model_validator(mode="after")
    def _check_model(self) -> CameraRig:
        count = len(self.distortion or ())
        if count == 4 and self.distortion_model is None and any(self.distortion or ()):
            raise ValueError(
                "four distortion numbers are k1 k2 p1 p2 of a standard lens, or k1 to k4 of a "
                'fisheye, so distortion_model should be "standard" or "fisheye"'
            )
        if self.distortion_model in _FISHEYE_MODELS and count != 4:
            raise ValueError("the distortion of a fisheye should be four numbers, k1 to k4")
        return self

    @property
    def _quarter_turns(self) -> int:
        # Exactly halfway, the picture is left as it is.
        return round((self.roll + 180) % 360 / 90 - 2) % 4

    @property
    def lens(self) -> Lens:
        return Lens(
            tuple(map(tuple, self.cam2img)),
            self.width,
            self.height,
            tuple(self.distortion or ()),
            self.distortion_model in _FISHEYE_MODELS,
            self._quarter_turns,
        )

    @property
    def cam2body(self) -> np.ndarray:
        """(4, 4), of the upright camera frame."""
        stand_up = Rotation.from_euler("z", -90 * self._quarter_turns, degrees=True)
        return self.sensor2body @ pose_matrix(stand_up, [0, 0, 0])

    def turned(self, quarter_turns: int) -> CameraRig:
        """The same camera, described by its picture turned clockwise."""
        lens = self.lens.turned(quarter_turns)
        changes = dict(cam2img=lens.matrix.tolist(), width=lens.width, height=lens.height)
        roll = (self.roll - 90 * quarter_turns + 180) % 360 - 180
        distortion = list(lens.distortion) or None
        return self.model_copy(update=dict(changes, distortion=distortion, roll=roll))


class RadarRig(Mount):
    """A radar, and how its files are laid out. Bearings are degrees clockwise."""

    layout: Literal["top_view", "polar", "points"]
    range: Annotated[float, Field(gt=0, le=MAX_RADAR_RANGE)] | None = None  # metres
    orientation: Orientation = "head-up"
    period: Positive | None = None  # seconds that a turn takes
    beam_width: Annotated[float, Field(gt=0, le=30)] | None = None  # degrees, horizontally
    delay: FiniteFloat = 0  # seconds by which its timestamps are late
    rotation: Direction = "clockwise"  # of the antenna
    start_bearing: FiniteFloat | None = None  # where a turn starts, from the bow or from north
    bow: FiniteFloat = 0  # in a top view, from the top; of a north-up one, where north is
    spokes: Literal["rows", "columns"] = "rows"  # of a polar image
    spoke_order: Direction = "clockwise"
    first_bearing: FiniteFloat | None = None  # of the first spoke
    columns: tuple[Literal["x", "y", "z", "intensity", "doppler", "other"], ...] | None = None
    threshold: Annotated[int, Field(ge=0, le=254)] | None = None  # by default it is estimated
    blind_range: Annotated[float, Field(ge=0, le=MAX_RADAR_RANGE)] = BLIND_RANGE
    method: ExtractionMethod | None = None
    source: _Private = None
    topic: _Private = None

    @model_validator(mode="before")
    @classmethod
    def _polar_by_default(cls, keys: Any) -> Any:
        if isinstance(keys, dict) and keys.get("source"):
            return {"layout": "polar", **keys}
        return keys

    @model_validator(mode="after")
    def _check_source(self) -> RadarRig:
        turned = self.first_bearing or self.start_bearing or self.bow or self.columns
        usual = (self.orientation, self.spokes, self.spoke_order) == (
            "head-up",
            "rows",
            "clockwise",
        )
        if self.source and (turned or not usual or self.layout == "top_view"):
            raise ValueError(
                "a source lays out its own turns, so top_view, orientation, spokes, spoke_order, "
                "first_bearing, start_bearing, bow and columns should be left out"
            )
        return self

    @model_validator(mode="after")
    def _check_layout(self) -> RadarRig:
        polar = self.spokes != "rows" or self.spoke_order != "clockwise" or self.first_bearing
        if polar and self.layout != "polar":
            raise ValueError("spokes, spoke_order and first_bearing are for the layout polar")
        if self.columns is not None and not set("xy") <= set(self.columns):
            raise ValueError("columns should name x and y")
        return self


class NavigationRig(_Facts):
    variation: Annotated[float, Field(ge=-180, le=180)] | None = None  # magnetic, degrees east
    source: Annotated[str | list[str] | None, _UNWRITTEN] = None
    topic: _Private = None
    mmsi: int | None = None  # of the own ship, for a receiver that hears its transponder
    imu_topic: _Private = None
    heading_offset: Annotated[FiniteFloat | None, _UNWRITTEN] = None  # degrees, for a bag's IMU


class Rig(_Facts):
    """A boat's sensors.

    Example:
        >>> rig = Rig.read("my_boat/rig.json")
        >>> rig.camera.cam2body
    """

    camera: CameraRig | None = None
    camera_height: Annotated[float, Field(gt=0, le=100)] | None = None  # metres above the water
    right: CameraRig | None = None
    radar: RadarRig | None = None
    lidar: Mount | None = None
    navigation: NavigationRig = NavigationRig()

    @model_validator(mode="after")
    def _check_camera(self) -> Rig:
        if self.camera and self.camera_height is None:
            raise ValueError("camera_height is missing, and should be the metres above the water")
        if not self.camera and (self.right or self.lidar):
            raise ValueError("camera is missing, and should be there for `right` and `lidar`")
        if self.right and self.right.source:
            raise ValueError("right has a source, and should have its pictures in right/")
        return self

    def require_camera(self) -> CameraRig:
        if self.camera is None:
            raise UserError("The rig has no `camera`, and pictures need one. Add it to rig.json.")
        return self.camera

    @classmethod
    def read(cls, path: str | Path) -> Rig:
        """From a `rig.json`, or from the folder that holds one."""
        path = Path(path, "rig.json") if Path(path).is_dir() else Path(path)
        return validate(TypeAdapter(cls), read_json(path), path)

    def write(self, path: Path) -> None:
        write_json(path, self.model_dump(mode="json", exclude_defaults=True), indent=2)

    @property
    def sweeps_clockwise(self) -> bool:
        return self.radar is None or self.radar.rotation == "clockwise"

    @property
    def water_depth(self) -> float:
        """Metres from the body frame's origin down to the water, at rest."""
        return self.require_camera().position[2] + (self.camera_height or 0)
