"""The ranger's associator, which other models take with the weights that we ship."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from mmdet3d.registry import MODELS
from torch import Tensor

from gaussianfusion.datasets.infos import column_indices
from gaussianfusion.datasets.schema import Metainfo
from gaussianfusion.errors import UserError
from gaussianfusion.inference.ranger import SHIPPED, WEIGHTS_FILE
from gaussianfusion.models.associators.bearing import BearingAssociator, Ranging
from gaussianfusion.models.associators.profile import further_features_start
from gaussianfusion.models.structures import Objects, Scene, Truth
from gaussianfusion.radar.deskew import COLUMNS

_TOP_SPEED = 16.0  # m/s
# The ranger cannot know what these mean on a radar that gives points. Training on its data can.
_POINT_COLUMNS = "intensity", "radial_speed"
_POINT_INTENSITY, _LEAST_INTENSITY = 0.5, 1e-6


def shipped_weights(part: str) -> dict[str, Tensor]:
    """The state of one part of the `RangerNetwork` that we ship."""
    with np.load(SHIPPED / WEIGHTS_FILE) as stored:
        own = [name for name in stored if name.startswith(f"{part}.")]
        return {name.partition(".")[2]: torch.from_numpy(stored[name]) for name in own}


@MODELS.register_module()
class RangerAssociator(BearingAssociator):
    """A `BearingAssociator` that reads any radar's points as the ranger does.

    Args:
        pretrained: Start from the ranger's weights. The `width` must then be the default.
        columns: Further radar columns, whose weights start at 0. A radar without blobs has its
            intensity and its radial speed among them anyway.
    """

    def __init__(
        self,
        metainfo: Metainfo,
        pretrained: bool = True,
        columns: Sequence[str] = (),
        **kwargs: Any,
    ) -> None:
        names = metainfo["radar_columns"]
        further = [name for name in columns if name not in COLUMNS]
        if "blob" not in names:
            further = list(dict.fromkeys([*(n for n in _POINT_COLUMNS if n in names), *further]))
        renamed = [f"own {name}" for name in further]  # to tell an intensity from the ranger's
        standard: Any = dict(radar_columns=[*COLUMNS, *renamed])
        super().__init__(standard, columns=renamed, top_speed=_TOP_SPEED, **kwargs)
        self._given = {name: names.index(name) for name in COLUMNS if name in names}
        self._further = list(column_indices(further, names))
        self.last_column = max(*self._given.values(), *self._further)
        if pretrained:
            self._start_from_ranger()

    def _start_from_ranger(self) -> None:
        weights = shipped_weights("associator")
        weights["knows_water"] &= self.waterline
        start = further_features_start([name for name in self.columns if name in COLUMNS])
        for name in ("glance.embed.0.weight", "scorer.embed.0.weight"):
            known = weights[name]
            new = known.new_zeros(len(known), len(self._further))
            weights[name] = torch.cat([known[:, :start], new, known[:, start:]], 1)
        if self.width != len(known):
            raise UserError(
                f"The ranger's width is {len(known)}. For another, set pretrained=False."
            )
        self.load_state_dict(weights)

    def _standard_points(self, scene: Scene) -> Tensor:
        """(B, N, `COLUMNS` and the further ones). A column that the radar lacks is 0."""
        radar, zeros = scene.radar, torch.zeros_like(scene.radar[..., 0])
        own = {
            name: radar[..., self._given[name]] if name in self._given else zeros
            for name in COLUMNS
        }
        has_blobs = (own["blob_width"] * scene.radar_mask).amax(1, keepdim=True) > 0
        # A picture's levels follow the gain, and a radar that gives points has its own scale.
        strongest = (own["intensity"] * scene.radar_mask).amax(1, keepdim=True)
        relative = own["intensity"] / strongest.clamp(min=_LEAST_INTENSITY)
        own["intensity"] = torch.where(has_blobs, relative, _POINT_INTENSITY)
        own["blob"] = torch.where(has_blobs, own["blob"], (zeros + 1).cumsum(1))
        return torch.stack([*own.values(), *(radar[..., index] for index in self._further)], -1)

    def forward(
        self, proposals: Objects, scene: Scene, spread: Tensor, truth: Truth | None = None
    ) -> Ranging:
        scene = scene._replace(radar=self._standard_points(scene))
        return super().forward(proposals, scene, spread, truth)
