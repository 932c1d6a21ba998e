"""A 2D box as directions in space: all that the camera knows about an object."""

import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import cv2
import numpy as np

from gaussianfusion.datasets.schema import CAMERA, Frame
from gaussianfusion.errors import UserError
from gaussianfusion.geometry.boxes import box_area
from gaussianfusion.geometry.lens import Lens, turn_pixels
from gaussianfusion.geometry.pinhole import turn_image
from gaussianfusion.inference.ranger import RangedBox

_SAME_OBJECT = 0.6  # the IoU from which two boxes are of one object
_EDGE = 0.003  # of the image's width; a box this near a side is cut off by it


class Box2D(NamedTuple):
    bbox: tuple[float, ...]  # x1 y1 x2 y2 in original pixels
    kind: str  # the class's name
    track_id: int = -1
    score: float = 1.0


IGNORE = ""
"""The kind of a box that is an ignore region."""
FrameBoxes = Iterator[tuple[Frame | None, list[Box2D]]]
"""What a label file says of each image that was looked at. None is one that is not converted."""


BoxDetector = Callable[[np.ndarray], list[Box2D]]
"""Any 2D detector: from a BGR image (H, W, 3) to boxes in its pixels."""


def check_classes(detector: object, classes: Sequence[str], known: Sequence[str]) -> None:
    if unknown := set(classes) - set(known):
        choices = ", ".join(sorted(set(known) - {"N/A"}))
        raise UserError(f"{detector}: has no class {min(unknown)!r}. Choose among: {choices}.")


def distinct_boxes(boxes: np.ndarray, kinds: Sequence[str], scores: np.ndarray) -> list[Box2D]:
    """One of the `boxes` (n, 4) for each object, best first. A van is often a car and a truck."""
    sized = np.hstack([boxes[:, :2], boxes[:, 2:] - boxes[:, :2]])
    kept = cv2.dnn.NMSBoxes(sized.tolist(), scores.tolist(), 0, _SAME_OBJECT)
    return [
        Box2D(tuple(boxes[index].tolist()), kinds[index], -1, float(scores[index]))
        for index in kept
        if box_area(boxes[index])
    ]


def detect_upright(detector: BoxDetector, image: np.ndarray, lens: Lens) -> list[Box2D]:
    """Boxes in the image's own pixels, from a detector that is shown the image upright."""
    upright, boxes = lens.upright, []
    for box in detector(turn_image(image, lens.quarter_turns)):
        corners = np.reshape(box.bbox, (2, 2))
        corners = turn_pixels(corners, upright.width, upright.height, -lens.quarter_turns)
        boxes.append(box._replace(bbox=tuple(np.sort(corners, axis=0).ravel().tolist())))
    return boxes


class Candidate(NamedTuple):
    """A cluster of returns that may be the object."""

    range: float  # metres to its near face
    score: float  # log odds against "none of them"
    source: str
    age: float = 0.0  # seconds by which it is older than the image
    # Where the object's centre is. LiDAR gives the face, and the others how far behind it lies.
    face: np.ndarray | None = None  # (columns,), metres behind `range`; NaN without a return
    behind: float | None = None  # metres


@dataclass
class Sighting:
    """Angles are radians in the camera frame. Later steps of the lift fill in the last fields."""

    box: Box2D
    frame: Frame
    left: float  # bearings, to the right of the optical axis
    right: float
    top: float  # metres down for each metre of range
    bottom: float
    cut: bool  # by a side of the image
    track: int = -1
    ranged: RangedBox | None = None  # by this frame alone
    candidates: list[Candidate] = field(default_factory=list)
    chosen: Candidate | None = None
    confidence: float = 0.0

    @property
    def time(self) -> float:
        return self.frame["timestamp"]

    @property
    def bearing(self) -> float:
        return (self.left + self.right) / 2

    @property
    def width(self) -> float:
        return self.right - self.left

    @property
    def direction(self) -> np.ndarray:
        """(2,): camera x and z."""
        return np.array([np.sin(self.bearing), np.cos(self.bearing)])

    @property
    def _lean(self) -> float:
        """What the ship's roll adds to the top and to the bottom of a long hull's box."""
        return min(
            abs(self.frame.get("water_plane", [0])[0]) * self.width / 2,
            (self.bottom - self.top) / 3,
        )

    @property
    def height(self) -> float:
        return self.bottom - self.top - self._lean

    @property
    def dip(self) -> float | None:
        """The camera's height over the range at which the box meets the water, if that is known."""
        if "water_plane" not in self.frame:
            return None
        nx, ny, nz, _ = self.frame["water_plane"]
        return (
            nx * np.sin(self.bearing) + ny * (self.bottom - self._lean) + nz * np.cos(self.bearing)
        )

    @functools.cached_property
    def cam2chart(self) -> np.ndarray:
        """(2, 3): camera (x, z, 1) near the box's ray to north and east.

        Without a pose the camera faces north.
        """
        matrix = chart_matrix(self.frame)
        if "cam2world" in self.frame:
            # Under a pitched camera, a point's y also counts towards its place.
            down = np.array(self.frame["cam2world"])[:2, 1]
            matrix[:, :2] += np.outer(down, self.direction) * (self.top + self.bottom) / 2
        return matrix

    def on_chart(self, distance: float) -> np.ndarray:
        return self.cam2chart @ [*(distance * self.direction), 1]

    @property
    def azimuth(self) -> float:
        """The bearing from north."""
        return float(np.arctan2(*(self.cam2chart[:, :2] @ self.direction)[::-1]))


def chart_matrix(frame: Frame) -> np.ndarray:
    if "cam2world" not in frame:
        return np.array([[0.0, 1, 0], [1, 0, 0]])
    return np.array(frame["cam2world"], float)[:2, [0, 2, 3]]


def sight(frame: Frame, boxes: list[Box2D]) -> list[Sighting]:
    lens = Lens.of(frame["images"][CAMERA])
    corners = np.array([box.bbox for box in boxes]).reshape(-1, 4)
    rays = lens.boxes_to_pinhole(corners, np.eye(3)).reshape(-1, 2, 2)
    bearings = np.arctan(rays[..., 0])
    drops = rays[..., 1] * np.cos(bearings.mean(1, keepdims=True))
    cut = lens.side_gaps(corners) < _EDGE
    rows = np.column_stack([bearings, drops]).tolist()
    return [
        Sighting(box, frame, a, b, c, d, bool(edge))
        for box, (a, b, c, d), edge in zip(boxes, rows, cut)
    ]
