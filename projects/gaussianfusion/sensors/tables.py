"""Text tables as loggers, people and spreadsheets save them."""

import csv
import math
import re
import sys
from collections.abc import Hashable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from pydantic import AwareDatetime, TypeAdapter

from gaussianfusion.errors import UserError
from gaussianfusion.files import read_text
from gaussianfusion.sensors.headers import Column, count_known, read_header

MAX_SECONDS = 1e11
"""A greater Unix time is in milliseconds, or finer."""
_MAX_REPEATED_SHARE = 0.2  # of the rows; with more, the times have been rounded
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$")
_ISO_TIME = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d")
_ZONED_TIME = TypeAdapter(AwareDatetime)
_QUOTED = re.compile(r'"[^"]*"')
# A spreadsheet's error values start with the same mark as a comment, and are a damaged row.
_COMMENT_LINE = re.compile(r'\s*"?[#%](?!N/A|[A-Z/0]+[!?])')
# A file's name may have the mark too, as in "IMG #12.jpg".
_END_COMMENT = re.compile(r'\s#(?!N/A|[A-Z/0]+[!?]|\S*\.[A-Za-z]{3,4}\b)[^"]*$')
_NO_VALUE = frozenset({"", "nan", "na", "n/a", "#n/a", "null", "none"})
# The letter that makes an angle negative is in a column of this name, or else in the next one.
_HEMISPHERES = dict(
    latitude=("north_south", ("s", "south")),
    longitude=("east_west", ("w", "west")),
    variation=("", ("w", "west")),
)


class Row(NamedTuple):
    line: int
    cells: dict[str, str]  # by column; numbers are in seconds, metres, degrees and m/s


class _Layout(NamedTuple):
    required: list[str]
    ordered: list[str]  # those that a table without a header has, in its order
    names: list[str]

    @classmethod
    def parse(cls, text: str) -> _Layout:
        words = text.split()
        ordered = [word.strip("[]") for word in words if not word.startswith("{")]
        required = [word for word in words if word[0] not in "[{"]
        return cls(required, ordered, [word.strip("[]{}") for word in words])

    def __str__(self) -> str:
        return " ".join(name if name in self.required else f"[{name}]" for name in self.ordered)


class _Header(NamedTuple):
    columns: dict[str, Column]
    cells: list[str]
    separator: str


def _separator(text: str, usual: str = " ") -> str:
    if usual != " " and usual in text:
        return usual
    bare = _QUOTED.sub("", text)
    return next((mark for mark in "\t;,|" if mark in bare), " ")


def _split(text: str, separator: str, place: str) -> list[str]:
    if separator == " ":  # Neither a time's clock nor a header's unit is a cell of its own.
        text = re.sub(r"(?<=\d{4}-\d\d-\d\d) (?=\d\d:)", "T", text.strip())
        text = re.sub(r" +(?=[(\[])", "", text)
    try:
        cells = next(csv.reader([text], delimiter=separator, skipinitialspace=True))
    except csv.Error as error:
        raise UserError(f"{place}: {error}. Save it as plain text.") from None
    cells = [cell.strip() for cell in cells]
    if separator != "," and "," in text:  # A comma is then a decimal mark.
        cells = [c.replace(",", ".") if _NUMBER.match(c.replace(",", ".")) else c for c in cells]
    return cells


def _lines(path: Path) -> Iterator[tuple[int, str]]:
    # Numbers are ASCII, so a stray byte in a title or a unit need not cost the table.
    text = read_text(path, errors="replace")
    if "\0" in text.rstrip("\0"):
        raise UserError(f"{path}: the text is not UTF-8. Save it as UTF-8.")
    for number, line in enumerate(text.rstrip("\0").splitlines(), 1):
        if line.strip(' \t,;"'):
            yield number, line


def _is_value(cell: str) -> bool:
    return bool(_NUMBER.match(cell) or _ISO_TIME.match(cell))


