"""A box's range from the right camera, where no other sensor has one."""

from pathlib import Path

import cv2
import numpy as np

from gaussianfusion.datasets.infos import read_frame_image
from gaussianfusion.datasets.schema import CAMERA, RIGHT_CAMERA
from gaussianfusion.geometry.camera import project
from gaussianfusion.geometry.lens import Lens
from gaussianfusion.geometry.stereo_pairs import NEAREST, Rectified, pinhole_pair, rectify
from gaussianfusion.labelling.sightings import Candidate, Sighting

_LEAST_LIKENESS = 0.75  # the normalised correlation of the two patches
_LEAST_DISPARITY = 4.0  # pixels; a calibration's error of 0.4 is then a tenth of the range
_LEAST_PIXELS = 6  # a side of a patch
_ROW_SLACK = 2  # pixels, by which a calibration may have the rows wrong
_HULL_SHARE = 0.6  # of the box, from its foot. Above the hull it shows mostly what lies behind.
_SCORE = 2.0  # log odds


def _disparity(pair: Rectified, box: np.ndarray) -> float | None:
    """In pixels, of the hull in a box (4,) of the rectified left image."""
    height, width = pair.left.shape
    box[1] = box[3] - _HULL_SHARE * (box[3] - box[1])
    limits = [0, _ROW_SLACK] * 2, [width, height - _ROW_SLACK] * 2
    x1, y1, x2, y2 = np.rint(box).clip(*limits).astype(int).tolist()
    if min(x2 - x1, y2 - y1) < _LEAST_PIXELS:
        return None
    first = max(0, x1 - round(pair.cam2img[0, 0] * pair.baseline / NEAREST))
    strip = pair.right[y1 - _ROW_SLACK : y2 + _ROW_SLACK, first:x2]
    likeness = cv2.matchTemplate(strip, pair.left[y1:y2, x1:x2], cv2.TM_CCOEFF_NORMED).max(0)
    best = int(likeness.argmax())
    if likeness[best] < _LEAST_LIKENESS or not 0 < best < len(likeness) - 1:
        return None
    before, peak, after = likeness[best - 1 : best + 2]
    vertex = (before - after) / (2 * min(before - 2 * peak + after, -1e-6))
    return float(x1 - first - best - vertex)


def add_stereo_candidates(root: Path, sightings: list[Sighting]) -> None:
    """To some sightings of one frame, if that has a right image."""
    if not sightings or RIGHT_CAMERA not in sightings[0].frame["images"]:
        return
    frame, names = sightings[0].frame, (CAMERA, RIGHT_CAMERA)
    images = [read_frame_image(root, frame, name) for name in names]
    lenses = [Lens.of(frame["images"][name]) for name in names]
    right2left = np.array(frame["images"][RIGHT_CAMERA]["cam2front"])
    pair = rectify(pinhole_pair(images, lenses, right2left, lenses[0].upright.width))
    for sighting in sightings:
        slopes = lenses[0].boxes_to_pinhole([sighting.box.bbox], np.eye(3)).reshape(2, 2)
        rays = np.column_stack([slopes, np.ones(2)]) @ pair.rotation.T
        disparity = _disparity(pair, project(rays, pair.cam2img).ravel())
        if disparity is not None and disparity >= _LEAST_DISPARITY:
            middle = rays.mean(0)
            depth = pair.cam2img[0, 0] * pair.baseline / disparity
            distance = float(depth * np.hypot(middle[0], middle[2]) / middle[2])
            # A hull is about as wide as the boat is high, and its middle lies behind its side.
            behind = distance * sighting.height / 2
            sighting.candidates.append(Candidate(distance, _SCORE, "stereo", behind=behind))
