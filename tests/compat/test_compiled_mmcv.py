"""Our operators against mmcv's compiled ones. These run only where those are installed."""

import sys

import pytest
import torch
from mmcv import ops

from gaussianfusion.compat import ops as stand_ins
from gaussianfusion.models.deform import deform_conv3x3, sampled_conv3x3
from helpers import COMPILED_MMCV, assert_same_with_gradients

pytestmark = pytest.mark.skipif(not COMPILED_MMCV, reason="mmcv-lite has no compiled operators")


def both(monkeypatch, module, compute):
    """What `compute` gives with the compiled operators, and then with ours."""
    compiled = compute()
    monkeypatch.setattr(sys.modules[f"mmcv.ops.{module}"], "ext_module", stand_ins)
    return compiled, compute()


def deformable_inputs(height, width):
    shapes = (2, 4, 6, 7), (2, 18, height, width), (2, 9, height, width), (5, 4, 3, 3)
    return [(2 * torch.randn(shape)).requires_grad_() for shape in shapes]


@pytest.mark.parametrize("ours", [deform_conv3x3, sampled_conv3x3])
def test_our_deformable_layer(ours):
    inputs = deformable_inputs(6, 7)
    assert_same_with_gradients(
        ours(*inputs), ops.modulated_deform_conv2d(*inputs, None, 1, 1), inputs
    )


def test_the_deformable_stand_in(monkeypatch):
    inputs = [*deformable_inputs(3, 4), torch.randn(5, requires_grad=True)]
    weights = torch.randn(2, 5, 3, 4)

    def compute():
        output = ops.modulated_deform_conv2d(*inputs, 2, 1)
        return output, torch.autograd.grad(output, inputs, weights)

    torch.testing.assert_close(
        *both(monkeypatch, "modulated_deform_conv", compute), atol=1e-3, rtol=1e-3
    )


def test_the_overlap_stand_in(monkeypatch):
    boxes = torch.rand(60, 5) * torch.tensor([9, 9, 5, 3, 7]) + 0.1

    def compute():
        return [
            ops.box_iou_rotated(boxes[:30], boxes[30:], mode, aligned)
            for mode in ("iou", "iof")
            for aligned in (False, True)
        ]

    torch.testing.assert_close(*both(monkeypatch, "box_iou_rotated", compute), atol=1e-4, rtol=0)


def test_the_suppression_stand_ins(monkeypatch):
    boxes, scores = torch.rand(200, 5) * torch.tensor([20, 20, 5, 3, 7]) + 0.1, torch.rand(200)
    upright = torch.cat([boxes[:, :2], boxes[:, :2] + boxes[:, 2:4]], 1)
    labels = torch.randint(3, (200,))

    def compute():
        rotated = [ops.nms_rotated(boxes, scores, 0.2, given)[1] for given in (None, labels)]
        return rotated + [ops.nms(upright, scores, 0.3, offset)[1] for offset in (0, 1)]

    torch.testing.assert_close(*both(monkeypatch, "nms", compute))
