"""A radar image to echoes.

The image is a square top view, 8-bit grey, with the antenna at its centre and 0 for no echo.
Bearings are radians clockwise from the image's top, in [0, 2 pi).
"""

from typing import NamedTuple

import cv2
import numpy as np

from gaussianfusion.radar.polar import pixel_polar
from gaussianfusion.radar.thick_parts import is_ring, thick_parts
from gaussianfusion.sensors.rig import BLIND_RANGE

NEAREST, FACE, BODY = 0, 1, 2
_SPACING, _GRID_POINTS = 2, 32768


class Echoes(NamedTuple):
    """n points of one turn. Each field is (n,)."""

    ranges: np.ndarray  # metres
    bearings: np.ndarray
    intensities: np.ndarray  # 0 to 1
    blobs: np.ndarray  # integers from 0
    widths: np.ndarray  # the blob's extent across the beam, metres
    depths: np.ndarray  # the blob's extent along it, metres
    parts: np.ndarray  # NEAREST of its blob, on a FACE turned to the antenna, or in the BODY
    dopplers: np.ndarray  # m/s along the beam, as the radar gives it; NaN if it gives none

    def rows(self, index: np.ndarray) -> Echoes:
        return Echoes(*(column[index] for column in self))

    @classmethod
    def from_points(
        cls,
        points: np.ndarray,
        intensities: np.ndarray,
        blind: float,
        dopplers: np.ndarray | None = None,
    ) -> Echoes:
        """From (n, 2+) points, forward and to port. Each is a blob of its own."""
        ranges = np.hypot(points[:, 0], points[:, 1])
        bearings = np.arctan2(-points[:, 1], points[:, 0]) % (2 * np.pi)
        zeros, blobs = np.zeros(len(points)), np.arange(len(points))
        dopplers = zeros + np.nan if dopplers is None else dopplers
        echoes = cls(
            ranges, bearings, intensities, blobs, zeros, zeros, zeros.astype(int), dopplers
        )
        return echoes.rows(ranges >= blind)

    def points(self) -> np.ndarray:
        """(n, 3) in the radar's frame: forward, port, up."""
        x, y = self.ranges * np.cos(self.bearings), -self.ranges * np.sin(self.bearings)
        return np.stack([x, y, np.zeros_like(x)], -1)


def _foreground(image: np.ndarray, blind_pixels: float) -> np.ndarray:
    mask = cv2.threshold(image, 0, 1, cv2.THRESH_BINARY)[1]
    centre = 8 * (len(image) - 1)
    return cv2.circle(mask, (centre, centre), round(16 * blind_pixels), (0,), -1, shift=4)


