"""A small network that weighs each echo of a range profile against "no echo"."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from gaussianfusion.models.associators.mixture import Mixture
from gaussianfusion.models.associators.profile import Profile
from gaussianfusion.models.structures import bounded_exp, masked_max


class Evidence(NamedTuple):
    """What a scorer sees."""

    described: Tensor  # (B, K, F), the object's features
    profile: Profile
    hulls: Tensor  # (B, K, BINS), metres that the centre may lie behind each bin's echo
    camera: Mixture  # the "no echo" hypothesis alone
    priors: Tensor  # (B, K, BINS), the log odds that the scorer adds to


def small_net(inputs: int, width: int, outputs: int) -> nn.Sequential:
    """Two layers whose output starts near 0."""
    last = nn.Linear(width, outputs)
    nn.init.normal_(last.weight, std=0.01)
    nn.init.zeros_(last.bias)
    return nn.Sequential(nn.Linear(inputs, width), nn.SiLU(), last)


class Scorer(nn.Module):
    """Turns the evidence into a distribution over each object's depth."""

    no_echo_prior: Tensor

    def __init__(self, of_objects: int, features: int, width: int) -> None:
        super().__init__()
        # Log odds: nearly everything afloat has an echo.
        self.register_buffer("no_echo_prior", torch.tensor(-3.0))
        self.describe = nn.Linear(of_objects, width)
        self.embed = nn.Sequential(nn.Linear(features, width), nn.SiLU(), nn.Linear(width, width))
        self.neighbours = nn.ModuleList(
            nn.Conv2d(width, width, (1, 3), padding=(0, step), dilation=step) for step in (1, 2, 4)
        )
        self.overview = nn.Linear(width, width)
        self.hypothesis, self.no_echo = small_net(width, width, 3), small_net(width, width, 1)

    def forward(self, evidence: Evidence) -> tuple[Mixture, Tensor]:
        """The mixture, and each bin's features (B, K, BINS, width)."""
        described, profile, hull, camera, priors = evidence
        own = self.describe(described)
        x = self.embed(profile.features) + own[:, :, None]
        for layer in self.neighbours:
            x = x + layer(nn.functional.silu(x).permute(0, 3, 1, 2)).permute(0, 2, 3, 1)
        overview = self.overview(masked_max(x, profile.filled))
        x = nn.functional.layer_norm(x, x.shape[-1:])
        logits, residuals, log_scales = self.hypothesis(x + overview[:, :, None]).unbind(-1)
        logits = [
            self.no_echo(overview + own) + self.no_echo_prior,
            torch.where(profile.filled, logits + priors, -1e4),
        ]
        depths = (profile.depths + hull * (residuals + 0.2).tanh()).clamp(min=0.1)
        scales = hull * (0.01 + bounded_exp(log_scales - 2))
        return Mixture(
            torch.cat(logits, -1).log_softmax(-1),
            torch.cat([camera.depths.detach(), depths], -1),
            torch.cat([camera.scales.detach(), scales], -1),
        ), x