def _starts_data(text: str, layout: _Layout, under_header: bool, place: str) -> bool:
    if _COMMENT_LINE.match(text):
        return False
    cells = [cell for cell in _split(_END_COMMENT.sub("", text), _separator(text), place) if cell]
    values = list(map(_is_value, cells))
    if under_header:
        return any(re.match(r"[-+.]?\d", cell) for cell in cells)
    # A first row with one damaged cell is no title.
    damaged = len(cells) >= max(len(layout.required), 3) and all(values[1:])
    return any(values[:1]) or damaged


def _find_header(
    path: Path, lines: list[tuple[int, str]], layout: _Layout
) -> tuple[_Header | None, int]:
    """The header above the data, if there is one, and the index of the first line of data."""
    header = None
    for start, (number, line) in enumerate(lines):
        place = f"{path}, line {number}"
        if _starts_data(line, layout, header is not None, place):
            if header is None:
                _refuse_unknown_header(path, lines[:start], line)
            return header, start
        comment, text = bool(_COMMENT_LINE.match(line)), line.lstrip("#% ")
        separator = _separator(text)
        cells = _split(text, separator, place)
        if separator == "\t" and cells[0]:  # Tabs may also line columns up.
            cells = [cell for cell in cells if cell]
        known = count_known(cells, layout.names)
        # Between spaces, a title's words may well include some of ours.
        if known >= min(2, len(layout.required)) and (separator != " " or 2 * known > len(cells)):
            header = _Header(read_header(cells, layout.names, place), cells, separator)
        elif header and not comment and len(cells) == len(header.cells):  # a row of units
            cells = [f"{name} {unit}" for name, unit in zip(header.cells, cells)]
            header = header._replace(columns=read_header(cells, layout.names, place))
    if header is None and lines and not all(_COMMENT_LINE.match(line) for _, line in lines):
        raise UserError(
            f"{path}: has no header that names `{layout}`, and no row that starts with a number "
            "or an ISO time. Add that header."
        )
    return header, len(lines)


def _refuse_unknown_header(path: Path, above: list[tuple[int, str]], first_row: str) -> None:
    """Taken by position, a course or a speed under such a header would pass for a heading."""
    separator = _separator(first_row)
    width = len(list(filter(None, _split(first_row, separator, str(path)))))
    for number, line in above:
        cells = list(filter(None, _split(line.lstrip("#% "), separator, str(path))))
        prose = separator == " " and (len(cells) != width or _COMMENT_LINE.match(line))
        if len(cells) >= max(width, 2) and not prose:
            raise UserError(
                f"{path}, line {number}: the header {line.strip()!r:.80} is not understood. Give "
                "the columns the names in docs/own-rig.md. If this line is a title, delete it."
            )


def _standard(cells: list[str], columns: dict[str, Column], place: str) -> dict[str, str]:
    """A row's cells by name, in the standard units."""
    named = {}
    for name, (index, scale, _) in columns.items():
        cell = cells[index] if index < len(cells) else ""
        named[name] = repr(float(cell) * scale) if scale != 1 and _NUMBER.match(cell) else cell
    for name, (hemisphere, negative) in _HEMISPHERES.items():
        if name in columns and _NUMBER.match(named[name]):
            following = "".join(cells[columns[name].position + 1 :][:1])
            if named.get(hemisphere, following).lower() in negative:
                named[name] = "-" + named[name].lstrip("+-")
    time = named.get("time", "")
    if ":" in time:
        text = time if _ISO_TIME.match(time) else f"{named.get('date', '')}T{time}"
        text = re.sub(r" ?(UTC|GMT)$", "Z", text)
        text = re.sub(r"(?<=:\d\d)([.,]\d+)?[-+]\d\d$", r"\g<0>:00", text)
        if columns["time"].utc and re.search(r"\d:\d\d([.,]\d+)?$", text[11:]) and "+" not in text:
            text += "Z" if "-" not in text[11:] else ""
        try:
            named["time"] = repr(_ZONED_TIME.validate_python(text).timestamp())
        except ValueError:
            raise UserError(
                f"{place}: the time {time!r:.40} needs an ISO date and a zone, as in "
                "2026-05-03T09:30:00.2Z. If only the zone is missing and it is UTC, name the "
                "column `time_utc`."
            ) from None
    return named


