"""Speed beside the plain baseline, as ratios within one run. Weights are random."""

import contextlib
import functools
import io
import statistics
import tempfile
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from mmengine.registry import DefaultScope
from pycocotools.cocoeval import COCOeval
from tqdm import tqdm

from gaussianfusion.converters.raw import read_raw
from gaussianfusion.engine.config import read_config
from gaussianfusion.engine.fitting import fit_to_data
from gaussianfusion.engine.runner import MaritimeRunner
from gaussianfusion.evaluation.coco_matching import to_coco
from gaussianfusion.evaluation.scoring import evaluate
from gaussianfusion.experiments import workloads
from gaussianfusion.experiments.baseline import PlainBaseline
from gaussianfusion.experiments.workloads import ECHOES, HEIGHT, WIDTH, network_inputs, random_model
from gaussianfusion.export.onnx_graph import export
from gaussianfusion.export.torch_backend import TorchBackend
from gaussianfusion.geometry import stereo_pairs
from gaussianfusion.inference.detector import Detector
from gaussianfusion.inference.radar_image import RadarImage
from gaussianfusion.inference.ranger import Ranger
from gaussianfusion.outputs.destinations import Destinations
from gaussianfusion.pipeline.publishing import RunSettings
from gaussianfusion.pipeline.running import run_recording
from gaussianfusion.radar.blob_history import KEPT_TURNS
from gaussianfusion.simulation.equipment import Settings
from gaussianfusion.simulation.writer import simulate
from gaussianfusion.tracking.tracker import Tracker

_CROWDED, _GPU_BATCH, _SCORED_FRAMES = 4096, 16, 10_000
_FRAMES_A_TURN, _TRACKED = 10, 20
_VOYAGE_SECONDS = 40
_RANGED_BOXES = 30
_Job = Callable[[], object]


class Timing(NamedTuple):
    work: str
    milliseconds: float
    against: str = ""
    baseline: float = 0.0

    def __str__(self) -> str:
        text = f"{self.work:52}{self.milliseconds:10.1f} ms"
        if self.against:
            text += f"{self.baseline / self.milliseconds:7.2f}x as fast as {self.against}"
        return text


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
    view = workloads.noise_view()
    return lambda: detector.batch([view])


@torch.no_grad()
def _frames(repeats: int, onnx: bool) -> Iterator[Timing]:
    (model, card), inputs = random_model("gfpp_dynamic"), network_inputs(ECHOES)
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
    yield Timing("Plain baseline, CPU", baseline)
    for name, value in times.items():
        yield (
            Timing(name, value) if name.startswith(" ") else Timing(name, value, "plain", baseline)
        )
    if torch.cuda.is_available():
        on_gpu, plain = network_inputs(device="cuda"), plain.cuda()
        work = dict(
            plain=lambda: plain(on_gpu), ours=_through(Detector(TorchBackend(model, card, "cuda")))
        )
        times = time_in_turns("GPU", work, 10 * repeats, 3)
        yield Timing("Plain baseline, GPU", times["plain"])
        yield Timing(
            "gfpp_dynamic, GPU, half precision, through Detector",
            times["ours"],
            "plain",
            times["plain"],
        )


def _tracks(repeats: int) -> Iterator[Timing]:
    model, card = random_model("small/gfpp_bearing", workloads.MARINE_METAINFO)
    detector, view = Detector(TorchBackend(model, card, "cpu")), workloads.harbour_view()

    def one_second() -> None:
        assert isinstance(view.radar, RadarImage)
        tracker, turn = Tracker(), replace(view.radar)  # a copy, whose echoes are found anew
        for now in np.arange(_FRAMES_A_TURN) / _FRAMES_A_TURN:
            targets = detector.batch([replace(view, radar=turn, time=now, radar_age=now)])[0]
            tracker.update(now, targets[:_TRACKED])

    frame = time_in_turns("tracks", dict(ours=one_second), repeats)["ours"] / _FRAMES_A_TURN
    yield Timing("small/gfpp_bearing, from pixels to tracks", frame, "10 Hz", 1000 / _FRAMES_A_TURN)


def _ranger(repeats: int) -> Iterator[Timing]:
    ranger, turns = Ranger(), [workloads.turn_points(age) for age in range(KEPT_TURNS)]
    boxes, view = workloads.proposals(_RANGED_BOXES).boxes[0].numpy(), workloads.noise_view()
    small = Detector(TorchBackend(*random_model("small/centernet"), "cpu"))
    work = dict(
        ranger=lambda: ranger(
            boxes, turns[0], np.array(view.cam2img), view.water_plane, earlier_turns=turns[1:]
        ),
        network=_through(small),
    )
    times = time_in_turns("ranger", work, 3 * repeats)
    name = f"Ranger, {_RANGED_BOXES} boxes and {KEPT_TURNS} turns"
    yield Timing(name, times["ranger"], "small/centernet", times["network"])


def _replay(repeats: int) -> Iterator[Timing]:
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
        voyage = Settings(
            frames=_VOYAGE_SECONDS, sequence_frames=_VOYAGE_SECONDS, sensors=("radar",)
        )
        simulate(Path(folder, "raw"), voyage)
        recording = read_raw(Path(folder, "raw/sim0000"), with_camera=False)
        out = RunSettings(Destinations(Path(folder, "tracks.jsonl")))
        with contextlib.redirect_stderr(io.StringIO()):
            whole = time_in_turns(
                "run", dict(ours=lambda: run_recording(recording, None, out)), repeats
            )
    turn = whole["ours"] / len(recording.turns)
    yield Timing("gfpp run, radar alone, one turn", turn, "real time", 1000 * voyage.radar_period)


