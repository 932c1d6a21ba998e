"""AIS reports to measurements."""

import math
from collections.abc import Sequence

import numpy as np

from gaussianfusion.geometry import geodesy
from gaussianfusion.geometry.ellipses import at_right_angles, oriented
from gaussianfusion.geometry.geodesy import Origin
from gaussianfusion.sensors.ais import AisReport
from gaussianfusion.tracking.measurements import Measurement

_NOISE, _BIAS = 4.0, 5.0  # metres: of one fix, and what lasts
_TIME_DEVIATION = 0.5  # seconds; a report gives only whole ones
_STOPPED_SPEED = 0.1  # m/s, up to which a report needs no course
_MAX_DISTANCE = 200_000.0  # metres from the origin, far beyond the reach of VHF


def _direction(degrees: float) -> np.ndarray:
    return np.array([math.cos(math.radians(degrees)), math.sin(math.radians(degrees))])


def ais_measurements(reports: Sequence[AisReport], origin: Origin) -> list[Measurement]:
    """Of each hull's centre, in the world frame of `origin`."""
    latitudes, longitudes = np.array([(r.latitude, r.longitude) for r in reports]).reshape(-1, 2).T
    places = geodesy.to_world(latitudes, longitudes, origin)
    gains = np.degrees(geodesy.convergence(latitudes, longitudes, origin))
    near = geodesy.straight_distance(latitudes, longitudes, origin) < _MAX_DISTANCE
    return [_measurement(reports[i], places[i], gains[i]) for i in np.flatnonzero(near).tolist()]


def _measurement(report: AisReport, place: np.ndarray, gain: float) -> Measurement:
    """`gain` is the degrees that a true bearing gains in the world frame."""
    velocity, covariance = None, _NOISE**2 * np.eye(2)
    if report.speed <= _STOPPED_SPEED:
        velocity = np.zeros(2)
    elif math.isfinite(report.speed + report.course):
        velocity = report.speed * _direction(report.course + gain)
        covariance += _TIME_DEVIATION**2 * np.outer(velocity, velocity)
    hull, bias = report.hull, _BIAS**2 * np.eye(2)
    ahead, aside = (hull.to_bow - hull.to_stern) / 2, (hull.to_starboard - hull.to_port) / 2
    spread = np.zeros((2, 2))
    if math.isfinite(report.heading):
        forward = _direction(report.heading + gain)
        place = place + ahead * forward + aside * at_right_angles(forward)
        length, width = hull.to_bow + hull.to_stern, hull.to_port + hull.to_starboard
        spread = oriented(forward, length**2 / 12, width**2 / 12)
    else:
        bias += (ahead**2 + aside**2) / 2 * np.eye(2)
    return Measurement(
        report.time,
        "ais",
        place,
        covariance,
        bias=bias,
        spread=spread,
        velocity=velocity,
        mmsi=report.mmsi,
        details=dict(name=report.name) if report.name else {},
    )
