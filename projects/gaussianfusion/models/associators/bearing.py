"""Our associator: every echo along an object's bearing is a hypothesis, beside "no echo"."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from mmdet3d.registry import MODELS
from torch import Tensor, nn

from gaussianfusion.datasets.infos import column_indices
from gaussianfusion.datasets.schema import NORMAL_QUANTILE, Metainfo
from gaussianfusion.models.associators.competition import PairwiseOverlap
from gaussianfusion.models.associators.levelling import Leveller
from gaussianfusion.models.associators.mixture import Mixture, negative_log_likelihood
from gaussianfusion.models.associators.profile import (
    BINS,
    feature_count,
    range_profile,
    waterline_dip,
)
from gaussianfusion.models.associators.scorer import Evidence, Scorer, small_net
from gaussianfusion.models.structures import Objects, Scene, Truth, bounded_exp

_USEFUL_COLUMNS = ("intensity", "age", "blob", "blob_width", "blob_depth")
_OBJECT_FEATURES = 14
# What the second pass adds, for each object and for each bin.
_MORE_OF_OBJECT, _MORE_OF_BIN = 4, 6


class Ranging(NamedTuple):
    depths: Tensor  # (B, K)
    valid: Tensor  # (B, K), whether radar gave the depth
    losses: dict[str, Tensor]
    mixture: Mixture
    echo: Tensor  # (B, K, width), features of the chosen echo and its shape; 0 without one
    faces: Tensor  # (B, K, bins), the depth of the near face of each hypothesis but "no echo"

    def deviations(self, objects: Objects, scene: Scene) -> Tensor:
        """Metres of range (B, K). `NORMAL_QUANTILE` of them to each side hold `COVERAGE`."""
        stretch = (1 + scene.slopes(objects.centres)[..., 0] ** 2).sqrt()
        return self.mixture.half_width(self.depths) * stretch / NORMAL_QUANTILE


def _agreement(depths: Tensor, camera: Mixture) -> Tensor:
    """The log odds of depths (B, K, n) under the camera's guess, with the tails of a Student's t.

    A network that has to learn this misjudges what it seldom sees: a shore far behind a boat.
    """
    guess, scales = camera.depths.detach(), camera.scales.detach()
    return -3 * (((depths / guess).log() * guess / scales) ** 2 / 8).log1p()


@MODELS.register_module()
class BearingAssociator(nn.Module):
    """Scores each range bin that has an echo, and answers with one range plus a bounded residual.

    It looks twice: at each object alone, and then with what the others' first ranges say of the
    water plane and of whose echo is whose.

    It sees no image features. On training frames those know the depth far better than on new
    ones, and would teach it to trust the camera.

    Args:
        metainfo: The data's. Intensity, age and blobs are used where it has them.
        width: Of its layers.
        waterline: Use the water plane, in frames that have one.
        level: Correct that plane, or find one, from the other objects that radar has ranged.
        compete: Let objects on one bearing compete for echoes.
        columns: Further radar columns to average in each bin, such as `radial_speed`.
        bins: Of the range profile. More of them reach farther from the camera's guess.
        top_speed: In m/s, of a boat whose old echo is looked for beside its box.
    """

    knows_water: Tensor

    def __init__(
        self,
        metainfo: Metainfo,
        width: int = 32,
        waterline: bool = True,
        level: bool = True,
        compete: bool = True,
        columns: Sequence[str] = (),
        bins: int = BINS,
        top_speed: float = 0.0,
    ) -> None:
        super().__init__()
        names = metainfo["radar_columns"]
        wanted = [*(name for name in _USEFUL_COLUMNS if name in names), *columns]
        self.columns = dict(zip(wanted, column_indices(wanted, names)))
        self.last_column = max(self.columns.values(), default=2)
        self.width, self.waterline = width, waterline
        self.bins, self.top_speed = bins, top_speed
        # A plane would only mislead weights that were trained without any.
        self.register_buffer("knows_water", torch.tensor(False))
        self.camera = small_net(_OBJECT_FEATURES, width, 2)
        features = feature_count(self.columns)
        # It scores the first pass. Its name is a key in stored checkpoints.
        self.glance = Scorer(_OBJECT_FEATURES, features, width)
        self.leveller, self.level, self.compete = Leveller(), level, compete
        self.levelled_camera = small_net(_OBJECT_FEATURES + _MORE_OF_OBJECT, width, 2)
        self.scorer = Scorer(_OBJECT_FEATURES + _MORE_OF_OBJECT, features + _MORE_OF_BIN, width)

    def _object_features(self, objects: Objects, spread: Tensor, scene: Scene) -> Tensor:
        angles = objects.box_sizes.clamp(min=1) / scene.focal
        above, dip = scene.water_plane[:, None, 3], waterline_dip(objects, scene)
        known = (above > 0).float().expand_as(dip)
        from_water = (above.clamp(min=0.1) / dip.clamp(min=1e-3) / objects.depths).log()
        # Without a water plane, a level camera's height is learnt from where the boxes stand.
        foot = (1 - known) * scene.slopes(objects.boxes[..., 2:])[..., 1]
        length, height, width = objects.sizes.unbind(-1)
        # Half of the hull's extent along the line of sight, in its own heights.
        behind = (length * objects.alphas.sin().abs() + width * objects.alphas.cos().abs()) / height
        features = [
            objects.depths.log() - 4.5,
            spread.log() + 2,
            *(angles.log() + 3).unbind(-1),
            (angles[..., 1] * objects.depths).log() - 1,
            behind.clamp(max=10) / 2,
            (scene.slopes(objects.centres) - scene.slopes(objects.box_centres))[..., 0].abs()
            / angles[..., 0],
            3 * (height.log() - 0.4),
            3 * (height / angles[..., 1] / objects.depths).log(),
            (foot / angles[..., 1]).asinh(),
            (30 * foot).asinh(),
            known,
            known * from_water.clamp(-1.5, 1.5),
            known * (100 * dip).asinh() / 2,
        ]
        return torch.stack(features, -1).clamp(-8, 8)

    def _first_pass(
        self, objects: Objects, overlap: PairwiseOverlap, scene: Scene, spread: Tensor
    ) -> Evidence:
        described = self._object_features(objects, spread, scene)
        shift, log_spread = self.camera(described).chunk(2, -1)
        seen = objects.depths[..., None] * bounded_exp(shift)
        camera = Mixture(0 * shift, seen, seen * bounded_exp(log_spread - 2))
        objects = objects._replace(depths=seen.detach()[..., 0])
        profile = range_profile(objects, overlap, scene, self.columns, self.bins, self.top_speed)
        # An echo is a hull's near face. The centre lies at most about a hull's length behind it.
        across, up = (objects.box_sizes.clamp(min=1) / scene.focal).chunk(2, -1)
        hulls = torch.maximum(across, 3 * up).clamp(max=0.5) * profile.depths + 1
        return Evidence(described, profile, hulls, camera, _agreement(profile.depths, camera))

    def _second_pass(
        self,
        objects: Objects,
        overlap: PairwiseOverlap,
        scene: Scene,
        first: Mixture,
        alone: Evidence,
    ) -> Evidence:
        """Add what the other objects say, now that each has a first range."""
        # An object that only the camera has ranged would just repeat the camera's error.
        reliance = overlap.others * (1 - first.log_weights[:, None, :, 0].exp()) * self.level
        faces = torch.cat([first.depths[..., :1], alone.profile.depths], -1)
        plane = self.leveller(objects, scene, first, faces, reliance)
        miss, deviation = plane.miss(faces)
        # The farther a foot lies below the horizon, the better it tells depths apart.
        drop = plane.mean[..., 2:].clamp(min=0.1) / faces
        errors, sharpness = miss / deviation, (drop / deviation).log() / 2

        # The camera's guess moves towards the waterline's by their variances.
        depths, scales = first.depths[..., :1], first.scales[..., :1]
        doubt = (drop[..., :1] * scales / depths) ** 2
        gain = doubt / (doubt + deviation[..., :1] ** 2)
        pull = (3 * gain * miss[..., :1] / drop[..., :1]).asinh()
        of_object = [alone.described, gain, pull, errors[..., :1].asinh(), sharpness[..., :1]]
        described = torch.cat(of_object, -1)
        # With no other object to rely on, there is nothing new, and the first guess stands.
        has_others = reliance.sum(-1, keepdim=True).clamp(max=1)
        shift, widening = (has_others * self.levelled_camera(described)).chunk(2, -1)
        factor = bounded_exp(shift - has_others * pull / 6)
        camera = Mixture(0 * shift, depths * factor, scales * factor * bounded_exp(widening))

        apart = 3 * (faces / camera.depths.detach()).log().abs()
        of_plane = torch.stack([errors.asinh(), (errors**2 / 2).log1p(), sharpness, apart], -1)
        claims = 2 * overlap.claims(first) * self.compete
        features = torch.cat([alone.profile.features, of_plane[:, :, 1:], claims], -1)
        # The first pass has a say, but may be overruled.
        first_odds = (first.log_weights[..., 1:].exp() + 1e-3).log()
        priors = (first_odds + _agreement(alone.profile.depths, camera)) / 2
        profile = alone.profile._replace(features=features)
        return Evidence(described, profile, alone.hulls, camera, priors)

    def forward(
        self, proposals: Objects, scene: Scene, spread: Tensor, truth: Truth | None = None
    ) -> Ranging:
        """`spread` (B, K) is the camera's own uncertainty in log depth."""
        if self.training and self.waterline:
            self.knows_water |= scene.water_plane.any()
        scene = scene._replace(water_plane=scene.water_plane * self.knows_water)
        overlap = PairwiseOverlap.of(proposals)
        alone = self._first_pass(proposals, overlap, scene, spread)
        first_pass, _ = self.glance(alone)
        first = Mixture(*(field.detach() for field in first_pass))
        together = self._second_pass(proposals, overlap, scene, first, alone)
        final, features = self.scorer(together)

        chosen = final.median()
        by_radar = chosen[..., 0] > 0
        bins = (chosen - 1).clamp(min=0)[..., None].expand(-1, -1, -1, self.width)
        echo = features.gather(2, bins)[:, :, 0] * by_radar[..., None]
        losses = {}
        if truth is not None:
            losses["loss_range"] = negative_log_likelihood(final, truth)
            guesses = [negative_log_likelihood(look.camera, truth) for look in (alone, together)]
            losses["loss_camera_range"] = torch.stack(guesses).mean()
            losses["loss_first_pass"] = negative_log_likelihood(first_pass, truth) / 3
        depths = final.depths.gather(-1, chosen)[..., 0]
        return Ranging(depths, by_radar, losses, final, echo, alone.profile.depths)
