"""`convert` and `Detector` on one boat, which circles at 3 degrees a second under a 2.5 s radar."""

import json

import cv2
import numpy as np
import pytest

from gaussianfusion import Detector, RadarImage, Rig, Tracker, View
from gaussianfusion.cli import main
from gaussianfusion.datasets.infos import read_infos, read_radar
from gaussianfusion.datasets.turn_files import read_blobs, read_turns
from gaussianfusion.errors import UserError
from gaussianfusion.geometry.poses import CAMERA_AXES, UP_AXES, mount_pose
from gaussianfusion.radar.deskew import COLUMNS
from helpers import CAM2IMG, all_frames
from voyage import T0, rmc
from workboat import sentence

PERIOD, SPEED, RATE, REACH = 2.5, 6, np.radians(3), 600
# To starboard, to port and astern. The first two are swept a whole turn apart.
POSTS = 380 * np.exp(1j * np.radians([55, 20, 200]))
ANTENNA, CAMERA = -3 + 1j, 4
PICTURE = np.zeros((128, 256, 3), np.uint8)
RIG = dict(
    camera=dict(width=256, height=128, cam2img=CAM2IMG, position=[CAMERA, 0, -2]),
    camera_height=5,
    radar=dict(layout="polar", range=REACH, period=PERIOD, position=[-3, 1, -6], yaw=2, delay=0.3),
)


def ship(t):
    return SPEED * (np.exp(1j * RATE * t) - 1) / (1j * RATE)


def from_ship(post, t):
    return (post - ship(t)) * np.exp(-1j * RATE * t)


def turn_image(end):
    image, spokes = np.zeros((1440, 600), np.uint8), np.arange(1440)
    for post in POSTS:
        seen = from_ship(post, end - PERIOD * (1 - spokes / 1440)) - ANTENNA
        off = np.angle(seen * np.exp(-1j * np.radians(spokes / 4 + 2)), deg=True)
        for spoke in np.flatnonzero(np.abs(off) < 0.5):
            image[spoke, int(abs(seen[spoke])) + np.arange(-1, 2)] = 255
    return image


def sentences(second):
    headings = [f"HEHDT,{3 * (second + k / 10 + 0.05):.3f},T" for k in range(10)]
    return [rmc(second, ship(second)), *map(sentence, headings)]


class Backend:
    """Sees one object dead ahead at 100 m."""

    def __init__(self, **card):
        facts = dict(classes=["boat"], radar_columns=COLUMNS, columns_read=9, threshold=0.5)
        self.card = dict(facts, input_width=256, input_focal=None, stereo=False, **card)

    def __call__(self, inputs, threshold):
        found = dict(
            scores=1.0, labels=0, boxes=[110, 60, 130, 80], boxes_3d=[0, 0, 100, 9, 3, 3, 0]
        )
        found["radar_ranged"] = True
        return {name: np.array([[value]]) for name, value in found.items()}


@pytest.fixture(scope="module")
def boat(tmp_path_factory):
    folder = tmp_path_factory.mktemp("boat")
    for name in ("camera", "radar"):
        (folder / name).mkdir()
    (folder / "rig.json").write_text(json.dumps(RIG))
    (folder / "nmea.log").write_text("\n".join(line for t in range(18) for line in sentences(t)))
    for number in range(1, 7):
        cv2.imwrite(str(folder / f"radar/{number}.png"), turn_image(PERIOD * number))
        cv2.imwrite(str(folder / f"camera/{number}.png"), PICTURE)
    rows = [f"{T0 + PERIOD * n + 0.3},{n}.png\n" for n in range(1, 7)]
    (folder / "radar.csv").write_text("".join(rows))
    (folder / "camera.csv").write_text(
        "".join(f"{T0 + 10.4 + 0.8 * n},{n}.png\n" for n in range(1, 7))
    )
    assert main(["convert", "folder", str(folder), "--out", str(folder / "out")]) == 0
    return folder


def assert_posts_in_place(points, t):
    places = points[:, 2] + 1j * points[:, 0]
    for post in POSTS[:2]:
        expected = from_ship(post, t) - CAMERA
        assert places[np.abs(places - expected) < 30].mean() == pytest.approx(expected, abs=1.5)
    assert points[:, 1] == pytest.approx(5)


def newest_turn(t, **more):
    end = t // PERIOD * PERIOD
    return RadarImage(turn_image(end), end_time=T0 + end + 0.3, **more)


def test_convert_and_detector_give_the_same_points(boat):
    detector = Detector(Backend(), rig=boat)
    for line in (boat / "nmea.log").read_text().splitlines():
        detector.navigation.add_sentence(line)
    frames = all_frames(boat / "out")
    assert len(frames) == 6
    for frame in frames:
        t, stored = frame["timestamp"] - T0, read_radar(boat / "out", frame, 9)
        live = detector.radar_points(View(PICTURE, newest_turn(t), time=T0 + t))
        np.testing.assert_allclose(live, stored, atol=1e-3)
        assert_posts_in_place(stored, t)
    assert Rig.read(boat / f"out/rigs/{boat.name}.json") == detector.rig


