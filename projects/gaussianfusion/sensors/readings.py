"""What a source gives. A file and a socket differ only in how they make these.

Times are seconds on the source's clock, until `ShipClock` has made them Unix seconds.
"""

from typing import NamedTuple

import numpy as np


class CameraImage(NamedTuple):
    time: float
    image: np.ndarray  # (H, W, 3), BGR


class EncodedImage(NamedTuple):
    """A picture that is stored as it came."""

    time: float
    content: bytes
    suffix: str


class Spokes(NamedTuple):
    """n spokes of a scanning radar, in the order in which they were swept."""

    times: np.ndarray  # (n,)
    bearings: np.ndarray  # (n,), degrees clockwise from the bow, from 0 to below 360
    ranges: np.ndarray  # (n,), metres to the end of each
    cells: np.ndarray  # (n, bins) uint8, outwards; 0 is no echo
    spokes_a_turn: int

    @property
    def time(self) -> float:
        return float(self.times[-1])

    def rows(self, index: slice | np.ndarray) -> Spokes:
        times, bearings, ranges, cells = (field[index] for field in self[:4])
        return Spokes(times, bearings, ranges, cells, self.spokes_a_turn)


class PolarTurn(NamedTuple):
    """One whole turn of the antenna."""

    time: float  # of its end
    period: float  # seconds
    range: float  # metres to the end of a spoke
    image: np.ndarray  # (spokes, bins) uint8, head-up, clockwise from the bow
    coverage: float  # the share of its spokes that arrived


class RadarCloud(NamedTuple):
    time: float
    points: np.ndarray  # (n,), with a named field for each column; x is forward, and y to port


class NmeaLine(NamedTuple):
    time: float  # of its arrival
    text: str


class PoseRow(NamedTuple):
    """Degrees, as in `poses.csv`. NaN is unknown."""

    time: float
    latitude: float = np.nan
    longitude: float = np.nan
    heading: float = np.nan
    pitch: float = np.nan
    roll: float = np.nan


class ClockStep(NamedTuple):
    """The ship's clock was set forward by these seconds."""

    time: float
    seconds: float
    corrects_the_past: bool  # The earlier times were the computer's, and need them added too.


Reading = CameraImage | EncodedImage | PolarTurn | RadarCloud | NmeaLine | PoseRow | ClockStep
