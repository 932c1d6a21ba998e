"""Where the land is: echoes that stay in place, and join up to more than any ship's length.

Each place in the world frame has a balance: the seconds for which it has had an echo, less those
for which it has been seen empty. So a shore is kept while a ship's shadow hides it, and a wake in
what was open water does not become a shore.
"""

import cv2
import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from gaussianfusion.radar.plot_finding import SIDE_LOBES, Plots
from gaussianfusion.radar.thick_parts import LONGEST_SHIP
from gaussianfusion.radar.world_grid import WorldGrid

_LEAST_SECONDS = 2.0  # between two turns that are counted
_CLEARING_SPEED = 10.0  # m/s; they are so far apart that a boat this fast crosses a cell between
_BEARINGS, _MAX_RANGES = 360, 256  # cells of the polar grid
_FINE_CELL = 60.0  # metres; a longer range gets more cells, to keep them about this short
_MAX_BALANCE = 60.0  # seconds, either way
_KEPT_BALANCE = 12.0  # seconds, from which land is kept without an echo
_HIDDEN_LOSS = 0.4  # the share of its balance that other hidden places lose with each counted turn
# A shore's echoes join across this share of their range, up to these metres. So a buoy off a far
# shore comes apart from it as the ship draws near.
_GAP, _MAX_GAP = 0.035, 40.0
_CROWD, _CROWD_GAPS = 4, 2.0  # Lasting echoes within these gaps of one are a shore in pieces.
_CROWD_REACH = 400.0  # metres from a shore; farther out, a crowd is a ship in pieces, or moorings
_EDGE_SHARE = 0.2  # of the range
_SHORE_STEP = 3  # cells between the points of a shore to which that is measured
_DEEP_BINS = 25
_BAND_BINS = 32  # over which that gap is the same
_NEIGHBOURHOOD = np.ones((3, 3), np.uint8)


