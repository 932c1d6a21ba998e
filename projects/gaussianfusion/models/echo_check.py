"""Where about a frustum's fused depth is the object's centre, and is that echo the object's own?"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from gaussianfusion.models.associators.base import Members
from gaussianfusion.models.frustum import Frustums
from gaussianfusion.models.structures import Objects, Scene, take

_BINS = 33  # of depth, about the fused depth
_COLUMNS = 4  # two for the box, and one for each flank
_BIN_FEATURES, _OBJECT_FEATURES, _BELIEF_FEATURES = _COLUMNS + 4, 10, 3
_WIDTH = 32
_MIN_DEPTH = 1.0  # metres
# The residual's bound is the sum of these. A radar's range cells are larger than a far buoy.
_BOUND_LENGTHS, _BOUND_METRES, _BOUND_PER_DEPTH = 1.5, 3.0, 0.03


class Verdict(NamedTuple):
    depths: Tensor  # (B, K), metres to the object's centre if the echo is its own
    trust: Tensor  # (B, K), the log odds that this depth is better than the camera's
    bin_depths: Tensor  # (B, K, bins), evenly spaced
    log_weights: Tensor  # (B, K, bins), the log probability that the centre lies in each bin

    def log_likelihood(self, depths: Tensor) -> Tensor:
        """Of true depths (B, K), shared between their two bins. It is 0 beyond the bound."""
        step = self.bin_depths[..., 1:2] - self.bin_depths[..., :1]
        return (_shares((depths[..., None] - self.bin_depths) / step) * self.log_weights).sum(-1)


def _shares(bins_apart: Tensor) -> Tensor:
    return (1 - bins_apart.abs()).clamp(min=0)


class EchoCheck(nn.Module):
    """Reads the frustum's echoes about the fused depth, and gives a bounded residual and its trust.

    It sees no image features. On training frames those know the depth far better than on new
    ones, and it would learn to rely on them.
    """

    def __init__(self) -> None:
        super().__init__()
        self.embed_bin = nn.Linear(_BIN_FEATURES, _WIDTH)
        self.embed_object = nn.Linear(_OBJECT_FEATURES, _WIDTH)
        self.neighbours = nn.ModuleList(
            nn.Conv1d(_WIDTH, _WIDTH, 3, padding=step, dilation=step) for step in (1, 2, 4)
        )
        self.overview = nn.Linear(_WIDTH, _WIDTH)
        self.score = nn.Sequential(nn.Linear(_WIDTH, _WIDTH), nn.SiLU(), nn.Linear(_WIDTH, 1))
        self.trust = nn.Sequential(
            nn.Linear(_WIDTH + _BELIEF_FEATURES, _WIDTH), nn.SiLU(), nn.Linear(_WIDTH, 1)
        )

    def forward(
        self,
        fused: Tensor,
        members: Members,
        frustums: Frustums,
        proposals: Objects,
        spreads: Tensor,
        scene: Scene,
    ) -> Verdict:
        """`fused` (B, K) is in metres, and `spreads` (B, K) is the camera's error in log depth."""
        fused = fused.clamp(min=_MIN_DEPTH)
        bound = _BOUND_LENGTHS * proposals.sizes[..., 0] + _BOUND_METRES + _BOUND_PER_DEPTH * fused
        places = torch.linspace(-1, 1, _BINS, device=fused.device)
        bin_depths = fused[..., None] + places * bound[..., None]
        step = 2 * bound / (_BINS - 1)

        def disagreement(depths: Tensor) -> Tensor:
            """With the camera, in its own spreads, for depths (B, K, n)."""
            ratios = depths.clamp(min=_MIN_DEPTH) / proposals.depths[..., None]
            return ratios.log() / spreads[..., None]

        of_bins = torch.stack([places.expand_as(bin_depths), disagreement(bin_depths) / 2], -1)
        echoes = _profile(members, frustums, bin_depths, step, scene)
        described = _describe(proposals, fused, bound, spreads, scene)
        x = self.embed_bin(torch.cat([echoes, of_bins.clamp(-3, 3)], -1))
        x = (x + self.embed_object(described)[:, :, None]).flatten(0, 1).mT
        for layer in self.neighbours:
            x = x + layer(F.silu(x))
        x = x.mT.reshape(*fused.shape, _BINS, _WIDTH)
        overview = x.amax(2)
        scores = self.score(F.layer_norm(x, (_WIDTH,)) + self.overview(overview)[:, :, None])
        log_weights = (scores[..., 0] - disagreement(bin_depths) ** 2 / 4).log_softmax(-1)

        weights = log_weights.detach().exp()
        depths = _median(weights, bin_depths, step).clamp(min=_MIN_DEPTH)[..., None]
        scatter = (weights * (bin_depths - depths).abs()).sum(-1, keepdim=True) + 0.1
        apart, sharpness = disagreement(depths), (spreads[..., None] * depths / scatter).log()
        trust = self.trust(torch.cat([overview.detach(), apart, apart.abs(), sharpness - 1], -1))
        return Verdict(depths[..., 0], trust[..., 0], bin_depths, log_weights)


