"""The shipped ranger, on scenes drawn by hand and on real radar."""

import subprocess
import sys

import numpy as np
import pytest
import torch
from mmdet3d.registry import MODELS

from gaussianfusion import Ranger
from gaussianfusion.engine.ranger_batches import make_batch
from gaussianfusion.errors import UserError
from gaussianfusion.inference.ranger import SHIPPED
from gaussianfusion.models.ranger_network import RangerNetwork
from gaussianfusion.radar.deskew import COLUMNS
from gaussianfusion.simulation.bare_harbours import harbour_views
from gaussianfusion.simulation.bare_roads import road_view
from pasted_boats import score_pasted

CAM2IMG, PLANE = [[1000, 0, 500], [0, 1000, 300], [0, 0, 1]], [0, 1, 0, 3]
# A boat 12 m long and 4 m high at 200 m, 20 m to the right, seen from 3 m up.
BOAT = [570, 295, 630, 315]


def blob(number, x1, x2, z, age=0.4):
    return [
        [x, 3, z + dz, 1, age, number, x2 - x1, 4, dz == 0]
        for x in np.arange(x1, x2, 1.5)
        for dz in (0, 3)
    ]


SCENE = np.array(blob(0, 12, 28, 198) + blob(1, -300, 300, 700, 0.7) + blob(2, 8, 9, 85))


@pytest.fixture(scope="module")
def ranger():
    return Ranger()


@pytest.mark.parametrize("plane", [PLANE, None])
def test_the_boat_is_told_from_a_speck_before_it_and_the_shore_behind(ranger, plane):
    (boat,) = ranger([BOAT], SCENE, CAM2IMG, plane)
    assert (boat.source, boat.echo_age) == ("radar", pytest.approx(0.4))
    assert boat.range == pytest.approx(201, abs=4)
    # Without a waterline, the box may also be a large ship at the shore.
    assert 0.3 < boat.range_deviation < (8 if plane else 400)
    assert boat.box_3d[[0, 1, 4]] == pytest.approx([20, 1, 4], abs=1)
    assert 9 < boat.box_3d[3] < 17 and abs(np.sin(boat.box_3d[6])) < 0.7


@pytest.mark.parametrize("velocity", [(0, 0), (5, 0), (-5, 0), (-4, 4), (3, -3)])
@pytest.mark.parametrize("period", [1, 2.5])
def test_earlier_turns_give_the_velocity_and_the_bow(ranger, velocity, period):
    def turn(age):
        x, z = [20, 198] - age * np.array(velocity)
        return np.vstack([blob(0, x - 8, x + 8, z, age), blob(1, -300, 300, 700, age)])

    newest, *earlier = map(turn, 0.4 + period * np.arange(4))
    (boat,) = ranger([BOAT], newest, CAM2IMG, PLANE, earlier_turns=earlier)
    assert boat.velocity == pytest.approx(velocity, abs=0.8)
    ahead = np.array([np.cos(boat.box_3d[6]), -np.sin(boat.box_3d[6])])
    assert ahead @ velocity >= 0.85 * np.hypot(*velocity)
    assert ranger([BOAT], newest, CAM2IMG, PLANE)[0].velocity is None


def test_boats_pasted_into_real_turns_are_ranged_and_timed(samples):
    figures = score_pasted(samples / "marine-radar/harbour-488m", 5)
    assert figures["boxes"] > 30 and figures["right"] > 0.85 and figures["wrong"] < 0.1
    assert figures["velocity"] < 0.4 * figures["answering_zero"]


def test_without_an_echo_only_a_sharp_waterline_gives_a_range(ranger):
    # From 15 m up, a waterline at 100 m lies 150 pixels below the horizon.
    (near,) = ranger([[450, 420, 550, 450]], [], CAM2IMG, [0, 1, 0, 15])
    assert near.source == "waterline" and near.range == pytest.approx(102, abs=8)
    for plane in (PLANE, None):
        (far,) = ranger([[490, 298, 510, 303]], [], CAM2IMG, plane)
        assert (far.source, far.range, far.box_3d, far.echoes) == ("none", None, None, [])
    assert ranger([], SCENE, CAM2IMG) == []


def test_a_guess_decides_between_two_echoes_that_fit_alike(ranger):
    points = [[x, 1, z] for z in (26, 42) for x in np.linspace(-0.03 * z, 0.03 * z, 5)]
    for guess in (28, 42):
        (car,) = ranger([[465, 285, 535, 335]], points, CAM2IMG, depths=guess, depth_spreads=0.1)
        assert car.source == "radar" and car.range == pytest.approx(guess, abs=4)


def test_the_radar_s_gain_and_the_order_of_its_columns_change_nothing(ranger):
    faint = (SCENE / np.where(np.array(COLUMNS) == "intensity", 16, 1))[
        :, [0, 1, 2, 8, 7, 6, 5, 4, 3]
    ]
    (plain,) = ranger([BOAT], SCENE, CAM2IMG)
    (other,) = ranger([BOAT], faint, CAM2IMG, columns=COLUMNS[:3] + COLUMNS[:2:-1])
    assert other.box_3d == pytest.approx(plain.box_3d, abs=0.02)


