import copy
import math

import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from gaussianfusion.evaluation.resampling import precision_curve
from gaussianfusion.evaluation.scoring import evaluate, nds


def box(left, z, image=0, **fields):
    plain = dict(location=[0, 2, z], dim=[2, 3, 8], rotation_y=0, velocity_cam=[0, 0, 0])
    return {"image_id": image, "category_id": 1, "bbox": [left, 0, 10, 10], **plain, **fields}


def truth_of(annotations, images=1, categories=1):
    return dict(
        images=[dict(id=index) for index in range(images)],
        annotations=annotations,
        categories=[dict(id=index + 1, name=str(index)) for index in range(categories)],
    )


@pytest.mark.parametrize(
    "row",
    [
        (0.4204, 32.1465, 0.3643, 0.6017, 0.3940, 0.5953),
        (0.4164, 41.5052, 0.4373, 0.5304, 0.3308, 0.5761),
        (0.4563, 32.8684, 0.3573, 0.9846, 0.3008, 0.5993),
    ],
)
def test_nds_gives_the_thesis_s_values(row):
    assert nds(dict(zip(["mAP", "ATE", "ASE", "AOE", "AVE"], row))) == pytest.approx(
        row[5], abs=1e-4
    )


def test_errors_and_bands_by_hand():
    labels = [box(0, 50), box(20, 100), box(40, 250)]
    wrong = dict(
        location=[3, 9, 54], dim=[2, 3, 4], rotation_y=2 * math.pi - 3, velocity_cam=[3, 7, 4]
    )
    metrics = evaluate(
        truth_of(labels), [box(0, 0, score=0.9, **wrong), box(21, 99, score=0.4)]
    ).metrics
    expected = dict(
        ATE=3,
        ATE_near=5,
        ATE_mid=1,
        ATE_far=None,
        ASE_near=0.5,
        AOE_near=3,
        AVE_near=5,
        recall=2 / 3,
        recall_far=0,
        F1=0.8,
        AOE_axis=(math.pi - 3) / 2,
        range_error=(math.hypot(3, 54) - 50 + 1) / 2,
        bearing_error_deg=math.degrees(math.atan2(3, 54)) / 2,
        # The first detection is a tenth of its range off, so only the widest tolerance takes it.
        AP_distance=(3 * 0.5 * 34 + 67) / 101 / 4,
    )
    assert {key: metrics[key] for key in expected} == pytest.approx(expected)


def test_a_small_box_that_is_a_little_off_counts_at_the_loose_overlap():
    labels = [box(0, 50), box(20, 50), box(40, 50, bbox=[40, 0, 32, 10])]
    # The overlaps are 6/14, 4/16 and 1.
    found = [box(4, 50, score=0.3), box(26, 50, score=0.2), dict(labels[2], score=0.9)]
    metrics = evaluate(truth_of(labels), found).metrics
    assert (metrics["AP50"], metrics["AP30"]) == pytest.approx((34 / 101, 67 / 101))
    assert metrics["by_width"]["0-16"] == dict(labels=2, recall=0.5, recall_at_F1=0)
    assert metrics["by_width"]["32-64"] == dict(labels=1, recall=1, recall_at_F1=1)
    assert metrics["by_width"]["128+"] == dict(labels=0, recall=None, recall_at_F1=None)


def test_no_matches_scores_worst():
    for results in ([], [box(50, 50, score=0.9)]):
        metrics = evaluate(truth_of([box(0, 50)]), results).metrics
        assert (metrics["NDS"], metrics["recall"], metrics["ATE"]) == (0, 0, None)
    assert evaluate(truth_of([]), []).metrics["mAP"] is None


def test_a_false_alarm_on_empty_water_costs_precision_but_not_in_an_ignore_region():
    results = [box(0, 50, score=0.5), box(0, 400, image=1, score=0.9)]
    assert evaluate(truth_of([box(0, 50)], 2), results).metrics["AP50"] == 0.5
    region = dict(image_id=1, category_id=1, bbox=[0, 0, 40, 40], iscrowd=1)
    metrics = evaluate(truth_of([box(0, 50), region], 2), results).metrics
    assert metrics["AP50"] == metrics["AP_distance"] == metrics["F1"] == 1


def test_a_2d_only_label_counts_in_2d_and_has_no_error():
    labels = [box(0, 50), dict(image_id=0, category_id=1, bbox=[20, 0, 10, 10])]
    metrics = evaluate(truth_of(labels), [box(0, 51, score=0.5), box(20, 900, score=0.9)]).metrics
    assert (metrics["AP50"], metrics["AP_distance"], metrics["ATE"]) == (1, 1, 1)


def test_ap_equals_pycocotools():
    rng, labels, results = np.random.default_rng(1), [], []
    for number in range(1, 120):
        label = box(0, 50, int(rng.integers(25)), id=number, iscrowd=0, area=900)
        label.update(bbox=[*rng.uniform(0, 60, 2), 30, 30], category_id=int(rng.integers(1, 3)))
        labels.append(label)
        for _ in range(rng.integers(3)):
            moved = (label["bbox"] + rng.normal(0, 3, 4)).tolist()
            results.append(dict(label, bbox=moved, score=round(rng.uniform(), 1)))
    coco = COCO()
    coco.dataset = dict(copy.deepcopy(truth_of(labels, 25, 3)), info={})
    coco.createIndex()
    theirs = COCOeval(coco, coco.loadRes(copy.deepcopy(results)), "bbox")
    theirs.evaluate(), theirs.accumulate(), theirs.summarize()
    metrics = evaluate(truth_of(labels, 25, 3), results).metrics
    assert [metrics["mAP"], metrics["AP50"]] == pytest.approx(theirs.stats[:2], abs=1e-9)
    low, high = metrics["intervals"]["mAP"]
    assert low < metrics["mAP"] < high


def test_weighing_blocks_equals_repeating_their_detections():
    rng = np.random.default_rng(0)
    hits = rng.uniform(size=60) < 0.5
    blocks = rng.integers(3, size=60)
    weights = np.array([2, 0, 1])
    repeated = np.repeat(hits, weights[blocks])
    slow = precision_curve(repeated, np.zeros(len(repeated), int), np.array([50]), np.ones((1, 1)))
    np.testing.assert_allclose(precision_curve(hits, blocks, np.array([50]), weights[None]), slow)
