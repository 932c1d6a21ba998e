"""Point encoders for RGPNet: points (G, n, 2) with a mask (G, n) in, features (G, 64) out."""

import torch
import torch.nn.functional as F
from mmdet3d.registry import MODELS
from torch import Tensor, nn

from gaussianfusion.models.structures import take

WIDTH = 64


@torch.no_grad()
def farthest_points(points: Tensor, mask: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Farthest-point sampling from the first point on: indices and a mask, both (G, count)."""
    x, y = points[..., 0].contiguous(), points[..., 1].contiguous()
    # Padding, and points already taken, stay at -1 and are chosen only when nothing else is left.
    distance = torch.where(mask, torch.inf, -1.0)
    index = torch.zeros_like(mask[:, :1], dtype=torch.long)
    gaps, chosen = [], []
    for _ in range(count):
        chosen.append(index)
        gaps.append(distance.gather(1, index))
        dx, dy = x - x.gather(1, index), y - y.gather(1, index)
        distance = torch.minimum(distance, torch.addcmul(dx * dx, dy, dy)).scatter_(1, index, -1.0)
        index = distance.argmax(1, keepdim=True)
    return torch.cat(chosen, 1), torch.cat(gaps, 1) >= 0


def masked_max(features: Tensor, mask: Tensor) -> Tensor:
    """The maximum of (..., n, C) over the real points of `mask` (..., n); 0 with none."""
    pooled = torch.where(mask[..., None], features, -1e30).amax(-2)
    return pooled * mask.any(-1, keepdim=True)


def _two_layers(width: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(width, width), nn.GELU(), nn.Linear(width, width))


@MODELS.register_module()
class MixerEncoder(nn.Module):
    """RGPNet-B: one MLP-Mixer block on exactly `tokens` points, sorted by depth."""

    def __init__(self, tokens: int = 128) -> None:
        super().__init__()
        self.tokens = tokens
        self.embed = nn.Linear(2, WIDTH)
        self.token_norm, self.token_mix = nn.LayerNorm(WIDTH), _two_layers(tokens)
        self.channel_norm, self.channel_mix = nn.LayerNorm(WIDTH), _two_layers(WIDTH)

    def forward(self, points: Tensor, mask: Tensor) -> Tensor:
        missing = self.tokens - points.shape[1]
        if missing >= 0:
            points, mask = F.pad(points, (0, 0, 0, missing)), F.pad(mask, (0, missing))
        else:
            index, mask = farthest_points(points, mask, self.tokens)
            points = take(points, index)
        # Token mixing depends on order. The column breaks ties, which a radar image's grid has.
        key = points[..., 1].double() + 1e-9 * points[..., 0].double()
        order = torch.where(mask, key, torch.inf).topk(self.tokens, largest=False).indices
        points, mask = take(points, order), take(mask, order)
        x = self.embed(points)
        x = x + self.token_mix((self.token_norm(x) * mask[..., None]).mT).mT
        return masked_max(x + self.channel_mix(self.channel_norm(x)), mask)
