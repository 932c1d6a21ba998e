"""From a track's near faces to boxes: one size, a yaw, a centre and a velocity.

A sensor sees only the near face. We try a grid of rectangles, keep those that are as wide as the
2D boxes and whose near face is shaped like the returns, and take the centre behind that face. For
an echo, the ranger has said how far behind that is, and how the hull lies.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from gaussianfusion.geometry.boxes import wrap_angle
from gaussianfusion.labelling.linking import nearby
from gaussianfusion.labelling.sightings import Candidate, Sighting, chart_matrix
from gaussianfusion.labelling.track_motion import WINDOW, TrackMotion

_AXIS_WEIGHT = 1.5  # in log likelihood, of the heading that the ranger gives
_LEAST_RANGE = 0.5  # metres, of a hull's nearest corner
_YAWS = np.arange(36) * np.pi / 36


def _proportions() -> tuple[np.ndarray, np.ndarray]:
    """Length and beam (s, 2) in heights, and the log prior (s,), of hulls and of marks."""
    lengths, beams = np.meshgrid(np.geomspace(1.6, 8, 12), np.geomspace(0.55, 1.8, 5))
    hulls = np.column_stack([lengths.ravel(), beams.ravel()])
    prior = -0.5 * ((np.log(hulls / [3.1, 1.05]) / [0.25, 0.22]) ** 2).sum(1)
    sides = np.geomspace(0.15, 1.6, 12)
    return np.vstack([hulls, np.column_stack([sides, sides])]), np.append(
        prior, -1 - 2.5 * (sides > 0.75)
    )


_SHAPES, _PRIOR = _proportions()


class Hull(NamedTuple):
    box: np.ndarray  # (7,), as in `geometry.boxes`
    velocity: np.ndarray  # (2,), camera x and z over ground; NaN if unknown
    source: str
    confidence: float
    deviation: float | None = None  # metres of range, if the ranger gave the box


def _views(
    sighting: Sighting, chosen: Candidate, height: float, courses: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For each shape and course from north (s, y): its log likelihood, and its centre (s, y, 2).

    A centre is metres along the box's bearing and to the right of it.
    """
    aspect = courses - sighting.azimuth
    cos, sin = np.cos(aspect), np.sin(aspect)
    length, beam = (height * _SHAPES.T)[..., None] / 2
    # Corners about the centre: the nearest, and the two that bound the outline.
    a, b = -np.where(cos < 0, -1, 1) * length, np.where(sin < 0, -1, 1) * beam
    (near, first, second) = corners = np.array(
        [[p * cos - q * sin, p * sin + q * cos] for p, q in ((a, b), (-a, b), (a, -b))]
    )
    # The nearest thing on a rounded hull lies a little inside its rectangle's corner.
    along = chosen.range - near[0] - 0.25 * beam * np.abs(2 * sin * cos)
    if chosen.behind is not None:
        along = np.maximum(chosen.range + chosen.behind, _LEAST_RANGE - near[0])
    slopes = corners[:, 1] / (along + corners[:, 0])
    low, high = slopes.min(0), slopes.max(0)
    across = -(low + high) / 2 * along
    misfit = np.log((high - low) / sighting.width) / (0.05 + 0.002 / sighting.width)
    if sighting.cut:  # The hull goes on beyond the side of the image.
        across = (
            across
            + np.sign(sighting.bearing) * np.maximum(high - low - sighting.width, 0) / 2 * along
        )
        misfit = np.minimum(misfit, 0.1 * misfit)
    likelihood = -2 * np.log1p(misfit**2 / 4)

    if chosen.source == "radar" and sighting.ranged and sighting.ranged.box_3d is not None:
        # A yaw of 0 lies across the view and not along it.
        axis = sighting.ranged.box_3d[6] + np.pi / 2 - sighting.bearing
        likelihood = likelihood + _AXIS_WEIGHT * np.cos(2 * (aspect - axis))
    if chosen.face is not None and len(seen := np.flatnonzero(~np.isnan(chosen.face))) > 1:
        column = sighting.width * chosen.range / len(chosen.face)
        beside = ((seen + 0.5 - len(chosen.face) / 2) * column)[:, None, None] - across - near[1]
        reach = np.maximum(np.abs(beside) - column / 2, 0)
        side = np.where(
            (beside > 0) == (first[1] > second[1]),
            (first - near)[:, None],
            (second - near)[:, None],
        )
        expected = side[0] * np.minimum(reach / np.maximum(np.abs(side[1]), 1e-3), 1)
        noise = 0.12 * height + 0.2 * expected + 0.1
        gaps = (chosen.face[seen, None, None] - expected) / noise
        likelihood = likelihood - 0.5 * (np.log1p(gaps**2) + np.log(noise)).sum(0)
    return likelihood, np.stack([along, across], -1)


