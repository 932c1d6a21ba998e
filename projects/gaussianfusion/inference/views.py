"""What a caller gives `Detector`, and the checks on it."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike
from pydantic import TypeAdapter

from gaussianfusion.errors import UserError
from gaussianfusion.geometry.lens import Lens
from gaussianfusion.inference.radar_image import RadarImage
from gaussianfusion.sensors.images import to_bgr
from gaussianfusion.sensors.rig import CameraRig, DistortionModel
from gaussianfusion.validation import Pose, validate

_CAMERA, _POSE = TypeAdapter(CameraRig), TypeAdapter(Pose)


@dataclass(frozen=True)
class RightView:
    """The second camera's frame of the same instant, for the stereo models."""

    image: np.ndarray
    cam2img: ArrayLike | Lens
    right2left: ArrayLike  # (4, 4)
    resting_plane: ArrayLike  # (4,), the left camera's water plane with the ship at rest
    distortion: ArrayLike | None = None
    distortion_model: DistortionModel | None = None


@dataclass(frozen=True)
class View:
    """One camera frame and what goes with it. docs/frames.md defines the frames.

    A `Detector` that has a rig takes the lens and the mount from it, and the pose and the water
    plane from its navigation.
    """

    image: np.ndarray  # uint8 (H, W, 3) in BGR as OpenCV reads it, or grey or BGRA
    radar: ArrayLike | RadarImage | None = None  # points (N, `Detector.radar_columns`)
    cam2img: ArrayLike | Lens | None = None  # (3, 3), of `image`
    distortion: ArrayLike | None = None  # in OpenCV's order
    water_plane: ArrayLike | None = None  # (4,); leave it out unless roll and pitch are measured
    cam2world: ArrayLike | None = None  # (4, 4), into north, east, down
    cam2body: ArrayLike | None = None  # (4, 4); for points, by default along the bow
    time: float | None = None  # Unix seconds
    radar_age: float | None = None  # seconds from the turn's end to `time`; instead of its end_time
    right: RightView | None = None
    distortion_model: DistortionModel | None = None  # which four numbers of distortion need
    blobs: np.ndarray | None = None  # (M, 8) of `radar.blob_history`, if the radar is points


def checked_camera(view: View | RightView, rig: CameraRig | None) -> tuple[np.ndarray, Lens]:
    """The image as BGR (H, W, 3), and its calibration."""
    image = np.asarray(view.image)
    if image.dtype != np.uint8 or image.shape[2:] not in ((), (3,), (4,)) or image.ndim < 2:
        raise UserError(f"The image is {image.dtype} {image.shape}. Give uint8 (H, W, 3), in BGR.")
    height, width = image.shape[:2]
    if isinstance(view.cam2img, Lens):
        lens = view.cam2img
    elif view.cam2img is not None:
        given = dict(
            cam2img=np.asarray(view.cam2img).tolist(),
            width=width,
            height=height,
            distortion=None if view.distortion is None else np.ravel(view.distortion).tolist(),
            distortion_model=view.distortion_model,
            roll=rig.roll if rig else 0,
        )
        lens = validate(_CAMERA, given, Path("The camera")).lens
    elif rig:
        lens = rig.lens
    else:
        raise UserError("The camera has no calibration. Give cam2img, or give the Detector a rig.")
    if (width, height) != (lens.width, lens.height):
        raise UserError(
            f"The image is {width} x {height}, but its calibration is for {lens.width} x "
            f"{lens.height}. Give the camera's whole image."
        )
    lens.check("The camera")
    return to_bgr(image), lens


def checked_plane(values: ArrayLike) -> np.ndarray:
    """(4,). Zeros stand for an unknown one."""
    plane = np.asarray(values, float)
    if plane.shape != (4,) or (
        plane.any() and not (abs(np.linalg.norm(plane[:3]) - 1) < 0.01 and plane[1] > 0 < plane[3])
    ):
        raise UserError(
            "A water plane is the unit vector down, then the camera's height. Level at 3 m is "
            "0, 1, 0, 3."
        )
    return plane


def checked_pose(name: str, pose: ArrayLike) -> np.ndarray:
    return np.array(validate(_POSE, np.asarray(pose).tolist(), Path(name)))
