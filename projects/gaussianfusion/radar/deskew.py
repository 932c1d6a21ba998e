"""A turn's echoes to camera-frame points at an image's time.

The antenna takes about a second to turn, and starts dead ahead. The two halves of the camera's
view are thus a second apart, which at 3 degrees a second is 21 m sideways at 400 m. So each echo
goes into the world with the ship's pose at its own time, and comes back with the camera's.
"""

from typing import NamedTuple

import numpy as np

from gaussianfusion.geometry.camera import in_view
from gaussianfusion.geometry.poses import transform
from gaussianfusion.geometry.trajectory import Trajectory, heading
from gaussianfusion.io.schema import Image
from gaussianfusion.radar.extraction import BODY, Echoes
from gaussianfusion.radar.thinning import thin
from gaussianfusion.radar.turns import Sweep

COLUMNS = ["x", "y", "z", "intensity", "age", "blob", "blob_width", "blob_depth", "face"]
VIEW_MARGIN = 0.1
"""Image widths kept to each side of the view, for objects at its edge and for calibration."""
_POSES_A_TURN = 1024


class PlacedEchoes(NamedTuple):
    echoes: Echoes
    places: np.ndarray  # (n, 2), north and east in metres
    times: np.ndarray  # (n,), Unix seconds


def place_echoes(
    echoes: Echoes,
    sweep: Sweep,
    radar2body: np.ndarray,
    trajectory: Trajectory | None,
    north_up: bool = False,
) -> PlacedEchoes:
    """Put echoes on the chart. Without a trajectory the body frame stands for the world."""
    steps = np.linspace(sweep.start, sweep.end, _POSES_A_TURN)
    body2world = np.eye(4)[None] if trajectory is None else trajectory.at(steps)
    rate = (len(body2world) - 1) / max(sweep.end - sweep.start, 1e-9)

    def step(times: np.ndarray) -> np.ndarray:
        return np.rint((times - sweep.start) * rate).astype(int)

    if north_up:
        # The sweep is counted from the bow, and where the bow was depends on the time.
        headings, true = heading(body2world), echoes.bearings.astype(float)
        times = sweep.at(true - headings[step(sweep.at(true - headings[-1]))])
        echoes = echoes._replace(bearings=(true - headings[step(times)]) % (2 * np.pi))
    else:
        times = sweep.at(echoes.bearings)
    flat = (body2world @ radar2body)[:, :2][step(times)]
    # The radar measures no elevation. A tilted antenna gives a direction, and the range is level.
    directions = np.einsum("nij,nj->ni", flat[..., :3], echoes.points())
    scale = echoes.ranges / np.maximum(np.hypot(*directions.T), 1e-9)
    return PlacedEchoes(echoes, flat[..., 3] + directions * scale[:, None], times)


def camera_points(
    placed: PlacedEchoes, camera: Image, cam2world: np.ndarray, water_level: float, time: float
) -> np.ndarray:
    """At most 4,096 points (N, `COLUMNS`) in view, on the water at world z = `water_level`."""
    world = np.column_stack([placed.places, np.full(len(placed.times), water_level)])
    points = transform(np.linalg.inv(cam2world), world)
    seen = np.flatnonzero(in_view(points, camera["cam2img"], camera["width"], VIEW_MARGIN))
    kept = seen[thin(placed.echoes.rows(seen))]
    echoes = placed.echoes.rows(kept)
    blob = echoes.blobs, echoes.widths, echoes.depths, echoes.parts != BODY
    return np.column_stack([points[kept], echoes.intensities, time - placed.times[kept], *blob])
