import math

import pytest
import torch
from mmdet3d.registry import MODELS

from gaussianfusion.models.branch import gather_patches
from gaussianfusion.models.heatmap import centre_cells
from helpers import (
    METAINFO,
    assert_same_with_gradients,
    crowd,
    make_objects,
    make_scene,
    make_truth,
)


def fusion_head(**options):
    frustum = dict(type="StaticFrustum", epsilon=0.5, delta=1.0)
    associator = dict(type="RGPNet", encoder=dict(type="MixerEncoder", tokens=16), frustum=frustum)
    settings = dict(associator=associator, metainfo=METAINFO, in_channels=6, hidden=16)
    return MODELS.build(dict(settings, type="CenterFusionHead", **options))


def test_secondary_heads_equal_dense_ones_on_a_painted_map():
    head, (objects, scene) = fusion_head(), crowd()
    head.median_focal.fill_(210)
    # Centres in one cell and in neighbouring cells, at other depths.
    objects.boxes[0, 3], objects.boxes[0, 4] = objects.boxes[0, 2], objects.boxes[0, 2] + 4
    torch.nn.init.normal_(head.secondary["depth"].first.weight)
    torch.nn.init.normal_(head.secondary["depth"].rest[-1].weight)
    features, cells = torch.randn(2, 6, 32, 64, requires_grad=True), centre_cells(objects, 32, 64)
    fast, _ = head.refine(objects, {}, gather_patches(features, cells), cells, (32, 64), scene)

    found, painted = head.associator(objects, scene), torch.zeros(2, 1, 32, 64)
    for b in range(2):
        order = [k for k in found.values[b, :, 0].argsort(descending=True) if found.valid[b, k]]
        for k in order:
            (x, y), (w, h) = objects.box_centres[b, k] / 4, objects.box_sizes[b, k] / 4
            rows = slice(max(0, int(y - 0.15 * h)), int(y + 0.15 * h) + 1)
            columns = slice(max(0, int(x - 0.225 * w)), int(x + 0.225 * w) + 1)
            painted[b, 0, rows, columns] = found.values[b, k, 0] / 200
        for k in order:
            painted[b, 0, cells[b, k, 1], cells[b, k, 0]] = found.values[b, k, 0] / 200
    dense = head.secondary["depth"](torch.cat([features, painted], 1))
    slow = 100 * dense[torch.arange(2)[:, None], 0, cells[..., 1], cells[..., 0]].exp()
    assert_same_with_gradients(fast.depths.log(), slow.log(), [features, *head.parameters()])


@pytest.mark.parametrize("relative", [True, False])
def test_a_long_off_axis_rotated_box_survives_encoding_and_decoding(relative):
    head, scene = fusion_head(relative=relative), make_scene(torch.zeros(1, 1, 4))
    objects = make_objects([[[150, 40, 251, 77]]], [[140]], (60, 9, 11), 2.5 - math.atan(0.45))
    truth = make_truth(objects._replace(centres=torch.tensor([[[210, 67.0]]])))
    cells = centre_cells(objects, 32, 64)
    raw = {name: torch.zeros(1, 1, n, requires_grad=True) for name, n in head.BRANCHES.items()}
    optimiser = torch.optim.Rprop(raw.values(), 0.1)
    for _ in range(120):
        optimiser.zero_grad()
        found = head.decode(raw, cells, objects.scores, objects.labels, scene)
        sum(head._primary_losses(raw, found, cells, truth).values()).backward()
        optimiser.step()
    box = [
        *found.positions(scene)[0, 0].tolist(),
        *found.sizes[0, 0].tolist(),
        found.yaws(scene).item(),
    ]
    assert box == pytest.approx([63, -2, 140, 60, 9, 11, 2.5], abs=0.01)
    assert found.boxes[0, 0].tolist() == pytest.approx([150, 40, 251, 77], abs=0.01)


@pytest.mark.parametrize("source", ["predictions", "labels", "noised_labels"])
def test_labels_without_3d_or_velocity_train_only_what_they_know(source):
    head, (objects, scene) = fusion_head(train_frustums=source), crowd()
    features, truth, no = torch.randn(2, 6, 32, 64), make_truth(objects), torch.zeros(2, 7).bool()
    losses = head.loss(features, scene, truth._replace(has_velocity=no))
    assert losses["loss_velocity"] == losses["loss_fused_velocity"] == 0 < losses["loss_depth"]
    losses = head.loss(features, scene, truth._replace(has_velocity=no, has_3d=no))
    assert {k for k, v in losses.items() if v != 0} == {
        "loss_heatmap",
        "loss_offset",
        "loss_box_size",
    }


@pytest.mark.parametrize(("objects_gone", "radar_gone"), [(1, 0), (0, 1), (1, 1)])
def test_empty_frames_give_finite_losses_and_gradients(objects_gone, radar_gone):
    head, (objects, scene) = fusion_head(), crowd()
    if objects_gone:
        objects = objects._replace(valid=torch.zeros(2, 7).bool(), scores=torch.zeros(2, 7))
    if radar_gone:
        scene = make_scene(torch.zeros(2, 1, 4), torch.zeros(2, 1).bool())
    total = sum(head.loss(torch.randn(2, 6, 32, 64), scene, make_truth(objects)).values())
    total.backward()
    assert total.isfinite() and all(p.grad.isfinite().all() for p in head.parameters())
