"""A ranger as two files: a graph for `Ranger`, and weights to start other models from."""

import io
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from gaussianfusion.export.onnx_graph import traced, with_spare_echoes
from gaussianfusion.files import write_bytes
from gaussianfusion.inference.ranger import GRAPH_FILE, WEIGHTS_FILE
from gaussianfusion.models.ranger_network import RangerNetwork
from gaussianfusion.radar.blob_history import BLOB_COLUMNS
from gaussianfusion.radar.deskew import COLUMNS

_SPARE_BOXES = 4  # as many as each box has rivals


class _AnyCounts(nn.Module):
    """Padding keeps the graph the same for few boxes and few echoes."""

    def __init__(self, network: RangerNetwork) -> None:
        super().__init__()
        self.network = network

    def forward(
        self,
        boxes: Tensor,
        scores: Tensor,
        depths: Tensor,
        spreads: Tensor,
        radar: Tensor,
        radar_mask: Tensor,
        cam2img: Tensor,
        water_plane: Tensor,
        image_size: Tensor,
        blobs: Tensor,
    ) -> dict[str, Tensor]:
        of_boxes = [
            torch.cat([values, values.new_full((1, _SPARE_BOXES, *values.shape[2:]), fill)], 1)
            for values, fill in ((boxes, 0), (scores, 0), (depths, 1), (spreads, 1))
        ]
        echoes = with_spare_echoes(radar, radar_mask)
        return self.network(*of_boxes, *echoes, cam2img, water_plane, image_size, blobs)


def write_ranger(network: RangerNetwork, folder: Path) -> None:
    weights = io.BytesIO()
    np.savez(weights, **{name: value.numpy() for name, value in network.state_dict().items()})
    write_bytes(folder / WEIGHTS_FILE, weights.getvalue())
    of_boxes = dict(
        boxes=torch.ones(1, 7, 4),
        **{name: torch.ones(1, 7) for name in ("scores", "depths", "spreads")},
    )
    of_echoes = dict(radar=torch.ones(1, 600, len(COLUMNS)), radar_mask=torch.ones(1, 600) > 0)
    of_frame = dict(
        cam2img=torch.eye(3)[None], water_plane=torch.zeros(1, 4), image_size=torch.ones(1, 2)
    )
    example = dict(**of_boxes, **of_echoes, **of_frame, blobs=torch.ones(1, 40, len(BLOB_COLUMNS)))
    free = {name: None if name in of_frame else {1: torch.export.Dim.DYNAMIC} for name in example}
    graph = traced(_AnyCounts(network).eval(), example, free)
    del graph.graph.value_info[:]  # They are a third of the file, and are worked out on loading.
    write_bytes(folder / GRAPH_FILE, graph.SerializeToString())
