"""What a display draws over its echoes: range rings, bearing lines, and their labels.

Rings and lines are found by their shape. Once there is one, the picture is known to be a screen's,
and whatever else is drawn in the same ink goes too.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from scipy import ndimage

from gaussianfusion.geometry.boxes import wrap_angle
from gaussianfusion.radar.background import cut_corners, in_lit_square
from gaussianfusion.radar.extraction import group_bounds
from gaussianfusion.radar.polar import pixel_polar, top_view_to_polar

_GAP = 5  # pixels to each side of a stroke's middle, where it must have ended
_RING_SPOKES, _LINE_SAMPLES = 256, 96
_EVENNESS = 0.6  # a drawn ring's faint parts, as a share of its bright ones
_MIN_RING_RADIUS = 32  # pixels; nearer in, a quay alongside looks like an arc
_SECTORS, _MIN_SECTORS, _SECTOR_SHARE = 16, 6, 0.75  # a ring shows in most that are not all echo
_MIN_CLEAR, _MIN_DRAWN = 0.5, 0.4  # shares: with water to both sides, and of that lit, as in dashes
# A line runs through both stretches, given as shares of the range. A canal's wall does not.
_LINE_STRETCHES = (0.08, 0.33), (0.33, 0.9)
_MIN_LINE_GAP = np.radians(1.0)
_MIN_SPOKE_GAP = 3  # spokes of a polar image
_MAX_THICKNESS = 16  # pixels
_BRIGHTER = 32  # levels
_SOLID_SIDE = 4  # pixels; echoes hold such a square, and strokes do not
_MAX_SOLID_SHARE = 0.3  # of a letter's pixels
_CORE_SHARE = 0.4  # of the ink's level
_SAME_HUE = 0.97  # the cosine between two colours
_MIN_UNLIKE_SHARE = 0.5  # of the solid echoes


class _Pixels(NamedTuple):
    """The n lit pixels of a top view."""

    rows: np.ndarray
    columns: np.ndarray
    ranges: np.ndarray
    bearings: np.ndarray

    def where(self, mask: np.ndarray) -> _Pixels:
        return _Pixels(*(column[mask] for column in self))


def _ring_bins(thickened: np.ndarray) -> np.ndarray:
    """Which of a top view's bins of range hold a thin circle."""
    polar = top_view_to_polar(thickened, _RING_SPOKES)
    padded = np.pad(polar > 0, ((0, 0), (_GAP, _GAP)))
    clear = ~(padded[:, : -2 * _GAP] | padded[:, 2 * _GAP :])
    stroke = clear & (polar > 0)
    clear_share, drawn_share = (
        mask.reshape(_SECTORS, -1, polar.shape[1]).mean(1, np.float32) for mask in (clear, stroke)
    )
    telling = clear_share >= _MIN_CLEAR
    drawn = (telling & (drawn_share >= _MIN_DRAWN * clear_share)).sum(0)
    rings = drawn >= np.maximum(_MIN_SECTORS, _SECTOR_SHARE * telling.sum(0))
    rings[:_MIN_RING_RADIUS] = False
    for (bins,) in ndimage.find_objects(ndimage.label(rings)[0]):
        # Side lobes spread a strong echo round a circle too, but never evenly.
        levels = (polar * stroke)[:, bins].max(1)
        low, high = np.percentile(levels[levels > 0], [10, 90])
        rings[bins] = low >= _EVENNESS * high
    return rings


def _thin_spokes(lit: np.ndarray, gaps: Sequence[int]) -> np.ndarray:
    """Which spokes of a polar mask hold a line with water beside it, `gaps` spokes to each side.

    There is one gap for each of `_LINE_STRETCHES`.
    """
    lines, samples = np.ones(len(lit), bool), lit.shape[1]
    for (start, end), gap in zip(_LINE_STRETCHES, gaps):
        stretch = lit[:, int(start * samples) : int(end * samples)]
        clear = ~(np.roll(stretch, gap, 0) | np.roll(stretch, -gap, 0))
        clear_share = clear.mean(1)
        lines &= (clear_share >= _MIN_CLEAR / 2) & ((clear & stretch).mean(1) > clear_share / 2)
    return lines


