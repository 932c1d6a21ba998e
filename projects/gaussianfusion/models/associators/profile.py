"""What the radar shows along an object's bearing, as a profile over range.

The profile has bins of log depth about the camera's estimate. Binning makes a shore of a
thousand echoes and a buoy of one cost the same, and lets a small convolution see what lies just
before and behind each echo.
"""

import math
from collections.abc import Iterable
from typing import NamedTuple

import torch
from torch import Tensor

from gaussianfusion.models.associators import blob_fit
from gaussianfusion.models.associators.competition import PairwiseOverlap
from gaussianfusion.models.structures import MAX_CANDIDATES, Objects, Scene, take

BINS, STEP = 112, 0.025
"""In log depth. So many bins span from a quarter to four times the camera's estimate."""
ZONES = 5
"""The left flank, three thirds of the box, and the right flank. Land fills the flanks too."""
_FLANK = math.radians(2.5)  # a beam's spread and a calibration's error
_DRIFT = 8.0  # metres that a crossing boat has moved since a scanning radar saw it
_MAX_MOVE = 0.22  # in x/z, however fast a boat is
_DIP_NOISE = math.radians(0.5)
_ECHO_FEATURES, _RANGE_FEATURES = 8, 12  # of a bin, before and after those of the radar's columns
_FEATURES = dict(intensity=2, blob=3)  # of a radar column, where more than its mean is used


class Profile(NamedTuple):
    filled: Tensor  # (B, K, BINS), whether a bin has an echo
    depths: Tensor  # (B, K, BINS), its nearest echo's, or its own middle
    features: Tensor  # (B, K, BINS, F)


def further_features_start(columns: Iterable[str]) -> int:
    """The index of the first feature of a radar column that follows these."""
    return ZONES + _ECHO_FEATURES + sum(_FEATURES.get(name, 1) for name in columns)


def feature_count(columns: Iterable[str]) -> int:
    return further_features_start(columns) + _RANGE_FEATURES


def waterline_dip(objects: Objects, scene: Scene) -> Tensor:
    """The camera's height over the depth (B, K) at which each box's foot meets the water."""
    foot = scene.slopes(torch.stack([objects.box_centres[..., 0], objects.boxes[..., 3]], -1))
    return (foot * scene.water_plane[:, None, :2]).sum(-1) + scene.water_plane[:, None, 2]


def _compressed(values: Tensor) -> Tensor:
    """Unchanged from -1 to 1, and logarithmic beyond."""
    return values.clamp(-1, 1) + values.sign() * values.abs().clamp(min=1).log()


