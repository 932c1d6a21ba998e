"""Harbours without pictures, over the rigs that people have."""

import dataclasses
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from gaussianfusion.geometry.poses import CAMERA_AXES, mount_pose
from gaussianfusion.geometry.trajectory import Trajectory
from gaussianfusion.geometry.water import level_plane
from gaussianfusion.radar import deskew, extraction
from gaussianfusion.radar.blob_history import camera_blobs, turn_blobs
from gaussianfusion.radar.turns import Sweep, Turn
from gaussianfusion.sensors.camera_pose import CameraPose
from gaussianfusion.sensors.rig import BLIND_RANGE
from gaussianfusion.simulation import equipment, radar, shapes
from gaussianfusion.simulation.bare_views import BareView, log_uniform, random_lens, seen_boxes
from gaussianfusion.simulation.harbour import Body, Harbour, direction, make_harbour

_SECONDS, _TURNS, _VIEWS_A_TURN = 40.0, 24, 7
_PERIODS = 0.9, 3.0  # seconds a turn
_SHAPES = 24  # of vessels, which are scaled to any length
_SIGHT = 2200.0  # metres, within which the obstacles lie
_NEAREST = 15.0  # metres


def _random_scanner(rng: np.random.Generator) -> equipment.Scanner:
    usual = rng.uniform() < 0.75
    return equipment.Scanner(
        period=rng.uniform(*_PERIODS),
        beam=log_uniform(rng, 1.0, 6.0),
        range=log_uniform(rng, 900, 6000) if usual else log_uniform(rng, 200, 22224),
        gain=log_uniform(rng, 0.5, 3.0),
        saturation=6.0 if rng.uniform() < 0.6 else rng.uniform(3, 30),
        pulse=0.8 if rng.uniform() < 0.6 else rng.uniform(0.6, 2.0),
    )


class _Fleet:
    """Shapes of unit size. Scaling one is many times faster than building one."""

    def __init__(self, rng: np.random.Generator) -> None:
        self._rng = rng
        self.vessels = [shapes.vessel(rng, 1.0) for _ in range(_SHAPES)]
        self.marks = [make(rng, 1.0) for make in (shapes.buoy, shapes.pillar) for _ in range(3)]

    def body(
        self, place: np.ndarray, size: float, is_mark: bool, speed: float, time: float
    ) -> Body:
        """One that is at `place` (2,) at `time`."""
        rng, choices = self._rng, self.marks if is_mark else self.vessels
        # Real hulls are of more proportions than those of the harbours with pictures.
        stretch = np.exp(rng.normal(0, 0.35) * (rng.uniform() < 0.4))
        scale = size * np.array([1, 1, stretch / max(1, size / 100) ** 0.6])
        parts = choices[rng.integers(len(choices))]
        parts = [part._replace(quads=part.quads * scale) for part in parts]
        course = rng.uniform(0, 2 * np.pi)
        return Body(parts, place - time * speed * direction(course), course, speed)

    def any_at(self, place: np.ndarray, distance: float, time: float) -> Body:
        rng = self._rng
        if rng.uniform() < 0.22:
            least = min(max(0.6, 0.004 * distance), 8.0)
            return self.body(place, log_uniform(rng, least, min(12, 10 * least)), True, 0, time)
        if rng.uniform() < 0.55:  # Far ones that a camera finds are mostly large.
            length = np.clip(distance * log_uniform(rng, 0.03, 0.35), 3, rng.choice([100, 400]))
        else:
            length = min(log_uniform(rng, 3, 60), distance)
        speed = float(rng.choice([0, rng.uniform(1, 8), rng.uniform(8, 18)], p=[0.53, 0.35, 0.12]))
        return self.body(place, length, False, speed * (length < 40 or speed < 8), time)


def _obstacles(
    harbour: Harbour, fleet: _Fleet, time: float, rng: np.random.Generator
) -> list[Body]:
    own, steps = harbour.truth.at(time)[:2, 3], len(harbour.coast)
    farthest = min(_SIGHT, 1.05 * harbour.scanner.range)
    bodies = []
    for _ in range(int(rng.uniform(15, 80))):
        distance = log_uniform(rng, float(rng.choice([_NEAREST, farthest / 12])), farthest)
        bodies.append(fleet.any_at(own + distance * direction(rng.uniform(0, 7)), distance, time))
    for step in rng.choice(steps, rng.integers(8)):  # at a quay
        if np.isfinite(coast := harbour.coast[step]):
            length = log_uniform(rng, 10, 100)
            place = (coast - length / 2 - rng.uniform(2, 15)) * direction(step * 2 * np.pi / steps)
            bodies.append(fleet.body(place, length, False, 0, time))
    if rng.uniform() < 0.25:  # a marina
        middle = own + log_uniform(rng, 60, 400) * direction(rng.uniform(0, 7))
        for place in middle + rng.normal(0, 30, (20, 2)):
            bodies.append(fleet.body(place, rng.uniform(6, 16), False, 0, time))
    places = np.array([body.place(time) for body in bodies])
    radii = np.array([body.size[0] / 2 for body in bodies])
    spokes = np.rint(np.arctan2(*places.T[::-1]) * steps / (2 * np.pi)).astype(int) % steps
    clear = ~(np.hypot(*places.T) + radii > harbour.coast[spokes])
    clear &= np.hypot(*(places - own).T) > radii + 10
    touching = np.linalg.norm(places[:, None] - places, axis=-1) < radii[:, None] + radii
    clear &= ~np.tril(touching, -1).any(1)
    return [body for body, kept in zip(bodies, clear) if kept]