def _line_spokes(thickened: np.ndarray) -> np.ndarray:
    """Which of a top view's spokes hold a thin line. There are as many as it has columns."""
    spokes = len(thickened)
    lit = top_view_to_polar(thickened, spokes, max(1, spokes // (2 * _LINE_SAMPLES))) > 0
    radians = [max(_GAP / (start * spokes / 2), _MIN_LINE_GAP) for start, _ in _LINE_STRETCHES]
    return _thin_spokes(lit, [math.ceil(gap * spokes / (2 * np.pi)) for gap in radians])


def remove_drawn_spokes(levels: np.ndarray) -> np.ndarray:
    """A polar image's levels (spokes, bins) without its lines, or the same array if it has none.

    A line keeps what the spokes beside it show, so that a boat dead ahead stays whole.
    """
    spokes, bins = levels.shape
    if bins < 2 * _MIN_RING_RADIUS:
        return levels
    gap = max(_MIN_SPOKE_GAP, math.ceil(_MIN_LINE_GAP * spokes / (2 * np.pi)))
    lines = _thin_spokes(levels[:, :: max(1, bins // _LINE_SAMPLES)] > 0, [gap, gap])
    if not lines.any() or lines.all():
        return levels
    drawn, others = np.flatnonzero(lines), np.flatnonzero(~lines)
    after = np.searchsorted(others, drawn)
    beside = np.maximum(levels[others[after - 1]], levels[others[after % len(others)]])
    erased = levels.copy()
    erased[drawn] = np.minimum(levels[drawn], beside)
    return erased


def _thickness(levels: np.ndarray, pixels: _Pixels, directions: np.ndarray) -> np.ndarray:
    """How many lit pixels (n,) lie in a row with each, along these bearings (n,)."""
    last, thickness = len(levels) - 1, np.ones(len(directions), int)
    for side in (-1, 1):
        unbroken = np.ones(len(directions), bool)
        for step in side * np.arange(1, _MAX_THICKNESS):
            rows = np.rint(pixels.rows - step * np.cos(directions)).astype(int).clip(0, last)
            columns = np.rint(pixels.columns + step * np.sin(directions)).astype(int).clip(0, last)
            unbroken &= levels[rows, columns] > 0
            thickness += unbroken
    return thickness


def _ink(levels: np.ndarray, stroke: _Pixels, across: np.ndarray) -> _Pixels:
    """A stroke's pixels, less those where an echo makes it thicker or brighter.

    `across` is the bearing (n,) at right angles to the stroke.
    """
    if not len(stroke.rows):
        return stroke
    thickness = _thickness(levels, stroke, across)
    thin = thickness <= np.median(thickness) + 1
    own = levels[stroke.rows, stroke.columns]
    return stroke.where(thin & (own <= np.percentile(own[thin], 90) + _BRIGHTER))


def _lit_pixels(levels: np.ndarray) -> _Pixels:
    rows, columns = np.nonzero(levels)
    return _Pixels(rows, columns, *pixel_polar(columns, rows, len(levels)))


def _without_rings(levels: np.ndarray, rings: np.ndarray) -> np.ndarray:
    pixels, erased = _lit_pixels(levels), levels.copy()
    for (bins,) in ndimage.find_objects(ndimage.label(rings)[0]):
        stroke = pixels.where(np.abs(pixels.ranges - (bins.start + bins.stop) / 2) < _GAP)
        erased[_ink(levels, stroke, stroke.bearings)[:2]] = 0
    return erased


def _without_lines(levels: np.ndarray, lines: np.ndarray) -> np.ndarray:
    pixels, erased = _lit_pixels(levels), levels.copy()
    for (spokes,) in ndimage.find_objects(ndimage.label(lines)[0]):
        off = wrap_angle(pixels.bearings - (spokes.start + spokes.stop - 1) * np.pi / len(lines))
        stroke = pixels.where(np.abs(off) < np.maximum(_GAP / (pixels.ranges + 1), _MIN_LINE_GAP))
        erased[_ink(levels, stroke, stroke.bearings + np.pi / 2)[:2]] = 0
    return erased


def _of_hue(levels: np.ndarray, colours: np.ndarray, ink: np.ndarray) -> np.ndarray:
    """Which lit pixels have the hue of the `ink` (channels,). In a grey picture all do."""
    lit = levels > 0
    own, same = colours[lit].astype(float), np.zeros_like(lit)
    same[lit] = own @ ink >= _SAME_HUE * np.linalg.norm(own, axis=1) * np.linalg.norm(ink)
    return same


def _without_letters(levels: np.ndarray, ink: float) -> np.ndarray:
    """Smoothed letters have every level up to the ink's, so whole marks are judged."""
    lit = levels > 0
    own, marks = levels[lit].astype(float), cv2.connectedComponents(levels)[1][lit].astype(int)
    cores = levels * (levels > _CORE_SHARE * ink)  # Their faint edges would fill a small letter.
    solid = np.bincount(marks, in_lit_square(cores, _SOLID_SIDE)[lit])[marks]
    thin = solid <= _MAX_SOLID_SHARE * np.bincount(marks, cores[lit] > 0)[marks]
    letters = np.zeros_like(lit)
    letters[lit] = thin & (np.abs(group_bounds(own, marks)[1][marks] - ink) <= _BRIGHTER)
    return levels * ~letters


def remove_graphics(levels: np.ndarray, colours: np.ndarray | None) -> np.ndarray:
    """A top view's levels (S, S) without its graphics, or the same array if it has none.

    Args:
        colours: The picture (S, S) or (S, S, 3) that the levels are of, if it may be a screen's.
            With None they are a polar image's, and only rings are removed.
    """
    size = len(levels)
    if size < 4 * _MIN_RING_RADIUS:
        return levels
    # So that no stroke slips between two samples.
    thickened = cv2.dilate(levels, np.ones((3, 3), np.uint8))
    rings = _ring_bins(thickened)
    lines = np.zeros(size, bool) if colours is None else _line_spokes(thickened)
    if not rings.any() and not lines.any():
        return levels
    levels = cut_corners(levels)
    # Rings go first, so that their crossings are then part of a line.
    erased = _without_lines(_without_rings(levels, rings), lines)
    rows, columns = np.nonzero(erased != levels)
    if colours is None or not len(rows):
        return erased
    colours, stroke_levels = np.atleast_3d(colours), levels[rows, columns]
    full = stroke_levels >= np.percentile(stroke_levels, 80)  # not a smoothed edge
    ink = np.median(colours[rows[full], columns[full]], 0)
    same_hue = _of_hue(levels, colours, ink)
    like_ink, others = erased * same_hue, levels * ~same_hue
    # Letters are told from small boats only by an ink that the strong echoes do not have.
    solid = in_lit_square(erased, _SOLID_SIDE)
    unlike = ~same_hue | (levels > ink.max() + _BRIGHTER)
    if np.count_nonzero(solid & unlike) > _MIN_UNLIKE_SHARE * np.count_nonzero(solid):
        like_ink = _without_letters(like_ink, ink.max())
    # No echo is as thin as a pen's stroke: the beam and the pulse both spread it.
    return (like_ink + others) * in_lit_square(like_ink + others, 2)
