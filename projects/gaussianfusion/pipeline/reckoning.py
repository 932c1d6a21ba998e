"""The own ship's pose at all times: measured if it can be, and by dead reckoning if not."""

import math
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from gaussianfusion.geometry.geodesy import Origin
from gaussianfusion.geometry.poses import pose_matrix
from gaussianfusion.geometry.trajectory import Trajectory, heading
from gaussianfusion.sensors.navigation import Navigation

_VELOCITY_SECONDS, _VELOCITY_SAMPLES = 4.0, 9  # over which the ship's velocity is fitted
_PASSAGE_SAMPLES = 16
_DRIFT_SPEED = 0.5  # m/s at which a reckoned position goes wrong
_DRIFT_RATE = math.radians(1.5)  # a second, at which a held heading does
_MAX_RECKONING = 30.0  # seconds, after which a reckoned pose puts nothing on the chart


class ShipState(NamedTuple):
    """Of the point that the navigation reports. Before any is known, it is at rest, bow north."""

    time: float = -math.inf
    origin: Origin | None = None
    place: np.ndarray = np.zeros(2)  # metres north and east
    velocity: np.ndarray = np.zeros(2)  # m/s
    heading: float = 0.0  # radians from the world's north
    position_age: float = math.inf  # seconds since it was last measured
    heading_age: float = math.inf

    @property
    def has_position(self) -> bool:
        return self.position_age == 0

    @property
    def has_heading(self) -> bool:
        return self.heading_age == 0

    @property
    def on_chart(self) -> bool:
        """Whether what the ship's sensors see can be given a position on the globe."""
        return max(self.position_age, self.heading_age) <= _MAX_RECKONING

    @property
    def drift(self) -> tuple[float, float]:
        """The deviations of the reckoned position in metres, and of the heading in radians."""
        return _DRIFT_SPEED * self.position_age, _DRIFT_RATE * self.heading_age

    @property
    def level_pose(self) -> np.ndarray:
        """body2world (4, 4), without roll, pitch and heave."""
        return pose_matrix(Rotation.from_euler("z", self.heading), [*self.place, 0])

    def moved(self, world2world: np.ndarray) -> ShipState:
        """In another world frame, by the pose (4, 4) of this one there."""
        pose = world2world @ self.level_pose
        velocity = world2world[:2, :2] @ self.velocity
        return self._replace(place=pose[:2, 3], velocity=velocity, heading=float(heading(pose)))

    def reckoned(self, time: float) -> ShipState:
        seconds = time - self.time if math.isfinite(self.time) else 0.0
        return self._replace(
            time=time,
            place=self.place + seconds * self.velocity,
            position_age=self.position_age + seconds,
            heading_age=self.heading_age + seconds,
        )


def measured(navigation: Navigation | None, reckoned: ShipState) -> ShipState:
    """The state with whatever the navigation knows at its time, in the world of its origin."""
    state, time, origin = reckoned, reckoned.time, reckoned.origin
    if navigation is None or origin is None:
        return state
    if navigation.knows_position(time):
        times = time + np.linspace(-_VELOCITY_SECONDS, 0, _VELOCITY_SAMPLES)
        if not navigation.knows_position(times[0]):  # The first fixes have only later ones.
            times = times + _VELOCITY_SECONDS
        times = np.union1d(times[navigation.knows_position(times)], time)
        places, seconds = navigation.places(times, origin), times - times.mean()
        velocity = seconds @ places / (seconds @ seconds) if len(times) > 1 else state.velocity
        place = places[np.searchsorted(times, time)]
        state = state._replace(place=place, velocity=velocity, position_age=0.0)
    if navigation.knows_heading(time):
        degrees = navigation.headings(np.array([time]), origin)[0]
        state = state._replace(heading=math.radians(degrees), heading_age=0.0)
    return state


def passage(navigation: Navigation | None, ship: ShipState, start: float) -> Trajectory:
    """The poses from `start` up to the state's time."""
    if navigation and ship.origin and ship.has_position and ship.has_heading:
        return navigation.trajectory(start, ship.time, ship.origin)
    times = np.linspace(min(start, ship.time - 1e-3), ship.time, _PASSAGE_SAMPLES)
    places = ship.place + (times - ship.time)[:, None] * ship.velocity
    headings = np.full(len(times), ship.heading)
    if navigation and ship.origin and ship.has_heading:
        headings = np.radians(navigation.headings(times, ship.origin))
    rotations = Rotation.from_euler("z", headings[:, None])
    return Trajectory(times, np.pad(places, ((0, 0), (0, 1))), rotations)
