"""The maritime metric. docs/metrics.md defines each value."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from gaussianfusion.datasets.annotations import Annotation, Benchmark
from gaussianfusion.datasets.schema import THESIS_PROTOCOL, Protocol
from gaussianfusion.evaluation import resampling
from gaussianfusion.evaluation.box_errors import Boxes, pair_errors
from gaussianfusion.evaluation.coco_matching import Matches, match_by_distance, match_by_overlap
from gaussianfusion.evaluation.top_view import top_view_metrics

ERRORS = ("ATE", "ASE", "AOE", "AVE")
BANDS = ("near", "mid", "far")
THRESHOLDS = np.arange(1, 100) / 100
RANGE_FRACTIONS = np.array([0.025, 0.05, 0.1, 0.2])
MIN_TOLERANCE = 1.0
WIDTH_BANDS = 16, 32, 64, 128  # pixels of the original image
_WITH_INTERVALS = ("mAP", "AP50", "AP30", "AP_distance", "NDS", "recall", *ERRORS)


def nds(values: Mapping[str, Any], protocol: Protocol = THESIS_PROTOCOL) -> np.ndarray:
    """The thesis's score from mAP and the four mean errors. One that is NaN counts as worst."""
    limits = dict(ATE=protocol["ate_limit"], ASE=1.0, AOE=np.pi, AVE=protocol["ave_limit"])
    gains = [1 - np.fmin(1, np.asarray(values[name]) / limit) for name, limit in limits.items()]
    return (4 * np.asarray(values["mAP"]) + sum(gains)) / 8


@dataclass
class Evaluation:
    """The metrics, and what the report and the sweep's intervals are made from."""

    metrics: dict[str, Any]
    draws: dict[str, np.ndarray]  # each statistic on the split, then on its resamples
    precision: np.ndarray  # (101,) at IoU 0.5
    f1: np.ndarray  # (99,) at `THRESHOLDS`
    image_ids: list[int]  # in the order that `Boxes.frames` counts
    labels: Boxes
    found: Boxes
    matches: np.ndarray  # (detections,), the label at IoU 0.5, or -1
    ignored: np.ndarray  # (detections,)
    errors: dict[str, np.ndarray]  # (labels,), NaN for a miss


def evaluate(truth: Benchmark, results: list[Annotation], resamples: int = 500) -> Evaluation:
    """Score detections against labels. With no `resamples` there are no intervals."""
    protocol = truth.get("protocol", THESIS_PROTOCOL)
    images = sorted(
        truth["images"], key=lambda i: (i.get("sequence", ""), i.get("timestamp", 0), i["id"])
    )
    frames = {image["id"]: index for index, image in enumerate(images)}
    annotations = [item for item in truth["annotations"] if not item.get("iscrowd")]
    labels, found = Boxes.of(annotations, frames), Boxes.of(results, frames)
    block_of, weights = resampling.draw_blocks(len(frames), resamples)
    blocks = block_of[labels.frames]
    # pycocotools breaks ties in score by image id.
    ids = np.array([image["id"] for image in images], int)
    order = np.lexsort((ids[found.frames], -found.scores))

    def precision(matches: Matches, counted: np.ndarray) -> np.ndarray:
        """(thresholds, rows, 101), averaged over the classes that have labels."""
        curves = []
        for category in (item["id"] for item in truth["categories"]):
            count = resampling.total(blocks[counted & (labels.categories == category)], weights)
            rows = order[found.categories[order] == category]
            curves.append(
                [
                    resampling.precision_curve(
                        hit[used] >= 0, block_of[found.frames[used]], count, weights
                    )
                    for hit, skip in zip(*matches)
                    for used in [rows[~skip[rows]]]
                ]
            )
        return resampling.mean_of_known([np.array(curve) for curve in curves])

    overlap, loose = match_by_overlap(truth, annotations, results)
    curves = precision(overlap, np.ones(len(blocks), bool))
    ranged = ~np.isnan(labels.ranges)
    # A detection of something whose place is unknown cannot be called wrong.
    excused = overlap.ignored[0] | np.isin(overlap.labels[0], np.flatnonzero(~ranged))
    draws = dict(
        mAP=curves.mean((0, 2)),
        AP50=curves[0].mean(1),
        AP30=precision(loose, np.ones(len(blocks), bool))[0].mean(1),
        AP_distance=precision(_on_the_water(labels, found, excused), ranged).mean((0, 2)),
    )

    matches = overlap.labels[0]
    hits = np.flatnonzero(matches >= 0)
    errors = {}
    for name, values in pair_errors(labels.rows(matches[hits]), found.rows(hits)).items():
        errors[name] = np.full(len(blocks), np.nan)
        errors[name][matches[hits]] = values
    recalled = np.isin(np.arange(len(blocks)), matches).astype(float)
    per_label = dict(errors, recall=recalled)
    draws.update({name: resampling.mean(v, blocks, weights) for name, v in per_label.items()})
    draws["NDS"] = nds(draws, protocol)

    band = np.where(ranged, np.digitize(labels.boxes_3d[:, 2], protocol["range_bands"]), -1)
    counts = dict(frames=len(frames), labels=len(blocks), matches=len(hits))
    for index, name in enumerate(BANDS):
        chosen = band == index
        counts[f"labels_{name}"] = int(chosen.sum())
        counts[f"matches_{name}"] = int(recalled[chosen].sum())
        for key in (*ERRORS, "recall"):
            draws[f"{key}_{name}"] = resampling.mean(
                per_label[key][chosen], blocks[chosen], weights
            )

    f1, best = _f1_sweep(found.scores, matches, overlap.ignored[0], len(blocks))
    known = errors["ATE"][~np.isnan(errors["ATE"])]
    scalars = {name: values[0] for name, values in draws.items()}
    scalars.update(best, ATE_median=np.median(known) if len(known) else np.nan)
    metrics: dict[str, Any] = {k: None if np.isnan(v) else float(v) for k, v in scalars.items()}
    metrics.update(counts)
    widths = np.array([item["bbox"][2] for item in annotations], float)
    metrics["by_width"] = _by_width(widths, loose.labels[0], found.scores >= best["F1_threshold"])
    edges = [0, *protocol["range_bands"], np.inf]
    metrics.update(top_view_metrics(labels, found, excused, dict(zip(BANDS, pairwise(edges)))))
    sources = np.array([item.get("range_source", "given") for item in annotations], str)
    metrics.update(_by_source(sources, per_label))
    if resamples:
        metrics["intervals"] = {k: resampling.interval(draws[k][1:]) for k in _WITH_INTERVALS}
    return Evaluation(
        metrics,
        draws,
        curves[0, 0],
        f1,
        list(frames),
        labels,
        found,
        matches,
        overlap.ignored[0],
        errors,
    )


