"""One ONNX graph, with association and decoding inside, in standard operators only."""

import json
import warnings
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from gaussianfusion.errors import UserError
from gaussianfusion.export.torch_backend import Network
from gaussianfusion.files import write_bytes
from gaussianfusion.geometry.pinhole import SIZE_DIVISOR, padded_size
from gaussianfusion.inference.backends import CARD_KEY, Card
from gaussianfusion.models.fusion_detector import FusionDetector
from gaussianfusion.models.structures import MAX_CANDIDATES
from gaussianfusion.radar.blob_history import BLOB_COLUMNS

OPSET = 18


def with_spare_echoes(radar: Tensor, radar_mask: Tensor) -> tuple[Tensor, Tensor]:
    """Padding keeps the number of candidates, and so the graph, the same for few echoes."""
    radar = torch.cat([radar, radar.new_zeros(1, MAX_CANDIDATES, radar.shape[2])], 1)
    return radar, torch.cat([radar_mask, radar_mask.new_zeros(1, MAX_CANDIDATES)], 1)


class _AnyEchoes(Network):
    def forward(  # type: ignore[override]
        self,
        image: Tensor,
        radar: Tensor,
        radar_mask: Tensor,
        cam2img: Tensor,
        water_plane: Tensor,
        image_size: Tensor,
        blobs: Tensor | None = None,
        band: Tensor | None = None,
        band2img: Tensor | None = None,
        band_size: Tensor | None = None,
    ) -> dict[str, Tensor]:
        radar, radar_mask = with_spare_echoes(radar, radar_mask)
        scene = radar, radar_mask, cam2img, water_plane, image_size, blobs
        return super().forward(image, *scene, band, band2img, band_size)


def check_exporter() -> None:
    try:
        import onnxscript  # noqa: F401
    except ImportError:
        raise UserError("Export needs ONNX. Run: pip install -e '.[onnx]'") from None


def traced(network: nn.Module, example: dict[str, Tensor], shapes: dict[str, Any]) -> Any:
    """The `ModelProto` of a network that returns named tensors. `shapes` has its free axes."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        program: Any = torch.onnx.export(
            network,
            kwargs=example,
            output_names=list(network(**example)),
            opset_version=OPSET,
            dynamo=True,
            dynamic_shapes=shapes,
            verbose=False,
        )
    graph = program.model_proto
    for node in graph.graph.node:  # Their notes hold paths of the machine that exported them.
        del node.metadata_props[:]
    return graph


def _side(name: str) -> Any:
    """A free side of an image. The tracer cannot work out that every stride divides it."""
    return SIZE_DIVISOR * torch.export.Dim(name, min=2, max=512)


def export(model: FusionDetector, card: Card, out: Path) -> None:
    """The graph takes one frame, of any height and with any number of echoes from one up."""
    if not isinstance(model, FusionDetector):
        raise UserError("Stock and stereo models do not export. Run them with their checkpoint.")
    check_exporter()
    network, width = _AnyEchoes(model).eval(), padded_size(card["input_width"])
    example = dict(
        image=torch.zeros(1, 8 * SIZE_DIVISOR, width, 3, dtype=torch.uint8),
        radar=torch.ones(1, 600, len(card["radar_columns"])),
        radar_mask=torch.ones(1, 600, dtype=torch.bool),
        cam2img=torch.eye(3)[None],
        water_plane=torch.zeros(1, 4),
        image_size=torch.ones(1, 2),
    )
    free = {1: torch.export.Dim.DYNAMIC}
    shapes = dict.fromkeys(example) | dict(image={1: _side("rows")}, radar=free, radar_mask=free)
    if getattr(model.bbox_head, "motion", None):
        example["blobs"], shapes["blobs"] = torch.ones(1, 40, len(BLOB_COLUMNS)), free
    if model.horizon_band:
        example["band"] = torch.zeros(1, 5 * SIZE_DIVISOR, 2 * width, 3, dtype=torch.uint8)
        example["band2img"], example["band_size"] = torch.eye(3)[None], torch.ones(1, 2)
        shapes["image"] = {1: _side("rows"), 2: _side("columns")}
        shapes["band"] = {1: _side("band_rows"), 2: _side("band_columns")}
        shapes["band2img"] = shapes["band_size"] = None
    graph = traced(network, example, shapes)
    graph.metadata_props.add(key=CARD_KEY, value=json.dumps(card))
    write_bytes(out, graph.SerializeToString())
