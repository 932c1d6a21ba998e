"""Radar ranging for any monocular detector."""

from pathlib import Path

import numpy as np
import torch
from mmdet3d.models.detectors import Base3DDetector
from mmdet3d.registry import MODELS
from mmdet3d.structures import Det3DDataSample
from mmengine.structures import InstanceData
from torch import Tensor

from gaussianfusion.data.samples import centred_boxes
from gaussianfusion.datasets.schema import Metainfo
from gaussianfusion.errors import UserError
from gaussianfusion.geometry.boxes import box_corners, outlines
from gaussianfusion.geometry.camera import project
from gaussianfusion.models import checkpoints
from gaussianfusion.models.preprocessor import batch_scene, pad_rows
from gaussianfusion.models.structures import Objects, Scene, Truth

_DRAWS = 4  # spoilt copies of each training frame, which cost no pass through the image
_SPREAD = 0.1  # a stock model states no uncertainty of its own


def _scene(radar: list[Tensor], samples: list[Det3DDataSample]) -> Scene:
    scene = batch_scene(radar, samples)
    # Stock pipelines differ in which image cam2img describes, so no echo is cut for its column.
    return scene._replace(image_size=torch.full_like(scene.image_size, torch.inf))


def _objects(boxes: list[np.ndarray], scores: list[np.ndarray], scene: Scene) -> Objects:
    """Each frame's boxes (n, 7) as proposals, with their projections for 2D boxes."""
    frames = []
    for rows, score, cam2img in zip(boxes, scores, scene.cam2img.cpu().numpy()):
        boxes_2d, centres = outlines(box_corners(rows), cam2img), project(rows[:, :3], cam2img)
        valid = np.isfinite(centres[:, 0]) & np.isfinite(boxes_2d[:, 0])
        alphas = rows[:, 6] - np.arctan2(rows[:, 0], rows[:, 2])
        depths, sizes = rows[:, 2], rows[:, 3:6]
        fields = valid, 0 * score, score * valid, boxes_2d, centres, depths, sizes, alphas
        frames.append(
            [scene.radar.new_tensor(np.nan_to_num(field)) for field in (*fields, 0 * centres)]
        )
    found = Objects(*(pad_rows(list(column)) for column in zip(*frames)))
    return found._replace(
        valid=found.valid > 0,
        labels=found.labels.long(),
        depths=found.depths.clamp(min=0.1),
        sizes=found.sizes.clamp(min=0.01),
    )


def _with_noise(boxes: np.ndarray, depth_noise: float) -> np.ndarray:
    """Labels (n, 7) with a monocular detector's errors."""
    count, random = len(boxes), np.random
    # A mix of deviations gives the long tails that real errors have.
    error = random.normal(0, depth_noise, (count, 1)) * random.uniform(0, 2, (count, 1))
    # Some models know an object's size whatever its depth, and others err in both together.
    sizes = boxes[:, 3:6] * np.exp(error * random.uniform() + random.normal(0, 0.1, (count, 3)))
    sideways = random.normal(0, 0.06, (count, 3)) * boxes[:, 4:5] * [1, 1, 0]
    yaws = boxes[:, 6:] + random.standard_t(2, (count, 1)) * 0.15
    return np.hstack([(boxes[:, :3] + sideways) * np.exp(error), sizes, yaws])


