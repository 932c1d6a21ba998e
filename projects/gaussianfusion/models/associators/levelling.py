"""The water plane, corrected from where the other objects in the frame stand.

From 3 m up, an attitude that is 0.3° off moves every waterline by as much as a boat at 300 m lies
below one at 600 m. But the error is the same for the whole frame, and objects that radar has ranged
measure it. Where no plane is known, as on a road, they measure the plane itself.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn

from gaussianfusion.models.associators.mixture import Mixture
from gaussianfusion.models.associators.profile import waterline_dip
from gaussianfusion.models.structures import Objects, Scene

_OUTLIER = 4.0  # degrees of freedom of a foot's error
# Starting values, which training adjusts. Deviations of pitch, roll and height, in radians and
# metres, without a stated plane and with one:
_SPREADS = (0.015, 0.02, 0.6), (math.radians(0.3), math.radians(0.3), 0.2)
_FOOT = 0.4, 0.05  # a foot's deviation in pixels, and in heights of its box
_HEIGHT = 2.0  # metres, of the camera without a stated plane


def _inverse(matrices: Tensor) -> Tensor:
    """Of positive definite (..., 3, 3), by elimination, since ONNX has no solver."""
    eye = torch.eye(3, device=matrices.device)
    rows = torch.cat([matrices, eye.expand_as(matrices)], -1)
    for k in range(3):
        pivot = rows[..., k, None, :] / rows[..., k, k, None, None]
        rows = torch.where(eye[:, k, None] > 0, pivot, rows - rows[..., k, None] * pivot)
    return rows[..., 3:]


class Plane(NamedTuple):
    """For each object, an estimate of the plane that owes nothing to the object itself.

    A foot at depth z and bearing x/z dips by `mean` · (1, x/z, 1/z): pitch, roll and height.
    """

    mean: Tensor  # (B, K, 3)
    covariance: Tensor  # (B, K, 3, 3)
    across: Tensor  # (B, K), the object's x/z
    dip: Tensor  # (B, K), of its foot
    noise: Tensor  # (B, K), the variance of that

    def miss(self, depths: Tensor) -> tuple[Tensor, Tensor]:
        """How far each foot lies below the plane at depths (B, K, n), and the deviation of that."""
        terms = _terms(self.across[..., None], 1 / depths)
        variance = ((terms @ self.covariance) * terms).sum(-1).clamp(min=0) + self.noise[..., None]
        return self.dip[..., None] - (terms * self.mean[:, :, None]).sum(-1), variance.sqrt()


def _terms(across: Tensor, nearness: Tensor) -> Tensor:
    return torch.stack([torch.ones_like(nearness), across.expand_as(nearness), nearness], -1)


class Leveller(nn.Module):
    """Fits the plane by Bayesian least squares. It learns the prior, and how exact a foot is."""

    first_spreads: Tensor
    first_foot: Tensor

    def __init__(self) -> None:
        super().__init__()
        # Buffers, because a CUDA graph cannot copy from the host.
        self.register_buffer("first_spreads", torch.tensor(_SPREADS), persistent=False)
        self.register_buffer("first_foot", torch.tensor(_FOOT), persistent=False)
        # Each is 0 at its starting value, so that weight decay is harmless.
        self.spreads = nn.Parameter(torch.zeros(2, 3))
        self.foot = nn.Parameter(torch.zeros(2))
        self.mounting = nn.Parameter(torch.zeros(2))  # tilt and height, without a stated plane

    def forward(
        self, objects: Objects, scene: Scene, first: Mixture, faces: Tensor, reliance: Tensor
    ) -> Plane:
        """The plane, for each object, as the other objects show it.

        `faces` (B, K, H) is the depth of each hypothesis's near face. `reliance` (B, K, K) is how
        far the object of a row may rely on that of a column, from 0 to 1.
        """
        above = scene.water_plane[:, None, 3]
        known = above > 0
        foot = scene.slopes(objects.boxes[..., 2:])[..., 1]
        dip = torch.where(known, waterline_dip(objects, scene), foot - 0.03 * self.mounting[0])
        across = scene.slopes(objects.box_centres)[..., 0]
        height = torch.where(known, above, _HEIGHT * (3 * self.mounting[1]).exp())
        prior = torch.stack([0 * height, 0 * height, height], -1)
        spreads = (self.first_spreads * (3 * self.spreads).exp())[known.long()]
        fixed, share = self.first_foot * (3 * self.foot).exp()
        noise = (fixed**2 + (share * objects.box_sizes[..., 1]) ** 2) / scene.focal[..., 1] ** 2

        weights = first.log_weights.exp()
        nearness = (weights / faces).sum(-1)
        doubts = (1 / faces - nearness[..., None]) ** 2 + (first.scales / faces**2) ** 2
        precision = 1 / (noise + height**2 * (weights * doubts).sum(-1))
        # In units of the prior's spreads, where the sums are well conditioned.
        terms = _terms(across, nearness) * spreads
        residuals = dip - height * nearness
        outer = (terms[..., None] * terms[..., None, :]).flatten(2)
        trust = reliance * precision[:, None]
        eye = torch.eye(3, device=dip.device)
        for again in (True, False):
            covariance = _inverse((trust @ outer).unflatten(2, (3, 3)) + eye)
            mean = (covariance * (trust @ (terms * residuals[..., None]))[:, :, None]).sum(-1)
            if again:  # A foot that the others contradict is hidden, or wrongly ranged.
                doubt = 1 / precision + ((terms[:, :, None] @ covariance)[:, :, 0] * terms).sum(-1)
                odd = (residuals - (terms * mean).sum(-1)) ** 2 / doubt
                trust = trust * ((_OUTLIER + 1) / (_OUTLIER + odd.detach()))[:, None]
        covariance = covariance * spreads[..., None] * spreads[..., None, :]
        return Plane(prior + mean * spreads, covariance, across, dip, noise)
