"""A turn's plots: one position for each echo that may be an object, with its time and its noise."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from gaussianfusion.geometry.ellipses import oriented, unit
from gaussianfusion.radar.deskew import WorldTurn
from gaussianfusion.radar.extraction import BODY, Echoes, blob_extents
from gaussianfusion.radar.seam import joined_at_seam
from gaussianfusion.radar.side_lobes import on_a_ring
from gaussianfusion.radar.thick_parts import LONGEST_SHIP
from gaussianfusion.sensors.rig import USUAL_BEAM_WIDTH

MAX_PLOTS = 2000
"""Of one turn. A picture with more is mostly clutter, and its smallest echoes are dropped."""
_BEAM_LIMITS = np.radians([0.5, 8.0])
_BEAM_CELLS = 100  # From this range, in cells, an echo's width tells the beam's.
_BEAM_ECHOES = 8  # With fewer, the usual echo may be a long ship.
SIDE_LOBES = 2.5  # A strong echo is this many beams wide.
_SURROUNDING = np.pi  # radians; a wider echo is the ship's own, or the sea about it
_POINT_LINK = 4.0  # metres between two points of one object, for a radar that gives points
# A plot's deviation: in cells, and as shares of its echo's depth and width.
_CELL_NOISE, _DEPTH_NOISE, _WIDTH_NOISE = 0.35, 0.1, 0.16
# The middle of a hull that is longer than both, in metres and in cells, wanders no farther.
_NOISY_LENGTH, _NOISY_CELLS = 120.0, 15
_LEAST_BEARING_NOISE = np.radians(0.15)
# What no number of turns averages out: the compass, and an echo that is off the hull's centre.
_BEARING_BIAS, _SPREAD_BIAS, _LEAST_BIAS = np.radians(0.25), 0.06, 1.0  # radians, a share, metres


class Plots(NamedTuple):
    """n plots of one turn, in the world frame."""

    times: np.ndarray  # (n,), Unix seconds at which each was swept
    places: np.ndarray  # (n, 2), metres north and east
    covariances: np.ndarray  # (n, 2, 2), of the noise from turn to turn
    biases: np.ndarray  # (n, 2, 2), the covariance of the error that lasts
    spreads: np.ndarray  # (n, 2, 2), the covariance of the echo's outline
    doubtful: np.ndarray  # (n,), too wide for any ship, or on a ring of side lobes
    outlines: np.ndarray  # (m, 2), of every echo that may be land or an object
    long: np.ndarray  # (m,), which of those points are of an echo as long as a large ship
    beam: float  # radians, the usual width of an echo


def clustered(echoes: Echoes) -> Echoes:
    """A point radar's echoes, with neighbours joined into blobs."""
    count = len(echoes.ranges)
    first, second = KDTree(echoes.points()).query_pairs(_POINT_LINK, output_type="ndarray").T
    graph = coo_array((np.ones(len(first)), (first, second)), shape=(count, count))
    blobs = connected_components(graph, directed=False)[1]
    _, widths, depths = blob_extents(blobs, echoes.ranges, echoes.bearings)
    return echoes._replace(blobs=blobs, widths=widths[blobs], depths=depths[blobs])


def find_plots(
    turn: WorldTurn, antenna: np.ndarray, cell: float, period: float, beam_width: float | None
) -> Plots:
    """From the outlines of a turn's echoes.

    Args:
        antenna: (2,), metres north and east.
        cell: The metres of a pixel, or of a range bin.
        period: The seconds that the turn took.
        beam_width: The rig's, in degrees. It is used if the echoes are too few to tell it.
    """
    beam = _echo_width(turn.echoes, cell, beam_width)
    echoes = joined_at_seam(turn, cell, period)
    _, first, blobs, counts = np.unique(echoes.blobs, True, True, True)

    def mean(values: np.ndarray) -> np.ndarray:
        return np.bincount(blobs, values, len(counts)) / counts

    places = np.column_stack([mean(axis) for axis in turn.places.T])
    north, east = (turn.places - places[blobs]).T
    spreads = np.column_stack([mean(a * b) for a in (north, east) for b in (north, east)])
    spreads = spreads.reshape(-1, 2, 2)
    ranges, widths, depths = mean(echoes.ranges), echoes.widths[first], echoes.depths[first]

    own_widths = np.maximum(widths - SIDE_LOBES * beam * ranges, 0)
    lengths = np.hypot(own_widths, depths) - 2 * cell
    large = lengths > LONGEST_SHIP
    surrounding = widths > _SURROUNDING * ranges
    # The sea's clutter starts at the antenna, and a shore all round does not.
    sea = surrounding & (depths > ranges)
    divided = echoes.parts[first] == BODY
    kept = np.flatnonzero(~surrounding & ~divided & (depths < LONGEST_SHIP + 2 * cell))
    kept = np.sort(kept[np.argsort(-counts[kept], kind="stable")[:MAX_PLOTS]])

    noisy_length = max(_NOISY_LENGTH, _NOISY_CELLS * cell)
    directions = unit(places - antenna)
    along = (_CELL_NOISE * cell) ** 2 + (_DEPTH_NOISE * np.minimum(depths, noisy_length)) ** 2
    across = (_CELL_NOISE * cell) ** 2 + (_LEAST_BEARING_NOISE * ranges) ** 2
    widest = np.where(large, np.inf, np.maximum(noisy_length, SIDE_LOBES * beam * ranges))
    across += (_WIDTH_NOISE * np.clip(widths, beam * ranges, widest)) ** 2
    biases = oriented(directions, 0, (_BEARING_BIAS * ranges) ** 2)
    biases += _SPREAD_BIAS * spreads + _LEAST_BIAS**2 * np.eye(2)
    return Plots(
        turn.end - mean(turn.ages)[kept],
        places[kept],
        oriented(directions, along, across)[kept],
        biases[kept],
        spreads[kept],
        large[kept] | on_a_ring(ranges[kept], widths[kept], depths[kept], cell),
        turn.places[~sea[blobs]],
        (lengths > LONGEST_SHIP / 2)[blobs][~sea[blobs]],
        beam,
    )


def _echo_width(echoes: Echoes, cell: float, beam_width: float | None) -> float:
    first = np.unique(echoes.blobs, return_index=True)[1]
    ranges, widths = echoes.ranges[first], echoes.widths[first]
    far = ranges > _BEAM_CELLS * cell
    if far.sum() < _BEAM_ECHOES:
        return float(np.radians(beam_width or USUAL_BEAM_WIDTH))
    return float(np.clip(np.median(widths[far] / ranges[far]), *_BEAM_LIMITS))
