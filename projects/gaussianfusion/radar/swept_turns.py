"""Turns read for tracking: the outlines of their echoes, and the points for a model."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gaussianfusion.parallel import readable
from gaussianfusion.radar.extraction import Echoes
from gaussianfusion.radar.plot_finding import clustered
from gaussianfusion.radar.turns import Turn, echo_levels, level_echoes, level_outlines, read_turn
from gaussianfusion.sensors.images import read_radar_image
from gaussianfusion.sensors.rig import RadarRig

_POINT_CELL = 1.0  # metres, the resolution of a radar that gives points


class SweptTurn(NamedTuple):
    time: float  # of its end
    turn: Turn
    outlines: Echoes
    cell: float  # metres
    points: Echoes | None  # as a model reads them
    coverage: float = 1.0  # the share of its spokes that arrived


def read_swept_turn(turn: Turn, radar: RadarRig, with_points: bool) -> SweptTurn:
    if radar.layout == "points":
        points = read_turn(turn, radar)[0]
        return SweptTurn(turn.sweep.end, turn, clustered(points), _POINT_CELL, points)
    return swept_image(read_radar_image(turn.path), turn, radar, with_points)


def swept_image(image: np.ndarray, turn: Turn, radar: RadarRig, with_points: bool) -> SweptTurn:
    levels = echo_levels(image, radar, turn.path)
    return SweptTurn(
        turn.sweep.end,
        turn,
        level_outlines(levels, turn, radar),
        2 * turn.range / len(levels),
        level_echoes(levels, turn, radar) if with_points else None,
    )


def read_swept_turns(
    turns: list[Turn], radar: RadarRig, with_points: bool = False
) -> Iterator[SweptTurn]:
    """Those that can be read, in order of time."""
    turns = sorted(turns, key=lambda turn: turn.sweep.end)
    return readable(lambda turn: read_swept_turn(turn, radar, with_points), turns, threads=2)
