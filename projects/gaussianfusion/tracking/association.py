"""Which measurement belongs to which track."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from gaussianfusion.geometry.ellipses import at_right_angles, oriented, unit, variance_along
from gaussianfusion.tracking.filters import Estimates, Observations
from gaussianfusion.tracking.measurements import Measurement

GATE = 16.0
"""The squared Mahalanobis distance within which a measurement may be a track's."""
_LEAST_MODE_PROBABILITY = 1e-3  # A less likely mode does not widen the gate.
_LEAST_DEVIATION = 0.5  # metres, which is added to any that is stated
_UNKNOWN_RANGE_DEVIATION = 1e4  # metres
_MAX_RANGE_RATIO = 2.0  # between a track's range and a wrong one that is still on its bearing
_NEAR_RANGE = 50.0  # metres, within which a fast boat may halve its range between two scans
_LEAST_ODDS = 0.03  # that a measurement is the track's and not clutter
_MAX_ECHO_AGE = 10.0  # seconds; an older `echo_time` is on another clock, and only names its turn
_THIN_RATIO = 3.0  # of the deviations along and across, from which a measurement is linearised
_LEAST_COSINE = 0.5  # of the angle between a track and a measurement, for that to be of any use
_FORBIDDEN = 1e6  # the cost of a pair that is outside the gate


class Batch(NamedTuple):
    """A scan's m measurements as arrays."""

    observations: Observations
    viewpoints: np.ndarray  # (m, 2); the place itself where there is none
    directions: np.ndarray  # (m, 2), from the viewpoint
    ranges: np.ndarray  # (m,), 0 without a viewpoint
    ranged: np.ndarray  # (m,)
    clutter: np.ndarray  # (m,), 0 where it is unknown

    @classmethod
    def of(cls, measurements: Sequence[Measurement], now: float) -> Batch:
        def column(values: list, *shape: int) -> np.ndarray:
            return np.array(values, float).reshape(-1, *shape)

        places = column([m.place for m in measurements], 2)
        covariances = column([m.covariance for m in measurements], 2, 2)
        covariances += _LEAST_DEVIATION**2 * np.eye(2)
        viewpoints = column(
            [m.place if m.viewpoint is None else m.viewpoint for m in measurements], 2
        )
        ranges, directions = np.hypot(*(places - viewpoints).T), unit(places - viewpoints)
        lags = now - column([m.time for m in measurements])
        range_lags = now - column(
            [m.time if m.echo_time is None else m.echo_time for m in measurements]
        )
        range_lags = np.where(range_lags - lags > _MAX_ECHO_AGE, lags, range_lags)
        # Without a viewpoint, the range is along the axis that is least sure.
        if (blind := (ranges == 0) & (range_lags != lags)).any():
            directions[blind] = np.linalg.eigh(covariances[blind])[1][..., 1]
        lag_matrices = oriented(directions, np.maximum(range_lags, 0), np.maximum(lags, 0))
        return cls(
            Observations(places, covariances, lag_matrices),
            viewpoints,
            directions,
            ranges,
            column([m.ranged for m in measurements]).astype(bool),
            column([m.clutter or 0 for m in measurements]),
        )

    def in_reach(self, columns: np.ndarray, places: np.ndarray) -> np.ndarray:
        """Which tracks at `places` (n, 2) are not far too near or too far for these measurements.

        A gate cannot tell, since a vague range's gate reaches back to the viewpoint.
        """
        ranges, directions = self.ranges[columns], self.directions[columns]
        reached = ((places - self.viewpoints[columns]) * directions).sum(1)
        likely = (reached * _MAX_RANGE_RATIO > ranges) & (reached < _MAX_RANGE_RATIO * ranges)
        likely |= ranges < _NEAR_RANGE
        return np.where(self.ranged[columns], likely, reached > 0)

    def about(self, columns: np.ndarray, places: np.ndarray) -> tuple[Observations, np.ndarray]:
        """These measurements for tracks at `places` (n, 2), and the direction (n, 2) of each range.

        A measurement that is long and thin is a range and a bearing, and is linearised about the
        track. Left as they are, two of them on different bearings would meet at the viewpoint.
        """
        seen, directions = self.observations.rows(columns), self.directions[columns]
        viewpoints, ranges = self.viewpoints[columns], self.ranges[columns]
        along = variance_along(directions, seen.covariances)
        across = variance_along(at_right_angles(directions), seen.covariances)
        reached, towards = np.hypot(*(places - viewpoints).T), unit(places - viewpoints)
        thin = (along > _THIN_RATIO**2 * across) | ~self.ranged[columns]
        thin &= (ranges > 0) & ((towards * directions).sum(1) > _LEAST_COSINE)
        aside = at_right_angles(towards)
        angles = np.arcsin((aside * directions).sum(1).clip(-1, 1))
        measured = viewpoints + ranges[:, None] * towards + (reached * angles)[:, None] * aside
        # An angle's error is more metres where the track is farther.
        across = across * (np.maximum(reached, 1) / np.maximum(ranges, 1)) ** 2
        covariances = oriented(towards, along, np.maximum(across, _LEAST_DEVIATION**2))
        linearised = Observations(
            np.where(thin[:, None], measured, seen.places),
            np.where(thin[:, None, None], covariances, seen.covariances),
            seen.lags,
        )
        return linearised, np.where(thin[:, None], towards, directions)

    def bearings(self, columns: np.ndarray, places: np.ndarray) -> Observations:
        """These measurements without their ranges, for tracks that are at `places` (n, 2)."""
        seen, directions = self.about(columns, places)
        across = variance_along(at_right_angles(directions), seen.covariances)
        nearest = seen.places + ((places - seen.places) * directions).sum(1)[:, None] * directions
        covariances = oriented(directions, _UNKNOWN_RANGE_DEVIATION**2, across)
        return Observations(nearest, covariances, seen.lags)


