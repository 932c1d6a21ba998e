"""Each frame's water plane from its own stereo pair, in place of the navigation's."""

from collections import Counter
from pathlib import Path

import numpy as np

from gaussianfusion.datasets.infos import read_frame_image
from gaussianfusion.datasets.schema import CAMERA, RIGHT_CAMERA, Frame
from gaussianfusion.geometry.lens import Lens
from gaussianfusion.geometry.stereo_pairs import Pair, pinhole_pair, reconstruct
from gaussianfusion.parallel import map_on_all_cores
from gaussianfusion.stereo import surface


def read_pair(root: Path, frame: Frame, width: int) -> Pair:
    images = [read_frame_image(root, frame, name) for name in (CAMERA, RIGHT_CAMERA)]
    left, right = frame["images"][CAMERA], frame["images"][RIGHT_CAMERA]
    return pinhole_pair(
        images, [Lens.of(left), Lens.of(right)], np.array(right["cam2front"]), width
    )


def set_stereo_planes(root: Path, frames: list[Frame], segmenter: Path | None) -> Counter:
    """A frame without a plane of its own keeps the one it has. Returns counts of why."""
    find_water = None
    if segmenter:
        # Imported here, because converting needs no torch otherwise.
        from gaussianfusion.stereo.segmenter import load_segmenter

        find_water = load_segmenter(segmenter)

    def estimate(frame: Frame) -> surface.Surface:
        if RIGHT_CAMERA not in frame["images"]:
            return surface.Surface(None, "there is no right image")
        pair = read_pair(root, frame, surface.WIDTH)
        mask = find_water(pair.left) if find_water else None
        resting = np.array(frame["resting_plane"])
        return surface.estimate_surface(reconstruct(pair), resting, pair.cam2img, mask)

    failures: Counter = Counter()
    found = map_on_all_cores(estimate, frames, len(frames), "water planes", threads=True)
    for (plane, failure), frame in zip(found, frames):
        if plane is None:
            failures[f"have no stereo plane ({failure})"] += 1
        else:
            frame["water_plane"] = plane.tolist()
    return failures
