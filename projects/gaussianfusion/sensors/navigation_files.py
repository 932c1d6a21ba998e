"""A whole `Navigation` from an NMEA log or from a table of poses."""

from pathlib import Path

import numpy as np
from tqdm import tqdm

from gaussianfusion.errors import UserError
from gaussianfusion.files import read_bytes
from gaussianfusion.geometry.geodesy import steps_between
from gaussianfusion.sensors import plausibility
from gaussianfusion.sensors.navigation import Navigation
from gaussianfusion.sensors.nmea import NOT_TEXT
from gaussianfusion.sensors.tables import read_rows, time_order, to_numbers

_POSE_COLUMNS = (
    "time latitude longitude [heading] [pitch] [roll] "
    "{magnetic_heading} {variation} {north_south} {east_west}"
)
_MIN_RADIAN_MISS = 10.0  # degrees between heading and course, from which radians are suspected
_VARIATION_REMEDY = "Give it in degrees east as navigation.variation in rig.json."


def read_nmea(
    path: Path, variation: float | None = None, near: float | None = None
) -> tuple[Navigation, list[str]]:
    """The navigation, which has no poses if the log has no heading, and notes for the user."""
    navigation = Navigation(None, variation, near)
    lines = read_bytes(path).translate(None, NOT_TEXT).splitlines()
    for line in tqdm(lines, path.name, unit="line", delay=1):
        navigation.add_sentence(line)
    damaged = navigation.bus.reader.damaged
    notes = [f"{damaged} damaged sentences in {path.name} are skipped"] if damaged else []
    if len(navigation.fix_times) < 2:
        cause = f", and {damaged} sentences with a wrong checksum or field" if damaged else ""
        raise UserError(
            f"{path}: fewer than two valid fixes{cause}. Log RMC, GGA, GLL or GNS, or remove the "
            "file."
        )
    if not navigation.bus.has("heading"):
        return navigation, [
            *notes,
            f"{path.name} has no heading, so there are no poses and no de-skew",
        ]
    if navigation.measured_until < navigation.fix_times[0]:
        if navigation.bus.lacks_variation:
            raise UserError(f"{path}: has a magnetic heading but no variation. {_VARIATION_REMEDY}")
        raise UserError(
            f"{path}: no usable heading. It is stuck while the ship turns, or none comes between "
            "the fixes. Log a working compass and the fixes to one file, as they come."
        )
    notes.append(f"following the receiver {navigation.receiver} and {navigation.compass}")
    return navigation, notes


def read_poses(path: Path, variation: float | None = None) -> Navigation:
    rows = read_rows(path, _POSE_COLUMNS)
    times = to_numbers(path, rows, "time")
    order = time_order(path, times, [tuple(row.cells.values()) for row in rows])
    rows, times = [rows[index] for index in order], times[order]

    def column(name: str) -> np.ndarray:
        return to_numbers(path, rows, name, blanks=True)

    heading, pitch, roll = column("heading"), column("pitch"), column("roll")
    if np.isnan(heading).all():
        magnetic = column("magnetic_heading")
        if np.isnan(magnetic).all():
            raise UserError(
                f"{path}: has no `heading`. Add the true heading in degrees, which is not the "
                "course over ground, or remove the file."
            )
        heading = magnetic + (column("variation") if variation is None else variation)
        if np.isnan(heading).all():
            raise UserError(f"{path}: has a magnetic heading but no variation. {_VARIATION_REMEDY}")
    if np.isnan(pitch).all() != np.isnan(roll).all():
        raise UserError(f"{path}: has only one of pitch and roll. Give both, or neither.")
    poses = [times, column("latitude"), column("longitude"), heading, pitch, roll]
    return from_table(path, np.column_stack(poses))


def from_table(path: Path, poses: np.ndarray) -> Navigation:
    """From rows (n, 6 or 7) of `Navigation.add_pose`'s arguments, in order of time."""
    _check_units(path, poses)
    navigation = Navigation(None)
    for row in poses.tolist():
        navigation.add_pose(*row)
    if len(navigation.fix_times) < 2:
        raise UserError(f"{path}: fewer than two possible positions. Copy it again, or remove it.")
    if navigation.measured_until < navigation.fix_times[0]:
        raise UserError(
            f"{path}: no usable heading. It is stuck while the ship turns, or is not from 0 to "
            "360 degrees. Give a working compass's, or remove the file."
        )
    return navigation


def _check_units(path: Path, poses: np.ndarray) -> None:
    poses = poses[np.isfinite(poses[:, :3]).all(1) & poses[:, 1:3].any(1)]
    poses = poses[np.unique(poses[:, 0], return_index=True)[1]]
    on_globe = (np.abs(poses[:, 1]) <= 90) & (np.abs(poses[:, 2]) <= 360)
    if 2 * on_globe.sum() < len(poses):
        raise UserError(f"{path}: the positions are off the globe. Give decimal degrees.")
    times, latitude, longitude, heading = poses[on_globe, :4].T
    if len(times) < 2:
        return
    speed = np.median(np.hypot(*steps_between(latitude, longitude).T) / np.diff(times))
    if speed > plausibility.MAX_SPEED:
        raise UserError(f"{path}: the ship would do {speed:.0f} m/s. Check the file's units.")
    course_times, course = plausibility.courses(times, latitude, longitude)
    small = np.abs(heading) <= 2 * np.pi + 1e-3
    if not len(course) or not small.any() or not (small | np.isnan(heading)).all():
        return
    nearest = np.searchsorted(times[small], course_times).clip(max=small.sum() - 1)
    as_degrees, as_radians = (
        np.median(np.abs(plausibility.wrap_degrees(reading - course)))
        for reading in (heading[small][nearest], np.degrees(heading[small][nearest]))
    )
    if as_degrees > _MIN_RADIAN_MISS and as_radians < as_degrees / 2:
        raise UserError(
            f"{path}: the heading follows the ship's course only if it is in radians. Give "
            "degrees, or name the column `heading_rad`."
        )