class Pairs(NamedTuple):
    """p pairs of a track and a measurement."""

    rows: np.ndarray  # (p,), of the tracks
    columns: np.ndarray  # (p,), of the measurements
    densities: np.ndarray  # (p,), of the measurement under the track's prediction

    def where(self, index: np.ndarray) -> Pairs:
        return Pairs(*(column[index] for column in self))

    def joined(self, others: Pairs) -> Pairs:
        return Pairs(*map(np.concatenate, zip(self, others)))

    def beating(self, densities: np.ndarray) -> Pairs:
        """Those that are likelier than these densities (p,)."""
        return self.where(self.densities > densities)

    def between(self, rows: np.ndarray, columns: np.ndarray) -> Pairs:
        """Those of the tracks and the measurements that these two masks allow."""
        return self.where(rows[self.rows] & columns[self.columns])

    def assigned(self) -> Pairs:
        """The likeliest choice of pairs in which no track and no measurement comes twice."""
        rows, row_of = np.unique(self.rows, return_inverse=True)
        columns, column_of = np.unique(self.columns, return_inverse=True)
        costs = np.full((len(rows), len(columns)), _FORBIDDEN)
        costs[row_of, column_of] = -np.log(self.densities)
        index = np.full(costs.shape, -1)
        index[row_of, column_of] = np.arange(len(self.rows))
        chosen = index[linear_sum_assignment(costs)]
        return self.where(chosen[chosen >= 0])


def _in_gate(
    estimates: Estimates, rows: np.ndarray, columns: np.ndarray, seen: Observations
) -> Pairs:
    distances, densities = estimates.rows(rows).fit(seen)
    inside = (distances < GATE) & (estimates.modes[rows] > _LEAST_MODE_PROBABILITY)
    return Pairs(rows, columns, densities).where(inside.any(1))


def _nearby(estimates: Estimates, batch: Batch) -> tuple[np.ndarray, np.ndarray]:
    """The rows and the columns of the pairs that are worth the exact test, by circles."""
    seen = batch.observations
    lag = np.abs(seen.lags).sum(-1).max(initial=0)
    places = estimates.combined()[0][:, :2]
    variances = np.einsum("nmaa->nma", estimates.covariances).clip(min=0)
    radii = np.sqrt(GATE * (variances[..., :2].sum(-1) + lag**2 * variances[..., 2:].sum(-1)))
    radii += np.linalg.norm(estimates.means[..., :2] - places[:, None], axis=-1)
    radii += lag * np.linalg.norm(estimates.means[..., 2:], axis=-1)
    radii = (radii * (estimates.modes > _LEAST_MODE_PROBABILITY)).max(1, keepdims=True)
    own_variances = np.trace(seen.covariances, axis1=1, axis2=2)
    near = cdist(places, seen.places) < radii + np.sqrt(GATE * own_variances)
    rows, columns = np.nonzero(near & batch.ranged)
    return rows, columns


def pairs_by_place(estimates: Estimates, batch: Batch) -> Pairs:
    """The ranged measurements that lie in each track's gate."""
    rows, columns = _nearby(estimates, batch)
    places = estimates.combined()[0][rows, :2]
    kept = batch.in_reach(columns, places)
    rows, columns = rows[kept], columns[kept]
    seen, _ = batch.about(columns, places[kept])
    pairs = _in_gate(estimates, rows, columns, seen)
    return pairs.beating(_LEAST_ODDS * batch.clutter[pairs.columns])


def pairs_by_bearing(
    estimates: Estimates, batch: Batch, tracks: np.ndarray, measurements: np.ndarray
) -> Pairs:
    """Of these two masks, the measurements that lie on each track's bearing."""
    rows, columns = np.nonzero(tracks[:, None] & (measurements & (batch.ranges > 0)))
    places = estimates.combined()[0][rows, :2]
    kept = batch.in_reach(columns, places)
    rows, columns = rows[kept], columns[kept]
    return _in_gate(estimates, rows, columns, batch.bearings(columns, places[kept]))
