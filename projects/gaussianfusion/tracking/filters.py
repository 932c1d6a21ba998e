"""An interacting-multiple-model (IMM) Kalman filter, for all tracks at once.

A state is north, east, and their rates, in metres and seconds. A track is moored, holds its
course, turns as a ship does, or manoeuvres as a small boat does. One filter cannot do all four:
quiet enough to hold a moored boat still, it loses a turning one.

All tracks are kept at one time. A measurement from `lag` seconds earlier is one of
`position - lag * velocity`, so late measurements need no history.
"""

from typing import NamedTuple

import numpy as np

from gaussianfusion.geometry.ellipses import determinant, mahalanobis

MOORED = 0
# Each array has a value for each mode: moored, steady, turning and manoeuvring.
_MOVES = np.array([0.0, 1.0, 1.0, 1.0])
_ACCELERATION = np.array([0.0, 1e-4, 0.03, 1.5])  # spectral density, m^2/s^3
_DRIFT = np.array([0.15, 0.05, 0.05, 0.05])  # of the position, m^2/s: swinging, and sensor bias
_FIRST_PROBABILITIES = np.array([0.5, 0.4, 0.05, 0.05])
_FIRST_SPEEDS = np.array(
    [0.0, 5.0, 5.0, 15.0]
)  # m/s, deviations; the last one's gate holds 100 knots
_SWITCHES = np.array(  # a second, from the row's mode to the column's
    [
        [0, 0, 5e-4, 5e-4],
        [0, 0, 1e-3, 3e-4],
        [4e-3, 2e-2, 0, 4e-3],
        [1e-2, 1e-2, 6e-2, 0],
    ]
)
_MAX_SWITCHING_SECONDS = 10.0  # over a longer step, the chances of switching would pass 1
_TAIL_DEGREES = 10.0  # of Student's t, whose long tails keep one bad range from deciding the mode
_MODES = len(_MOVES)


class Observations(NamedTuple):
    """One measured position for each of n tracks."""

    places: np.ndarray  # (n, 2)
    covariances: np.ndarray  # (n, 2, 2)
    lags: np.ndarray  # (n, 2, 2), seconds; a matrix, since a range may be older than its bearing

    def rows(self, index: np.ndarray) -> Observations:
        return Observations(*(column[index] for column in self))

    @property
    def matrices(self) -> np.ndarray:
        """(n, 2, 4), from a state to what is measured."""
        return np.concatenate([np.broadcast_to(np.eye(2), self.lags.shape), -self.lags], -1)

    @property
    def noises(self) -> np.ndarray:
        """(n, modes, 2, 2), with what the object may have done during the lag."""
        cubed = (self.lags @ self.lags @ self.lags)[:, None]
        return self.covariances[:, None] + _ACCELERATION[:, None, None] * cubed / 3


