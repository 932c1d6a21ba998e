"""Our associator: every echo along an object's bearing is a hypothesis, beside "no echo"."""

from typing import NamedTuple

import torch
from mmdet3d.registry import MODELS
from torch import Tensor, nn

from gaussianfusion.io.schema import Metainfo
from gaussianfusion.models.associators.encoders import masked_max
from gaussianfusion.models.associators.profile import feature_count, range_profile, waterline_dip
from gaussianfusion.models.structures import Objects, Scene, Truth, bounded_exp, masked_mean, take

COVERAGE, NORMAL_QUANTILE = 0.9, 1.645
_USEFUL_COLUMNS = ("intensity", "age", "blob_width", "blob_depth")
_OBJECT_FEATURES = 10


class Mixture(NamedTuple):
    """Laplace densities over depth, each (B, K, H). Hypothesis 0 is "no echo"."""

    log_weights: Tensor
    depths: Tensor
    scales: Tensor

    def log_density(self, depths: Tensor) -> Tensor:
        """At depths (B, K)."""
        gaps = (depths[..., None] - self.depths).abs()
        return (self.log_weights - gaps / self.scales - (2 * self.scales).log()).logsumexp(-1)

    def median(self) -> Tensor:
        """The index (B, K, 1) of the weighted median.

        It is one of the hypotheses, where a mean would lie between a boat and the shore behind it.
        """
        order = self.depths.topk(self.depths.shape[-1], largest=False).indices
        below = (self.log_weights.exp().gather(-1, order).cumsum(-1) < 0.5).sum(-1, keepdim=True)
        return order.gather(-1, below.clamp(max=order.shape[-1] - 1))

    def half_width(self, depths: Tensor) -> Tensor:
        """Metres (B, K) to each side of `depths` that hold `COVERAGE` of the mass, by bisection."""
        weights, gaps = self.log_weights.exp(), depths[..., None] - self.depths
        width, factor = depths[..., None] * 0.1, 16.0
        for _ in range(9):
            ends = torch.stack([gaps + width, gaps - width]) / self.scales
            below = ends.sign() * (1 - (-ends.abs()).exp()) / 2
            enough = (weights * (below[0] - below[1])).sum(-1, keepdim=True) > COVERAGE
            width, factor = torch.where(enough, width / factor, width * factor), factor**0.5
        return width[..., 0]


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


