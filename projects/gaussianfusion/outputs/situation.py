"""One line of tracks, with what it takes to draw it. Nothing in it is changed afterwards."""

from typing import Any, NamedTuple

import numpy as np

from gaussianfusion.geometry.lens import Lens
from gaussianfusion.radar.deskew import WorldTurn
from gaussianfusion.sensors.camera_pose import CameraPose


class SeenPicture(NamedTuple):
    image: np.ndarray  # (H, W, 3), BGR
    pose: CameraPose
    line: dict[str, Any]  # the one that this picture gave


class Situation(NamedTuple):
    line: dict[str, Any]
    place: np.ndarray  # (2,), metres north and east, from which the line's ranges are measured
    velocity: np.ndarray  # (2,), m/s
    heading: float  # radians from the world's north
    turn: WorldTurn | None  # the outlines of the newest echoes, if the radar works
    reach: float | None  # metres, of the radar
    lens: Lens | None  # of the camera, if it is in use
    view: SeenPicture | None  # the newest, unless the camera is silent
    has_model: bool  # or else the camera is only shown
    is_news: bool  # The line is of a picture; or of a turn, where there is no camera.
