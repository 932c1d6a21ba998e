"""Scores of `Ranger` and of the lift, from a converted folder's true boxes with noise added.

Run it as `python tests/range_scores.py DIR...`. Frames without a radar turn are left out.
"""

import sys
from pathlib import Path

import numpy as np

from gaussianfusion.datasets.annotations import box_3d, velocity
from gaussianfusion.datasets.infos import read_infos, read_radar
from gaussianfusion.datasets.label_sets import list_splits
from gaussianfusion.labelling.lift import lift
from gaussianfusion.labelling.sightings import Box2D

NOISE = 2.0  # pixels, on each edge


def noisy_boxes(frames):
    """Each frame's boxes (k, 4), by `sample_idx`."""
    rng, boxes = np.random.default_rng(0), {}
    for frame in frames:
        true = np.reshape([item["bbox"] for item in frame["cam_instances"]["CAM_FRONT"]], (-1, 4))
        noisy = true + rng.normal(0, NOISE, true.shape)
        noisy[:, 2:] = np.maximum(noisy[:, 2:], noisy[:, :2] + 1)
        boxes[frame["sample_idx"]] = noisy
    return boxes


def score(labels, boxes, velocities, deviations=None):
    """Of boxes (n, 7), velocities (n, 2) and deviations (n,), which are NaN where there is none."""
    true = np.array([label["bbox_3d"] for label in labels])
    true_velocities = np.array([label["velocity"] for label in labels], float)
    ranges, ranged = np.hypot(true[:, 0], true[:, 2]), np.isfinite(boxes[:, 0])
    misses = np.abs(np.hypot(boxes[:, 0], boxes[:, 2]) - ranges)
    turns = np.abs((boxes[:, 6] - true[:, 6] + np.pi / 2) % np.pi - np.pi / 2)
    figures = dict(
        boxes=len(true),
        right=np.mean(misses <= 0.1 * ranges),
        wrong=np.mean(misses > 0.1 * ranges),
        median=np.median(misses[ranged]),
        axis=turns[ranged].mean(),
    )
    errors = np.hypot(*(velocities - true_velocities).T)
    if (timed := np.isfinite(errors)).any():
        at_rest = np.hypot(*true_velocities[timed].T).mean()
        figures.update(timed=timed.mean(), velocity=errors[timed].mean(), answering_zero=at_rest)
    if deviations is not None:
        in_deviations = misses[ranged] / deviations[ranged]
        figures.update(held=np.mean(in_deviations <= 1.645), beyond_5=np.mean(in_deviations > 5))
    return figures


def _labels(frames):
    return [label for frame in frames for label in frame["cam_instances"]["CAM_FRONT"]]


def score_ranger(root, frames, columns):
    from gaussianfusion import Ranger
    from gaussianfusion.datasets.turn_files import camera_pose, read_turns
    from gaussianfusion.geometry.lens import Lens
    from gaussianfusion.radar.deskew import camera_points

    ranger, boxes, answers = Ranger(), noisy_boxes(frames), []
    for frame in frames:
        lens = Lens.of(frame["images"]["CAM_FRONT"])
        earlier = [camera_points(t, lens, camera_pose(frame)) for t in read_turns(root, frame)[1:]]
        radar, plane = read_radar(root, frame, len(columns)), frame.get("water_plane")
        own = boxes[frame["sample_idx"]]
        answers += ranger(own, radar, lens, plane, columns=columns, earlier_turns=earlier)
    return score_answers(_labels(frames), answers)


def score_answers(labels, answers):
    return score(
        labels,
        np.array([np.full(7, np.nan) if a.box_3d is None else a.box_3d for a in answers]),
        np.array([[np.nan] * 2 if a.velocity is None else a.velocity for a in answers]),
        np.array([answer.range_deviation for answer in answers], float),
    )


def score_lift(root, frames, columns):
    boxes = {
        index: [Box2D(tuple(box), "obstacle") for box in rows.tolist()]
        for index, rows in noisy_boxes(frames).items()
    }
    made = [a for a in lift(root, frames, columns, boxes, dict(obstacle=0)) if not a["iscrowd"]]
    # The lift gives a frame's labels in the order of their tracks.
    by_box = {(a["image_id"], *np.round(a["bbox"][:2], 6)): a for a in made}
    made = [by_box[(index, *np.round(b.bbox[:2], 6))] for index, own in boxes.items() for b in own]
    found = np.array([box_3d(a) if "location" in a else [np.nan] * 7 for a in made], float)
    return score(_labels(frames), found, np.array([velocity(a) for a in made], float))


def read_frames(root):
    """Those of the test split, or else of val, and the radar's columns."""
    infos = read_infos(root, "test" if "test" in list_splits(root) else "val")
    frames = [frame for frame in infos["data_list"] if "radar_points" in frame]
    return sorted(frames, key=lambda f: f["sample_idx"]), infos["metainfo"]["radar_columns"]


if __name__ == "__main__":
    for folder in map(Path, sys.argv[1:]):
        for scorer in (score_ranger, score_lift):
            figures = scorer(folder, *read_frames(folder))
            print(folder.name, scorer.__name__, *(f"{k}={v:.4g}" for k, v in figures.items()))
