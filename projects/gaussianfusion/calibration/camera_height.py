"""The camera's height above the water, from the waterlines of boxes that radar has ranged.

A waterline at a range r dips by the height over r. A wrong pitch adds the same to every dip, so it
takes near and far boats to tell the two apart.
"""

from pathlib import Path

import numpy as np
from scipy import stats
from tqdm import tqdm

from gaussianfusion.datasets.infos import read_radar
from gaussianfusion.datasets.schema import Frame
from gaussianfusion.labelling.echoes import range_by_radar
from gaussianfusion.labelling.heights import ANY_HEIGHT
from gaussianfusion.labelling.sightings import Box2D, sight

_MAX_FRAMES, _LEAST_BOXES, _MAX_BOXES = 400, 40, 1500
_LEAST_CONFIDENCE = 0.8
_MAX_ERROR_SHARE = 0.15  # of the height, up to which it is told
_BOXES_AN_OBJECT = 8  # Those of one object err alike, and count as one in the interval.


def _waterlines(root: Path, frame: Frame, columns: list[str], boxes: list[Box2D]) -> list[tuple]:
    """One over the range, and the dip, of each box that is surely ranged."""
    plane = frame.get("water_plane", frame.get("resting_plane"))
    if plane is None:
        return []
    # The ranger must not lean on the height that is to be checked.
    without_plane = frame.copy()
    without_plane.pop("water_plane", None)
    sightings = sight(without_plane, boxes)
    radar = read_radar(root, frame, len(columns))
    range_by_radar(sightings, radar, columns, [ANY_HEIGHT] * len(sightings))
    found = []
    for sighting in sightings:
        answer, sighting.frame = sighting.ranged, {**frame, "water_plane": plane}
        sure = answer and answer.source == "radar" and answer.confidence > _LEAST_CONFIDENCE
        if answer and sure and not sighting.cut:
            found.append((1 / answer.echoes[0].range, sighting.dip))
    return found


def estimate_height(
    root: Path, frames: list[Frame], columns: list[str], boxes: dict[int, list[Box2D]]
) -> tuple[float, float] | tuple[None, None]:
    """Metres, and half of the 90% interval. Both are None if the recording cannot tell."""
    frames = [frame for frame in frames if boxes.get(frame["sample_idx"])]
    frames = frames[:: max(1, -(-len(frames) // _MAX_FRAMES))]
    found = [
        row
        for frame in tqdm(frames, "waterlines")
        for row in _waterlines(root, frame, columns, boxes[frame["sample_idx"]])
    ]
    if len(found) < _LEAST_BOXES:
        return None, None
    nearness, dips = np.transpose(found[:: -(-len(found) // _MAX_BOXES)])
    height, _, low, high = stats.theilslopes(dips, nearness, 0.9)
    error = (high - low) / 2 * np.sqrt(_BOXES_AN_OBJECT)
    if not error < _MAX_ERROR_SHARE * height:
        return None, None
    return round(float(height), 2), round(float(error), 2)
