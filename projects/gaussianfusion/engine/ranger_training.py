"""Training the ranger, on simulated scenes without pictures."""

import functools
import math
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor, nn
from tqdm import tqdm

from gaussianfusion.engine.ranger_batches import RangerBatch, as_ranged, batches
from gaussianfusion.models.motion_head import MotionHead, motion_losses
from gaussianfusion.models.ranger_network import RangerNetwork
from gaussianfusion.parallel import map_on_all_cores
from gaussianfusion.radar.blob_history import KEPT_TURNS
from gaussianfusion.simulation.bare_harbours import harbour_views
from gaussianfusion.simulation.bare_roads import road_view
from gaussianfusion.simulation.bare_views import BareView

_ROADS_A_HARBOUR = 35
_PEAK_RATE, _WEIGHT_DECAY, _WARM_UP_SHARE = 5e-3, 0.01, 0.05
_MAX_GRADIENT = 2.0
_MOTION_STEPS_SHARE = 0.5
_SHOWN_STEPS = 200  # over which the loss is averaged


def _scenes(earlier_turns: int, seeds: tuple[int, ...]) -> list[BareView]:
    rng = np.random.default_rng(seeds)
    views = harbour_views(rng, earlier_turns)
    if not earlier_turns:
        views += [road_view(rng) for _ in range(_ROADS_A_HARBOUR)]
    return [view for view in views if len(view.boxes)]


def simulate_views(harbours: int, seed: int, earlier_turns: int = 0) -> list[BareView]:
    seeds = [(seed, number, earlier_turns) for number in range(harbours)]
    make = functools.partial(_scenes, earlier_turns)
    return [view for views in map_on_all_cores(make, seeds, harbours, "harbours") for view in views]


def _fit(
    part: nn.Module,
    losses_of: Callable[[RangerBatch], dict[str, Tensor]],
    views: Sequence[BareView],
    steps: int,
    seed: int,
) -> None:
    """Progress shows the first of the losses."""
    optimizer = torch.optim.AdamW(part.parameters(), weight_decay=_WEIGHT_DECAY, foreach=True)
    # The scheduler divides by zero if its warm-up is exactly one step long.
    warm_up = min(max(_WARM_UP_SHARE, 1.5 / steps), 0.75)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, _PEAK_RATE, steps, pct_start=warm_up, anneal_strategy="linear"
    )
    progress, recent = tqdm(range(steps), "steps"), []
    part.train()
    for _, batch in zip(progress, batches(views, np.random.default_rng(seed))):
        losses = list(losses_of(batch).values())
        optimizer.zero_grad()
        torch.stack(losses).sum().backward()
        torch.nn.utils.clip_grad_norm_(part.parameters(), _MAX_GRADIENT, foreach=True)
        optimizer.step()
        schedule.step()
        recent.append(losses[0].item())
        if len(recent) == _SHOWN_STEPS:
            progress.set_postfix(loss=np.mean(recent))
            recent.clear()
    part.eval()


def train_ranging(views: Sequence[BareView], steps: int, seed: int, **parts: bool) -> RangerNetwork:
    """All but the motion head. `parts` switches those of the associator."""
    torch.manual_seed(seed)
    network = RangerNetwork(**parts)
    _fit(network, lambda batch: network.losses(*batch), views, steps, seed)
    return network


def train_motion(views: Sequence[BareView], steps: int, seed: int) -> MotionHead:
    """The views need `blobs`."""
    torch.manual_seed(seed)
    head = MotionHead()

    def losses(batch: RangerBatch) -> dict[str, Tensor]:
        return motion_losses(head(as_ranged(batch), batch.scene), batch.truth)

    _fit(head, losses, views, steps, seed)
    return head


def train_ranger(harbours: int, steps: int, seed: int) -> RangerNetwork:
    """Ranging learns from single turns, which are four times as cheap as those of motion."""
    network = train_ranging(simulate_views(harbours, seed), steps, seed)
    views = simulate_views(harbours, seed, KEPT_TURNS - 1)
    network.motion = train_motion(views, math.ceil(_MOTION_STEPS_SHARE * steps), seed)
    return network
