import math

import pytest
import torch
import torchvision.ops
from mmcv import ops
from mmcv.ops.focal_loss import SigmoidFocalLossFunction
from mmdet.models.losses.focal_loss import py_sigmoid_focal_loss

from helpers import COMPILED_MMCV, assert_same_with_gradients

stand_in_only = pytest.mark.skipif(COMPILED_MMCV, reason="compiled mmcv is installed")


def test_deformable_convolution_through_mmcv_s_own_autograd():
    shapes = (2, 4, 6, 7), (2, 18, 3, 4), (2, 9, 3, 4), (5, 4, 3, 3), (5,)
    x, offset, mask, weight, bias = inputs = [torch.randn(s, requires_grad=True) for s in shapes]
    direct = torchvision.ops.deform_conv2d(x, offset, weight, bias, 2, 1, mask=mask)
    assert_same_with_gradients(ops.modulated_deform_conv2d(*inputs, 2, 1), direct, inputs)


@stand_in_only
def test_focal_loss_equals_mmdet_s_pure_torch_one():
    logits, labels = torch.randn(6, 3, requires_grad=True), torch.tensor([0, 1, 2, 3, 3, 1])
    slow = py_sigmoid_focal_loss(logits, torch.eye(4)[labels, :3], reduction="none")
    fast = SigmoidFocalLossFunction.apply(logits, labels, 2.0, 0.25, None, "none")
    assert_same_with_gradients(fast, slow, [logits])


def test_rotated_overlap_and_suppression_by_hand():
    boxes = torch.tensor([[0, 0, 2, 2, 0], [0, 0, 2, 2, math.pi / 4], [1, 0, 2, 2, 0]])
    assert ops.box_iou_rotated(boxes[:1], boxes)[0].tolist() == pytest.approx([1, 0.5**0.5, 1 / 3])
    assert ops.nms_rotated(boxes, torch.tensor([0.5, 0.9, 0.7]), 0.5)[1].tolist() == [1, 2]
    upright = torch.tensor([[0.0, 0, 2, 2], [0, 0, 2, 3], [5, 5, 6, 6]])
    assert ops.nms(upright, torch.tensor([0.5, 0.9, 0.7]), 0.5)[1].tolist() == [1, 2]


@stand_in_only
def test_another_operator_says_how_to_get_it():
    with pytest.raises(NotImplementedError, match="compiled mmcv"):
        ops.points_in_boxes_cpu(torch.zeros(1, 1, 3), torch.zeros(1, 1, 7))
