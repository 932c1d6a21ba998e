"""The detector here finds red things, and scores them by their size in what it is shown."""

import json
from pathlib import Path

import cv2
import numpy as np
import pytest

from gaussianfusion.geometry.camera import nominal_pinhole
from gaussianfusion.labelling import box_detectors
from gaussianfusion.labelling.buoys import find_buoy
from gaussianfusion.labelling.sightings import IGNORE, Box2D
from gaussianfusion.labelling.teacher import FloatingEchoes, teach_picture
from gaussianfusion.models.checkpoints import read_checkpoint
from helpers import TINY

NO_ECHOES = FloatingEchoes(np.zeros((0, 4)), np.zeros(0), np.zeros(0), np.zeros(0, bool))
CAMERA = dict(cam2img=nominal_pinhole(1000, 500).tolist(), width=1000, height=500)
FRAME = dict(images=dict(CAM_FRONT=CAMERA))


def find_red(image):
    parts = cv2.connectedComponentsWithStats(np.uint8(image[..., 2] > 240))[2][1:]
    found = [
        Box2D((x, y, x + w, y + h), "boat", -1, min(1.0, 10 * w / image.shape[1]))
        for x, y, w, h, _ in parts.tolist()
    ]
    return [box for box in found if box.score >= 0.15]


def sea(*boats):
    image = np.random.default_rng(0).integers(80, 88, (500, 1000, 3), np.uint8)
    image[:200] = 190
    for x1, y1, x2, y2 in boats:
        image[y1:y2, x1:x2] = 0, 0, 255
    return image


def taught(image, echoes=NO_ECHOES):
    boxes = teach_picture(find_red, image, FRAME, echoes, 0.7)
    kinds = "boat", "buoy", IGNORE
    return {kind: sorted(b.bbox for b in boxes if b.kind == kind) for kind in kinds}


@pytest.mark.parametrize("left", range(170, 260, 12))
def test_a_far_boat_is_labelled_once_wherever_the_crops_meet(left):
    boat, ship = (left, 205, left + 20, 211), (400, 190, 900, 260)
    assert [box.bbox for box in find_red(sea(boat, ship)) if box.score > 0.7] == [ship]
    assert taught(sea(boat, ship)) == {"boat": [boat, ship], "buoy": [], IGNORE: []}


def test_what_the_teacher_half_sees_is_ignored():
    assert taught(sea((50, 205, 58, 209))) == {"boat": [], "buoy": [], IGNORE: [(50, 205, 58, 209)]}


def test_echoes_place_the_crops_and_label_what_lasts_and_shows():
    boat = (100, 420, 120, 426)  # far below the horizon's crops
    image = sea(boat)
    image[300:312, 500:506] = image[300:312, 700:706] = 0, 200, 200
    regions = [
        [90, 400, 130, 440],
        [480, 280, 520, 325],
        [680, 280, 720, 325],
        [880, 280, 920, 325],
    ]
    waterlines, lasting = np.array([426, 312, 312, 312]), np.array([True, True, False, True])
    echoes = FloatingEchoes(np.array(regions), waterlines, np.full(4, 200.0), lasting)
    found = taught(image, echoes)
    assert found["boat"] == [boat] and found["buoy"] == [(499.5, 299.5, 505.5, 311.5)]
    assert found[IGNORE] == [tuple(region) for region in regions[2:]]


def test_glitter_and_things_above_the_water_are_no_buoys():
    image, region = sea((500, 300, 506, 312)), np.array([480, 280, 520, 325])
    assert find_buoy(image, region, 312, 5.0) and not find_buoy(image, region, 322, 5.0)
    for x, y in np.random.default_rng(0).integers([440, 280], [560, 325], (60, 2)):
        cv2.circle(image, (x, y), 3, (255, 255, 255), -1)
    assert not find_buoy(image, region, 312, 5.0)


def test_pictures_become_a_model_that_other_commands_take(
    tmp_path, monkeypatch, gfpp, refused, tiny
):
    (tmp_path / "day").mkdir()
    for index in range(14):
        boats = [(x + 9 * index, 210, x + 9 * index + 30, 220) for x in (50, 300, 550, 800)]
        cv2.imwrite(str(tmp_path / f"day/{index}.PNG"), sea(*boats))
    options = [f"{key}={value}".replace(" ", "") for key, value in TINY.items()]
    with monkeypatch.context() as patch:
        patch.setattr(box_detectors, "open_detector", lambda *_: find_red)
        arguments = "teach", tmp_path / "day", "--work-dir", tmp_path / "w"
        assert "20 are needed" in refused(*arguments, "--max-frames", 3)
        options.append("model.backbone.pretrained=False")
        best = gfpp(*arguments, "--cfg-options", *options).strip()
    assert read_checkpoint(Path(best))["meta"]["max_epochs"] == TINY["train_cfg.max_epochs"]
    labels = json.loads((tmp_path / "w/labelled/labels.json").read_text())
    assert len(labels["annotations"]) == 14 * 4

    out = "--data", tiny, "--out", tmp_path / "targets.jsonl", "--threshold", 1e-4
    assert "as --detector" in refused("predict", best, *out)
    gfpp("predict", "--detector", best, *out)
    lines = [json.loads(line) for line in (tmp_path / "targets.jsonl").read_text().splitlines()]
    sources = {target["range_source"] for line in lines for target in line["targets"]}
    assert sources and "camera" not in sources


def test_an_empty_folder_is_refused(tmp_path, refused):
    assert "no pictures" in refused("teach", tmp_path, "--work-dir", tmp_path / "w")
