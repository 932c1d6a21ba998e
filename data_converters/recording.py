"""A raw recording as its reader describes it, whatever the format."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pymap3d
from scipy.spatial.transform import Rotation

from gaussianfusion.errors import UserError
from gaussianfusion.geometry.trajectory import MAX_GAP, Trajectory
from gaussianfusion.io.schema import Image
from gaussianfusion.io.tables import time_order
from gaussianfusion.radar.extraction import BLIND_RANGE
from gaussianfusion.radar.turns import MAX_RADAR_AGE, Turn

_MAX_SPEED = 60.0


@dataclass(frozen=True)
class Options:
    """What `gfpp convert` takes for any recording. Its --help explains each."""

    labels: Path | None = None
    val: Sequence[str] = ()
    test: Sequence[str] = ()
    every: float = 0.0
    min_move: float = 0.0
    radar: bool = True
    deskew: bool = True
    max_radar_age: float = MAX_RADAR_AGE
    radar_method: str = "faces"
    blind_range: float = BLIND_RANGE
    radar_threshold: int = 0
    seed: int = 0
    radar_yaw: float = 0.0
    radar_delay: float = 0.0
    pcd: bool = False
    stereo_water: bool = False
    segmenter: Path | None = None


class Navigation(NamedTuple):
    trajectory: Trajectory
    origin: tuple[float, float]  # latitude and longitude of the world's origin, degrees
    has_attitude: bool  # roll and pitch are measured, so the water plane is known


class Camera(NamedTuple):
    lens: Image  # without a path
    cam2body: np.ndarray
    times: np.ndarray  # (n,), increasing
    paths: list[Path]


class Lidar(NamedTuple):
    lidar2body: np.ndarray
    times: np.ndarray  # (n,), increasing
    paths: list[Path]


@dataclass
class Recording:
    """One sequence. Poses are (4, 4) into the body frame: forward, starboard, down."""

    name: str
    camera: Camera
    camera_height: float  # metres above the water, at rest
    right: Camera | None = None
    radar2body: np.ndarray = field(default_factory=lambda: np.eye(4))
    turns: list[Turn] = field(default_factory=list)
    radar_range: float = 0.0
    navigation: Navigation | None = None
    lidar: Lidar | None = None
    labels: Path | None = None
    water_masks: Path | None = None  # a folder of images named like the camera's
    notes: list[str] = field(default_factory=list)
    # Writes the images of these frames, for a camera whose files do not exist yet.
    extract: Callable[[list[int]], None] | None = None


def make_navigation(
    path: Path,
    times: np.ndarray,
    places: np.ndarray,
    rotations: Rotation,
    has_attitude: bool,
) -> Navigation:
    """From places (n, 3) as latitude, longitude and metres down, and true body-to-world turns."""
    order = time_order(path, times)
    if len(order) < 2:
        raise UserError(f"{path}: fewer than two poses. Copy it again, or remove it.")
    times, (latitude, longitude, down) = times[order], places[order].T
    if np.abs(latitude).max() > 90 or np.abs(longitude).max() > 360:
        raise UserError(f"{path}: a position is off the globe. Give decimal degrees.")
    origin = float(latitude[0]), float(longitude[0])
    north, east, _ = pymap3d.geodetic2ned(latitude, longitude, 0, *origin, 0)
    speed = np.median(np.hypot(np.diff(north), np.diff(east)) / np.diff(times))
    if speed > _MAX_SPEED:
        raise UserError(f"{path}: the ship would do {speed:.0f} m/s. Check the file's units.")
    trajectory = Trajectory(times, np.column_stack([north, east, down]), rotations[order])
    return Navigation(trajectory, origin, has_attitude)


def find_sequences(source: Path, marks: tuple[str, ...]) -> list[Path]:
    """`source` if it holds one of `marks`, or else those of its folders that do."""

    def marked(folder: Path) -> bool:
        return any((folder / mark).exists() for mark in marks)

    found = [source] if marked(source) else sorted(filter(marked, source.glob("[!.]*/")))
    if not found:
        raise UserError(
            f"{source}: no {' or '.join(marks)} in it or in its folders. "
            "Name a sequence, or a folder of sequences."
        )
    return found


def turn_periods(ends: np.ndarray) -> np.ndarray:
    """How long each turn took, from the times (n,) at which they ended."""
    steps = np.diff(ends)
    usual = float(np.median(steps)) if len(steps) else 1.0
    steps = np.concatenate([[usual], steps])
    # After a dropped turn the step is no guide.
    return np.where(steps < 1.5 * usual, steps, usual)


def no_overlap(recording: Recording, sensor: str, times: np.ndarray) -> UserError:
    own = recording.camera.times
    if times[0] < own[-1] and own[0] < times[-1]:
        return UserError(
            f"{recording.name}: the {sensor} runs with the camera, but no image has it close "
            f"enough in time. Poses may be {MAX_GAP:g} s apart at most; see also --max-radar-age."
        )
    return UserError(
        f"{recording.name}: the camera ({own[0]:.1f} to {own[-1]:.1f} s) and the {sensor} "
        f"({times[0]:.1f} to {times[-1]:.1f} s) never run together. Put both on one clock, in "
        "Unix seconds."
    )
