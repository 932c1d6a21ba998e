"""The stereo network (IWOD): a plane sweep, read into a grid that lies on the water."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from mmdet3d.registry import MODELS
from mmdet3d.structures import Det3DDataSample
from scipy.spatial.transform import Rotation
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from gaussianfusion.data.samples import centred_boxes
from gaussianfusion.geometry.boxes import move_boxes
from gaussianfusion.geometry.pinhole import PADDING, padded_size
from gaussianfusion.geometry.poses import pose_matrix
from gaussianfusion.geometry.stereo_pairs import reconstruct, scaled
from gaussianfusion.geometry.water import water_frame
from gaussianfusion.models.preprocessor import FusionPreprocessor, pad_rows
from gaussianfusion.stereo import surface, volume
from gaussianfusion.stereo.common import StereoDetector, host_pairs, recorded_plane
from gaussianfusion.stereo.layers import Conv3d, Hourglass, Residual, StereoFeatures, layer
from gaussianfusion.stereo.top_head import TopHead

_PAPER_WEIGHTS = {"depth": 0.3, "focal": 0.1, "box": 1, "centreness": 1}
# The paper has no height, and trains the yaw's code through the box alone, which leaves it short.
_WEIGHTS = dict(_PAPER_WEIGHTS, yaw=0.2, height=0.1, centre=0)
_JITTER = 1.5, 0.7  # metres that the farthest label moves sideways, or up and down
_FOOT_SLACK = 0.01  # radians that a box's foot may lie above a cell which it still covers


@MODELS.register_module()
class StereoNetwork(StereoDetector):
    """The defaults are the paper's.

    Args:
        features: The arguments of `StereoFeatures`.
        depths: Those of `volume.Depths`.
        head: Those of `TopHead`. Its `width` is the last hourglass's too.
        grid: First edge, last edge and step of x, y and z in the water frame, in metres.
        width: Of the 3D layers.
        view_width: Of each view. Zeros fill what the grid's channels leave.
        water_aligned: If not, the grid is fixed to the camera, on the plane at rest.
        views: 3, or 1 for the top view alone.
        band: Rows to keep above and below the horizon, or None for whole images.
        mismatch: Add `volume.mismatch` to the sweep and to the depth's logits.
        save_memory: Compute activations again in the backward pass, instead of keeping them.
    """

    voxels: Tensor

    def __init__(
        self,
        features: dict | None = None,
        depths: dict | None = None,
        head: dict | None = None,
        grid: Sequence[Sequence[float]] = ((-105, 105, 0.25), (-3, 1, 0.2), (24, 248, 0.5)),
        width: int = 64,
        view_width: int = 99,
        water_aligned: bool = True,
        views: int = 3,
        band: Sequence[int] | None = None,
        mismatch: bool = False,
        save_memory: bool = False,
        loss_weights: dict[str, float] | None = None,
        *,
        metainfo: dict,
        segmenter: str | None = None,
    ) -> None:
        super().__init__(metainfo, segmenter)
        self.depths, self.grid = volume.Depths(**depths or {}), np.array(grid, float)
        self.water_aligned, self.band, self.mismatch = water_aligned, band, mismatch
        self.view_width, self.save_memory = view_width, save_memory
        self.loss_weights = dict(_WEIGHTS, **loss_weights or {})
        self.colours, self.features = FusionPreprocessor(), StereoFeatures(**features or {})
        self.aggregate = nn.ModuleList(
            [
                layer(3, 2 * self.features.widths[0] + mismatch, width),
                layer(3, width, width),
                Residual(3, width, width),
                Hourglass(3, width),
            ]
        )
        self.logit = nn.Sequential(layer(3, width, width), Conv3d(width, 1, 3, padding=1))
        self.views = nn.ModuleList(Hourglass(2, view_width) for _ in range(views))
        head, joined = {"width": 128, **(head or {})}, views * view_width
        self.join = nn.Sequential(
            Residual(2, joined, joined),
            layer(2, joined, head["width"]),
            Hourglass(2, head["width"]),
        )
        self.head = TopHead(**head)
        x, y, z = (torch.arange(first + step / 2, last, step) for first, last, step in grid)
        rows, layers, columns = torch.meshgrid(z, y, x, indexing="ij")
        voxels = torch.stack([columns, layers, rows], -1)
        self.register_buffer("voxels", voxels, persistent=False)  # (Z, Y, X, 3)

    @property
    def places(self) -> Tensor:
        """The x and z (Z X, 2) of the top view's cells."""
        return self.voxels[:, 0, :, ::2].flatten(0, 1)

    def _run(self, part: Callable, *arguments: Any) -> Any:
        if self.save_memory and torch.is_grad_enabled():
            return checkpoint(part, *arguments, use_reentrant=False)
        return part(*arguments)

    def _images(
        self, inputs: dict, samples: list[Det3DDataSample], frames: np.ndarray
    ) -> tuple[Tensor, volume.Cameras, np.ndarray]:
        """The left images, then the right ones (2 B, 3, H, W), and each left one's first row."""
        left2right = np.linalg.inv([sample.right2left for sample in samples])
        matrices = np.array([[s.get(key) for s in samples] for key in ("cam2img", "right_cam2img")])
        images = [*inputs["img"], *inputs["right_img"]]
        height, width = (padded_size(max(image.shape[axis] for image in images)) for axis in (1, 2))
        tops = np.zeros(matrices.shape[:2], int)
        if self.band:
            ahead = np.stack([frames[:, :3, 2:3], left2right[:, :3, :3] @ frames[:, :3, 2:3]])
            _, rows, scales = np.moveaxis((matrices @ ahead)[..., 0], -1, 0)
            tops, height = np.rint(rows / scales).astype(int) - self.band[0], sum(self.band)
        matrices[..., 1, 2] -= tops
        cut = [
            F.pad(
                image.permute(1, 2, 0),
                (0, 0, 0, width - image.shape[2], -top, height + top - image.shape[1]),
                value=PADDING,
            )
            for image, top in zip(images, tops.ravel().tolist())
        ]
        values = *matrices, left2right, np.array([width, height])
        cameras = volume.Cameras(*map(self.voxels.new_tensor, values))
        return self.colours.standardise(torch.stack(cut)), cameras, tops[0]

    def _volume(self, matching: Tensor, cameras: volume.Cameras, costs: Tensor | None) -> Tensor:
        left, right = matching.float().chunk(2)
        swept = volume.sweep(right, cameras, self.depths.centres(self.depths.planes, right))
        joined = [left[:, :, None].expand_as(swept), swept, *([] if costs is None else [costs])]
        return self.aggregate[0](
            torch.cat(joined, 1).contiguous(memory_format=torch.channels_last_3d)
        )

    def _views(
        self, features: Tensor, logits: Tensor, semantic: Tensor, places: Tensor
    ) -> list[Tensor]:
        """The grid's means from above, the front and the side, each (B, `view_width`, Z, X)."""

        def read(source: Tensor, where: Tensor) -> Tensor:
            return F.grid_sample(source.float(), where, align_corners=False)

        logit, chance = read(torch.cat([logits, logits.softmax(2)], 1), places).split(1, 1)
        looks = read(semantic, places[..., :2].flatten(1, 2)).unflatten(2, places.shape[1:3])
        parts, views = (read(features, places), logit, looks * chance), []
        for axis in (3, 2, 4)[: len(self.views)]:
            view = torch.cat([part.mean(axis) for part in parts], 1)
            view = F.interpolate(view, (places.shape[1], places.shape[3]), mode="bilinear")
            view = F.pad(view, (0, 0, 0, 0, 0, self.view_width - view.shape[1]))
            views.append(view.contiguous(memory_format=torch.channels_last))
        return views

    def _see(
        self, images: Tensor, cameras: volume.Cameras, frames: np.ndarray
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The top view's features, the depth's logits, and where the voxels lie in the volume."""
        joined, costs = self._run(self.features, images), None
        with torch.autocast(images.device.type, enabled=False):
            grid2cam = self.voxels.new_tensor(frames)[:, None, None]
            points = self.voxels @ grid2cam[..., :3, :3].mT + grid2cam[..., None, :3, 3]
            places = volume.locate(points, cameras, self.depths)
            if self.mismatch:
                planes = self.depths.centres(self.depths.planes, images)
                costs = volume.mismatch(images, cameras, planes, joined.shape[2:])
        features = self._run(self._volume, self.features.matching(joined), cameras, costs)
        for part in self.aggregate[1:]:
            features = self._run(part, features)
        logits = self._run(self.logit, features).float() - (0 if costs is None else costs)
        semantic = self.features.semantic(joined.chunk(2)[0])
        views = self._run(self._views, features, logits.detach(), semantic, places)
        top = torch.cat([self._run(part, view) for part, view in zip(self.views, views)], 1)
        return self._run(self.join, top), logits, places

    def _training_frame(self, sample: Det3DDataSample, boxes: np.ndarray) -> np.ndarray:
        """grid2cam (4, 4), every other time turned a little, as an estimated one would be."""
        frame = water_frame(recorded_plane(sample) if self.water_aligned else sample.resting_plane)
        if np.random.uniform() < 0.5 or not self.training:
            return frame
        axis = np.random.randint(2)
        reach = np.clip(boxes[:, 2].max(initial=0), *self.grid[2, :2])
        turn = Rotation.from_euler("yx"[axis], np.random.uniform(-1, 1) * _JITTER[axis] / reach)
        return frame @ pose_matrix(turn, np.zeros(3))

    def _depth_loss(self, logits: Tensor, lidar: list[Tensor], cameras: volume.Cameras) -> Tensor:
        points = pad_rows(lidar)
        places = volume.locate(points, cameras, self.depths)
        known = (places.abs() <= 1).all(-1)
        found = volume.expected_depths(logits, places[..., :2], self.depths)
        errors = F.smooth_l1_loss(found, points[..., 2], reduction="none")
        return (errors * known).sum() / known.sum().clamp(min=1)

    def _ignored(self, sample: Det3DDataSample, pixels: Tensor, top: int) -> Tensor:
        """Which cells, at band pixels (n, 2), may hold something that has no 3D label."""
        instances_2d = sample.gt_instances.bboxes[~sample.gt_instances_3d.has_3d]
        left, _, right, foot = torch.cat([instances_2d, sample.ignored_instances.bboxes]).T
        columns, rows = pixels[:, :1], pixels[:, 1:] + top - _FOOT_SLACK * sample.cam2img[1, 1]
        return ((columns >= left) & (columns <= right) & (rows <= foot)).any(1)

    def loss(self, inputs: dict, samples: list[Det3DDataSample]) -> dict[str, Tensor]:
        all_3d = [s.gt_instances_3d[s.gt_instances_3d.has_3d] for s in samples]
        boxes = [centred_boxes(instances_3d.bboxes_3d) for instances_3d in all_3d]
        frames = np.array(list(map(self._training_frame, samples, boxes)))
        images, cameras, tops = self._images(inputs, samples, frames)
        features, logits, places = self._see(images, cameras, frames)
        cells, labels = self._run(self.head, features, self.places), []
        for rows, frame in zip(boxes, frames):
            rows = move_boxes(np.linalg.inv(frame), rows)
            low, high = self.grid[::2, :2].T
            inside = ((rows[:, [0, 2]] >= low) & (rows[:, [0, 2]] <= high)).all(1)
            labels.append(self.voxels.new_tensor(rows[inside]))
        waterline = places[:, :, self.voxels[0, :, 0, 1].abs().argmin(), :, :2].flatten(1, 2)
        pixels = ((waterline + 1) * cameras.size - 1) / 2
        ignored = torch.stack(list(map(self._ignored, samples, pixels, tops.tolist())))
        with torch.autocast(images.device.type, enabled=False):
            losses = self.head.loss(cells, self.places, labels, ignored)
            losses["depth"] = self._depth_loss(logits, inputs["lidar"], cameras)
        weights = self.loss_weights
        return {f"loss_{name}": weights[name] * losses[name] for name in losses if weights[name]}

    def predict(self, inputs: dict, samples: list[Det3DDataSample]) -> list[Det3DDataSample]:
        planes = [sample.resting_plane for sample in samples]
        if self.water_aligned:
            pairs = [scaled(pair, surface.WIDTH) for pair in host_pairs(inputs, samples)]
            planes = list(map(self.water_plane, pairs, map(reconstruct, pairs), samples))
        frames, found = np.array(list(map(water_frame, planes))), []
        images, cameras, _ = self._images(inputs, samples, frames)
        for cells, frame in zip(
            self.head(self._see(images, cameras, frames)[0], self.places), frames
        ):
            boxes, scores = (value.cpu().numpy() for value in self.head.decode(cells))
            found.append((move_boxes(frame, boxes), scores))
        return self.add_boxes(samples, found)