def _median(weights: Tensor, bin_depths: Tensor, step: Tensor) -> Tensor:
    """Metres (B, K), with each bin's weight spread evenly over it. A mean would mix two objects."""
    before = weights.cumsum(-1) - weights
    bins_below = ((0.5 - before) / (weights + 1e-9)).clamp(0, 1).sum(-1)
    return bin_depths[..., 0] + (bins_below - 0.5) * step


def _profile(
    members: Members, frustums: Frustums, bin_depths: Tensor, step: Tensor, scene: Scene
) -> Tensor:
    """For each bin (B, K, bins, 6): its echoes by column, those in the box, and their mean row."""
    offsets = (members.values[..., 0] - bin_depths[..., :1]) / step[..., None]
    bins = torch.arange(_BINS, device=step.device)
    shares = _shares(offsets[:, :, None] - bins[:, None])
    across = members.points[..., 0] * frustums.widening[..., None]  # The box spans -1 to 1.
    columns = (across + _COLUMNS // 2).floor().clamp(0, _COLUMNS - 1)
    in_column = columns[..., None] == torch.arange(_COLUMNS, device=step.device)
    # The box spans -1 at its top to 0 at its foot.
    rows = take(scene.echoes()[0][..., 1], members.indices) - frustums.bottom[..., None]
    rows = rows / (frustums.bottom - frustums.top).clamp(min=1)[..., None]
    in_box = (across.abs() < 1) & (rows > -1.1) & (rows < 0.1)
    of_echoes = torch.cat(
        [in_column.float(), in_box[..., None].float(), rows.asinh()[..., None]], -1
    )
    counts, row_sums = (shares @ (of_echoes * members.mask[..., None])).split(_COLUMNS + 1, -1)
    totals = counts[..., :_COLUMNS].sum(-1, keepdim=True)
    return torch.cat([counts.log1p(), row_sums / (totals + 0.1)], -1)


def _describe(
    proposals: Objects, fused: Tensor, bound: Tensor, spreads: Tensor, scene: Scene
) -> Tensor:
    """How the object looks, and how well the fused depth suits that: (B, K, 10), about 0."""
    length, height, width = proposals.sizes.unbind(-1)
    box_width, box_height = (proposals.box_sizes.clamp(min=1) / scene.focal).unbind(-1)
    along_sight = length * proposals.alphas.sin().abs() + width * proposals.alphas.cos().abs()
    disagreement = (fused / proposals.depths).log() / spreads
    features = [
        disagreement / 2,
        disagreement.abs() / 2,
        spreads.log() + 2,
        (box_height * fused / height).log(),
        (box_width * fused / length).log(),
        (box_width / box_height).log(),
        (length / bound).log() + 1,
        along_sight / bound,
        bound.log() - 2,
        fused.log() - 4,
    ]
    return torch.stack(features, -1).clamp(-5, 5)