def fit_track(track: list[Sighting]) -> list[Hull | None]:
    """A hull for each sighting that has a range, or that lies between two that do."""
    ranged = [(s, s.chosen) for s in track if s.chosen]
    if not ranged:
        return [None] * len(track)
    # A wrong cluster implies another height than the rest of the track.
    heights = np.array([s.height * c.range * (1 + 0.8 * min(s.height, 0.15)) for s, c in ranged])
    usual = np.sort(heights)[len(heights) // 2]
    agree = np.abs(np.log(heights / usual)) < 0.22 + 0.003 / np.array([s.height for s, _ in ranged])
    ranged = [pair for pair, kept in zip(ranged, agree) if kept]
    height = float(np.median(heights[agree]))
    times = np.array([s.time for s, _ in ranged])
    motion = TrackMotion(ranged)

    faces = np.array([s.on_chart(c.range) for s, c in ranged])
    velocities = [motion.velocity(s, faces) for s, _ in ranged]
    # Bring each range from the time of its echo to that of the image.
    for index, ((s, c), velocity) in enumerate(zip(ranged, velocities)):
        outward = np.nan_to_num(velocity) @ s.cam2chart[:, :2] @ s.direction
        ranged[index] = s, c._replace(range=max(1.0, c.range + c.age * outward))

    def likelihood(index: int) -> np.ndarray:
        value, velocity = _views(*ranged[index], height, _YAWS)[0], np.nan_to_num(velocities[index])
        return value + 4 * velocity.any() * np.cos(2 * (_YAWS - np.arctan2(*velocity[::-1])))

    # Neighbouring frames err alike, so a long track counts as only a few observations.
    sample = nearby(times, times.mean(), np.inf, 16)
    evidence = {index: likelihood(index) for index in sample}
    weight = min(1.0, 3 / len(sample))
    shapes = softmax(
        _PRIOR
        + weight
        * sum(np.log(np.exp(v - v.max()).sum(1) + 1e-30) + v.max() for v in evidence.values())
    )
    length, beam = height * np.exp(shapes @ np.log(_SHAPES))

    centres, courses = [], []
    for s, c in ranged:
        own, offsets = _views(s, c, height, _YAWS)
        around = [evidence[i] for i in sample if abs(times[i] - s.time) <= WINDOW] or [own]
        joint = sum(around) * min(1.0, 3 / len(around))
        chances = (
            shapes[:, None] * softmax(joint, 1)
            if len(ranged) > 1
            else softmax(_PRIOR[:, None] + own)
        )
        along, across = (chances[..., None] * offsets).sum((0, 1))
        centres.append(
            s.cam2chart @ [*(along * s.direction + across * s.direction[::-1] * [1, -1]), 1]
        )
        courses.append(_YAWS[chances.sum(0).argmax()])

    hulls: list[Hull | None] = []
    places, own_index = np.array(centres), {id(s): index for index, (s, _) in enumerate(ranged)}
    for s in track:
        near, row = nearby(times, s.time, WINDOW), own_index.get(id(s))
        posed = "cam2world" in s.frame and len(near) > 2
        if row is None and not (posed and times[near[0]] - 1.5 < s.time < times[near[-1]] + 1.5):
            hulls.append(None)
            continue
        closest = int(np.abs(times - s.time).argmin()) if row is None else row
        velocity = motion.velocity(s, places)
        place = motion.place(s, places, velocity) if posed else places[closest]
        confidence = ranged[closest][0].confidence * agree.mean() * (0.7 if row is None else 1)
        box = _box(
            s,
            place,
            velocity,
            courses[closest],
            (length, height, beam),
            places[closest] if row is not None else None,
        )
        hulls.append(
            Hull(
                box, velocity @ chart_matrix(s.frame)[:, :2], ranged[closest][1].source, confidence
            )
            if box[2] > 0
            else None
        )
    return hulls


def _box(
    sighting: Sighting,
    place: np.ndarray,
    velocity: np.ndarray,
    course: float,
    size: tuple,
    own: np.ndarray | None,
) -> np.ndarray:
    chart2cam = np.linalg.inv(np.vstack([sighting.cam2chart, [0, 0, 1]]))[:2]
    x, z = chart2cam @ [*place, 1]
    distance = np.hypot(x, z)
    # The track knows the range best, and this frame's own box the bearing.
    if own is not None or not sighting.cut:
        towards = sighting.direction if own is None else chart2cam @ [*own, 1]
        x, z = towards * distance / np.hypot(*towards)
    moving = np.nan_to_num(velocity).any()
    heading = velocity if moving else np.array([np.cos(course), np.sin(course)])
    ahead = heading @ chart_matrix(sighting.frame)[:, :2]
    y = distance * (sighting.top + sighting.bottom) / 2
    return np.array([x, y, z, *size, wrap_angle(np.arctan2(-ahead[1], ahead[0]))])
