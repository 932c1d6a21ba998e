"""A track's velocity and smoothed place, from a steady course through its sightings."""

from typing import NamedTuple

import numpy as np

from gaussianfusion.labelling.linking import nearby
from gaussianfusion.labelling.sightings import Candidate, Sighting

WINDOW = 5.0
"""Seconds to each side over which motion is taken as steady."""
_MIN_SIGHTINGS, _MIN_SECONDS = 3, 1.5  # that tell a velocity
_MIN_SPEED, _MIN_DEVIATIONS = 0.6, 2.5  # A slower object is at rest: in m/s, and in deviations.
_MIN_DEVIATIONS_WITH_ECHOES = 1.5  # The ranger has already shrunk a speed that is only noise.
# Deviations in m/s: of any boat's velocity, of the ranger's, and of one that has been fitted.
_ANY_DEVIATION, _RANGER_DEVIATION, _FITTED_DEVIATION = 5.0, 1.0, 0.3
# The least deviation of a place by its source: in metres, and as a share of the range.
_NOISES = dict(lidar=(0.3, 0.004), radar=(1.0, 0.004), stereo=(1.0, 0.06), waterline=(1.0, 0.1))
_CUT_FACTOR = 4  # on the noise of a box that a side of the picture cuts


class _Velocity(NamedTuple):
    mean: np.ndarray  # (2,), m/s north and east
    deviation: float


_ANY_VELOCITY = _Velocity(np.zeros(2), _ANY_DEVIATION)


def _line(
    times: np.ndarray, places: np.ndarray, noises: np.ndarray, prior: _Velocity
) -> tuple[np.ndarray, _Velocity]:
    """A robust steady course through places (n, 2): its place at the time 0, and its velocity."""
    places = places - times[:, None] * prior.mean
    design = np.column_stack([np.ones(len(times)), times])
    gaps = np.hypot(*(places - np.median(places, 0)).T)
    robust = 1 / (1 + (gaps / (noises + 8 * np.abs(times - np.median(times)) + 8)) ** 4)
    for _ in range(5):
        weights = robust / noises**2
        normal = design.T @ (design * weights[:, None]) + np.diag([1e-12, prior.deviation**-2])
        fit = np.linalg.solve(normal, design.T @ (places * weights[:, None]))
        robust = 1 / (1 + (np.hypot(*(places - design @ fit).T) / (2.5 * noises)) ** 4)
    return fit[0], _Velocity(fit[1] + prior.mean, float(np.sqrt(np.linalg.inv(normal)[1, 1])))


def _noise(sighting: Sighting, chosen: Candidate) -> float:
    """Metres. The ranger knows when a radar's cells are coarse."""
    floor, share = _NOISES[chosen.source]
    noise = floor + share * chosen.range
    if chosen.source == "radar" and sighting.ranged:
        noise = max(noise, sighting.ranged.range_deviation or 0)
    return noise * _CUT_FACTOR if sighting.cut else noise


def _echo_velocity(sighting: Sighting, chosen: Candidate) -> np.ndarray:
    """(2,), as the ranger has it, or NaN. LiDAR sees a hull's motion better than that."""
    if chosen.source != "radar" or not sighting.ranged or sighting.ranged.velocity is None:
        return np.full(2, np.nan)
    return sighting.cam2chart[:, :2] @ sighting.ranged.velocity


class TrackMotion:
    """Of a track's n ranged sightings. `places` (n, 2) are metres north and east for them."""

    def __init__(self, ranged: list[tuple[Sighting, Candidate]]) -> None:
        self._times = np.array([sighting.time for sighting, _ in ranged])
        self._noises = np.array([_noise(*pair) for pair in ranged])
        self._echo_velocities = np.array([_echo_velocity(*pair) for pair in ranged])

    def velocity(self, sighting: Sighting, places: np.ndarray) -> np.ndarray:
        """North and east in m/s: 0 unless the track clearly moves, and NaN if it is too short."""
        near = nearby(self._times, sighting.time, WINDOW)
        seconds = self._times[near] - sighting.time
        if "cam2world" not in sighting.frame or len(near) < _MIN_SIGHTINGS:
            return np.full(2, np.nan)
        if np.ptp(seconds) < _MIN_SECONDS:
            return np.full(2, np.nan)
        prior, of_echoes = _ANY_VELOCITY, self._echo_velocities[near]
        least_deviations = _MIN_DEVIATIONS
        if np.isfinite(of_echoes).any():
            prior = _Velocity(np.nanmedian(of_echoes, 0), _RANGER_DEVIATION)
            least_deviations = _MIN_DEVIATIONS_WITH_ECHOES
        _, fitted = _line(seconds, places[near], self._noises[near], prior)
        if np.hypot(*fitted.mean) > max(_MIN_SPEED, least_deviations * fitted.deviation):
            return fitted.mean
        return np.zeros(2)

    def place(self, sighting: Sighting, places: np.ndarray, velocity: np.ndarray) -> np.ndarray:
        """(2,), at the sighting's time, on a course of about that velocity (2,)."""
        near, prior = nearby(self._times, sighting.time, WINDOW), _ANY_VELOCITY
        if np.isfinite(velocity).all():
            prior = _Velocity(velocity, _FITTED_DEVIATION)
        return _line(self._times[near] - sighting.time, places[near], self._noises[near], prior)[0]