def test_convert_and_detector_give_the_same_blobs_which_stay_put_while_the_ship_turns(boat):
    class Recorder(Backend):
        def __call__(self, inputs, threshold):
            self.blobs = inputs["blobs"][0]
            return super().__call__(inputs, threshold)

    detector, frame = Detector(Recorder(), rig=boat), all_frames(boat / "out")[-1]
    for line in (boat / "nmea.log").read_text().splitlines():
        detector.navigation.add_sentence(line)
    for t in (5.1, 7.6, 10.1, 12.6, frame["timestamp"] - T0):
        detector(PICTURE, newest_turn(t), time=T0 + t)
    stored = read_blobs(boat / "out", frame)
    np.testing.assert_allclose(detector.backend.blobs, stored, atol=1e-2)
    for post in POSTS[:2]:
        gaps = np.abs(stored[:, 1] + 1j * stored[:, 0] - from_ship(post, t) + CAMERA)
        assert set(stored[gaps < 1.5, 3]) == {0, 1, 2, 3}


def test_infos_keep_the_last_turns_whole_and_in_the_world(boat):
    turns = read_turns(boat / "out", all_frames(boat / "out")[-1])
    assert [turn.end - T0 for turn in turns] == pytest.approx([15, 12.5, 10, 7.5])
    for turn in turns:
        places = turn.places @ [1, 1j]
        for post in POSTS:
            assert places[np.abs(places - post) < 30].mean() == pytest.approx(post, abs=1.5)
    assert read_infos(boat / "out", "unlabelled")["metainfo"]["radar_settings"]["method"] == "faces"


def test_live_sentences_place_a_frame_that_is_newer_than_all_of_them():
    detector, tracker, t = Detector(Backend(), rig=Rig(**RIG)), Tracker(), 13.1
    for line in (line for second in range(13) for line in sentences(second)):
        detector.navigation.add_sentence(line)
    view = View(PICTURE, newest_turn(t), time=T0 + t)
    assert_posts_in_place(detector.radar_points(view), t)
    (target,) = detector.batch([view])[0]
    expected = ship(t) + (100 + CAMERA) * np.exp(1j * RATE * t)
    assert complex(target.north, target.east) == pytest.approx(expected, abs=0.5)
    assert target.radar_time == pytest.approx(T0 + 12.5, abs=1e-3)
    (track,) = tracker.update(T0 + t, [target], detector.own_ship(T0 + t))
    assert track["range"] == pytest.approx(100)
    # Once the navigation is silent, nothing is placed by a guess.
    late = View(PICTURE, newest_turn(31), time=T0 + 31)
    assert not len(detector.radar_points(late)) and detector.batch([late])[0][0].north is None
    assert detector.own_ship(T0 + 31) is None


FACTS = dict(
    range=REACH,
    polar=True,
    radar2body=mount_pose([-3, 1, -6], [2, 0, 0], UP_AXES),
    period=PERIOD,
    speed=SPEED,
    turn_rate=3,
    camera_height=5,
    end_time=T0 + 12.5,
    cam2body=mount_pose([CAMERA, 0, -2], [0, 0, 0], CAMERA_AXES),
    time=T0 + 14.5,
)


def without_a_rig(facts, backend=None):
    view = {name: facts.pop(name, None) for name in ("cam2body", "time", "radar_age")}
    turn = RadarImage(turn_image(12.5), **facts)
    return Detector(backend or Backend()).radar_points(View(PICTURE, turn, CAM2IMG, **view))


def test_a_turn_that_states_everything_needs_no_rig():
    assert_posts_in_place(without_a_rig(dict(FACTS)), 14.5)
    assert_posts_in_place(without_a_rig(dict(FACTS, end_time=None, radar_age=2)), 14.5)


@pytest.mark.parametrize("name", sorted(FACTS.keys() - {"polar"}))
def test_no_fact_that_places_an_echo_has_a_default(name):
    with pytest.raises(UserError, match=name):
        without_a_rig({key: value for key, value in FACTS.items() if key != name})


def test_the_model_s_own_radar_method_is_used():
    backend = Backend(radar_settings=dict(method="thesis", threshold=None, blind_range=10))
    assert without_a_rig(dict(FACTS), backend)[:, 8].all()  # Its points are all faces.
    assert not without_a_rig(dict(FACTS))[:, 8].all()
    with pytest.raises(UserError, match="trained on points of the radar method thesis"):
        without_a_rig(dict(FACTS, method="faces"), backend)
