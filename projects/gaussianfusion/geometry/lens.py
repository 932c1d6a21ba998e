"""`Lens`: between the pixels of a camera's picture and directions in the camera frame.

The camera frame is always upright, with y nearer to down than any other axis. The picture of a
camera on its side is not, and `Lens.quarter_turns` says how to stand it up.
"""

import functools
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from gaussianfusion.errors import UserError
from gaussianfusion.geometry.camera import distort, pixel_rays, project, undistort

WIDEST_RAY = np.radians(85)
"""From the optical axis. Depth is camera z, which loses its meaning at a right angle."""
WIDEST_PINHOLE = np.radians(65)
"""From the optical axis. A wider pinhole view would leave few pixels for what lies ahead."""
RADAR_MARGIN = 0.1
"""Picture widths of radar kept to each side, for objects at the edge and for calibration."""
_LEAST_RADAR_MARGIN = np.radians(2)
_MAX_CENTRE_OFFSET, _MIN_FOCAL = 0.15, 0.1  # picture widths
_TABLE_STEPS = 4096


def turn_pixels(pixels: np.ndarray, width: int, height: int, quarter_turns: int) -> np.ndarray:
    """Where pixels (..., 2) go when their picture is turned clockwise."""
    for _ in range(quarter_turns % 4):
        pixels = np.stack([height - 1 - pixels[..., 1], pixels[..., 0]], -1)
        width, height = height, width
    return pixels