def read_rows(path: Path, columns: str) -> list[Row]:
    """The data rows of a table. Blank lines, comments and titles are skipped.

    Args:
        columns: Names, separated by spaces. A name in square brackets is optional. So is one in
            curly brackets, which only a header can place. Without a header the others are taken
            in this order.
    """
    layout = _Layout.parse(columns + " {date}" * ("time" in columns))
    lines = list(_lines(path))
    header, start = _find_header(path, lines, layout)
    positions = {name: Column(index) for index, name in enumerate(layout.ordered)}
    found = header.columns if header else positions
    if absent := [name for name in layout.required if name not in found]:
        raise UserError(f"{path}: the header has no `{absent[0]}`. Name the columns `{layout}`.")
    width = len(header.cells) if header else len(layout.ordered)
    needed = 1 + max(found[name].position for name in layout.required)
    rows: list[Row] = []
    for number, line in lines[start:]:
        if _COMMENT_LINE.match(line):
            continue
        place, text = f"{path}, line {number}", _END_COMMENT.sub("", line)
        separator = _separator(text, header.separator if header else " ")
        cells = _split(text, separator, place)
        if header and cells == header.cells:  # A logger that starts again writes it again.
            continue
        while len(cells) > needed and not cells[-1]:
            cells.pop()
        # Two tabs are an empty cell only if the header has room for one.
        if separator == "\t" and (not header or len(cells) > width):
            cells = [cell for cell in cells if cell]
        # Between spaces a missing cell leaves no trace, and the next column would take its place.
        shifted = header and width > len(found) and len(cells) < width and separator == " "
        if len(cells) < needed and len(rows) > 1 and number == lines[-1][0] and "time" in found:
            print(f"{place}: the last row is cut short, and is skipped", file=sys.stderr)
        elif len(cells) < needed or len(cells) > width or shifted:
            raise UserError(
                f"{place}: {len(cells)} fields, but a row is `{layout}`. Correct or delete the "
                "line; if the file is cut short, copy it again."
            )
        else:
            rows.append(Row(number, _standard(cells, found, place)))
    return rows


def to_numbers(path: Path, rows: Sequence[Row], name: str, blanks: bool = False) -> np.ndarray:
    """A column as float64 (rows,). With `blanks`, a cell without a value is NaN and no mistake."""
    values = np.full(len(rows), math.nan)
    for index, row in enumerate(rows):
        cell = row.cells.get(name, "")
        if _NUMBER.match(cell) and math.isfinite(float(cell)):
            values[index] = float(cell)
        elif not blanks or cell.lower() not in _NO_VALUE:
            raise UserError(
                f"{path}, line {row.line}: a number is missing or unreadable: the {name} is "
                f"{cell!r:.40}. Correct or delete the line."
            )
    return values


def read_numbers(path: Path, columns: str) -> np.ndarray:
    """A table whose columns are all required, as finite float64 (rows, columns)."""
    rows = read_rows(path, columns)
    return np.column_stack([to_numbers(path, rows, name) for name in columns.split()])


def time_order(path: Path, times: np.ndarray, contents: Sequence[Hashable]) -> np.ndarray:
    """The indices that sort a table by time. A row that repeats another's content is left out."""
    if not len(times):
        raise UserError(f"{path}: no rows that start with a time in seconds. Copy it again.")
    if np.abs(times).max() > MAX_SECONDS:
        raise UserError(
            f"{path}: {times.max():.0f} is not in seconds. Divide the times down, or name the "
            "column after its unit, as in `time_ms`."
        )
    distinct = np.fromiter({key: i for i, key in enumerate(zip(times, contents))}.values(), int)
    order = distinct[np.argsort(times[distinct], kind="stable")]
    repeats = np.count_nonzero(np.diff(times[order]) == 0)
    if repeats > max(1, _MAX_REPEATED_SHARE * len(order)):
        raise UserError(
            f"{path}: {repeats} of {len(order)} rows repeat another row's time, so the times have "
            "been rounded, as spreadsheets do. Save the table again with the fractions of seconds."
        )
    return order
