"""A scanning marine radar. Everything that reflects is a cloud of points, seen at its own time."""

import functools
from typing import NamedTuple

import cv2
import numpy as np

from gaussianfusion.geometry.poses import transform
from gaussianfusion.simulation import equipment
from gaussianfusion.simulation.harbour import Body, Harbour, direction

_SPOKES, _BINS = 2048, equipment.RADAR_PIXELS // 2
_GHOST_CHANCE = 0.15


class _Returns(NamedTuple):
    spokes: np.ndarray
    ranges: np.ndarray
    powers: np.ndarray


@functools.cache
def _top_view_maps() -> tuple[np.ndarray, np.ndarray]:
    down, right = (
        np.mgrid[: equipment.RADAR_PIXELS, : equipment.RADAR_PIXELS]
        - (equipment.RADAR_PIXELS - 1) / 2
    )
    spokes = np.floor(np.arctan2(right, -down) / (2 * np.pi) * _SPOKES) % _SPOKES
    return np.floor(np.hypot(right, down)).astype(np.float32), spokes.astype(np.float32)


class _Antenna:
    """The antenna through one turn, which starts at the bow and goes clockwise."""

    def __init__(self, harbour: Harbour, start: float) -> None:
        self.times = start + harbour.scanner.period * (np.arange(_SPOKES) + 0.5) / _SPOKES
        radar2world = harbour.truth.at(self.times) @ equipment.RADAR2BODY
        angles = (np.arange(_SPOKES) + 0.5) * 2 * np.pi / _SPOKES + harbour.radar_yaw_error
        beams = np.einsum("nij,nj->ni", radar2world[:, :2, :2], direction(-angles))
        self.places, self.bearings = radar2world[:, :2, 3], np.unwrap(np.arctan2(*beams.T[::-1]))

    def sees(self, points: np.ndarray, powers: np.ndarray, velocity: np.ndarray) -> _Returns:
        """Points (n, 2) at time 0. In a turn, those near the bow are swept twice or never."""
        found = []
        for guess, half in ((_SPOKES // 8, 0), (7 * _SPOKES // 8, 1)):
            spokes = np.full(len(points), guess)
            for _ in range(3):
                offsets = points + self.times[spokes, None] * velocity - self.places[spokes]
                ahead = self.bearings[guess]
                bearings = (
                    ahead + (np.arctan2(*offsets.T[::-1]) - ahead + np.pi) % (2 * np.pi) - np.pi
                )
                exact = np.interp(bearings, self.bearings, np.arange(_SPOKES), -1, _SPOKES)
                spokes = np.rint(exact).astype(int).clip(0, _SPOKES - 1)
            swept = (exact >= 0) & (exact < _SPOKES) & (spokes * 2 // _SPOKES == half)
            found.append((spokes[swept], np.hypot(*offsets[swept].T), powers[swept]))
        return _Returns(*map(np.concatenate, zip(*found)))


def _body_returns(body: Body, antenna: _Antenna, rng: np.random.Generator) -> _Returns:
    """Strong from the sides that face the antenna, and faint from what stands behind them."""
    hull, pose = body.parts[0], body.pose(0)
    eye = antenna.places[0] - antenna.times[0] * body.velocity
    towards = transform(np.linalg.inv(pose), [*eye, 0]) - hull.quads[:, 0]
    squareness = (towards * hull.normals).sum(1) / np.linalg.norm(towards, axis=1)
    facing = (squareness > 0) & (hull.quads[:, 0, 2] == 0)
    steps = np.linspace(0, 1, int(body.size[0]) + 3)[:, None, None]
    sides = hull.quads[facing, 0] * (1 - steps) + hull.quads[facing, 1] * steps
    lengths = np.linalg.norm(hull.quads[facing, 1] - hull.quads[facing, 0], axis=1)
    powers = np.tile(lengths * (0.25 + squareness[facing]) / len(steps), len(steps))
    upper = np.array([part.quads[:, 0].mean(0) for part in body.parts[1:]]).reshape(-1, 3)
    powers = np.concatenate([powers, np.full(len(upper), 0.04 * powers.sum())])
    # A target's echo fades from turn to turn, so a small one is now and then missed.
    powers *= (
        95 * body.size[2] ** 0.5 * rng.lognormal(0, 0.9) * rng.exponential(1, len(powers)) ** 0.5
    )
    points = transform(pose, np.vstack([sides.reshape(-1, 3), upper]))[:, :2]
    return antenna.sees(points, powers, body.velocity)


def land_reflectors(harbour: Harbour, rng: np.random.Generator) -> np.ndarray:
    """(n, 3): north, east and power of the quays, the buildings and what else stands on land."""
    steps = len(harbour.coast)
    around = np.arange(steps + 1)

    def inland(count: int, metres: np.ndarray | float) -> np.ndarray:
        where = rng.uniform(0, steps, count)
        coast = np.interp(where, around, harbour.coast[around % steps])
        return (coast + metres)[:, None] * direction(where * 2 * np.pi / steps)

    houses = np.array([body.start for body in harbour.buildings]).reshape(-1, 2)
    groups = [
        (inland(4000, 0.0), 400),
        (inland(1500, rng.exponential(18, 1500)), 450),
        (inland(500, rng.exponential(130, 500)), 1100),
        (np.repeat(houses, 5, 0) + rng.normal(0, 5, (5 * len(houses), 2)), 750),
    ]
    rows = np.vstack(
        [np.column_stack([p, power * rng.lognormal(0, 1, len(p))]) for p, power in groups]
    )
    return rows[np.isfinite(rows[:, 0])]


def sweep(
    harbour: Harbour, land: np.ndarray, start: float, clutter: float, rng: np.random.Generator
) -> np.ndarray:
    """The uint8 top view of the turn that begins at `start`, with 16 grey levels."""
    antenna, scanner = _Antenna(harbour, start), harbour.scanner
    bodies = [(body, _body_returns(body, antenna, rng)) for body in harbour.obstacles]
    bodies = [(body, seen) for body, seen in bodies if len(seen.spokes)]
    count = rng.poisson(clutter * (40 + 110 * harbour.weather.sea))
    spray = np.where(
        rng.uniform(size=count) < 0.75,
        rng.gamma(2, 65, count),
        rng.uniform(0, scanner.range, count),
    )
    groups = [
        *(seen for _, seen in bodies),
        antenna.sees(land[:, :2], land[:, 2] * rng.lognormal(0, 0.4, len(land)), np.zeros(2)),
        _Returns(
            rng.integers(_SPOKES, size=count),
            spray,
            40 * rng.lognormal(0, 0.8, count) * _fade(spray) ** -1,
        ),
        _Returns(rng.integers(_SPOKES, size=300), rng.uniform(0, 5, 300), np.full(300, 200.0)),
    ]
    for body, seen in bodies:
        # A pulse that bounces between two hulls shows the other one again, twice as far.
        if body.size[0] > 8 and seen.ranges.min() < 400 and rng.uniform() < _GHOST_CHANCE:
            groups.append(_Returns(seen.spokes, seen.ranges + seen.ranges.min(), 0.1 * seen.powers))
    spokes, ranges, powers = map(np.concatenate, zip(*groups))
    powers = scanner.gain * powers * _fade(ranges)  # The threshold is a power of 1.
    for body, seen in bodies:
        shaded = np.zeros(_SPOKES, bool)
        turned = (seen.spokes - seen.spokes[0] + _SPOKES // 2) % _SPOKES - _SPOKES // 2
        shaded[(seen.spokes[0] + np.arange(turned.min(), turned.max() + 1)) % _SPOKES] = True
        behind = shaded[spokes] & (ranges > seen.ranges.max() + 3)
        powers[behind] *= np.exp(-body.size[2] / 2.5)

    polar, bins = (
        np.zeros((_SPOKES, _BINS), np.float32),
        (ranges / (scanner.range / _BINS)).astype(int),
    )
    np.add.at(polar, (spokes[bins < _BINS], bins[bins < _BINS]), powers[bins < _BINS])
    spread = cv2.GaussianBlur(
        polar, (0, 0), sigmaX=scanner.pulse, sigmaY=scanner.beam / 2.355 / 360 * _SPOKES
    )
    levels = cv2.convertScaleAbs(
        cv2.log(np.maximum(spread, 1)), alpha=15 * 4.343 / scanner.saturation
    )
    levels = np.minimum(levels, 15) * np.uint8(17)
    if scanner.noise:
        noise = rng.rayleigh(scanner.noise / np.sqrt(np.pi / 2), levels.shape)
        levels = np.maximum(levels, noise.clip(0, 255).astype(np.uint8))
    return cv2.remap(levels, *_top_view_maps(), cv2.INTER_NEAREST)


def _fade(ranges: np.ndarray) -> np.ndarray:
    """What is left of the loss with range after the receiver's own correction."""
    return 1 / (1 + ranges / 150)
