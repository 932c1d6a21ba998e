"""Each spoilt picture must give the echoes of the clean one that it was made from."""

from pathlib import Path

import cv2
import numpy as np
import pytest

from gaussianfusion.radar.turns import Sweep, Turn, echo_levels, image_echoes
from gaussianfusion.sensors.images import read_radar_image
from gaussianfusion.sensors.rig import RadarRig

TOP_VIEW, POLAR, NAME = RadarRig(layout="top_view"), RadarRig(layout="polar"), Path("turn")
RADII = np.hypot(*np.mgrid[:768, :768] - 383.5)
# The second lies on a ring and the third on the heading line.
BOATS = (500, 200), (584, 384), (384, 120), (150, 480), (300, 420)


def harbour():
    image = np.zeros((768, 768), np.uint8)
    for boat in BOATS:
        cv2.circle(image, boat, 4, 255, -1)
    return cv2.ellipse(image, (420, 610), (120, 40), 10, 0, 360, 220, -1)


def noisy(draw):
    return np.maximum(harbour(), draw(np.random.default_rng(0)).clip(0, 255).astype(np.uint8))


def painted(backdrop, echo):
    share = harbour()[..., None] / 255
    return (share * echo + (1 - share) * backdrop).astype(np.uint8)


def jpeg(image, quality):
    return cv2.imdecode(cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, quality])[1], -1)


def screen(image, ink, thickness=1, smooth=cv2.LINE_8, dash=10, sharp_letters=False):
    """Echoes show through the graphics."""
    drawn = image.copy()
    for radius in (100, 200, 300):
        for start in range(0, 360, 10):
            arc = (radius, radius), 0, start, start + dash
            cv2.ellipse(drawn, (384, 384), *arc, ink, thickness, smooth)
        if sharp_letters:  # OpenCV smooths all text, so these are drawn by hand: a 7 and a 0.
            top = 366 - radius
            cv2.polylines(drawn, [np.array([[394, top], [401, top], [396, top + 11]])], False, ink)
            cv2.ellipse(drawn, (408, top + 5), (3, 5), 0, 0, 360, ink)
        else:
            cv2.putText(drawn, str(radius), (394, 378 - radius), 0, 0.5, ink, 1)
    cv2.line(drawn, (384, 384), (384, 0), ink, thickness, smooth)
    cv2.line(drawn, (384, 384), (60, 190), ink, thickness, smooth)
    cv2.putText(drawn, "GAIN", (5, 30), 0, 1, ink, 4)
    drawn[harbour() > 0] = image[harbour() > 0]
    return drawn


SPOILT = dict(
    rayleigh=lambda: noisy(lambda rng: rng.rayleigh(4, RADII.shape)),
    clipped=lambda: noisy(lambda rng: rng.normal(-3, 5, RADII.shape)),
    pedestal=lambda: noisy(lambda rng: rng.normal(70, 6, RADII.shape)),
    by_range=lambda: noisy(lambda rng: rng.rayleigh(3 + 25 * np.exp(-RADII / 100))),
    glow=lambda: noisy(lambda rng: 10 + 50 * np.exp(-RADII / 150)),
    speckle=lambda: noisy(lambda rng: 80 * (rng.random(RADII.shape) < 0.02)),
    jpeg_50=lambda: jpeg(harbour(), 50),
    jpeg_95=lambda: jpeg(harbour(), 95),
    inverted=lambda: 255 - harbour(),
    day=lambda: painted([255, 255, 255], [0, 0, 200]),
    day_jpeg=lambda: jpeg(painted([250, 240, 230], [0, 160, 0]), 80),
    night=lambda: painted([90, 20, 0], [0, 255, 255]),
    rings=lambda: screen(harbour(), 90),
    bright_rings=lambda: screen(harbour(), 255, 2, sharp_letters=True),
    dashes=lambda: screen(harbour(), 120, dash=6),
    smooth_rings=lambda: screen(painted([60, 0, 0], [0, 255, 0]), (200, 200, 200), 2, cv2.LINE_AA),
    noisy_rings=lambda: screen(SPOILT["rayleigh"](), 120),
)


