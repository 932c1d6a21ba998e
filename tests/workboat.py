"""A workboat drawn by hand, apart from the simulator.

It turns at 3 degrees a second and crabs due north at 5 m/s, with one post 300 m off.
"""

import json
from functools import reduce

import cv2
import numpy as np
import pytest
from scipy.optimize import brentq

from gaussianfusion.datasets.infos import read_radar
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


def workboat(folder, layout, as_video=False):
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
    if as_video:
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
