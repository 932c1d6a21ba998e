"""What a caller gives `Detector`, and the checks on it."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike
from pydantic import TypeAdapter

from gaussianfusion.deploy.radar_input import RadarImage
from gaussianfusion.errors import UserError
from gaussianfusion.io import schema
from gaussianfusion.io.files import validate
from gaussianfusion.io.images import to_bgr

_CAMERA, _POSE = TypeAdapter(schema.Image), TypeAdapter(schema.Pose)


@dataclass(frozen=True)
class RightView:
    """The second camera's frame of the same instant, for the stereo models."""

    image: np.ndarray
    cam2img: ArrayLike
    right2left: ArrayLike  # (4, 4)
    resting_plane: ArrayLike  # (4,), the left camera's water plane with the ship at rest
    distortion: ArrayLike | None = None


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
    right: RightView | None = None


def checked_camera(
    image: np.ndarray, cam2img: ArrayLike, distortion: ArrayLike | None
) -> tuple[np.ndarray, schema.Image]:
    """The image as BGR (H, W, 3), and its calibration."""
    image = np.asarray(image)
    if image.dtype != np.uint8 or image.shape[2:] not in ((), (3,), (4,)) or image.ndim < 2:
        raise UserError(f"The image is {image.dtype} {image.shape}. Give uint8 (H, W, 3), in BGR.")
    height, width = image.shape[:2]
    given = dict(img_path="", cam2img=np.asarray(cam2img).tolist(), width=width, height=height)
    if distortion is not None:
        given["distortion"] = np.ravel(distortion).tolist()
    camera = validate(_CAMERA, given, Path("The camera"))
    schema.check_lens(camera, "The camera")
    return to_bgr(image), camera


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
