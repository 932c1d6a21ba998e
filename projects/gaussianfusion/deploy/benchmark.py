"""Speed beside the plain baseline, as ratios within one run. Weights are random."""

import contextlib
import functools
import io
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from pycocotools.cocoeval import COCOeval
from tqdm import tqdm

from gaussianfusion.deploy.backends import Card
from gaussianfusion.deploy.detector import Detector
from gaussianfusion.deploy.export import export
from gaussianfusion.deploy.loading import PLAIN_METAINFO, build_model
from gaussianfusion.deploy.torch_backend import TorchBackend
from gaussianfusion.deploy.views import View
from gaussianfusion.engine.baseline import PlainBaseline
from gaussianfusion.evaluation.matching import to_coco
from gaussianfusion.evaluation.scoring import evaluate
from gaussianfusion.io.benchmark import Benchmark, make_annotation
from gaussianfusion.models.deform import DeformableConv
from gaussianfusion.models.detector import FusionDetector
from gaussianfusion.models.structures import Objects, Scene, Truth

WIDTH, HEIGHT, ECHOES, CROWDED = 1024, 544, 300, 4096
_CAM2IMG, _PLANE = np.array([[907, 0, 512], [0, 907, 272], [0, 0, 1]]), np.array([0, 1, 0, 3])
_Job = Callable[[], object]


class Row(NamedTuple):
    work: str
    milliseconds: float
    against: str = ""
    baseline: float = 0.0

    def __str__(self) -> str:
        text = f"{self.work:52}{self.milliseconds:10.1f} ms"
        if self.against:
            text += f"{self.baseline / self.milliseconds:7.1f}x as fast as {self.against}"
        return text


def random_model(config: str) -> tuple[FusionDetector, Card]:
    """Its deformable taps move by about a pixel, and all 100 peaks look for echoes."""
    torch.manual_seed(0)
    model, card = build_model(config, PLAIN_METAINFO)
    for layer in model.modules():
        if isinstance(layer, DeformableConv):
            torch.nn.init.normal_(layer.get_parameter("conv_offset.bias"))
    model.bbox_head.heatmap.reset_output(0)
    return model, card


def _view(echoes: int) -> View:
    rng = np.random.default_rng(0)
    depth = 20 * 80 ** rng.uniform(size=echoes)
    radar = np.column_stack([rng.uniform(-0.5, 0.5, echoes) * depth, np.full(echoes, 3), depth])
    return View(
        rng.integers(256, size=(HEIGHT, WIDTH, 3), dtype=np.uint8), radar, _CAM2IMG, None, _PLANE
    )


def _inputs(echoes: int, device: str = "cpu") -> dict:
    radar, *rest = (
        torch.tensor(np.array([value]), dtype=torch.float32, device=device)
        for value in (_view(echoes).radar, _CAM2IMG, _PLANE, (WIDTH, HEIGHT))
    )
    images = torch.randn(1, HEIGHT, WIDTH, 3, device=device).permute(0, 3, 1, 2)
    return dict(imgs=images, scene=Scene(radar, radar[..., 2] > 0, *rest))


def time_in_turns(
    label: str, work: dict[str, _Job], repeats: int, warm_up: int = 1
) -> dict[str, float]:
    """Median milliseconds. The jobs take turns, so that a drifting machine slows all alike."""
    times: dict[str, list[float]] = {name: [] for name in work}
    for _ in tqdm(range(warm_up + repeats), label, unit="round"):
        for name, job in work.items():
            start = time.perf_counter()
            job()
            if torch.cuda.is_available():
                torch.cuda.synchronize()
            times[name].append(1000 * (time.perf_counter() - start))
    return {name: statistics.median(values[warm_up:]) for name, values in times.items()}


def _through(detector: Detector) -> _Job:
    view = _view(ECHOES)
    return lambda: detector.batch([view])


@torch.no_grad()
def _frames(repeats: int, onnx: bool) -> Iterator[Row]:
    (model, card), inputs = random_model("gfpp_dynamic"), _inputs(ECHOES)
    plain, features = PlainBaseline(model), model.extract_feat(inputs)
    work = {
        "plain": lambda: plain(inputs),
        "gfpp_dynamic, whole forward pass": lambda: model(inputs),
        "  backbone and neck": lambda: model.extract_feat(inputs),
        "  heads and association": lambda: model.bbox_head.predict(features, inputs["scene"]),
    }
    for config in ("gfpp_dynamic", "small/gfpp_bearing"):
        pair = random_model(config)
        work[f"{config}, through Detector"] = _through(Detector(TorchBackend(*pair, "cpu")))
        if onnx:
            with tempfile.TemporaryDirectory() as folder:
                export(*pair, Path(folder, "model.onnx"))
                work[f"{config}, through ONNX Runtime"] = _through(
                    Detector(Path(folder, "model.onnx"), device="cpu")
                )
    times = time_in_turns("frames", work, repeats)
    baseline = times.pop("plain")
    yield Row("Plain baseline, CPU", baseline)
    for name, value in times.items():
        yield Row(name, value) if name.startswith(" ") else Row(name, value, "plain", baseline)
    if torch.cuda.is_available():
        on_gpu, plain = _inputs(ECHOES, "cuda"), plain.cuda()
        work = dict(
            plain=lambda: plain(on_gpu), ours=_through(Detector(TorchBackend(model, card, "cuda")))
        )
        times = time_in_turns("GPU", work, 10 * repeats, 3)
        yield Row("Plain baseline, GPU", times["plain"])
        yield Row(
            "gfpp_dynamic, GPU, half precision, through Detector",
            times["ours"],
            "plain",
            times["plain"],
        )


