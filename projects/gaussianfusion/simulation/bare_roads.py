"""Streets without pictures, as a radar sees them that gives a sparse cloud of points."""

import numpy as np

from gaussianfusion.geometry.poses import CAMERA_AXES, mount_pose, transform
from gaussianfusion.radar.deskew import COLUMNS
from gaussianfusion.simulation import shapes
from gaussianfusion.simulation.bare_views import BareView, log_uniform, random_lens, seen_boxes
from gaussianfusion.simulation.harbour import Body, direction

_REACH = 110.0  # metres
# Length, width and height in metres, of a car, a van, a lorry and a person, and how common each is.
_SIZES = np.array([[4.2, 1.8, 1.5], [5.0, 1.9, 2.0], [9.0, 2.5, 3.2], [0.6, 0.6, 1.75]])
_SHARES = 0.75, 0.12, 0.06, 0.07


def _traffic(rng: np.random.Generator, heading: float) -> list[Body]:
    bodies: list[Body] = []
    for _ in range(rng.integers(2, 18)):
        length, width, height = _SIZES[rng.choice(4, p=_SHARES)] * np.exp(rng.normal(0, 0.07, 3))
        aside = (
            3.2 * rng.integers(-3, 4)
            + rng.normal(0, 0.4)
            + rng.normal(0, 10) * (rng.uniform() < 0.2)
        )
        place = rng.uniform(5, _REACH) * rng.uniform(0.3, 1) * direction(heading)
        place = place + aside * direction(heading + np.pi / 2)
        course = heading + rng.normal(0, 0.05) if rng.uniform() < 0.75 else rng.uniform(0, 7)
        part = shapes.prism(shapes.rectangle(-length / 2, length / 2, width), 0, height, (0, 0, 0))
        gaps = [np.hypot(*(place - other.start)) - other.size[0] / 3 for other in bodies]
        if min([*gaps, np.hypot(*place) - 3]) > length / 3:
            bodies.append(Body([part], place, course))
    return bodies


def _body_points(body: Body, density: float, rng: np.random.Generator) -> np.ndarray:
    """(n, 3) in the world: most lie on the sides that face the radar, and some within."""
    distance = np.hypot(*body.start)
    count = rng.poisson(min(density * body.size[2] * rng.lognormal(0, 0.7) / (distance + 8), 150))
    local = rng.uniform(-0.5, 0.5, (count, 3)) * body.size - [0, 0, body.size[2] / 2]
    eye = transform(np.linalg.inv(body.pose(0)), [0, 0, 0])
    exposure = np.abs(eye[:2]) * body.size[1::-1]
    axes = (rng.uniform(size=count) * exposure.sum() > exposure[0]).astype(int)
    on_face = np.flatnonzero(rng.uniform(size=count) < 0.65)
    local[on_face, axes[on_face]] = (0.47 * np.sign(eye[:2]) * body.size[:2])[axes[on_face]]
    return transform(body.pose(0), local)


def _surroundings(rng: np.random.Generator, heading: float, density: float) -> np.ndarray:
    """(n, 3) in the world: walls and rails along the road, bushes and poles, and stray points."""

    def at_ranges(count: int) -> np.ndarray:
        return rng.gamma(2.5, 17, count)

    groups = []
    for aside in rng.choice([-1, 1], 3) * rng.uniform(4, 25, 3):
        count = rng.poisson(density * rng.uniform(0, 0.3))
        across = rng.normal(aside, log_uniform(rng, 0.2, 2), count)
        groups.append(np.column_stack([at_ranges(count), across, -rng.uniform(0, 3, count)]))
    for ahead in at_ranges(int(rng.integers(5, 40))) + 3:
        middle = [ahead, rng.choice([-1, 1]) * (3 + rng.exponential(0.3 * ahead)), -1.5]
        count = rng.poisson(density * rng.lognormal(-0.5, 1) / (ahead + 8))
        groups.append(rng.normal(middle, log_uniform(rng, 0.2, 2), (count, 3)))
    count = rng.poisson(density * rng.uniform(0.05, 0.6))
    strays = at_ranges(count)[:, None] * direction(rng.uniform(-0.9, 0.9, count))
    groups.append(np.column_stack([strays, rng.normal(0, 1.2, count)]))
    return transform(Body([], np.zeros(2), heading).pose(0), np.vstack(groups))


def road_view(rng: np.random.Generator) -> BareView:
    heading, density = rng.normal(0, 0.08), log_uniform(rng, 60, 900)
    bodies, lens = _traffic(rng, heading), random_lens(rng)
    cam2world = mount_pose([0, 0, -rng.uniform(1.2, 2.2)], rng.normal(0, 1.0, 3), CAMERA_AXES)
    world = [_body_points(body, density, rng) for body in bodies]
    points = transform(
        np.linalg.inv(cam2world), np.vstack([*world, _surroundings(rng, heading, density)])
    )
    # Such a radar knows a point's range well, its bearing roughly, and its height hardly.
    angles = np.radians([log_uniform(rng, 0.2, 1.0), log_uniform(rng, 0.5, 2.5)])
    errors = rng.normal(0, 0.5, 2) * angles + rng.normal(size=(len(points), 2)) * angles
    points[:, :2] += errors * points[:, 2:]
    points[:, 2] += rng.normal(0, 0.15, len(points))
    points = points[lens.wants_radar(points)]
    radar = np.zeros((len(points), len(COLUMNS)), np.float32)
    radar[:, :3] = points
    size = np.array([lens.width, lens.height])
    return BareView(
        radar, lens.matrix, size, np.zeros(4), *seen_boxes(bodies, 0, cam2world, lens, rng)
    )
