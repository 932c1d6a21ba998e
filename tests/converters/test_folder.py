import json
import shutil

import numpy as np
import pytest

from helpers import all_frames
from workboat import START, assert_the_post_is_in_place, sentence, workboat, write_nmea


def test_video_polar_radar_and_nmea(tmp_path, gfpp):
    workboat(tmp_path / "boat", "polar", as_video=True)
    write_nmea(tmp_path / "boat")
    gfpp("convert", "folder", tmp_path / "boat", "--out", tmp_path / "out")
    frame = assert_the_post_is_in_place(tmp_path / "out")[0]
    assert frame["origin"] == pytest.approx([54.5, -10], abs=1e-3) and "water_plane" not in frame


@pytest.mark.parametrize("layout", ["top_view", "points"])
def test_images_and_a_table_of_poses(tmp_path, gfpp, layout):
    workboat(tmp_path / "boat", layout)
    rows = [f"{START + t},{54.5 + 5 * t / 111306:.8f},-10,{20 + 3 * t},0,0\n" for t in range(-3, 6)]
    (tmp_path / "boat/poses.csv").write_text("".join(rows))
    gfpp("convert", "folder", tmp_path, "--out", tmp_path / "out")
    assert assert_the_post_is_in_place(tmp_path / "out")[0]["water_plane"] == pytest.approx(
        [0, 1, 0, 4]
    )


def test_course_over_ground_is_not_a_heading(tmp_path, gfpp, refused):
    workboat(tmp_path, "polar")
    write_nmea(tmp_path, heading=False)
    arguments = "convert", "folder", tmp_path, "--out", tmp_path / "out"
    assert "north-up radar needs a heading" in refused(*arguments)
    gfpp(*arguments, "--no-radar")
    assert "cam2world" not in all_frames(tmp_path / "out")[0]


@pytest.mark.parametrize(
    ("file", "old", "new", "words"),
    [
        ("rig.json", '"position"', '"positon"', "camera.positon"),
        ("rig.json", "[2, 0, -3]", "[2000, 0, -3000]", "camera.position[0]"),
        ("radar.csv", ";463;", ";0.25;", "line 2: a turn needs a range in metres"),
        ("radar.csv", ";range;", ";range (nm);", "line 2: a turn needs a range in metres"),
        ("radar.csv", ";range;", ";range_miles;", "another unit"),
        ("camera.csv", "3.jpg", "33.jpg", "33.jpg"),
    ],
)
def test_mistakes_are_named(tmp_path, refused, file, old, new, words):
    workboat(tmp_path, "points")
    (tmp_path / file).write_text((tmp_path / file).read_text().replace(old, new))
    message = refused("convert", "folder", tmp_path, "--out", tmp_path / "out")
    assert file in message and words in message


def in_millimetres(folder):
    for path in folder.glob("radar/*"):
        path.write_text("200000,0,0")


def focal_in_millimetres(folder):
    (folder / "rig.json").write_text((folder / "rig.json").read_text().replace("200", "8"))


def lidar_on_local_time(folder):
    (folder / "lidar").mkdir()
    np.save(folder / "lidar/0.npy", np.ones((5, 3)))
    (folder / "lidar.csv").write_text(f"{START + 3600},0.npy")
    rig = json.loads((folder / "rig.json").read_text())
    (folder / "rig.json").write_text(json.dumps(dict(rig, lidar={})))


def one_turn_in_ten_seconds(folder):
    (folder / "radar/0.png").touch()
    (folder / "radar.csv").write_text("".join(f"{START + t},0.png,926\n" for t in (-10, 0, 10)))
    (folder / "rig.json").write_text((folder / "rig.json").read_text().replace("points", "polar"))


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (in_millimetres, "in metres"),
        (focal_in_millimetres, "in pixels"),
        (lidar_on_local_time, "never run together"),
        (one_turn_in_ten_seconds, "radar.period"),
    ],
)
def test_other_units_and_clocks_are_refused(tmp_path, refused, change, words):
    workboat(tmp_path, "points")
    write_nmea(tmp_path)
    change(tmp_path)
    assert words in refused("convert", "folder", tmp_path, "--out", tmp_path / "out")


