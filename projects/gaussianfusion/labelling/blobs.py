"""A frame's radar as whole blobs, and those on the water that no box explains."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from gaussianfusion.datasets.schema import CAMERA, Frame
from gaussianfusion.geometry.boxes import box_area, clip_boxes
from gaussianfusion.geometry.camera import project
from gaussianfusion.geometry.lens import Lens
from gaussianfusion.labelling.linking import nearby
from gaussianfusion.labelling.sightings import Sighting, chart_matrix
from gaussianfusion.radar.extraction import group_bounds

_LONGEST_HULL, _CELL = 150.0, 0.012
LASTING_SECONDS = 3.2  # before and after a frame, in which a lasting echo is seen again
_DRIFT, _MIN_TURNS = 4.0, 2


class Blobs(NamedTuple):
    """n blobs that are not part of the land."""

    bearings: np.ndarray  # of their middles
    ranges: np.ndarray  # of their near faces
    drops: np.ndarray  # metres below the camera
    widths: np.ndarray  # radians, with the beam's spread
    ages: np.ndarray

    @property
    def places(self) -> np.ndarray:
        """(n, 2): camera x and z."""
        return self.ranges[:, None] * np.column_stack(
            [np.sin(self.bearings), np.cos(self.bearings)]
        )


def on_land(bearings: np.ndarray, ranges: np.ndarray) -> np.ndarray:
    """Which echoes (n,) are in, or behind, a chain of echoes that is longer than a ship.

    A far shore breaks into blobs of a boat's size, so blobs a cell or two apart are joined first.
    """
    if not len(ranges):
        return np.zeros(0, bool)
    rows, columns = (((v - v.min()) / _CELL).astype(int) for v in (np.log(ranges), bearings))
    grid = np.zeros((rows.max() + 1, columns.max() + 1), bool)
    grid[rows, columns] = True
    joined = ndimage.label(ndimage.binary_dilation(grid, np.ones((3, 3))))[0][rows, columns] - 1
    sides = [np.ptp(group_bounds(ranges * f(bearings), joined), axis=0) for f in (np.sin, np.cos)]
    # Less what the beam adds to one target.
    land = np.hypot(*sides)[joined] > _LONGEST_HULL + 0.04 * ranges
    shore = np.full(grid.shape[1], np.inf)
    np.minimum.at(shore, columns[land], ranges[land])
    return land | (ranges > shore[columns])


def floating_blobs(points: np.ndarray, columns: list[str]) -> Blobs:
    """From camera-frame points (n, columns). A radar that gives points has no blobs."""
    if "blob_width" not in columns or not points[:, columns.index("blob_width")].any():
        return Blobs(*np.zeros((5, 0)))
    bearings, ranges = np.arctan2(points[:, 0], points[:, 2]), np.hypot(points[:, 0], points[:, 2])
    _, first, ids = np.unique(
        points[:, columns.index("blob")], return_index=True, return_inverse=True
    )
    blobs = Blobs(
        group_bounds(bearings, ids).mean(0),
        group_bounds(ranges, ids)[0],
        points[first, 1],
        points[first, columns.index("blob_width")] / ranges[first],
        points[first, columns.index("age")].astype(float),  # Unix times do not fit float32
    )
    return Blobs(*(column[~on_land(bearings, ranges)[first]] for column in blobs))


def lasting(frames: list[Frame], blobs: list[Blobs]) -> list[np.ndarray]:
    """For each frame of a sequence, which of its blobs (n,) most neighbouring turns show too."""
    times = np.array([frame["timestamp"] for frame in frames])
    charted = [
        np.pad(b.places, ((0, 0), (0, 1)), constant_values=1) @ chart_matrix(f).T
        for f, b in zip(frames, blobs)
    ]
    masks = []
    for frame, own, places in zip(frames, blobs, charted):
        near = nearby(times, frame["timestamp"], LASTING_SECONDS)
        turns = {frames[i].get("radar_time"): i for i in near}
        others = [i for turn, i in turns.items() if turn not in (None, frame.get("radar_time"))]
        seen = np.zeros(len(places))
        for other in others:
            reach = _DRIFT * (1 + abs(times[other] - frame["timestamp"])) + 0.01 * own.ranges
            seen += (
                np.linalg.norm(places[:, None] - charted[other], axis=-1) < reach[:, None]
            ).any(1)
        masks.append(seen >= max(_MIN_TURNS, 0.7 * len(others)))
    return masks


def unexplained_regions(
    frames: list[Frame], blobs: list[Blobs], sightings: list[list[Sighting]]
) -> list[list[list[float]]]:
    """For each frame of a sequence, 2D boxes over lasting echoes that have no box.

    A 2D detector knows no buoys and misses far boats. Training must not learn them as water.
    """
    found = []
    for frame, own, free, boxes in zip(frames, blobs, lasting(frames, blobs), sightings):
        for box in boxes:
            free &= np.abs(own.bearings - box.bearing) > box.width / 2 + 0.01
        unexplained = Blobs(*(column[free] for column in own))
        found.append(regions(frame, Lens.of(frame["images"][CAMERA]), unexplained)[0].tolist())
    return found


def regions(frame: Frame, lens: Lens, blobs: Blobs) -> tuple[np.ndarray, np.ndarray]:
    """Boxes (m, 4) in the lens's pixels that hold the blobs' owners, and which (n,) are in view."""
    # Without roll and pitch the waterline is known only to a few degrees.
    slack = blobs.ranges * np.radians(0.6 if "water_plane" in frame else 3)
    width = blobs.widths * blobs.ranges + 2
    (x, z), height = blobs.places.T, np.maximum(4, 0.5 * width)
    corners = [
        [x - width / 2 - 1, blobs.drops - height - slack, z],
        [x + width / 2 + 1, blobs.drops + slack, z],
    ]
    boxes = project(np.transpose(corners, (2, 0, 1)), lens.pinhole).reshape(-1, 4)
    boxes = clip_boxes(boxes, lens.upright.width, lens.upright.height)
    in_view = box_area(boxes) > 0
    return lens.boxes_from_pinhole(boxes[in_view], lens.pinhole), in_view


def waterlines(lens: Lens, blobs: Blobs) -> np.ndarray:
    """The rows (n,) of the lens's picture at which blobs in view meet the water."""
    pixels = project(np.insert(blobs.places, 1, blobs.drops, axis=1), lens.pinhole)
    return lens.boxes_from_pinhole(np.tile(pixels, 2), lens.pinhole)[:, 3]
