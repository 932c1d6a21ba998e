"""What `gfpp benchmark` times its code on. All of it is drawn from fixed seeds."""

from typing import Any

import cv2
import numpy as np
import torch

from gaussianfusion.datasets.annotations import Annotation, Benchmark, make_annotation
from gaussianfusion.datasets.schema import Metainfo, make_metainfo
from gaussianfusion.export.restoring import PLAIN_METAINFO, build_model
from gaussianfusion.inference.backends import Card
from gaussianfusion.inference.radar_image import RadarImage
from gaussianfusion.inference.views import RightView, View
from gaussianfusion.models.deform import DeformableConv
from gaussianfusion.models.structures import Objects, Scene, Truth
from gaussianfusion.radar.deskew import COLUMNS
from gaussianfusion.simulation import equipment, radar, rendering
from gaussianfusion.simulation.harbour import make_harbour

WIDTH, HEIGHT, ECHOES = 1024, 544, 300
MARINE_METAINFO = make_metainfo("none", ["obstacle"], COLUMNS, equipment.RADAR_RANGE)
_CAM2IMG, _PLANE = np.array([[907, 0, 512], [0, 907, 272], [0, 0, 1]]), np.array([0, 1, 0, 3])


def random_model(config: str, metainfo: Metainfo = PLAIN_METAINFO) -> tuple[Any, Card]:
    """Its deformable taps move by about a pixel, and all 100 peaks look for echoes."""
    torch.manual_seed(0)
    model, card = build_model(config, metainfo)
    for layer in model.modules():
        if isinstance(layer, DeformableConv):
            torch.nn.init.normal_(layer.get_parameter("conv_offset.bias"))
    model.bbox_head.heatmap.reset_output(0)
    return model, card


def noise_view(echoes: int = ECHOES) -> View:
    rng = np.random.default_rng(0)
    depth = 20 * 80 ** rng.uniform(size=echoes)
    points = np.column_stack([rng.uniform(-0.5, 0.5, echoes) * depth, np.full(echoes, 3), depth])
    image = rng.integers(256, size=(HEIGHT, WIDTH, 3), dtype=np.uint8)
    return View(image, points, _CAM2IMG, water_plane=_PLANE)


def turn_points(age: float) -> np.ndarray:
    """(`ECHOES`, 5): x, y, z, intensity and age."""
    points = np.asarray(noise_view().radar)
    return np.column_stack([points, np.full((ECHOES, 2), [1, age + 0.5])])


def harbour_view() -> View:
    """A simulated harbour as the sensors give it: a full-size image and a radar image."""
    rng, (cam2body, cam2img, distortion) = np.random.default_rng(0), equipment.LENSES["left"]
    harbour = make_harbour(rng, 1, equipment.Settings())
    scan = radar.sweep(
        harbour, radar.land_reflectors(harbour, rng), -harbour.scanner.period, 1, rng
    )
    turn = RadarImage(
        scan,
        2 * equipment.RADAR_RANGE / equipment.RADAR_PIXELS,
        equipment.RADAR2BODY,
        period=harbour.scanner.period,
        speed=4,
        turn_rate=0,
    )
    image = rendering.render(harbour, 0, "left", rng)[0]
    return View(image, turn, cam2img, distortion, _PLANE, cam2body, cam2body)


def stereo_view(width: int) -> View:
    """A simulated harbour, scaled to `width` pixels and without lens distortion."""
    rng = np.random.default_rng(0)
    harbour, images, matrices = make_harbour(rng, 1, equipment.Settings()), [], []
    for side, (_, cam2img, distortion) in equipment.LENSES.items():
        image = cv2.undistort(rendering.render(harbour, 0, side, rng)[0], cam2img, distortion)
        scale = width / equipment.WIDTH
        images.append(cv2.resize(image, None, None, scale, scale, cv2.INTER_AREA))
        matrices.append(np.diag([scale, scale, 1]) @ cam2img)
    right2left = (
        np.linalg.inv(equipment.LENSES["left"].cam2body) @ equipment.LENSES["right"].cam2body
    )
    right = RightView(images[1], matrices[1], right2left, [0, 1, 0, 2.6])
    return View(images[0], None, matrices[0], right=right)


def proposals(count: int, batch: int = 1, device: str = "cpu") -> Objects:
    centres = torch.rand(batch, count, 2) * torch.tensor([WIDTH, HEIGHT])
    boxes, ones = torch.cat([centres - 20, centres + 20], -1), torch.ones(batch, count)
    depths, sizes = 20 * 80 ** torch.rand(batch, count), ones[..., None] * torch.tensor([20, 6, 6])
    fields = ones > 0, (0 * ones).long(), ones, boxes, centres, depths, sizes, ones, 0 * centres
    return Objects(*(field.to(device) for field in fields))


def network_inputs(echoes: int = ECHOES, batch: int = 1, device: str = "cpu") -> dict:
    """What `FusionPreprocessor` gives, with eight labels a frame."""
    points, *rest = (
        torch.tensor(np.array([value] * batch), dtype=torch.float32, device=device)
        for value in (noise_view(echoes).radar, _CAM2IMG, _PLANE, (WIDTH, HEIGHT))
    )
    images = torch.randn(batch, HEIGHT, WIDTH, 3, device=device).permute(0, 3, 1, 2)
    labels = proposals(8, batch, device)
    truth = Truth(labels, labels.valid, labels.valid, -labels.boxes[:, :1].abs())
    return dict(imgs=images, scene=Scene(points, points[..., 2] > 0, *rest), truth=truth)


def scored_split(frames: int) -> tuple[Benchmark, list[Annotation]]:
    """Four labels a frame, and five detections of each."""
    rng, labels = np.random.default_rng(0), []
    results: list[Annotation] = []

    def entry(frame: int, x: float, y: float, z: float, miss: float) -> Annotation:
        box = [x / 10, 0, z + miss, 9, 3, 3, 0]
        return make_annotation(frame, 0, [x + miss, y, x + 40, y + 20], box, [0, 0])

    for frame in range(frames):
        for x, y, z in rng.uniform([0, 0, 20], [900, 500, 900], (4, 3)).tolist():
            labels.append(entry(frame, x, y, z, 0))
            for miss, score in rng.uniform(0, [15, 1], (5, 2)).tolist():
                results.append({**entry(frame, x, y, z, miss), "score": score})
    truth = Benchmark(
        images=[{"id": n} for n in range(frames)],
        annotations=labels,
        categories=[{"id": 1, "name": "a"}],
    )
    return truth, results