def test_many_boxes_come_back_in_their_order(ranger):
    columns = np.random.default_rng(0).permutation(np.arange(10, 990, 7))
    points = [[(u + 2.5 - 500) / 1000 * (300 + u / 5), 3, 300 + u / 5] for u in columns]
    boxes = [[u, 300, u + 5, 308] for u in columns]
    answers = ranger(boxes, points, CAM2IMG, depths=300 + columns / 5, depth_spreads=0.05)
    assert [a.box_3d[2] for a in answers] == pytest.approx(300 + columns / 5, rel=0.06)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (dict(boxes=[[570, 295, 60, 20]]), "two corners"),
        (dict(boxes=[[570, np.nan, 630, 315]]), "NaN"),
        (dict(boxes=[BOAT] * 1001), "the limit"),
        (dict(radar=SCENE[:, :2]), "x y z"),
        (dict(earlier_turns=[SCENE[:, :3]]), "no ages"),
        (dict(water_plane=[0, 0, 1, 3]), "unit vector down"),
        (dict(lens=np.eye(3)), "pixels"),
    ],
)
def test_bad_input_is_refused(ranger, change, words):
    with pytest.raises(UserError, match=words):
        ranger(**dict(boxes=[BOAT], radar=SCENE, lens=CAM2IMG) | change)


def test_it_is_small_and_runs_without_torch():
    assert sum(path.stat().st_size for path in SHIPPED.iterdir()) < 1e6
    code = (
        "import sys; sys.modules['torch'] = None; from gaussianfusion import Ranger; "
        f"print(Ranger()([{BOAT}], {SCENE.tolist()}, {CAM2IMG})[0].source)"
    )
    assert subprocess.check_output([sys.executable], input=code, text=True).strip() == "radar"


def test_the_graph_and_the_weights_agree_and_range_simulated_views(ranger):
    network = RangerNetwork().eval()
    with np.load(SHIPPED / "ranger.npz") as stored:
        network.load_state_dict({name: torch.from_numpy(stored[name]) for name in stored})
    rng, errors = np.random.default_rng(12345), []
    for view in harbour_views(rng)[::4]:
        answers = ranger(view.boxes, view.radar, view.cam2img, view.water_plane)
        ranged = [answer.box_3d is not None for answer in answers]
        depths = np.array([answer.box_3d[2] for answer in answers if answer.box_3d is not None])
        errors += list(depths / view.boxes_3d[ranged, 2] - 1)
        guesses = 6 * view.cam2img[1, 1] / (view.boxes[:, 3] - view.boxes[:, 1])
        ones, radar = np.ones(len(guesses)), np.pad(view.radar, ((0, 1), (0, 0)))
        mask = torch.arange(len(radar))[None] < len(view.radar)
        arrays = (
            view.boxes,
            ones,
            guesses,
            ones,
            radar,
            view.cam2img,
            view.water_plane,
            view.image_size,
            np.zeros((1, 8)),
        )
        inputs = [torch.tensor(array, dtype=torch.float32)[None] for array in arrays]
        with torch.no_grad():
            found = network(*inputs[:5], mask, *inputs[5:])["ranged_depths"][0].numpy()
        assert depths == pytest.approx(found[ranged], rel=0.02)
    assert len(errors) > 100 and np.mean(np.abs(errors) < 0.1) > 0.85


def test_a_model_s_associator_starts_as_the_ranger_whatever_columns_it_adds():
    rng = np.random.default_rng(1)
    objects, scene, spreads, truth = make_batch([road_view(rng) for _ in range(6)], rng)
    names = ["x", "y", "z", "intensity", "rcs"]
    scene = scene._replace(radar=torch.cat([scene.radar[..., :3], 9 * scene.radar[..., :2]], -1))

    def depths(**settings):
        settings = dict(settings, type="RangerAssociator", metainfo=dict(radar_columns=names))
        return MODELS.build(settings).eval()(objects, scene, spreads).depths[truth.has_3d]

    def share_right(found):
        return ((found / truth.objects.depths[truth.has_3d] - 1).abs() < 0.1).float().mean()

    assert torch.allclose(depths(columns=["rcs"]), depths())
    assert share_right(depths()) > share_right(depths(pretrained=False)) + 0.2


def test_training_writes_a_ranger_that_runs_and_replaces_none(tmp_path, gfpp, refused):
    arguments = "train-ranger", tmp_path, "--harbours", 1, "--steps", 40
    gfpp(*arguments)
    (boat,) = Ranger(tmp_path)([BOAT], SCENE, CAM2IMG, PLANE)
    assert boat.echoes and boat.confidence != Ranger()([BOAT], SCENE, CAM2IMG, PLANE)[0].confidence
    assert "already holds" in refused(*arguments)
