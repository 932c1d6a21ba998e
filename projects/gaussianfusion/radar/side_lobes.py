"""A large ship also echoes through the antenna's side lobes, as a ring of specks at its range."""

import numpy as np

_LEAST_LENGTH, _LEAST_CELLS = 80.0, 3.5  # of an echo that may cause a ring: metres, and cells deep
_MAX_DEPTH_SHARE = 0.75  # of the ship's depth, which a speck of its ring has
_LEAST_SPECKS = 4
_CONTRAST = 2.5  # times as many echoes as the ranges just before and behind the ring have


def on_a_ring(
    ranges: np.ndarray, widths: np.ndarray, depths: np.ndarray, cell: float
) -> np.ndarray:
    """Which of a turn's n plots (n,) may be such specks. All arguments are in metres."""
    large = (np.hypot(widths, depths) > _LEAST_LENGTH) & (depths > _LEAST_CELLS * cell)
    ships = np.flatnonzero(large)[:, None]
    # In half the ship's depth, so that the ring reaches to 1, and its two neighbours to 3.
    offsets = np.abs(ranges - ranges[ships]) / (depths[ships] / 2)
    thin = depths < _MAX_DEPTH_SHARE * depths[ships]
    specks, beside = thin & (offsets < 1), thin & (offsets >= 1) & (offsets < 3)
    rings = specks.sum(1) >= np.maximum(_LEAST_SPECKS, _CONTRAST * beside.sum(1) / 2)
    return specks[rings].any(0)
