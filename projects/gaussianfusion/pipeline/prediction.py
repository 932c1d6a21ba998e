"""`gfpp predict`: a converted recording to targets, one frame in memory at a time."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import numpy as np
from tqdm import tqdm

from gaussianfusion.datasets import label_sets
from gaussianfusion.datasets.infos import read_frame_image, read_infos, read_radar, stereo_frames
from gaussianfusion.datasets.routes import spaced
from gaussianfusion.datasets.schema import CAMERA, RIGHT_CAMERA, Frame
from gaussianfusion.datasets.turn_files import read_blobs
from gaussianfusion.errors import UserError
from gaussianfusion.files import atomic_text
from gaussianfusion.geometry.lens import Lens
from gaussianfusion.inference.detector import Detector
from gaussianfusion.inference.targets import Target
from gaussianfusion.inference.views import RightView
from gaussianfusion.labelling.sightings import BoxDetector
from gaussianfusion.outputs.target_lines import format_line
from gaussianfusion.outputs.video_writer import open_video
from gaussianfusion.parallel import prefetched
from gaussianfusion.pipeline.finders import LoadedFrame, by_lift, by_model, radar_age, viewpoint_of
from gaussianfusion.radar.blob_history import NO_BLOBS
from gaussianfusion.radar.turns import MAX_RADAR_AGE
from gaussianfusion.visualization.overlay import DETECTION, PICTURE_WIDTH, Mark, draw_scene


def _right_view(root: Path, frame: Frame) -> RightView:
    camera, image = frame["images"][RIGHT_CAMERA], read_frame_image(root, frame, RIGHT_CAMERA)
    return RightView(image, Lens.of(camera), camera["cam2front"], frame["resting_plane"])


def _stream(root: Path, frames: list[Frame], columns: int, stereo: bool) -> Iterator[LoadedFrame]:
    """Frames that can be read, each decoded while the one before it is in the network."""

    def load(frame: Frame) -> LoadedFrame | None:
        image, radar, blobs = None, np.zeros((0, columns), np.float32), NO_BLOBS
        try:
            right = _right_view(root, frame) if stereo else None
            image = read_frame_image(root, frame)
            if radar_age(frame) <= MAX_RADAR_AGE:
                radar = read_radar(root, frame, columns)
                blobs = read_blobs(root, frame)
        except UserError as error:
            tqdm.write(f"{'Frame' if image is None else 'Radar'} skipped. {error}", sys.stderr)
        return None if image is None else LoadedFrame(frame, image, radar, right, blobs)

    return filter(None, tqdm(prefetched(load, frames, 1), "predicting", len(frames), unit="frame"))


def _frame_rate(frames: list[Frame]) -> float:
    steps = np.diff([frame["timestamp"] for frame in frames])
    return float(np.clip(1 / max(np.median(steps), 1e-3), 1, 60)) if len(steps) else 1.0


def _picture(loaded: LoadedFrame, targets: list[Target], reach: float) -> np.ndarray:
    marks = [
        Mark(t.bbox, t.box_3d, DETECTION, f"{t.range:.0f}m {t.range_source}" if t.range else "")
        for t in targets
    ]
    lens, plane = Lens.of(loaded.frame["images"][CAMERA]), loaded.frame.get("water_plane")
    return draw_scene(loaded.image, lens, loaded.radar, marks, plane, reach)


def predict(
    model: Detector | BoxDetector,
    root: Path,
    out: Path,
    split: str | None = None,
    every: float = 0.0,
    video: Path | None = None,
    upright: bool = False,
) -> str:
    """Write a line of targets for each frame of the folder, or of one split, in order of time.

    With `upright`, a 2D detector gets the pictures of a camera on its side stood up.
    """
    if split:
        infos = read_infos(root, split)
        metainfo, frames = infos["metainfo"], infos["data_list"]
    else:
        metainfo, splits = label_sets.read_folder(root)
        frames = label_sets.all_frames(splits)
    if out.suffix.lower() != ".jsonl":
        raise UserError(f"{out}: targets are JSON Lines. End the name in .jsonl.")
    frames = spaced(frames, every)
    find = (
        by_model(model, root, metainfo["radar_columns"])
        if isinstance(model, Detector)
        else by_lift(model, root, metainfo["radar_columns"], upright)
    )
    stereo = isinstance(model, Detector) and model.backend.card["stereo"]
    frames = stereo_frames(root, frames) if stereo else frames
    done = count = unranged = 0
    with ExitStack() as stack:
        file = stack.enter_context(atomic_text(out))
        add_picture = video and stack.enter_context(
            open_video(video, _frame_rate(frames), PICTURE_WIDTH)
        )
        for loaded in _stream(root, frames, len(metainfo["radar_columns"]), stereo):
            frame, targets = loaded.frame, find(loaded)
            line = dict(
                time=frame["timestamp"],
                sequence=frame["sequence"],
                sample_idx=frame["sample_idx"],
                origin=frame.get("origin"),
                own_ship=viewpoint_of(frame).own_ship(),
                antenna=viewpoint_of(frame).antenna(),
                targets=[target.to_json() for target in targets],
            )
            file.write(format_line(line))
            if add_picture:
                add_picture(_picture(loaded, targets, metainfo["radar_range"]))
            done, count = done + 1, count + len(targets)
            unranged += sum(target.range is None for target in targets)
        if not done:
            raise UserError(
                f"{root}: none of its images could be read. Restore them, or convert again."
            )
    summary = f"{count} targets in {done} frames; {len(frames) - done} frames skipped"
    if not isinstance(model, Detector):
        summary += f"; {unranged} boxes could not be ranged"
    if stale := sum(radar_age(frame) > MAX_RADAR_AGE for frame in frames):
        summary += f"; in {stale}, radar older than {MAX_RADAR_AGE:g} s was not used"
    return summary
