"""Recordings to infos: choosing frames, pairing sensors by time, labels and splits."""

import sys
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from gaussianfusion.converters.camera_files import shown_image
from gaussianfusion.converters.checks import write_checked
from gaussianfusion.converters.radar_frames import RadarWork, add_radar, remove_stale_radar
from gaussianfusion.converters.recording import Options
from gaussianfusion.converters.stereo_water import set_stereo_planes
from gaussianfusion.datasets import infos, schema
from gaussianfusion.datasets.annotations import (
    Annotation,
    Benchmark,
    BenchmarkImage,
    by_image,
    category_labels,
    read_benchmark,
    rescaled,
    set_labels,
)
from gaussianfusion.datasets.frame_index import image_key, image_keys, owners
from gaussianfusion.datasets.recordings import Recording, no_overlap
from gaussianfusion.datasets.schema import CAMERA, RIGHT_CAMERA, Frame
from gaussianfusion.datasets.splits import split_frames
from gaussianfusion.datasets.unvisited import visited
from gaussianfusion.errors import UserError
from gaussianfusion.files import list_files
from gaussianfusion.geometry.geodesy import world2world
from gaussianfusion.geometry.water import level_plane
from gaussianfusion.radar import deskew
from gaussianfusion.sensors.camera_pose import CameraPose, pose_in_world, pose_on_ship
from gaussianfusion.sensors.images import IMAGE_SUFFIXES
from gaussianfusion.sensors.rig import CameraRig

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
    works: list[RadarWork] = []
    headers: dict[Path, Benchmark] = {}
    names, count, counts = {recording.name for recording in recordings}, 0, []
    for recording in recordings:
        path = options.labels or recording.labels
        labels = _read_labels(recording, path, headers, names)
        frames, poses, notes = _make_frames(recording, set(labels), out, options)
        if recording.turns:
            works.append(RadarWork(recording, list(frames.values()), poses))
        for index, frame in frames.items():
            frame["sample_idx"], count = count, count + 1
            if index not in labels:
                unlabelled.append(frame)
                continue
            image, annotations, categories = labels[index]
            annotations = rescaled(annotations, image, frame, path or out)
            set_labels(frame, annotations, categories)
            chosen = "split" in image and not (options.val or options.test)
            (fixed.setdefault(image["split"], []) if chosen else labelled).append(frame)
        counted = [f"{number} {what}" for what, number in notes.items() if number]
        counts.append([f"{len(frames)} frames", *counted])
    if options.labels and not labelled and not fixed:
        raise UserError(f"{options.labels}: no file_name in it names an image here. Check them.")

    splits = split_frames(labelled, options.val, options.test)
    for split, members in [*fixed.items(), (infos.UNLABELLED, unlabelled)]:
        splits.setdefault(split, []).extend(members)
    metainfo = _metainfo(dataset, headers, recordings)
    if works:
        metainfo["radar_columns"] = add_radar(works, out, options)
    for recording, counted in zip(recordings, counts):
        print(f"{recording.name}: {'; '.join([*counted, *recording.notes])}", file=sys.stderr)
    write_checked(out, metainfo, splits)
    for recording in recordings:
        recording.rig.write(out / "rigs" / f"{recording.name}.json")
    if (out / "labels.json").exists() and not options.labels:
        print(
            f"The labels in {out / 'labels.json'} are not in the new infos. Run `gfpp label` "
            f"again, or bring them back with: gfpp convert labels {out / 'labels.json'} "
            f"--out {out}",
            file=sys.stderr,
        )
    remove_stale_radar(out, [frame for members in splits.values() for frame in members])
    print(", ".join(f"{name}: {len(f)}" for name, f in splits.items() if f), file=sys.stderr)


