import json
from dataclasses import replace

import cv2
import numpy as np
import pytest

from gaussianfusion import Detector, RightView
from gaussianfusion.converters.stereo_water import read_pair
from gaussianfusion.datasets.infos import read_frame_image, read_radar, read_water_mask, write_infos
from gaussianfusion.datasets.label_sets import read_folder, rebase
from gaussianfusion.errors import UserError
from gaussianfusion.geometry import stereo_pairs
from gaussianfusion.geometry.poses import transform
from gaussianfusion.geometry.water import water_frame
from gaussianfusion.stereo import occupancy, surface
from gaussianfusion.stereo.segmenter import load_segmenter
from helpers import all_frames, tiny_config

LEVEL = np.array([0, 1, 0, 2.6])


def sheet(height=2.5, count=3000, slopes=(0.02, -0.03), width=10):
    rng = np.random.default_rng(0)
    x, z = rng.uniform([-width, 8], [width, 40], (count, 2)).T
    return np.column_stack(
        [x, slopes[0] * x + slopes[1] * z + height + rng.normal(0, 0.03, count), z]
    )


def test_the_fit_passes_over_a_quay_and_reflections():
    plane, _ = surface.fit_surface(np.vstack([sheet(), sheet(1.5, 1200), sheet(4, 900)]), LEVEL)
    assert plane == pytest.approx(np.array([-0.02, 1, 0.03, 2.5]) / 1.00065, abs=0.004)


@pytest.mark.parametrize(
    ("points", "cause"),
    [
        (sheet(count=100), "too little"),
        (np.random.default_rng(0).uniform([-9, -2, 5], [9, 6, 40], (3000, 3)), "one plane"),
        (sheet(width=0.3), "narrow"),
        (sheet(height=1), "mounting height"),
        (sheet(slopes=(0.5, 0)), "mounting height"),
    ],
)
def test_the_fit_says_why_it_cannot_tell(points, cause):
    plane, failure = surface.fit_surface(points, LEVEL)
    assert plane is None and cause in failure


def test_the_water_frame_by_hand():
    pitched = water_frame(np.array([0, 0.8, 0.6, 5]))
    assert np.allclose(pitched[:3].T, [[1, 0, 0], [0, 0.8, 0.6], [0, -0.6, 0.8], [0, 4, 3]])


def test_a_block_of_points_becomes_its_box():
    along, across = np.random.default_rng(0).uniform([[-6], [-1.5]], [[6], [1.5]], (2, 9000))
    hull = np.column_stack(
        [10 + 0.8 * along + 0.6 * across, 0 * along - 2, 50 - 0.6 * along + 0.8 * across]
    )
    ripples, bridge, spray = hull * [-1, 0.1, 1], hull * [-1, 2, 2], hull[:3] * [0, 1, 0.5]
    (box,), (score,) = occupancy.grid_boxes(
        occupancy.occupancy(np.vstack([hull, ripples, bridge, spray]))
    )
    assert box[:3] == pytest.approx([10, -1, 50], abs=0.3) and box[4] == 2
    assert 0 < box[3] - 12 < 2.5 and 0 < box[5] - 3 < 2.5  # the filter adds a cell all round
    assert np.tan(box[6]) == pytest.approx(0.75, abs=0.05)
    assert score == pytest.approx(
        0.4 * box[3] ** 2 / (box[3] ** 2 + box[5] ** 2) + 0.2 / 52 + 0.4, abs=0.01
    )


def test_the_real_pohang_pair(samples, tmp_path, gfpp):
    gfpp(
        "convert", "pohang", samples / "pohang00", "--out", tmp_path, "--no-radar", "--stereo-water"
    )
    (frame,) = all_frames(tmp_path)
    rectified, sift = stereo_pairs.rectify(read_pair(tmp_path, frame, 2048)), cv2.SIFT.create(1500)
    (left, first), (right, second) = (sift.detectAndCompute(image, None) for image in rectified[:2])
    pairs = [
        a for a, b in cv2.BFMatcher().knnMatch(first, second, 2) if a.distance < 0.7 * b.distance
    ]
    assert np.median([abs(left[m.queryIdx].pt[1] - right[m.trainIdx].pt[1]) for m in pairs]) < 1

    plane = np.array(frame["water_plane"])
    assert 2.3 < plane[3] < 3.3
    water2cam = water_frame(plane)
    points = stereo_pairs.reconstruct(read_pair(tmp_path, frame, surface.WIDTH))
    grid = occupancy.occupancy(transform(np.linalg.inv(water2cam), points))
    x, z = ((np.argwhere(grid.occupied)[:, ::-1] + 0.5) * occupancy.CELL + occupancy.CORNER).T
    for boat in ((-2.6, 26.6), (8.9, 29.0)):
        assert np.hypot(x - boat[0], z - boat[1]).min() < 2
    # Open water is all before the pontoons, but for the end of one that reaches in from the left.
    assert not ((z < 21) & (x > -5)).any()
    assert "1 frames" in gfpp(
        "predict", "stereo_classical", "--data", tmp_path, "--out", tmp_path / "t.jsonl"
    )
    targets = json.loads((tmp_path / "t.jsonl").read_text())["targets"]
    assert any(
        25 < target["range"] < 35 and target["range_source"] == "stereo" for target in targets
    )


