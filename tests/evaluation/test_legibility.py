import numpy as np

from gaussianfusion.geometry.boxes import box_overlap
from gaussianfusion.geometry.lens import Lens
from gaussianfusion.visualization.captions import place_captions
from gaussianfusion.visualization.overlay import LABEL, Mark, close_up_row

LENS = Lens(((1000, 0, 1024), (0, 1000, 500), (0, 0, 1)), 2048, 1000)


def test_captions_in_a_crowd_cover_no_object_and_no_other_caption():
    corners = np.column_stack([np.arange(0, 120, 12), 100 + np.arange(10) % 3 * 9])
    boxes, sizes = np.hstack([corners, corners + 8]).astype(float), np.full((10, 2), [50, 10])
    places = np.array(place_captions(boxes, sizes, np.zeros(10, bool), (200, 220)))
    assert not box_overlap(places, boxes).any()
    assert np.count_nonzero(box_overlap(places, places)) == 10
    assert places.min() >= 0 and (places[:, 2:] <= [200, 220]).all()


def test_a_small_object_is_magnified_once_and_a_large_one_not_at_all():
    image = np.zeros((1000, 2048, 3), np.uint8)
    image[500:506, 2036:2046, 0] = 255
    small, large = Mark([2034, 498, 2048, 508], None, LABEL), Mark([0, 0, 99, 99], None, LABEL)
    row = close_up_row(image, LENS, [large, small, small])
    assert 0.9 * 60 * 4**2 < np.count_nonzero((row[..., 0] > 128) & (row[..., 1] == 0)) < 1100
    assert len(close_up_row(image, LENS, [large])) == 0
