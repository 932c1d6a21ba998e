"""The stereo paper's metric: average precision by the distance between centres, for one class."""

from typing import Any

import numpy as np

from gaussianfusion.evaluation.box_errors import Boxes, pair_errors, size_error
from gaussianfusion.evaluation.coco_matching import match_by_distance

DISTANCES = np.array([0.5, 1, 2, 4, 10])
HALF_WIDTH, DEPTHS = 105.0, (24.0, 248.0)
"""The paper's detection volume, in metres."""
_THRESHOLD = 0.3


def raw_average_precision(hits: np.ndarray, labels: int) -> float:
    """The trapezoids under the precision-recall points of hits (d,), best score first."""
    right = np.cumsum(hits)
    precision = right / np.arange(1, len(hits) + 1)
    return float(np.diff(right) @ (precision[1:] + precision[:-1])) / 2 / labels


def _in_volume(boxes: Boxes) -> np.ndarray:
    x, z = boxes.places.T
    return (np.abs(x) <= HALF_WIDTH) & (z >= DEPTHS[0]) & (z <= DEPTHS[1])


def _mean(values: np.ndarray) -> float | None:
    return float(values.mean()) if len(values) else None


def top_view_metrics(
    labels: Boxes, found: Boxes, excused: np.ndarray, bands: dict[str, tuple[float, float]]
) -> dict[str, Any]:
    """`excused` (d,) marks detections that may match nothing. `bands` are depths in metres."""
    order = np.argsort(-found.scores, kind="stable")
    labels, found = (b._replace(categories=0 * b.categories) for b in (labels, found.rows(order)))
    tolerances = np.broadcast_to(DISTANCES[:, None], (len(DISTANCES), len(labels.frames)))
    matched = match_by_distance(labels, found, tolerances)

    def counted(wanted: np.ndarray, inside: np.ndarray) -> np.ndarray:
        """(distances, d). A detection belongs where its label lies, or else where it lies."""
        return np.where(matched >= 0, np.append(wanted, False)[matched], inside & ~excused[order])

    def precisions(wanted: np.ndarray, inside: np.ndarray) -> list[float]:
        rows = zip(matched, counted(wanted, inside)) if wanted.any() else ()
        return [raw_average_precision(row[used] >= 0, wanted.sum()) for row, used in rows]

    wanted, inside = _in_volume(labels), _in_volume(found)
    overall, table = precisions(wanted, inside), {}
    for distance, ap, row, used in zip(DISTANCES, overall, matched, counted(wanted, inside)):
        kept = used & (found.scores > _THRESHOLD)
        hits = np.flatnonzero(kept & (row >= 0))
        truth, twins = labels.rows(row[hits]), found.rows(hits)
        errors = pair_errors(truth, twins)
        table[f"{distance:g}"] = dict(
            AP=ap,
            precision=_mean(row[kept] >= 0),
            recall=len(hits) / int(wanted.sum()),
            F1=2 * len(hits) / int(wanted.sum() + kept.sum()),
            centre_error=_mean(errors["ATE"]),
            size_error=_mean(size_error(truth.boxes_3d[:, [3, 5]], twins.boxes_3d[:, [3, 5]])),
            yaw_error=_mean(errors["AOE_axis"]),
        )
    metrics: dict[str, Any] = dict(BEV_mAP=_mean(np.array(overall)))
    for name, (near, far) in bands.items():
        chosen = ((b.places[:, 1] >= near) & (b.places[:, 1] < far) for b in (labels, found))
        metrics[f"BEV_mAP_{name}"] = _mean(np.array(precisions(*chosen)))
    return dict(metrics, BEV_by_distance=table)
