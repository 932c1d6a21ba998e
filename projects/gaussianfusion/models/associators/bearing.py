"""Our associator: every echo along an object's bearing is a hypothesis, beside "no echo"."""

from typing import NamedTuple

import torch
from mmdet3d.registry import MODELS
from torch import Tensor, nn

from gaussianfusion.io.schema import Metainfo
from gaussianfusion.models.associators import competition
from gaussianfusion.models.associators.encoders import masked_max
from gaussianfusion.models.associators.mixture import NORMAL_QUANTILE, Mixture, pooled, surprise
from gaussianfusion.models.associators.profile import (
    Profile,
    feature_count,
    range_profile,
    waterline_dip,
)
from gaussianfusion.models.structures import Objects, Scene, Truth, bounded_exp

_USEFUL_COLUMNS = ("intensity", "age", "blob_width", "blob_depth")
_OBJECT_FEATURES = 14


class Ranging(NamedTuple):
    depths: Tensor  # (B, K)
    valid: Tensor  # (B, K), whether radar gave the depth
    losses: dict[str, Tensor]
    mixture: Mixture
    echo: Tensor  # (B, K, width), features of the chosen echo and its shape; 0 without one

    def deviations(self, objects: Objects, scene: Scene) -> Tensor:
        """Metres of range (B, K). `NORMAL_QUANTILE` of them to each side hold `COVERAGE`."""
        stretch = (1 + scene.slopes(objects.centres)[..., 0] ** 2).sqrt()
        return self.mixture.half_width(self.depths) * stretch / NORMAL_QUANTILE


def _layers(inputs: int, width: int, outputs: int) -> nn.Sequential:
    last = nn.Linear(width, outputs)
    nn.init.normal_(last.weight, std=0.01)
    nn.init.zeros_(last.bias)
    return nn.Sequential(nn.Linear(inputs, width), nn.SiLU(), last)


class _Scorer(nn.Module):
    """One opinion on a range profile."""

    def __init__(self, features: int, width: int) -> None:
        super().__init__()
        self.describe = nn.Linear(_OBJECT_FEATURES, width)
        self.embed = nn.Sequential(nn.Linear(features, width), nn.SiLU(), nn.Linear(width, width))
        self.neighbours = nn.ModuleList(
            nn.Conv2d(width, width, (1, 3), padding=(0, step), dilation=step) for step in (1, 2, 4)
        )
        self.overview = nn.Linear(width, width)
        self.hypothesis, self.no_echo = _layers(width, width, 3), _layers(width, width, 1)

    def forward(
        self, described: Tensor, profile: Profile, hull: Tensor, camera: Mixture
    ) -> tuple[Mixture, Tensor]:
        """The mixture, and each bin's features (B, K, BINS, width). `hull` is metres a bin."""
        own = self.describe(described)
        x = self.embed(profile.features) + own[:, :, None]
        for layer in self.neighbours:
            x = x + layer(nn.functional.silu(x).permute(0, 3, 1, 2)).permute(0, 2, 3, 1)
        overview = self.overview(masked_max(x, profile.filled))
        logits, residuals, log_scales = self.hypothesis(x + overview[:, :, None]).unbind(-1)
        logits = [self.no_echo(overview + own), torch.where(profile.filled, logits, -1e4)]
        depths = (profile.depths + hull * (residuals + 0.2).tanh()).clamp(min=0.1)
        scales = hull * (0.01 + bounded_exp(log_scales - 2))
        return Mixture(
            torch.cat(logits, -1).log_softmax(-1),
            torch.cat([camera.depths.detach(), depths], -1),
            torch.cat([camera.scales.detach(), scales], -1),
        ), x


@MODELS.register_module()
class BearingAssociator(nn.Module):
    """Scores each range bin that has an echo, and answers with one range plus a bounded residual.

    It sees no image features. On training frames those know the depth far better than on new
    ones, and would teach it to trust the camera.

    Args:
        metainfo: The data's. Intensity, age and blob extents are used where it has them.
        width: Of its layers.
        scorers: How many small networks score the echoes. They learn apart, so they seldom
            agree on a wrong one.
        waterline: Use the water plane, in frames that have one.
        compete: Let objects on one bearing compete for echoes.
    """

    knows_water: Tensor

    def __init__(
        self,
        metainfo: Metainfo,
        width: int = 32,
        scorers: int = 3,
        waterline: bool = True,
        compete: bool = True,
    ) -> None:
        super().__init__()
        names = metainfo["radar_columns"]
        self.columns = {name: names.index(name) for name in _USEFUL_COLUMNS if name in names}
        self.last_column = max(self.columns.values(), default=2)
        self.width, self.waterline = width, waterline
        # A plane would only mislead weights that were trained without any.
        self.register_buffer("knows_water", torch.tensor(False))
        self.camera = _layers(_OBJECT_FEATURES, width, 2)
        self.scorers = nn.ModuleList(
            _Scorer(feature_count(self.columns), width) for _ in range(scorers)
        )
        self.yielding = _layers(4, 16, 1) if compete else None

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

    def forward(
        self, proposals: Objects, scene: Scene, spread: Tensor, truth: Truth | None = None
    ) -> Ranging:
        """`spread` (B, K) is the camera's own uncertainty in log depth."""
        if self.training and self.waterline:
            self.knows_water |= scene.water_plane.any()
        scene = scene._replace(water_plane=scene.water_plane * self.knows_water)
        described = self._object_features(proposals, spread, scene)
        shift, log_spread = self.camera(described).unbind(-1)
        seen = proposals.depths * bounded_exp(shift)
        camera = Mixture(
            0 * shift[..., None], seen[..., None], (seen * bounded_exp(log_spread - 2))[..., None]
        )

        profile = range_profile(proposals._replace(depths=seen.detach()), scene, self.columns)
        # An echo is a hull's near face. The centre lies at most about a hull's length behind it.
        angles = proposals.box_sizes.clamp(min=1) / scene.focal
        hull = (
            torch.maximum(angles[..., :1], 3 * angles[..., 1:]).clamp(max=0.5) * profile.depths + 1
        )
        opinions, features = zip(*(net(described, profile, hull, camera) for net in self.scorers))
        final = pooled(list(opinions))
        if self.yielding is not None:
            final = competition.compete(
                self.yielding, proposals, Mixture(*(field.detach() for field in final))
            )

        chosen = final.median()
        by_radar = chosen[..., 0] > 0
        bins = (chosen - 1).clamp(min=0)[..., None].expand(-1, -1, -1, self.width)
        echo = features[0].gather(2, bins)[:, :, 0] * by_radar[..., None]
        losses = {}
        if truth is not None:
            losses["loss_range"] = torch.stack([surprise(o, truth) for o in opinions]).mean()
            losses["loss_camera_range"] = surprise(camera, truth)
            if self.yielding is not None:
                losses["loss_rivals"] = surprise(final, truth)
        return Ranging(final.depths.gather(-1, chosen)[..., 0], by_radar, losses, final, echo)
