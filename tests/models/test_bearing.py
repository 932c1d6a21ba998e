import math

import pytest
import torch
from mmdet3d.registry import MODELS

from gaussianfusion.models.associators import blob_fit
from gaussianfusion.models.associators.competition import PairwiseOverlap
from gaussianfusion.models.associators.levelling import Leveller, _inverse
from gaussianfusion.models.associators.mixture import Mixture, negative_log_likelihood
from gaussianfusion.models.associators.profile import BINS, STEP, range_profile
from helpers import CAM2IMG, METAINFO, crowd, make_objects, make_scene, make_truth


def test_profiles_equal_one_object_at_a_time():
    objects, scene = crowd()
    profile = range_profile(objects, PairwiseOverlap.of(objects), scene, {})
    for b, k in torch.cartesian_prod(torch.arange(2), torch.arange(7)).tolist():
        x1, _, x2, _ = objects.boxes[b, k].tolist()
        half, bins = (x2 - x1) / 400, {}
        for x, _, z, _ in scene.radar[b, scene.radar_mask[b]].tolist():
            across, flank = x / z - ((x1 + x2) / 2 - 120) / 200, math.radians(2.5)
            if abs(across) < half + max(half / 2, flank) and -0.6 - flank <= x / z < 0.68 + flank:
                index = int((math.log(z / objects.depths[b, k])) / STEP + BINS / 2)
                bins.setdefault(index, []).append((z, across))
        assert profile.filled[b, k].tolist() == [index in bins for index in range(BINS)]
        for index, echoes in bins.items():
            assert profile.depths[b, k, index] == pytest.approx(min(echoes)[0])
            edges = torch.tensor([-1, -1 / 3, 1 / 3, 1]) * half
            zones = torch.bucketize(torch.tensor(echoes)[:, 1].contiguous(), edges).bincount(
                minlength=5
            )
            torch.testing.assert_close(profile.features[b, k, index, :5], zones.log1p())


def test_a_boat_is_never_averaged_with_the_shore_and_the_interval_holds_90_percent():
    weights, depths = torch.tensor([[[0.05, 0.4, 0.55]]]), torch.tensor([[[300.0, 900, 200]]])
    mixture = Mixture(weights.log(), depths, torch.tensor([[[50.0, 5, 2]]]))
    assert mixture.median().item() == 2
    assert mixture.half_width(depths[..., 2]).item() == pytest.approx(
        700 + 5 * math.log(2), rel=0.03
    )
    alone = Mixture(torch.zeros(1, 1, 1), depths[..., :1], torch.full((1, 1, 1), 2.0))
    assert alone.half_width(depths[..., 0]).item() == pytest.approx(2 * math.log(10), rel=0.03)


def test_the_answer_has_the_least_expected_relative_error():
    weights, depths = torch.randn(1, 50, 9).softmax(-1), 20 + 900 * torch.rand(1, 50, 9)
    errors = (depths[..., None] / depths[:, :, None] - 1).abs()
    best = (errors * weights[:, :, None]).sum(-1).argmin(-1, keepdim=True)
    assert torch.equal(Mixture(weights.log(), depths, depths).median(), best)


@pytest.mark.parametrize("column", [6, 128, 250])
def test_moving_the_echo_moves_the_depth_far_outside_a_frustum(column):
    net = MODELS.build(dict(type="BearingAssociator", metainfo=METAINFO)).eval()
    torch.nn.init.constant_(net.scorer.no_echo[-1].bias, -10)
    objects = make_objects([[[column - 4, 67, column + 4, 70]]], [[100]])
    for z in (50, 220):
        found = net(
            objects, make_scene([[[(column - 120) / 200 * z, 2, z, 0]]]), torch.full((1, 1), 0.1)
        )
        assert found.valid.item() and found.depths.item() == pytest.approx(z, rel=0.03)


def test_every_part_learns_from_the_start_and_empty_frames_are_harmless():
    settings = dict(
        associator=dict(type="BearingAssociator"), metainfo=METAINFO, in_channels=6, hidden=16
    )
    head, (objects, scene) = MODELS.build(dict(settings, type="BearingHead")), crowd()
    head.set_priors(scene, make_truth(objects))
    features = torch.randn(2, 6, 32, 64)
    scene.water_plane[0] = torch.tensor([0, 1, 0, 3])
    sum(head.loss(features, scene, make_truth(objects)).values()).backward()
    assert [name for name, p in head.named_parameters() if not p.grad.abs().max() > 0] == []
    nothing = objects._replace(
        valid=torch.zeros(2, 7).bool(), scores=torch.zeros(2, 7), boxes=torch.zeros(2, 7, 4)
    )
    sum(
        head.loss(
            features,
            make_scene(torch.zeros(2, 1, 4), torch.zeros(2, 1).bool()),
            make_truth(nothing),
        ).values()
    ).backward()
    assert all(p.grad.isfinite().all() for p in head.parameters())


