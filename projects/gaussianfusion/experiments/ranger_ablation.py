"""What each part of the ranger's associator is worth, on scenes without pictures."""

from collections.abc import Sequence

import numpy as np
import torch

from gaussianfusion.engine.ranger_batches import RangerBatch, make_batch
from gaussianfusion.engine.ranger_training import simulate_views, train_ranging
from gaussianfusion.models.ranger_network import RangerNetwork
from gaussianfusion.simulation.bare_views import BareView

VARIANTS: dict[str, dict[str, bool]] = {
    "As it is": {},
    "No competition": dict(compete=False),
    "No levelling": dict(level=False),
    "No levelling and no waterline": dict(level=False, waterline=False),
}
_TEST_SEED = 1000  # of harbours that no training sees
_TEST_VIEWS, _VIEWS_A_BATCH = 2000, 8
_TOLERANCE = 0.1  # of the depth


def _test_batches(views: Sequence[BareView]) -> list[RangerBatch]:
    rng = np.random.default_rng(_TEST_SEED)
    chosen = [views[index] for index in rng.permutation(len(views))[:_TEST_VIEWS]]
    starts = range(0, len(chosen), _VIEWS_A_BATCH)
    return [make_batch(chosen[start : start + _VIEWS_A_BATCH], rng) for start in starts]


@torch.no_grad()
def _percent_right(network: RangerNetwork, batches: Sequence[RangerBatch]) -> float:
    right = []
    for objects, scene, spreads, truth in batches:
        errors = network.associator(objects, scene, spreads).depths / truth.objects.depths - 1
        right.append(errors[truth.has_3d].abs() < _TOLERANCE)
    return 100 * torch.cat(right).float().mean().item()


def ablate(harbours: int, steps: int, seeds: int) -> str:
    """A Markdown table. There are as many harbours to test on as to train on."""
    tests = _test_batches(simulate_views(harbours, _TEST_SEED))
    views, objects = simulate_views(harbours, 0), sum(int(b.truth.has_3d.sum()) for b in tests)
    lines = [f"| Ranger | Within 10%, of {objects} objects, by seed | Mean |", "|---|---|---|"]
    for name, parts in VARIANTS.items():
        networks = (train_ranging(views, steps, seed, **parts) for seed in range(seeds))
        shares = [_percent_right(network, tests) for network in networks]
        by_seed = ", ".join(f"{share:.1f}" for share in shares)
        lines.append(f"| {name} | {by_seed} | {np.mean(shares):.1f}% |")
    return "\n".join(lines)
