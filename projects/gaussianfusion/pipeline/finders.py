"""A frame to targets, by a trained model or by a 2D detector and the lift."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gaussianfusion.datasets.recordings import Recording
from gaussianfusion.datasets.schema import CAMERA, Frame, check_as_trained
from gaussianfusion.errors import UserError
from gaussianfusion.geometry.lens import Lens
from gaussianfusion.inference.detector import FORWARD, Detector
from gaussianfusion.inference.targets import Target, Viewpoint
from gaussianfusion.inference.views import RightView, View
from gaussianfusion.labelling.lift import lift_frame
from gaussianfusion.labelling.sightings import BoxDetector, detect_upright
from gaussianfusion.radar.blob_history import NO_BLOBS
from gaussianfusion.radar.deskew import DOPPLER_COLUMNS


class LoadedFrame(NamedTuple):
    frame: Frame
    image: np.ndarray
    radar: np.ndarray
    right: RightView | None
    blobs: np.ndarray = NO_BLOBS


Finder = Callable[[LoadedFrame], list[Target]]


def viewpoint_of(frame: Frame) -> Viewpoint:
    pose = np.array(frame["cam2world"]) if "cam2world" in frame else None
    return Viewpoint(
        Lens.of(frame["images"][CAMERA]),
        np.array(frame.get("cam2body", FORWARD)),
        pose,
        frame.get("radar_time"),
        (frame["origin"][0], frame["origin"][1]) if "origin" in frame else None,
    )


def radar_age(frame: Frame) -> float:
    return frame["timestamp"] - frame.get("radar_time", frame["timestamp"])


def by_model(detector: Detector, root: Path, columns: list[str]) -> Finder:
    needed = detector.radar_columns[: detector.backend.card["columns_read"]]
    check_as_trained("radar columns", needed, columns[: len(needed)], root)

    def find(loaded: LoadedFrame) -> list[Target]:
        frame = loaded.frame
        view = View(
            loaded.image,
            loaded.radar[:, : len(needed)],
            Lens.of(frame["images"][CAMERA]),
            water_plane=frame.get("water_plane"),
            cam2world=frame.get("cam2world"),
            cam2body=frame.get("cam2body"),
            time=frame["timestamp"],
            radar_age=radar_age(frame),
            right=loaded.right,
            blobs=loaded.blobs,
        )
        return detector.batch([view])[0]

    return find


def by_lift(detector: BoxDetector, root: Path, columns: list[str], upright: bool) -> Finder:
    def find(loaded: LoadedFrame) -> list[Target]:
        viewpoint, targets = viewpoint_of(loaded.frame), []
        viewpoint = viewpoint.with_echoes(loaded.radar, columns, loaded.frame["timestamp"])
        image = loaded.image
        boxes = detect_upright(detector, image, viewpoint.lens) if upright else detector(image)
        for sighting, hull in lift_frame(root, loaded.frame, loaded.radar, columns, boxes):
            box = sighting.box
            if hull:
                targets.append(
                    viewpoint.target(
                        box.kind,
                        box.score,
                        list(box.bbox),
                        hull.box.tolist(),
                        hull.source,
                        hull.deviation,
                    )
                )
            else:
                ray = np.insert(sighting.direction, 1, sighting.bottom)
                targets.append(viewpoint.unranged(box.kind, box.score, list(box.bbox), ray))
        return targets

    return find


def finder_for(model: Detector | BoxDetector, recording: Recording) -> Finder:
    """For raw sensors, whose radar is set to give the points that the model was trained on."""
    name, radar = Path(recording.name), recording.rig.radar
    if not isinstance(model, Detector):
        return by_lift(model, name, DOPPLER_COLUMNS, upright=True)
    card = model.backend.card
    if card["stereo"]:
        raise UserError("`gfpp run` takes no stereo model. Use `gfpp predict` and `gfpp track`.")
    if radar and (trained := card.get("radar_settings")):
        check_as_trained(
            "radar method", [trained["method"]], [radar.method or trained["method"]], name
        )
        radar = radar.model_copy(update=dict(method=trained["method"]))
        recording.rig = recording.rig.model_copy(update=dict(radar=radar))
    return by_model(model, name, DOPPLER_COLUMNS)