@MODELS.register_module()
class BearingAssociator(nn.Module):
    """Scores each range bin that has an echo, and answers with one range plus a bounded residual.

    It sees no image features. On training frames those know the depth far better than on new
    ones, and would teach it to trust the camera.

    Args:
        metainfo: The data's. Intensity, age and blob extents are used where it has them.
        width: Of its layers.
        waterline: Use the water plane, in frames that have one.
        compete: Let objects on one bearing compete for echoes.
    """

    def __init__(
        self, metainfo: Metainfo, width: int = 48, waterline: bool = True, compete: bool = True
    ) -> None:
        super().__init__()
        names = metainfo["radar_columns"]
        self.columns = {name: names.index(name) for name in _USEFUL_COLUMNS if name in names}
        self.last_column = max(self.columns.values(), default=2)
        self.width, self.waterline = width, waterline
        self.camera = _layers(_OBJECT_FEATURES, width, 2)
        self.describe = nn.Linear(_OBJECT_FEATURES, width)
        self.embed = nn.Sequential(
            nn.Linear(feature_count(self.columns), width), nn.SiLU(), nn.Linear(width, width)
        )
        self.neighbours = nn.ModuleList(
            nn.Conv2d(width, width, (1, 3), padding=(0, step), dilation=step) for step in (1, 2, 4)
        )
        self.dropout = nn.Dropout(0.15)
        self.overview = nn.Linear(width, width)
        self.hypothesis, self.no_echo = _layers(width, width, 3), _layers(width, width, 1)
        self.yielding = _layers(4, 16, 1) if compete else None

    def _object_features(self, objects: Objects, spread: Tensor, scene: Scene) -> Tensor:
        angles = objects.box_sizes.clamp(min=1) / scene.focal
        above, dip = scene.water_plane[:, None, 3], waterline_dip(objects, scene)
        known = (above > 0).float().expand_as(dip)
        from_water = (above.clamp(min=0.1) / dip.clamp(min=1e-3) / objects.depths).log()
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
            known,
            known * from_water.clamp(-1.5, 1.5),
            known * (100 * dip).asinh() / 2,
        ]
        return torch.stack(features, -1).clamp(-8, 8)

    def _claims(self, objects: Objects, first: Mixture, depths: Tensor) -> Tensor:
        """How firmly objects in front, and objects behind, hold each bin: (B, K, BINS, 2)."""
        weights, best = first.log_weights[..., 1:].exp().max(-1, keepdim=True)
        held = first.depths[..., 1:].gather(-1, best).log()
        low = torch.maximum(objects.boxes[:, :, None], objects.boxes[:, None])[..., :2]
        high = torch.minimum(objects.boxes[:, :, None], objects.boxes[:, None])[..., 2:]
        shared, sizes = (high - low).clamp(min=0), objects.box_sizes.clamp(min=1)
        larger = torch.maximum(sizes.prod(-1)[:, :, None], sizes.prod(-1)[:, None])
        # Two peaks on one object are not rivals, and a faint peak is hardly one.
        rivals = (shared.prod(-1) < 0.5 * larger) * shared[..., 0] / sizes[..., :1]
        rivals = rivals * (weights[..., 0] * (objects.scores / 0.3).clamp(max=1) ** 2)[:, None]
        rivals = rivals * (1 - torch.eye(rivals.shape[1], device=rivals.device))
        strength, rival = rivals.topk(min(4, rivals.shape[1]))
        gaps = depths.log()[..., None] - take(held[..., 0], rival)[:, :, None]
        claims = strength[:, :, None] * (-((gaps / 0.04) ** 2)).exp()
        in_front = (take(objects.depths, rival) < objects.depths[..., None])[:, :, None]
        return torch.stack([(claims * in_front).amax(-1), (claims * ~in_front).amax(-1)], -1)

    def forward(
        self, proposals: Objects, scene: Scene, spread: Tensor, truth: Truth | None = None
    ) -> Ranging:
        """`spread` (B, K) is the camera's own uncertainty in log depth."""
        if not self.waterline:
            scene = scene._replace(water_plane=torch.zeros_like(scene.water_plane))
        described = self._object_features(proposals, spread, scene)
        shift, log_spread = self.camera(described).unbind(-1)
        if not self.training:
            # The shift is learnt on spoilt depths. It centres the search well, but as an answer
            # it is worse than the camera's own, so a frame without radar goes without it.
            shift = shift * scene.radar_mask.any(1, keepdim=True)
        seen = proposals.depths * bounded_exp(shift)
        camera = Mixture(
            0 * shift[..., None], seen[..., None], (seen * bounded_exp(log_spread - 2))[..., None]
        )

        profile = range_profile(proposals._replace(depths=seen.detach()), scene, self.columns)
        x = self.dropout(self.embed(profile.features)) + self.describe(described)[:, :, None]
        for layer in self.neighbours:
            x = x + layer(nn.functional.silu(x).permute(0, 3, 1, 2)).permute(0, 2, 3, 1)
        overview = self.overview(masked_max(x, profile.filled))
        logits, residuals, log_scales = self.hypothesis(
            self.dropout(x + overview[:, :, None])
        ).unbind(-1)
        # An echo is a hull's near face. The centre lies at most about a hull's length behind it.
        angles = proposals.box_sizes.clamp(min=1) / scene.focal
        hull = (
            torch.maximum(angles[..., :1], 3 * angles[..., 1:]).clamp(max=0.5) * profile.depths + 1
        )
        depths = torch.cat(
            [
                camera.depths.detach(),
                (profile.depths + hull * (residuals + 0.2).tanh()).clamp(min=0.1),
            ],
            -1,
        )
        scales = torch.cat(
            [camera.scales.detach(), hull * (0.01 + bounded_exp(log_scales - 2))], -1
        )
        no_echo = self.no_echo(overview + self.describe(described))

        def mixture(scores: Tensor) -> Mixture:
            scores = torch.cat([no_echo, torch.where(profile.filled, scores, -1e4)], -1)
            return Mixture(scores.log_softmax(-1), depths, scales)

        final = mixture(logits)
        if self.yielding is not None:
            first = Mixture(*(field.detach() for field in final))
            claims = self._claims(proposals, first, depths[..., 1:].detach())
            own = first.log_weights[..., 1:, None].exp()
            rivalry = torch.cat([claims, own, own * claims.sum(-1, keepdim=True)], -1)
            final = mixture(logits + 4 * self.yielding(rivalry)[..., 0] * claims.sum(-1))

        chosen = final.median()
        by_radar = chosen[..., 0] > 0
        bins = (chosen - 1).clamp(min=0)[..., None].expand(-1, -1, -1, self.width)
        echo = x.gather(2, bins)[:, :, 0]
        losses = {}
        if truth is not None:
            wanted = truth.objects.depths
            for name, density in (("loss_range", final), ("loss_camera_range", camera)):
                losses[name] = -masked_mean(
                    density.log_density(wanted) + wanted.log(), truth.has_3d
                )
        return Ranging(
            depths.gather(-1, chosen)[..., 0], by_radar, losses, final, echo * by_radar[..., None]
        )
