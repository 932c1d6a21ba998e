"""The blobs of the last few turns, one row each. They tell an object's velocity and heading."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gaussianfusion.geometry.geodesy import Origin, world2world
from gaussianfusion.geometry.lens import Lens
from gaussianfusion.geometry.poses import transform
from gaussianfusion.radar.deskew import COLUMNS, WorldTurn
from gaussianfusion.sensors.camera_pose import CameraPose

BLOB_COLUMNS = ["x", "z", "age", "turn", "mass", "xx", "zz", "xz"]
"""A blob's centre in the camera frame in metres, and the seconds since it was swept. Then comes
its turn, where 0 is the newest, and the sum of its intensities, which is 0 for padding. The last
three are the covariance of its points, in square metres."""
KEPT_TURNS = 4
NO_BLOBS = np.zeros((0, len(BLOB_COLUMNS)), np.float32)
_BLOBS_A_TURN = 256  # in view; the faintest are left out
MAX_BLOBS = KEPT_TURNS * _BLOBS_A_TURN
_MAX_AGE = 15.0  # seconds, after which a boat may have changed its course
_LEAST_WEIGHT = 1e-3  # of a point, so that a radar without intensities has centres too


class TurnBlobs(NamedTuple):
    """The n blobs of one turn, weighted by intensity."""

    centres: np.ndarray  # (n, 2), north and east in metres
    covariances: np.ndarray  # (n, 2, 2)
    masses: np.ndarray  # (n,)
    times: np.ndarray  # (n,), Unix seconds
    origin: Origin | None


def _summed_up(
    places: np.ndarray, times: np.ndarray, intensities: np.ndarray, blobs: np.ndarray
) -> TurnBlobs:
    """From points at `places` (N, 2), with whole numbers from 0 for their `blobs`."""
    weights = np.maximum(intensities, _LEAST_WEIGHT).astype(float)
    masses = np.bincount(blobs, weights)

    def mean(values: np.ndarray) -> np.ndarray:
        return np.bincount(blobs, weights * values) / np.maximum(masses, _LEAST_WEIGHT)

    centres = np.column_stack([mean(axis) for axis in places.T])
    first, second = (places - centres[blobs]).T
    mixed = mean(first * second)
    covariances = np.column_stack([mean(first**2), mixed, mixed, mean(second**2)]).reshape(-1, 2, 2)
    used = masses > 0
    return TurnBlobs(centres[used], covariances[used], masses[used], mean(times)[used], None)


def turn_blobs(turn: WorldTurn) -> TurnBlobs:
    blobs = _summed_up(turn.places, -turn.ages, turn.echoes.intensities, turn.echoes.blobs)
    return blobs._replace(times=blobs.times + turn.end, origin=turn.origin)


class BlobHistory:
    """Remembers the blobs of the last few turns that it was shown."""

    def __init__(self) -> None:
        self._by_end: dict[float, TurnBlobs] = {}
        self._last: WorldTurn | None = None

    def up_to(self, turn: WorldTurn) -> list[TurnBlobs]:
        """That turn's blobs, and those of the turns before it, newest first."""
        if turn is not self._last:
            self._last, self._by_end[turn.end] = turn, turn_blobs(turn)
            # Twice as many are kept, since the pictures of a batch may come in any order.
            self._by_end = dict(list(self._by_end.items())[-2 * KEPT_TURNS :])
        ends = sorted((end for end in self._by_end if end <= turn.end), reverse=True)
        return [self._by_end[end] for end in ends]


def _rows(blobs: TurnBlobs, number: int, time: float, usable: np.ndarray) -> np.ndarray:
    """Of blobs in the camera's x and z."""
    spreads = blobs.covariances[:, [0, 1, 0], [0, 1, 1]]
    ages, numbers = time - blobs.times, np.full(len(usable), number)
    rows = np.column_stack([blobs.centres, ages, numbers, blobs.masses, spreads])
    usable = np.flatnonzero(usable & (ages <= _MAX_AGE))
    strongest = np.argsort(-blobs.masses[usable], kind="stable")[:_BLOBS_A_TURN]
    return rows[usable[strongest]].astype(np.float32)


def camera_blobs(turns: Sequence[TurnBlobs], lens: Lens, pose: CameraPose) -> np.ndarray:
    """The blobs in view (M, `BLOB_COLUMNS`), of turns that come newest first."""
    rows = [NO_BLOBS]
    for number, turn in enumerate(turns[:KEPT_TURNS]):
        world2cam = np.linalg.inv(pose.cam2world) @ world2world(turn.origin, pose.origin)
        on_water = np.column_stack([turn.centres, np.full(len(turn.times), pose.water_level)])
        points, flat = transform(world2cam, on_water), world2cam[::2, :2]
        seen = turn._replace(centres=points[:, ::2], covariances=flat @ turn.covariances @ flat.T)
        rows.append(_rows(seen, number, pose.time, lens.wants_radar(points)))
    return np.vstack(rows)


def blobs_of_points(turns: Sequence[np.ndarray]) -> np.ndarray:
    """The blobs (M, `BLOB_COLUMNS`) of each turn's points (N, `COLUMNS`), newest first."""
    rows = [NO_BLOBS]
    for number, points in enumerate(turns[:KEPT_TURNS]):
        column = dict(zip(COLUMNS, points.T))
        names = column["blob"] if column["blob_width"].any() else np.arange(len(points))
        members = np.unique(names, return_inverse=True)[1]
        blobs = _summed_up(points[:, [0, 2]], -column["age"], column["intensity"], members)
        rows.append(_rows(blobs, number, 0.0, blobs.masses > 0))
    return np.vstack(rows)