def _with_shore_scaled(harbour: Harbour, time: float, rng: np.random.Generator) -> Harbour:
    """From a canal to a wide bay, or the open sea."""
    scale = rng.choice([1.0, log_uniform(rng, 0.25, 2.5), 100], p=[0.5, 0.4, 0.1])
    least = (np.hypot(*harbour.truth.at(time)[:2, 3]) + 40) / np.nanmin(harbour.coast)
    scale = max(scale, least)
    buildings = [dataclasses.replace(body, start=scale * body.start) for body in harbour.buildings]
    return dataclasses.replace(harbour, coast=scale * harbour.coast, buildings=buildings)


def _as_points(echoes: extraction.Echoes, rng: np.random.Generator) -> extraction.Echoes:
    """What a radar gives that reports a few points of each echo, and no picture."""
    drawn = (echoes.parts == extraction.FACE) & (rng.uniform(size=len(echoes.parts)) < 0.15)
    points = echoes.rows(drawn | (echoes.parts == extraction.NEAREST))
    return extraction.Echoes.from_points(points.points(), points.intensities, BLIND_RANGE)


def _levelled(ship: Trajectory) -> Trajectory:
    yaws = ship.rotations.as_euler("ZYX")[:, :1]
    return Trajectory(ship.times, ship.positions, Rotation.from_euler("z", yaws))


def _views(
    harbour: Harbour, start: float, earlier_turns: int, rng: np.random.Generator
) -> Iterator[BareView]:
    """Of the turn that begins at `start`, by several cameras."""
    scanner, end = harbour.scanner, start + harbour.scanner.period
    starts = start - scanner.period * np.arange(1 + earlier_turns)
    clutter = float(rng.choice([1.0, log_uniform(rng, 0.2, 5)]))
    land = radar.land_reflectors(harbour, rng)
    pictures = [radar.sweep(harbour, land, time, clutter, rng) for time in starts]
    turns = [extraction.find_echoes(levels, 2 * scanner.range / len(levels)) for levels in pictures]
    if rng.uniform() < 0.05:
        turns = [_as_points(echoes, rng) for echoes in turns]
    has_attitude = rng.uniform() < 0.7
    ship = harbour.reported.between(starts[-1] - 1, end + scanner.period + 1)
    ship = ship if has_attitude else _levelled(ship)
    placed = []
    for echoes, time in zip(turns, starts):
        sweep = Sweep(np.array([0.0, 360]), np.array([time, time + scanner.period]))
        turn = Turn(Path(), sweep, scanner.range)
        placed.append(deskew.place_turn(echoes, turn, equipment.RADAR2BODY, ship, None))
    history = list(map(turn_blobs, placed)) if earlier_turns else []
    for view in range(_VIEWS_A_TURN):
        lens, time = random_lens(rng), end + rng.uniform(0, scanner.period)
        height = log_uniform(rng, 1, 30) if rng.uniform() < 0.7 else rng.uniform(2, 4)
        pitch = rng.normal(0, 1.5) - rng.uniform(0, 18) * (height > 8 and rng.uniform() < 0.3)
        # Most cameras look ahead, where a turn starts and ends.
        yaw = rng.normal(0, 3) if view < 2 else rng.uniform(0, 360)
        position = [rng.uniform(-2, 8), rng.normal(0, 1), equipment.BODY_HEIGHT - height]
        cam2body = mount_pose(position, (yaw, pitch, rng.normal(0, 1)), CAMERA_AXES)
        true_pose = harbour.truth.at(time) @ cam2body
        boxes = seen_boxes(harbour.obstacles, time, true_pose, lens, rng)
        # A camera's height is often only roughly known.
        level = height * np.expm1(rng.normal(0, rng.choice([0.02, 0.15], p=[0.8, 0.2])))
        cam2world = ship.at(time) @ cam2body
        plane = level_plane(cam2world, level) if has_attitude else None
        pose = CameraPose(time, cam2world, level, None, plane)
        points = deskew.camera_points(placed[0], lens, pose)
        if rng.uniform() < 0.03:  # a radar that has failed
            points = points[:0]
        yield BareView(
            points[:, : len(deskew.COLUMNS)].astype(np.float32),
            lens.matrix,
            np.array([lens.width, lens.height]),
            np.zeros(4) if plane is None else plane,
            *boxes,
            camera_blobs(history, lens, pose),
        )


def harbour_views(rng: np.random.Generator, earlier_turns: int = 0) -> list[BareView]:
    """Views of one harbour, from 24 turns. Each scene has its own radar and its own traffic.

    With `earlier_turns`, the scenes are fewer, and their views have `blobs`.
    """
    harbour, fleet, views = make_harbour(rng, _SECONDS, equipment.Settings()), _Fleet(rng), []
    earliest, scenes = earlier_turns * _PERIODS[1], _TURNS // (1 + earlier_turns)
    for start in np.linspace(earliest, _SECONDS - 6, scenes):
        yaw_error = np.radians(rng.normal(0, rng.choice([0.2, 0.8], p=[0.8, 0.2])))
        scene = dataclasses.replace(
            _with_shore_scaled(harbour, start, rng),
            scanner=_random_scanner(rng),
            radar_yaw_error=yaw_error,
            weather=harbour.weather._replace(sea=rng.uniform()),
        )
        scene = dataclasses.replace(scene, obstacles=_obstacles(scene, fleet, start + 2, rng))
        views += [view for view in _views(scene, start, earlier_turns, rng) if len(view.boxes)]
    return views