def test_the_simulated_plane_is_found_and_carries_the_radar(stereo, tmp_path, gfpp):
    gfpp("convert", "pohang", stereo.parent / "raw", "--out", tmp_path, "--stereo-water")
    for true, frame in zip(all_frames(stereo), all_frames(tmp_path), strict=True):
        plane, wanted = np.array(frame["water_plane"]), np.array(true["water_plane"])
        assert (
            0 < np.degrees(np.arccos(plane[:3] @ wanted[:3])) < 0.3
            and abs(plane[3] - wanted[3]) < 0.2
        )
        assert read_radar(tmp_path, frame, 9)[:, :3] @ plane[:3] == pytest.approx(
            plane[3], abs=0.01
        )


def test_the_classical_detector_needs_no_checkpoint(stereo, tmp_path, gfpp, refused):
    run = "--data", stereo, "--work-dir", tmp_path
    metrics = json.loads(gfpp("test", "small/stereo_classical", *run, "--split", "train"))
    assert metrics["BEV_by_distance"]["10"]["recall"] > 0.3
    frame, detector = all_frames(stereo)[0], Detector("stereo_classical", threshold=0.01)
    left, right = frame["images"].values()
    images = [read_frame_image(stereo, frame, name) for name in frame["images"]]
    view = RightView(
        images[1], right["cam2img"], right["cam2front"], frame["resting_plane"], right["distortion"]
    )
    targets = detector(images[0], None, left["cam2img"], left["distortion"], right=view)
    tested = [
        e["location"][2]
        for e in json.loads((tmp_path / "results.json").read_text())
        if e["image_id"] == 0
    ]
    assert tested and [target.box_3d[2] for target in targets] == pytest.approx(tested, abs=1e-3)

    with pytest.raises(UserError, match="swap the cameras"):
        swapped = RightView(images[1], right["cam2img"], np.linalg.inv(right["cam2front"]), LEVEL)
        detector(images[0], None, left["cam2img"], right=swapped)
    with pytest.raises(UserError, match="cannot be unknown"):
        detector(images[0], None, left["cam2img"], right=replace(view, resting_plane=np.zeros(4)))
    with pytest.raises(UserError, match="right camera"):
        detector(images[0], None, left["cam2img"])
    assert "no weights to train" in refused("train", "stereo_classical", *run)
    assert "needs its checkpoint" in refused("test", "small/iwod", *run)


def test_a_dropped_right_image_costs_only_its_frame(stereo, tmp_path, gfpp):
    metainfo, splits = read_folder(stereo)
    for frame in splits["train"]:
        rebase(frame, stereo, tmp_path)
    del splits["train"][0]["images"]["CAM_RIGHT"]
    write_infos(tmp_path, metainfo, dict(val=splits["train"]))
    tested = gfpp("test", "small/stereo_classical", "--data", tmp_path, "--work-dir", tmp_path)
    assert json.loads(tested)["frames"] == len(splits["train"]) - 1


def test_stereo_on_data_without_a_right_camera(tiny, tmp_path, refused):
    assert "no right image" in refused(
        "test", "small/stereo_classical", "--data", tiny, "--work-dir", tmp_path
    )
    assert "no right image" in refused(
        "predict", "stereo_classical", "--data", tiny, "--out", tmp_path / "t.jsonl"
    )


def test_the_segmenter_learns_from_masks_and_guides_the_fit(
    stereo, trained, tmp_path, gfpp, refused
):
    options = {
        "train_cfg.max_epochs": 1,
        "train_dataloader.dataset.indices": [0, 1] * 70,
        "optim_wrapper.optimizer.lr": 0.01,
    }
    config = tiny_config(tmp_path, "water_segmenter", **options)
    gfpp("train", config, "--data", stereo, "--work-dir", tmp_path)
    run = (
        config,
        tmp_path / "best.pth",
        "--data",
        stereo,
        "--work-dir",
        tmp_path,
        "--split",
        "train",
    )
    metrics, frame = json.loads(gfpp("test", *run)), all_frames(stereo)[0]
    assert metrics["precision"] > 0.9 and metrics["IoU"] > 0.5
    found = load_segmenter(tmp_path / "best.pth")(read_frame_image(stereo, frame))
    assert read_water_mask(stereo, frame)[found].mean() > 0.9
    convert = (
        "convert",
        "pohang",
        stereo.parent / "raw",
        "--out",
        tmp_path / "out",
        "--no-radar",
        "--segmenter",
    )
    gfpp(*convert, tmp_path / "best.pth")
    assert (
        0 < abs(all_frames(tmp_path / "out")[0]["water_plane"][3] - frame["water_plane"][3]) < 0.2
    )
    assert "not obstacles" in refused("predict", *run[:4], "--out", tmp_path / "targets.jsonl")
    assert "not a water segmenter" in refused(*convert, trained[1] / "best.pth")
