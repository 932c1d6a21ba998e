"""A ranged object's velocity and heading, from the blobs about it in the last few turns.

Each pair of a blob in the newest turn and one in an earlier turn suggests a steady course. A line
is fitted through the blobs that lie along each course, and a small network weighs those fits. All
of that is in the object's own frame: across the line of sight, and along it.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from gaussianfusion.models.associators.scorer import small_net
from gaussianfusion.models.structures import Objects, Scene, Truth, masked_mean, take
from gaussianfusion.radar.blob_history import BLOB_COLUMNS, KEPT_TURNS

NEARBY = 8
"""The blobs of each turn that are looked at for an object."""
_ANCHORS, _PARTNERS = 2, 3  # the nearest of the newest turn, and of each other, that set a course
_ACROSS_WEIGHT = 0.25  # Radar gave the range, but a boat may since have moved across.
_GATE_METRES, _GATE_SHARE, _GATE_OF_BLOB = 3.0, 0.008, 0.5  # fixed, of the range, and of its spread
_LEAST_SECONDS = 0.3  # between two sweeps that tell a speed
_TOP_SPEED = 30.0  # m/s
_FAR = 1e4  # metres, at which a blob that is missing lies
_WIDTH, _FEATURES = 64, 16 + 8 * KEPT_TURNS
_UNDER_WAY = 1.0  # m/s, from which a course tells the bow from the stern
_LONG = 1.5  # widths, from which a hull has an axis


class Motion(NamedTuple):
    velocities: Tensor  # (B, K, 2), x and z in m/s over the ground
    axes: Tensor  # (B, K, 2), the cosine and the sine of twice alpha; the shorter, the less sure
    known: Tensor  # (B, K), whether there were two turns to tell a velocity by

    def alphas(self, objects: Objects, scene: Scene, doubt: float) -> Tensor:
        """(B, K). The objects' own count as an axis of length `doubt`, and tell a still bow."""
        own = objects.alphas
        axes = self.axes + doubt * _doubled(own)
        alphas = torch.atan2(axes[..., 1], axes[..., 0] + 1e-9) / 2
        yaws = objects._replace(alphas=alphas).yaws(scene)
        ahead = self.velocities[..., 0] * yaws.cos() - self.velocities[..., 1] * yaws.sin()
        astern = torch.where(ahead.abs() > _UNDER_WAY, ahead, (alphas - own).cos()) < 0
        return torch.where(astern, alphas + torch.pi, alphas)


class _Blobs(NamedTuple):
    """Each field starts (B, K, turns, n). Vectors are across and along the line of sight."""

    offsets: Tensor  # (..., 2), metres from the object
    ages: Tensor  # (..., 1)
    log_masses: Tensor  # (..., 1)
    moments: Tensor  # (..., 3), the covariance: across, along, and mixed


def _doubled(angles: Tensor) -> Tensor:
    return torch.stack([(2 * angles).cos(), (2 * angles).sin()], -1)


def _length(vectors: Tensor) -> Tensor:
    """(..., 1), with a gradient at 0 too."""
    return (vectors.square().sum(-1, keepdim=True) + 1e-4).sqrt()


