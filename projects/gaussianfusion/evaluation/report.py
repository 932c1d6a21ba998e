"""What report.html says about one evaluation."""

from pathlib import Path

import numpy as np
from tqdm import tqdm

from gaussianfusion.datasets.annotations import Annotation, by_image
from gaussianfusion.datasets.results import DEFAULT_THRESHOLD
from gaussianfusion.datasets.schema import CAMERA, Infos
from gaussianfusion.evaluation.resampling import RECALLS
from gaussianfusion.evaluation.scoring import BANDS, ERRORS, THRESHOLDS, Evaluation
from gaussianfusion.sensors.images import write_image
from gaussianfusion.visualization import page, plots
from gaussianfusion.visualization.overlay import LEGEND, draw_frame, picture_name

MAX_FRAMES = 24
_TERMINAL_ROWS = "AP50", "recall", "ATE", "ASE", "AOE", "AVE", "NDS"
_ROWS = {
    "mAP": "2D average precision, IoU 0.50 to 0.95",
    "AP50": "2D average precision, IoU 0.50",
    "AP30": "2D average precision, IoU 0.30, which is fairer to small boxes",
    "AP_distance": "Average precision by distance on the water",
    "BEV_mAP": "The stereo paper's: by distances of 0.5 to 10 m, from 24 to 248 m ahead",
    "NDS": "The thesis's score",
    "recall": "Labels found, at any score",
    "ATE": "Position error, m",
    "ATE_median": "Median position error, m",
    "range_error": "Range error, m",
    "range_coverage": "How often the stated 90% range interval holds the truth",
    "bearing_error_deg": "Bearing error, degrees",
    "ASE": "Size error, 1 - IoU",
    "AOE": "Yaw error, rad",
    "AVE": "Velocity error, m/s",
    "F1": "Best F1",
    "F1_threshold": "The score that gives it",
}


def metrics_table(metrics: dict) -> str:
    """The main figures as lines for a terminal, with a column for each range band."""
    names = [name for name in _TERMINAL_ROWS if name in metrics]
    if not names:
        return "\n".join(f"{name:<12}{page.cell_text(value)}" for name, value in metrics.items())
    rows = [["", "all", *BANDS, ""]]
    for name in names:
        bands = [page.cell_text(metrics.get(f"{name}_{band}", "")) for band in BANDS]
        rows.append([name, page.cell_text(metrics[name]), *bands, _ROWS[name]])
    lines = [
        f"{name:<8}{''.join(f'{cell:>8}' for cell in cells)}   {meaning}".rstrip()
        for name, *cells, meaning in rows
    ]
    return "\n".join(lines)


def _threshold(evaluation: Evaluation) -> float:
    return evaluation.metrics["F1_threshold"] or DEFAULT_THRESHOLD


def _shown(results: list[Annotation], evaluation: Evaluation) -> dict[int, list[Annotation]]:
    return by_image([entry for entry in results if entry["score"] >= _threshold(evaluation)])


def frame_faults(evaluation: Evaluation) -> np.ndarray:
    """Misses, false alarms and summed relative position error (frames, 3) at the best F1."""
    e = evaluation
    kept = (e.found.scores >= _threshold(e)) & ~e.ignored
    found = np.isin(np.arange(len(e.labels.frames)), e.matches[kept])
    error = np.minimum(np.nan_to_num(e.errors["ATE_relative"]), 1) * found
    tallies = (e.labels, ~found), (e.found, kept & (e.matches < 0)), (e.labels, error)
    return np.column_stack([np.bincount(b.frames, v, len(e.image_ids)) for b, v in tallies])


def write_report(
    path: Path,
    root: Path,
    split: str,
    infos: Infos,
    results: list[Annotation],
    evaluation: Evaluation,
) -> None:
    metainfo, metrics = infos["metainfo"], evaluation.metrics
    frames = {frame["sample_idx"]: frame for frame in infos["data_list"]}
    shown, faults = _shown(results, evaluation), frame_faults(evaluation)
    pictures = []
    for index in np.argsort(-faults.sum(1), kind="stable")[:MAX_FRAMES]:
        frame = frames[evaluation.image_ids[index]]
        caption = (
            f"{frame['sequence']}, {Path(frame['images'][CAMERA]['img_path']).name}: "
            f"{faults[index, 0]:.0f} missed, {faults[index, 1]:.0f} false"
        )
        drawn = draw_frame(root, metainfo, frame, shown.get(frame["sample_idx"], []))
        pictures.append(page.picture(drawn, caption))

    near, far = metainfo["protocol"]["range_bands"]
    overall = [
        [name, metrics[name], metrics["intervals"].get(name), meaning]
        for name, meaning in _ROWS.items()
    ]
    keys = ("labels", "matches", "recall", *ERRORS, "BEV_mAP")
    names = f"under {near:g} m", f"{near:g} to {far:g} m", f"from {far:g} m"
    bands = [
        [name, *(metrics[f"{key}_{band}"] for key in keys)] for band, name in zip(BANDS, names)
    ]
    by_width = [[name, *row.values()] for name, row in metrics["by_width"].items()]
    charts = [
        plots.curve(RECALLS, evaluation.precision, "Recall", "Precision at IoU 0.5"),
        plots.curve(THRESHOLDS, evaluation.f1, "Score threshold", "F1"),
        plots.error_against_range(evaluation.labels.ranges, evaluation.errors["ATE"]),
    ]
    page.write_page(
        path,
        f"{metainfo['dataset']}, {split}",
        f"{'Simulated' if metainfo['simulated'] else 'Real'} data: {metrics['frames']} frames, "
        f"{metrics['labels']} labels. Classes: {', '.join(metainfo['categories'])}.",
        [
            page.Section(
                "Metrics", table=[["Metric", "Value", "95% interval", "Meaning"], *overall]
            ),
            page.Section("By depth", table=[["Band", *keys], *bands]),
            page.Section(
                "By the box's width",
                "Labels found at IoU 0.3: at any score, and at the threshold of the best F1.",
                [["Pixels", "labels", "recall", "recall_at_F1"], *by_width],
            ),
            *_source_sections(metrics),
            page.Section("Curves", charts=[page.chart(figure) for figure in charts]),
            page.Section(
                "Frames, worst first",
                f"Detections scoring {_threshold(evaluation):.2f} or more. {LEGEND}",
                pictures=pictures,
            ),
        ],
    )


def _source_sections(metrics: dict) -> list[page.Section]:
    if not metrics["machine_made_truth"]:
        return []
    rows = [[source, *row.values()] for source, row in metrics["by_source"].items()]
    text = "The truth is machine-made. Labels that radar ranged flatter a model that picks echoes."
    return [page.Section("By label source", text, [["Source", "labels", "recall", *ERRORS], *rows])]


def write_pictures(
    folder: Path, root: Path, infos: Infos, results: list[Annotation], evaluation: Evaluation
) -> None:
    """One picture for each frame."""
    shown = _shown(results, evaluation)
    for frame in tqdm(infos["data_list"], "pictures", unit="frame"):
        drawn = draw_frame(root, infos["metainfo"], frame, shown.get(frame["sample_idx"], []))
        write_image(folder / picture_name(frame), drawn)
