"""Views without pictures as training batches, with the errors that detectors make."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from gaussianfusion.geometry.camera import project
from gaussianfusion.inference.ranger_inputs import (
    GUESS_SPREADS,
    UNKNOWN_HEIGHT,
    UNKNOWN_SPREAD,
)
from gaussianfusion.models.preprocessor import pad_rows
from gaussianfusion.models.ranger_network import guessed_objects
from gaussianfusion.models.structures import Objects, Scene, Truth
from gaussianfusion.radar.blob_history import BLOB_COLUMNS, KEPT_TURNS
from gaussianfusion.simulation.bare_views import BareView, log_uniform

_OBJECTS_A_BATCH, _MOST_OBJECTS = 40, 12
_MISSED_SHARE, _FALSE_BOXES = 0.1, 0.25  # of the true boxes, and for each view
_PIXEL_NOISE, _SIZE_NOISE = 3.0, 0.07  # at most, of an edge: in pixels, and in sizes of its box
# The shares of the views that have no guess of depth, and that have only that. The rest have a
# whole 3D box, as a monocular detector gives it.
_UNGUESSED_SHARE, _DEPTH_ONLY_SHARE = 0.55, 0.2
_TURN_SHARES = 0.08, 0.2, 0.2, 0.52  # of the views that keep one, two, three and four turns
# Of a ranged depth: the deviations in lengths of the hull and as a share, and the share gone wrong.
_HULL_NOISE, _DEPTH_NOISE, _WRONG_SHARE = 0.06, 0.003, 0.02


class RangerBatch(NamedTuple):
    objects: Objects
    scene: Scene
    spreads: Tensor  # (B, K), of the guessed log depths
    truth: Truth


def _detected(
    view: BareView, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A detector's boxes (k, 4), the view's row (k,) of each, and which (k,) are not false."""
    order = rng.permutation(len(view.boxes))[:_MOST_OBJECTS]
    found = order[(rng.uniform(size=len(order)) > _MISSED_SHARE) | (np.arange(len(order)) == 0)]
    rows = np.append(found, rng.choice(found, rng.poisson(_FALSE_BOXES)))
    boxes, real = view.boxes[rows].astype(float), np.arange(len(rows)) < len(found)
    boxes[~real, ::2] += rng.normal(0, view.image_size[0] / 4, ((~real).sum(), 1))
    sizes = np.tile(boxes[:, 2:] - boxes[:, :2], 2)
    # A few boxes are far worse than the rest, as those of half-hidden objects are.
    roughness = rng.lognormal(0, 0.6, (len(rows), 1)) * _SIZE_NOISE * rng.uniform() ** 2
    noise = np.hypot(np.minimum(_PIXEL_NOISE * rng.uniform(), sizes / 5), roughness * sizes)
    boxes = (boxes + noise * rng.normal(size=boxes.shape)).clip(0, np.tile(view.image_size, 2))
    boxes[:, 2:] = np.maximum(boxes[:, 2:], boxes[:, :2] + 2)
    return boxes, rows, real


def _example(view: BareView, rng: np.random.Generator) -> dict[str, np.ndarray]:
    boxes, rows, real = _detected(view, rng)
    boxes_3d, count, kind = view.boxes_3d[rows], len(boxes), rng.uniform()
    spread = log_uniform(rng, *GUESS_SPREADS)
    # The errors have long tails, and a detector may misjudge their size.
    errors = spread * rng.lognormal(0, 0.25) * rng.standard_t(5, count).clip(-5, 5)
    depths = boxes_3d[:, 2] * np.exp(errors)
    if kind < _UNGUESSED_SHARE:
        depths = UNKNOWN_HEIGHT * view.cam2img[1, 1] / (boxes[:, 3] - boxes[:, 1])
        spread = UNKNOWN_SPREAD
    alphas = boxes_3d[:, 6] - np.arctan2(boxes_3d[:, 0], boxes_3d[:, 2])
    size_errors = errors[:, None] * rng.uniform() + rng.normal(0, 0.12, (count, 3))
    return dict(
        boxes=boxes,
        scores=np.where(real, rng.uniform(0.25, 1, count), rng.uniform(0.1, 0.6, count)),
        real=real,
        depths=depths,
        spreads=np.full(count, spread),
        has_shape=np.full(count, kind > _UNGUESSED_SHARE + _DEPTH_ONLY_SHARE),
        sizes=boxes_3d[:, 3:6] * np.exp(size_errors),
        alphas=alphas + rng.standard_t(2, count) * rng.uniform(0.1, 1),
        true_depths=boxes_3d[:, 2],
        true_sizes=boxes_3d[:, 3:6],
        true_alphas=alphas,
        true_velocities=view.velocities[rows],
        true_centres=project(boxes_3d[:, :3], view.cam2img),
    )


