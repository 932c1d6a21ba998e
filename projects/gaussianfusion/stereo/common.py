"""What the stereo detectors share: their inputs, the water plane, and their output."""

import logging
from pathlib import Path

import numpy as np
import torch
from mmdet3d.models.detectors import Base3DDetector
from mmdet3d.structures import CameraInstance3DBoxes, Det3DDataSample
from mmengine.logging import print_log
from mmengine.structures import InstanceData

from gaussianfusion.errors import UserError
from gaussianfusion.geometry.stereo_pairs import Pair
from gaussianfusion.stereo.segmenter import load_segmenter
from gaussianfusion.stereo.surface import estimate_surface


def host_pairs(inputs: dict, samples: list[Det3DDataSample]) -> list[Pair]:
    return [
        Pair(
            left.permute(1, 2, 0).cpu().numpy(),
            right.permute(1, 2, 0).cpu().numpy(),
            sample.cam2img,
            sample.right_cam2img,
            sample.right2left,
        )
        for left, right, sample in zip(inputs["img"], inputs["right_img"], samples)
    ]


def recorded_plane(sample: Det3DDataSample) -> np.ndarray:
    """The frame's water plane (4,), or else the one at rest."""
    return sample.water_plane if np.any(sample.water_plane) else sample.resting_plane


class StereoDetector(Base3DDetector):
    """Takes what `PackStereoFrame` packs, and finds one class of boxes that stand on the water.

    Args:
        metainfo: The data's, which the runner supplies.
        segmenter: A checkpoint of `water_segmenter.py`, to tell water from the rest.
    """

    needs_right_image = True

    def __init__(self, metainfo: dict, segmenter: str | None = None) -> None:
        super().__init__(dict(type="BaseDataPreprocessor"))
        if len(metainfo["categories"]) > 1:
            raise UserError(
                f"Stereo detectors find one class, and the data has {list(metainfo['categories'])}."
                " Make them one: `gfpp label` has --merge."
            )
        # A function, so that its weights stay out of this model's checkpoint and optimiser.
        self.find_water = load_segmenter(Path(segmenter)) if segmenter else lambda image: None
        self._warned: set[str] = set()

    def water_plane(self, pair: Pair, points: np.ndarray, sample: Det3DDataSample) -> np.ndarray:
        """The plane (4,) under a pair's points (n, 3). If there is none, the recorded one."""
        mask = self.find_water(pair.left)
        plane, failure = estimate_surface(points, sample.resting_plane, pair.cam2img, mask)
        if plane is not None:
            return plane
        if failure not in self._warned:
            self._warned.add(failure)
            print_log(
                f"No water plane in {sample.get('img_path', 'a frame')}: {failure}. Such frames "
                "use the navigation's plane, or else the one at rest.",
                "current",
                logging.WARNING,
            )
        return recorded_plane(sample)

    def add_boxes(
        self, samples: list[Det3DDataSample], found: list[tuple[np.ndarray, np.ndarray]]
    ) -> list[Det3DDataSample]:
        """Give each sample its camera-frame boxes (n, 7) and their scores (n,), best first."""
        all_3d = []
        for boxes, scores in found:
            order = np.argsort(-scores, kind="stable")
            rows = torch.tensor(boxes[order], dtype=torch.float32)
            all_3d.append(
                InstanceData(
                    bboxes_3d=CameraInstance3DBoxes(rows, origin=(0.5, 0.5, 0.5)),
                    scores_3d=rows.new_tensor(scores[order]),
                    labels_3d=torch.zeros(len(rows), dtype=torch.long),
                    stereo_ranged=torch.ones(len(rows), dtype=torch.bool),
                )
            )
        return self.add_pred_to_datasample(samples, all_3d)

    def extract_feat(self, inputs: dict) -> None:
        raise TypeError("Stereo features need the calibration. Call `loss` or `predict`.")

    def _forward(self, inputs: dict, samples: list[Det3DDataSample]) -> list[torch.Tensor]:
        return [s.pred_instances_3d.bboxes_3d.tensor for s in self.predict(inputs, samples)]