def test_a_water_plane_counts_only_once_training_has_shown_one():
    net = MODELS.build(dict(type="BearingAssociator", metainfo=METAINFO))
    objects, scene = crowd()
    planes = torch.tensor([[[0.0, 0, 0, 0]] * 2, [[0, 1, 0, 3]] * 2])
    without, level = (scene._replace(water_plane=plane) for plane in planes)
    for trained_on, same in ((without, True), (level, False)):
        net.train()(objects, trained_on, 0.1 * objects.scores)
        found = [net.eval()(objects, s, 0.1 * objects.scores).depths for s in (without, level)]
        assert torch.equal(*found) == same


def test_the_second_stage_leaves_the_image_features_to_the_detector():
    settings = dict(metainfo=METAINFO, in_channels=6, hidden=16)
    ours = MODELS.build(
        dict(settings, type="BearingHead", associator=dict(type="BearingAssociator"))
    )
    camera_only = MODELS.build(dict(settings, type="CenterNet3DHead"))
    camera_only.load_state_dict(ours.state_dict(), strict=False)
    (objects, scene), features = crowd(), torch.randn(2, 6, 32, 64, requires_grad=True)
    gradients = [
        torch.autograd.grad(sum(head.loss(features, scene, make_truth(objects)).values()), features)
        for head in (ours, camera_only)
    ]
    torch.testing.assert_close(*gradients)


def test_the_inverse_survives_one_very_exact_witness():
    terms = torch.randn(200, 3, 1) * 100
    matrices = torch.eye(3) + terms @ terms.mT
    torch.testing.assert_close(
        _inverse(matrices), matrices.double().inverse().float(), atol=5e-3, rtol=0
    )


def _moored(columns, depths, pitch, roll):
    """Boats 3 m below a camera whose true attitude is this far from level, in radians."""
    columns, depths = torch.tensor([columns]), torch.tensor([depths])
    feet = CAM2IMG[1][2] + 2000 * (3 / depths + pitch + roll * (columns - 120) / 2000)
    boxes = torch.stack([columns - 4, feet - 6, columns + 4, feet], -1)
    scene = make_scene([[[0, 0, 1, 0]]], plane=(0, 1, 0, 3))
    scene.cam2img[:, [0, 1], [0, 1]] = 2000
    sure = Mixture(0 * depths[..., None], depths[..., None], 0 * depths[..., None])
    return make_objects(boxes, depths), scene, sure


def test_ranged_boats_level_the_plane_for_another_and_a_wrong_one_is_outvoted():
    depths = [300.0, 500, 150, 900, 250, 700, 400]
    objects, scene, sure = _moored([0.0, -800, -400, 400, 700, 900, 200], depths, -0.005, 0.004)
    tried, overlap = torch.tensor([300.0, 600]).expand(1, 7, 2), PairwiseOverlap.of(objects).others

    def miss(reliance, first=sure):
        plane = Leveller()(objects, scene, first, first.depths, reliance)
        return 2000 * plane.miss(tried)[0][0, 0]

    # The stated plane is 10.5 pixels off there, which puts the boat at 600 m instead of 300.
    assert miss(0 * overlap).tolist() == pytest.approx([-10.48, -0.48], abs=0.01)
    assert miss(overlap).tolist() == pytest.approx([0, 10], abs=0.2)
    itself_wrong, another_wrong = (sure._replace(depths=sure.depths.clone()) for _ in range(2))
    itself_wrong.depths[0, 0], another_wrong.depths[0, 6] = 600, 200
    # Least squares alone would be 2.2 pixels off.
    assert miss(overlap, another_wrong)[0].abs() < 0.7
    assert miss(overlap, itself_wrong)[0].abs() < 0.3


def test_an_echo_is_claimed_by_the_boat_in_front_but_not_by_a_second_peak():
    boxes = [[[100, 60, 110, 70], [90, 62, 130, 76], [100, 60, 110, 71]]]
    objects = make_objects(boxes, [[200, 300, 200]])
    weights = torch.tensor([[[0, 0.5, 0.5], [0.1, 0.9, 0], [0, 0, 1]]])
    first = Mixture(weights.log(), torch.tensor([200.0, 80, 200]).expand(1, 3, 3), weights)
    claims = PairwiseOverlap.of(objects).claims(first)
    torch.testing.assert_close(claims[0, 0], torch.tensor([[0.9, 0], [0, 0]]))


@pytest.mark.parametrize("part", ["level", "compete"])
def test_the_other_objects_reach_an_answer_only_through_these_parts(part):
    (objects, scene), answers = crowd(), []
    fewer = objects._replace(scores=objects.scores * 0.22)  # still hiding what is behind them
    for settings in ({}, {part: True}):
        settings = dict(dict(level=False, compete=False), **settings)
        net = MODELS.build(dict(settings, type="BearingAssociator", metainfo=METAINFO)).eval()
        for layer in (net.glance.hypothesis[-1], net.scorer.hypothesis[-1]):
            torch.nn.init.normal_(layer.weight)
        found = [net(o, scene, 0.1 + 0 * o.scores).mixture.log_weights for o in (objects, fewer)]
        answers.append(torch.allclose(*found, atol=1e-6, rtol=0))
    assert answers == [True, False]