def test_one_compass_steers(tmp_path, gfpp):
    workboat(tmp_path, "points")
    write_nmea(tmp_path)
    lines = (tmp_path / "nmea.log").read_text().splitlines()
    lines.insert(30, sentence("GPHDT,90.0,T"))
    (tmp_path / "nmea.log").write_text("\n".join(lines))
    gfpp("convert", "folder", tmp_path, "--out", tmp_path / "out")
    assert_the_post_is_in_place(tmp_path / "out")


def test_headers_decide_what_a_column_is(tmp_path, gfpp, refused):
    workboat(tmp_path, "points")
    arguments = "convert", "folder", tmp_path, "--out", tmp_path / "out"
    rig = json.loads((tmp_path / "rig.json").read_text())
    (tmp_path / "rig.json").write_text(
        json.dumps(dict(rig, radar=dict(layout="points", range=926)))
    )
    rows = [line.split(";") for line in (tmp_path / "radar.csv").read_text().splitlines()]
    (tmp_path / "radar.csv").write_text("\n".join(f"{f},{t},{up}" for t, f, _, up in rows))
    poses = [f"{START + t},-10,{54.5 + 5 * t / 111306:.8f},0,{20 + 3 * t}" for t in range(-3, 6)]
    (tmp_path / "poses.csv").write_text("\n".join(["t,lon_deg,lat_deg,cog,hdg", *poses]))
    gfpp(*arguments)
    assert_the_post_is_in_place(tmp_path / "out")
    (tmp_path / "poses.csv").write_text("\n".join(["time,lon,lat,cog,sog", *poses]))
    assert "no `heading`" in refused(*arguments)


def test_2d_labels_on_a_resized_copy_are_scaled_scored_by_name_and_never_lost(tmp_path, gfpp):
    workboat(tmp_path, "points")
    images = [dict(id=9 - n, file_name=f"frame_{n:06d}.png", width=128, height=64) for n in (0, 1)]
    labels = [dict(image_id=9, category_id=4, bbox=[10, 20, 30, 10])]
    content = dict(images=images, annotations=labels, categories=[dict(id=4, name="boat")])
    (tmp_path / "labels.json").write_text(json.dumps(content))
    out = tmp_path / "out"
    gfpp("convert", "folder", tmp_path, "--out", out, "--no-radar")
    assert all_frames(out)[0]["cam_instances"]["CAM_FRONT"][0]["bbox"] == [20, 40, 80, 60]
    gfpp("label", out, "--boxes", tmp_path / "labels.json")
    assert len(list(out.glob("given_labels_*.json"))) == 1
    labels[0]["bbox"] = [20, 40, 60, 20]
    (tmp_path / "truth.json").write_text(json.dumps(content))
    assert json.loads(gfpp("score", tmp_path / "truth.json", out / "labels.json"))["mAP"] == 1


def test_a_second_camera_and_water_masks(tmp_path, gfpp):
    workboat(tmp_path, "points")
    shutil.copytree(tmp_path / "camera", tmp_path / "right")
    shutil.copy(tmp_path / "camera.csv", tmp_path / "right.csv")
    (tmp_path / "water_masks").mkdir()
    shutil.copy(tmp_path / "camera/2.JPG", tmp_path / "water_masks/2.jpg")
    rig = json.loads((tmp_path / "rig.json").read_text())
    rig["camera"]["pitch"], rig["right"] = (
        -30,
        dict(rig["camera"], position=[2, 0.8, -3], pitch=-30),
    )
    (tmp_path / "rig.json").write_text(json.dumps(rig))
    gfpp("convert", "folder", tmp_path, "--out", tmp_path / "out", "--no-radar", "--stereo-water")
    frames = all_frames(tmp_path / "out")
    assert [row[3] for row in frames[0]["images"]["CAM_RIGHT"]["cam2front"]] == pytest.approx(
        [0.8, 0, 0, 1]
    )
    assert frames[0]["resting_plane"] == pytest.approx([0, 0.75**0.5, 0.5, 4])
    assert [index for index, frame in enumerate(frames) if "water_mask_path" in frame] == [2]
    # Blank images give no plane, and none is made up.
    assert not any("water_plane" in frame for frame in frames)
