"""The batched associators against slow versions that take one object at a time."""

import math

import numpy as np
import pytest
import torch
from mmdet3d.registry import MODELS
from torch.distributions import MultivariateNormal

from gaussianfusion.geometry.boxes import box_corners
from gaussianfusion.models import DynamicFrustum, RadarPillar, StaticFrustum
from gaussianfusion.models.associators.encoders import MaskedBatchNorm, farthest_points
from helpers import (
    METAINFO,
    assert_same_with_gradients,
    crowd,
    make_objects,
    make_scene,
    make_truth,
)

FRUSTUM = dict(type="StaticFrustum", epsilon=0.5, delta=1.0)
ASSOCIATORS = dict(
    rgpnet_b=dict(type="RGPNet", encoder=dict(type="MixerEncoder", tokens=16)),
    rgpnet_b_padded=dict(type="RGPNet", encoder=dict(type="MixerEncoder", tokens=512)),
    rgpnet_a=dict(type="RGPNet", encoder=dict(type="PointEncoder")),
    rgpnet_a_norm=dict(
        type="RGPNet", encoder=dict(type="PointEncoder", batch_norm=True, dropout=0.2)
    ),
    rgpnet_pointnet2=dict(type="RGPNet", encoder=dict(type="PointNet2Encoder")),
    nearest=dict(type="NearestAssociator"),
    gaussian=dict(type="GaussianAssociator"),
    lfanet=dict(type="LFANet", features=16),
)


def build(name, **options):
    return MODELS.build(dict(ASSOCIATORS[name], frustum=FRUSTUM, metainfo=METAINFO, **options))


def slow_members(objects, scene, b, k):
    """Normalised points (n, 2), nearest the centre first; their depths; the column's half width;
    and the tolerance."""
    x1, _, x2, _ = objects.boxes[b, k].tolist()
    depth, (length, _, width) = objects.depths[b, k].item(), objects.sizes[b, k].tolist()
    centre, half = (x1 + x2) / 2, (x2 - x1) * 1.5 / 2
    yaw = objects.alphas[b, k].item() + math.atan2(centre - 120, 200)
    tolerance = length * abs(math.sin(yaw)) + width * abs(math.cos(yaw))
    cells = range(math.floor((centre - half) / 4), math.ceil((centre + half) / 4) + 1)
    rows = []
    for x, _, z, _ in scene.radar[b, scene.radar_mask[b] & objects.valid[b, k]].tolist():
        u = 120 + 200 * x / z
        pillar = range(math.floor((u - 20 / z) / 4), math.floor((u + 20 / z) / 4) + 1)
        if 0 <= u < 256 and set(pillar) & set(cells) and abs(z - depth) < tolerance:
            rows.append([(u - centre) / half, (z - depth) / tolerance, z])
    rows = torch.tensor(sorted(rows, key=lambda row: math.hypot(*row[:2]))).view(-1, 3)
    return rows[:, :2], rows[:, 2], half, tolerance


def slow_farthest(points, count):
    chosen = [0]
    while len(chosen) < min(count, len(points)):
        chosen.append(int(torch.cdist(points, points[chosen]).amin(1).argmax()))
    return chosen


def slow_mixer(encoder, points):
    points = points[slow_farthest(points, encoder.tokens)]
    x = encoder.embed(points[points[:, 1].argsort()])
    padded = torch.cat([encoder.token_norm(x), torch.zeros(encoder.tokens - len(x), 64)])
    x = x + encoder.token_mix(padded.T).T[: len(x)]
    return (x + encoder.channel_mix(encoder.channel_norm(x))).amax(0)


def slow_points(encoder, x):
    for index, layer in enumerate(encoder.layers):
        x = (encoder.norms[index](layer(x)) if encoder.norms else layer(x)).relu()
    return x.amax(0)


def slow_pointnet2(encoder, points):
    features = points[:, :0]
    for level in encoder.levels:
        centres, rows = points[slow_farthest(points, level.centres)], []
        for centre in centres:
            gaps = (points - centre).norm(dim=1)
            groups = [
                [i for i in gaps.argsort()[:16].tolist() if gaps[i] <= radius]
                for radius in level.radii
            ]
            inputs = [torch.cat([points[group] - centre, features[group]], 1) for group in groups]
            rows.append(torch.cat([net(x).amax(0) for net, x in zip(level.scales, inputs)]))
        points, features = centres, torch.stack(rows)
    return encoder.whole(torch.cat([points, features], 1)).amax(0)


