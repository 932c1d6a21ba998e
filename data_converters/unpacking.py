"""A folder whose rig names files as its sources, as a plain folder of docs/own-rig.md.

Captures and bags are unpacked. Whatever else the folder holds is linked.
"""

import hashlib
import heapq
import shutil
import sys
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from gaussianfusion.converters.source_files import SourceFiles
from gaussianfusion.datasets.infos import set_aside_infos
from gaussianfusion.datasets.recorder import Recorder
from gaussianfusion.errors import UserError
from gaussianfusion.files import read_text, write_text
from gaussianfusion.sensors import plausibility
from gaussianfusion.sensors.clocks import ShipClock
from gaussianfusion.sensors.navigation_files import read_nmea
from gaussianfusion.sensors.readings import NmeaLine, PoseRow, Reading
from gaussianfusion.sensors.rig import Rig

_STAMP_FILE = ".unpacked"
_CLOCK_SECONDS = 1.0  # between two looks at the fixes of a capture
_MAX_CRAB_DEGREES = 45.0  # between the heading and the course, most of the time
_LEAST_COURSES = 5
_FILES_OF = dict(camera=("camera",), radar=("radar",), navigation=("poses", "nmea"))
_OTHER_FILES = "right", "lidar", "ais", "labels", "water_masks"


def unpack(files: SourceFiles, target: Path) -> None:
    """Make the folder `target`."""
    rig = files.rig
    recorder = Recorder(target, rig)
    target.mkdir(parents=True)
    with ExitStack() as stack:
        streams = [filter(None, stream) for stream in files.packed_readings(stack)]
        _record(heapq.merge(*streams, key=lambda reading: reading.time), recorder, files)
    for sensor, path in files.packed.items():
        if sensor != "navigation" and not recorder.counts[sensor]:
            whole = "whole turn of a radar" if sensor == "radar" else "picture"
            raise UserError(
                f"{path}: has no {whole} that we can read. docs/sources.md lists what is read. "
                "An antenna that turns anticlockwise needs radar.rotation in rig.json."
            )
    _link_the_rest(files, target)
    rig.write(target / "rig.json")


def unpack_once(files: SourceFiles, out: Path) -> Path:
    """Into a converted folder, where it stays, since the infos point at its pictures."""
    target, stamp = out / "sources" / files.folder.resolve().name, _stamp(files)
    if target.exists() and not (target / _STAMP_FILE).exists():
        raise UserError(f"{target}: was not made by gfpp convert. Move it, or name another --out.")
    if target.exists() and read_text(target / _STAMP_FILE) == stamp:
        _link_the_rest(files, target)
        files.rig.write(target / "rig.json")
        return target
    scratch = target.with_name(f".{target.name}")
    shutil.rmtree(scratch, ignore_errors=True)
    unpack(files, scratch)
    write_text(scratch / _STAMP_FILE, stamp)
    if target.exists():
        set_aside_infos(out)  # Their labels are never shown over other pictures.
        replaced = target.with_name(f".{target.name}.replaced")
        shutil.rmtree(replaced, ignore_errors=True)
        shutil.rmtree(target.rename(replaced))
    return scratch.rename(target)


def _stamp(files: SourceFiles) -> str:
    """A digest of all that the unpacked files depend on."""
    rig = files.rig
    facts: list[object] = [*files.packed, rig.navigation.heading_offset, rig.navigation.variation]
    facts += [part and part.topic for part in (rig.camera, rig.radar, rig.navigation)]
    facts += [rig.navigation.imu_topic, rig.radar and (rig.radar.rotation, rig.radar.period)]
    for path in files.packed.values():
        for file in sorted(path.iterdir()) if path.is_dir() else [path]:
            facts.append((file.name, file.stat().st_size, file.stat().st_mtime_ns))
    return hashlib.sha256(repr(facts).encode()).hexdigest()


