import math

import pytest
import torch
import torchvision.ops
from mmdet3d.models.necks import DLANeck

from gaussianfusion.models import DeformableDLANeck, EarlyFusion, TimmBackbone
from gaussianfusion.models.branch import Branch, gather_patches
from gaussianfusion.models.deform import deform_conv3x3, sampled_conv3x3
from gaussianfusion.models.early_fusion import draw_bars
from gaussianfusion.models.heatmap import find_peaks, focal_loss, heatmap_target
from gaussianfusion.models.rotation import angle_loss, decode_angle
from helpers import METAINFO, assert_same_with_gradients, crowd, make_objects, make_truth


@pytest.mark.parametrize("form", [deform_conv3x3, sampled_conv3x3])
@pytest.mark.parametrize("reach", [0.5, 6])
def test_the_deformable_layer_equals_torchvision(reach, form):
    inputs = [torch.randn(2, 5, 7, 9), reach * torch.randn(2, 18, 7, 9), torch.rand(2, 9, 7, 9)]
    x, offset, mask, weight = inputs = [
        v.requires_grad_() for v in (*inputs, torch.randn(4, 5, 3, 3))
    ]
    slow = torchvision.ops.deform_conv2d(x, offset, weight, padding=1, mask=mask)
    assert_same_with_gradients(form(x, offset, mask, weight), slow, inputs)


def test_the_neck_equals_the_stock_one_with_its_weights():
    widths = [4, 8, 12, 16]
    ours, stock = DeformableDLANeck(widths), DLANeck(list(widths), 0, 3, dict(type="BN"))
    for name, parameter in stock.named_parameters():
        if "conv_offset" in name:
            torch.nn.init.normal_(parameter, std=0.1)
    ours.load_state_dict(stock.state_dict())
    maps = [torch.randn(2, w, 16 >> i, 24 >> i, requires_grad=True) for i, w in enumerate(widths)]
    assert_same_with_gradients(ours(maps)[0], stock(maps)[0], maps, 1e-3)


def test_a_branch_at_cells_equals_its_dense_map():
    branch, x = Branch(6, 16, 3, 4), torch.randn(2, 6, 5, 7, requires_grad=True)
    cells = torch.tensor([[[0, 0], [6, 4], [3, 2], [3, 2]], [[6, 0], [0, 4], [1, 1], [2, 1]]])
    dense = branch(x)[torch.arange(2)[:, None], :, cells[..., 1], cells[..., 0]]
    fast = branch.at(gather_patches(x, cells))
    assert_same_with_gradients(fast, dense, [x, *branch.parameters()], 1e-6)


def test_heatmap_peaks_by_hand():
    # A square of 20 cells has a radius of 5, and so a deviation of 11/6.
    objects = make_objects([[[1, 1, 81, 81], [49, 37, 57, 45]]], [[9, 9]])
    objects.labels[0, 1] = 1
    target = heatmap_target(objects, (1, 2, 24, 24))[0]
    assert target[0, 10, 10] == target[1, 10, 13] == 1 and target[1].sum() == 1
    assert (
        target[0, 10, 15] == pytest.approx(math.exp(-0.5 * (30 / 11) ** 2))
        and target[0, 10, 16] == 0
    )
    scores, labels, cells = find_peaks(10 * target[None] - torch.tensor([5, 6]).view(2, 1, 1), 2)
    assert cells.tolist() == [[[10, 10], [13, 10]]] and labels.tolist() == [[0, 1]]
    assert scores[0].tolist() == pytest.approx([0.9933, 0.9820], abs=1e-4)


def test_focal_loss_by_hand_and_with_an_ignore_region():
    truth, logits = make_truth(make_objects([[[0, 0, 4, 4]]], [[9]])), torch.zeros(1, 1, 2, 3)
    assert focal_loss(logits, truth) == pytest.approx(6 * 0.25 * math.log(2))
    truth = truth._replace(ignored=torch.tensor([[[0.0, 0, 7, 7]]]))
    assert focal_loss(logits, truth) == pytest.approx(3 * 0.25 * math.log(2))


def test_angles_are_learnt_and_decoded_all_the_way_round():
    angles, code = torch.linspace(-7, 7, 50)[None], torch.zeros(1, 50, 8, requires_grad=True)
    optimiser = torch.optim.SGD([code], 20)
    for _ in range(40):
        optimiser.zero_grad()
        angle_loss(code, angles, torch.ones(1, 50, dtype=torch.bool)).backward()
        optimiser.step()
    assert (decode_angle(code) - angles).cos().min() > 0.99999


@pytest.mark.parametrize("plane", [(0, 0, 0, 0), (0.05, 0.9985, -0.02, 2)])
def test_bars_equal_drawing_each_echo_from_far_to_near(plane):
    scene = crowd(150)[1]._replace(water_plane=torch.tensor([plane] * 2).float())
    slow, rows = torch.zeros(2, 2, 128, 256), torch.arange(128)
    for b in range(2):
        for x, _, z, vx in sorted(
            scene.radar[b, scene.radar_mask[b]].tolist(), key=lambda p: -p[2]
        ):
            u = 120 + 200 * x / z
            for column in (
                range(max(0, round(u) - 1), min(256, round(u) + 2)) if 0 <= u < 256 else ()
            ):
                inside = rows >= 0
                if plane[1]:
                    y = (plane[3] - plane[0] * (column - 120) / 200 * z - plane[2] * z) / plane[1]
                    inside = (rows <= 70 + 210 * y / z) & (rows >= 70 + 210 * (y - 6) / z)
                slow[b, :, inside, column] = torch.tensor([[z], [vx]])
    torch.testing.assert_close(draw_bars(scene, scene.radar[..., 2:], (128, 256), 3, 6), slow)


def test_early_fusion_starts_as_the_plain_backbone_and_learns():
    backbone = TimmBackbone("mobilenetv4_conv_small", pretrained=False)
    fusion, images = EarlyFusion(backbone, METAINFO, ["vx"]), torch.randn(2, 3, 128, 256)
    fused = fusion(backbone, images, crowd()[1])[0]
    torch.testing.assert_close(fused, backbone(images)[0], atol=1e-4, rtol=1e-4)
    (fused * torch.randn_like(fused)).sum().backward()
    assert fusion.weight.grad.abs().sum((0, 2, 3)).min() > 0
    assert backbone.net.conv_stem.weight.grad.abs().max() > 0
