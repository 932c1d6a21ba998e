"""A live radar image, with what it takes to place its echoes."""

import functools
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.transform import Rotation

from gaussianfusion.errors import UserError
from gaussianfusion.geometry.poses import UP_AXES, mount_pose, pose_matrix
from gaussianfusion.geometry.trajectory import Trajectory
from gaussianfusion.io.schema import Image
from gaussianfusion.radar import deskew
from gaussianfusion.radar.extraction import BLIND_RANGE, Echoes
from gaussianfusion.radar.turns import Extraction, Sweep, Turn, image_echoes, yawed

_NEAR = 100.0  # metres within which the ship's own way can bring any echo into view
_DOWN = np.array([0.0, 0, 1])


@dataclass(frozen=True, eq=False)
class RadarImage:
    """One head-up turn. Its scale is its own: operators change range, and a checkpoint cannot know.

    Pass the same object for every camera frame until the next turn, with `View.radar_age`
    growing; its echoes are then found once.
    """

    image: np.ndarray  # uint8 grey: a square top view, or (spokes, bins) if `polar`
    metres_per_pixel: float  # or per range bin
    radar2body: ArrayLike | None = None  # (4, 4); by default at the body's origin, facing the bow
    polar: bool = False
    period: float = 1.0  # seconds that the turn took
    speed: float = 0.0  # the ship's, m/s ahead
    turn_rate: float = 0.0  # the ship's, degrees a second to starboard
    camera_height: float = 2.6  # metres above the water, for frames without a water plane
    # The rest are as `gfpp convert` had them. docs/on-board.md pairs them with its options.
    blind_range: float = BLIND_RANGE
    threshold: int = 0
    method: str = "faces"
    yaw: float = 0.0
    bow: float = 0.0

    @functools.cached_property
    def _echoes(self) -> Echoes:
        if (
            np.ndim(self.image) != 2
            or self.image.dtype != np.uint8
            or not self.metres_per_pixel > 0
        ):
            raise UserError(
                "A RadarImage is a 2D uint8 array with a scale above 0. Convert it to grey."
            )
        if self.method not in ("faces", "thesis"):
            raise UserError(f"A RadarImage's method is faces or thesis, not {self.method!r}.")
        name, sweep = Path("The radar image"), Sweep.steady(0, 0)
        turn = Turn(name, sweep, None, self.metres_per_pixel, self.polar, bow=self.bow)
        settings = Extraction(self.method, self.blind_range, self.threshold)
        return image_echoes(self.image, turn, settings)

    def points(
        self, camera: Image, cam2body: np.ndarray, water_plane: np.ndarray, age: float
    ) -> np.ndarray:
        """Points (N, `deskew.COLUMNS`) for a camera frame `age` seconds after the turn's end."""
        down = cam2body[:3, :3] @ water_plane[:3] if water_plane.any() else _DOWN
        tilt = Rotation.align_vectors([_DOWN], [down])[0]
        times = np.linspace(-age - self.period - 1, 0, 16)
        turns = Rotation.from_rotvec(np.outer(self.turn_rate * times, _DOWN), degrees=True)
        # The chord of an arc points along the heading halfway through it.
        halves = np.radians(self.turn_rate * times / 2)
        places = (
            self.speed
            * times[:, None]
            * np.column_stack([np.cos(halves), np.sin(halves), 0 * halves])
        )
        upright = mount_pose([0, 0, 0], [0, 0, 0], UP_AXES)
        mount = yawed(np.array(upright if self.radar2body is None else self.radar2body), self.yaw)
        # Most of a turn is out of view, and placing it would take longer than the rest together.
        axis = mount[:3, :3].T @ cam2body[:3, 2]
        half_view = np.arctan(camera["width"] / camera["cam2img"][0][0])
        swing = np.radians(abs(self.turn_rate)) * (age + self.period)
        echoes = self._echoes
        ahead = np.cos(echoes.bearings + np.arctan2(axis[1], axis[0])) > np.cos(
            min(half_view + swing, np.pi)
        )
        placed = deskew.place_echoes(
            echoes.rows(ahead | (echoes.ranges < _NEAR)),
            Sweep.steady(-age, self.period),
            mount,
            Trajectory(times, places, turns * tilt),
        )
        cam2world = pose_matrix(tilt, [0, 0, 0]) @ cam2body
        level = cam2world[2, 3] + (water_plane[3] or self.camera_height)
        return deskew.camera_points(placed, camera, cam2world, level, 0.0)
