"""The horizon's band: where it lies, and that its pixels map back to the right directions."""

import cv2
import numpy as np
import pytest

from gaussianfusion.geometry.band import banded_views
from gaussianfusion.geometry.horizon import find_horizon
from gaussianfusion.geometry.lens import Lens

CAM2IMG = np.array([[1800.0, 0, 1000], [0, 1800, 560], [0, 0, 1]])
UNKNOWN_PLANE = np.zeros(4)


def lens(distortion=()):
    return Lens(tuple(map(tuple, CAM2IMG)), 2048, 1080, distortion)


def plane(roll=0.0, height=3.0):
    return np.array([np.sin(np.radians(roll)), np.cos(np.radians(roll)), 0, height])


def open_sea(left_row, right_row):
    image = np.random.default_rng(0).integers(70, 100, (1080, 2048, 3), np.uint8)
    sky = np.array([[0, 0], [2047, 0], [2047, right_row], [0, left_row]])
    return cv2.fillPoly(image, [sky], (200, 190, 180))


@pytest.mark.parametrize("distortion", [(), (-0.15, 0.05, 0.001, 0.0, 0.0)])
@pytest.mark.parametrize("roll", [0, 6, -6])
def test_a_far_object_is_in_the_band_on_its_own_bearing(distortion, roll):
    x, z = 200.0, 500.0
    point = np.array([x, (3 - plane(roll)[0] * x) / plane(roll)[1], z])
    pixel = cv2.projectPoints(point, np.zeros(3), np.zeros(3), CAM2IMG, np.array(distortion))[0]
    image = np.zeros((1080, 2048, 3), np.uint8)
    cv2.circle(image, np.round(pixel.ravel()).astype(int), 2, (255, 255, 255), -1)

    views = banded_views(image, lens(distortion), 1024, plane(roll))
    moments = cv2.moments(views.band.image[..., 0])
    found = np.array([moments["m10"], moments["m01"], moments["m00"]]) / moments["m00"]
    ray = np.linalg.inv(views.cam2img) @ views.band.band2img @ found
    assert ray == pytest.approx(point / z, abs=1 / 1800)
    assert views.band.image.shape[1] == 2048
    assert views.band.image.size + views.image.size <= 1024 * 544 * 3


def test_the_horizon_is_found_in_a_rolled_picture():
    horizon = find_horizon(open_sea(300, 420), CAM2IMG)
    assert horizon.rows(np.array([0, 2047]), CAM2IMG) == pytest.approx([300, 420], abs=12)


@pytest.mark.parametrize(
    ("image", "water_plane"),
    [
        (np.full((1080, 2048, 3), 120, np.uint8), UNKNOWN_PLANE),  # fog
        (np.tile(np.uint8(np.arange(1080) // 32 % 2 * 200)[:, None, None], (1, 2048, 3)), None),
        (open_sea(560, 560), plane(height=20)),  # From up here far objects spread widely.
    ],
)
def test_without_a_clear_band_the_whole_picture_keeps_its_resolution(image, water_plane):
    water_plane = UNKNOWN_PLANE if water_plane is None else water_plane
    views = banded_views(image, lens(), 1024, water_plane)
    assert views.band is None and views.image.shape == (540, 1024, 3)
