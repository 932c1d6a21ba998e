"""Vessels, buoys, pillars and buildings, as convex parts with flat-coloured faces.

A shape's frame is forward, starboard, down, with its origin on the waterline at its middle.
Proportions do not depend on size, so a shape's look does not tell how far away it is.
"""

from typing import NamedTuple

import numpy as np

_HULLS = [
    (235, 235, 232),
    (120, 60, 25),
    (40, 40, 150),
    (42, 40, 38),
    (70, 95, 40),
    (30, 115, 220),
    (135, 130, 125),
]
_CABINS = [(240, 240, 238), (215, 225, 230), (200, 200, 200), (60, 140, 230)]
_CARGO = [(45, 60, 165), (150, 95, 40), (70, 125, 60), (160, 160, 160), (40, 160, 215)]
_MARKS = [(40, 40, 205), (70, 150, 40), (40, 205, 235), (235, 235, 235)]
_WALLS = [(190, 195, 200), (150, 160, 175), (215, 210, 200), (105, 115, 150), (165, 140, 115)]
_GLASS = (62, 50, 42)


class Part(NamedTuple):
    """A convex solid. Each face's decals follow it, so that drawing in order is right."""

    quads: np.ndarray  # (f, 4, 3)
    normals: np.ndarray  # (f, 3), outward
    colours: np.ndarray  # (f, 3), BGR
    base: float  # metres above the water


def _patch(quad: np.ndarray, u0: float, u1: float, v0: float, v1: float) -> np.ndarray:
    u, v = np.array([[u0, u1, u1, u0], [v0, v0, v1, v1]])[..., None]
    return (quad[0] * (1 - u) + quad[1] * u) * (1 - v) + (quad[3] * (1 - u) + quad[2] * u) * v


def prism(
    outline: np.ndarray,
    base: float,
    top: float,
    colour: tuple,
    taper: float = 1.0,
    bands: tuple = (),
    storeys: int = 0,
) -> Part:
    """A convex outline (n, 2), scaled by `taper` at its top.

    `bands` are (from, to, colour) in fractions of its height. `storeys` are rows of windows.
    """
    middle = outline.mean(0)
    low = np.column_stack([outline, np.full(len(outline), -base)])
    high = np.column_stack([middle + taper * (outline - middle), np.full(len(outline), -top)])
    centre = (low.mean(0) + high.mean(0)) / 2
    faces = []
    for i in range(len(outline)):
        quad = np.array([low[i - 1], low[i], high[i], high[i - 1]])
        normal = np.cross(quad[1] - quad[0], quad[3] - quad[0])
        normal *= np.sign(normal @ (quad[0] - centre)) / np.linalg.norm(normal)
        faces += [
            (quad, normal, colour),
            *((_patch(quad, 0, 1, a, b), normal, c) for a, b, c in bands),
        ]
        panes = min(6, int(np.linalg.norm(quad[1] - quad[0]) / (top - base) * storeys * 1.3) + 1)
        for row, pane in np.ndindex(storeys, panes):
            across = (pane + np.array([0.18, 0.82])) / panes
            up = (row + np.array([0.45, 0.8])) / storeys
            faces.append((_patch(quad, *across, *up), normal, _GLASS))
    for i in range(1, len(outline) - 1, 2):
        faces.append((high[[0, i, i + 1, (i + 2) % len(high)]], np.array([0.0, 0, -1]), colour))
    quads, normals, colours = (np.array(column, float) for column in zip(*faces))
    return Part(quads, normals, colours, base)


def rectangle(aft: float, fore: float, width: float) -> np.ndarray:
    return np.array([[aft, -width / 2], [fore, -width / 2], [fore, width / 2], [aft, width / 2]])


def _disc(diameter: float) -> np.ndarray:
    angles = np.arange(8) * np.pi / 4
    return np.column_stack([np.cos(angles), np.sin(angles)]) * diameter / 2


def _pick(rng: np.random.Generator, colours: list) -> tuple:
    return tuple(np.clip(colours[rng.integers(len(colours))] + rng.normal(0, 12, 3), 0, 255))


