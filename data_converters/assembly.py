"""Recordings to infos: choosing frames, pairing sensors by time, labels and splits."""

import sys
from collections import Counter
from pathlib import Path

import numpy as np

from gaussianfusion.converters.checks import write_checked
from gaussianfusion.converters.radar_frames import (
    Job,
    View,
    pair_radar,
    remove_stale_points,
    write_points,
)
from gaussianfusion.converters.recording import Options, Recording, no_overlap
from gaussianfusion.converters.stereo_water import set_stereo_planes
from gaussianfusion.errors import UserError
from gaussianfusion.geometry.water import level_plane
from gaussianfusion.io import benchmark, infos, schema
from gaussianfusion.io.files import list_files
from gaussianfusion.io.frame_index import image_key, owners
from gaussianfusion.io.images import IMAGE_SUFFIXES
from gaussianfusion.io.schema import CAMERA, RIGHT_CAMERA, Frame
from gaussianfusion.io.splits import split_frames
from gaussianfusion.machine import map_on_all_cores
from gaussianfusion.radar import deskew

_MAX_LIDAR_GAP, _MAX_STEREO_GAP = 0.15, 0.01
_NEW_VIEW_DEGREES, _NEW_VIEW_SECONDS = 5.0, 30.0


def convert_recordings(
    dataset: str, recordings: list[Recording], out: Path, options: Options
) -> None:
    """Write infos and radar points. Points that an earlier, like run wrote are not made again."""
    out.mkdir(parents=True, exist_ok=True)
    labelled: list[Frame] = []
    unlabelled: list[Frame] = []
    fixed: dict[str, list[Frame]] = {}
    jobs: list[Job] = []
    headers: dict[Path, benchmark.Benchmark] = {}
    names, reach, count = {recording.name for recording in recordings}, 0.0, 0
    for recording in recordings:
        path = options.labels or recording.labels
        labels = _read_labels(recording, path, headers, names)
        frames, notes = _make_frames(recording, set(labels), out, options, jobs)
        for index, frame in frames.items():
            frame["sample_idx"], count = count, count + 1
            if index not in labels:
                unlabelled.append(frame)
                continue
            image, annotations, categories = labels[index]
            annotations = benchmark.rescaled(annotations, image, frame, path or out)
            benchmark.set_labels(frame, annotations, categories)
            chosen = "split" in image and not (options.val or options.test)
            (fixed.setdefault(image["split"], []) if chosen else labelled).append(frame)
        reach = max(reach, recording.radar_range)
        counted = [f"{number} {what}" for what, number in notes.items() if number]
        summary = "; ".join([f"{len(frames)} frames", *counted, *recording.notes])
        print(f"{recording.name}: {summary}", file=sys.stderr)
    if options.labels and not labelled and not fixed:
        raise UserError(f"{options.labels}: no file_name in it names an image here. Check them.")

    splits = split_frames(labelled, options.val, options.test)
    for split, members in [*fixed.items(), (infos.UNLABELLED, unlabelled)]:
        splits.setdefault(split, []).extend(members)
    metainfo = _metainfo(dataset, headers, reach)
    for _ in map_on_all_cores(write_points, jobs, len(jobs), "radar turns"):
        pass
    write_checked(out, metainfo, splits)
    if (out / "labels.json").exists() and not options.labels:
        print(
            f"The labels in {out / 'labels.json'} are not in the new infos. Run `gfpp label` "
            f"again, or bring them back with: gfpp convert labels {out / 'labels.json'} "
            f"--out {out}",
            file=sys.stderr,
        )
    remove_stale_points(out, [frame for members in splits.values() for frame in members])
    print(", ".join(f"{name}: {len(f)}" for name, f in splits.items() if f), file=sys.stderr)


def _metainfo(
    dataset: str, headers: dict[Path, benchmark.Benchmark], reach: float
) -> schema.Metainfo:
    classes, protocol, simulated = ["obstacle"], schema.THESIS_PROTOCOL, False
    for number, (path, content) in enumerate(headers.items()):
        names, _ = benchmark.category_labels(content["categories"])
        if number and names != classes:
            raise UserError(f"{path}: has the classes {names}, others {classes}. Make them equal.")
        classes, protocol = names, content.get("protocol", protocol)
        simulated |= content.get("simulated", False)
    reach = reach or schema.POHANG_RADAR_RANGE
    return schema.make_metainfo(dataset, classes, deskew.COLUMNS, reach, protocol, simulated)