def _candidates(bins: Tensor, depths: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """The indices and bins (B, K, n) of as many of the echoes (B, K, N) as there is room for.

    The fullest bins give way first, so that a shore cannot crowd out the boat before it. One spare
    bin, number `count`, holds the echoes that lie elsewhere and the padding.
    """
    real = (bins < count).float()
    crowds = real.new_zeros(*bins.shape[:2], count + 1).scatter_add(2, bins, real).gather(2, bins)
    scrambled = depths[:, None] * 97.3  # as good as random, and the same on every run
    cost = torch.where(bins < count, crowds * (scrambled - scrambled.floor() + 0.01), torch.inf)
    index = cost.topk(min(MAX_CANDIDATES, bins.shape[2]), largest=False, sorted=False).indices
    return index, bins.gather(2, index)


def range_profile(
    objects: Objects,
    overlap: PairwiseOverlap,
    scene: Scene,
    columns: dict[str, int],
    count: int = BINS,
    top_speed: float = 0.0,
) -> Profile:
    """Profiles of `count` bins about `objects.depths`, with these further radar columns.

    An echo is also taken if a boat of `top_speed` m/s can have come from it since it was swept.
    """
    reach = count * STEP / 2
    pixels, depths, usable = scene.echoes(margin=_FLANK)
    angles = objects.box_sizes.clamp(min=1) / scene.focal
    half, middle = angles[..., :1] / 2, scene.slopes(objects.box_centres)[..., :1]
    slopes, estimate = scene.slopes(pixels), objects.depths[..., None]
    drift = _DRIFT / estimate.clamp(min=50) if "age" in columns else 0 * estimate
    window = half + torch.maximum(half / 2, drift).clamp(min=_FLANK)
    steps = (depths.log()[:, None] - estimate.log() + reach) / STEP
    within = window
    if top_speed and "age" in columns:
        moved = (top_speed * scene.radar[..., columns["age"]] / depths).clamp(max=_MAX_MOVE)
        within = torch.maximum(window, half + moved[:, None])
    inside = ((slopes[:, None, :, 0] - middle).abs() < within) & (steps > 0) & (steps < count)
    index, bins = _candidates(
        torch.where(inside & usable[:, None], steps.long(), count), depths, count
    )
    z, (across, down) = take(depths, index), take(slopes, index).unbind(-1)
    across = across - middle

    zones = torch.where(
        across.abs() > half, 2 * across.sign(), (1.5 * across / half).round().clamp(-1, 1)
    )
    blank = z.new_zeros(*z.shape[:2], count + 1)

    def least(values: Tensor) -> Tensor:
        return (blank + 1e6).scatter_reduce(2, bins, values, "amin")[..., :count]

    counts = blank.repeat(1, 1, ZONES).scatter_add(
        2, bins * ZONES + zones.long() + 2, torch.ones_like(z)
    )
    counts = counts.unflatten(2, (count + 1, ZONES))[:, :, :count]
    total = counts.sum(-1)
    filled = total > 0

    def mean(values: Tensor) -> Tensor:
        return blank.scatter_add(2, bins, values)[..., :count] / total.clamp(min=1)

    offsets = (torch.arange(count, device=z.device) + 0.5) * STEP - reach
    nearest = torch.where(filled, least(z), estimate * offsets.exp())
    width, height = angles[..., :1] * nearest, angles[..., 1:] * nearest
    foot = scene.slopes(objects.boxes[..., 2:])[..., 1:]
    in_rows = ((down - foot + angles[..., 1:] / 2).abs() < angles[..., 1:] / 2 + _DIP_NOISE).float()
    unhidden = (~overlap.hidden(objects, take(pixels[..., 0], index))).float()
    of_echoes = [
        torch.ones_like(total),
        _compressed(least(across) / window),
        _compressed(-least(-across) / window),
        _compressed(mean(across) / window),
        ((mean(z) - nearest) / (STEP * nearest)).clamp(max=1),
        ((mean(down) - foot) / angles[..., 1:]).asinh(),
    ]
    of_echoes += [
        (mean(share * (across.abs() <= half)) * total).log1p() for share in (in_rows, unhidden)
    ]
    for name, column in columns.items():
        values = take(scene.radar[..., column], index)
        if name == "blob":
            numbers = torch.where(scene.radar_mask, scene.radar[..., column], -torch.inf)
            offsets = take(blob_fit.sides(numbers, slopes[..., 0]), index) - middle[..., None]
            iou, left, right = blob_fit.fit(offsets, half)
            # The best of each, since a bin may hold both the boat and some land beside it.
            of_echoes += [-3 * least(-iou), -least(-left).asinh(), least(right).asinh()]
        elif name == "intensity":
            of_echoes += [2 * mean(values), -2 * least(-values)]
        elif name.startswith("blob_"):  # metres, set against the width that this range implies
            of_echoes.append((mean(values.log1p()) - width.log1p()) / 2)
        elif name == "age":
            of_echoes.append(mean(values))
        else:  # of any unit
            of_echoes.append(mean(values).asinh())

    above, inner = scene.water_plane[:, None, 3:], (counts[..., 1:-1].sum(-1) > 0).float()
    wall, mass = (counts > 0).float().prod(-1), counts[..., 1:-1].sum(-1)
    miss = (waterline_dip(objects, scene)[..., None] - above / nearest) * (above > 0)
    of_ranges = [
        3 * (nearest / estimate).log(),
        nearest.log() - 4.5,
        width.log() - 1.5,
        height.log() - 1,
        3 * (height / objects.sizes[..., 1:2]).log(),
        (foot * nearest).asinh() * (above <= 0),
        (miss / (_DIP_NOISE + 0.1 * above / nearest)).asinh(),
        (inner.cumsum(-1) - inner).log1p(),  # its rank in range: echoes hide what is behind them
        (wall.cumsum(-1) - wall).log1p(),  # echoes right across are a shore: nothing floats behind
        (mass.cumsum(-1) - mass).log1p() / 2,
        (half / window).expand_as(nearest),
        (above > 0).float().expand_as(nearest),
    ]
    features = [
        counts.log1p(),
        torch.stack(of_echoes, -1) * filled[..., None],
        torch.stack(of_ranges, -1),
    ]
    return Profile(filled, nearest, torch.cat(features, -1))
