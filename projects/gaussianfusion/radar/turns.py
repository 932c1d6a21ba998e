"""One turn of the antenna: its scale, when each bearing was swept, and its echoes."""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from gaussianfusion.errors import LimitError, UserError
from gaussianfusion.radar import background, extraction
from gaussianfusion.radar.extraction import Echoes
from gaussianfusion.radar.graphics import remove_drawn_spokes, remove_graphics
from gaussianfusion.radar.point_files import read_points
from gaussianfusion.radar.polar import polar_to_top_view
from gaussianfusion.sensors.images import read_radar_image
from gaussianfusion.sensors.rig import RadarRig

MAX_IMAGE_SIDE = 8192
MAX_RADAR_AGE = 3.0
"""Seconds from a turn's end, after which it is stale and the camera ranges alone."""


@dataclass(frozen=True)
class Sweep:
    """When the antenna passed each bearing, as a line through (degrees, Unix seconds) knots."""

    degrees: np.ndarray  # clockwise, increasing
    times: np.ndarray
    from_north: bool = False  # or else from the bow

    @classmethod
    def steady(cls, end: float, period: float, radar: RadarRig, north_up: bool) -> Sweep:
        """A turn at a steady rate, by the rig's facts. With a period of 0 it is a snapshot."""
        start = radar.first_bearing if radar.start_bearing is None else radar.start_bearing
        times = np.array([end - period, end]) - radar.delay
        return cls(
            np.array([0.0, 360.0]) + (start or 0),
            times if radar.rotation == "clockwise" else times[::-1],
            north_up and start is not None,
        )

    @property
    def start(self) -> float:
        return float(self.times.min())

    @property
    def end(self) -> float:
        return float(self.times.max())

    def at(self, bearings: np.ndarray) -> np.ndarray:
        """Radians (n,) to Unix seconds (n,)."""
        first = self.degrees[0]
        return np.interp(first + (np.degrees(bearings) - first) % 360, self.degrees, self.times)


@dataclass(frozen=True)
class Turn:
    """Operators change range and orientation as they go, so each turn has its own."""

    path: Path  # or a name for messages, if the image is in memory
    sweep: Sweep
    range: float  # metres to the middle of a top view's side, or to the end of a spoke
    north_up: bool = False


def read_turn(turn: Turn, radar: RadarRig, seed: int = 0) -> tuple[Echoes, float]:
    """As `image_echoes`, from the turn's file. Points have no pixels, and their share is NaN."""
    if radar.layout != "points":
        return image_echoes(read_radar_image(turn.path), turn, radar, seed)
    echoes = read_points(turn.path, radar)
    return echoes.rows(echoes.ranges <= turn.range), np.nan


def image_echoes(
    image: np.ndarray, turn: Turn, radar: RadarRig, seed: int = 0
) -> tuple[Echoes, float]:
    """The echoes of a grey or BGR image, and the share of its pixels that they light.

    Bearings are from the bow, or from north if the turn is north-up.
    """
    levels = echo_levels(image, radar, turn.path)
    lit_share = min(1.0, cv2.countNonZero(levels) / (np.pi / 4 * levels.size))
    return level_echoes(levels, turn, radar, seed), lit_share


def level_echoes(levels: np.ndarray, turn: Turn, radar: RadarRig, seed: int = 0) -> Echoes:
    """The points that a model reads, from what `echo_levels` gave."""
    arguments = levels, 2 * turn.range / len(levels), radar.blind_range
    if radar.method == "thesis":
        echoes = extraction.sample_echoes(*arguments, seed + round(1000 * turn.sweep.end))
    else:
        echoes = extraction.find_echoes(*arguments)
    return _from_the_bow(echoes, radar)


def level_outlines(levels: np.ndarray, turn: Turn, radar: RadarRig) -> Echoes:
    """The outlines that plots are made of, from what `echo_levels` gave."""
    echoes = extraction.outline_echoes(levels, 2 * turn.range / len(levels), radar.blind_range)
    return _from_the_bow(echoes, radar)


def _from_the_bow(echoes: Echoes, radar: RadarRig) -> Echoes:
    if offset := (radar.first_bearing or 0) - radar.bow:
        return echoes._replace(bearings=(echoes.bearings + np.radians(offset)) % (2 * np.pi))
    return echoes


def echo_levels(image: np.ndarray, radar: RadarRig, name: Path) -> np.ndarray:
    """A top view (S, S) in which all but the echoes is 0. A first spoke points up."""
    polar = radar.layout == "polar"
    if radar.spokes == "columns":
        image = image.swapaxes(0, 1)
    if radar.spoke_order == "anticlockwise":
        image = np.roll(image[::-1], 1, axis=0)
    image = np.ascontiguousarray(image)
    _check_image(image, polar, name)
    if radar.threshold is None:
        image = background.remove_backdrop(image, polar)
        levels = background.remove_noise(background.brightest(image), polar)
    else:
        levels = _above_threshold(background.brightest(image), radar.threshold, name)
    if polar:
        return remove_graphics(polar_to_top_view(remove_drawn_spokes(levels)), None)
    return remove_graphics(levels, image)


def _check_image(image: np.ndarray, polar: bool, name: Path) -> None:
    height, width = image.shape[:2]
    if max(height, 2 * width if polar else width) > MAX_IMAGE_SIDE:
        raise LimitError(
            f"{name}: {width} x {height} is past the limit of {MAX_IMAGE_SIDE} pixels a side, or "
            f"{MAX_IMAGE_SIDE // 2} range bins. Shrink the radar images."
        )
    if not polar and (height != width or width < 2):
        raise UserError(
            f"{name}: a top view is square, and this is {width} x {height}. Crop it about the "
            'antenna, or give the layout "polar".'
        )
    # Taken for a backdrop, a receiver's overload would be an empty sea.
    if image[0, 0].any() and (image[0] == image[0, 0]).all() and (image == image[0]).all():
        raise UserError(f"{name}: is all of one colour, and not black. Check the radar's gain.")


def _above_threshold(levels: np.ndarray, threshold: int, name: Path) -> np.ndarray:
    counts = np.bincount(levels[::8, ::8].ravel())
    if threshold < counts.argmax() < 255 and counts.max() > counts.sum() / 2:
        raise UserError(
            f"{name}: most of it has the level {counts.argmax()}, which is above the threshold "
            f"{threshold} and would all be echo. Leave the threshold out, to have it estimated."
        )
    return cv2.threshold(levels, threshold, 0, cv2.THRESH_TOZERO)[1]