_Labels = tuple[benchmark.BenchmarkImage, list[benchmark.Annotation], dict[int, int]]


def _read_labels(
    recording: Recording,
    path: Path | None,
    headers: dict[Path, benchmark.Benchmark],
    names: set[str],
) -> dict[int, _Labels]:
    """Labels by the index of their image, which the stem of `file_name` names."""
    if path is None:
        return {}
    if path not in headers:
        headers[path] = benchmark.read_benchmark(path)
    content = headers[path]
    annotations = benchmark.by_image(content["annotations"])
    _, categories = benchmark.category_labels(content["categories"])
    indices = {image_key(file.name): index for index, file in enumerate(recording.camera.paths)}
    shared, found, strays = path != recording.labels, {}, 0
    for image, owner in zip(content["images"], owners(content["images"], names)):
        # Every sequence has an image 000001, so a file for several must say whose it means.
        if shared and owner is None and len(names) > 1:
            raise UserError(
                f"{path}: image {image['id']} does not say which sequence it is from. Give each "
                "image a `sequence`, or put a labels.json in each sequence's folder."
            )
        if shared and owner not in (None, recording.name):
            continue
        if (key := image_key(image.get("file_name", ""))) in indices:
            found[indices[key]] = image, annotations.get(image["id"], []), categories
        else:
            strays += 1
    if strays:
        recording.notes.append(f"{strays} labelled images are not in the recording")
    return found


def _choose(
    recording: Recording, labelled: set[int], options: Options, notes: Counter
) -> list[int]:
    """The images that have a pose, thinned as asked. Labelled ones are never thinned."""
    times, navigation = recording.camera.times, recording.navigation
    usable = np.arange(len(times))
    if navigation:
        usable = usable[navigation.trajectory.covers(times)]
        notes["dropped for want of navigation"] = len(times) - len(usable)
        if not len(usable):
            raise no_overlap(recording, "navigation", navigation.trajectory.times)
    elif options.min_move:
        raise UserError(f"{recording.name}: --min-move needs navigation. Use --every instead.")
    poses = navigation.trajectory.at(times[usable]) if navigation else np.eye(4)[None]
    kept: list[int] = []
    last = poses[0]
    for index, pose in zip(usable.tolist(), np.broadcast_to(poses, (len(usable), 4, 4))):
        waited = times[index] - times[kept[-1]] if kept else np.inf
        new_view = (
            np.hypot(*(pose - last)[:2, 3]) >= options.min_move
            or pose[:3, 0] @ last[:3, 0] < np.cos(np.radians(_NEW_VIEW_DEGREES))
            or waited >= _NEW_VIEW_SECONDS
        )
        # A camera's clock jitters, and a step of 0.9999 s should pass for a second.
        if index in labelled or (new_view and waited >= 0.99 * options.every):
            kept.append(index)
            last = pose
    notes["thinned out"] = len(usable) - len(kept)
    return kept


def _nearest(times: np.ndarray, time: float, gap: float) -> int | None:
    after = int(np.searchsorted(times, time))
    near = [i for i in (after - 1, after) if 0 <= i < len(times) and abs(times[i] - time) <= gap]
    return min(near, key=lambda i: abs(times[i] - time), default=None)