class LandMap:
    def __init__(self) -> None:
        self._balance = WorldGrid(_BEARINGS, np.float32)
        self._kept = WorldGrid(_BEARINGS, np.uint8)
        self._time, self._antenna, self._reach, self._bins = -np.inf, np.zeros(2), 1.0, 1
        self._ashore = self._inland = np.zeros((_BEARINGS, 1), bool)

    def move(self, world2world: np.ndarray) -> None:
        """To another world frame, by the pose (4, 4) of this one there."""
        self._balance.move(world2world)
        self._kept.move(world2world)
        self._time = -np.inf

    def add_turn(self, plots: Plots, time: float, antenna: np.ndarray, reach: float) -> None:
        """`antenna` (2,) is metres north and east, and `reach` the radar's range in metres."""
        bins = int(np.clip(reach / _FINE_CELL, _MAX_RANGES, 4 * _MAX_RANGES))
        cell = reach / bins
        wait = max(_LEAST_SECONDS, cell / _CLEARING_SPEED)
        if time - self._time < wait and reach == self._reach:
            return
        seconds = min(time - self._time, 2 * wait)
        self._time, self._reach, self._bins = time, reach, bins
        self._antenna = cell * np.rint(antenna / cell)
        for grid in (self._balance, self._kept):
            grid.centre_on(self._antenna, cell, bins)
        lit, kept = self._lit_by(plots.outlines), self._kept.read().view(bool)
        balance = self._count(lit, kept, seconds)
        kept &= balance > 0
        lasting = (balance > 0) & (lit | kept)
        solid = kept | (lasting & self._lit_by(plots.outlines[plots.long]))
        shore = self._too_long(lasting, solid, plots.beam)
        crowds = self._crowds(plots, lasting, shore)
        # What has the shore behind it is afloat, however near to it.
        offshore = _at_or_before(shore)
        land = shore | (self._joined(shore, lasting) & ~offshore) | crowds
        self._kept.write((shore & (balance >= _KEPT_BALANCE)).view(np.uint8))
        self._inland = np.logical_or.accumulate(land, axis=1)
        self._ashore = self._inland & lasting

    def _count(self, lit: np.ndarray, kept: np.ndarray, seconds: float) -> np.ndarray:
        """Add a turn to the balance, and return that (bearings, ranges)."""
        change = np.where(lit, seconds, -seconds).astype(np.float32)
        # Beyond the last echo of a bearing there may be open water, or a shadow.
        hidden = ~_at_or_before(lit)
        change[hidden] = -_HIDDEN_LOSS * self._balance.read()[hidden]
        change[hidden & kept] = 0
        self._balance.add(change, _MAX_BALANCE)
        return self._balance.read()

    def ashore(self, places: np.ndarray) -> np.ndarray:
        """Which places (n, 2) have an echo that stays, on a shore or behind one."""
        return self._ashore[self._cells(places)]

    def inland(self, places: np.ndarray) -> np.ndarray:
        """Which places (n, 2) have land between them and the antenna."""
        return self._inland[self._cells(places)]

    def _cells(self, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        north, east = (places - self._antenna).astype(np.float32).T
        spokes = np.rint(np.arctan2(east, north) * (_BEARINGS / (2 * np.pi))).astype(int)
        bins = (np.hypot(north, east) * (self._bins / self._reach)).astype(int)
        return spokes % _BEARINGS, bins.clip(0, self._bins - 1)

    def _lit_by(self, places: np.ndarray) -> np.ndarray:
        """The cells (bearings, ranges) of these places (n, 2), with a margin of one cell."""
        grid = np.zeros((_BEARINGS, self._bins), np.uint8)
        grid[self._cells(places)] = 1
        return cv2.dilate(grid, _NEIGHBOURHOOD).view(bool)

    def _crowds(self, plots: Plots, lasting: np.ndarray, shore: np.ndarray) -> np.ndarray:
        """The cells of the lasting plots that lie close to several others, and near a shore."""
        places = plots.places[(lasting & ~shore)[self._cells(plots.places)]]
        radii = _CROWD_GAPS * np.minimum(_GAP * np.hypot(*(places - self._antenna).T), _MAX_GAP)
        places = places[
            KDTree(places).query_ball_point(places, radii, return_length=True) >= _CROWD
        ]
        spokes, bins = np.nonzero(shore[::_SHORE_STEP, ::_SHORE_STEP])
        bearings = spokes * (_SHORE_STEP * 2 * np.pi / _BEARINGS)
        ranges = bins * (_SHORE_STEP * self._reach / self._bins)
        coast = self._antenna + np.column_stack(
            [ranges * np.cos(bearings), ranges * np.sin(bearings)]
        )
        distances = cdist(places, coast).min(1, initial=np.inf)
        # A shore may also lie just beyond the radar's range.
        to_edge = self._reach - np.hypot(*(places - self._antenna).T)
        near = (distances < _CROWD_REACH) | (to_edge < _EDGE_SHARE * self._reach)
        return self._lit_by(places[near])

    def _joined(self, land: np.ndarray, lasting: np.ndarray) -> np.ndarray:
        """The lasting echoes that only small gaps part from the land."""
        near = np.vstack([lasting, lasting]).view(np.uint8)
        spokes = np.ones((1 + 2 * round(_GAP * _BEARINGS / (4 * np.pi)), 1), np.uint8)
        for first in range(0, self._bins, _BAND_BINS):
            band = near[:, first : first + _BAND_BINS]
            bins = 1 + 2 * round(min(_GAP * first, _MAX_GAP * self._bins / self._reach) / 2)
            band[:] = cv2.dilate(band, np.tile(spokes, (1, bins)))
        count, parts = cv2.connectedComponents(near)
        labels = np.asarray(parts, np.int32)
        joined = np.zeros(count, bool)
        joined[labels[np.vstack([land, land])]] = True
        return (joined[labels[:_BEARINGS]] | joined[labels[_BEARINGS:]]) & lasting

    def _too_long(self, lasting: np.ndarray, solid: np.ndarray, beam: float) -> np.ndarray:
        """The long chains of lasting echoes that are deep, or have a `solid` piece.

        The specks of a ship's side lobes are neither.
        """
        # Twice round, so that a shore to the north is whole in one place.
        twice = np.vstack([lasting, lasting]).view(np.uint8)
        _, labels, stats, _ = cv2.connectedComponentsWithStats(twice)
        first_bin, _, bins, spokes, _ = stats.T
        step, margin = self._reach / self._bins, len(_NEIGHBOURHOOD)
        angles = np.maximum((spokes - margin) * 2 * np.pi / _BEARINGS - SIDE_LOBES * beam, 0)
        chords = 2 * (first_bin + bins / 2) * step * np.sin(np.minimum(angles, np.pi) / 2)
        long = np.hypot(chords, (bins - margin) * step) > LONGEST_SHIP
        has_solid = np.bincount(labels[np.vstack([solid, solid])], minlength=len(long)) > 0
        long &= has_solid | (bins > _DEEP_BINS)
        long[0] = False
        return long[labels[:_BEARINGS]] | long[labels[_BEARINGS:]]


def _at_or_before(cells: np.ndarray) -> np.ndarray:
    """Which cells (bearings, ranges) are one of these, or have one behind them."""
    return np.logical_or.accumulate(cells[:, ::-1], axis=1)[:, ::-1]
