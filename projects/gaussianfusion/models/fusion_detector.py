"""The one detector. Models differ in their head, their associator, and early fusion."""

from collections.abc import Mapping

import torch
from mmdet3d.models.detectors import Base3DDetector
from mmdet3d.registry import MODELS
from mmdet3d.structures import CameraInstance3DBoxes, Det3DDataSample
from mmengine.structures import InstanceData
from torch import Tensor, nn

from gaussianfusion.datasets.schema import Metainfo
from gaussianfusion.errors import UserError
from gaussianfusion.geometry.lens import Lens
from gaussianfusion.inference.detections import to_original
from gaussianfusion.models.fusion_head import CenterFusionHead
from gaussianfusion.models.preprocessor import batch_scene, batch_truth
from gaussianfusion.models.structures import Scene


@MODELS.register_module()
class FusionDetector(Base3DDetector):
    """Backbone, neck and head, with radar drawn into the image if `early_fusion` is given.

    Args:
        metainfo: That of the infos. `MaritimeRunner` fills it in.
        neck: Its first output has stride 4. `in_channels` defaults to the backbone's.
        early_fusion_dropout: The share of training frames whose image gets no radar drawn in, so
            that the camera still ranges when the radar fails.
        horizon_band: Look at a band about the horizon at twice the input width, and at the whole
            picture at half of it. The loader and `Detector` make the views.
    """

    def __init__(
        self,
        metainfo: Metainfo,
        backbone: dict,
        neck: dict,
        bbox_head: dict,
        early_fusion: dict | None = None,
        data_preprocessor: dict | None = None,
        early_fusion_dropout: float = 0.0,
        horizon_band: bool = False,
    ) -> None:
        super().__init__(data_preprocessor or dict(type="FusionPreprocessor"))
        self.backbone = MODELS.build(backbone)
        if "in_channels" not in neck:
            neck = dict(neck, in_channels=self.backbone.out_channels)
        self.neck = MODELS.build(neck)
        self.bbox_head = MODELS.build(dict(bbox_head, metainfo=metainfo))
        self.early_fusion, self.early_fusion_dropout = None, early_fusion_dropout
        if early_fusion is not None:
            supplied = dict(backbone=self.backbone, metainfo=metainfo)
            self.early_fusion = MODELS.build(early_fusion, default_args=supplied)
        self.horizon_band = horizon_band
        if horizon_band and (early_fusion or isinstance(self.bbox_head, CenterFusionHead)):
            raise UserError(
                "Early fusion and the thesis's heads draw radar into one whole picture. Set "
                "model.horizon_band=False."
            )
        self.loss_weights: Mapping[str, float] = {}
        self._frozen: list[nn.Module] = []
        self.to(memory_format=torch.channels_last)

    def set_priors(self, data: dict) -> None:
        """Give the head its starting values, from a large batch of the training loader's kind."""
        scene = batch_scene(data["inputs"]["points"], data["data_samples"])
        self.bbox_head.set_priors(scene, batch_truth(data["data_samples"], scene))

    def set_stage(self, loss_weights: Mapping[str, float], frozen: list[str]) -> None:
        """Weigh losses by name, or by "default", and hold the named parts and their statistics."""
        self.loss_weights = loss_weights
        for part in self._frozen:
            part.requires_grad_(True)
        self._frozen = [self.get_submodule(name).requires_grad_(False) for name in frozen]
        self.train(self.training)

    def train(self, mode: bool = True) -> FusionDetector:
        # The loop calls this after every hook has run, so a freeze must be renewed here.
        super().train(mode)
        for part in self._frozen:
            part.eval()
        return self

    def extract_feat(self, inputs: dict) -> Tensor:
        """The stride-4 feature map (B, C, H, W)."""
        if self.early_fusion is None:
            return self.neck(self.backbone(inputs["imgs"]))[0]
        scene: Scene = inputs["scene"]
        if self.training and self.early_fusion_dropout:
            kept = torch.rand_like(scene.radar[:, :1, 0]) >= self.early_fusion_dropout
            scene = scene._replace(radar_mask=scene.radar_mask & kept)
        return self.neck(self.early_fusion(self.backbone, inputs["imgs"], scene))[0]

    def loss(self, inputs: dict, samples: list[Det3DDataSample]) -> dict[str, Tensor]:
        losses = self.bbox_head.loss(self.extract_feat(inputs), inputs["scene"], inputs["truth"])
        default = self.loss_weights.get("default", 1.0)
        return {
            name: value * self.loss_weights.get(name.removeprefix("loss_"), default)
            for name, value in losses.items()
        }

    def _forward(self, inputs: dict, samples: object = None) -> dict[str, Tensor]:
        """Padded detections (B, K, ...), in input pixels and the camera frame."""
        scene: Scene = inputs["scene"]
        features, band = self.extract_feat(inputs), inputs.get("band")
        threshold = inputs.get("threshold")
        if band is None:
            objects, further = self.bbox_head.predict(features, scene, threshold)
        else:
            of_band = self.extract_feat(dict(imgs=band.images))
            objects, further = self.bbox_head.predict_with_band(
                features, of_band, band, scene, threshold
            )
        yaws = (objects.yaws(scene)[..., None] + torch.pi) % (2 * torch.pi) - torch.pi
        return dict(
            scores=objects.scores,
            labels=objects.labels,
            boxes=objects.boxes,
            boxes_3d=torch.cat([objects.positions(scene), objects.sizes, yaws], -1),
            velocities=objects.velocities,
            **further,
        )

    def predict(self, inputs: dict, samples: list[Det3DDataSample]) -> list[Det3DDataSample]:
        """Add detections to the samples, on the host, with 2D boxes in original pixels."""
        batch = {name: value.cpu().numpy() for name, value in self._forward(inputs).items()}
        instances_3d, instances_2d = [], []
        for index, sample in enumerate(samples):
            arrays = to_original(
                {name: value[index] for name, value in batch.items()},
                Lens.of(sample.camera),
                sample.cam2img,
                sample.img_shape,
            )
            found = {name: torch.from_numpy(value) for name, value in arrays.items()}
            scores, labels = found.pop("scores"), found.pop("labels")
            instances_2d.append(
                InstanceData(bboxes=found.pop("boxes"), scores=scores, labels=labels)
            )
            rows = torch.cat([found.pop("boxes_3d"), found.pop("velocities")], -1)
            boxes = CameraInstance3DBoxes(rows, box_dim=9, origin=(0.5, 0.5, 0.5))
            instances_3d.append(
                InstanceData(bboxes_3d=boxes, scores_3d=scores, labels_3d=labels, **found)
            )
        return self.add_pred_to_datasample(samples, instances_3d, instances_2d)