SLOW_ENCODERS = dict(
    MixerEncoder=slow_mixer, PointEncoder=slow_points, PointNet2Encoder=slow_pointnet2
)


def slow_gaussian(net, points):
    features = SLOW_ENCODERS[type(net.encoder).__name__](net.encoder, points)
    log_u, log_z, tilt = net.covariance(features)
    su, sz = ((v + math.log(0.4) / 2).clamp(-2, 5).exp() for v in (log_u, log_z))
    cross = 0.99 * tilt.tanh() * su * sz
    covariance = torch.stack([su**2 + 1e-6, cross, cross, sz**2 + 1e-6]).view(2, 2)
    return MultivariateNormal(net.mean(features), covariance)


@pytest.mark.parametrize("name", [name for name in ASSOCIATORS if name.startswith("rgpnet")])
def test_rgpnet_equals_one_object_at_a_time(name):
    net, (objects, scene) = build(name).eval(), crowd()
    for layer in (net.mean, net.covariance):
        torch.nn.init.normal_(layer.weight, std=0.05)
    labels = objects._replace(depths=objects.depths + 5 * torch.randn(2, 7))
    found = net(objects, scene, make_truth(labels))
    depths, losses, sizes = [], [], []
    for b, k in torch.cartesian_prod(torch.arange(2), torch.arange(7)).tolist():
        points, z, _, tolerance = slow_members(objects, scene, b, k)
        assert found.valid[b, k] == (len(z) > 0)
        if len(z):
            gaussian = slow_gaussian(net, points)
            depths.append(gaussian.log_prob(points).softmax(0) @ z)
            goal = torch.tensor([0, (labels.depths - objects.depths)[b, k] / tolerance])
            if goal.abs().max() <= 1:
                likelihood = -gaussian.log_prob(goal) - math.log(2 * math.pi)
                losses.append(
                    0.8 * (depths[-1] - labels.depths[b, k]).abs() / tolerance + 0.2 * likelihood
                )
        sizes.append(len(z))
    assert min(sizes) == 0 and max(sizes) > 32 and 0 < len(losses) < len(depths)
    parameters = list(net.parameters())
    assert_same_with_gradients(found.values[..., 0][found.valid], torch.stack(depths), parameters)
    assert_same_with_gradients(sum(found.losses.values()), torch.stack(losses).mean(), parameters)


@pytest.mark.parametrize("name", ["nearest", "gaussian"])
def test_fixed_rules_equal_one_object_at_a_time(name):
    objects, scene = crowd()
    found = build(name)(objects, scene)
    for b, k in found.valid.nonzero().tolist():
        points, z, half, tolerance = slow_members(objects, scene, b, k)
        offsets = points * torch.tensor([half, tolerance])
        variances = 0.1 * torch.tensor([2 * half, 2 * tolerance]) ** 2
        weights = torch.exp(-0.5 * (offsets**2 / variances).sum(1))
        wanted = z.min() if name == "nearest" else weights @ z / weights.sum()
        torch.testing.assert_close(found.values[b, k, 0], wanted, rtol=1e-5, atol=0)
    assert found.valid.sum() > 9


def test_a_frustum_s_edge_weighs_0_287_and_other_columns_are_fused_alike():
    objects = make_objects([[[110, 60, 130, 70]]], [[50]], alphas=0.0)
    found = build("gaussian", columns=["vx"])(
        objects, make_scene([[[0, 2, 50, 0], [0, 2, 52.9999, 1]]])
    )
    assert found.values[0, 0].tolist() == pytest.approx(
        [50 + 3 * 0.287 / 1.287, 0.287 / 1.287], abs=1e-3
    )


def test_lfanet_equals_one_object_at_a_time():
    net, (objects, scene) = build("lfanet"), crowd()
    found, depths, drawn = net(objects, scene), [], 0
    boxes = torch.cat([objects.positions(scene), objects.sizes, objects.yaws(scene)[..., None]], -1)
    members = net.pillar.members(net.frustums(objects, scene), scene)
    for b, k in found.valid.nonzero().tolist():
        corners = box_corners(boxes[b, k])[0]
        bearings = np.arctan2(corners[:, 0], corners[:, 2])
        depth = boxes[b, k, 2].item()
        tolerance = np.ptp(corners[:, 2])
        slopes = np.tan(
            (bearings.min() + bearings.max()) / 2 + np.ptp(bearings) * np.array([-0.75, 0.75])
        )
        assert found.frustums[b, k].tolist() == pytest.approx(
            [*slopes, depth - tolerance, depth + tolerance], abs=1e-3
        )
        xs = np.outer(slopes, [depth - tolerance, depth + tolerance])
        side, picture = max(np.ptp(xs), 2 * tolerance), torch.zeros(48, 48)
        for x, _, z, _ in sorted(
            scene.radar[b, members[b, k]].tolist(), key=lambda point: -point[2]
        ):
            row, column = (
                math.floor(32 * v / side + 16) + 8
                for v in (z - depth, x - (xs.min() + xs.max()) / 2)
            )
            picture[row - 1 : row + 2, column - 1 : column + 2] = z / 200
        drawn += (picture > 0).sum()
        depths.append(40 * net.net(picture[None, None, 8:40, 8:40]).exp()[0, 0])
    assert drawn > 500
    assert_same_with_gradients(
        found.values[..., 0][found.valid], torch.stack(depths), list(net.parameters()), 1e-5
    )


