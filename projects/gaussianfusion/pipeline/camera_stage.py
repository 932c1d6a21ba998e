"""A picture to the tracker's scan, with the newest radar turn to range it by."""

import math
from typing import NamedTuple

import numpy as np

from gaussianfusion.datasets.schema import CAMERA, Frame
from gaussianfusion.geometry.lens import Lens
from gaussianfusion.geometry.poses import transform
from gaussianfusion.geometry.water import level_plane
from gaussianfusion.inference.targets import BEARING_DEVIATION, Target
from gaussianfusion.pipeline.finders import Finder, LoadedFrame, viewpoint_of
from gaussianfusion.radar import deskew
from gaussianfusion.radar.blob_history import NO_BLOBS, TurnBlobs, camera_blobs
from gaussianfusion.radar.turns import MAX_RADAR_AGE
from gaussianfusion.sensors.camera_pose import CameraPose
from gaussianfusion.sensors.readings import CameraImage
from gaussianfusion.sensors.rig import Rig
from gaussianfusion.tracking.measurements import Measurement, Scan
from gaussianfusion.tracking.noise import NoiseEstimate
from gaussianfusion.tracking.target_scans import details_of, target_measurements

_BOX_SHARE = 0.2  # of a box's width, by which its middle may be off the object's


class Look(NamedTuple):
    scan: Scan
    unranged: list[tuple[Measurement, Target]]
    image: np.ndarray
    pose: CameraPose

    @property
    def time(self) -> float:
        return self.pose.time


def look(
    find: Finder,
    rig: Rig,
    picture: CameraImage,
    pose: CameraPose,
    turn: deskew.WorldTurn | None,
    last_turns: list[TurnBlobs],
) -> Look:
    camera = rig.require_camera()
    lens, time = camera.lens, picture.time
    frame = Frame(
        sample_idx=0,
        sequence="",
        timestamp=time,
        images={CAMERA: dict(lens.entry(), img_path="")},  # type: ignore[dict-item]
        cam_instances={CAMERA: []},
        cam2body=camera.cam2body.tolist(),
        cam2world=pose.cam2world.tolist(),
        resting_plane=level_plane(camera.cam2body, rig.water_depth).tolist(),
    )
    if pose.water_plane is not None:
        frame["water_plane"] = pose.water_plane.tolist()
    points = np.zeros((0, len(deskew.DOPPLER_COLUMNS)), np.float32)
    blobs = NO_BLOBS
    if turn and time - turn.end <= MAX_RADAR_AGE:
        points = deskew.camera_points(turn, lens, pose).astype(np.float32)
        blobs = camera_blobs(last_turns, lens, pose)
        frame["radar_time"] = turn.end
    targets = find(LoadedFrame(frame, picture.image, points, None, blobs))
    place, heading = pose.cam2world[:2, 3], viewpoint_of(frame).heading
    unranged = [(_bearing(t, time, place, heading, lens), t) for t in targets if t.north is None]
    # Targets state their covariance, so the estimate of noise is not used.
    ranged = target_measurements(time, list(map(vars, targets)), place, NoiseEstimate())
    world2cam = np.linalg.inv(pose.cam2world)

    def sees(places: np.ndarray) -> np.ndarray:
        on_water = np.column_stack([places, np.full(len(places), pose.water_level)])
        return lens.sees(transform(world2cam, on_water))

    scan = Scan("camera", time, [*ranged, *(m for m, _ in unranged)], sees)
    return Look(scan, unranged, picture.image, pose)


def _bearing(
    target: Target, time: float, place: np.ndarray, heading: float, lens: Lens
) -> Measurement:
    width = (target.bbox[2] - target.bbox[0]) / lens.matrix[0, 0]
    deviation = math.hypot(BEARING_DEVIATION, _BOX_SHARE * width)
    azimuth = heading + math.radians(target.relative_bearing)
    return Measurement.of_bearing(time, place, azimuth, deviation, details_of(vars(target)))
