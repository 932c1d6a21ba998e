"""A slow 2D detector and the radar as the teacher of a fast model.

What is seen clearly becomes a label. What either sensor only half sees becomes an ignore region,
since a student that learnt it as water would be blind to it.
"""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from gaussianfusion.datasets.infos import read_frame_image, read_radar
from gaussianfusion.datasets.routes import by_sequence, in_one_world, spaced
from gaussianfusion.datasets.schema import CAMERA, Frame
from gaussianfusion.geometry.boxes import box_area
from gaussianfusion.geometry.horizon import Horizon, likeliest_horizon, plane_horizon
from gaussianfusion.geometry.lens import Lens
from gaussianfusion.labelling import blobs, crops
from gaussianfusion.labelling.box_detectors import StoringDetector
from gaussianfusion.labelling.buoys import find_buoy
from gaussianfusion.labelling.linking import nearby
from gaussianfusion.labelling.sightings import IGNORE, Box2D, BoxDetector, detect_upright

BUOY = "buoy"
_LEAST_SECONDS_APART = 1.0
_HALF_SEEN = 0.15  # the least score of an ignore region
_BUOY_SCORE = 0.5
_SAME_OBJECT = 0.4  # the share of the smaller of two boxes that lies in the other
_LARGE = 1 / 16  # of the picture's width. The whole picture shows such an object well enough.


class FloatingEchoes(NamedTuple):
    """A frame's n radar blobs afloat and in view."""

    regions: np.ndarray  # (n, 4), in the pixels of the upright picture
    waterlines: np.ndarray  # (n,), the rows at which their owners should float
    ranges: np.ndarray  # (n,), metres
    lasting: np.ndarray  # (n,), whether neighbouring turns show them too


def _overlaps(box: Sequence[float], others: Sequence[Box2D]) -> bool:
    corners, rest = np.array(box), np.reshape([other.bbox for other in others], (-1, 4))
    sides = np.minimum(corners[2:], rest[:, 2:]) - np.maximum(corners[:2], rest[:, :2])
    shared = sides.clip(0).prod(1)
    return bool((shared > _SAME_OBJECT * np.minimum(box_area(corners), box_area(rest))).any())


def _horizon(frame: Frame, image: np.ndarray, lens: Lens) -> Horizon:
    if "water_plane" in frame:
        return plane_horizon(np.array(frame["water_plane"]))
    return likeliest_horizon(image, lens.pinhole)


def _candidates(
    detector: BoxDetector, image: np.ndarray, places: np.ndarray
) -> tuple[list[Box2D], list[Box2D]]:
    """The boxes of whole objects, the most trusted first, and those that a crop cuts off."""
    unmagnified, whole, cut = detector(image), [], []
    for place in places:
        in_crop, at_edge = crops.detect_in_crop(detector, image, place)
        whole += in_crop
        cut += at_edge
    large = [b for b in unmagnified if b.bbox[2] - b.bbox[0] > _LARGE * image.shape[1]]
    small = [box for box in unmagnified if box not in large]
    return [*large, *sorted(whole, key=lambda box: -box.score), *small], cut


def teach_picture(
    detector: BoxDetector, image: np.ndarray, frame: Frame, echoes: FloatingEchoes, threshold: float
) -> list[Box2D]:
    """The labels and ignore regions of a frame's upright picture (H, W, 3)."""
    lens, size = Lens.of(frame["images"][CAMERA]).upright, np.array(image.shape[1::-1])
    if len(echoes.regions):
        places = crops.about_regions(echoes.regions, size)
    else:
        places = crops.along_horizon(_horizon(frame, image, lens), lens.pinhole, size)
    whole, cut = _candidates(detector, image, places)
    labels: list[Box2D] = []
    for box in whole:
        if box.score >= threshold and not _overlaps(box.bbox, labels):
            labels.append(box)
    for region, waterline, distance, _ in zip(*(column[echoes.lasting] for column in echoes)):
        corners = find_buoy(image, region, waterline, lens.pinhole[0, 0] / distance)
        if corners and not _overlaps(corners, labels):
            labels.append(Box2D(corners, BUOY, -1, _BUOY_SCORE))
    doubts = [box.bbox for box in whole + cut] + [tuple(r) for r in echoes.regions.tolist()]
    return labels + [Box2D(box, IGNORE) for box in doubts if not _overlaps(box, labels)]


@dataclass(frozen=True)
class Teacher:
    """Boxes for `workflow.label`. `gfpp teach --help` explains the fields."""

    detector: str
    radar_columns: list[str]
    classes: Sequence[str] = ()
    threshold: float = 0.7
    max_frames: int = 300

    def _choose(self, frames: list[Frame]) -> set[int]:
        ids = [frame["sample_idx"] for frame in spaced(frames, _LEAST_SECONDS_APART)]
        spread = np.linspace(0, len(ids) - 1, min(len(ids), self.max_frames))
        return {ids[round(index)] for index in spread}

    def _echoes(self, root: Path, frames: list[Frame], own: int) -> FloatingEchoes:
        """Of `frames[own]`. The others are its neighbours in time."""
        found = [
            blobs.floating_blobs(read_radar(root, f, len(self.radar_columns)), self.radar_columns)
            for f in frames
        ]
        frame, lens = frames[own], Lens.of(frames[own]["images"][CAMERA]).upright
        regions, in_view = blobs.regions(frame, lens, found[own])
        lasting = blobs.lasting(frames, found)[own]
        seen = blobs.Blobs(*(column[in_view] for column in found[own]))
        return FloatingEchoes(regions, blobs.waterlines(lens, seen), seen.ranges, lasting[in_view])

    def _with_echoes(
        self, root: Path, frames: list[Frame], chosen: set[int]
    ) -> Iterator[tuple[Frame, FloatingEchoes]]:
        for sequence in map(in_one_world, by_sequence(frames)):
            times = np.array([frame["timestamp"] for frame in sequence])
            for index, frame in enumerate(sequence):
                if frame["sample_idx"] in chosen:
                    near = nearby(times, times[index], blobs.LASTING_SECONDS)
                    turns = {sequence[i].get("radar_time"): sequence[i] for i in near}
                    turns[frame.get("radar_time")] = frame
                    own = list(turns).index(frame.get("radar_time"))
                    yield frame, self._echoes(root, list(turns.values()), own)

    def read(self, root: Path, frames: list[Frame], cache: Path) -> dict[int, list[Box2D]]:
        """Boxes by `sample_idx`. The detector's are kept in `cache`, so a stopped run goes on."""
        least_score = min(_HALF_SEEN, self.threshold)
        detector = StoringDetector(cache, self.detector, self.classes, least_score)
        chosen, found = self._choose(frames), {}
        work = self._with_echoes(root, frames, chosen)
        for frame, echoes in tqdm(work, "teacher", len(chosen), unit="frame"):
            look = functools.partial(
                teach_picture, detector, frame=frame, echoes=echoes, threshold=self.threshold
            )
            image, lens = read_frame_image(root, frame), Lens.of(frame["images"][CAMERA])
            found[frame["sample_idx"]] = detect_upright(look, image, lens)
        return found
