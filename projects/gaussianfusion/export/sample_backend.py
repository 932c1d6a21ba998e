"""Any model that takes mmdet3d's samples, behind `Detector`: stock, wrapped or stereo."""

import numpy as np
import torch
from mmdet3d.structures import Det3DDataSample
from mmengine.model import BaseModel

from gaussianfusion.data.loading import image_tensor
from gaussianfusion.data.samples import STOCK_METAINFO, detections
from gaussianfusion.inference.backends import Arrays, Card

_CALIBRATION = "cam2img", "water_plane", "right_cam2img", "right2left", "resting_plane"


class SampleBackend:
    def __init__(self, model: BaseModel, card: Card, device: torch.device) -> None:
        self.model, self.card = model.eval().to(device), card

    def _detect(self, frame: Arrays) -> Arrays:
        width, height = frame["image_size"].astype(int).tolist()
        inputs = dict(
            img=[image_tensor(frame["image"][:height, :width])],
            points=[torch.from_numpy(frame["radar"][frame["radar_mask"]])],
        )
        if "right_image" in frame:
            inputs["right_img"] = [image_tensor(frame["right_image"])]
        known = {name: frame[name].astype(float) for name in _CALIBRATION if name in frame}
        sample = Det3DDataSample(metainfo=dict(STOCK_METAINFO, img_shape=(height, width), **known))
        return detections(
            self.model.test_step(dict(inputs=inputs, data_samples=[sample]))[0].to_dict()
        )

    @torch.no_grad()
    def __call__(self, inputs: Arrays, threshold: float) -> Arrays:
        frames = [self._detect(dict(zip(inputs, values))) for values in zip(*inputs.values())]
        most = max(len(found["scores"]) for found in frames)

        def padded(values: np.ndarray) -> np.ndarray:
            return np.concatenate(
                [values, np.zeros((most - len(values), *values.shape[1:]), values.dtype)]
            )

        return {name: np.stack([padded(found[name]) for found in frames]) for name in frames[0]}
