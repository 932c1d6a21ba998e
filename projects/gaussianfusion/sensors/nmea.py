"""NMEA 0183 text to what it says about position, date, heading and attitude.

Course over ground is never a heading: in a current the two differ by tens of degrees.
"""

import math
import re
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from typing import NamedTuple

from pynmea2 import NMEASentence

# A logger may put its own columns on either side, and may run several sentences together.
_SENTENCE = re.compile(r'\$([A-Z][A-Z0-9]{3,4}),([^$!*\\\t;"\r\n]*)(?:\*([0-9A-Fa-f]{0,2}))?')
# `VDO` is the own ship, and is left out.
_AIS_SENTENCE = re.compile(r"!([A-Z]{2}VDM,[0-w,]{1,100})\*([0-9A-Fa-f]{2})")
_CLOCK = re.compile(r"([01]\d|2[0-3])([0-5]\d)([0-6]\d(\.\d*)?)$")
_TAG_TIME = re.compile(r"\\(?:[^\\*]*,)?c:(\d{10})(\d{3})?[,*]")  # in seconds or milliseconds
NOT_TEXT = bytes(set(range(256)) - {*range(32, 127), *b"\t\r\n"})
"""Serial lines garble bytes, and NMEA is printable ASCII."""
USUAL_BAUD = 4800
KNOT = 1852 / 3600  # m/s
_MAX_FIELDS = 16
# Not valid, dead reckoning and typed in by hand.
_UNUSABLE_MODES, _UNUSABLE_QUALITIES = set("NEM"), set("067")
_XDR_NAMES = dict(ptch="pitch", pitch="pitch", trim="pitch", roll="roll", heel="roll")


class Report(NamedTuple):
    """What one sentence says. Angles are degrees, and NaN is unknown."""

    clock: float = math.nan  # seconds since midnight, UTC
    midnight: float = math.nan  # of the date, in Unix seconds
    latitude: float = math.nan
    longitude: float = math.nan
    decimals: int = 0  # of the latitude's minutes, which tells receivers with one talker apart
    speed: float = math.nan  # over ground, m/s
    heading: float = math.nan  # true
    magnetic_heading: float = math.nan  # with any deviation corrected
    variation: float = math.nan  # east
    pitch: float = math.nan  # bow up
    roll: float = math.nan  # to starboard


def _number(text: str) -> float:
    # Some instruments write -1.3 as "-1.-3".
    value = float(text.replace(".-", ".")) if text else math.nan
    if math.isinf(value):
        raise ValueError(text)
    return value


def _easterly(value: str, side: str) -> float:
    return -_number(value) if side == "W" else _number(value)


def _clock(text: str) -> float:
    if not text:
        return math.nan
    if not (match := _CLOCK.match(text)):
        raise ValueError(text)
    return 3600 * int(match[1]) + 60 * int(match[2]) + float(match[3])


def _midnight(day: str, month: str, year: str) -> float:
    if not day.strip("0"):
        return math.nan
    # GPS time starts in 1980.
    full_year = int(year) if len(year) == 4 else 1980 + (int(year) - 80) % 100
    return datetime(full_year, int(month), int(day), tzinfo=UTC).timestamp()


def _degrees(text: str, side: str, sides: str, limit: float) -> float:
    degrees, minutes = divmod(float(text), 100)
    if not (0 <= degrees + minutes / 60 <= limit and minutes < 60 and side in tuple(sides)):
        raise ValueError(text)
    return (degrees + minutes / 60) * (1 if side == sides[0] else -1)


def _fix(clock: str, place: list[str], usable: bool) -> Report:
    if not usable or not place[0]:
        return Report()
    return Report(
        clock=_clock(clock),
        latitude=_degrees(place[0], place[1], "NS", 90),
        longitude=_degrees(place[2], place[3], "EW", 180),
        decimals=len(place[0].partition(".")[2]),
    )


def _rmc(f: list[str]) -> Report:
    # The last field of NMEA 4.1 is V on most good fixes, and only says that there is no RAIM.
    if f[1] != "A" or f[11] in _UNUSABLE_MODES:
        return Report()
    return _fix(f[0], f[2:6], True)._replace(
        midnight=_midnight(f[8][:2], f[8][2:4], f[8][4:]),
        speed=_number(f[6]) * KNOT,
        variation=_easterly(f[9], f[10]),
    )


def _hdg(f: list[str]) -> Report:
    deviation = _easterly(f[1] or "0", f[2])
    return Report(magnetic_heading=_number(f[0]) + deviation, variation=_easterly(f[3], f[4]))


def _hdt(f: list[str]) -> Report:
    return Report(magnetic_heading=_number(f[0])) if f[1] == "M" else Report(heading=_number(f[0]))


