"""Checks a radar's scale and orientation: land must stay where it is as the ship moves.

With a wrong scale or bow, echoes drift by a fixed complex multiple of the ship's displacement.
We search for the multiple under which two turns, some seconds apart, agree best.
"""

from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.spatial import KDTree

from gaussianfusion.geometry.poses import transform
from gaussianfusion.io.infos import read_radar
from gaussianfusion.io.schema import Frame

_MIN_TRAVEL, _MAX_TRAVEL, _MAX_SECONDS = 15.0, 40.0, 20.0
_MAX_PAIRS, _MAX_POINTS, _MIN_POINTS = 24, 300, 30
_CAP = 8.0  # metres; an echo farther than this from any other has no partner
_CLEAR_GAIN = 0.85


class Stillness(NamedTuple):
    """Scatter is the mean capped distance, in metres, from an echo to its nearest a while later."""

    pairs: int
    scatter: float
    best_scatter: float
    scale: float  # what ranges should be multiplied by
    turn: float  # degrees clockwise that bearings should be turned by

    @property
    def wrong(self) -> bool:
        off = abs(np.log(self.scale)) > 0.15 or abs(self.turn) > 15
        return off and self.best_scatter < _CLEAR_GAIN * self.scatter


def _antenna(frame: Frame) -> np.ndarray:
    return (np.array(frame["cam2world"]) @ frame["radar_points"]["radar2cam"])[:2, 3]


def _pairs(frames: list[Frame]) -> list[tuple[Frame, Frame]]:
    """Frames of one sequence that lie a good way apart."""
    usable = [f for f in frames if "cam2world" in f and "radar2cam" in f.get("radar_points", {})]
    usable.sort(key=lambda frame: (frame["sequence"], frame["timestamp"]))
    pairs = []
    for _, group in groupby(usable, lambda frame: frame["sequence"]):
        start, *rest = group
        for frame, following in zip(rest, [*rest[1:], None]):
            travel = np.hypot(*(_antenna(frame) - _antenna(start)))
            late = frame["timestamp"] - start["timestamp"] > _MAX_SECONDS
            # The two views must still overlap.
            axes = [np.array(f["cam2world"])[:2, 2] for f in (start, frame)]
            if travel > _MAX_TRAVEL or late or axes[0] @ axes[1] < 0.94 or following is None:
                if travel > _MIN_TRAVEL:
                    pairs.append((start, frame))
                start = frame
    return pairs[:: max(1, len(pairs) // _MAX_PAIRS)]


def measure_stillness(root: Path, frames: list[Frame], columns: list[str]) -> Stillness | None:
    """None if the ship moves too little, or sees too little, to tell."""
    if "face" not in columns:
        return None
    cases = []
    for first, second in _pairs(frames):
        velocity = (_antenna(second) - _antenna(first)) / (second["timestamp"] - first["timestamp"])
        views = []
        for frame in (first, second):
            radar = read_radar(root, frame, len(columns))
            radar = radar[radar[:, columns.index("face")] > 0]
            antenna = _antenna(frame) - velocity * radar[:, [columns.index("age")]]
            places = transform(frame["cam2world"], radar[:, :3])[:, :2]
            views.append((places - antenna, antenna.sum(0) / max(1, len(radar))))
        (before, start), (after, end) = views
        if min(len(before), len(after)) >= _MIN_POINTS:
            some = before[:: -(-len(before) // _MAX_POINTS)]
            cases.append((some, KDTree(after), complex(*(end - start))))
    if not cases:
        return None

    def scatter(setting: np.ndarray) -> float:
        gaps = []
        for before, after, travel in cases:
            shift = travel / np.exp(complex(*setting))
            gaps.append(
                after.query(before - [shift.real, shift.imag], distance_upper_bound=_CAP)[0]
            )
        return float(np.minimum(np.concatenate(gaps), _CAP).mean())

    grid = np.mgrid[-1.4:1.41:0.175, -np.pi : np.pi : np.pi / 12].reshape(2, -1).T
    start = min(grid, key=scatter)
    simplex = start + np.array([[0, 0], [0.08, 0], [0, 0.1]])
    options = dict(initial_simplex=simplex, xatol=0.005, fatol=0.005)
    best = minimize(scatter, start, method="Nelder-Mead", options=options)
    turn = (np.degrees(best.x[1]) + 180) % 360 - 180
    return Stillness(len(cases), scatter(np.zeros(2)), best.fun, np.exp(best.x[0]), turn)
