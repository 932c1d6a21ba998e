"""Which detection belongs to which label: by 2D overlap, or by distance on the water."""

import contextlib
import io
from typing import NamedTuple

import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from gaussianfusion.datasets.annotations import Annotation, Benchmark
from gaussianfusion.evaluation.box_errors import Boxes

LOOSE_IOU = 0.3
"""A box of a few pixels falls below an IoU of 0.5 when it is one pixel off."""


class Matches(NamedTuple):
    """The fate of d detections under each of t thresholds."""

    labels: np.ndarray  # (t, d), the index of the matched label, or -1
    ignored: np.ndarray  # (t, d), neither right nor wrong


def to_coco(truth: Benchmark, annotations: list[Annotation]) -> COCO:
    coco = COCO()
    entries = [
        dict(
            id=number,  # pycocotools reads id 0 as "no match"
            image_id=item["image_id"],
            category_id=item["category_id"],
            bbox=list(item["bbox"]),
            area=item["bbox"][2] * item["bbox"][3],
            iscrowd=item.get("iscrowd", 0),
            score=item.get("score", 1.0),
        )
        for number, item in enumerate(annotations, 1)
    ]
    coco.dataset = dict(images=truth["images"], categories=truth["categories"], annotations=entries)
    coco.createIndex()
    return coco


def match_by_overlap(
    truth: Benchmark, labels: list[Annotation], results: list[Annotation]
) -> tuple[Matches, Matches]:
    """COCO's matching at IoU 0.50, 0.55, ... 0.95, and at `LOOSE_IOU`.

    It takes each image's 100 best of a class. `labels` are the annotations of `truth` that are not
    ignore regions, which serve every class.
    """
    regions: list[Annotation] = [
        {**region, "category_id": category["id"]}
        for region in truth["annotations"]
        if region.get("iscrowd")
        for category in truth["categories"]
    ]
    with contextlib.redirect_stdout(io.StringIO()):
        coco = COCOeval(to_coco(truth, labels + regions), to_coco(truth, results), "bbox")
        coco.params.areaRng, coco.params.areaRngLbl = [[0, np.inf]], ["all"]
        coco.params.iouThrs = np.append(coco.params.iouThrs, LOOSE_IOU)
        coco.evaluate()
    shape = len(coco.params.iouThrs), len(results)
    matched, ignored = np.full(shape, -1), np.ones(shape, bool)
    for image in filter(None, coco.evalImgs):
        index = np.array(image["dtIds"], int) - 1
        matched[:, index], ignored[:, index] = image["dtMatches"] - 1, image["dtIgnore"]
    matched = np.where(ignored, -1, matched)
    return Matches(matched[:-1], ignored[:-1]), Matches(matched[-1:], ignored[-1:])


def _groups(boxes: Boxes) -> dict[tuple, np.ndarray]:
    """Row indices by (frame, category), best score first."""
    order = np.lexsort((-boxes.scores, boxes.categories, boxes.frames))
    keys = np.column_stack([boxes.frames, boxes.categories])[order]
    starts = np.flatnonzero(np.diff(keys, axis=0, prepend=-1).any(1))
    return dict(zip(map(tuple, keys[starts].tolist()), np.split(order, starts[1:])))


def match_by_distance(truth: Boxes, found: Boxes, tolerances: np.ndarray) -> np.ndarray:
    """By falling score, each detection takes the nearest free label within its tolerance.

    `tolerances` is (t, labels) in metres. Returns label indices (t, detections), -1 for none.
    """
    matched = np.full((len(tolerances), len(found.frames)), -1)
    places, found_places, detections = truth.places, found.places, _groups(found)
    for key, labels in _groups(truth).items():
        rows = detections.get(key, labels[:0])
        distances = np.linalg.norm(found_places[rows, None] - places[labels], axis=-1)
        level, row, column = np.nonzero(distances < tolerances[:, None, labels])
        order = np.lexsort((distances[row, column], row))
        taken = set()
        for t, d, g in zip(*(a[order].tolist() for a in (level, rows[row], labels[column]))):
            if matched[t, d] < 0 and (t, g) not in taken:
                matched[t, d] = g
                taken.add((t, g))
    return matched
