"""Annotations as columns of arrays, and the errors between matched rows."""

from typing import NamedTuple

import numpy as np

from gaussianfusion.datasets.annotations import Annotation, box_3d, velocity
from gaussianfusion.datasets.schema import NORMAL_QUANTILE
from gaussianfusion.geometry.boxes import wrap_angle

_NO_BOX = [np.nan] * 7


class Boxes(NamedTuple):
    """n labels or detections."""

    frames: np.ndarray  # (n,), positions in the list of images
    categories: np.ndarray  # (n,)
    scores: np.ndarray  # (n,)
    boxes_3d: np.ndarray  # (n, 7) as in `geometry.boxes`; NaN if 2D only
    velocities: np.ndarray  # (n, 2); NaN if unknown
    deviations: np.ndarray  # (n,), of the range in metres; NaN if unknown

    @classmethod
    def of(cls, annotations: list[Annotation], frames: dict[int, int]) -> Boxes:
        """`frames` maps image ids to positions."""
        return cls(
            np.array([frames[item["image_id"]] for item in annotations], int),
            np.array([item["category_id"] for item in annotations], int),
            np.array([item.get("score", 1.0) for item in annotations], float),
            np.array([box_3d(item) or _NO_BOX for item in annotations]).reshape(-1, 7),
            np.array([velocity(item) for item in annotations]).reshape(-1, 2),
            np.array([item.get("range_deviation", np.nan) for item in annotations], float),
        )

    def rows(self, index: np.ndarray) -> Boxes:
        return Boxes(*(column[index] for column in self))

    @property
    def places(self) -> np.ndarray:
        """(n, 2): x and z."""
        return self.boxes_3d[:, [0, 2]]

    @property
    def ranges(self) -> np.ndarray:
        return np.hypot(*self.places.T)


def size_error(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """1 less the IoU (n,) of sizes (n, 2 or 3), centred and aligned."""
    shared = np.minimum(first, second).prod(1)
    return 1 - shared / (first.prod(1) + second.prod(1) - shared)


def pair_errors(truth: Boxes, found: Boxes) -> dict[str, np.ndarray]:
    """Errors (n,) of detections against their labels, row by row; NaN where one lacks the value."""
    turn = np.abs(wrap_angle(found.boxes_3d[:, 6] - truth.boxes_3d[:, 6]))
    distance = np.hypot(*(found.places - truth.places).T)
    miss = np.abs(found.ranges - truth.ranges)
    bearing = wrap_angle(np.arctan2(*found.places.T) - np.arctan2(*truth.places.T))
    return dict(
        ATE=distance,
        ASE=size_error(truth.boxes_3d[:, 3:6], found.boxes_3d[:, 3:6]),
        AOE=turn,
        AVE=np.hypot(*(found.velocities - truth.velocities).T),
        ATE_relative=distance / np.maximum(truth.ranges, 1e-6),
        AOE_axis=np.minimum(turn, np.pi - turn),
        range_error=miss,
        range_within_10_percent=np.heaviside(0.1 * truth.ranges - miss, 1),
        range_coverage=np.heaviside(NORMAL_QUANTILE * found.deviations - miss, 1),
        bearing_error_deg=np.degrees(np.abs(bearing)),
    )
