"""300 km due east at 70 N. The truth comes from Vincenty's formulas, which the product lacks."""

import json

import cv2
import numpy as np
import pytest
from pymap3d import vincenty
from pynmeagps import NMEAReader

from gaussianfusion.labelling.sightings import Box2D
from gaussianfusion.pipeline.prediction import predict
from helpers import CAM2IMG, all_frames

T0, SPEED, METRES_A_DEGREE = 1_780_000_000, 15, 38_186.5
SECONDS = range(19_900, 20_060, 2)  # in which the origin moves at least once
LOG = range(0, 20_070, 2)


def ship(t):
    return 70, 10 + SPEED * t / METRES_A_DEGREE


BUOY = vincenty.vreckon(*ship(20_060), 900, 80)


def truth(t):
    return vincenty.vdist(*ship(t), *BUOY)


@pytest.fixture
def passage(tmp_path, gfpp):
    for name in ("camera", "radar"):
        (tmp_path / name).mkdir()
    camera = dict(width=256, height=128, cam2img=CAM2IMG)
    rig = dict(camera=camera, camera_height=4, radar=dict(layout="points", range=5000))
    (tmp_path / "rig.json").write_text(json.dumps(rig))
    (tmp_path / "poses.csv").write_text("".join(f"{T0 + t},70,{ship(t)[1]:.9f},90\n" for t in LOG))
    cv2.imwrite(str(tmp_path / "camera/a.png"), np.zeros((128, 256), np.uint8))
    boxes = []
    for t in SECONDS:
        # The scan is a second older than the picture.
        reach, bearing = truth(t - 1)
        place = reach * np.exp(1j * np.radians(bearing - 90))
        np.save(
            tmp_path / f"radar/{t}.npy", [[place.real, -place.imag + k, 0] for k in (-0.2, 0, 0.2)]
        )
        (tmp_path / f"camera/{t}.png").hardlink_to(tmp_path / "camera/a.png")
        reach, bearing = truth(t)
        column, half = 120 + 200 * np.tan(np.radians(bearing - 90)), 50 / reach
        boxes.append([Box2D((column - half, 70 - 2 * half, column + half, 70 + 4 * half), "buoy")])
    (tmp_path / "camera.csv").write_text("".join(f"{T0 + t},{t}.png\n" for t in SECONDS))
    (tmp_path / "radar.csv").write_text("".join(f"{T0 + t - 1},{t}.npy\n" for t in SECONDS))
    gfpp("convert", "folder", tmp_path, "--out", tmp_path / "out")
    assert len({tuple(frame["origin"]) for frame in all_frames(tmp_path / "out")}) > 1
    return boxes


def test_a_buoy_is_charted_where_it_is_and_keeps_its_track(passage, tmp_path, gfpp):
    boxes = iter(passage)
    predict(lambda image: next(boxes), tmp_path / "out", tmp_path / "targets.jsonl")
    charts = "--geojson", tmp_path / "a.geojson", "--nmea", tmp_path / "a.nmea", "--own-ship"
    assert "1 confirmed" in gfpp("track", tmp_path / "targets.jsonl", *charts)
    features = json.loads((tmp_path / "a.geojson").read_text())["features"]
    sentences = list(map(NMEAReader.parse, (tmp_path / "a.nmea").read_text().splitlines()[1:]))
    assert len(features) == len(SECONDS)
    for index, (t, feature) in list(enumerate(zip(SECONDS, features)))[2:]:
        fix, heading, target = sentences[3 * index : 3 * index + 3]
        assert vincenty.vdist(*feature["geometry"]["coordinates"][::-1], *BUOY)[0] < 4
        assert target.targetbearing == pytest.approx(truth(t)[1], abs=0.1)
        assert (heading.headingT, fix.cog, target.targetspeed) == (90, 90, 0)


def test_a_moored_label_stays_still_where_the_origin_moves(passage, tmp_path, gfpp):
    images = [dict(id=t, file_name=f"{t}.png") for t in SECONDS]
    labels = [
        dict(image_id=t, category_id=1, track_id=0, bbox=[x1, y1, x2 - x1, y2 - y1])
        for t, (((x1, y1, x2, y2), *_),) in zip(SECONDS, passage)
    ]
    content = dict(images=images, annotations=labels, categories=[dict(id=1, name="buoy")])
    (tmp_path / "boxes.json").write_text(json.dumps(content))
    gfpp("label", tmp_path / "out", "--boxes", tmp_path / "boxes.json")
    for frame in all_frames(tmp_path / "out"):
        (label,) = frame["cam_instances"]["CAM_FRONT"]
        assert label["velocity"] == [0, 0]
        reach = truth(frame["timestamp"] - T0)[0]
        assert np.hypot(*label["bbox_3d"][0:3:2]) == pytest.approx(reach, abs=5)