class Estimates(NamedTuple):
    """The states of n tracks, under each mode."""

    modes: np.ndarray  # (n, modes), probabilities
    means: np.ndarray  # (n, modes, 4)
    covariances: np.ndarray  # (n, modes, 4, 4)

    @classmethod
    def empty(cls) -> Estimates:
        return cls(np.zeros((0, _MODES)), np.zeros((0, _MODES, 4)), np.zeros((0, _MODES, 4, 4)))

    @classmethod
    def start(cls, first: Observations) -> Estimates:
        count = len(first.places)
        means = np.zeros((count, _MODES, 4))
        means[..., :2] = first.places[:, None]
        # The unknown velocity has also moved the object since it was measured.
        effect = np.concatenate([first.lags, np.broadcast_to(np.eye(2), first.lags.shape)], 1)
        covariances = _FIRST_SPEEDS[:, None, None] ** 2 * (effect @ effect.swapaxes(1, 2))[:, None]
        covariances[..., :2, :2] += first.covariances[:, None]
        return cls(np.tile(_FIRST_PROBABILITIES, (count, 1)), means, covariances)

    def rows(self, index: np.ndarray) -> Estimates:
        return Estimates(*(column[index] for column in self))

    def joined(self, others: Estimates) -> Estimates:
        return Estimates(*map(np.concatenate, zip(self, others)))

    def put(self, index: np.ndarray, others: Estimates) -> None:
        for column, values in zip(self, others):
            column[index] = values

    def moved(self, world2world: np.ndarray) -> Estimates:
        """In another world frame, by the pose (4, 4) of this one there."""
        turn = np.kron(np.eye(2), world2world[:2, :2])
        means = self.means @ turn.T + np.append(world2world[:2, 3], [0, 0])
        return Estimates(self.modes, means, turn @ self.covariances @ turn.T)

    def _mixed(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Moments (n, j, 4) and (n, j, 4, 4) under j sets of weights (n, j, modes)."""
        # About the first mode's mean, so that large coordinates cost no precision.
        offsets = self.means - self.means[:, :1]
        squares = self.covariances + offsets[..., None] * offsets[..., None, :]
        means = weights @ offsets
        squares = (weights @ squares.reshape(-1, _MODES, 16)).reshape(*weights.shape[:2], 4, 4)
        return means + self.means[:, :1], squares - means[..., None] * means[..., None, :]

    def combined(self) -> tuple[np.ndarray, np.ndarray]:
        """One mean (n, 4) and covariance (n, 4, 4)."""
        means, covariances = self._mixed(self.modes[:, None])
        return means[:, 0], covariances[:, 0]

    def predicted(self, seconds: float) -> Estimates:
        if seconds == 0 or not len(self.modes):
            return self
        switches = 1 - np.exp(-_SWITCHES * min(seconds, _MAX_SWITCHING_SECONDS))
        joint = self.modes[..., None] * (switches + np.diag(1 - switches.sum(1)))
        modes = joint.sum(1)
        means, covariances = self._mixed((joint / modes[:, None]).swapaxes(1, 2))
        of_position, of_velocity = np.diag([1.0, 1, 0, 0]), np.diag([0.0, 0, 1, 1])
        advance = np.eye(4, k=2)
        steps = of_position + _MOVES[:, None, None] * (of_velocity + seconds * advance)
        shaken = (
            seconds**3 / 3 * of_position
            + seconds**2 / 2 * (advance + advance.T)
            + seconds * of_velocity
        )
        noises = _ACCELERATION[:, None, None] * shaken
        noises += _DRIFT[:, None, None] * seconds * of_position
        return Estimates(
            modes,
            (steps @ means[..., None])[..., 0],
            steps @ covariances @ steps.swapaxes(1, 2) + noises,
        )

    def _innovations(
        self, values: np.ndarray, matrices: np.ndarray, noises: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each mode's miss (n, modes, 2), its covariance, and its covariance with the state."""
        matrices = matrices[:, None]
        gaps = values[:, None] - (matrices @ self.means[..., None])[..., 0]
        crossed = self.covariances @ matrices.swapaxes(2, 3)
        return gaps, matrices @ crossed + noises, crossed

    def fit(self, seen: Observations) -> tuple[np.ndarray, np.ndarray]:
        """Squared Mahalanobis distances (n, modes), and densities (n,) for each square metre."""
        gaps, spreads, _ = self._innovations(seen.places, seen.matrices, seen.noises)
        distances = mahalanobis(gaps, spreads)
        return distances, (self.modes * _densities(distances, spreads)).sum(1)

    def updated(self, seen: Observations) -> Estimates:
        return self._corrected(seen.places, seen.matrices, seen.noises)

    def with_velocities(self, velocities: np.ndarray, deviation: float) -> Estimates:
        """Updated by a measured velocity (n, 2) for each track, good to `deviation` m/s."""
        matrices = np.broadcast_to(np.eye(2, 4, k=2), (len(velocities), 2, 4))
        return self._corrected(velocities, matrices, deviation**2 * np.eye(2))

    def _corrected(self, values: np.ndarray, matrices: np.ndarray, noises: np.ndarray) -> Estimates:
        gaps, spreads, crossed = self._innovations(values, matrices, noises)
        gains = crossed @ np.linalg.inv(spreads)
        modes = self.modes * _densities(mahalanobis(gaps, spreads), spreads) + 1e-300
        covariances = self.covariances - gains @ crossed.swapaxes(2, 3)
        return Estimates(
            modes / modes.sum(1, keepdims=True),
            self.means + (gains @ gaps[..., None])[..., 0],
            (covariances + covariances.swapaxes(2, 3)) / 2,
        )


def _densities(distances: np.ndarray, spreads: np.ndarray) -> np.ndarray:
    tail = (1 + distances / _TAIL_DEGREES) ** -(_TAIL_DEGREES / 2 + 1)
    return tail / (2 * np.pi * np.sqrt(determinant(spreads)))