def vessel(rng: np.random.Generator, length: float) -> list[Part]:
    beam, height = length * rng.uniform(0.2, 0.34), length * rng.uniform(0.2, 0.38)
    deck, flare = height * rng.uniform(0.28, 0.42), 1.12
    plan = np.array([[-0.5, -0.42], [0.15, -0.5], [0.5, 0], [0.15, 0.5], [-0.5, 0.42]])
    plan = (plan.mean(0) + (plan - plan.mean(0)) / flare) * [length, beam]
    bands = (0, 0.18, _pick(rng, _HULLS[1:4])), (0.78, 0.88, _pick(rng, _HULLS))
    parts = [prism(plan, 0, deck, _pick(rng, _HULLS), flare, bands)]
    white, kind = _pick(rng, _CABINS), rng.integers(3)
    aft, fore = [(-0.44, -0.24), (-0.38, 0.2), (-0.12, 0.16)][kind] + rng.uniform(-0.03, 0.03, 2)
    roof = deck + (height - deck) * 0.55
    house = rectangle(aft * length, fore * length, 0.75 * beam)
    bridge = house.mean(0) + (house - house.mean(0)) * [0.6, 0.75]
    parts.append(prism(house, deck, roof, white, 0.95, storeys=int(rng.integers(1, 3))))
    parts.append(prism(bridge, roof, 0.9 * height, white, 0.88, storeys=1))
    parts.append(prism(house.mean(0) + _disc(0.2 * beam), 0.9 * height, height, _pick(rng, _CARGO)))
    for start in [(-0.2, -0.06, 0.08), (), (-0.42,)][kind]:
        cargo = rectangle(start * length, (start + 0.13) * length, 0.7 * beam)
        parts.append(
            prism(cargo, deck, deck + (roof - deck) * rng.uniform(0.3, 1), _pick(rng, _CARGO))
        )
    return parts


def buoy(rng: np.random.Generator, diameter: float) -> list[Part]:
    colour, height = _pick(rng, _MARKS), diameter * rng.uniform(1.4, 2.2)
    return [
        prism(_disc(diameter), 0, 0.2 * height, colour),
        prism(
            _disc(0.7 * diameter), 0.2 * height, 0.82 * height, colour, 0.35, ((0.4, 0.6, _GLASS),)
        ),
        prism(_disc(0.45 * diameter), 0.82 * height, height, colour, 0.3),
    ]


def pillar(rng: np.random.Generator, side: float) -> list[Part]:
    colour, height = _pick(rng, _WALLS[:3]), side * rng.uniform(1.5, 3)
    foot = rectangle(-side / 2, side / 2, side)
    return [
        prism(foot, 0, 0.15 * height, colour, bands=((0, 0.4, (45, 60, 50)),)),
        prism(0.65 * foot, 0.15 * height, 0.9 * height, colour, bands=((0.1, 0.2, _MARKS[2]),)),
        prism(0.9 * foot, 0.9 * height, height, colour),
    ]


def building(rng: np.random.Generator, side: float) -> list[Part]:
    """A block, a tank or a crane, standing on a quay."""
    kind, colour = rng.uniform(), _pick(rng, _WALLS)
    if kind < 0.15:
        return [prism(_disc(side), 2, 2 + 0.6 * side, _pick(rng, _CABINS[:3]))]
    if kind < 0.3:
        colour, top = _pick(rng, _CARGO), 2 + 1.3 * side
        legs = [
            prism(rectangle(x, x + 0.06 * side, 0.1 * side), 2, top, colour)
            for x in (0, 0.4 * side)
        ]
        return [
            *legs,
            prism(rectangle(-0.6 * side, 0.7 * side, 0.1 * side), top, top + 0.1 * side, colour),
        ]
    outline = rectangle(-side / 2, side / 2, side * rng.uniform(0.4, 1))
    return [
        prism(outline, 2, 2 + side * rng.uniform(0.2, 1.1), colour, storeys=int(rng.integers(0, 4)))
    ]
