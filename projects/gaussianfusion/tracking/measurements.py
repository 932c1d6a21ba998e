"""What a sensor tells the tracker. Places are metres north and east, and times Unix seconds."""

import enum
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

Source = Literal["camera", "radar", "ais"]
_NOMINAL_RANGE = 1000.0  # metres, at which a bearing alone is written down as a place


class Start(enum.Enum):
    """Which new track a measurement may start. Any measurement may continue a track."""

    ANY = enum.auto()
    MOVING = enum.auto()  # Behind a shore, what stands still is taken for a part of the land.
    NONE = enum.auto()


def _no_area() -> np.ndarray:
    return np.zeros((2, 2))


@dataclass(frozen=True)
class Measurement:
    """One sighting of one object.

    Attributes:
        time: When the object was at `place`. It may be earlier than what the tracker has had.
        place: (2,).
        covariance: (2, 2), of the error of `place`, in square metres.
        viewpoint: (2,), where the sensor was. With it, range and bearing can be used apart.
        ranged: False if only the bearing from `viewpoint` to `place` is measured.
        echo_time: When the radar swept the echo that gave a camera's sighting its range. The
            bearing is still of `time`. Sightings that share an echo count as one range.
        rough_range: The range is judged from a picture, so its error lasts for seconds.
        bias: (2, 2), the covariance of the errors that no number of sightings averages out.
        spread: (2, 2), the covariance of the object's outline about its centre.
        velocity: (2,), in m/s over ground.
        mmsi: The identity that AIS gives.
        clutter: The false measurements that a scan has near `place`, for each square metre.
        details: What the track repeats, such as `class_name` and `bbox`.
    """

    time: float
    source: Source
    place: np.ndarray
    covariance: np.ndarray
    viewpoint: np.ndarray | None = None
    ranged: bool = True
    echo_time: float | None = None
    rough_range: bool = False
    bias: np.ndarray = field(default_factory=_no_area)
    spread: np.ndarray = field(default_factory=_no_area)
    velocity: np.ndarray | None = None
    mmsi: int | None = None
    clutter: float | None = None
    start: Start = Start.ANY
    details: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def of_bearing(
        cls,
        time: float,
        viewpoint: np.ndarray,
        azimuth: float,
        deviation: float,
        details: Mapping[str, Any] | None = None,
    ) -> Measurement:
        """A camera's bearing alone, in radians from north. It starts no track."""
        place = viewpoint + _NOMINAL_RANGE * np.array([np.cos(azimuth), np.sin(azimuth)])
        covariance = (deviation * _NOMINAL_RANGE) ** 2 * np.eye(2)
        return cls(
            time,
            "camera",
            place,
            covariance,
            viewpoint,
            ranged=False,
            start=Start.NONE,
            details=details or {},
        )


@dataclass(frozen=True)
class Scan:
    """All that one sensor saw in one look: a camera frame, a radar turn, or some AIS reports.

    Attributes:
        time: When the look ended.
        sees: Tells which places (n, 2) the sensor had a chance to see. None stands for all.
        inland: Tells which places (n, 2) are on land or behind it, if the sensor knows.
    """

    source: Source
    time: float
    measurements: Sequence[Measurement]
    sees: Callable[[np.ndarray], np.ndarray] | None = None
    inland: Callable[[np.ndarray], np.ndarray] | None = None
