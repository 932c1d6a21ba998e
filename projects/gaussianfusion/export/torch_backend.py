"""Our detector at its fastest: batch norm folded and, on a GPU, replayed in half precision."""

import copy

import numpy as np
import torch
from torch import Tensor, nn

from gaussianfusion.inference.backends import Arrays, Card
from gaussianfusion.models.folding import fold_batch_norm
from gaussianfusion.models.fusion_detector import FusionDetector
from gaussianfusion.models.merging import BandBatch
from gaussianfusion.models.structures import Scene
from gaussianfusion.radar.blob_history import MAX_BLOBS


class Network(nn.Module):
    """A detector from plain tensors to plain tensors, as a graph needs it."""

    def __init__(self, model: FusionDetector) -> None:
        super().__init__()
        self.model = copy.deepcopy(model).cpu().eval().requires_grad_(False)
        fold_batch_norm(self.model)

    def forward(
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
        threshold: float | None = None,
    ) -> dict[str, Tensor]:
        scene = Scene(radar, radar_mask, cam2img, water_plane, image_size, blobs)
        standardise = self.model.data_preprocessor.standardise
        inputs = dict(imgs=standardise(image), scene=scene, threshold=threshold)
        if band is not None and band2img is not None and band_size is not None:
            inputs["band"] = BandBatch(standardise(band), band2img, band_size)
        return self.model(inputs)


class _Replay:
    """One shape of input as a CUDA graph: a frame is then one launch, not thousands."""

    def __init__(self, network: Network, inputs: dict[str, Tensor], device: torch.device) -> None:
        self.inputs = {name: value.to(device) for name, value in inputs.items()}
        self.graph = torch.cuda.CUDAGraph()
        with (
            torch.autocast("cuda", torch.float16, cache_enabled=False),
            torch.backends.cudnn.flags(True, benchmark=True),
        ):
            for _ in range(2):
                network(**self.inputs)
            with torch.cuda.graph(self.graph):
                self.outputs = network(**self.inputs)

    def __call__(self, inputs: dict[str, Tensor]) -> dict[str, Tensor]:
        for name, value in inputs.items():
            self.inputs[name].copy_(value, non_blocking=True)
        self.graph.replay()
        return self.outputs


class TorchBackend:
    def __init__(self, model: FusionDetector, card: Card, device: str | torch.device) -> None:
        self.card, self.device = card, torch.device(device)
        self.network = Network(model).to(self.device)
        self._replays: dict[tuple, _Replay] = {}
        if self.device.type == "cuda":
            # Heads and geometry stay in float32: at 1,000 m a half has steps of 0.5 m.
            self.network.model.backbone.half()
            self.network.model.neck.half()

    @torch.no_grad()
    def __call__(self, inputs: Arrays, threshold: float) -> Arrays:
        if self.device.type != "cuda":  # A CUDA graph needs fixed shapes, so it keeps every peak.
            given = {name: torch.from_numpy(v).to(self.device) for name, v in inputs.items()}
            found = self.network(**given, threshold=threshold)
            return {name: value.cpu().numpy() for name, value in found.items()}
        # Echoes are padded to a power of two, so that a few graphs serve every frame.
        count = inputs["radar"].shape[1]
        spare = (0, max(512, 1 << (count - 1).bit_length()) - count)
        padded = dict(
            inputs,
            radar=np.pad(inputs["radar"], ((0, 0), spare, (0, 0))),
            radar_mask=np.pad(inputs["radar_mask"], ((0, 0), spare)),
            blobs=np.pad(
                inputs["blobs"], ((0, 0), (0, MAX_BLOBS - inputs["blobs"].shape[1]), (0, 0))
            ),
        )
        tensors = {name: torch.from_numpy(value) for name, value in padded.items()}
        key = tuple(value.shape for value in tensors.values())
        with torch.cuda.device(self.device):
            if key not in self._replays:
                self._replays[key] = _Replay(self.network, tensors, self.device)
            return {
                name: value.cpu().numpy() for name, value in self._replays[key](tensors).items()
            }