def _some_turns(blobs: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A recording's first pictures have fewer turns before them."""
    if not len(blobs):
        return blobs
    return blobs[blobs[:, BLOB_COLUMNS.index("turn")] <= rng.choice(KEPT_TURNS, p=_TURN_SHARES)]


def _padded(arrays: Sequence[np.ndarray], fill: float = 0) -> Tensor:
    return pad_rows([torch.tensor(array, dtype=torch.float32) for array in arrays], fill)


def make_batch(views: Sequence[BareView], rng: np.random.Generator) -> RangerBatch:
    examples = [_example(view, rng) for view in views]
    scene = Scene(
        _padded([view.radar for view in views]),
        _padded([np.ones(len(view.radar)) for view in views]) > 0,
        _padded([view.cam2img for view in views]),
        _padded([view.water_plane for view in views]),
        _padded([view.image_size for view in views]),
        _padded([_some_turns(view.blobs, rng) for view in views]),
    )

    def field(name: str, fill: float = 0) -> Tensor:
        return _padded([example[name] for example in examples], fill)

    objects = guessed_objects(field("boxes"), field("scores"), field("depths", 1), scene)
    has_shape, real = field("has_shape") > 0, field("real") > 0
    objects = objects._replace(
        sizes=torch.where(has_shape[..., None], field("sizes", 1), objects.sizes),
        alphas=field("alphas") * has_shape,
    )
    labels = objects._replace(
        scores=real.float(),
        depths=field("true_depths", 1),
        sizes=field("true_sizes", 1),
        alphas=field("true_alphas"),
        centres=field("true_centres"),
        velocities=field("true_velocities"),
    )
    truth = Truth(labels, real, real, labels.boxes[:, :0])
    return RangerBatch(objects, scene, field("spreads", 1), truth)


def batches(views: Sequence[BareView], rng: np.random.Generator) -> Iterator[RangerBatch]:
    """Without end. A batch's views have about as many boxes each, so that little is padding."""
    counts = np.minimum([len(view.boxes) for view in views], _MOST_OBJECTS)
    while True:
        order = np.argsort(counts + 2 * rng.uniform(size=len(views)))
        numbers = counts[order].cumsum() // _OBJECTS_A_BATCH
        groups = np.split(order, np.flatnonzero(np.diff(numbers)) + 1)
        for index in rng.permutation(len(groups)):
            yield make_batch([views[row] for row in groups[index]], rng)


def as_ranged(batch: RangerBatch) -> Objects:
    """A batch's objects, with the errors in depth that are left after ranging."""
    labels = batch.truth.objects
    noise = torch.randn(3, *labels.depths.shape)
    metres = _HULL_NOISE * labels.sizes[..., 0] + _DEPTH_NOISE * labels.depths
    depths = labels.depths + metres * noise[0] * (noise[1] / 2).exp()
    wrong = torch.rand_like(depths) < _WRONG_SHARE
    depths = torch.where(wrong, depths * (noise[2] / 4).exp(), depths)
    return batch.objects._replace(depths=depths.clamp(min=1))