@pytest.mark.parametrize("name", SPOILT)
def test_only_the_echoes_are_left(name):
    lit = echo_levels(SPOILT[name](), TOP_VIEW, NAME) > 0
    near = cv2.dilate(harbour(), np.ones((9, 9), np.uint8)) > 0
    assert (lit & ~near & (RADII > 10)).sum() <= 3
    assert lit[harbour() > 0].mean() > 0.97
    assert all(lit[y - 4 : y + 5, x - 4 : x + 5].sum() > 25 for x, y in BOATS)


def test_a_faint_far_echo_is_kept_under_the_level_of_the_near_noise():
    image = SPOILT["by_range"]()
    image[60:66, 380:390] = 30
    assert image[RADII < 40].mean() > 25 and echo_levels(image, TOP_VIEW, NAME)[62, 384] == 30


def test_a_canal_s_walls_and_a_shore_all_round_are_no_graphics_and_no_backdrop():
    canal = np.zeros((768, 768), np.uint8)
    canal[:, 376:379] = canal[:, 420:423] = 255
    basin = np.where(RADII > 130, 255, 0).astype(np.uint8)
    for image in (canal, basin, harbour() // 4):
        assert np.array_equal(echo_levels(image, TOP_VIEW, NAME), image)


def echoes_of(image, radar, reach):
    return image_echoes(image, Turn(NAME, Sweep.steady(0, 1, radar, False), reach), radar)[0]


@pytest.mark.parametrize(
    ("keys", "spoke"),
    [
        ({}, 60),
        (dict(spoke_order="anticlockwise"), 660),
        (dict(first_bearing=180), 420),
        (dict(first_bearing=90, spoke_order="anticlockwise", spokes="columns"), 120),
    ],
)
def test_an_echo_at_30_degrees_in_every_polar_layout_with_a_ring(keys, spoke):
    image = np.zeros((720, 256), np.uint8)
    image[:, 100], image[spoke - 1 : spoke + 2, 199:202] = 128, 255
    echoes = echoes_of(
        image.T if "spokes" in keys else image, RadarRig(layout="polar", **keys), 512
    )
    assert np.degrees(echoes.bearings) == pytest.approx(30, abs=0.8)
    assert len(echoes.ranges) and echoes.ranges == pytest.approx(401, abs=3)


def test_a_turn_starts_at_its_first_spoke_and_may_go_the_other_way():
    def times(**keys):
        return Sweep.steady(10, 2, RadarRig(layout="polar", **keys), False).at(np.radians([90]))[0]

    assert (times(), times(first_bearing=180), times(rotation="anticlockwise")) == (8.5, 9.5, 9.5)
    assert times(first_bearing=180, start_bearing=0, delay=0.25) == 8.25


def test_real_black_backgrounds_stay_as_they_are(samples):
    paths = sorted(samples.glob("marine-radar/*/images/*.png"))
    assert len(paths) == 14
    for image in map(read_radar_image, paths):
        assert np.array_equal(echo_levels(image, TOP_VIEW, NAME), image)


@pytest.mark.parametrize("number", [1, 2, 3])
def test_real_noise_floor(samples, number):
    image = read_radar_image(samples / f"navtech/00000{number}.png")
    radar = RadarRig(layout="polar", spokes="columns")
    echoes = echoes_of(image, radar, 100)
    bins = (echoes.ranges / 100 * 576).astype(int).clip(max=575)
    spokes = np.rint(echoes.bearings / (2 * np.pi) * 400).astype(int) % 400
    assert np.mean(image[bins, spokes] >= 50) >= 0.8
    # What is bright, beyond the blind range, still has a point within a metre or two.
    found = np.zeros_like(image)
    found[bins, spokes] = 1
    assert cv2.dilate(found, np.ones((13, 5), np.uint8))[60:][image[60:] >= 100].mean() > 0.95


@pytest.mark.parametrize("spokes", [360, 1024, 2048])
def test_a_polar_heading_line_goes_and_the_boat_on_it_stays(spokes):
    clean = np.zeros((spokes, 256), np.uint8)
    clean[np.arange(-(spokes // 360), spokes // 360 + 1), 100:104] = 200
    drawn = clean.copy()
    drawn[0] = 255
    assert np.array_equal(echo_levels(drawn, POLAR, NAME), echo_levels(clean, POLAR, NAME))
    assert echo_levels(clean, POLAR, NAME)[256 - 102, 256] == 200