def _proposals(count: int) -> Objects:
    centres, ones = torch.rand(1, count, 2) * torch.tensor([WIDTH, HEIGHT]), torch.ones(1, count)
    boxes, sizes = (
        torch.cat([centres - 20, centres + 20], -1),
        ones[..., None] * torch.tensor([20, 6, 6]),
    )
    return Objects(
        ones > 0,
        (0 * ones).long(),
        ones,
        boxes,
        centres,
        20 * 80 ** torch.rand(1, count),
        sizes,
        ones,
        0 * centres,
    )


@torch.no_grad()
def _association(repeats: int) -> Iterator[Row]:
    inputs, proposals, network = _inputs(CROWDED), _proposals(100), random_model("centernet")[0]
    work: dict[str, _Job] = {"network": lambda: network(inputs)}
    for config in ("centerfusion", "gaussianfusion", "cfpp", "gfpp_dynamic", "gfpp_bearing"):
        spread = [0.1 * proposals.scores] * (config == "gfpp_bearing")
        work[config] = functools.partial(
            random_model(config)[0].bbox_head.associator, proposals, inputs["scene"], *spread
        )
    times = time_in_turns("association", work, repeats)
    frame = times.pop("network")
    for name, value in times.items():
        yield Row(f"Association of {name}, {CROWDED} echoes", value, "the network", frame)


def _training(repeats: int) -> Iterator[Row]:
    model, labels = random_model("gfpp_dynamic")[0].train(), _proposals(8)
    inputs = dict(
        _inputs(ECHOES), truth=Truth(labels, labels.valid, labels.valid, -torch.ones(1, 1, 4))
    )
    plain = PlainBaseline(model)

    def step(network: torch.nn.Module, loss: Callable[[], dict[str, torch.Tensor]]) -> _Job:
        optimiser = torch.optim.AdamW(network.parameters(), 0.0, fused=True)

        def job() -> None:
            optimiser.zero_grad()
            torch.stack([value.mean() for value in loss().values()]).sum().backward()
            optimiser.step()

        return job

    work = dict(
        plain=step(plain, lambda: plain(inputs)), ours=step(model, lambda: model.loss(inputs, []))
    )
    times = time_in_turns("training", work, max(1, repeats // 3))
    yield Row(
        "gfpp_dynamic, training step of one frame, CPU", times["ours"], "plain", times["plain"]
    )


def _metric(frames: int = 10_000) -> Iterator[Row]:
    rng, labels, results = np.random.default_rng(0), [], []
    for frame in range(frames):
        for x, y, z in rng.uniform([0, 0, 20], [900, 500, 900], (4, 3)).tolist():
            labels.append(
                make_annotation(frame, 0, [x, y, x + 40, y + 20], [0, 0, z, 9, 3, 3, 0], [0, 0])
            )
            for miss, score in rng.uniform(0, [15, 1], (5, 2)).tolist():
                results.append(
                    make_annotation(
                        frame,
                        0,
                        [x + miss, y, x + 40, y + 20],
                        [0, 0, z + miss, 9, 3, 3, 0],
                        [0, 0],
                    )
                )
                results[-1]["score"] = score
    truth = Benchmark(
        images=[{"id": n} for n in range(frames)],
        annotations=labels,
        categories=[{"id": 1, "name": "a"}],
    )

    def alone() -> None:
        with contextlib.redirect_stdout(io.StringIO()):
            coco = COCOeval(to_coco(truth, labels), to_coco(truth, results), "bbox")
            coco.evaluate()
            coco.accumulate()

    times = time_in_turns("metric", dict(alone=alone, ours=lambda: evaluate(truth, results)), 1, 0)
    yield Row(
        f"Metric with intervals, {frames} frames", times["ours"], "pycocotools", times["alone"]
    )


def benchmark(parts: Sequence[str], repeats: int) -> str:
    """`parts` are among frames, onnx, association, training and metric."""
    rows: list[Row] = []
    if {"frames", "onnx"} & set(parts):
        rows += _frames(repeats, "onnx" in parts)
    for name, part in dict(association=_association, training=_training).items():
        rows += part(repeats) if name in parts else ()
    rows += _metric() if "metric" in parts else ()
    header = f"{WIDTH} x {HEIGHT}, {ECHOES} echoes, float32, {torch.get_num_threads()} CPU threads"
    return "\n".join([header, *map(str, rows)])
