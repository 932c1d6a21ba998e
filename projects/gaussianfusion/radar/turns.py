"""One turn of the antenna: its file, its scale, and when each bearing was swept."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from gaussianfusion.errors import UserError
from gaussianfusion.io.files import read_array
from gaussianfusion.io.images import IMAGE_SUFFIXES, read_levels
from gaussianfusion.io.tables import read_numbers
from gaussianfusion.radar import extraction
from gaussianfusion.radar.extraction import Echoes
from gaussianfusion.radar.pcd import read_pcd

POINT_SUFFIXES = (".pcd", ".npy", ".csv", ".txt")
MAX_IMAGE_SIDE = 8192
MAX_RADAR_AGE = 3.0
"""Seconds from a turn's end, after which it is stale and the camera ranges alone."""


@dataclass(frozen=True)
class Sweep:
    """When the antenna passed each bearing, as a line through (degrees, Unix seconds) knots."""

    degrees: np.ndarray  # clockwise from the bow, increasing
    times: np.ndarray

    @classmethod
    def steady(cls, end: float, period: float) -> "Sweep":
        """A turn from the bow round to the bow. With a period of 0 it is a snapshot."""
        return cls(np.array([0.0, 360.0]), np.array([end - period, end]))

    @property
    def start(self) -> float:
        return float(self.times.min())

    @property
    def end(self) -> float:
        return float(self.times.max())

    def at(self, bearings: np.ndarray) -> np.ndarray:
        """Radians from the bow (n,) to Unix seconds (n,)."""
        first = self.degrees[0]
        return np.interp(first + (np.degrees(bearings) - first) % 360, self.degrees, self.times)


@dataclass(frozen=True)
class Turn:
    """Operators change range and orientation as they go, so each turn has its own."""

    path: Path
    sweep: Sweep
    range: float | None = None  # metres at the edge of the image
    metres_per_pixel: float | None = None  # instead of `range`
    polar: bool = False
    north_up: bool = False
    bow: float = 0.0  # degrees clockwise from the top of the image, if it is head-up

    def delayed(self, seconds: float) -> "Turn":
        return replace(self, sweep=Sweep(self.sweep.degrees, self.sweep.times + seconds))


@dataclass(frozen=True)
class Extraction:
    """How images become points. `method` is "faces", or "thesis" for its Algorithm 1."""

    method: str = "faces"
    blind: float = extraction.BLIND_RANGE
    threshold: int = 0
    seed: int = 0


def yawed(radar2body: np.ndarray, degrees: float) -> np.ndarray:
    """A mount (4, 4) with the antenna turned that far to starboard, in the same place."""
    turned = np.array(radar2body, float)
    turned[:3, :3] = Rotation.from_euler("z", degrees, degrees=True).as_matrix() @ turned[:3, :3]
    return turned


def read_turn(turn: Turn, settings: Extraction) -> Echoes:
    """A turn's echoes. Bearings are from the bow, or from north if the turn is north-up."""
    if turn.path.suffix.lower() not in IMAGE_SUFFIXES:
        echoes = Echoes.from_points(*_read_points(turn.path), settings.blind)
        return echoes.rows(echoes.ranges <= (turn.range or np.inf))
    return image_echoes(read_levels(turn.path), turn, settings)


def image_echoes(image: np.ndarray, turn: Turn, settings: Extraction) -> Echoes:
    """As `read_turn`, from a grey image that is already in memory."""
    height, width = image.shape
    if max(height, width * (1 + turn.polar)) > MAX_IMAGE_SIDE:
        raise UserError(
            f"{turn.path}: {width} x {height} is past the limit of {MAX_IMAGE_SIDE} pixels a "
            f"side, or {MAX_IMAGE_SIDE // 2} range bins. Shrink the radar images."
        )
    # White is a receiver's overload. Any other level that fills the image is a display's backdrop.
    counts = np.bincount(image[::8, ::8].ravel())
    if settings.threshold < counts.argmax() < 255 and counts.max() > counts.sum() / 2:
        raise UserError(
            f"{turn.path}: most of it has the level {counts.argmax()}, which would all be echo. "
            f"If that is the background, convert with --radar-threshold {counts.argmax()}, or "
            "give a RadarImage that `threshold`."
        )
    if turn.polar:
        image = extraction.polar_to_top_view(image)
    elif height != width:
        raise UserError(
            f"{turn.path}: a top view is square, and this is {width} x {height}. Crop it about "
            'the antenna, or give the layout "polar".'
        )
    scale = turn.metres_per_pixel or 2 * (turn.range or 0) / len(image)
    arguments = image, scale, settings.blind, settings.threshold
    if settings.method == "thesis":
        echoes = extraction.sample_echoes(*arguments, settings.seed + round(1000 * turn.sweep.end))
    else:
        echoes = extraction.find_echoes(*arguments)
    if not turn.bow:
        return echoes
    return echoes._replace(bearings=(echoes.bearings - np.radians(turn.bow)) % (2 * np.pi))


def _read_points(path: Path) -> tuple[np.ndarray, np.ndarray]:
    """Points (n, 3) and their intensities (n,)."""
    if path.suffix.lower() == ".pcd":
        cloud = read_pcd(path)
        fields = [name for name in (*"xyz", "intensity") if name in (cloud.dtype.names or ())]
        rows = np.stack([cloud[name] for name in fields], -1)
    elif path.suffix.lower() == ".npy":
        rows = read_array(path)
    else:
        rows = read_numbers(path, "x y z [intensity]")
    if rows.shape[1] > 3 and len(rows) and not 0 <= rows[:, 3].min() <= rows[:, 3].max() <= 1:
        raise UserError(f"{path}: the fourth column is an intensity. Scale it to lie in 0 to 1.")
    return rows[:, :3], rows[:, 3] if rows.shape[1] > 3 else np.ones(len(rows))
