"""The second stage that follows its echo."""

import json

import cv2
import numpy as np
import pytest
import torch
from mmdet3d.registry import MODELS

from helpers import CAM2IMG, METAINFO, make_objects, make_scene, tiny_config


def refine(echo_depths, trust, place=16):
    """One boat 8 m long that the camera puts at 100 m, with an expected error of 20%."""
    associator = dict(type="GaussianAssociator", frustum=dict(type="StaticFrustum"))
    settings = dict(associator=associator, metainfo=METAINFO, in_channels=6, hidden=8)
    head = MODELS.build(dict(settings, type="ResidualFusionHead", depth_noise=0.12)).eval()
    scores = 1e3 * torch.eye(33)[place].view(1, 1, 33, 1)
    head.echo_check.score.register_forward_hook(lambda *_: scores)
    with torch.no_grad():
        for layer, bias in (
            (head.spread.rest[-1], [np.log(0.3 / 0.7)]),  # 0.01 + 0.5 * 0.3 = 0.16
            (head.echo_check.trust[-1], [trust]),
        ):
            layer.weight.zero_()
            layer.bias.copy_(torch.tensor(bias))
        proposals = make_objects([[[110, 60, 130, 80]]], [[100]], alphas=0.0)
        scene = make_scene([[[0, 2, z, 0] for z in echo_depths]])
        patches, cells = torch.randn(1, 1, 9, 6), torch.tensor([[[30, 17]]])
        objects, further = head.refine(proposals, {}, patches, cells, (32, 64), scene)
    return objects.depths.item(), further["radar_ranged"].item(), further["frustums"][0, 0, 2:]


def test_the_camera_s_uncertainty_sizes_the_frustum():
    # Half the boat's width, and 2.5 times 20% of the depth.
    assert refine([150], 1)[2].tolist() == pytest.approx([48.5, 151.5])


def test_depth_is_the_echo_s_plus_a_bounded_residual():
    assert refine([150], 1)[:2] == (pytest.approx(150), True)
    # One and a half lengths, 3 m, and 3% of the depth.
    assert refine([150], 1, place=32)[0] == pytest.approx(150 + 12 + 3 + 4.5)
    assert refine([150], 1, place=8)[0] == pytest.approx(150 - 19.5 / 2)


@pytest.mark.parametrize(("echoes", "trust"), [([150], -1), ([170], 1)])
def test_the_camera_ranges_where_the_echo_is_doubtful_or_missing(echoes, trust):
    assert refine(echoes, trust)[:2] == (100, False)


def write_boats(folder, split, count, rng):
    """Each frame has two boats of any size, so that only their echoes tell their range."""
    images, annotations = [], []
    (folder / split).mkdir(parents=True)
    for index in range(count):
        image, echoes = rng.integers(60, 90, (128, 256, 3), np.uint8), []
        for slope in rng.uniform([-0.4, 0.15], [-0.15, 0.4]):
            z, angle = rng.uniform(35, 60), rng.uniform(0.14, 0.2)
            bbox = [120 + 200 * (slope - angle / 2), 70 - 210 * angle / 4, 200 * angle, 105 * angle]
            cv2.rectangle(image, np.round(bbox).astype(int), (240, 240, 240), -1)
            echoes += [[slope * z + side, 2, z - 1.5] for side in (-1, 0, 1)]
            box = dict(location=[slope * z, z * angle / 4, z], dim=[z * angle / 2, 3, z * angle])
            names = dict(id=len(annotations), image_id=index, category_id=1)
            annotations.append(dict(names, bbox=bbox, rotation_y=0, **box))
        cv2.imwrite(str(folder / split / f"{index}.png"), image)
        radar = np.vstack([np.transpose(echoes), np.zeros((15, len(echoes)))]).tolist()
        camera = dict(width=256, height=128, camera_intrinsic=CAM2IMG)
        images.append(dict(camera, id=index, file_name=f"{index}.png", radar_pc=radar))
    content = dict(images=images, annotations=annotations, categories=[dict(id=1, name="boat")])
    (folder / f"{split}.json").write_text(json.dumps(content))


def test_a_whole_detector_learns_to_find_boats_and_to_range_them_by_radar(tmp_path, gfpp):
    rng = np.random.default_rng(0)
    write_boats(tmp_path / "boats", "train", 24, rng)
    write_boats(tmp_path / "boats", "val", 12, rng)
    gfpp("convert", "benchmark", tmp_path / "boats", "--out", tmp_path / "infos")
    options = {"train_cfg.max_epochs": 30, "train_cfg.val_interval": 30}
    config = tiny_config(tmp_path, "gfpp_dynamic", **options, **{"train_dataloader.batch_size": 4})
    run = "--data", tmp_path / "infos", "--work-dir", tmp_path
    checkpoint = gfpp("train", config, *run).strip()

    def tested(fault):
        option = f"test_faults.{fault}"
        metrics = json.loads(gfpp("test", config, checkpoint, *run, "--cfg-options", option))
        results = json.loads((tmp_path / "results.json").read_text())
        return metrics, np.mean([item["location"][2] for item in results if item["score"] > 0.3])

    (clean, depth), (no_radar, _) = tested("outage=0"), tested("outage=1")
    assert clean["AP50"] > 0.9 and clean["ATE"] < 1.5 and 4 < no_radar["ATE"] < 12
    assert tested("range_offset=2")[1] - depth == pytest.approx(2, abs=0.4)
