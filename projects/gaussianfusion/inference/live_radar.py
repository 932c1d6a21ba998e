"""Live turns to camera-frame points, by the same functions that `convert` calls."""

from dataclasses import dataclass
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import ArrayLike

from gaussianfusion.errors import UserError
from gaussianfusion.geometry.lens import Lens
from gaussianfusion.geometry.trajectory import steady_passage
from gaussianfusion.geometry.water import tilt_of_plane
from gaussianfusion.inference.radar_image import NAME, RadarImage, require
from gaussianfusion.inference.views import View
from gaussianfusion.radar import deskew
from gaussianfusion.radar.blob_history import (
    NO_BLOBS,
    BlobHistory,
    TurnBlobs,
    camera_blobs,
    turn_blobs,
)
from gaussianfusion.radar.extraction import Echoes
from gaussianfusion.radar.point_files import array_echoes
from gaussianfusion.radar.turns import MAX_RADAR_AGE, Turn, image_echoes
from gaussianfusion.sensors.camera_pose import CameraPose, pose_in_world
from gaussianfusion.sensors.navigation import Navigation
from gaussianfusion.sensors.rig import ExtractionMethod, RadarRig, Rig

_NO_POINTS = np.zeros((0, len(deskew.DOPPLER_COLUMNS)))


@dataclass
class _Known:
    """What has been worked out about one `RadarImage`."""

    radar: RadarRig
    turn: Turn
    echoes: Echoes | None = None
    placed: deskew.WorldTurn | None = None  # once its poses can no longer change
    blobs: TurnBlobs | None = None  # of a turn that was placed by steady motion


class RadarView(NamedTuple):
    points: np.ndarray  # (N, `DOPPLER_COLUMNS`)
    age: float  # seconds since their turn ended
    blobs: np.ndarray = NO_BLOBS  # (M, `BLOB_COLUMNS`), of that turn and those before it


class LiveRadar:
    """`method` is the one by which the model's training points were made, if that is known."""

    def __init__(self, rig: Rig | None, method: ExtractionMethod | None) -> None:
        self.rig, self.method = rig, method
        self._known: WeakKeyDictionary[RadarImage, _Known] = WeakKeyDictionary()
        self._history = BlobHistory()

    def points(
        self, view: View, lens: Lens, cam2body: np.ndarray, navigation: Navigation
    ) -> RadarView:
        """There are no points if the turn is stale, or if the navigation does not cover it."""
        image = view.radar
        assert isinstance(image, RadarImage)
        if image not in self._known:
            radar = image.settings(self.rig.radar if self.rig else None, self.method)
            self._known[image] = _Known(radar, image.turn(radar))
        if self.rig is None and view.cam2body is None:
            require("cam2body", "the camera's mount")
        known, now = self._known[image], _time_of_view(view, image)
        age = now - known.turn.sweep.end
        if age < -MAX_RADAR_AGE:
            raise UserError(
                f"{NAME}: ends {-age:.1f} s after the picture. Put both on one clock, in seconds."
            )
        if age > MAX_RADAR_AGE:
            return RadarView(_NO_POINTS, age)
        if image.speed is not None and image.turn_rate is not None:
            placed, pose = self._by_steady_motion(view, image, known, cam2body, now)
            # Each turn has a world of its own here, so the earlier ones are of no use.
            known.blobs = known.blobs or turn_blobs(placed)
            blobs = camera_blobs([known.blobs], lens, pose)
            return RadarView(deskew.camera_points(placed, lens, pose), age, blobs)
        if self.rig is None or not navigation.fed or image.end_time is None:
            raise UserError(
                f"{NAME}: the ship's motion through the turn is unknown. Give the turn its "
                "end_time and the Detector a rig, and feed detector.navigation. Or give the turn "
                "the ship's speed and turn_rate, which are 0 at a mooring."
            )
        in_world = pose_in_world(self.rig, navigation, now, cam2body)
        if in_world is None or (on_chart := self._by_navigation(image, known, navigation)) is None:
            return RadarView(_NO_POINTS, age)
        if view.water_plane is not None:
            in_world = in_world._replace(water_plane=_known_plane(view.water_plane))
        blobs = camera_blobs(self._history.up_to(on_chart), lens, in_world)
        return RadarView(deskew.camera_points(on_chart, lens, in_world), age, blobs)

    def _by_navigation(
        self, image: RadarImage, known: _Known, navigation: Navigation
    ) -> deskew.WorldTurn | None:
        if known.placed:
            return known.placed
        start, end = known.turn.sweep.start, known.turn.sweep.end
        final, origin = end <= navigation.measured_until, navigation.origin(end)
        if origin is None or not navigation.covers([start, end]).all():
            return None
        passage = navigation.trajectory(start, end, origin)
        placed = deskew.place_turn(
            _echoes(image, known), known.turn, known.radar.sensor2body, passage, origin
        )
        known.placed = placed if final else None
        return placed

    def _by_steady_motion(
        self, view: View, image: RadarImage, known: _Known, cam2body: np.ndarray, now: float
    ) -> tuple[deskew.WorldTurn, CameraPose]:
        """In a world that is the ship's level body frame at the turn's end."""
        sweep, motion = known.turn.sweep, (image.speed or 0.0, image.turn_rate or 0.0)
        if known.turn.north_up:
            raise UserError(f"{NAME}: a north-up turn needs a heading. Feed detector.navigation.")
        if known.placed is None:
            passage = steady_passage(sweep.start, sweep.end, sweep.end, *motion)
            known.placed = deskew.place_turn(
                _echoes(image, known), known.turn, known.radar.sensor2body, passage, None
            )
        plane = _known_plane(view.water_plane)
        height = image.camera_height or (self.rig and self.rig.camera_height)
        if plane is not None:
            cam2body, height = tilt_of_plane(plane, cam2body) @ cam2body, plane[3]
        elif not height:
            require("camera_height", "the metres above the water")
        cam2world = steady_passage(now, now, sweep.end, *motion).at(now) @ cam2body
        return known.placed, CameraPose(now, cam2world, cam2world[2, 3] + height, None, plane)


def _known_plane(plane: ArrayLike | None) -> np.ndarray | None:
    """Zeros stand for an unknown plane."""
    return None if plane is None or not np.any(plane) else np.asarray(plane, float)


def _time_of_view(view: View, image: RadarImage) -> float:
    """On the clock of the turn's sweep."""
    if image.end_time is not None and view.time is not None and view.radar_age is None:
        return view.time
    if image.end_time is None and view.radar_age is not None:
        return view.radar_age
    raise UserError(
        f"{NAME}: its age is unknown, or given twice. Give the turn its end_time and the picture "
        "its time; or else give only radar_age."
    )


def _echoes(image: RadarImage, known: _Known) -> Echoes:
    if known.echoes is None and known.radar.layout == "points":
        echoes = array_echoes(np.asarray(image.image, float), known.radar, NAME)
        known.echoes = echoes.rows(echoes.ranges <= known.turn.range)
    elif known.echoes is None:
        known.echoes = image_echoes(image.image, known.turn, known.radar)[0]
    return known.echoes