@MODELS.register_module()
class RadarRanging(Base3DDetector):
    """Moves each of a stock model's boxes along its ray, to the range that radar gives.

    It reads stock samples, with radar as `points` in the camera frame, so it also runs on stock
    datasets under the stock Runner. The associator learns from labels with errors added: a model's
    own boxes on frames that it has learnt would be far too good.

    Args:
        detector: The stock model's config, unchanged.
        metainfo: Only `radar_columns` is needed. `MaritimeRunner` fills it in.
        checkpoint: The stock model's, unchanged. It is read when training starts.
        frozen: Hold the stock model. Otherwise its own losses train it along.
        depth_noise: The deviation of the errors in log depth.
    """

    def __init__(
        self,
        detector: dict,
        metainfo: Metainfo,
        checkpoint: str | None = None,
        frozen: bool = True,
        depth_noise: float = 0.15,
        associator: dict | None = None,
    ) -> None:
        super().__init__(detector.get("data_preprocessor"))
        self.detector = MODELS.build(detector)
        if frozen:
            self.detector.requires_grad_(False)
        self.associator = MODELS.build(
            associator or dict(type="BearingAssociator"), default_args=dict(metainfo=metainfo)
        )
        self.metainfo, self.checkpoint = metainfo, checkpoint
        self.frozen, self.depth_noise = frozen, depth_noise

    def init_weights(self) -> None:
        if self.checkpoint is None and self.frozen:
            raise UserError("A frozen model needs its weights. Set model.checkpoint.")
        if self.checkpoint is None:
            self.detector.init_weights()
            return
        path = Path(self.checkpoint)
        content = checkpoints.read_checkpoint(path)
        if "meta" in content and "categories" in self.metainfo:
            checkpoints.check_data(content["meta"]["dataset_meta"], self.metainfo, path, 0)
        checkpoints.load_weights(self.detector, content["state_dict"], path)

    def train(self, mode: bool = True) -> RadarRanging:
        super().train(mode)
        self.detector.train(mode and not self.frozen)
        return self

    def extract_feat(self, inputs: dict) -> object:
        return self.detector.extract_feat(inputs)

    def _forward(self, inputs: dict, samples: object = None) -> object:
        return self.detector._forward(inputs, samples)

    def loss(self, inputs: dict, samples: list[Det3DDataSample]) -> dict[str, Tensor]:
        # Read first, because FCOS3D's loss rewrites the labels' yaws.
        labels = [centred_boxes(sample.gt_instances_3d.bboxes_3d) for sample in samples] * _DRAWS
        scene = _scene(inputs["points"] * _DRAWS, samples * _DRAWS)
        ones = [np.ones(len(rows)) for rows in labels]
        proposals = _objects([_with_noise(rows, self.depth_noise) for rows in labels], ones, scene)
        trust = [s.gt_instances_3d.get("confidences") for s in samples] * _DRAWS
        weights = [one if t is None else t.cpu().numpy() for t, one in zip(trust, ones)]
        wanted = _objects(labels, weights, scene)
        known = wanted.valid & proposals.valid
        truth = Truth(wanted, known, known, wanted.boxes[:, :0])
        spread = torch.full_like(wanted.depths, _SPREAD)
        with torch.autocast(spread.device.type, enabled=False):
            losses = self.associator(proposals, scene, spread, truth).losses
        return losses if self.frozen else {**self.detector.loss(inputs, samples), **losses}

    def predict(self, inputs: dict, samples: list[Det3DDataSample]) -> list[Det3DDataSample]:
        samples = self.detector.predict(inputs, samples)
        all_3d, scene = [s.pred_instances_3d for s in samples], _scene(inputs["points"], samples)
        boxes = [centred_boxes(item.bboxes_3d) for item in all_3d]
        proposals = _objects(boxes, [item.scores_3d.cpu().numpy() for item in all_3d], scene)
        with torch.autocast(scene.radar.device.type, enabled=False):
            found = self.associator(proposals, scene, torch.full_like(proposals.depths, _SPREAD))
            deviations = found.deviations(proposals, scene)
        ranged = found.valid & proposals.valid
        growth = torch.where(ranged, found.depths / proposals.depths - 1, 0)
        for row, (sample, instances_3d) in enumerate(zip(samples, all_3d)):
            own = row, slice(len(instances_3d))
            shifts = instances_3d.bboxes_3d.gravity_center * growth[own][:, None]
            instances_3d.bboxes_3d.tensor[:, :3] += shifts
            instances_3d.radar_ranged, instances_3d.range_deviations = ranged[own], deviations[own]
            if "bboxes" not in sample.pred_instances:
                sample.pred_instances = InstanceData(
                    bboxes=proposals.boxes[own],
                    scores=instances_3d.scores_3d,
                    labels=instances_3d.labels_3d,
                )
        return samples
