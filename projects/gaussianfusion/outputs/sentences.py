"""Single NMEA 0183 sentences about a line of tracks, each with its line end."""

import math
import re
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

import numpy as np
import pynmea2

from gaussianfusion.geometry.geodesy import Origin, to_globe, to_world, true_bearing
from gaussianfusion.sensors.nmea import KNOT

_MILE = 1852.0  # metres
_STATUS = dict(acquiring="Q", tracking="T", lost="L")
Line = Mapping[str, Any]


def utc(time: float) -> datetime:
    return datetime.fromtimestamp(round(time, 2), UTC)


def _clock(time: float) -> str:
    moment = utc(time)
    return f"{moment:%H%M%S}.{moment.microsecond // 10000:02d}"


def _degrees(value: float, decimals: int) -> str:
    return f"{round(value, decimals) % 360:.{decimals}f}"


def _minutes(value: float, digits: int, hemispheres: str) -> tuple[str, str]:
    degrees, minutes = divmod(round(abs(value) * 60, 5), 60)
    return f"{degrees:0{digits}.0f}{minutes:08.5f}", hemispheres[value < 0]


def _position(place: np.ndarray, origin: Origin) -> Origin:
    return to_globe(place[0], place[1], origin)


def _antenna(line: Line) -> np.ndarray:
    """North and east (2,) of the point that the plotter knows as the ship's position."""
    own = line["own_ship"]
    return np.array(line.get("antenna") or (own["north"], own["east"]), float)


def _has_true_bearing(line: Line, track: Line) -> bool:
    own = line.get("own_ship")
    if not own or track.get("north") is None:
        return False
    return own.get("heading") is not None or track.get("relative_bearing") is None


def can_be_sent(line: Line, track: Line) -> bool:
    return _has_true_bearing(line, track) or track.get("relative_bearing") is not None


def _where(line: Line, track: Line, own_velocity: np.ndarray | None, delay: float) -> tuple:
    """The fields from the distance to the course's reference, `delay` seconds after the line."""
    if not _has_true_bearing(line, track):
        return _miles(track["range"]), _degrees(track["relative_bearing"], 2), "R", "", "", "T"
    origin, speed, course = line["origin"], track["speed"], math.radians(track["course"])
    place = np.array([track["north"], track["east"]])
    place = place + delay * speed * np.array([math.cos(course), math.sin(course)])
    antenna = _antenna(line) + (0 if own_velocity is None else delay * own_velocity)
    # From positions on the globe: far from the origin its north is no longer the ship's.
    north, east = to_world(*_position(place, origin), _position(antenna, origin))
    true_course = true_bearing(track["course"], place[0], place[1], origin) if speed else 0
    return (
        _miles(math.hypot(north, east)),
        _degrees(math.degrees(math.atan2(east, north)), 2),
        "T",
        f"{min(speed / KNOT, 199):.1f}",
        _degrees(true_course, 1),
        "T",
    )


def _miles(metres: float) -> str:
    return f"{np.clip(metres / _MILE, 0.001, 99):.3f}"  # Plotters read 0 as a lost target.


def target_sentence(
    number: int, line: Line, track: Line, own_velocity: np.ndarray | None, time: float
) -> str:
    """`TTM`, as the track lies from the navigation antenna at `time`."""
    delay = time - line["time"] if track["status"] != "lost" else 0.0
    approach = "", ""
    if track.get("cpa") is not None:
        minutes = np.clip((track["tcpa"] - delay) / 60, -99, 99)
        approach = f"{min(track['cpa'] / _MILE, 99):.2f}", f"{minutes:.1f}"
    name = re.sub(r"[^A-Za-z0-9]", "", str(track.get("name") or track.get("class_name", "")))[:8]
    fields = f"{number:02d}", *_where(line, track, own_velocity, delay), *approach, "N", name
    fields += _STATUS[track["status"]], "", _clock(time), "A"
    return pynmea2.TTM("RA", "TTM", fields).render(newline=True)


def own_ship_sentences(line: Line, velocity: np.ndarray | None) -> list[str]:
    """`RMC` and `HDT`, as far as the position and the heading are known."""
    if not line.get("own_ship"):
        return []
    antenna, way = _antenna(line), ("", "")
    latitude, longitude = _position(antenna, line["origin"])
    if velocity is not None:
        degrees = math.degrees(math.atan2(velocity[1], velocity[0]))
        course = true_bearing(degrees, antenna[0], antenna[1], line["origin"])
        way = f"{math.hypot(*velocity) / KNOT:.1f}", _degrees(course, 1)
    place = *_minutes(latitude, 2, "NS"), *_minutes(longitude, 3, "EW")
    fields = _clock(line["time"]), "A", *place, *way, f"{utc(line['time']):%d%m%y}", "", "", "A"
    sentences = [pynmea2.RMC("GP", "RMC", fields)]
    if (heading := line["own_ship"].get("heading")) is not None:
        sentences.append(pynmea2.HDT("HE", "HDT", (_degrees(heading, 2), "T")))
    return [sentence.render(newline=True) for sentence in sentences]


def alarm_sentence(number: int, kind: str, standing: bool, time: float) -> str:
    """`ALR`, which is never marked as acknowledged."""
    text = re.sub(r"[^A-Za-z0-9]", " ", kind).upper()[:40]
    fields = _clock(time), f"{number:03d}", "A" if standing else "V", "V", text
    return pynmea2.TalkerSentence("RA", "ALR", fields).render(newline=True)