def _turned(vectors: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    """(..., 2) from x and z to across and along a bearing."""
    x, z = vectors.unbind(-1)
    return torch.stack([x * cos - z * sin, x * sin + z * cos], -1)


def _nearby_blobs(blobs: Tensor, places: Tensor, cos: Tensor, sin: Tensor) -> _Blobs:
    """The nearest of each turn to `places` (B, K, 2), nearest first."""
    blobs = torch.cat([blobs, blobs.new_zeros(len(blobs), NEARBY, len(BLOB_COLUMNS))], 1)
    column = dict(zip(BLOB_COLUMNS, blobs.unbind(-1)))
    cos, sin = cos[..., None], sin[..., None]
    offsets = _turned(blobs[:, None, :, :2] - places[:, :, None], cos, sin)
    costs = _ACROSS_WEIGHT * offsets[..., 0] ** 2 + offsets[..., 1] ** 2
    turns = torch.arange(KEPT_TURNS, device=blobs.device)[:, None]
    present = (column["turn"][:, None] == turns) & (column["mass"][:, None] > 0)
    costs, index = torch.where(present[:, None], costs[:, :, None], 1e12).topk(
        NEARBY, largest=False
    )
    real, rows = (costs < 1e12)[..., None], take(blobs, index)
    rows, cos, sin = rows * real, cos[..., None], sin[..., None]
    column = dict(zip(BLOB_COLUMNS, rows.unbind(-1)))
    xx, zz, xz = column["xx"], column["zz"], column["xz"]
    moments = [
        xx * cos**2 + zz * sin**2 - 2 * xz * cos * sin,
        xx * sin**2 + zz * cos**2 + 2 * xz * cos * sin,
        (xx - zz) * cos * sin + xz * (cos**2 - sin**2),
    ]
    return _Blobs(
        torch.where(real, _turned(rows[..., :2] - places[:, :, None, None], cos, sin), _FAR),
        column["age"][..., None],
        column["mass"][..., None].log1p(),
        torch.stack(moments, -1),
    )


def _along_courses(near: _Blobs, ranges: Tensor) -> tuple[_Blobs, Tensor]:
    """For H courses, each turn's best blob (B, K, H, turns, ...) and how well it fits, to 1."""
    starts, start_ages = (field[:, :, 0, :_ANCHORS, None] for field in near[:2])
    ends, end_ages = (field[:, :, None, 1:, :_PARTNERS].flatten(3, 4) for field in near[:2])
    moving = (starts - ends) / (end_ages - start_ages).clamp(min=_LEAST_SECONDS)
    velocities = torch.cat([0 * starts, moving.clamp(-_TOP_SPEED, _TOP_SPEED)], 3)
    now = starts + velocities * start_ages
    velocities, now = (field.flatten(2, 3)[:, :, :, None, None] for field in (velocities, now))

    spreads = near.moments[..., :2].clamp(min=0).sqrt().clamp(max=50)
    gates = _GATE_METRES + _GATE_SHARE * ranges[..., None, None, None] + _GATE_OF_BLOB * spreads
    gaps = near.offsets[:, :, None] - (now - velocities * near.ages[:, :, None])
    misfits, best = (gaps / gates[:, :, None]).square().sum(-1).min(-1, keepdim=True)
    rows = torch.cat(list(near), -1)[:, :, None].expand(-1, -1, best.shape[2], -1, -1, -1)
    chosen = rows.gather(4, best[..., None].expand(-1, -1, -1, -1, -1, rows.shape[-1]))[..., 0, :]
    blobs = _Blobs(*chosen.split([field.shape[-1] for field in near], -1))
    return blobs, (-misfits.clamp(max=60)).exp() * (blobs.offsets[..., :1] < _FAR)


def _fitted(blobs: _Blobs, weights: Tensor, box: Tensor) -> tuple[Tensor, Tensor]:
    """Each course's velocity (B, K, H, 2) and features, beside a box's metres (B, K, 1, 2)."""
    total = weights.sum(3, keepdim=True)

    def mean(values: Tensor) -> Tensor:
        return (weights * values).sum(3, keepdim=True) / (total + 1e-3)

    middle, age, log_mass = mean(blobs.offsets), mean(blobs.ages), mean(blobs.log_masses)
    times, moves = age - blobs.ages, blobs.offsets - middle
    baseline = mean(times**2) * total
    velocities = mean(times * moves) * total / (baseline + _LEAST_SECONDS**2 / 2)
    across, along, mixed = mean(blobs.moments).split(1, -1)
    spreads = torch.cat([across, along], -1).clamp(min=0).sqrt() + 0.3
    sizes = blobs.moments[..., :2].clamp(min=0).sqrt() + 0.3
    of_turns = [
        weights,
        weights * (moves - velocities * times).asinh(),
        weights * (blobs.log_masses - log_mass),
        weights * (sizes / spreads).log(),
        weights * blobs.ages.clamp(min=0).log1p(),
        (blobs.offsets[..., :1] < _FAR).float(),
    ]
    scale = 2 + box[..., None, :1] / 4
    of_course = [
        velocities.asinh(),
        ((middle + velocities * age) / scale).asinh(),
        (middle / scale).asinh(),
        spreads.log(),
        3 * mixed / spreads.prod(-1, keepdim=True),
        (baseline + 0.1).log() / 2,
        log_mass / 2,
    ]
    features = [torch.cat(of_course, -1)[:, :, :, 0], torch.cat(of_turns, -1).flatten(3)]
    return velocities[:, :, :, 0], torch.cat(features, -1)


class MotionHead(nn.Module):
    """It reads only boxes, ranges and blobs, so its weights suit any model that has ranged."""

    def __init__(self) -> None:
        super().__init__()
        self.embed = nn.Sequential(
            nn.Linear(_FEATURES, _WIDTH), nn.SiLU(), nn.Linear(_WIDTH, _WIDTH)
        )
        self.overview = nn.Linear(_WIDTH, _WIDTH)
        self.course = small_net(_WIDTH, _WIDTH, 1 + 2 + 2 + 2)

    def forward(self, objects: Objects, scene: Scene) -> Motion:
        objects, blobs = objects.detach(), scene.blobs
        if blobs is None:
            blobs = scene.radar.new_zeros(len(scene.radar), 1, len(BLOB_COLUMNS))
        slopes, depths = scene.slopes(objects.box_centres)[..., 0], objects.depths
        cos = (1 + slopes**2).rsqrt()
        sin, ranges = slopes * cos, depths / cos
        near = _nearby_blobs(blobs, torch.stack([slopes * depths, depths], -1), cos, sin)
        # A box at the side of the picture is wider than its object.
        box = objects.box_sizes.clamp(min=1) / scene.focal * depths[..., None]
        box = (box * torch.stack([cos, torch.ones_like(cos)], -1))[:, :, None]
        fits, features = _fitted(*_along_courses(near, ranges), box)
        heading = fits / (_length(fits) + _UNDER_WAY)
        across, along = heading.unbind(-1)
        course_axes = torch.stack([across**2 - along**2, -2 * across * along], -1)
        of_object = torch.cat([box.log() - 1, ranges[..., None, None].log() - 5], -1)
        of_object = of_object.expand(-1, -1, fits.shape[2], -1)
        x = self.embed(torch.cat([features, course_axes, of_object], -1).clamp(-8, 8))
        x = nn.functional.silu(x + self.overview(x.amax(2, keepdim=True)))
        logits, gains, shifts, axes = self.course(x).split([1, 2, 2, 2], -1)
        # The gains shrink a fit that is no more than the noise of an object at rest.
        gains = gains.sigmoid()
        velocities = gains * (1.2 * fits + 3 * shifts)
        chances = logits.softmax(2)
        velocity = _turned((chances * velocities).sum(2), cos, -sin)
        axes = (chances * (axes + gains.mean(-1, keepdim=True) * course_axes)).sum(2)
        present = (near.offsets[:, :, :, 0, 0] < _FAR).float()
        known = (present[..., 0] > 0) & (present.sum(-1) > 1)
        return Motion(velocity * present[..., :1], axes * present[..., :1], known)


def motion_losses(motion: Motion, truth: Truth) -> dict[str, Tensor]:
    labels = truth.objects
    long = labels.sizes[..., 0] > _LONG * labels.sizes[..., 2]
    errors = _length(motion.velocities - labels.velocities)
    misses = (motion.axes - _doubled(labels.alphas)).square()
    return dict(
        loss_motion=masked_mean(errors, truth.weights * truth.has_velocity),
        loss_motion_axis=masked_mean(misses, truth.weights * long),
    )