def _make_frames(
    recording: Recording, labelled: set[int], out: Path, options: Options, jobs: list[Job]
) -> tuple[dict[int, Frame], Counter]:
    """Frames by the index of their image, and counts for the user. Adds radar work to `jobs`."""
    notes: Counter = Counter()
    chosen = _choose(recording, labelled, options, notes)
    if recording.extract:
        recording.extract(chosen)
    camera, navigation = recording.camera, recording.navigation
    times = camera.times[chosen]
    body2world = navigation.trajectory.at(times) if navigation else [np.eye(4)] * len(times)
    resting = navigation.trajectory.resting_level(times) if navigation else np.zeros(len(times))
    below_body = camera.cam2body[2, 3] + recording.camera_height
    folder = recording.water_masks
    masks = {image_key(p.name): p for p in list_files(folder, IMAGE_SUFFIXES)} if folder else {}
    frames, views = {}, {}
    for index, time, pose, level in zip(chosen, times.tolist(), body2world, resting + below_body):
        image = camera.lens.copy()
        image["img_path"] = infos.relative_path(camera.paths[index], out)
        frame = frames[index] = Frame(
            sample_idx=0,
            sequence=recording.name,
            timestamp=time,
            images={CAMERA: image},
            cam_instances={CAMERA: []},
            cam2body=camera.cam2body.tolist(),
            resting_plane=level_plane(camera.cam2body, below_body).tolist(),
        )
        if mask := masks.get(image_key(camera.paths[index].name)):
            frame["water_mask_path"] = infos.relative_path(mask, out)
        cam2world = pose @ camera.cam2body
        if navigation:
            frame["cam2world"], frame["origin"] = cam2world.tolist(), list(navigation.origin)
            if navigation.has_attitude:
                frame["water_plane"] = level_plane(cam2world, level).tolist()
        _add_other_sensors(frame, recording, cam2world, out)
        if not options.deskew:
            cam2world, level = camera.cam2body, below_body
        views[index] = View(camera.paths[index].stem, cam2world, level, time)
    # Before the long work on the radar, which another lens would have to repeat.
    infos.read_frame_image(out, frames[chosen[0]])
    schema.check_lens(camera.lens, camera.paths[chosen[0]])
    notes.update(_count_unpaired(recording, list(frames.values())))
    if options.stereo_water or options.segmenter:
        if not recording.right:
            raise UserError(f"{recording.name}: has no right camera. Leave out --stereo-water.")
        notes.update(set_stereo_planes(out, list(frames.values()), options.segmenter))
        views = {i: view._replace(plane=frames[i].get("water_plane")) for i, view in views.items()}
    if recording.turns:
        jobs.extend(pair_radar(recording, frames, views, out, options))
        without = sum("radar_points" not in frame for frame in frames.values())
        notes[f"have no radar turn from the {options.max_radar_age:g} s before"] = without
    return frames, notes


def _count_unpaired(recording: Recording, frames: list[Frame]) -> dict[str, int]:
    """Frames without a right image or a scan. A sensor on another clock is refused."""
    own, counts = recording.camera.times, {}
    for name, sensor, gap, paired in (
        ("right image", recording.right, _MAX_STEREO_GAP, lambda f: RIGHT_CAMERA in f["images"]),
        ("LiDAR scan", recording.lidar, _MAX_LIDAR_GAP, lambda f: "lidar_path" in f),
    ):
        if sensor is None or not len(sensor.times):
            continue
        if sensor.times[0] > own[-1] + gap or sensor.times[-1] < own[0] - gap:
            raise no_overlap(recording, f"{name}s", sensor.times)
        counts[f"have no {name} within {gap:g} s"] = len(frames) - sum(map(paired, frames))
    return counts


def _add_other_sensors(
    frame: Frame, recording: Recording, cam2world: np.ndarray, out: Path
) -> None:
    right, lidar, time = recording.right, recording.lidar, frame["timestamp"]
    body2cam = np.linalg.inv(recording.camera.cam2body)
    if right and (twin := _nearest(right.times, time, _MAX_STEREO_GAP)) is not None:
        image = frame["images"][RIGHT_CAMERA] = right.lens.copy()
        image["img_path"] = infos.relative_path(right.paths[twin], out)
        image["cam2front"] = (body2cam @ right.cam2body).tolist()
    if lidar and (scan := _nearest(lidar.times, time, _MAX_LIDAR_GAP)) is not None:
        if recording.navigation:
            body2cam = np.linalg.inv(cam2world) @ recording.navigation.trajectory.at(
                lidar.times[scan]
            )
        frame["lidar_path"] = infos.relative_path(lidar.paths[scan], out)
        frame["lidar2cam"] = (body2cam @ lidar.lidar2body).tolist()
