"""Sky and water: everything in a picture that is not a solid."""

import functools

import cv2
import numpy as np

from gaussianfusion.geometry.camera import pixel_rays
from gaussianfusion.simulation.harbour import Weather

_COARSE = 8
_TEXTURE = 512


@functools.cache
def noise_texture() -> np.ndarray:
    """Tileable uint8 noise about 128, with detail at every scale."""
    spectrum = np.fft.fft2(np.random.default_rng(0).normal(size=(_TEXTURE, _TEXTURE)))
    frequency = np.hypot(*np.meshgrid(*[np.fft.fftfreq(_TEXTURE)] * 2))
    noise = np.fft.ifft2(spectrum * np.exp(-((frequency / 0.2) ** 2)) / (frequency + 0.01)).real
    return np.clip(128 + 42 * noise / noise.std(), 0, 255).astype(np.uint8)


def light(weather: Weather) -> np.ndarray:
    """The daylight's BGR gain (3,)."""
    return weather.daylight * (1 + weather.warmth * np.array([-0.22, -0.06, 0.2]))


def haze_colour(weather: Weather) -> np.ndarray:
    return np.array([226, 216, 205]) * light(weather)


def _tile(pixel2texel: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpPerspective(noise_texture(), pixel2texel, size, None, flags, cv2.BORDER_WRAP)


def _sky(rays: np.ndarray, weather: Weather) -> tuple[np.ndarray, np.ndarray]:
    """The sky's colours (..., 3) along unit rays or their mirror images, and the glare (...)."""
    up = np.abs(rays[..., 2])
    zenith = np.array([215, 150, 95]) + weather.overcast * np.array([-35, 25, 75])
    share = (1 - np.exp(-up * 7 * min(1, weather.visibility / 4000)))[..., None]
    colours = haze_colour(weather) * (1 - share) + zenith * light(weather) * share
    texels = (rays[..., :2] / (up[..., None] + 0.12) * 22).astype(np.float32)
    clouds = cv2.remap(noise_texture(), texels, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_WRAP)  # type: ignore[call-overload]
    colours += (np.clip(clouds / 100 - 1.2, 0, 1)[..., None] * share) * (
        250 * light(weather) - colours
    )
    towards = rays[..., :2] @ weather.sun[:2] - up * weather.sun[2]
    glare = (1 - 0.8 * weather.overcast) * (
        np.exp((towards - 1) * 25) + np.exp((towards - 1) * 500)
    )
    return colours + glare[..., None] * [110, 140, 165], glare


def backdrop(
    cam2world: np.ndarray, cam2img: np.ndarray, size: tuple[int, int], weather: Weather, time: float
) -> tuple[np.ndarray, np.ndarray]:
    """Sky and sea (H, W, 3) through a pinhole, and the sun's veil (H/8, W/8, 3) to add last.

    Waves are fixed to the water, so that two cameras see the same ones.
    """
    width, height = size
    grid = np.mgrid[: width // _COARSE, : height // _COARSE].T * _COARSE + (_COARSE - 1) / 2
    rays = pixel_rays(grid, cam2img) @ cam2world[:3, :3].T
    rays /= np.linalg.norm(rays, axis=-1, keepdims=True)
    sky, glare = _sky(rays, weather)
    dip = np.maximum(rays[..., 2], 1e-4)
    mirror = (0.2 + 0.38 * np.exp(-dip * 14))[..., None] * (1 - 0.3 * weather.sea)
    clear = np.exp(cam2world[2, 3] / dip / weather.visibility)[..., None]
    sea = sky * mirror + weather.water * light(weather) * (1 - mirror)
    sea = sea * (0.35 + 0.65 * clear) + haze_colour(weather) * 0.65 * (1 - clear)
    roughness = (0.25 + 0.4 * weather.sea + 0.9 * glare) * weather.daylight * np.tanh(dip * 35)
    image, water = (cv2.resize(layer.clip(0, 255).astype(np.uint8), size) for layer in (sky, sea))

    pixel2ray = cam2world[:3, :3] @ np.linalg.inv(cam2img)
    a, b, c = pixel2ray[2]
    horizon = -(a * np.array([0, width]) + c) / b
    top = int(np.clip(horizon.min() - 1, 0, height - 2))
    north, east, down = cam2world[:3, 3]
    waves = []
    for texel, drift in ((0.09, 0.5), (0.8, 1.2)):
        ray2texel = np.array([[-down, 0, north + drift * time], [0, -down, east], [0, 0, texel]])
        waves.append(
            _tile(
                ray2texel @ pixel2ray @ [[1, 0, 0], [0, 1, top], [0, 0, 1]], (width, height - top)
            )
        )
    ripple = cv2.addWeighted(waves[0], 0.65, waves[1], 0.5, -147, dtype=cv2.CV_32F)
    ripple = cv2.multiply(ripple, cv2.resize(roughness.astype(np.float32), size)[top:])
    water = cv2.add(water[top:], cv2.merge([ripple] * 3), dtype=cv2.CV_8U)

    below = np.zeros(water.shape[:2], np.uint8)
    edge = np.array([[0, horizon[0]], [width, horizon[1]], [width, height], [0, height]]) - [0, top]
    cv2.fillConvexPoly(below, np.rint(16 * edge).astype(np.int32), (1,), shift=4)
    cv2.copyTo(water, below, image[top:])
    return image, (np.minimum(glare, 1)[..., None] * [45, 55, 62]).astype(np.uint8)


def weather_face(image: np.ndarray, quad: np.ndarray, metres: np.ndarray, strength: float) -> None:
    """Stain a drawn face (4, 2) whose sides are `metres` (2,) long, as stereo matching needs."""
    low = np.clip(quad.min(0), 0, image.shape[1::-1]).astype(int)
    high = np.clip(quad.max(0) + 1, 0, image.shape[1::-1]).astype(int)
    if (high <= low).any():
        return
    texels = np.array([[0, 0], [1, 0], [1, 1], [0, 1]]) * metres * 160 / metres.max()
    local = quad - low
    size = tuple((high - low).tolist())
    stains = _tile(cv2.getPerspectiveTransform(local.astype("f4"), texels.astype("f4")), size)
    inside = np.zeros_like(stains)
    cv2.fillConvexPoly(inside, local.round().astype(np.int32), (1,))
    region = image[low[1] : high[1], low[0] : high[0]]
    stained = cv2.addWeighted(region, 1, cv2.merge([stains] * 3), strength, -128 * strength)
    cv2.copyTo(stained, inside, region)
