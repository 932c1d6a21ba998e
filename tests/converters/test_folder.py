"""A workboat drawn by hand, apart from the simulator.

It turns at 3 degrees a second and crabs due north at 5 m/s, with one post 300 m off.
"""

import json
from functools import reduce

import cv2
import numpy as np
import pytest
from scipy.optimize import brentq

from gaussianfusion.io.infos import read_radar
from helpers import CAM2IMG, all_frames

START = 1_700_006_396  # four seconds before midnight, UTC
POST = 300 * np.exp(1j * np.radians(35))  # north + i east
LAYOUTS = dict(top_view="png", polar="png", points="csv")


def post_from_bow(time):
    return (POST - 5 * time) * np.exp(-1j * np.radians(20 + 3 * time))


def sentence(body):
    return f"${body}*{reduce(int.__xor__, body.encode()):02X}"


def write_nmea(folder, heading=True):
    lines = []
    for time in np.arange(-3, 12, 0.5):
        seconds = (START + time) % 86400
        clock = f"{seconds // 3600:02.0f}{seconds // 60 % 60:02.0f}{seconds % 60:05.2f}"
        place = f"54{5 * time / 1855.1 + 30:08.5f},N,01000.00000,W"
        day = 14 if time < 4 else 15
        rmc = f"GPRMC,{clock},A,{place},9.7,0.0,{day}1123,,"
        lines.append(
            sentence(rmc if time % 3 == 0 else f"GPGGA,{clock},{place},1,09,1.0,5,M,40,M,,")
        )
        lines.append("$GPRMC,garbled*00" if time == 2 else sentence("SDDPT,12.0,0.5"))
        lines.append(sentence(f"HEHDT,{20 + 3 * (time + 0.25):.2f},T") if heading else "")
        lines.append("!AIVDM,1,1,,A,13aG?P0P00PD;88MD5MTDww@2<0L,0*23")
    (folder / "nmea.log").write_text("\r\n".join(lines))


def write_turn(path, layout, end, reach, north_up):
    time = end
    if layout != "points":  # when the beam, which leaves the bow at end - 1, meets the post
        time = brentq(
            lambda t: (t - end + 1) * 2 * np.pi - np.angle(post_from_bow(t)) % (2 * np.pi),
            end - 1,
            end,
        )
    echo = POST - 5 * time if north_up else post_from_bow(time)
    if layout == "points":
        path.write_text(f"x,y,z\n{echo.real},{-echo.imag},0\n4,0,0\n")
    elif layout == "polar":
        image = np.zeros((2048, 512), np.uint8)
        image[
            round(np.angle(echo) / 2 / np.pi * 2048) % 2048,
            int(abs(echo) / reach * 512) + np.arange(2),
        ] = 255
        cv2.imwrite(str(path), cv2.dilate(image, np.ones((3, 1))))
    else:
        image = np.zeros((1024, 1024, 3), np.uint8)
        image[round(511.5 - echo.real / reach * 512), round(511.5 + echo.imag / reach * 512)] = (
            0,
            255,
            0,
        )
        cv2.imwrite(str(path), image)


def workboat(folder, layout, film=False):
    (folder / "radar").mkdir(parents=True)
    camera = dict(width=256, height=128, cam2img=CAM2IMG, position=[2, 0, -3])
    rows = ["time;file;range;orientation"]
    for end in range(-1, 4):
        # The operator changes the range, and then the orientation, in mid-recording.
        reach, north_up = 463 if end < 1 else 926, end >= 2
        name = f"turn {end}.{LAYOUTS[layout]}"
        write_turn(folder / "radar" / name, layout, end, reach, north_up)
        rows.append(f"{START + end};{name};{reach};{'North-up' if north_up else 'head'}")
    (folder / "radar.csv").write_text("\n".join(rows))
    images = [np.full((128, 256, 3), 20 * number, np.uint8) for number in range(8)]
    if film:
        video = cv2.VideoWriter(
            str(folder / "camera.MP4"), cv2.VideoWriter.fourcc(*"mp4v"), 2, (256, 128)
        )
        for image in images:
            video.write(image)
        video.release()
        camera["start_time"] = "2023-11-15T08:59:56.25+09:00"
    else:
        (folder / "camera").mkdir()
        for number, image in enumerate(images):
            cv2.imwrite(str(folder / f"camera/{number}.JPG"), image)
        (folder / "camera.csv").write_text(
            "".join(f"{START + 0.25 + n / 2},{n}.jpg\n" for n in range(8))
        )
    (folder / "rig.json").write_text(
        json.dumps(dict(camera=camera, camera_height=4, radar=dict(layout=layout)))
    )


def assert_the_post_is_in_place(out):
    frames = all_frames(out)
    assert [frame["timestamp"] - START for frame in frames] == [0.25 + n / 2 for n in range(8)]
    for number, frame in enumerate(frames):
        expected = post_from_bow(frame["timestamp"] - START) - 2
        points = read_radar(out, frame, 9)
        assert points[:, [0, 2]].mean(0) == pytest.approx([expected.imag, expected.real], abs=2)
        assert points[:, 1] == pytest.approx(4, abs=0.01)
        assert cv2.imread(
            str(out / frame["images"]["CAM_FRONT"]["img_path"])
        ).mean() == pytest.approx(20 * number, abs=5)
    return frames


def test_video_polar_radar_and_nmea(tmp_path, gfpp):
    workboat(tmp_path / "boat", "polar", film=True)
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
        ("camera.csv", "3.jpg", "33.jpg", "33.jpg"),
    ],
)
def test_mistakes_are_named(tmp_path, refused, file, old, new, words):
    workboat(tmp_path, "points")
    (tmp_path / file).write_text((tmp_path / file).read_text().replace(old, new))
    message = refused("convert", "folder", tmp_path, "--out", tmp_path / "out")
    assert file in message and words in message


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
    (tmp_path / "poses.csv").write_text("\n".join(["time,lon,lat,cog,hdg", *poses]))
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
