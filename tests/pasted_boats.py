"""Drawn echoes of boats, pasted into the real turns of a moored radar in a harbour.

Run it as `python tests/pasted_boats.py FOLDER`, with the folder of the 488 m recording. Places are
complex: ahead + i starboard, in metres.
"""

import sys
from pathlib import Path

import cv2
import numpy as np

from gaussianfusion import Ranger
from gaussianfusion.radar.extraction import find_echoes
from range_scores import NOISE, score_answers

CELL, MIDDLE, PERIOD = 488 / 1024, 1023.5, 2.515  # metres, pixels and seconds
BEAM, PULSE, CLEAR = np.radians(3), 4, 25  # radians; metres; metres to any real echo
HEIGHT, FOCAL, LAG = 3.0, 1500, 0.3  # of the camera: metres, pixels, and seconds after the turn
CAM2IMG = [[FOCAL, 0, 960], [0, FOCAL, 540], [0, 0, 1]]


def _age(bearings, turn):
    return LAG + PERIOD * (turn + 1 - bearings % (2 * np.pi) / (2 * np.pi))


def _outline(place, course, length):
    corners = np.array([-0.5 - 0.15j, -0.5 + 0.15j, 0.25 + 0.15j, 0.5, 0.25 - 0.15j])
    return place + length * corners * np.exp(1j * course)


def _pixels(places):
    return np.rint(np.column_stack([places.imag, -places.real]) / CELL + MIDDLE).astype(np.int32)


def _boats(clearance, rng):
    """One in each sector that has room: its place, course, length and velocity."""
    for sector in np.arange(8) * np.pi / 4:
        for _ in range(20):
            place = rng.uniform(60, 400) * np.exp(1j * (sector + rng.uniform(0.15, 0.6)))
            course, length = rng.uniform(0, 2 * np.pi), rng.uniform(6, 25)
            velocity = rng.choice([0, rng.uniform(1, 5)]) * np.exp(1j * course)
            columns, rows = _pixels(place - velocity * np.array([0, 5, 10])).T
            if clearance[rows, columns].min() > CLEAR:
                yield place, course, length, velocity
                break


def _paste(image, turn, place, course, length, velocity):
    hull = _outline(place - velocity * _age(np.angle(place), turn), course, length)
    wide = np.outer(hull, np.exp([-0.5j * BEAM, 0.5j * BEAM])).ravel()
    spread = np.append(wide, wide * (1 + PULSE / abs(place)))
    cv2.fillConvexPoly(image, cv2.convexHull(_pixels(spread)), 255)


def _points(echoes, turn, bearing):
    seen = echoes.ranges * np.exp(1j * (echoes.bearings - bearing))
    columns = [seen.imag, HEIGHT + 0 * seen.real, seen.real, echoes.intensities]
    columns += [_age(echoes.bearings, turn), echoes.blobs, echoes.widths, echoes.depths]
    return np.column_stack(columns)[np.abs(np.angle(seen)) < 0.3]


def score_pasted(folder, scenes):
    ranger, rng, labels, answers = Ranger(), np.random.default_rng(0), [], []
    real = [cv2.imread(str(path), 0) for path in sorted(folder.glob("images/*.png"))]
    clearance = CELL * cv2.distanceTransform(np.uint8(np.max(real, 0) == 0), cv2.DIST_L2, 3)
    for scene in range(scenes):
        boats, turns = list(_boats(clearance, rng)), []
        for turn in range(4):
            image = real[3 + scene % (len(real) - 3) - turn].copy()
            for boat in boats:
                _paste(image, turn, *boat)
            turns.append(find_echoes(image, CELL))
        for place, course, length, velocity in boats:
            bearing, height = np.angle(place), length * rng.uniform(0.25, 0.4)
            hull = _outline(abs(place), course - bearing, length)
            sides, foot = hull.imag / hull.real, HEIGHT / hull.real.min()
            box = FOCAL * np.array([sides.min(), (HEIGHT - height) / abs(place), sides.max(), foot])
            box += [960, 540, 960, 540] + rng.normal(0, NOISE, 4)
            box[2:] = np.maximum(box[2:], box[:2] + 1)
            newest, *earlier = (_points(e, turn, bearing) for turn, e in enumerate(turns))
            answers += ranger([box], newest, CAM2IMG, [0, 1, 0, HEIGHT], earlier_turns=earlier)
            moving, yaw = velocity * np.exp(-1j * bearing), course - bearing - np.pi / 2
            box_3d = [0, 0, abs(place), length, height, 0.3 * length, yaw]
            labels.append(dict(bbox_3d=box_3d, velocity=[moving.imag, moving.real]))
    return score_answers(labels, answers)


if __name__ == "__main__":
    print(*(f"{k}={v:.4g}" for k, v in score_pasted(Path(sys.argv[1]), 50).items()))
