"""The 2D detector that `--detector` names, and a store of the boxes that it has found."""

import contextlib
import functools
import hashlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from gaussianfusion.files import read_bytes, read_json, write_json
from gaussianfusion.inference.backends import CARD_KEY, onnx_session
from gaussianfusion.labelling.own_detector import OwnDetector
from gaussianfusion.labelling.pretrained import PretrainedDetector
from gaussianfusion.labelling.sightings import Box2D, BoxDetector
from gaussianfusion.labelling.ultralytics_onnx import UltralyticsDetector

_STORE = ".detections"
_DEFAULT_THRESHOLD = 0.5  # for a model that does not name its own


def _is_onnx(name: str) -> bool:
    return name.lower().endswith(".onnx")


def _is_ours(name: str) -> bool:
    if _is_onnx(name):
        session = onnx_session(Path(name), "cpu", "Export it again.")
        return CARD_KEY in session.get_modelmeta().custom_metadata_map
    return name.lower().endswith(".pth")


def open_detector(
    name: str, classes: Sequence[str], threshold: float | None, device: str | None = None
) -> BoxDetector:
    """`name` is a checkpoint, an ONNX file, a model on the Hugging Face hub, or its folder."""
    if _is_ours(name):
        return OwnDetector(name, classes, threshold, device)
    threshold = threshold or _DEFAULT_THRESHOLD
    if _is_onnx(name):
        return UltralyticsDetector(Path(name), classes, threshold, device)
    return PretrainedDetector(name, classes or ("boat",), threshold, device)


def _identity(name: str) -> object:
    """It changes when a user trains the model again, and saves it under the same name."""
    if name.lower().endswith((".onnx", ".pth")):
        return hashlib.sha256(read_bytes(Path(name))).hexdigest()
    files = sorted(Path(name).glob("*"))
    return name, [(path.name, path.stat().st_size, path.stat().st_mtime_ns) for path in files]


class StoringDetector:
    """Keeps each picture's boxes in `folder`, and loads the detector only for a new picture.

    A picture is known by its pixels, so its boxes outlast a new conversion.
    """

    def __init__(
        self,
        folder: Path,
        name: str,
        classes: Sequence[str],
        threshold: float | None,
        device: str | None = None,
    ) -> None:
        self._folder = folder / _STORE
        self._settings = _identity(name), sorted(classes), threshold
        self._open = functools.cache(lambda: open_detector(name, classes, threshold, device))

    def __call__(self, image: np.ndarray) -> list[Box2D]:
        key = hashlib.sha256(repr((self._settings, image.shape)).encode())
        key.update(np.ascontiguousarray(image).data)
        path = self._folder / f"{key.hexdigest()}.json"
        if path.exists():
            return [Box2D(tuple(corners), *rest) for corners, *rest in read_json(path)]
        boxes = self._open()(image)
        with contextlib.suppress(OSError):  # The data may lie on a disk that is only for reading.
            write_json(path, boxes)
        return boxes
