"""Targets: detections as range and bearing, and on the chart where there is a pose."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from gaussianfusion.geometry.geodesy import Origin, true_bearing
from gaussianfusion.geometry.lens import Lens
from gaussianfusion.geometry.trajectory import heading

# For models and sensors that state no uncertainty of their own: a fraction of the range.
_RANGE_DEVIATIONS = dict(lidar=0.01, radar=0.04, stereo=0.06, waterline=0.12, camera=0.15)
_EDGE = 0.01
BEARING_DEVIATION = math.radians(0.4)


@dataclasses.dataclass(frozen=True)
class Target:
    """Ranges and bearings are level, from the camera to the object's centre.

    A box that a pretrained 2D detector found and nothing could range has only its bearing.
    """

    class_name: str
    score: float
    bbox: list[float]  # x1 y1 x2 y2 in the original image's pixels
    box_3d: list[float] | None  # centre x y z, length, height, width, yaw in the camera frame
    range: float | None  # metres
    relative_bearing: float  # degrees clockwise from the bow, 0 to 360
    range_deviation: float | None  # metres; 1.645 of them to each side is the 90% interval
    range_source: (
        str  # "radar", "stereo" or "camera"; of the lift also "lidar", "waterline" or "none"
    )
    north: float | None = None  # metres, in the pose's world
    east: float | None = None
    covariance: list[list[float]] | None = None  # of north and east, square metres
    radar_time: float | None = None  # Unix seconds at the end of the turn that ranged it
    origin: Origin | None = None  # of `north` and `east`, if the `Detector`'s navigation gave them
    echo_time: float | None = None  # Unix seconds at which the antenna swept its echo

    def to_json(self) -> dict[str, Any]:
        """Without the fields that need a pose, if there was none."""
        fields = dict(vars(self))
        del fields["origin"]  # A line of targets has it once.
        if self.north is None:
            for name in ("north", "east", "covariance"):
                del fields[name]
        return fields


@dataclasses.dataclass(frozen=True)
class Viewpoint:
    """Where a frame's camera was. Poses are (4, 4)."""

    lens: Lens
    cam2body: np.ndarray
    cam2world: np.ndarray | None = None
    radar_time: float | None = None
    origin: Origin | None = None  # of the world
    echoes: np.ndarray | None = None  # (n, 3): x and z in the camera frame, and when it was swept

    def with_echoes(self, radar: np.ndarray, columns: list[str], time: float) -> Viewpoint:
        """With the points (n, columns) that ranged a frame of that time."""
        if "age" not in columns[: radar.shape[1]] or not len(radar):
            return self
        swept = time - radar[:, columns.index("age")].astype(float)
        return dataclasses.replace(self, echoes=np.column_stack([radar[:, [0, 2]], swept]))

    def _echo_time(self, box: list[float]) -> float | None:
        if self.echoes is None:
            return None
        nearest = np.hypot(*(self.echoes[:, :2] - [box[0], box[2]]).T).argmin()
        return round(float(self.echoes[nearest, 2]), 3)

    @property
    def heading(self) -> float:
        """Radians from north, or 0 without a pose."""
        return (
            0.0
            if self.cam2world is None
            else float(heading(self.cam2world @ np.linalg.inv(self.cam2body)))
        )

    def own_ship(self) -> dict[str, float] | None:
        if self.cam2world is None:
            return None
        north, east = self.cam2world[:2, 3].tolist()
        degrees = math.degrees(self.heading) % 360
        if self.origin:
            degrees = true_bearing(degrees, north, east, self.origin)
        return dict(north=north, east=east, heading=degrees)

    def antenna(self) -> list[float] | None:
        """North and east of the point that the navigation reports."""
        if self.cam2world is None:
            return None
        return (self.cam2world @ np.linalg.inv(self.cam2body))[:2, 3].tolist()

    def locate(self, point: Sequence[float] | np.ndarray) -> tuple[float, float]:
        """A camera point's level range, and its radians from north; from the bow if no pose."""
        ahead, right = (self.cam2body if self.cam2world is None else self.cam2world)[:2, :3] @ point
        return math.hypot(ahead, right), math.atan2(right, ahead)

    def unranged(self, name: str, score: float, bbox: list[float], ray: np.ndarray) -> Target:
        bearing = math.degrees(self.locate(ray)[1] - self.heading) % 360
        return Target(name, score, bbox, None, None, bearing, None, "none")

    def target(
        self,
        name: str,
        score: float,
        bbox: list[float],
        box: list[float],
        source: str,
        deviation: float | None = None,
    ) -> Target:
        distance, azimuth = self.locate(box[:3])
        deviation = deviation or _RANGE_DEVIATIONS[source] * distance
        bearing = math.degrees(azimuth - self.heading) % 360
        target = Target(name, score, bbox, box, distance, bearing, deviation, source)
        if source == "radar":
            times = dict(radar_time=self.radar_time, echo_time=self._echo_time(box))
            target = dataclasses.replace(target, **times)  # type: ignore[arg-type]
        if self.cam2world is None:
            return target
        along, across = np.array(
            [[math.cos(azimuth), math.sin(azimuth)], [-math.sin(azimuth), math.cos(azimuth)]]
        )
        # The centre of a hull that is partly hidden, or cut off by the image, lags behind.
        cut = self.lens.side_gaps(bbox)[0] < _EDGE
        sideways = math.hypot(BEARING_DEVIATION * distance, (1.0 if cut else 0.2) * box[3])
        covariance = deviation**2 * np.outer(along, along) + sideways**2 * np.outer(across, across)
        north, east = (self.cam2world[:2, 3] + distance * along).tolist()
        return dataclasses.replace(
            target, north=north, east=east, covariance=covariance.tolist(), origin=self.origin
        )
