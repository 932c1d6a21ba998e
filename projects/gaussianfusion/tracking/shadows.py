"""Which tracks a radar cannot tell from a larger echo, because they lie under it or behind it."""

from collections.abc import Sequence

import numpy as np

from gaussianfusion.geometry.ellipses import at_right_angles, unit, variance_along
from gaussianfusion.tracking.measurements import Measurement

_EDGE_DEVIATIONS = 2.0  # of an outline, from its centre to just beyond its edge


def in_shadow(places: np.ndarray, spreads: np.ndarray, echoes: Sequence[Measurement]) -> np.ndarray:
    """For tracks at `places` (n, 2), whose outlines have the covariances `spreads` (n, 2, 2)."""
    echoes = [echo for echo in echoes if echo.viewpoint is not None]
    if not echoes:
        return np.zeros(len(places), bool)
    antennas = np.array([echo.viewpoint for echo in echoes])
    offsets = np.array([echo.place for echo in echoes]) - antennas
    outlines = np.array([echo.spread for echo in echoes])
    beams, ranges = unit(offsets), np.hypot(*offsets.T)
    sides = at_right_angles(beams)
    half_depths = _EDGE_DEVIATIONS * np.sqrt(variance_along(beams, outlines).clip(min=0))
    half_widths = _EDGE_DEVIATIONS * np.sqrt(variance_along(sides, outlines).clip(min=0))
    seen = places[:, None] - antennas
    along, across = (seen * beams).sum(-1), np.abs((seen * sides).sum(-1))
    behind = (along > ranges - half_depths) & (across * ranges < half_widths * along)
    # Sizes are compared as the antenna sees them, so a near boat can hide a far ship.
    own_sizes = np.trace(spreads, axis1=1, axis2=2)[:, None] * ranges**2
    larger = np.trace(outlines, axis1=1, axis2=2) * along**2 > own_sizes
    return (behind & larger).any(1)