@dataclass(frozen=True)
class Lens:
    """The calibration of a picture as it is given."""

    cam2img: tuple[tuple[float, ...], ...]  # (3, 3), pixels
    width: int
    height: int
    distortion: tuple[float, ...] = ()  # k1 k2 p1 p2 [k3 [k4 k5 k6]]; of a fisheye k1 to k4
    fisheye: bool = False
    quarter_turns: int = 0  # clockwise, that stand the picture upright

    @classmethod
    def of(cls, camera: Mapping[str, Any]) -> Lens:
        """From an entry of a frame's `images`."""
        return cls(
            tuple(map(tuple, camera["cam2img"])),
            camera["width"],
            camera["height"],
            tuple(camera.get("distortion", ())),
            camera.get("distortion_model") == "fisheye",
            camera.get("quarter_turns", 0),
        )

    def entry(self) -> dict[str, Any]:
        """The inverse of `of`."""
        fields: dict[str, Any] = dict(
            cam2img=self.matrix.tolist(), width=self.width, height=self.height
        )
        if self.distortion:
            fields["distortion"] = list(self.distortion)
        if self.fisheye:
            fields["distortion_model"] = "fisheye"
        if self.quarter_turns:
            fields["quarter_turns"] = self.quarter_turns
        return fields

    @property
    def matrix(self) -> np.ndarray:
        return np.array(self.cam2img, float)

    def check(self, place: object) -> None:
        """Refuse intrinsics in other units, or of another size. Rows may be cropped freely."""
        focal, _, column = self.upright.cam2img[0]
        width = self.upright.width
        if focal < _MIN_FOCAL * width:
            raise UserError(
                f"{place}: cam2img has a focal length of {focal:g} for an image {width} wide. "
                "Give it in pixels."
            )
        if abs(column / width - 0.5) > _MAX_CENTRE_OFFSET:
            raise UserError(
                f"{place}: cam2img has its centre at column {column:.0f} of an image {width} "
                "wide. Give the intrinsics of the image at this size. If one side is cropped, "
                "give the whole image."
            )

    def turned(self, quarter_turns: int) -> Lens:
        """The same camera, with its picture turned clockwise."""
        lens = self
        for _ in range(quarter_turns % 4):
            (fx, _, cx), (_, fy, cy), _ = lens.cam2img
            terms = lens.distortion
            if terms and not lens.fisheye:  # The tangential terms (p2, p1) turn as a vector.
                terms = (*terms[:2], terms[3], -terms[2], *terms[4:])
            matrix = (fy, 0.0, lens.height - 1 - cy), (0.0, fx, cx), (0.0, 0.0, 1.0)
            lens = replace(
                lens, cam2img=matrix, width=lens.height, height=lens.width, distortion=terms
            )
        return replace(lens, quarter_turns=(self.quarter_turns - quarter_turns) % 4)

    @property
    def upright(self) -> Lens:
        return self.turned(self.quarter_turns) if self.quarter_turns else self

    def upright_boxes(self, boxes: ArrayLike) -> np.ndarray:
        """Boxes (n, 4) in the picture's pixels to those of the picture stood upright."""
        corners = np.asarray(boxes, float).reshape(-1, 2)
        corners = turn_pixels(corners, self.width, self.height, self.quarter_turns)
        return np.sort(corners.reshape(-1, 2, 2), axis=1).reshape(-1, 4)

    def rays(self, pixels: ArrayLike) -> np.ndarray:
        """Pixels (..., 2) to the camera points (..., 3) at depth 1 behind them."""
        pixels = turn_pixels(np.asarray(pixels, float), self.width, self.height, self.quarter_turns)
        lens = self.upright
        if not lens.fisheye:
            pixels = undistort(pixels, lens.matrix, lens.distortion or None)
        rays = pixel_rays(pixels, lens.matrix)
        if lens.fisheye:
            radii = np.maximum(np.linalg.norm(rays[..., :2], axis=-1, keepdims=True), 1e-12)
            angles = np.linspace(0, WIDEST_RAY, _TABLE_STEPS)
            table = np.maximum.accumulate(lens._fisheye_radii(angles))
            rays[..., :2] *= np.tan(np.interp(radii, table, angles)) / radii
        return rays

    def pixels(self, points: ArrayLike) -> np.ndarray:
        """Camera points (..., 3) to pixels (..., 2); NaN behind the camera.

        A lens model holds only near the picture, and may fold back on itself far outside it.
        """
        lens = self.upright
        if lens.fisheye:
            slopes = project(points, np.eye(3))
            radii = np.maximum(np.linalg.norm(slopes, axis=-1, keepdims=True), 1e-12)
            bent = slopes * lens._fisheye_radii(np.arctan(radii)) / radii
            pixels = bent @ lens.matrix[:2, :2].T + lens.matrix[:2, 2]
        else:
            pixels = distort(project(points, lens.matrix), lens.matrix, lens.distortion or None)
        return turn_pixels(pixels, lens.width, lens.height, -self.quarter_turns)

    def _fisheye_radii(self, angles: np.ndarray) -> np.ndarray:
        """Radians from the axis to focal lengths from the picture's centre."""
        return angles * np.polynomial.polynomial.polyval(angles**2, [1, *self.distortion])

    def boxes_to_pinhole(self, boxes: ArrayLike, pinhole: ArrayLike) -> np.ndarray:
        """Boxes (n, 4) as x1 y1 x2 y2, from the picture to the pixels of the matrix `pinhole`.

        An object touches its box near the middles of the sides. Mapping the corners instead would
        grow the box at each pass through the lens.
        """
        middles = project(self.rays(_side_middles(boxes)), pinhole)
        return _sides(np.roll(middles, self.quarter_turns, 1))

    def boxes_from_pinhole(self, boxes: ArrayLike, pinhole: ArrayLike) -> np.ndarray:
        """The inverse of `boxes_to_pinhole`."""
        middles = self.pixels(pixel_rays(_side_middles(boxes), pinhole))
        return _sides(np.roll(middles, -self.quarter_turns, 1))

    def side_gaps(self, boxes: ArrayLike) -> np.ndarray:
        """How near (n,) boxes (n, 4) come to the left or the right of the view, in its widths."""
        corners = np.reshape(boxes, (-1, 2, 2))
        columns = turn_pixels(corners, self.width, self.height, self.quarter_turns)[..., 0]
        width = self.upright.width
        return np.minimum(columns.min(1), width - columns.max(1)) / width

    @property
    def side_bearings(self) -> np.ndarray:
        """Radians (2,) from the axis to the left side of the view, which is negative, and right."""
        return _side_bearings(self.upright)

    def sees(self, points: np.ndarray) -> np.ndarray:
        """Which camera points (n, 3) lie between the sides of the view, whatever their row."""
        return _between(points, self.side_bearings)

    def wants_radar(self, points: np.ndarray) -> np.ndarray:
        """As `sees`, with a margin to each side."""
        lens = self.upright
        focal, _, centre = lens.cam2img[0]
        columns = np.array([-RADAR_MARGIN, 1 + RADAR_MARGIN]) * lens.width
        left, right = np.arctan((columns - centre) / focal)
        seen = lens.side_bearings + np.array([-1, 1]) * _LEAST_RADAR_MARGIN
        return _between(points, np.array([min(left, seen[0]), max(right, seen[1])]))

    @property
    def pinhole(self) -> np.ndarray:
        """The matrix (3, 3) of the upright, undistorted picture that models see.

        It keeps the focal length, unless the lens has one of the models that are meant for wide
        angles. Then it zooms out, to keep the sides of the picture in view.
        """
        lens = self.upright
        matrix = lens.matrix
        if lens.fisheye or any(lens.distortion[5:]):
            slopes = np.tan(np.abs(lens.side_bearings).clip(max=WIDEST_PINHOLE))
            room = np.array([matrix[0, 2], lens.width - matrix[0, 2]])
            matrix[:2, :2] *= min(1.0, (room / slopes).min() / matrix[0, 0])
        return matrix


@functools.lru_cache(maxsize=16)
def _side_bearings(lens: Lens) -> np.ndarray:
    row = np.clip(lens.cam2img[1][2], 0, lens.height)
    return np.arctan(lens.rays([[0, row], [lens.width, row]])[:, 0])


def _between(points: np.ndarray, bearings: np.ndarray) -> np.ndarray:
    slopes = project(points, np.eye(3))[:, 0]
    left, right = np.tan(bearings)
    return (slopes >= left) & (slopes < right)


def _side_middles(boxes: ArrayLike) -> np.ndarray:
    """Boxes (n, 4) to the middles (n, 4, 2) of their left, top, right and bottom sides."""
    x1, y1, x2, y2 = np.asarray(boxes, float).reshape(-1, 4).T
    x, y = (x1 + x2) / 2, (y1 + y2) / 2
    return np.stack([x1, y, x, y1, x2, y, x, y2], -1).reshape(-1, 4, 2)


def _sides(middles: np.ndarray) -> np.ndarray:
    return middles[:, [0, 1, 2, 3], [0, 1, 0, 1]]
