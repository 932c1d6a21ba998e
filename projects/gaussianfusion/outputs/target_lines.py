"""Targets as JSON Lines: one object for each frame."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, NotRequired

from pydantic import AfterValidator, ConfigDict, Field, FiniteFloat, TypeAdapter, with_config
from typing_extensions import TypedDict

from gaussianfusion.errors import UserError
from gaussianfusion.sensors.tables import MAX_SECONDS
from gaussianfusion.validation import Vector2, validate

_Metres = Annotated[float, Field(gt=-1e8, lt=1e8)]
_Degrees = Annotated[float, Field(ge=-360, le=360)]
_keep_extra = with_config(ConfigDict(extra="allow"))


def _check_covariance(rows: list[list[float]]) -> list[list[float]]:
    (a, b), (c, d) = rows
    if min(a, d) < 0 or max(b * b, c * c) > a * d * 1.001:
        raise ValueError("should be a covariance, in square metres")
    return rows


@_keep_extra
class _Target(TypedDict):
    north: NotRequired[_Metres | None]
    east: NotRequired[_Metres | None]
    covariance: NotRequired[
        Annotated[
            list[Vector2], Field(min_length=2, max_length=2), AfterValidator(_check_covariance)
        ]
        | None
    ]
    radar_time: NotRequired[FiniteFloat | None]
    echo_time: NotRequired[FiniteFloat | None]


@_keep_extra
class _OwnShip(TypedDict):
    north: _Metres
    east: _Metres
    heading: NotRequired[_Degrees | None]


@_keep_extra
class _Line(TypedDict):
    time: Annotated[float, Field(ge=0, lt=MAX_SECONDS)]
    targets: list[_Target]
    origin: NotRequired[tuple[Annotated[float, Field(ge=-90, le=90)], _Degrees] | None]
    own_ship: NotRequired[_OwnShip | None]
    antenna: NotRequired[tuple[_Metres, _Metres] | None]


_LINE = TypeAdapter(_Line)


def read_lines(path: Path) -> Iterator[tuple[Path, dict]]:
    """Each frame in turn, with its place in the file for messages."""
    with path.open("rb") as file:
        for number, text in enumerate(file, 1):
            place = Path(f"{path}, line {number}")
            if not text.strip():
                continue
            try:
                content = json.loads(text.decode("utf-8-sig"))
                format_line(content)  # Python reads NaN, which JSON does not have.
            except UnicodeDecodeError:
                raise UserError(f"{place}: the text is not UTF-8. Save it as UTF-8.") from None
            except ValueError as error:
                raise UserError(
                    f"{place}: not one JSON object with finite numbers ({error}). Correct or "
                    "delete the line."
                ) from None
            yield place, dict(validate(_LINE, content, place))


def format_line(line: dict) -> str:
    return json.dumps(line, allow_nan=False) + "\n"