def _record(readings: Iterator[Reading], recorder: Recorder, files: SourceFiles) -> None:
    clock, looked = None, -np.inf
    poses: dict[float, np.ndarray] = {}
    for reading in readings:
        clock = clock or ShipClock(files.rig.navigation.variation, near=reading.time)
        if isinstance(reading, PoseRow):  # A fix and an attitude of one time make one row.
            time = round(reading.time, 6)
            poses[time] = np.fmin(poses.get(time, np.nan), reading[1:])
            continue
        if isinstance(reading, NmeaLine):
            reading = clock.add(reading)
        if not isinstance(reading, NmeaLine) or reading.time - looked > _CLOCK_SECONDS:
            looked = reading.time
            step = clock.update(reading.time)
            if step and not step.corrects_the_past:
                raise UserError(
                    f"{files.packed['navigation']}: its GNSS time jumps by {step.seconds:+.1f} s "
                    f"near the capture's time {reading.time:.0f}. Cut it in two there."
                )
            if step:
                recorder.add(step)
        recorder.add(reading._replace(time=reading.time + clock.offset))
    if poses:
        rows = np.array([(time, *values) for time, values in sorted(poses.items())])
        _check_heading(rows, files.packed["navigation"], files.rig)
        lines = [",".join(PoseRow._fields), *(",".join(map(repr, row)) for row in rows.tolist())]
        write_text(recorder.folder / "poses.csv", "\n".join(lines))
    elif "navigation" in files.packed:
        _check_log(recorder.folder / "nmea.log", files, clock)


def _check_log(log: Path, files: SourceFiles, clock: ShipClock | None) -> None:
    """A capture's NMEA is left out if it is of no use, unless the rig asked for it."""
    navigation, capture = files.rig.navigation, files.packed["navigation"]
    fault = f"{capture}: has no position. Name another navigation.source."
    if clock and len(clock.navigation.fix_times):
        try:
            read_nmea(log, navigation.variation, near=clock.navigation.fix_times[-1])
            return
        except UserError as error:
            fault = str(error).replace(str(log), str(capture))
    if navigation.source:
        raise UserError(fault)
    if log.exists():
        print(f"{fault} Its NMEA is not used.", file=sys.stderr)
        log.unlink()


def _check_heading(rows: np.ndarray, path: Path, rig: Rig) -> None:
    """Many an IMU counts its yaw from wherever it pointed when it was switched on."""
    fixes, headings = rows[np.isfinite(rows[:, 1])], rows[np.isfinite(rows[:, 3])]
    if rig.navigation.heading_offset is not None or len(fixes) < 2 or not len(headings):
        return
    times, courses = plausibility.courses(*fixes[:, :3].T)
    if len(times) < _LEAST_COURSES:
        return
    steered = np.interp(times, headings[:, 0], np.unwrap(headings[:, 3], period=360))
    misses = plausibility.wrap_degrees(courses - steered)
    if np.median(np.abs(misses)) > _MAX_CRAB_DEGREES:
        usual = np.angle(np.exp(1j * np.radians(misses)).mean(), deg=True)
        raise UserError(
            f"{path}: the ship's course is {usual:.0f} degrees from the IMU's heading, which may "
            "not be from true north. Give the degrees to add as navigation.heading_offset in "
            "rig.json, or 0 if the heading is right."
        )


def _link_the_rest(files: SourceFiles, target: Path) -> None:
    for old in target.iterdir():
        if old.is_symlink():
            old.unlink()
    links = {name: path for name, path in files.plain.values()}
    stems = list(_OTHER_FILES)
    for sensor, own in _FILES_OF.items():
        if sensor not in files.packed and sensor not in files.plain:
            stems += own
    for entry in files.folder.iterdir():
        # A video that the rig names may still have its times in the folder's table.
        is_video_table = "camera" not in files.packed and entry.name.lower() == "camera.csv"
        if entry.stem.lower() in stems or is_video_table:
            links[entry.name] = entry
    for name, path in links.items():
        (target / name).symlink_to(path.resolve())
