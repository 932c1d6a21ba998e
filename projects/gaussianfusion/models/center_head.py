"""CenterNet's 3D head: a dense heatmap, and everything else at its peaks."""

import math
from typing import ClassVar

import torch
from mmdet3d.registry import MODELS
from torch import Tensor, nn

from gaussianfusion.datasets.schema import Metainfo
from gaussianfusion.models.branch import Branch, gather_patches
from gaussianfusion.models.heatmap import centre_cells, find_peaks, focal_loss, near_centres
from gaussianfusion.models.merging import (
    BandBatch,
    Proposals,
    merge_views,
    scaled_objects,
    scaled_scene,
)
from gaussianfusion.models.rotation import angle_loss, decode_angle
from gaussianfusion.models.structures import STRIDE, Objects, Scene, Truth, bounded_exp, masked_mean

Tensors = dict[str, Tensor]
# Puts a relative error in a 2D box on the scale of an error in cells, which the stages assume.
_TYPICAL_BOX_CELLS = 5.0


@MODELS.register_module()
class CenterNet3DHead(nn.Module):
    """The camera-only head. Fusion heads add a second stage by overriding `refine`.

    Args:
        in_channels: Of the stride-4 feature map.
        metainfo: The data's, which the detector supplies.
        hidden: The width of each regression branch.
        heatmap_hidden: That of the heatmap branch, the only dense one; `hidden` by default.
        max_peaks: Detections for each frame.
        relative: Learn sizes and depth as logarithms. False gives the thesis's cells and metres,
            under which one ship outweighs thirty buoys.
        soft_centres: Train on peaks that have their box's shape, and regress from cells near the
            centre too. The middle of a long, low boat is uncertain by more than a cell.
    """

    BRANCHES: ClassVar[dict[str, int]] = dict(
        offset=2, box_size=2, amodal=2, depth=1, size=3, rotation=8, velocity=2
    )
    BRANCHES_2D = ("heatmap", "branches.offset", "branches.box_size")

    min_score = 1.0
    """Weaker peaks have no effect on the others. In the camera-only head no peak has any."""

    # Buffers, so that they stay with the weights that were trained on them.
    median_depth: Tensor
    median_focal: Tensor
    median_size: Tensor

    def __init__(
        self,
        in_channels: int,
        metainfo: Metainfo,
        hidden: int = 256,
        heatmap_hidden: int | None = None,
        max_peaks: int = 100,
        relative: bool = True,
        soft_centres: bool = False,
    ) -> None:
        super().__init__()
        self.in_channels, self.hidden = in_channels, hidden
        self.max_peaks, self.relative = max_peaks, relative
        self.soft_centres = soft_centres
        self.heatmap = Branch(in_channels, heatmap_hidden or hidden, 1, len(metainfo["categories"]))
        self.heatmap.reset_output(-4.6)
        self.branches: dict[str, Branch] = nn.ModuleDict(  # type: ignore[assignment]
            {name: Branch(in_channels, hidden, 1, width) for name, width in self.BRANCHES.items()}
        )
        self.branches["box_size"].reset_output(math.log(_TYPICAL_BOX_CELLS) if relative else 0)
        self.register_buffer("median_depth", torch.tensor(100.0))
        self.register_buffer("median_focal", torch.tensor(1000.0))
        self.register_buffer("median_size", torch.ones(3))

    def set_priors(self, scene: Scene, truth: Truth) -> None:
        """Start depth and size at the medians of a large training batch."""
        self.median_focal.copy_(scene.focal[..., 1].median())
        if truth.has_3d.any():
            self.median_depth.copy_(truth.objects.depths[truth.has_3d].median())
            self.median_size.copy_(truth.objects.sizes[truth.has_3d].median(0).values)

    def propose(self, features: Tensor, scene: Scene) -> Proposals:
        """The first stage, at the best peaks of a map (B, C, H, W)."""
        scores, labels, cells = find_peaks(self.heatmap(features).float(), self.max_peaks)
        with torch.autocast(features.device.type, enabled=False):
            patches = gather_patches(features, cells)
            raw = {name: branch.at(patches) for name, branch in self.branches.items()}
            return Proposals(self.decode(raw, cells, scores, labels, scene), raw, patches, cells)

    def _needed(self, proposals: Proposals, threshold: float | None) -> Proposals:
        return proposals if threshold is None else proposals.above(min(threshold, self.min_score))

    def predict(
        self, features: Tensor, scene: Scene, threshold: float | None = None
    ) -> tuple[Objects, Tensors]:
        """Detections from a map (B, C, H, W), best first, and further fields (B, K, ...).

        With a `threshold`, weaker ones may be left out. That saves time, and changes no other.
        """
        proposals = self._needed(self.propose(features, scene), threshold)
        with torch.autocast(features.device.type, enabled=False):
            return self.refine(*proposals, features.shape[2:], scene)

    def predict_with_band(
        self,
        features: Tensor,
        band_features: Tensor,
        band: BandBatch,
        scene: Scene,
        threshold: float | None = None,
    ) -> tuple[Objects, Tensors]:
        """As `predict`, from the maps of the coarse view and of the horizon's band."""
        zoom = 1 / band.band2img[:, 0, 0]
        fine_scene = scaled_scene(scene, zoom)
        coarse, fine = self.propose(features, scene), self.propose(band_features, fine_scene)
        with torch.autocast(features.device.type, enabled=False):
            merged = self._needed(merge_views(coarse, fine, band), threshold)
            # The second stage takes no box as smaller than a pixel, so it gets the fine ones.
            merged = merged._replace(objects=scaled_objects(merged.objects, zoom))
            objects, further = self.refine(*merged, features.shape[2:], fine_scene)
            return scaled_objects(objects, 1 / zoom), further

    def loss(self, features: Tensor, scene: Scene, truth: Truth) -> Tensors:
        """Unweighted losses. The stage of training weighs them."""
        logits, objects = self.heatmap(features).float(), truth.objects
        with torch.autocast(features.device.type, enabled=False):
            placed = near_centres(objects) if self.soft_centres else objects
            cells = centre_cells(placed, *features.shape[2:])
            patches = gather_patches(features, cells)
            raw = {name: branch.at(patches) for name, branch in self.branches.items()}
            proposals = self.decode(raw, cells, objects.scores, objects.labels, scene)
            _, second = self.refine(
                proposals, raw, patches, cells, features.shape[2:], scene, truth
            )
            first = self._primary_losses(raw, proposals, cells, truth)
            heatmap = focal_loss(logits, truth, self.soft_centres)
            return dict(loss_heatmap=heatmap, **first, **second)

    def refine(
        self,
        proposals: Objects,
        raw: Tensors,
        patches: Tensor,
        cells: Tensor,
        shape: torch.Size,
        scene: Scene,
        truth: Truth | None = None,
    ) -> tuple[Objects, Tensors]:
        """The second stage: final objects, with losses if there is `truth`, else further fields."""
        return proposals, {}

    def decode(
        self, raw: Tensors, cells: Tensor, scores: Tensor, labels: Tensor, scene: Scene
    ) -> Objects:
        """Objects from the branches' outputs (B, K, ...) at their cells (B, K, 2)."""
        middle = (cells + raw["offset"]) * STRIDE
        if self.relative:
            extent = bounded_exp(raw["box_size"])
            sizes = bounded_exp(raw["size"]) * self.median_size
        else:
            extent, sizes = raw["box_size"].clamp(min=0), raw["size"].clamp(min=0.01)
        half = extent * (STRIDE / 2)
        return Objects(
            valid=scores > 0,
            labels=labels,
            scores=scores,
            boxes=torch.cat([middle - half, middle + half], -1),
            centres=(cells + raw["amodal"]) * STRIDE,
            depths=self.decode_depth(raw["depth"], scene),
            sizes=sizes,
            alphas=decode_angle(raw["rotation"]),
            velocities=raw["velocity"],
        )

    def magnification(self, scene: Scene) -> Tensor:
        """(B, 1). The same picture through a lens this much longer shows things as much farther."""
        return scene.focal[..., 1] / self.median_focal

    def decode_depth(self, raw: Tensor, scene: Scene) -> Tensor:
        """A branch's output (B, K, 1) to metres (B, K)."""
        return bounded_exp(raw[..., 0]) * self.median_depth * self.magnification(scene)

    def depth_loss(self, depths: Tensor, truth: Truth) -> Tensor:
        """L1 on depths (B, K), in their logarithm or in metres."""
        wanted = truth.objects.depths
        error = (depths / wanted).log() if self.relative else depths - wanted
        return masked_mean(error.abs(), truth.weights)

    def _primary_losses(self, raw: Tensors, found: Objects, cells: Tensor, truth: Truth) -> Tensors:
        objects, weights = truth.objects, truth.weights
        extent = objects.box_sizes / STRIDE
        amodal = objects.centres / STRIDE - cells - raw["amodal"]
        if self.relative:
            box_size = _TYPICAL_BOX_CELLS * (extent.clamp(min=0.1).log() - raw["box_size"])
            size = (objects.sizes / self.median_size).log() - raw["size"]
            amodal = amodal / (extent / _TYPICAL_BOX_CELLS).clamp(min=1)
        else:
            box_size, size = extent - raw["box_size"], objects.sizes - raw["size"]
        offset = objects.box_centres / STRIDE - cells - raw["offset"]
        return dict(
            loss_offset=masked_mean(offset.abs(), objects.valid),
            loss_box_size=masked_mean(box_size.abs(), objects.valid),
            loss_amodal=masked_mean(amodal.abs(), weights),
            loss_depth=self.depth_loss(found.depths, truth),
            loss_size=masked_mean(size.abs(), weights),
            loss_rotation=angle_loss(raw["rotation"], objects.alphas, weights),
            loss_velocity=velocity_loss(raw["velocity"], truth),
        )


def velocity_loss(velocities: Tensor, truth: Truth) -> Tensor:
    """L1 in m/s on (B, K, 2), over the labels that have a velocity."""
    return masked_mean(
        (velocities - truth.objects.velocities).abs(), truth.weights * truth.has_velocity
    )
