"""2D boxes from an ONNX file as Ultralytics exports it. It needs neither that package nor torch."""

import ast
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from gaussianfusion.errors import UserError
from gaussianfusion.geometry.boxes import clip_boxes
from gaussianfusion.inference.backends import onnx_session
from gaussianfusion.labelling.sightings import Box2D, check_classes, distinct_boxes

_BORDER = 114  # the grey that such models have learnt as padding
_TASKS_WITH_BOXES = "detect", "segment", "pose"
_COCO_CLASSES = 80
_REMEDY = "Export it with `yolo export format=onnx`."


class UltralyticsDetector:
    """Finds `classes` in BGR images. By default those are all of the model's, or COCO's boat."""

    def __init__(
        self,
        path: Path,
        classes: Sequence[str] = (),
        threshold: float = 0.5,
        device: str | None = None,
    ) -> None:
        self._session = onnx_session(path, device, _REMEDY)
        facts = self._session.get_modelmeta().custom_metadata_map
        try:
            self.names: dict[int, str] = dict(ast.literal_eval(facts["names"]))
            self._height, self._width = ast.literal_eval(facts["imgsz"])
            has_nms = ast.literal_eval(facts.get("args", "{}")).get("nms")
            task = facts["task"]
        except KeyError, ValueError, SyntaxError, TypeError:
            raise UserError(
                f"{path}: lacks the names, imgsz and task that Ultralytics records. {_REMEDY} "
                "Give a model from `gfpp export` without --detector."
            ) from None
        # RT-DETR's rows look like YOLO's, but are scaled otherwise.
        is_detr = "RTDETR" in (
            facts.get("head", "") + facts.get("description", "")
        ).upper().replace("-", "")
        if task not in _TASKS_WITH_BOXES or is_detr or facts.get("channels", "3") != "3":
            raise UserError(
                f"{path}: not a YOLO model for colour pictures whose task is one of "
                f"{', '.join(_TASKS_WITH_BOXES)}. Export one that is."
            )
        self._chooses_itself = bool(has_nms) or facts.get("end2end") == "True"
        known = list(self.names.values())
        is_coco = len(known) >= _COCO_CLASSES and "boat" in known
        self.classes = classes or (["boat"] if is_coco else known)
        check_classes(path, self.classes, known)
        self.threshold = threshold

    def _run(self, image: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The first output, and the scale (2,) and the shift (2,) from the image to the input."""
        size, room = np.array(image.shape[1::-1]), np.array([self._width, self._height])
        scaled = np.maximum(np.rint(size * (room / size).min()), 1).astype(int)
        left, top = shift = (room - scaled) // 2
        canvas = np.full((self._height, self._width, 3), _BORDER, np.uint8)
        canvas[top : top + scaled[1], left : left + scaled[0]] = cv2.resize(image, tuple(scaled))
        (wanted,) = self._session.get_inputs()
        pixels = cv2.dnn.blobFromImage(canvas, 1 / 255, swapRB=True)
        batch = wanted.shape[0] if isinstance(wanted.shape[0], int) else 1
        pixels = pixels.repeat(batch, 0).astype("f2" if wanted.type == "tensor(float16)" else "f4")
        output = self._session.run(None, {wanted.name: pixels})[0]
        return output[0].astype(float), scaled / size, shift

    def __call__(self, image: np.ndarray) -> list[Box2D]:
        output, scale, shift = self._run(image)
        wanted = np.array([label for label, name in self.names.items() if name in self.classes])
        if self._chooses_itself:  # A row is the corners, the score and the class.
            boxes, labels = output[:, :4], output[:, 5].astype(int)
            scores = output[:, 4] * np.isin(labels, wanted)
        else:  # A column is the centre, the size, and each class's score.
            centres, sizes, of_classes = output[:2].T, output[2:4].T, output[4 + wanted]
            boxes = np.hstack([centres - sizes / 2, centres + sizes / 2])
            scores, labels = of_classes.max(0), wanted[of_classes.argmax(0)]
        kept = scores >= self.threshold
        boxes = (boxes[kept] - np.tile(shift, 2)) / np.tile(scale, 2)
        kinds = [self.names[label] for label in labels[kept].tolist()]
        return distinct_boxes(clip_boxes(boxes, *image.shape[1::-1]), kinds, scores[kept])
