import json
import shutil
from collections import Counter

import numpy as np
import pytest

from gaussianfusion.converters.stereo_water import read_pair
from gaussianfusion.datasets.annotations import box_2d, to_benchmark, velocity
from gaussianfusion.datasets.infos import read_infos, write_radar
from gaussianfusion.datasets.label_sets import read_folder
from gaussianfusion.geometry.lens import Lens
from gaussianfusion.geometry.stereo_pairs import reconstruct
from gaussianfusion.labelling.heights import ANY_HEIGHT, fit_heights
from gaussianfusion.labelling.lift import lift
from gaussianfusion.labelling.sightings import Box2D, Candidate, Sighting
from gaussianfusion.radar.deskew import COLUMNS
from helpers import all_frames

POHANG_BOATS = (1492, 574, 1892, 771), (760, 601, 1130, 771)  # model-labelled, by DETR


def lift_true_boxes(root, frames, columns, noise):
    """Each true label with what the lift makes of its 2D box."""
    rng, boxes, truth = np.random.default_rng(0), {}, {}
    for frame in frames:
        boxes[frame["sample_idx"]] = []
        for item in frame["cam_instances"]["CAM_FRONT"]:
            bbox = tuple((item["bbox"] + rng.normal(0, noise, 4)).tolist())
            boxes[frame["sample_idx"]].append(Box2D(bbox, "obstacle"))
            truth[frame["sample_idx"], bbox[:2]] = item
    lifted = [
        a for a in lift(root, frames, columns, boxes, dict(obstacle=0)) if not a.get("iscrowd")
    ]
    assert len(lifted) == len(truth)
    return [(truth[a["image_id"], a["bbox"][:2]], a) for a in lifted]


def position_errors(pairs):
    """Ranges and errors of the labels that have a range."""
    rows = [(t["bbox_3d"][0:3:2], a["location"][0::2]) for t, a in pairs if "location" in a]
    true, found = np.transpose(rows, (1, 0, 2))
    return np.hypot(*true.T), np.hypot(*(found - true).T)


