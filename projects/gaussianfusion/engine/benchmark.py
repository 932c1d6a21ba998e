"""Speed beside the plain baseline, as ratios within one run."""

import statistics
import time
from collections.abc import Callable

import torch
from mmdet3d.registry import MODELS
from mmengine.registry import init_default_scope
from tqdm import tqdm

from gaussianfusion.engine.baseline import PlainBaseline
from gaussianfusion.engine.config import read_config
from gaussianfusion.io.schema import POHANG_RADAR_RANGE, make_metainfo
from gaussianfusion.models.deform import DeformableConv
from gaussianfusion.models.detector import FusionDetector
from gaussianfusion.models.structures import Scene

WIDTH, HEIGHT, FOCAL, ECHOES = 1024, 544, 907.0, 300


def random_model(config: str) -> FusionDetector:
    """A model with random weights, whose deformable taps move by about a pixel as trained
    ones do.
    """
    init_default_scope("mmdet3d")
    torch.manual_seed(0)
    metainfo = make_metainfo("benchmark", ["obstacle"], ["x", "y", "z"], POHANG_RADAR_RANGE)
    model = MODELS.build(dict(read_config(config).model, metainfo=metainfo))
    for layer in model.modules():
        if isinstance(layer, DeformableConv):
            torch.nn.init.normal_(layer.get_parameter("conv_offset.bias"))
    # Every peak then scores enough to look for echoes.
    model.bbox_head.heatmap.reset_output(0)
    return model.eval()


def random_inputs(echoes: int) -> dict:
    depth = 20 * 80 ** torch.rand(1, echoes)
    radar = torch.stack(
        [(torch.rand(1, echoes) - 0.5) * depth, torch.full_like(depth, 3), depth], -1
    )
    scene = Scene(
        radar,
        torch.ones(1, echoes, dtype=torch.bool),
        torch.tensor([[[FOCAL, 0, WIDTH / 2], [0, FOCAL, HEIGHT / 2], [0, 0, 1]]]),
        torch.tensor([[0.0, 1, 0, 3]]),
        torch.tensor([[WIDTH, HEIGHT]]).float(),
    )
    return dict(imgs=torch.randn(1, HEIGHT, WIDTH, 3).permute(0, 3, 1, 2), scene=scene)


def time_in_turns(work: dict[str, Callable[[], object]], repeats: int) -> dict[str, float]:
    """Median milliseconds. The jobs take turns, so that a drifting machine slows all alike."""
    times: dict[str, list[float]] = {name: [] for name in work}
    for _ in tqdm(range(1 + repeats), "timing", unit="round"):
        for name, job in work.items():
            start = time.perf_counter()
            job()
            times[name].append(1000 * (time.perf_counter() - start))
    return {name: statistics.median(values[1:]) for name, values in times.items()}


@torch.no_grad()
def benchmark(config: str, repeats: int) -> str:
    model, inputs = random_model(config), random_inputs(ECHOES)
    plain, features = PlainBaseline(model), model.extract_feat(inputs)
    times = time_in_turns(
        {
            "plain baseline": lambda: plain(inputs),
            "whole forward pass": lambda: model(inputs),
            "  backbone and neck": lambda: model.extract_feat(inputs),
            "  heads and association": lambda: model.bbox_head.predict(features, inputs["scene"]),
        },
        repeats,
    )
    return "\n".join(
        [
            f"{config}, {WIDTH} x {HEIGHT}, {ECHOES} echoes, {torch.get_num_threads()} CPU threads",
            *(f"{name:26}{value:9.1f} ms" for name, value in times.items()),
            f"speed-up {times['plain baseline'] / times['whole forward pass']:.1f}x",
        ]
    )