def _metainfo(
    dataset: str, headers: dict[Path, Benchmark], recordings: list[Recording]
) -> schema.Metainfo:
    classes, protocol, simulated = ["obstacle"], schema.THESIS_PROTOCOL, False
    for number, (path, content) in enumerate(headers.items()):
        names, _ = category_labels(content["categories"])
        if number and names != classes:
            raise UserError(f"{path}: has the classes {names}, others {classes}. Make them equal.")
        classes, protocol = names, content.get("protocol", protocol)
        simulated |= content.get("simulated", False)
    ranges = [turn.range for recording in recordings for turn in recording.turns]
    reach = max(ranges, default=schema.POHANG_RADAR_RANGE)
    metainfo = schema.make_metainfo(dataset, classes, deskew.COLUMNS, reach, protocol, simulated)
    radars = [recording.rig.radar for recording in recordings if recording.rig.radar]
    if radars:
        metainfo["radar_settings"] = schema.RadarSettings(
            method=radars[0].method or "faces",
            threshold=radars[0].threshold,
            blind_range=radars[0].blind_range,
        )
        if radars[0].beam_width:
            metainfo["radar_settings"]["beam_width"] = radars[0].beam_width
    return metainfo


_Labels = tuple[BenchmarkImage, list[Annotation], dict[int, int]]


def _read_labels(
    recording: Recording,
    path: Path | None,
    headers: dict[Path, Benchmark],
    names: set[str],
) -> dict[int, _Labels]:
    """Labels by the index of their image, which the stem of `file_name` names."""
    if path is None:
        return {}
    if path not in headers:
        headers[path] = read_benchmark(path)
    content = headers[path]
    annotations = by_image(content["annotations"])
    _, categories = category_labels(content["categories"])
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
        if key := next((k for k in image_keys(image.get("file_name", "")) if k in indices), None):
            found[indices[key]] = image, annotations.get(image["id"], []), categories
        else:
            strays += 1
    if strays:
        recording.notes.append(f"{strays} labelled images are not in the recording")
    times = {index: recording.camera.times[index] for index in found}
    return {index: found[index] for index in visited(times, {i for i in found if found[i][1]})}


def _choose(
    recording: Recording, labelled: set[int], options: Options, notes: Counter
) -> dict[int, CameraPose]:
    """The images that have a pose, thinned as asked. Labelled ones are never thinned."""
    rig, times, navigation = recording.rig, recording.camera.times, recording.navigation
    usable = np.arange(len(times))
    if navigation:
        usable = usable[navigation.covers(times)]
        notes["dropped for want of navigation"] = len(times) - len(usable)
        if not len(usable):
            raise no_overlap(
                recording.name, "camera", recording.camera.times, "navigation", navigation.fix_times
            )
    elif options.min_move:
        raise UserError(f"{recording.name}: --min-move needs navigation. Use --every instead.")
    kept: dict[int, CameraPose] = {}
    last = None
    for index, time in zip(usable.tolist(), times[usable].tolist()):
        waited = time - last.time if last else np.inf
        # A camera's clock jitters, and a step of 0.9999 s should pass for a second.
        if index not in labelled and waited < 0.99 * options.every:
            continue
        pose = pose_in_world(rig, navigation, time) if navigation else pose_on_ship(rig, time)
        assert pose is not None
        if index in labelled or last is None or _is_new_view(last, pose, options.min_move):
            kept[index] = last = pose
    notes["thinned out"] = len(usable) - len(kept)
    return kept


def _is_new_view(last: CameraPose, pose: CameraPose, min_move: float) -> bool:
    before, now = last.cam2world, world2world(pose.origin, last.origin) @ pose.cam2world
    return bool(
        np.hypot(*(now - before)[:2, 3]) >= min_move
        or now[:3, 2] @ before[:3, 2] < np.cos(np.radians(_NEW_VIEW_DEGREES))
        or pose.time - last.time >= _NEW_VIEW_SECONDS
    )


def _nearest(times: np.ndarray, time: float, gap: float) -> int | None:
    after = int(np.searchsorted(times, time))
    near = [i for i in (after - 1, after) if 0 <= i < len(times) and abs(times[i] - time) <= gap]
    return min(near, key=lambda i: abs(times[i] - time), default=None)


def _image_entry(camera: CameraRig, path: Path, out: Path, copies: str) -> schema.Image:
    if camera.rotation_tag == "apply":
        path = shown_image(path, out / "upright" / copies)
    entry: Any = dict(camera.lens.entry(), img_path=infos.relative_path(path, out))
    return entry


