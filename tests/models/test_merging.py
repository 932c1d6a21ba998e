import torch

from gaussianfusion.models.merging import BandBatch, Proposals, merge_views
from helpers import make_objects

# The band is four times as fine as the coarse view, and covers its rows 100 to 132.
BAND2IMG = torch.tensor([[[0.25, 0, 0], [0, 0.25, 100], [0, 0, 1]]])


def proposals(boxes, scores):
    objects = make_objects([boxes], [scores])._replace(scores=torch.tensor([scores]))
    count = len(scores)
    return Proposals(objects, {}, torch.zeros(1, count, 9, 1), torch.zeros(1, count, 2))


def merged(size):
    coarse = proposals(
        [[10, 110, 15, 113], [200, 60, 300, 120], [50, 200, 70, 220], [400, 105, 450, 125]],
        [0.95, 0.6, 0.5, 0.4],
    )
    # A small boat, the hull of a tall ship that the band cuts off, and a large boat.
    fine = proposals([[44, 40, 60, 48], [800, 0, 1200, 80], [1600, 20, 1804, 100]], [0.7, 0.9, 0.8])
    band = BandBatch(torch.zeros(1, 3, 128, 2048), BAND2IMG, torch.tensor([size]))
    return merge_views(coarse, fine, band).objects, coarse.objects


def test_each_object_comes_once_from_the_view_that_sees_it_best():
    objects, _ = merged([2048.0, 128])
    wanted = [[400, 105, 451, 125], [11, 110, 15, 112], [200, 60, 300, 120], [50, 200, 70, 220]]
    assert objects.boxes[0].tolist() == wanted
    assert torch.equal(objects.depths, objects.scores)


def test_a_frame_without_a_band_keeps_its_own_boxes():
    objects, coarse = merged([0.0, 0])
    assert torch.equal(objects.boxes, coarse.boxes) and torch.equal(objects.scores, coarse.scores)
