"""2D boxes from a model that `gfpp train` or `gfpp teach` made, whether or not it knows depth."""

from collections.abc import Sequence

import numpy as np

from gaussianfusion.geometry.camera import nominal_pinhole
from gaussianfusion.inference.detector import Detector
from gaussianfusion.labelling.sightings import Box2D, check_classes


class _AnyModel(Detector):
    needs_depth = False


class OwnDetector:
    """Finds `classes` in BGR images, by default all of the model's at its own best threshold."""

    def __init__(
        self,
        path: str,
        classes: Sequence[str] = (),
        threshold: float | None = None,
        device: str | None = None,
    ) -> None:
        self._detector = _AnyModel(path, device=device, threshold=threshold)
        self.classes = classes or self._detector.classes
        check_classes(path, self.classes, self._detector.classes)

    def __call__(self, image: np.ndarray) -> list[Box2D]:
        targets = self._detector(image, None, nominal_pinhole(*image.shape[1::-1]))
        return [
            Box2D(tuple(target.bbox), target.class_name, -1, target.score)
            for target in targets
            if target.class_name in self.classes
        ]