def group_bounds(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """The least and the greatest (2, groups) of float `values` (n,), by their group from 0."""
    bounds = np.empty((2, groups.max(initial=-1) + 1), values.dtype)
    bounds[0], bounds[1] = np.inf, -np.inf
    np.minimum.at(bounds[0], groups, values)
    np.maximum.at(bounds[1], groups, values)
    return bounds


def blob_extents(
    blobs: np.ndarray, ranges: np.ndarray, bearings: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each blob's least range, width and depth in pixels, from its outline's points."""
    nearest, farthest = group_bounds(ranges, blobs)
    # A blob across the bow spans little once the seam is moved astern.
    astern = bearings - (bearings > np.pi) * np.float32(2 * np.pi)
    angles = np.minimum(*(np.ptp(group_bounds(a, blobs), axis=0) for a in (bearings, astern)))
    return nearest, angles * (nearest + farthest) / 2 + 1, farthest - nearest + 1


def _contours(mask: np.ndarray) -> tuple[list[np.ndarray], np.ndarray]:
    """Each edge (n, 1, 2) as columns and rows, and the outer edge of the blob that it is of."""
    # Outlines give the blobs many times faster than labelling every pixel does.
    edges, hierarchy = cv2.findContours(mask, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_NONE)
    parents = hierarchy[0, :, 3] if edges else np.zeros(0, int)  # Only a hole has a parent.
    return list(edges), np.where(parents < 0, np.arange(len(parents)), parents)


def _outlines(
    edges: list[np.ndarray], owners: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The column, the row and the blob (n,) of each pixel on an edge."""
    if not edges:
        return np.zeros(0, int), np.zeros(0, int), np.zeros(0, int)
    columns, rows = np.concatenate(edges)[:, 0].T
    blobs = np.unique(owners, return_inverse=True)[1]
    return columns, rows, np.repeat(blobs, list(map(len, edges)))


def outline_echoes(image: np.ndarray, metres_per_pixel: float, blind: float) -> Echoes:
    """Every pixel on the outline of a blob.

    The thick parts of a blob that is too large for a ship follow as blobs of their own. That blob
    is then marked as `BODY`, since it may still be land, or left out if it is a ring.
    """
    mask = _foreground(image, blind / metres_per_pixel)
    edges, owners = _contours(mask)
    wholes: list[int] = []
    rings: list[int] = []
    for index in np.unique(owners).tolist():
        if thick := thick_parts(mask, edges[index], metres_per_pixel):
            edges += thick
            (rings if is_ring(edges[index], thick, len(mask)) else wholes).append(index)
    owners = np.append(owners, np.arange(len(owners), len(edges)))
    kept = np.flatnonzero(~np.isin(owners, rings))
    edges, owners = [edges[index] for index in kept], owners[kept]
    columns, rows, blobs = _outlines(edges, owners)
    parts = np.where(np.isin(np.unique(owners), wholes), BODY, FACE)[blobs]
    ranges, bearings = pixel_polar(columns, rows, len(image))
    _, widths, depths = blob_extents(blobs, ranges, bearings)
    ranges, widths, depths = (v * metres_per_pixel for v in (ranges, widths[blobs], depths[blobs]))
    intensities, dopplers = image[rows, columns] / 255, np.full(len(blobs), np.nan)
    return Echoes(ranges, bearings, intensities, blobs, widths, depths, parts, dopplers)


def find_echoes(image: np.ndarray, metres_per_pixel: float, blind: float = BLIND_RANGE) -> Echoes:
    """Deterministic points, about 2 pixels apart: each blob's near face, and a grid inside it.

    A gain that never saturates is common, so every grey level is echo.
    """
    size, mask = len(image), _foreground(image, blind / metres_per_pixel)
    columns, rows, blobs = _outlines(*_contours(mask))
    if not len(blobs):
        return Echoes.from_points(np.zeros((0, 2)), np.zeros(0), blind)
    ranges, bearings = pixel_polar(columns, rows, size)
    nearest, widths, depths = blob_extents(blobs, ranges, bearings)

    def along_beam(steps: int) -> np.ndarray:
        """The flat index of the pixel that many beyond each outline point."""
        row = np.rint(rows - steps * np.cos(bearings)).astype(int).clip(0, size - 1)
        return row * size + np.rint(columns + steps * np.sin(bearings)).astype(int).clip(
            0, size - 1
        )

    is_nearest = ranges == nearest[blobs]
    first = np.flatnonzero(is_nearest)[np.unique(blobs[is_nearest], return_index=True)[1]]
    facing = (mask.ravel()[along_beam(-1)] == 0) & (np.arange(len(blobs)) % _SPACING == 0)
    facing[first] = False
    front = np.concatenate([first, np.flatnonzero(facing)])
    # An edge pixel is always faint. What the edge belongs to shows just behind it.
    strength = np.maximum(image[rows, columns], image.ravel()[along_beam(_SPACING)])

    # Thinning would drop most of a crowded image's grid anyway.
    step = max(_SPACING, round((cv2.countNonZero(mask) / _GRID_POINTS) ** 0.5))
    grid = np.flatnonzero(mask[::step, ::step].astype(bool))
    grid_rows, grid_columns = (axis * step for axis in np.divmod(grid, -(-size // step)))
    grid_ranges, grid_bearings = pixel_polar(grid_columns, grid_rows, size)
    # A pixel's blob is that of the last outline point before it in its row.
    on_grid = np.flatnonzero(rows % step == 0)
    on_grid = on_grid[np.argsort((rows * size + columns)[on_grid])]
    starts = np.searchsorted(grid_rows * size + grid_columns, (rows * size + columns)[on_grid])
    blobs = np.concatenate(
        [blobs[front], np.repeat(blobs[on_grid], np.diff(starts, append=len(grid)))]
    )
    scale = np.float32(metres_per_pixel)
    return Echoes(
        np.concatenate([ranges[front], grid_ranges]) * scale,
        np.concatenate([bearings[front], grid_bearings]),
        np.concatenate([strength[front], image[grid_rows, grid_columns]]) / np.float32(255),
        blobs,
        (widths * scale)[blobs],
        (depths * scale)[blobs],
        np.repeat(
            np.array([NEAREST, FACE, BODY], np.int8),
            [len(first), len(front) - len(first), len(grid)],
        ),
        np.full(len(blobs), np.nan, np.float32),
    )


def sample_echoes(
    image: np.ndarray,
    metres_per_pixel: float,
    blind: float = BLIND_RANGE,
    seed: int = 0,
) -> Echoes:
    """The thesis's Algorithm 1: random pixels, favouring bright ones near a small blob's centre.

    The thesis gives no constants. docs/radar.md lists ours.
    """
    mask = _foreground(image, blind / metres_per_pixel)
    count, labels, stats, centroids = cv2.connectedComponentsWithStats(mask)
    rows, columns = np.nonzero(mask)
    blobs, values = labels[rows, columns].astype(int) - 1, image[rows, columns] / 255
    areas = stats[1:, cv2.CC_STAT_AREA][blobs]
    off_centre = ((np.stack([columns, rows], -1) - centroids[1:][blobs]) ** 2).sum(1)
    saturated = np.bincount(blobs, values == 1, count - 1)[blobs] > 0
    chance = np.minimum(1, 4 / np.sqrt(areas)) * values * np.where(saturated, 1, 0.5)
    chance *= np.maximum(np.exp(-off_centre * np.pi / (2 * areas)), 0.25)
    luck = np.random.default_rng(seed).uniform(size=len(chance)) / chance
    # Each blob's luckiest pixel is taken whatever it drew, so that no blob is lost.
    luckiest = np.full(count - 1, np.inf)
    np.minimum.at(luckiest, blobs, luck)
    crowded, chosen = np.zeros(np.add(mask.shape, 2), bool), []
    for index in np.flatnonzero((luck < 1) | (luck == luckiest[blobs])):
        row, column = rows[index], columns[index]
        if not crowded[row + 1, column + 1]:
            crowded[row : row + 3, column : column + 3] = True
            chosen.append(index)
    ranges, bearings = pixel_polar(columns, rows, len(image))
    _, widths, depths = blob_extents(blobs, ranges, bearings)
    parts = np.full(len(blobs), FACE)
    by_range = np.array(sorted(chosen, key=ranges.__getitem__), int)
    parts[by_range[np.unique(blobs[by_range], return_index=True)[1]]] = NEAREST
    ranges, widths, depths = (v * metres_per_pixel for v in (ranges, widths[blobs], depths[blobs]))
    echoes = Echoes(ranges, bearings, values, blobs, widths, depths, parts, np.nan * values)
    return echoes.rows(np.array(chosen, int))
