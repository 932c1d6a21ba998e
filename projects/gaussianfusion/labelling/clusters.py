"""The clusters of LiDAR points in a box, scored on how well each would be the object.

Points are counted on a grid of log range by bearing. A cluster is a run of range as deep as the
object would be at that range, so a quay that runs past a boat does not swallow it.
"""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.ndimage import maximum_filter1d

from gaussianfusion.datasets.schema import Frame
from gaussianfusion.geometry.poses import transform
from gaussianfusion.labelling.sightings import Candidate, Sighting
from gaussianfusion.sensors.lidar import read_lidar

COLUMNS = 6
_STEP, _NEAREST, _BINS = 0.01, 1.0, 1100  # of log range, out to 60 km
_MAX_CANDIDATES = 16
_SLACK = 0.002  # radians, by which a point of the object may lie beside its box
_POINT_MASS = 1.2


class Returns(NamedTuple):
    """A scan's n points, about the camera."""

    bearings: np.ndarray
    ranges: np.ndarray
    drops: np.ndarray  # metres down for each metre of range


def lidar_returns(root: Path, frame: Frame) -> Returns:
    points = transform(frame["lidar2cam"], read_lidar(root / frame["lidar_path"]))
    x, y, z = points[points[:, 2] > _NEAREST].T
    ranges = np.hypot(x, z)
    return Returns(np.arctan2(x, z), ranges, y / ranges)


def find_clusters(sighting: Sighting, returns: Returns) -> list[Candidate]:
    """Candidates scored on the returns alone: neither size nor waterline has had its say."""
    half, offsets = sighting.width / 2, returns.bearings - sighting.bearing
    near = np.abs(offsets) < half + _SLACK + max(0.5 * half, 0.01)
    # Waves at the box's foot are not the object.
    near &= returns.drops > sighting.top
    near &= returns.drops < sighting.bottom - 0.05 * sighting.height
    offsets, ranges, drops = offsets[near], returns.ranges[near], returns.drops[near]
    inner = np.abs(offsets) < half + _SLACK
    if not inner.any():
        return []
    columns = np.where(
        inner,
        1 + np.clip((offsets / half + 1) * COLUMNS // 2, 0, COLUMNS - 1),
        (offsets > 0) * (COLUMNS + 1),
    ).astype(int)
    bins = np.minimum(np.log(ranges / _NEAREST) // _STEP, _BINS - 1).astype(int)
    grid = _POINT_MASS * np.bincount(
        bins * (COLUMNS + 2) + columns, minlength=_BINS * (COLUMNS + 2)
    )
    sums = np.vstack([np.zeros(COLUMNS + 2), grid.reshape(_BINS, -1).cumsum(0)])

    def within(first: np.ndarray, last: np.ndarray) -> np.ndarray:
        return sums[np.clip(last, 0, _BINS)] - sums[np.clip(first, 0, _BINS)]

    starts = np.unique(bins[inner])
    span = int(
        np.ceil(np.clip(max(0.6 * sighting.width, 2.2 * sighting.height), 0.02, 0.5) / _STEP)
    )
    body, before = within(starts, starts + span), within(starts - max(2, span // 2), starts)
    beside = within(starts - span // 2, starts + span)[:, [0, -1]]
    mass = body[:, 1:-1].sum(1)
    cover = (body[:, 1:-1] > 0).mean(1)
    scores = 2.5 * cover + 0.6 * np.log1p(np.minimum(mass, 30)) - 2
    scores -= 3 * before[:, 1:-1].sum(1) / (before[:, 1:-1].sum(1) + 0.3 * mass + 1e-9)
    scores -= (
        0.0 if sighting.cut else 1.5 * (beside / (beside + 0.15 * mass[:, None] + 1e-9)).sum(1)
    )
    scores += 0.8 * np.log1p(
        np.minimum(within(starts, starts + max(1, span // 3))[:, 1:-1].sum(1), 10)
    )
    profile = np.full(_BINS, -np.inf)
    profile[starts] = scores
    peaks = np.flatnonzero(scores == maximum_filter1d(profile, span | 1)[starts])

    candidates = []
    for peak in peaks[np.argsort(-scores[peaks])[:_MAX_CANDIDATES]]:
        members = np.flatnonzero(inner & (bins >= starts[peak]) & (bins < starts[peak] + 2 * span))
        front = members[bins[members] < starts[peak] + span]
        nearest, score = float(ranges[front].min()), float(scores[peak])
        tall = np.ptp(drops[front]) / sighting.height + 0.01 / sighting.height
        score += 2 + 3 * np.log(min(1, tall + 0.2)) + 2 * np.log(min(1, cover[peak] + 0.3))
        face = np.full(COLUMNS, np.nan)
        np.fmin.at(face, columns[members] - 1, ranges[members] * np.cos(offsets[members]) - nearest)
        candidates.append(Candidate(nearest, score, "lidar", face=face))
    # What stands behind a good cluster is likelier hidden than seen.
    fronts = np.array([(c.range, 1 / (1 + np.exp(2 - c.score))) for c in candidates])
    return [
        c._replace(score=c.score - 0.7 * fronts[fronts[:, 0] < c.range, 1].sum())
        for c in candidates
    ]
