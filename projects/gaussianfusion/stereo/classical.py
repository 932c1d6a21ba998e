"""The classical stereo detector, which needs no training."""

import numpy as np
from mmdet3d.registry import MODELS
from mmdet3d.structures import Det3DDataSample

from gaussianfusion.geometry.boxes import move_boxes
from gaussianfusion.geometry.poses import transform
from gaussianfusion.geometry.stereo_pairs import reconstruct
from gaussianfusion.geometry.water import water_frame
from gaussianfusion.stereo.common import StereoDetector, host_pairs
from gaussianfusion.stereo.occupancy import grid_boxes, occupancy


@MODELS.register_module()
class ClassicalStereo(StereoDetector):
    """Boxes about whatever stands 0.25 to 3 m above the water, land included."""

    has_weights = False

    def loss(self, inputs: dict, samples: list[Det3DDataSample]) -> dict:
        raise TypeError("The classical detector has nothing to train.")

    def predict(self, inputs: dict, samples: list[Det3DDataSample]) -> list[Det3DDataSample]:
        found = []
        for pair, sample in zip(host_pairs(inputs, samples), samples):
            points = reconstruct(pair)
            water2cam = water_frame(self.water_plane(pair, points, sample))
            boxes, scores = grid_boxes(occupancy(transform(np.linalg.inv(water2cam), points)))
            found.append((move_boxes(water2cam, boxes), scores))
        return self.add_boxes(samples, found)
