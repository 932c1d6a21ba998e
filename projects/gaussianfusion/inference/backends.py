"""What runs a `Detector`'s network. The ONNX one needs no torch."""

import json
from pathlib import Path
from typing import Any, NotRequired, Protocol

import numpy as np
from typing_extensions import TypedDict

from gaussianfusion.datasets.schema import RadarSettings
from gaussianfusion.errors import UserError
from gaussianfusion.files import read_bytes
from gaussianfusion.geometry.band import band_inputs

CARD_KEY = "gaussianfusion"
Arrays = dict[str, np.ndarray]


class Card(TypedDict):
    """What must travel with a network for its output to mean anything."""

    classes: list[str]
    radar_columns: list[str]
    columns_read: int  # how many of the first radar columns the network needs
    input_width: int
    input_focal: float | None  # pixels; if given, it sets the width
    threshold: float
    stereo: bool  # it needs the right camera too
    only_2d: NotRequired[bool]  # it has learnt no depth, so only its 2D boxes mean anything
    horizon_band: NotRequired[bool]  # it takes the views of `geometry.band`
    radar_settings: NotRequired[RadarSettings]  # of its training data, if that had radar images


class Backend(Protocol):
    card: Card

    def __call__(self, inputs: Arrays, threshold: float) -> Arrays:
        """docs/on-board.md lists the inputs and outputs, which are those of the ONNX graph.

        Detections that score below `threshold` may be left out.
        """


def onnx_session(path: Path, device: str | None, remedy: str, threads: int = 0) -> Any:
    """An `InferenceSession`, on all cores for 0 `threads`. `remedy` is for a damaged file."""
    import onnxruntime

    content, providers = read_bytes(path), [("CPUExecutionProvider", dict[str, str]())]
    wants_gpu = device is None or device.partition(":")[0] == "cuda"
    if wants_gpu and "CUDAExecutionProvider" in onnxruntime.get_available_providers():
        index = (device or "").partition(":")[2] or "0"
        providers.insert(0, ("CUDAExecutionProvider", dict(device_id=index)))
    elif device not in (None, "cpu"):
        raise UserError(f"{path}: cannot run on {device}. Install onnxruntime-gpu, or use cpu.")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    # Between frames the cores are needed for resizing and for the radar.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    try:
        session = onnxruntime.InferenceSession(content, options, providers)
    except Exception as error:  # ONNX Runtime's errors share no other base.
        raise UserError(f"{path}: not a whole model ({error!r:.120}). {remedy}") from None
    # When CUDA's libraries are missing, ONNX Runtime only warns, and takes the CPU.
    if device not in (None, "cpu"):
        if "CUDAExecutionProvider" not in session.get_providers():
            raise UserError(
                f"{path}: cannot run on {device}, because ONNX Runtime could not load it. "
                "Check the device's number and the CUDA and cuDNN libraries, or use cpu."
            )
        session.disable_fallback()
    return session


class OnnxBackend:
    def __init__(self, path: Path, device: str | None = None) -> None:
        self.session = onnx_session(path, device, "Export it again with `gfpp export`.")
        try:
            self.card: Card = json.loads(self.session.get_modelmeta().custom_metadata_map[CARD_KEY])
        except KeyError, ValueError:
            raise UserError(
                f"{path}: not a whole model from `gfpp export`. Export it again, or give it as "
                "--detector if it is from Ultralytics."
            ) from None

    def __call__(self, inputs: Arrays, threshold: float) -> Arrays:
        inputs = band_inputs([None] * len(inputs["image"])) | inputs
        names = [output.name for output in self.session.get_outputs()]
        rows = [
            self.session.run(
                names, {i.name: inputs[i.name][row : row + 1] for i in self.session.get_inputs()}
            )
            for row in range(len(inputs["image"]))
        ]
        return {name: np.concatenate(values) for name, values in zip(names, zip(*rows))}
