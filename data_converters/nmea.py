"""Position and heading from an NMEA 0183 log."""

from datetime import datetime, timezone
from pathlib import Path

import numpy as np
import pynmea2
from scipy.spatial.transform import Rotation

from gaussianfusion.converters.recording import Navigation, make_navigation
from gaussianfusion.errors import UserError
from gaussianfusion.geometry.trajectory import MAX_GAP
from gaussianfusion.io.files import read_bytes

_DAY = 86400
_PREFERRED = "HDT", "HDG", "VHW"
_Headings = dict[tuple[str, str], list[tuple[int, float, float]]]
"""By type and talker: each heading's line, its degrees, and the time of the fix before it."""


def _true_heading(sentence: pynmea2.NMEASentence) -> float | None:
    """Degrees. Course over ground is not heading: in a current the two differ by tens of them."""
    kind, fields = sentence.sentence_type, sentence.data
    if kind in ("HDT", "VHW") and fields[0]:
        return float(fields[0])
    if kind == "HDG" and fields[0] and fields[3]:  # magnetic, with deviation and variation
        corrections = [float(fields[i] or 0) * (-1 if fields[i + 1] == "W" else 1) for i in (1, 3)]
        return float(fields[0]) + sum(corrections)
    return None


def _fix_time(sentence: pynmea2.NMEASentence, previous: float | None) -> float | None:
    """Unix seconds of a valid fix. GGA has no date, and takes the one nearest the previous fix."""
    kind = sentence.sentence_type
    if kind not in ("RMC", "GGA") or not sentence.is_valid or not sentence.lat:
        return None
    if kind == "RMC":
        return datetime.combine(sentence.datestamp, sentence.timestamp, timezone.utc).timestamp()
    if previous is None:
        return None
    clock = datetime.combine(datetime(1970, 1, 1), sentence.timestamp, timezone.utc).timestamp()
    return clock + _DAY * round((previous - clock) / _DAY)


def _one_compass(headings: _Headings) -> tuple[str, str]:
    """Two disagree a little, and mixing them would make the ship shiver."""
    covered = {key: len({row[2] // MAX_GAP for row in rows}) for key, rows in headings.items()}
    steady = [key for key in covered if covered[key] >= 0.9 * max(covered.values())]
    return min(steady, key=lambda key: (_PREFERRED.index(key[0]), -covered[key]))


def read_nmea(path: Path) -> tuple[Navigation | None, list[str]]:
    """Navigation, or None if the log has no true heading, and notes for the user."""
    fixes: dict[float, tuple[int, float, float]] = {}
    headings: _Headings = {}
    damaged, time = 0, None
    # Serial lines garble bytes, and a garbled sentence fails its checksum.
    for number, line in enumerate(read_bytes(path).decode("latin-1").splitlines()):
        if "$" not in line:
            continue
        try:
            sentence = pynmea2.parse(line[line.index("$") :].strip(' \t",;'), check=True)
            if not isinstance(sentence, pynmea2.TalkerSentence):
                continue
            if (fixed := _fix_time(sentence, time)) is not None:
                time = fixed
                fixes.setdefault(time, (number, sentence.latitude, sentence.longitude))
            if (degrees := _true_heading(sentence)) is not None:
                source = sentence.sentence_type, sentence.talker
                headings.setdefault(source, []).append((number, degrees, time or 0))
        except pynmea2.SentenceTypeError:
            continue
        except (ValueError, TypeError, IndexError):
            damaged += 1
    if len(fixes) < 2:
        raise UserError(f"{path}: fewer than two valid RMC fixes. Log RMC, or remove the file.")
    notes = [f"{damaged} damaged sentences in {path.name} are skipped"] if damaged else []
    if not headings:
        unused = "(HDT, HDG with variation, or VHW), so there are no poses and no de-skew"
        return None, [*notes, f"{path.name} has no true heading {unused}"]

    lines, latitude, longitude = np.array(list(fixes.values())).T
    fix_times = np.array(list(fixes))
    heading_lines, degrees, _ = np.array(headings[_one_compass(headings)]).T
    # A heading has no time of its own, so it is placed between the fixes on either side of it.
    times = np.interp(heading_lines, lines, fix_times)
    order = np.argsort(fix_times)
    fix_times, latitude, longitude = fix_times[order], latitude[order], longitude[order]
    after = np.searchsorted(fix_times, times).clip(1, len(fix_times) - 1)
    timed = (heading_lines > lines[0]) & (heading_lines < lines[-1])
    timed &= fix_times[after] - fix_times[after - 1] <= MAX_GAP
    times, degrees = times[timed], degrees[timed]
    if len(times) < 2:
        raise UserError(f"{path}: no headings between fixes. Log both to one file, as they come.")
    longitude = np.unwrap(longitude, period=360)
    places = [np.interp(times, fix_times, values) for values in (latitude, longitude)]
    rotations = Rotation.from_euler("z", degrees[:, None], degrees=True)
    return make_navigation(
        path, times, np.column_stack([*places, 0 * times]), rotations, False
    ), notes
