"""Joining what a head proposes in the horizon's band and in the coarse view."""

from typing import NamedTuple

import torch
from torch import Tensor

from gaussianfusion.models.structures import Objects, Scene, take

_FEWEST_PEAKS = 4
# In the band's pixels.
_EDGE = 2.0  # A box this near the band's top or bottom is cut off by it.
_WELL_INSIDE = 8.0  # The coarse view's boxes are too rough to be trusted nearer the edge.
_LARGE = 128.0  # From this width on, the coarse view sees an object as well as the band does.
# The IoU from which the two views have found one object. A boat before a ship often has 0.3.
_SAME_OBJECT = 0.5


class BandBatch(NamedTuple):
    """The bands of a batch. `geometry.band` describes them."""

    images: Tensor  # (B, 3, h, w), standardised
    band2img: Tensor  # (B, 3, 3)
    size: Tensor  # (B, 2), width and height without padding; zeros for a frame without a band


class Proposals(NamedTuple):
    """A head's first stage, at its K best peaks."""

    objects: Objects
    raw: dict[str, Tensor]  # each branch's output (B, K, ...)
    patches: Tensor  # (B, K, 9, C)
    cells: Tensor  # (B, K, 2)

    def above(self, score: float) -> Proposals:
        """Without those that score lower in every frame. The shape then depends on the data."""
        count = max(_FEWEST_PEAKS, int((self.objects.scores >= score).sum(1).max()))
        return Proposals(
            Objects(*(field[:, :count] for field in self.objects)),
            {name: value[:, :count] for name, value in self.raw.items()},
            self.patches[:, :count],
            self.cells[:, :count],
        )


def scaled_objects(objects: Objects, factor: Tensor) -> Objects:
    """With all pixels multiplied by `factor` (B,)."""
    factor = factor[:, None, None]
    return objects._replace(boxes=objects.boxes * factor, centres=objects.centres * factor)


def scaled_scene(scene: Scene, factor: Tensor) -> Scene:
    """With all pixels multiplied by `factor` (B,)."""
    cam2img = torch.cat([scene.cam2img[:, :2] * factor[:, None, None], scene.cam2img[:, 2:]], 1)
    return scene._replace(cam2img=cam2img, image_size=scene.image_size * factor[:, None])


def _moved(objects: Objects, matrix: Tensor) -> Objects:
    """Objects under maps of pixels (B, 3, 3). A shear moves a box and leaves its size."""

    def move(pixels: Tensor) -> Tensor:
        return (pixels[:, :, None] * matrix[:, None, :2, :2]).sum(-1) + matrix[:, None, :2, 2]

    middles = move(objects.box_centres)
    halves = objects.box_sizes * torch.stack([matrix[:, 0, 0], matrix[:, 1, 1]], -1)[:, None] / 2
    boxes = torch.cat([middles - halves, middles + halves], -1)
    return objects._replace(boxes=boxes, centres=move(objects.centres))


def _overlaps(first: Objects, second: Objects) -> Tensor:
    """The IoU (B, K, L) of each pair of boxes."""
    low = torch.maximum(first.boxes[:, :, None, :2], second.boxes[:, None, :, :2])
    high = torch.minimum(first.boxes[:, :, None, 2:], second.boxes[:, None, :, 2:])
    shared = (high - low).clamp(min=0).prod(-1)
    both = first.box_sizes.prod(-1)[:, :, None] + second.box_sizes.prod(-1)[:, None]
    return shared / (both - shared).clamp(min=1e-6)


def _left_to_the_band(coarse: Objects, band: BandBatch) -> Tensor:
    """Which objects (B, K) of the coarse view are small, and well inside the band."""
    (across, _, left), (shear, down, top) = (
        band.band2img[:, row, :, None].unbind(1) for row in (0, 1)
    )
    first_row = top + shear * (coarse.box_centres[..., 0] - left) / across
    below_top = (coarse.boxes[..., 1] - first_row) / down > _WELL_INSIDE
    above_bottom = (coarse.boxes[..., 3] - first_row) / down < band.size[:, 1:] - _WELL_INSIDE
    return below_top & above_bottom & (coarse.box_sizes[..., 0] / across < _LARGE)


def merge_views(coarse: Proposals, fine: Proposals, band: BandBatch) -> Proposals:
    """As many proposals as `coarse` has, best first, in its pixels. The rest score 0."""
    boxes = fine.objects.boxes
    whole = (boxes[..., 1] > _EDGE) & (boxes[..., 3] < band.size[:, 1:] - _EDGE)
    of_fine = fine.objects.scores * whole
    of_coarse = coarse.objects.scores * ~_left_to_the_band(coarse.objects, band)

    moved = _moved(fine.objects, band.band2img)
    same = _overlaps(coarse.objects, moved) > _SAME_OBJECT
    fine_wins = of_fine[:, None] >= of_coarse[:, :, None]
    of_coarse = of_coarse * ~(same & fine_wins).any(2)
    of_fine = of_fine * ~(same & ~fine_wins).any(1)
    scores, best = torch.cat([of_coarse, of_fine], 1).topk(of_coarse.shape[1])

    def chosen(first: Tensor, second: Tensor) -> Tensor:
        return take(torch.cat([first, second], 1), best)

    objects = Objects(*map(chosen, coarse.objects, moved))
    return Proposals(
        objects._replace(scores=scores, valid=scores > 0),
        {name: chosen(value, fine.raw[name]) for name, value in coarse.raw.items()},
        chosen(coarse.patches, fine.patches),
        chosen(coarse.cells, fine.cells),
    )
