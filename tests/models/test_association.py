"""The batched associators against slow versions that take one object at a time."""

import math

import pytest
import torch
from mmdet3d.registry import MODELS
from torch.distributions import MultivariateNormal

from gaussianfusion.models import DynamicFrustum, RadarPillar, StaticFrustum
from gaussianfusion.models.associators.encoders import farthest_points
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


SLOW_ENCODERS = dict(MixerEncoder=slow_mixer)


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


@pytest.mark.parametrize("name", ASSOCIATORS)
@pytest.mark.parametrize("column", [6, 70, 128, 250])
def test_moving_the_echo_moves_the_depth_anywhere_in_the_image(name, column):
    net, objects = build(name).eval(), make_objects([[[column - 6, 60, column + 6, 70]]], [[50]])
    depths = [
        net(objects, make_scene([[[(column - 120) / 200 * z, 2, z, 0]]])).values.item()
        for z in (47, 53)
    ]
    assert depths == pytest.approx([47, 53])


@pytest.mark.parametrize("name", ASSOCIATORS)
def test_every_learned_part_gets_a_gradient_at_the_start(name):
    net, (objects, scene) = build(name), crowd()
    truth = make_truth(objects._replace(depths=objects.depths + 1))
    sum(net(objects, scene, truth).losses.values()).backward()
    assert [name for name, p in net.named_parameters() if not p.grad.abs().max() > 0] == []


def test_the_thesis_s_parameter_count():
    net = build("rgpnet_b", encoder=dict(type="MixerEncoder"))
    assert sum(parameter.numel() for parameter in net.parameters()) == 42117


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