def _vtg(f: list[str]) -> Report:
    """The two courses differ by the variation."""
    if (f[1], f[3]) != ("T", "M") or f[0] == f[2]:
        return Report()
    return Report(variation=(_number(f[0]) - _number(f[2]) + 180) % 360 - 180)


def _attitude(heading: str, pitch: str, roll: str, clock: str = "") -> Report:
    return Report(_clock(clock), heading=_number(heading), pitch=_number(pitch), roll=_number(roll))


def _xdr(f: list[str]) -> Report:
    """Groups of kind, value, unit and name. Some instruments slip in a field, so names lead."""
    angles = {
        _XDR_NAMES[name.lower()]: _number(value)
        for value, unit, name in zip(f, f[1:], f[2:])
        if unit == "D" and name.lower() in _XDR_NAMES
    }
    return Report(pitch=angles.get("pitch", math.nan), roll=angles.get("roll", math.nan))


def _pashr(f: list[str]) -> Report:
    if f[0] == "HPR":
        return _attitude(f[2], f[3], f[4], f[1])
    return _attitude(f[1], f[4], f[3], f[0]) if f[2] == "T" else Report()


_READERS: dict[str, Callable[[list[str]], Report]] = dict(
    RMC=_rmc,
    GGA=lambda f: _fix(f[0], f[1:5], bool(f[5]) and f[5] not in _UNUSABLE_QUALITIES),
    GLL=lambda f: _fix(f[4], f[0:4], f[5] == "A" and f[6] not in _UNUSABLE_MODES),
    GNS=lambda f: _fix(f[0], f[1:5], bool(set(f[5]) - _UNUSABLE_MODES)),
    ZDA=lambda f: Report(_clock(f[0]), _midnight(*f[1:4])),
    HDT=_hdt,
    THS=lambda f: Report(heading=_number(f[0])) if f[1] in ("A", "E") else Report(),
    HDG=_hdg,
    HDM=lambda f: Report(magnetic_heading=_number(f[0])),
    VHW=lambda f: Report(heading=_number(f[0]), magnetic_heading=_number(f[2])),
    HPR=lambda f: _attitude(f[1], f[2], f[3], f[0]) if f[4] != "0" else Report(),
    HVD=lambda f: Report(variation=_easterly(f[0], f[1])),
    RMA=lambda f: Report(variation=_easterly(f[9], f[10])),
    VTG=_vtg,
    XDR=_xdr,
    PASHR=_pashr,
    PRDID=lambda f: _attitude(f[2], f[0], f[1]),
    PFEC=lambda f: _attitude(f[1], f[2], f[3]) if f[0] == "GPatt" else Report(),
    PSAT=lambda f: _attitude(f[2], f[3], f[4], f[1]) if f[0] == "HPR" else Report(),
    PSXN=lambda f: _attitude(f[3], f[2], f[1]) if f[0] == "23" else Report(),
)


def sentence_kind(address: str) -> str:
    """`HDT` of `HEHDT`. A maker's own sentence has no talker."""
    return address if address.startswith("P") else address[2:]


def with_tag_time(line: str, time: float) -> str:
    """With a tag block of NMEA 4 that says at which Unix time the line came."""
    tag = f"c:{1000 * time:013.0f}"
    return f"\\{tag}*{NMEASentence.checksum(tag):02X}\\{line}"


def tag_time(line: str) -> float:
    """Unix seconds, or NaN."""
    match = _TAG_TIME.search(line)
    return float(f"{match[1]}.{match[2] or 0}") if match else math.nan


def ais_sentences(line: str) -> list[str]:
    """Those of other vessels that a line has, if their checksum is right."""
    return [
        match[0]
        for match in _AIS_SENTENCE.finditer(line)
        if int(match[2], 16) == NMEASentence.checksum(match[1])
    ]


class SentenceReader:
    """Finds the navigation sentences in lines of text, and counts the damaged ones."""

    def __init__(self) -> None:
        self.damaged = 0
        self._with_checksum: set[str] = set()

    def __call__(self, line: str) -> Iterator[tuple[str, Report]]:
        """Each sentence's address, such as `GPRMC`, and what it says."""
        for match in _SENTENCE.finditer(line):
            address, body, checksum = match.groups()
            if sentence_kind(address) not in _READERS:
                continue
            try:
                self._verify(address, body, checksum)
                fields = [field.strip() for field in body.split(",")] + [""] * _MAX_FIELDS
                report = _READERS[sentence_kind(address)](fields)
            except ValueError, OverflowError:
                self.damaged += 1
            else:
                yield address, report

    def _verify(self, address: str, body: str, checksum: str | None) -> None:
        if checksum is None:
            # Old instruments never send one. From any other, the sentence was cut short.
            if address in self._with_checksum or "," not in body:
                raise ValueError("no checksum")
        elif int(checksum, 16) == NMEASentence.checksum(f"{address},{body}"):
            self._with_checksum.add(address)
        else:
            raise ValueError("wrong checksum")