@torch.no_grad()
def _association(repeats: int) -> Iterator[Timing]:
    inputs = network_inputs(_CROWDED)
    proposals = workloads.proposals(100)
    network = random_model("centernet")[0]
    work: dict[str, _Job] = {"network": lambda: network(inputs)}
    for config in ("centerfusion", "gaussianfusion", "cfpp", "gfpp_dynamic", "gfpp_bearing"):
        spread = [0.1 * proposals.scores] if config == "gfpp_bearing" else []
        work[config] = functools.partial(
            random_model(config)[0].bbox_head.associator, proposals, inputs["scene"], *spread
        )
    times = time_in_turns("association", work, repeats)
    frame = times.pop("network")
    for name, value in times.items():
        yield Timing(f"Association of {name}, {_CROWDED} echoes", value, "the network", frame)


def _training(repeats: int, device: str) -> Iterator[Timing]:
    on_gpu = device == "cuda"
    batch, model = _GPU_BATCH if on_gpu else 1, random_model("gfpp_dynamic")[0].train().to(device)
    inputs, plain = network_inputs(ECHOES, batch, device), PlainBaseline(model)

    def step(network: torch.nn.Module, loss: Callable[[], dict], half: bool) -> _Job:
        optimiser = torch.optim.AdamW(network.parameters(), 0.0, fused=True)

        def job() -> None:
            optimiser.zero_grad()
            with torch.autocast(device, torch.float16, half):
                total = torch.stack([value.mean() for value in loss().values()]).sum()
            total.backward()
            optimiser.step()

        return job

    work = dict(
        plain=step(plain, lambda: plain(inputs), False),
        ours=step(model, lambda: model.loss(inputs, []), on_gpu),
    )
    times = time_in_turns("training", work, repeats if on_gpu else max(1, repeats // 3))
    where = "GPU, --amp" if on_gpu else "CPU"
    yield Timing(
        f"gfpp_dynamic, training step of {batch}, {where}", times["ours"], "plain", times["plain"]
    )


def _loader(data: Path) -> Iterator[Timing]:
    """The loader is the limit if its batch takes longer than the step."""
    with tempfile.TemporaryDirectory() as folder:
        options = {
            "data_root": str(data),
            "work_dir": folder,
            "train_dataloader.batch_size": _GPU_BATCH,
        }
        with DefaultScope.overwrite_default_scope("mmdet3d"):
            loader = MaritimeRunner.build_dataloader(
                fit_to_data(read_config("gfpp_dynamic", options)).train_dataloader
            )
            # The first epoch decodes the images, once for the whole run.
            times = time_in_turns("loader", dict(epoch=lambda: deque(loader, 0)), 1)
    yield Timing(
        f"Loading a batch of {_GPU_BATCH}, {loader.num_workers} workers",
        times["epoch"] / len(loader),
    )


def _stereo(repeats: int) -> Iterator[Timing]:
    detector = Detector("stereo_classical", device="cpu")
    view = workloads.stereo_view(detector.backend.card["input_width"])
    assert view.right
    matrices = map(np.array, (view.cam2img, view.right.cam2img, view.right.right2left))
    rectified = stereo_pairs.rectify(stereo_pairs.Pair(view.image, view.right.image, *matrices))
    work = dict(
        alone=lambda: stereo_pairs.disparities(rectified), ours=lambda: detector.batch([view])
    )
    times = time_in_turns("stereo", work, 3 * repeats)
    yield Timing(
        "stereo_classical, through Detector", times["ours"], "its matching", times["alone"]
    )


def _metric() -> Iterator[Timing]:
    truth, results = workloads.scored_split(_SCORED_FRAMES)

    def alone() -> None:
        with contextlib.redirect_stdout(io.StringIO()):
            coco = COCOeval(to_coco(truth, truth["annotations"]), to_coco(truth, results), "bbox")
            coco.evaluate()
            coco.accumulate()

    times = time_in_turns("metric", dict(alone=alone, ours=lambda: evaluate(truth, results)), 1, 0)
    yield Timing(
        f"Metric with intervals, {_SCORED_FRAMES} frames",
        times["ours"],
        "pycocotools",
        times["alone"],
    )


def benchmark(parts: Sequence[str], repeats: int, data: Path | None = None) -> str:
    """`gfpp benchmark --help` lists the parts. With a converted folder the loader is timed too."""
    rows: list[Timing] = list(_loader(data)) if data else []
    if {"frames", "onnx"} & set(parts):
        rows += _frames(repeats, "onnx" in parts)
    if "tracks" in parts:
        rows += _tracks(repeats)
    if "ranger" in parts:
        rows += _ranger(repeats)
    if "run" in parts:
        rows += _replay(repeats)
    if "association" in parts:
        rows += _association(repeats)
    if "training" in parts:
        for device in ["cpu", "cuda"][: 1 + torch.cuda.is_available()]:
            rows += _training(repeats, device)
    if "stereo" in parts:
        rows += _stereo(repeats)
    if "metric" in parts:
        rows += _metric()
    header = f"{WIDTH} x {HEIGHT}, {ECHOES} echoes, float32, {torch.get_num_threads()} CPU threads"
    return "\n".join([header, *map(str, rows)])