def test_a_simulated_harbour(harbour):
    pairs = lift_true_boxes(harbour, all_frames(harbour), COLUMNS, 2)
    ranges, errors = position_errors(pairs)
    assert len(errors) > 0.8 * len(pairs) and np.mean(errors < 0.1 * ranges) > 0.9
    assert np.median(errors[ranges < 120]) < 1.5 and np.median(errors[ranges > 120]) < 6
    assert {a["range_source"] for _, a in pairs} >= {"lidar", "radar"}
    timed = [(t["velocity"], velocity(a)) for t, a in pairs if a.get("velocity_cam")]
    assert np.mean([found == [0, 0] for true, found in timed if not any(true)]) > 0.9
    assert np.median([np.hypot(*np.subtract(*pair)) for pair in timed if any(pair[0])]) < 1
    sizes = {}
    for true, made in pairs:
        if "dim" in made:
            sizes.setdefault((made["image_id"] // 7, true["track_id"]), set()).add(
                tuple(made["dim"])
            )
    assert np.mean([len(found) == 1 for found in sizes.values()]) > 0.8


def test_real_astyx_from_boxes_and_radar_alone(astyx):
    infos = read_infos(astyx, "val")
    pairs = lift_true_boxes(astyx, infos["data_list"], infos["metainfo"]["radar_columns"], 0)
    _, errors = position_errors(pairs)
    assert len(errors) > 0.8 * len(pairs) and np.median(errors) < 1.5


def test_a_class_s_height_comes_from_many_objects_and_not_from_one_long_in_view():
    def track(metres, frames):
        found = [Candidate(100.0, 3.0, "radar")]
        box = Box2D((0, 0, 1, 1), "boat")
        return [Sighting(box, {}, 0, 0.1, 0, metres / 100, False, candidates=found)] * frames

    escort = track(2, 900)
    assert fit_heights([escort, track(9, 5)], ANY_HEIGHT) == ANY_HEIGHT
    prior = fit_heights([escort, *[track(9, 5)] * 60], ANY_HEIGHT)
    assert prior.median == pytest.approx(9)


def blob(number, x1, x2, z):
    x = np.arange(x1, x2, 1.5)
    return [[a, 3, z, 1, 0, number, x2 - x1, 4, 1] for a in x]


def scene(folder, *blobs):
    """Five still frames through a lens of 1,000 pixels, from 3 m above the water."""
    camera = dict(
        img_path="", cam2img=[[1e3, 0, 500], [0, 1e3, 300], [0, 0, 1]], width=1000, height=600
    )
    pose = [[0, 0, 1, 0], [1, 0, 0, 0], [0, 1, 0, -3], [0, 0, 0, 1]]
    radar = write_radar(folder, "a", np.concatenate(blobs))
    fixed = dict(
        sequence="a", images=dict(CAM_FRONT=camera), cam2world=pose, water_plane=[0, 1, 0, 3]
    )
    return [
        dict(fixed, sample_idx=i, timestamp=i, radar_time=i, radar_points=radar) for i in range(5)
    ]


def lifted(tmp_path, shore_end):
    """Of a boat, one half behind it, a shore, a box with no echo, and an echo with no box."""
    frames = scene(
        tmp_path,
        blob(0, -6, 6, 100),
        blob(1, -3, 27, 300),
        blob(2, -300, shore_end, 600),
        blob(3, -62, -58, 200),
    )
    near, far, silent = (450, 295, 550, 330), (500, 284, 580, 310), (800, 302, 830, 312)
    boxes = {i: [Box2D(bbox, "boat") for bbox in (near, far, silent)] for i in range(5)}
    return [a for a in lift(tmp_path, frames, COLUMNS, boxes, dict(boat=0)) if a["image_id"] == 2]


@pytest.mark.xfail(strict=True, reason="the ranger takes each for a larger ship at the shore")
def test_boats_with_a_thin_echo_or_none_are_not_put_on_the_shore_behind(tmp_path):
    _, thin, silent, *_ = lifted(tmp_path, 300)
    assert thin["location"] == pytest.approx([12, 3, 305], abs=3) and "location" not in silent


def test_a_boat_before_the_shore_and_a_box_with_no_echo(tmp_path):
    first, _, third, region, *_ = lifted(tmp_path, 100)
    assert first["location"] == pytest.approx([0, 3, 103], abs=1.5)
    assert first["velocity_cam"] == [0, 0, 0] and abs(np.sin(first["rotation_y"])) < 0.3
    assert "location" not in third and third["range_source"] == "none"
    # The lasting echo that has no box, at column 200 and row 315, is not water.
    x1, y1, x2, y2 = box_2d(region)
    assert region["iscrowd"] and 160 < x1 < 190 and 210 < x2 < 240 and y1 < 300 and y2 > 315


@pytest.fixture
def unlabelled(raw, tmp_path, gfpp):
    """A converted folder without labels, and the true ones beside it by sequence."""
    for name in ("sim0000", "sim0001"):
        shutil.copytree(
            raw / name,
            tmp_path / "raw" / name,
            ignore=shutil.ignore_patterns("labels.json", "lidar"),
        )
    gfpp("convert", "pohang", tmp_path / "raw", "--out", tmp_path / "infos")
    content = to_benchmark(
        read_infos(tmp_path / "infos", "unlabelled")["metainfo"], all_frames(tmp_path / "infos")
    )
    for offset, name in ((0, "sim0000"), (7, "sim0001")):
        labels = json.loads((raw / name / "labels.json").read_text())["annotations"]
        content["annotations"] += [dict(a, image_id=a["image_id"] - 100 + offset) for a in labels]
    (tmp_path / "truth.json").write_text(json.dumps(content))
    return tmp_path / "infos"


def test_label_edit_convert_and_never_overwrite(unlabelled, tmp_path, gfpp, refused):
    arguments = "label", unlabelled, "--boxes", tmp_path / "truth.json"
    assert "train: 7, val: 7" in gfpp(*arguments)
    gfpp(*arguments)
    assert "Least certain first" in (unlabelled / "review.html").read_text()
    path = unlabelled / "labels.json"
    metrics = json.loads(gfpp("score", tmp_path / "truth.json", path))
    assert (
        metrics["recall"] == 1 and metrics["ATE_median"] < 4 and not metrics["machine_made_truth"]
    )
    metrics = json.loads(gfpp("score", path, tmp_path / "truth.json"))
    assert metrics["machine_made_truth"] and metrics["by_source"]["radar"]["ATE"] > 0

    content = json.loads(path.read_text())
    next(a for a in content["annotations"] if "location" in a)["location"][2] = 777
    path.write_text(json.dumps(content))
    assert "never overwritten" in refused(*arguments)
    assert json.loads(path.read_text()) == content
    for command in (("labels", path), ("pohang", tmp_path / "raw", "--labels", path)):
        gfpp("convert", *command, "--out", unlabelled)
        splits = read_folder(unlabelled)[1]
        assert 777 in [item["depth"] for item in splits["train"][0]["cam_instances"]["CAM_FRONT"]]
        assert {name: len(frames) for name, frames in splits.items()} == dict(train=7, val=7)


def test_more_labels_leave_the_chosen_splits_and_a_renamed_one_goes(unlabelled, tmp_path, gfpp):
    def sizes():
        splits = read_folder(unlabelled)[1]
        return {name: Counter(f["sequence"] for f in frames) for name, frames in splits.items()}

    boxes = "label", unlabelled, "--boxes", tmp_path / "truth.json", "--sequence"
    gfpp(*boxes, "sim0000", "--test", "sim0000")
    gfpp(*boxes, "sim0001", "--merge")
    assert sizes()["test"]["sim0000"] == 7 and sizes()["train"].keys() == {"sim0001"}
    edited, before = tmp_path / "edited.json", sizes()
    for name in ("held", "test"):
        edited.write_text((unlabelled / "labels.json").read_text().replace('"test"', f'"{name}"'))
        gfpp("convert", "labels", edited, "--out", unlabelled)
    assert sizes() == before


def test_merging_classes_reaches_the_frames_that_keep_their_labels(raw, harbour, tmp_path, gfpp):
    labels = json.loads((raw / "sim0000/labels.json").read_text())
    labels["categories"] = [dict(id=1, name="boat"), dict(id=2, name="buoy")]
    for number, item in enumerate(labels["annotations"]):
        item["category_id"] = 1 + number % 2
    (tmp_path / "two.json").write_text(json.dumps(labels))
    boxes = "--boxes", tmp_path / "two.json", "--sequence", "sim0000"
    gfpp("label", harbour, *boxes, "--out", tmp_path / "out")
    assert len(read_folder(tmp_path / "out")[0]["categories"]) > 1
    gfpp("label", tmp_path / "out", "--boxes", raw / "sim0001/labels.json", "--merge")
    metainfo, splits = read_folder(tmp_path / "out")
    items = [i for part in splits.values() for f in part for i in f["cam_instances"]["CAM_FRONT"]]
    assert metainfo["categories"] == dict(obstacle=0) and {i["bbox_label"] for i in items} == {0}


def test_given_labels_are_kept_and_lifted_ones_train(trained, harbour, raw, tmp_path, gfpp):
    gfpp("convert", "pohang", raw, "--out", tmp_path / "own")
    boxes = "--boxes", raw / "sim0000/labels.json"
    gfpp("label", tmp_path / "own", *boxes)
    (kept,) = tmp_path.glob("own/given_labels_*.json")
    assert {
        a.get("range_source", "given") for a in json.loads(kept.read_text())["annotations"]
    } == {"given"}
    before = (harbour / "infos_train.pkl").read_bytes()
    gfpp("label", harbour, *boxes, "--out", tmp_path / "other")
    assert (harbour / "infos_train.pkl").read_bytes() == before
    gfpp("train", trained[0], "--data", tmp_path / "other", "--work-dir", tmp_path, "--epochs", 1)


def test_one_recording_of_a_few_seconds_cannot_calibrate(harbour, gfpp):
    found = json.loads(gfpp("calibrate", harbour))
    assert found["radar_yaw"] is found["radar_delay"] is None and "cannot tell" in found["advice"]


def test_stereo_ranges_the_boats_of_the_real_pohang_pair(samples, tmp_path, gfpp):
    gfpp("convert", "pohang", samples / "pohang00", "--out", tmp_path, "--no-radar")
    (frame,) = all_frames(tmp_path)
    boxes = [Box2D(bbox, "boat") for bbox in POHANG_BOATS]
    made = lift(tmp_path, [frame], COLUMNS, {frame["sample_idx"]: boxes}, dict(boat=0))
    assert [a["range_source"] for a in made] == ["stereo"] * 2
    # Block matching over the whole picture is another way to the same depths.
    points = reconstruct(read_pair(tmp_path, frame, 2048))
    pixels = Lens.of(frame["images"]["CAM_FRONT"]).pixels(points)
    for (x1, y1, x2, y2), label in zip(POHANG_BOATS, made):
        inside = ((pixels > [x1, (y1 + y2) / 2]) & (pixels < [x2, y2])).all(1)
        assert label["location"][2] == pytest.approx(np.median(points[inside, 2]), rel=0.12)


def test_stereo_ranges_simulated_boxes_without_radar(stereo):
    frames = [{k: v for k, v in f.items() if k != "lidar_path"} for f in all_frames(stereo)]
    for frame in frames:
        frame["radar_points"] = write_radar(stereo, "none", np.zeros((0, len(COLUMNS))))
    pairs = lift_true_boxes(stereo, frames, COLUMNS, 0)
    ranges, errors = position_errors([(t, a) for t, a in pairs if a["range_source"] == "stereo"])
    assert len(errors) >= 5 and np.mean(errors < 0.1 * ranges) > 0.8


def test_a_moored_boat_stays_still_under_a_camera_that_looks_down(tmp_path):
    """We steam at 8 m/s, with the camera 25 m up and 20 degrees down."""
    sin, cos = np.sin(np.radians(20)), np.cos(np.radians(20))
    turn = np.array([[0, -sin, cos], [1, 0, 0], [0, cos, sin]])
    frames, boxes = scene(tmp_path, blob(0, 0, 1, 9)), {}
    for time, frame in enumerate(frames):
        pose = np.vstack([np.column_stack([turn, [8 * time, 0, -25]]), [0, 0, 0, 1]])
        face = np.array([[250, east, 0] for east in np.arange(14, 27, 1.5)])
        points = np.array(blob(0, 14, 27, 0))
        points[:, :3] = (face - pose[:3, 3]) @ turn
        corners = (np.array([[250, 14, -4], [250, 26, 0]]) - pose[:3, 3]) @ turn
        pixels = 1e3 * corners[:, :2] / corners[:, 2:] + [500, 300]
        boxes[time] = [Box2D(tuple(pixels.ravel()), "boat")]
        radar = write_radar(tmp_path, f"b{time}", points)
        frame.update(cam2world=pose.tolist(), water_plane=[0, cos, sin, 25], radar_points=radar)
    label = lift(tmp_path, frames, COLUMNS, boxes, dict(boat=0))[2]
    assert label["velocity_cam"] == [0, 0, 0] and label["range_source"] == "radar"
    assert turn @ label["location"] == pytest.approx([236, 20, 25], abs=3)
