"""Stand-ins for compiled mmcv operators, with their signatures: most write into an argument."""

from typing import Any

import numpy as np
import shapely
import torch
import torchvision.ops
from torch import Tensor

__all__ = [
    "box_iou_rotated",
    "modulated_deform_conv_backward",
    "modulated_deform_conv_forward",
    "nms",
    "nms_rotated",
    "sigmoid_focal_loss_backward",
    "sigmoid_focal_loss_forward",
]


def _deform(
    x: Tensor, weight: Tensor, bias: Tensor, offset: Tensor, mask: Tensor, o: Any
) -> Tensor:
    stride, padding, dilation = ((o[f"{k}_h"], o[f"{k}_w"]) for k in ("stride", "pad", "dilation"))
    return torchvision.ops.deform_conv2d(
        x, offset, weight, bias if o["with_bias"] else None, stride, padding, dilation, mask
    )


def modulated_deform_conv_forward(*tensors: Tensor, **options: int) -> None:
    x, weight, bias, _, offset, mask, output, _ = tensors
    output.copy_(_deform(x, weight, bias, offset, mask, options))


def modulated_deform_conv_backward(*tensors: Tensor, **options: int) -> None:
    x, weight, bias, _, offset, mask, _, *gradients, grad_output = tensors
    x, weight, bias, offset, mask = leaves = [
        tensor.detach().requires_grad_() for tensor in (x, weight, bias, offset, mask)
    ]
    with torch.enable_grad():
        output = _deform(x, weight, bias, offset, mask, options)
    values = torch.autograd.grad(output, leaves, grad_output, allow_unused=True)
    for gradient, value in zip(gradients, values):
        if value is not None:
            gradient.copy_(value)


def _focal(logits: Tensor, target: Tensor, weight: Tensor, gamma: float, alpha: float) -> Tensor:
    # The label one past the last class is the background.
    one_hot = target[:, None] == torch.arange(logits.shape[1], device=target.device)
    loss = torchvision.ops.sigmoid_focal_loss(logits, one_hot.to(logits.dtype), alpha, gamma)
    return loss * weight[target, None] if weight.numel() else loss


def sigmoid_focal_loss_forward(
    logits: Tensor, target: Tensor, weight: Tensor, output: Tensor, gamma: float, alpha: float
) -> None:
    output.copy_(_focal(logits, target, weight, gamma, alpha))


def sigmoid_focal_loss_backward(
    logits: Tensor, target: Tensor, weight: Tensor, gradient: Tensor, gamma: float, alpha: float
) -> None:
    leaf = logits.detach().requires_grad_()
    with torch.enable_grad():
        total = _focal(leaf, target, weight, gamma, alpha).sum()
    gradient.copy_(torch.autograd.grad(total, leaf)[0])


def nms(boxes: Tensor, scores: Tensor, iou_threshold: float, offset: int) -> Tensor:
    grown = boxes + boxes.new_tensor([0, 0, offset, offset])
    return torchvision.ops.nms(grown, scores, iou_threshold)


def _polygons(boxes: Tensor) -> np.ndarray:
    """Rotated boxes (n, 5) as x, y, width, height, angle."""
    x, y, width, height, angle = boxes[:, :5].detach().cpu().double().numpy().T[..., None]
    u, v = width * [0.5, 0.5, -0.5, -0.5], height * [0.5, -0.5, -0.5, 0.5]
    cos, sin = np.cos(angle), np.sin(angle)
    return np.asarray(
        shapely.polygons(np.stack([x + u * cos - v * sin, y + u * sin + v * cos], -1))
    )


def _overlap(first: np.ndarray, second: np.ndarray, over_first: bool = False) -> np.ndarray:
    shared = shapely.area(shapely.intersection(first, second))
    whole = shapely.area(first) + (0 if over_first else shapely.area(second) - shared)
    return shared / np.maximum(whole, 1e-14)


def box_iou_rotated(
    first: Tensor, second: Tensor, ious: Tensor, mode_flag: int, aligned: bool
) -> None:
    rows = _polygons(first) if aligned else _polygons(first)[:, None]
    ious.copy_(torch.from_numpy(_overlap(rows, _polygons(second), mode_flag == 1)).flatten())


def nms_rotated(
    boxes: Tensor,
    scores: Tensor,
    order: Tensor,
    sorted_boxes: Tensor,
    labels: Tensor,
    iou_threshold: float,
    multi_label: bool,
) -> Tensor:
    # The compiled operator takes labels and does not use them either.
    polygons = _polygons(sorted_boxes)
    tree, keep = shapely.STRtree(polygons), np.ones(len(polygons), bool)
    for index, polygon in enumerate(polygons):
        if keep[index]:
            near = tree.query(polygon)
            near = near[near > index]
            keep[near[_overlap(polygon, polygons[near]) >= iou_threshold]] = False
    return order[torch.from_numpy(keep).to(order.device)]
