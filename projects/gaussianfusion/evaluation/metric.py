"""The maritime metric as mmengine calls it."""

import math
from collections.abc import Sequence
from pathlib import Path

from mmdet3d.registry import METRICS
from mmengine.evaluator import BaseMetric

from gaussianfusion.data.samples import detections
from gaussianfusion.datasets.annotations import Annotation, make_annotation, to_benchmark
from gaussianfusion.datasets.infos import read_infos
from gaussianfusion.evaluation.nuscenes_submission import submit
from gaussianfusion.evaluation.report import write_pictures, write_report
from gaussianfusion.evaluation.scoring import evaluate
from gaussianfusion.files import write_json
from gaussianfusion.geometry.lens import Lens
from gaussianfusion.inference.detections import range_sources, to_original

_LOGGED = (
    "mAP",
    "AP50",
    "AP30",
    "AP_distance",
    "BEV_mAP",
    "recall",
    "ATE",
    "ASE",
    "AOE",
    "AVE",
    "NDS",
    "F1_threshold",
)


def to_results(sample: dict) -> list[Annotation]:
    """A predicted sample's detections in the form of results.json."""
    found = detections(sample)
    if sample.get("boxes_in_input_pixels"):
        found = to_original(
            found, Lens.of(sample["camera"]), sample["cam2img"], sample["img_shape"]
        )
    rows, results = {name: value.tolist() for name, value in found.items()}, []
    for index, source in enumerate(range_sources(found)):
        fields = (rows[name][index] for name in ("labels", "boxes", "boxes_3d", "velocities"))
        entry = make_annotation(sample["sample_idx"], *fields)
        entry["score"], entry["range_source"] = rows["scores"][index], source
        if "frustums" in rows:
            entry["frustum"] = rows["frustums"][index]
        if "range_deviations" in rows:
            entry["range_deviation"] = rows["range_deviations"][index]
        results.append(entry)
    return results


@METRICS.register_module()
class MaritimeMetric(BaseMetric):
    """Scores one split of a converted folder. `MaritimeRunner` fills in the arguments.

    Args:
        out_dir: Gets metrics.json, results.json, truth.json and report.html.
        show_dir: Gets a picture of each frame.
    """

    default_prefix = ""

    def __init__(
        self, data_root: str, split: str, out_dir: str | None = None, show_dir: str | None = None
    ) -> None:
        super().__init__()
        self.root, self.split = Path(data_root), split
        self.out_dir, self.show_dir = out_dir, show_dir

    def process(self, data_batch: object, data_samples: Sequence[dict]) -> None:
        # One entry for each frame, even an empty one: gathering trims to the dataset's length.
        self.results.extend((sample["sample_idx"], to_results(sample)) for sample in data_samples)

    def compute_metrics(self, results: list[tuple[int, list[Annotation]]]) -> dict[str, float]:
        infos, tested = read_infos(self.root, self.split), dict(results)
        infos["data_list"] = [f for f in infos["data_list"] if f["sample_idx"] in tested]
        truth = to_benchmark(infos["metainfo"], infos["data_list"])
        found = [entry for entries in tested.values() for entry in entries]
        evaluation = evaluate(truth, found) if self.out_dir else evaluate(truth, found, 0)
        if self.out_dir:
            out = Path(self.out_dir)
            write_json(out / "results.json", found)
            write_json(out / "truth.json", truth)
            if "nuscenes" in infos["metainfo"]:
                evaluation.metrics["nuscenes"] = submit(self.root, self.split, infos, found, out)
            write_json(out / "metrics.json", evaluation.metrics, indent=2)
            write_report(out / "report.html", self.root, self.split, infos, found, evaluation)
        if self.show_dir:
            write_pictures(Path(self.show_dir), self.root, infos, found, evaluation)
        values = evaluation.metrics
        return {name: math.nan if values[name] is None else values[name] for name in _LOGGED}