def test_several_peaks_on_one_boat_are_one_witness():
    boxes = [[[10, 60, 20, 70], [100, 60, 110, 70], [101, 60, 111, 70], [200, 60, 210, 70]]]
    objects = make_objects(boxes, [[100] * 4])._replace(scores=torch.tensor([[1, 0.5, 0.6, 0.15]]))
    assert PairwiseOverlap.of(objects).others[0, 0].tolist() == pytest.approx([0, 0, 1, 0.25])


@pytest.mark.parametrize(("echo", "factor"), [(80, 1.25**0.3), (125, 0.8**0.3), (900, 1)])
def test_a_box_grows_if_radar_finds_it_nearer_and_stays_without_an_echo(echo, factor):
    settings = dict(associator=dict(type="BearingAssociator"), metainfo=METAINFO, in_channels=6)
    head = MODELS.build(dict(settings, type="BearingHead")).eval()
    objects, scene = make_objects([[[118, 68, 122, 70]]], [[100]]), make_scene([[[0, 2, echo, 0]]])
    raw = dict(rotation=torch.zeros(1, 1, 8), velocity=torch.zeros(1, 1, 2))
    found, _ = head.refine(objects, raw, torch.zeros(1, 1, 9, 6), None, None, scene)
    assert found.box_sizes[0, 0, 1].item() == pytest.approx(2 * factor, rel=0.005)
    assert found.box_centres[0, 0, 0].item() == pytest.approx(120)


@pytest.mark.parametrize("guess", [520, 1000])
def test_a_shore_does_not_crowd_out_a_boat_of_one_echo(guess):
    shore = torch.tensor([0, 2, 0.0]).repeat(3000, 1)
    shore[:, 2] = 900 + 200 * torch.rand(3000)
    scene = make_scene(torch.cat([shore, torch.tensor([[0, 2, 500.0]])])[None])
    objects = make_objects([[[116, 66, 124, 71]]], [[guess]])
    profile = range_profile(objects, PairwiseOverlap.of(objects), scene, {})
    assert profile.depths[profile.filled].min() == 500
    assert profile.filled.sum() >= 9  # and the shore is whole: ln(11 / 9) is 8 steps


def test_blob_sides_equal_one_blob_at_a_time():
    numbers, across = torch.randint(-1, 9, (2, 40)) * 4096.0, torch.randn(2, 40)
    expected = [
        [[row[ids == own].min(), row[ids == own].max()] for own in ids]
        for ids, row in zip(numbers, across)
    ]
    torch.testing.assert_close(blob_fit.sides(numbers, across), torch.tensor(expected))


def test_a_blob_fits_the_box_that_it_spans_and_a_shore_does_not():
    offsets = torch.tensor([[-0.03, 0.03], [-0.3, 0.3], [0, 0.06], [0.1, 0.2]])
    iou, left, right = blob_fit.fit(offsets, torch.tensor(0.02))
    assert iou.tolist() == pytest.approx([1, 63 / 603, 33 / 93, 0])
    assert (left[2].item(), right[2].item()) == pytest.approx((0, 2))


def test_only_a_box_that_stands_lower_hides_an_echo():
    objects = make_objects([[[100, 60, 120, 70], [110, 62, 150, 76]]], [[200, 100]])
    columns = torch.tensor([105.0, 115, 125]).expand(1, 2, 3)
    hidden = PairwiseOverlap.of(objects).hidden(objects, columns)
    assert hidden[0].tolist() == [[False, True, True], [False, False, False]]


def test_before_any_training_the_echo_near_the_cameras_guess_wins():
    net = MODELS.build(dict(type="BearingAssociator", metainfo=METAINFO)).eval()
    shore = [[0, 2, z, 0] for z in range(250, 390, 10)]
    scene = make_scene([[[0, 2, 110, 0], *shore]])
    found = net(make_objects([[[116, 67, 124, 70]]], [[100]]), scene, torch.full((1, 1), 0.1))
    assert found.depths.item() == pytest.approx(110, rel=0.03)


def test_a_further_column_counts_only_if_it_is_named():
    (objects, scene), same = crowd(), []
    faster = scene._replace(radar=scene.radar + torch.tensor([0, 0, 0, 9]))
    for columns in ([], ["vx"]):
        net = MODELS.build(dict(type="BearingAssociator", metainfo=METAINFO, columns=columns))
        same.append(
            torch.equal(*(net(objects, s, 0.1 * objects.scores).depths for s in (scene, faster)))
        )
    assert same == [True, False]


def test_a_label_counts_by_its_confidence():
    mixture = Mixture(torch.zeros(1, 2, 1), torch.full((1, 2, 1), 100.0), torch.ones(1, 2, 1))
    labels = make_objects([[[0, 0, 9, 9]] * 2], [[100, 110]])
    truth = make_truth(labels._replace(scores=torch.tensor([[1, 0.25]])))
    sure, doubtful = math.log(2 / 100), math.log(2 / 110) + 10
    assert negative_log_likelihood(mixture, truth).item() == pytest.approx(
        (sure + 0.25 * doubtful) / 1.25
    )