def _by_width(widths: np.ndarray, matches: np.ndarray, shown: np.ndarray) -> dict[str, Any]:
    """Recall by the labels' `widths` (n,) in pixels: of all detections, and of those `shown`."""
    numbers, table = np.arange(len(widths)), {}
    found = dict(recall=np.isin(numbers, matches), recall_at_F1=np.isin(numbers, matches[shown]))
    for low, high in pairwise([0, *WIDTH_BANDS, np.inf]):
        chosen = (widths >= low) & (widths < high)
        row = {k: float(v[chosen].mean()) if chosen.any() else None for k, v in found.items()}
        name = f"{low}-{high}" if np.isfinite(high) else f"{low}+"
        table[name] = dict(labels=int(chosen.sum()), **row)
    return table


def _by_source(sources: np.ndarray, per_label: dict[str, np.ndarray]) -> dict[str, Any]:
    """Whether the truth is machine-made, and if so the errors for each way of ranging it.

    Labels that radar ranged flatter a model that picks the same echoes.
    """
    if not np.isin(sources, ("lidar", "radar", "stereo", "waterline")).any():
        return dict(machine_made_truth=False)
    table = {}
    for source in np.unique(sources).tolist():
        row: dict[str, float | None] = dict(labels=int((sources == source).sum()))
        for key in ("recall", *ERRORS):
            values = per_label[key][sources == source]
            row[key] = None if np.isnan(values).all() else float(np.nanmean(values))
        table[source] = row
    return dict(machine_made_truth=True, by_source=table)


def _on_the_water(labels: Boxes, found: Boxes, excused: np.ndarray) -> Matches:
    """Matches by distance, within each of `RANGE_FRACTIONS` of the label's range."""
    tolerances = np.maximum(RANGE_FRACTIONS[:, None] * labels.ranges, MIN_TOLERANCE)
    matched = match_by_distance(labels, found, tolerances)
    return Matches(matched, (matched < 0) & excused)


def _f1_sweep(
    scores: np.ndarray, matches: np.ndarray, ignored: np.ndarray, labels: int
) -> tuple[np.ndarray, dict[str, float]]:
    """F1 at each of `THRESHOLDS`, and the values at the best one."""

    def reaching(chosen: np.ndarray) -> np.ndarray:
        return chosen.sum() - np.searchsorted(np.sort(scores[chosen]), THRESHOLDS)

    right, kept = reaching(matches >= 0), reaching(~ignored)
    f1 = 2 * right / np.maximum(kept + labels, 1)
    best = f1.argmax()
    return f1, dict(
        F1=f1[best] if labels else np.nan,
        F1_threshold=THRESHOLDS[best] if f1[best] else np.nan,
        F1_precision=right[best] / kept[best] if kept[best] else np.nan,
        F1_recall=right[best] / labels if labels else np.nan,
    )
