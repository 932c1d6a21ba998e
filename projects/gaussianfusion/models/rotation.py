"""An angle as two overlapping bins, centred on -pi/2 and +pi/2.

Each bin has four values: the logits "outside" and "inside", then the sine and the cosine of the
angle from the bin's centre.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from gaussianfusion.models.structures import masked_mean

_CENTRES = (-math.pi / 2, math.pi / 2)


def decode_angle(code: Tensor) -> Tensor:
    """(..., 8) to radians (...), not wrapped."""
    first = torch.atan2(code[..., 2], code[..., 3]) + _CENTRES[0]
    second = torch.atan2(code[..., 6], code[..., 7]) + _CENTRES[1]
    return torch.where(code[..., 1] > code[..., 5], first, second)


def angle_loss(code: Tensor, angles: Tensor, mask: Tensor) -> Tensor:
    """The loss of codes (B, K, 8) against radians (B, K), by a mask or weights (B, K)."""
    total = code.new_zeros(())
    for values, centre in zip(code.split(4, -1), _CENTRES):
        target = torch.stack([(angles - centre).sin(), (angles - centre).cos()], -1)
        # A bin reaches 120 degrees to each side of its centre.
        inside = target[..., 1] > -0.5
        choice = F.cross_entropy(values[..., :2].transpose(1, 2), inside.long(), reduction="none")
        residual = F.smooth_l1_loss(values[..., 2:], target, reduction="none").sum(-1)
        total = total + masked_mean(choice, mask) + masked_mean(residual, mask * inside)
    return total
