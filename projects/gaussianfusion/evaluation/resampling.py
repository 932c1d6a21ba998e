"""Statistics of a whole split and of its bootstrap resamples, computed together.

Neighbouring frames show the same boats, so a resample draws blocks of consecutive frames. It is
then only a weight for each block. Row 0 of the weights is the split itself, and every function
returns one value for each row.
"""

import numpy as np

MAX_BLOCKS = 20
RECALLS = np.linspace(0, 1, 101)


def draw_blocks(frames: int, resamples: int) -> tuple[np.ndarray, np.ndarray]:
    """The block of each frame (frames,), and weights (1 + resamples, blocks).

    The seed is fixed, so two models scored on one split are resampled alike and can be paired.
    """
    count = max(1, min(MAX_BLOCKS, frames))
    drawn = np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), resamples)
    return np.arange(frames) * count // max(frames, 1), np.vstack([np.ones(count), drawn])


def ratio(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    """NaN where there is nothing to divide by."""
    return top / np.where(bottom > 0, bottom, np.nan)


def total(blocks: np.ndarray, weights: np.ndarray, values: np.ndarray | None = None) -> np.ndarray:
    """The sum of `values` (n,), or the count, of items that lie in `blocks` (n,)."""
    return weights @ np.bincount(blocks, values, weights.shape[1])


def mean(values: np.ndarray, blocks: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The mean of those `values` (n,) that are not NaN."""
    known = ~np.isnan(values)
    return ratio(total(blocks[known], weights, values[known]), total(blocks[known], weights))


def mean_of_known(rows: list[np.ndarray]) -> np.ndarray:
    """The mean of several statistics, leaving out NaNs."""
    return ratio(np.nansum(rows, 0), (~np.isnan(rows)).sum(0))


def precision_curve(
    hits: np.ndarray, blocks: np.ndarray, labels: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """COCO's interpolated precision (rows, 101) at `RECALLS`.

    Args:
        hits: (d,), whether each detection is right, best score first.
        blocks: (d,), the block of each detection.
        labels: (rows,), how many labels there are.
    """
    # Precision peaks only at hits, so detections are counted between one hit and the next.
    count, width = int(hits.sum()), weights.shape[1]
    between = np.bincount((np.cumsum(hits) - hits) * width + blocks, minlength=(count + 1) * width)
    seen = weights @ between.reshape(-1, width)[:count].cumsum(0).T
    right = weights[:, blocks[hits]].cumsum(1)
    precision = np.pad(right / np.maximum(seen, 1), ((0, 0), (0, 1)))
    envelope = np.maximum.accumulate(precision[:, ::-1], 1)[:, ::-1]
    curve = np.full((len(weights), len(RECALLS)), np.nan)
    for row in np.flatnonzero(labels):
        curve[row] = envelope[row, np.searchsorted(right[row] / labels[row], RECALLS)]
    return curve


def interval(draws: np.ndarray) -> list[float] | None:
    """The central 95% of a statistic's resamples, or None without any."""
    known = draws[~np.isnan(draws)]
    return np.percentile(known, [2.5, 97.5]).tolist() if len(known) else None
