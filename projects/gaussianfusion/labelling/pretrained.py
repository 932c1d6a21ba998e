"""2D boxes from a pretrained detector on the Hugging Face hub."""

from collections.abc import Sequence

import numpy as np

from gaussianfusion.devices import find_device
from gaussianfusion.errors import UserError
from gaussianfusion.geometry.boxes import clip_boxes
from gaussianfusion.labelling.sightings import Box2D, check_classes, distinct_boxes


class PretrainedDetector:
    """Finds `classes` in BGR images. `name` is a model on the hub, or a folder that holds one."""

    def __init__(
        self,
        name: str,
        classes: Sequence[str] = ("boat",),
        threshold: float = 0.5,
        device: str | None = None,
    ) -> None:
        try:
            import transformers
        except ImportError:
            raise UserError(
                "--detector needs transformers. Run: pip install -e '.[detector]'"
            ) from None
        try:
            self.processor = transformers.AutoImageProcessor.from_pretrained(
                name, trust_remote_code=False
            )
            model = transformers.AutoModelForObjectDetection.from_pretrained(
                name, trust_remote_code=False
            )
        except (OSError, ValueError) as error:
            raise UserError(
                f"{name}: could not be loaded ({str(error).splitlines()[0]}). Name an object "
                "detector such as facebook/detr-resnet-50, and check the connection to "
                "huggingface.co."
            ) from None
        self.model = model.to(find_device(device)).eval()
        self.names: dict[int, str] = model.config.id2label
        check_classes(name, classes, list(self.names.values()))
        self.classes, self.threshold = classes, threshold

    def __call__(self, image: np.ndarray) -> list[Box2D]:
        import torch

        inputs = self.processor(images=np.ascontiguousarray(image[..., ::-1]), return_tensors="pt")
        with torch.inference_mode():
            outputs = self.model(**inputs.to(self.model.device))
        (found,) = self.processor.post_process_object_detection(
            outputs, self.threshold, [image.shape[:2]]
        )
        boxes = clip_boxes(found["boxes"].cpu().numpy(), *image.shape[1::-1])
        kinds = [self.names[label] for label in found["labels"].tolist()]
        wanted = np.array([kind in self.classes for kind in kinds], bool)
        return distinct_boxes(boxes, kinds, found["scores"].cpu().numpy() * wanted)
