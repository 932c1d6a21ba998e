"""Choosing a bounded number of echoes without losing a target."""

import numpy as np

from gaussianfusion.radar.extraction import BODY, FACE, NEAREST, Echoes

MAX_POINTS = 4096


def _evenly(blobs: np.ndarray, budget: int) -> np.ndarray:
    """Indices of at most `budget` points: all of a small blob, an even spread of a large."""
    if len(blobs) <= budget:
        return np.arange(len(blobs))
    counts = np.bincount(blobs)
    # The largest quota that fits when every blob keeps that many points, or all that it has.
    sizes = np.sort(counts)
    below = np.concatenate([[0], np.cumsum(sizes)[:-1]])
    quota = ((budget - below) // np.arange(len(sizes), 0, -1)).max()
    kept = np.minimum(counts, quota)
    # Among thousands of specks the quota is 0, and what is left of the budget is all a ship gets.
    kept += (counts - kept) * (budget - kept.sum()) // (counts - kept).sum()
    owner = np.repeat(np.arange(len(counts)), kept)
    rank = np.arange(len(owner)) - (np.cumsum(kept) - kept)[owner]
    within = (2 * rank + 1) * counts[owner] // (2 * kept[owner])
    order = np.argsort(blobs.astype(np.min_scalar_type(len(counts))), kind="stable")
    return order[(np.cumsum(counts) - counts)[owner] + within]


def thin(echoes: Echoes, limit: int = MAX_POINTS) -> np.ndarray:
    """Indices of at most `limit` echoes. Range plays no part in the choice.

    Each blob's nearest point comes first, then near faces, then bodies. Large blobs give way
    first. Only with more blobs than `limit` are whole ones dropped, the faintest.
    """
    chosen = np.flatnonzero(echoes.parts == NEAREST)
    if len(chosen) > limit:
        strength = echoes.intensities * (1 + echoes.depths)
        # Equal ones go in a scrambled order, since a file's own may well be by range.
        chosen = np.random.default_rng(0).permutation(chosen)
        chosen = chosen[np.argsort(-strength[chosen], kind="stable")[:limit]]
    for part in (FACE, BODY):
        candidates = np.flatnonzero(echoes.parts == part)
        more = candidates[_evenly(echoes.blobs[candidates], limit - len(chosen))]
        chosen = np.concatenate([chosen, more])
    return chosen
