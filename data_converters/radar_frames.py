"""Each frame's radar: which turn it gets, and the work of making its points."""

import pickle
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gaussianfusion.converters.recording import Options, Recording, no_overlap
from gaussianfusion.errors import UserError
from gaussianfusion.geometry.trajectory import Trajectory
from gaussianfusion.geometry.water import water_height
from gaussianfusion.io import infos, schema
from gaussianfusion.io.schema import Frame
from gaussianfusion.radar import deskew
from gaussianfusion.radar.pcd import write_pcd
from gaussianfusion.radar.thinning import thin
from gaussianfusion.radar.turns import Extraction, Turn, read_turn, yawed


class View(NamedTuple):
    """One frame that wants a turn's points."""

    name: str
    cam2world: np.ndarray
    water_level: float
    time: float
    plane: list[float] | None = None  # where the water is, if not at that level


class Job(NamedTuple):
    out: Path
    turn: Turn
    extraction: Extraction
    radar2body: np.ndarray
    trajectory: Trajectory | None
    lens: schema.Image
    views: list[View]
    pcd: Path | None


def write_points(job: Job) -> None:
    echoes = read_turn(job.turn, job.extraction)
    placed = deskew.place_echoes(
        echoes, job.turn.sweep, job.radar2body, job.trajectory, job.turn.north_up
    )
    if job.pcd:
        write_pcd(job.pcd, placed.echoes.rows(thin(placed.echoes)))
    for name, cam2world, level, time, plane in job.views:
        points = deskew.camera_points(placed, job.lens, cam2world, level, time)
        if plane:
            points[:, 1] = water_height(np.array(plane), points)
        infos.write_radar(job.out, name, points)


def pair_radar(
    recording: Recording,
    frames: dict[int, Frame],
    views: dict[int, View],
    out: Path,
    options: Options,
) -> Iterator[Job]:
    """Give each frame the last turn that was complete at its time, as a live system would have."""
    trajectory = (
        recording.navigation.trajectory if recording.navigation and options.deskew else None
    )
    turns = sorted(
        (t.delayed(-options.radar_delay) for t in recording.turns), key=lambda t: t.sweep.end
    )
    if trajectory is None and any(turn.north_up for turn in turns):
        raise UserError(f"{recording.name}: north-up radar needs a heading, and de-skew left on.")
    every_end = np.array([turn.sweep.end for turn in turns])
    if trajectory:
        turns = [t for t in turns if trajectory.covers([t.sweep.start, t.sweep.end]).all()]
    ends = np.array([turn.sweep.end for turn in turns])
    wanted: dict[int, list[int]] = {}
    for index, view in views.items():
        latest = int(np.searchsorted(ends, view.time, "right")) - 1
        if latest >= 0 and view.time - ends[latest] <= options.max_radar_age:
            wanted.setdefault(latest, []).append(index)
    if not wanted:
        raise no_overlap(recording, "radar", every_end)

    radar2body = yawed(recording.radar2body, options.radar_yaw)
    radar2cam = np.linalg.inv(recording.camera.cam2body) @ radar2body
    extraction = Extraction(
        options.radar_method, options.blind_range, options.radar_threshold, options.seed
    )
    for latest, indices in wanted.items():
        turn = turns[latest]
        passage = trajectory.between(turn.sweep.start, turn.sweep.end) if trajectory else None
        pcd = out / "pcd" / recording.name / f"{turn.path.stem}.pcd" if options.pcd else None
        job = Job(out, turn, extraction, radar2body, passage, recording.camera.lens, [], pcd)
        for index in indices:
            # The name sums up all that the points depend on, so a file of that name is current.
            name = f"{recording.name}/{views[index].name}-{_digest(job, views[index])}"
            entry = frames[index]["radar_points"] = infos.radar_entry(name)
            entry["radar2cam"], frames[index]["radar_time"] = radar2cam.tolist(), turn.sweep.end
            if turn.metres_per_pixel:
                entry["metres_per_pixel"], entry["bow"] = turn.metres_per_pixel, turn.bow
            if not (out / entry["radar_path"]).exists():
                job.views.append(views[index]._replace(name=name))
        if job.views or (pcd and not pcd.exists()):
            yield job


def _digest(job: Job, view: View) -> str:
    file, path = job.turn.path.stat(), job.trajectory
    motion = path and (path.times, path.positions, path.rotations.as_quat())
    facts = job.turn, file.st_size, file.st_mtime_ns, job.extraction, job.radar2body, job.lens
    return f"{zlib.crc32(pickle.dumps((facts, motion, view))):08x}"


def remove_stale_points(out: Path, frames: list[Frame]) -> None:
    used = {
        out / frame["radar_points"]["radar_path"] for frame in frames if "radar_points" in frame
    }
    for path in (out / infos.POINTS).glob(f"*/*-{'[0-9a-f]' * 8}.npy"):
        if path not in used:
            path.unlink()
