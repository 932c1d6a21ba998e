"""The loop of `gfpp run`: one event in, and a line of tracks, sensor states and alarms out."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from gaussianfusion.geometry.geodesy import world2world
from gaussianfusion.geometry.poses import transform
from gaussianfusion.inference.targets import Target
from gaussianfusion.outputs.situation import SeenPicture, Situation
from gaussianfusion.pipeline import health, reckoning
from gaussianfusion.pipeline.camera_stage import Look, look
from gaussianfusion.pipeline.events import AisEvent, CameraImage, Event, SweptTurn
from gaussianfusion.pipeline.finders import Finder
from gaussianfusion.pipeline.run_lines import own_ship_fields, seen_from, track_fields
from gaussianfusion.radar.blob_history import BlobHistory, TurnBlobs
from gaussianfusion.radar.deskew import WorldTurn, place_turn
from gaussianfusion.radar.plot_finding import find_plots
from gaussianfusion.sensors.ais import AisReport
from gaussianfusion.sensors.camera_pose import CameraPose, pose_in_world
from gaussianfusion.sensors.navigation import Navigation
from gaussianfusion.sensors.rig import Rig
from gaussianfusion.tracking.ais_scans import ais_measurements
from gaussianfusion.tracking.alarms import Alarm, TrackAlarms
from gaussianfusion.tracking.measurements import Scan
from gaussianfusion.tracking.plot_scans import PlotFeeder
from gaussianfusion.tracking.tracker import Tracker
from gaussianfusion.tracking.tracks import Track

Line = dict[str, Any]
_MAX_QUIET_SECONDS = 3.1  # between two lines; the slowest radar's turns come sooner
_MAX_AIS_AGE = 600.0  # seconds, of a report from before the start
_ALARMING_YAW, _SURE_DEVIATIONS = 2.0, 4.0  # degrees; and times the deviation of that estimate
_SAME_SPEED = 0.5  # m/s, by which the reckoned velocity may be off without harm


class Lookout:
    """A sensor whose health is None is not in use.

    Attributes:
        hand_over: Takes the work on a picture to another thread, whose `Look` is then an event.
            Without it the work is done at once.
    """

    def __init__(
        self,
        name: str,
        rig: Rig,
        navigation: Navigation | None,
        find: Finder | None,
        camera_health: health.CameraHealth | None,
        radar_health: health.RadarHealth | None,
        tracker: Tracker,
        alarms: TrackAlarms,
    ) -> None:
        self.name, self.rig, self.navigation, self.find = name, rig, navigation, find
        self.camera_health, self.radar_health = camera_health, radar_health
        self.tracker, self.alarms = tracker, alarms
        self.ship = reckoning.ShipState()
        self.hand_over: Callable[[Callable[[], Look]], None] | None = None
        self._outlines: WorldTurn | None = None
        self._reach: float | None = None
        self._view: SeenPicture | None = None
        self._history, self._last_turns = BlobHistory(), list[TurnBlobs]()
        self._points: WorldTurn | None = None
        self._radar = PlotFeeder(tracker)
        self._reports: dict[int, AisReport] = {}
        self._unranged: list[Target] = []
        self._states: dict[str, str] = {}
        self._line_time = self._corrected_at = -math.inf
        self._is_news = False

    def handle(self, event: Event | Look, now: float | None = None) -> Line | None:
        """A picture and a turn always give a line. A tick gives one if a sensor's state changed.

        The line is of the event's time, or of `now` if that is given.
        """
        if isinstance(event, AisEvent):
            if event.report.mmsi != self.rig.navigation.mmsi:
                self._reports[event.report.mmsi] = event.report
            return None
        time = event.time if now is None else now
        self._follow_ship(time)
        self._unranged, seen = [], None
        if isinstance(event, SweptTurn):
            self._add_turn(event)
        elif isinstance(event, CameraImage):
            seen = self._look_at(event)
        elif isinstance(event, Look):
            seen = event
        if seen:
            self._add_look(seen)
        elif not isinstance(event, SweptTurn) and self._is_quiet(time):
            return None
        self._add_reports(time)
        own_place = self.ship.place if self.ship.on_chart else None
        line = self._line(self.tracker.tracks(time, own_place))
        self._is_news = bool(seen) if self.camera_health else isinstance(event, SweptTurn)
        if seen:
            line["picture_time"] = seen.time
            self._view = SeenPicture(seen.image, seen.pose, line)
        return line

    def ask_for_a_line(self) -> None:
        """The next tick then gives one."""
        self._line_time = -math.inf

    def situation(self, line: Line) -> Situation:
        """Of the line that `handle` has just given."""
        states, ship = line["sensors"], self.ship
        return Situation(
            line,
            seen_from(self.rig, ship).place,
            ship.velocity,
            ship.heading,
            self._outlines if states.get("radar") != "silent" else None,
            self._reach,
            self.rig.require_camera().lens if self.camera_health else None,
            self._view if states.get("camera") not in ("silent", "stalled") else None,
            self.find is not None,
            self._is_news,
        )

    def _is_quiet(self, time: float) -> bool:
        return time - self._line_time < _MAX_QUIET_SECONDS and self._sensors() == self._states

    def _follow_ship(self, time: float) -> None:
        before = self.ship
        origin = self.navigation.origin(time) if self.navigation else None
        if origin != before.origin:
            change = world2world(before.origin, origin)
            self.tracker.move_origin(origin)
            self._radar.move(change)
            before = before.moved(change)._replace(origin=origin)
        expected = before.reckoned(time)
        self.ship = reckoning.measured(self.navigation, expected)
        # Tracks were kept relative to the reckoned ship, so they follow its correction.
        regained = self.ship.has_position and not before.has_position
        if regained or (self.ship.has_heading and not before.has_heading):
            self._correct(expected)

    def _correct(self, reckoned: reckoning.ShipState) -> None:
        change = self.ship.level_pose @ np.linalg.inv(reckoned.level_pose)
        self.tracker.move_sensor_tracks(change)
        faster = self.ship.velocity - change[:2, :2] @ reckoned.velocity
        if np.hypot(*faster) > _SAME_SPEED:
            self.tracker.add_sensor_velocity(faster)
        self._radar.move(change)
        self._history, self._corrected_at = BlobHistory(), self.ship.time
        self._outlines = self._points = None

    def _add_turn(self, event: SweptTurn) -> None:
        assert self.rig.radar and self.radar_health
        if not self.radar_health.add(event, self.ship.place):
            self._outlines = self._points = None
            return
        turn, mount, origin = event.turn, self.rig.radar.sensor2body, self.ship.origin
        passage = reckoning.passage(self.navigation, self.ship, turn.sweep.start)
        self._outlines = place_turn(event.outlines, turn, mount, passage, origin)
        if event.points is not None:
            self._points = place_turn(event.points, turn, mount, passage, origin)
            self._last_turns = self._history.up_to(self._points)
        self._reach, antenna = turn.range, transform(self.ship.level_pose, mount[:3, 3])[:2]
        period = turn.sweep.end - turn.sweep.start
        plots = find_plots(self._outlines, antenna, event.cell, period, self.rig.radar.beam_width)
        self._radar.add_turn(plots, event.time, antenna, turn.range)

    def _look_at(self, picture: CameraImage) -> Look | None:
        """None if the work is handed over."""
        assert self.camera_health
        pose = None
        if self.navigation:
            pose = pose_in_world(self.rig, self.navigation, picture.time)
        if pose is None:
            cam2world = self.ship.level_pose @ self.rig.require_camera().cam2body
            pose = CameraPose(picture.time, cam2world, self.rig.water_depth, self.ship.origin)
        if not self.camera_health.add(picture.time, picture.image) or self.find is None:
            blind = Scan("camera", picture.time, [], lambda places: np.zeros(len(places), bool))
            return Look(blind, [], picture.image, pose)
        job = functools.partial(
            look, self.find, self.rig, picture, pose, self._points, self._last_turns
        )
        if self.hand_over is None:
            return job()
        self.hand_over(job)
        return None

    def _add_look(self, seen: Look) -> None:
        # While the model worked, the world may have moved from under its targets.
        if seen.pose.origin != self.ship.origin or seen.time < self._corrected_at:
            return
        unexplained = set(map(id, self.tracker.add(seen.scan)))
        self._unranged = [target for bearing, target in seen.unranged if id(bearing) in unexplained]

    def _add_reports(self, time: float) -> None:
        reports = [r for r in self._reports.values() if time - r.time < _MAX_AIS_AGE]
        self._reports = {report.mmsi: report for report in reports}
        if reports and self.ship.origin and math.isfinite(self.ship.position_age):
            self.tracker.add(Scan("ais", time, ais_measurements(reports, self.ship.origin)))
            self._reports.clear()

    def _sensors(self) -> dict[str, str]:
        watched = dict(camera=self.camera_health, radar=self.radar_health)
        states = {name: one.state(self.ship.time) for name, one in watched.items() if one}
        return dict(states, navigation=health.navigation_state(self.ship))

    def _line(self, tracks: list[Track]) -> Line:
        ship = self.ship
        self._states, self._line_time = self._sensors(), ship.time
        own = seen_from(self.rig, ship)
        fields = track_fields(tracks, ship, own)
        alarms = health.sensor_alarms(self._states) + self._yaw_alarms()
        alarms += self.alarms.update(ship.time, tracks, fields, own)
        return dict(
            time=ship.time,
            sequence=self.name,
            origin=ship.origin,
            own_ship=own_ship_fields(ship, own),
            antenna=ship.place.tolist() if ship.has_position else None,
            sensors=self._states,
            alarms=[alarm.to_json() for alarm in alarms],
            targets=fields,
            unranged=[target.to_json() for target in self._unranged],
        )

    def _yaw_alarms(self) -> list[Alarm]:
        yaw, deviation = self.tracker.radar_yaw
        if abs(yaw) < _ALARMING_YAW or abs(yaw) < _SURE_DEVIATIONS * deviation:
            return []
        message = f"The radar's bearings are {abs(yaw):.1f} degrees off AIS. Run gfpp calibrate."
        return [Alarm("radar_misaligned", message, dict(sensor="radar"))]