@pytest.mark.parametrize("column", [6, 128, 250])
def test_lfanet_learns_to_follow_the_echo_anywhere_in_the_image(column):
    net, z = build("lfanet"), torch.linspace(46, 54, 8)[:, None]
    objects = make_objects([[[column - 6, 60, column + 6, 70]]] * 8, [[50]] * 8)
    scene = make_scene(torch.stack([(column - 120) / 200 * z, 0 * z, z, 0 * z], -1))
    optimiser = torch.optim.Adam(net.parameters(), 0.002)
    for _ in range(120):
        optimiser.zero_grad()
        found = net(objects, scene, make_truth(objects._replace(depths=z)))
        found.losses["loss_lfa"].backward()
        optimiser.step()
    assert found.values[-1, 0, 0] - found.values[0, 0, 0] > 5


def test_batch_norm_ignores_padding():
    norm, x, mask = MaskedBatchNorm(3), torch.randn(4, 5, 3), torch.rand(4, 5) < 0.6
    torch.testing.assert_close(norm.masked(x, mask)[mask], torch.nn.BatchNorm1d(3)(x[mask]))


@pytest.mark.parametrize("name", [name for name in ASSOCIATORS if name != "lfanet"])
@pytest.mark.parametrize("column", [6, 70, 128, 250])
def test_moving_the_echo_moves_the_depth_anywhere_in_the_image(name, column):
    net, objects = build(name).eval(), make_objects([[[column - 6, 60, column + 6, 70]]], [[50]])
    depths = [
        net(objects, make_scene([[[(column - 120) / 200 * z, 2, z, 0]]])).values.item()
        for z in (47, 53)
    ]
    assert depths == pytest.approx([47, 53])


@pytest.mark.parametrize("name", [name for name in ASSOCIATORS if "net" in name])
def test_every_learned_part_gets_a_gradient_at_the_start(name):
    net, (objects, scene) = build(name), crowd()
    truth = make_truth(objects._replace(depths=objects.depths + 1))
    sum(net(objects, scene, truth).losses.values()).backward()
    assert [name for name, p in net.named_parameters() if not p.grad.abs().max() > 0] == []


def test_the_thesis_s_parameter_count():
    nets = build("rgpnet_a"), build("rgpnet_b", encoder=dict(type="MixerEncoder"))
    assert [sum(parameter.numel() for parameter in net.parameters()) for net in nets] == [
        4677,
        42117,
    ]


def test_dynamic_frustums_have_the_thesis_s_values():
    epsilon, delta = DynamicFrustum().enlargement(torch.tensor([100.0, 250, 500, 1000]))
    assert epsilon.tolist() == pytest.approx([0.55, 0.8125, 1.75, 2])
    assert delta.tolist() == pytest.approx([1.05, 1.3125, 2.25, 6])
    assert StaticFrustum(5, 8).enlargement(torch.tensor([900.0])) == (5, 8)


def test_pillars_with_a_height_must_reach_the_box_and_nothing_enters_from_behind():
    scene = make_scene([[[0, 2, 50, 0], [0, 9, 50, 0], [0, -2, -1, 0]]])
    frustums = StaticFrustum(0, 20)(make_objects([[[110, 60, 130, 72]]], [[50]]), scene)
    assert RadarPillar().members(frustums, scene).tolist() == [[[True, True, False]]]
    assert RadarPillar(height=3).members(frustums, scene).tolist() == [[[True, False, False]]]


def test_farthest_points_take_each_real_point_once_even_if_they_coincide():
    mask = torch.tensor([[True, True, True, False]])
    index, real = farthest_points(torch.tensor([[[0.0, 0], [0, 0], [1, 0], [9, 9]]]), mask, 4)
    assert index[real].tolist() == [0, 2, 1]
