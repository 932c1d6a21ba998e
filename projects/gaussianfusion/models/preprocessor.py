"""Lists of samples to padded batches on the device."""

import numpy as np
import torch
import torch.nn.functional as F
from mmdet3d.registry import MODELS
from mmdet3d.structures import Det3DDataSample
from mmengine.model import BaseDataPreprocessor
from torch import Tensor

from gaussianfusion.geometry.band import band_inputs
from gaussianfusion.geometry.pinhole import PADDING, padded_size
from gaussianfusion.models.merging import BandBatch
from gaussianfusion.models.structures import MAX_OBJECTS, Objects, Scene, Truth
from gaussianfusion.radar.blob_history import NO_BLOBS


def pad_rows(rows: list[Tensor], fill: float = 0, limit: int | None = None) -> Tensor:
    """Tensors (n, ...) to (B, most n, ...). There is always one slot, so reductions work."""
    rows = [row[:limit] for row in rows]
    batch = rows[0].new_full((len(rows), max(1, *map(len, rows)), *rows[0].shape[1:]), fill)
    for index, row in enumerate(rows):
        batch[index, : len(row)] = row
    return batch


def _present(rows: list[Tensor], limit: int | None = None) -> Tensor:
    return pad_rows([row.new_ones(len(row), dtype=torch.bool) for row in rows], limit=limit)


def batch_scene(radar: list[Tensor], samples: list[Det3DDataSample]) -> Scene:
    """On the radar's device. Stock samples may have a 4 x 4 `cam2img`, and no water plane."""

    def stack(rows: list) -> Tensor:
        return radar[0].new_tensor(np.array(rows))

    return Scene(
        pad_rows(radar),
        _present(radar),
        stack([np.array(sample.cam2img)[:3, :3] for sample in samples]),
        stack([sample.get("water_plane", np.zeros(4)) for sample in samples]),
        stack([sample.img_shape[1::-1] for sample in samples]),
        pad_rows([stack(sample.get("blobs", NO_BLOBS)) for sample in samples]),
    )


def batch_truth(samples: list[Det3DDataSample], scene: Scene) -> Truth:
    instances_3d = [sample.gt_instances_3d for sample in samples]

    def pad(rows: list[Tensor]) -> Tensor:
        return pad_rows(rows, limit=MAX_OBJECTS)

    boxes = pad([item.bboxes_3d.tensor for item in instances_3d])
    has_3d = pad([item.has_3d for item in instances_3d])
    centres = pad([item.centers_2d for item in instances_3d])
    labels = [item.labels_3d for item in instances_3d]
    valid = _present(labels, MAX_OBJECTS)
    objects = Objects(
        valid=valid,
        labels=pad(labels),
        scores=pad([item.confidences for item in instances_3d]),
        boxes=pad([sample.gt_instances.bboxes for sample in samples]),
        centres=centres,
        depths=torch.where(has_3d, boxes[..., 2], 1),
        sizes=torch.where(has_3d[..., None], boxes[..., 3:6], 1),
        alphas=boxes[..., 6] - scene.slopes(centres)[..., 0].atan(),
        velocities=boxes[..., 7:].nan_to_num(),
    )
    ignored = pad_rows([sample.ignored_instances.bboxes for sample in samples], fill=-100)
    return Truth(objects, has_3d, has_3d & boxes[..., 7].isfinite(), ignored)


@MODELS.register_module()
class FusionPreprocessor(BaseDataPreprocessor):
    """Gives a model `imgs` (B, 3, H, W), a `scene`, any `band` and, in training, the `truth`.

    Images become standardised RGB, padded at the right and the bottom. The default mean and
    deviation are ImageNet's, on a scale of 0 to 255.
    """

    mean: Tensor
    std: Tensor

    def __init__(
        self,
        mean: tuple[float, ...] = (123.675, 116.28, 103.53),
        std: tuple[float, ...] = (58.395, 57.12, 57.375),
    ) -> None:
        super().__init__(non_blocking=True)
        self.register_buffer("mean", torch.tensor(mean).view(3, 1, 1), persistent=False)
        self.register_buffer("std", torch.tensor(std).view(3, 1, 1), persistent=False)

    def standardise(self, images: Tensor) -> Tensor:
        """uint8 BGR (B, H, W, 3) to float RGB (B, 3, H, W), with channels last in memory."""
        return images.permute(0, 3, 1, 2).flip(1).float().sub_(self.mean).div_(self.std)

    def _batch_images(self, images: list[Tensor]) -> Tensor:
        """uint8 images (3, H, W) of any sizes to one standardised batch."""
        images = [image.permute(1, 2, 0) for image in images]
        height, width = (padded_size(max(image.shape[axis] for image in images)) for axis in (0, 1))
        padded = [
            F.pad(image, (0, 0, 0, width - image.shape[1], 0, height - len(image)), value=PADDING)
            for image in self.cast_data(images)
        ]
        return self.standardise(torch.stack(padded))

    def _batch_bands(self, samples: list[Det3DDataSample]) -> BandBatch:
        arrays = band_inputs([sample.get("band") for sample in samples])
        pixels, *rest = (self.cast_data(torch.from_numpy(array)) for array in arrays.values())
        return BandBatch(self.standardise(pixels), *rest)

    def forward(self, data: dict, training: bool = False) -> dict:
        samples = data["data_samples"]
        # Batching on the host first makes a few large transfers out of hundreds of small ones.
        scene = batch_scene(data["inputs"]["points"], samples)
        inputs = dict(imgs=self._batch_images(data["inputs"]["img"]), scene=self.cast_data(scene))
        if any(sample.get("band") for sample in samples):
            inputs["band"] = self._batch_bands(samples)
        if training:
            inputs["truth"] = self.cast_data(batch_truth(samples, scene))
        return dict(inputs=inputs, data_samples=samples)