def _make_frames(
    recording: Recording, labelled: set[int], out: Path, options: Options
) -> tuple[dict[int, Frame], list[CameraPose], Counter]:
    """Frames by the index of their image, the poses to see radar from, and counts for the user."""
    notes: Counter = Counter()
    rig, paths = recording.rig, recording.camera.paths
    chosen = _choose(recording, labelled, options, notes)
    if recording.extract:
        recording.extract(list(chosen))
    poses = {i: pose for i, pose in chosen.items() if paths[i].exists() and paths[i].stat().st_size}
    if not poses:
        raise UserError(f"{recording.name}: none of its pictures can be read. Copy them again.")
    notes[f"of {len(chosen)} pictures are damaged or empty"] = len(chosen) - len(poses)
    folder = recording.water_masks
    masks = {image_key(p.name): p for p in list_files(folder, IMAGE_SUFFIXES)} if folder else {}
    cam2body, frames = rig.require_camera().cam2body, {}
    for index, pose in tqdm(poses.items(), "frames", delay=1):
        frame = frames[index] = Frame(
            sample_idx=0,
            sequence=recording.name,
            timestamp=pose.time,
            images={CAMERA: _image_entry(rig.require_camera(), paths[index], out, recording.name)},
            cam_instances={CAMERA: []},
            cam2body=cam2body.tolist(),
            resting_plane=level_plane(cam2body, rig.water_depth).tolist(),
        )
        if mask := masks.get(image_key(paths[index].name)):
            frame["water_mask_path"] = infos.relative_path(mask, out)
        if pose.origin:
            frame["cam2world"], frame["origin"] = pose.cam2world.tolist(), list(pose.origin)
        if pose.water_plane is not None:
            frame["water_plane"] = pose.water_plane.tolist()
        _add_other_sensors(frame, recording, pose, out)
    # Before the long work on the radar, which another lens would have to repeat.
    first = next(iter(frames))
    infos.read_frame_image(out, frames[first])
    rig.require_camera().lens.check(paths[first])
    notes.update(_count_unpaired(recording, list(frames.values())))
    if not options.deskew:
        poses = {index: pose_on_ship(rig, pose.time) for index, pose in poses.items()}
    if options.stereo_water or options.segmenter:
        if not recording.right:
            raise UserError(f"{recording.name}: has no right camera. Leave out --stereo-water.")
        notes.update(set_stereo_planes(out, list(frames.values()), options.segmenter))
        for index, frame in frames.items():
            if "water_plane" in frame:
                poses[index] = poses[index]._replace(water_plane=np.array(frame["water_plane"]))
    return frames, list(poses.values()), notes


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
            raise no_overlap(
                recording.name, "camera", recording.camera.times, f"{name}s", sensor.times
            )
        counts[f"have no {name} within {gap:g} s"] = len(frames) - sum(map(paired, frames))
    return counts


def _add_other_sensors(frame: Frame, recording: Recording, pose: CameraPose, out: Path) -> None:
    rig, right, lidar = recording.rig, recording.right, recording.lidar
    body2cam = np.linalg.inv(rig.require_camera().cam2body)
    twin = _nearest(right.times, pose.time, _MAX_STEREO_GAP) if right else None
    if right and rig.right and twin is not None:
        image = _image_entry(rig.right, right.paths[twin], out, f"{recording.name}/right")
        frame["images"][RIGHT_CAMERA] = image
        image["cam2front"] = (body2cam @ rig.right.cam2body).tolist()
    scan = _nearest(lidar.times, pose.time, _MAX_LIDAR_GAP) if lidar else None
    if lidar and rig.lidar and scan is not None:
        if recording.navigation and pose.origin:
            time = lidar.times[scan]
            body2world = recording.navigation.trajectory(time, time, pose.origin).at(time)
            body2cam = np.linalg.inv(pose.cam2world) @ body2world
        frame["lidar_path"] = infos.relative_path(lidar.paths[scan], out)
        frame["lidar2cam"] = (body2cam @ rig.lidar.sensor2body).tolist()
