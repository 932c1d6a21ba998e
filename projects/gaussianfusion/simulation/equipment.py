"""The simulated ship's sensors, laid out like Pohang's, and what can be varied about a run."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from gaussianfusion.datasets.schema import POHANG_RADAR_RANGE
from gaussianfusion.geometry.poses import CAMERA_AXES, UP_AXES, mount_pose

WIDTH, HEIGHT = 2048, 1080
RADAR_PIXELS, RADAR_RANGE = 2048, POHANG_RADAR_RANGE
LIDAR_RANGE = 120.0
FAILURES = "camera-dark", "camera-frozen", "camera-silent", "radar-silent", "navigation-silent"
CAMERA_HEIGHT = 2.6
BODY_HEIGHT = 0.83
"""Metres above the water at rest, which puts the cameras at 2.6 m. The water is at world z = 0."""


class Optics(NamedTuple):
    cam2body: np.ndarray
    cam2img: np.ndarray
    distortion: np.ndarray


def _lens(starboard: float, degrees: tuple, focal: float, centre: tuple, k: tuple) -> Optics:
    cam2img = np.array([[focal, 0, centre[0]], [0, focal, centre[1]], [0, 0, 1]])
    return Optics(mount_pose([5.0, starboard, -1.77], degrees, CAMERA_AXES), cam2img, np.array(k))


LENSES = dict(
    left=_lens(
        -0.44, (-0.4, -0.8, 0.5), 1815.0, (1027.0, 526.0), (-0.09, 0.1, -0.003, 0.001, 0.08)
    ),
    right=_lens(0.4, (-0.3, -0.3, 0.7), 1811.0, (1040.0, 520.0), (-0.08, 0.09, -0.002, 0.001, 0.1)),
)
RADAR2BODY = mount_pose([-1.3, 0.1, -2.4], (-0.3, -2.7, 1.0), UP_AXES)
LIDAR2BODY = mount_pose([5.25, -0.06, -0.4], (-5.9, -3.2, 0.8), UP_AXES)


class Scanner(NamedTuple):
    """The radar's own figures."""

    period: float = 0.96  # seconds
    beam: float = 1.4  # degrees, the full width at half power
    range: float = RADAR_RANGE  # metres
    noise: float = 0.0  # grey levels, the mean of the receiver's
    gain: float = 1.0  # times the usual power
    saturation: float = 6.0  # decibels above the threshold, at which an echo is white
    pulse: float = 0.8  # range bins, the deviation by which an echo is spread along the beam


class Failure(NamedTuple):
    kind: str  # one of `FAILURES`
    start: float  # seconds from a sequence's first image
    end: float


@dataclass(frozen=True)
class Settings:
    """`gfpp simulate --help` explains those that it offers."""

    seed: int = 0
    frames: int = 300
    sequence_frames: int = 10
    rate: float = 1.0
    sensors: tuple[str, ...] = ("right", "radar", "lidar", "masks")
    clutter: float = 1.0
    radar_yaw: float = 0.0
    radar_delay: float = 0.0
    exact: bool = False
    radar_period: float = Scanner().period
    radar_beam: float = Scanner().beam
    radar_range: float = Scanner().range
    radar_noise: float = Scanner().noise
    camera_height: float = CAMERA_HEIGHT
    light: float = 1.0
    boats_all_round: int = 0
    fast_boats: int = 0
    ais: float = 0.0
    fail: tuple[Failure, ...] = ()
    truth: bool = False

    @property
    def scanner(self) -> Scanner:
        return Scanner(self.radar_period, self.radar_beam, self.radar_range, self.radar_noise)

    def fails(self, kind: str, times: ArrayLike) -> np.ndarray:
        """At which seconds from a sequence's first image a failure of this kind lasts."""
        times = np.asarray(times)
        failing = np.zeros(times.shape, bool)
        for failure in self.fail:
            if failure.kind == kind:
                failing |= (failure.start <= times) & (times < failure.end)
        return failing
