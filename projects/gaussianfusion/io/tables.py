"""Text tables as loggers, people and spreadsheets save them."""

import csv
import math
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from gaussianfusion.errors import UserError
from gaussianfusion.io.files import read_text

Rows = list[tuple[int, list[str]]]
MAX_SECONDS = 1e11
"""A greater Unix time is in milliseconds, or finer."""
_SHORT_NAMES = dict(
    t="time", timestamp="time", lat="latitude", lon="longitude", hdg="heading", filename="file"
)
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$")
_UNIT = re.compile(r"[\s(\[].*|_(deg|rad|radians|m|mm|km|nm|nmi|miles|s|sec|ms)$")
_OTHER_UNIT = re.compile(r"[\s(\[_](rad|radians|mm|km|nm|nmi|miles|ms)\b")
# A spreadsheet's error values start with the same mark, and are a damaged row.
_COMMENT = re.compile(r"(^|\s)#(?!N/A|[A-Z/0]+[!?]).*")


def _fields(line: str, separator: str, header_width: int) -> list[str]:
    fields = [field.strip() for field in next(csv.reader([line], delimiter=separator))]
    if separator in "\t;":  # A comma is then a decimal mark.
        fields = [f.replace(",", ".") if _NUMBER.match(f.replace(",", ".")) else f for f in fields]
    while fields and not fields[-1]:
        fields.pop()
    # Tabs and spaces also line columns up. Two tabs are an empty cell only if the header has room.
    if separator == " " or (separator == "\t" and len(fields) > header_width):
        return [field for field in fields if field]
    return fields


def _column_name(text: str) -> str:
    name = _UNIT.sub("", text.lower())
    return _SHORT_NAMES.get(name, name)


def _named_order(place: str, fields: list[str], columns: str) -> list[int | None] | None:
    """Where each column is, if these fields are a header that names them."""
    given = list(map(_column_name, fields))
    names = [name if name.startswith("[") else _column_name(name) for name in columns.split()]
    for name, field in zip(given, fields):
        if _OTHER_UNIT.search(field.lower()) and {name, f"[{name}]"} & set(names):
            raise UserError(f"{place}: `{field}` is in another unit. Use degrees, metres, seconds.")
    absent = [name for name in names if not name.startswith("[") and name not in given]
    if not absent:
        return [given.index(n.strip("[]")) if n.strip("[]") in given else None for n in names]
    # Taken by position, a course or a speed under such a header would pass for a heading.
    if len(set(names) & set(given)) > 1:
        raise UserError(f"{place}: the header has no `{absent[0]}`. Name the columns `{columns}`.")
    return None


def read_rows(path: Path, columns: str) -> Rows:
    """The data rows of a table with their line numbers.

    `columns` names the fields that a row has, separated by spaces; those in brackets are optional.
    Blank lines, `#` comments and a title are skipped. Under a header with these names the
    columns are taken by name, and otherwise by position.
    """
    names = columns.split()
    needed = sum(not name.startswith("[") for name in names)
    rows: Rows = []
    order, width = None, len(names)
    for number, line in enumerate(read_text(path).splitlines(), 1):
        text = _COMMENT.sub("", line)
        separator = next((mark for mark in "\t;," if mark in text), " ")
        try:
            fields = _fields(text, separator, width if order else 0)
        except csv.Error as error:
            raise UserError(f"{path}, line {number}: {error}. Save it as plain text.") from None
        if not fields:
            continue
        numbers = [bool(_NUMBER.match(field)) for field in fields]
        # A first row with one damaged cell is no title.
        damaged = len(fields) >= max(needed, 3) and all(numbers[1:])
        if not rows and order is None and not numbers[0] and not damaged:
            if order := _named_order(f"{path}, line {number}", fields, columns):
                width = len(fields)
            continue
        count = len(fields)
        if order:
            fields = ["" if index is None or index >= count else fields[index] for index in order]
            while fields and not fields[-1]:
                fields.pop()
        # Between spaces a missing cell leaves no trace, and the next column would take its place.
        spare = order and width > len(order) - order.count(None)
        shifted = spare and count < width and separator == " "
        if len(fields) < needed or count > width or shifted:
            raise UserError(
                f"{path}, line {number}: {count} fields, but a row is `{columns}`. "
                "Correct or delete the line; if the file is cut short, copy it again."
            )
        rows.append((number, fields))
    return rows


def to_numbers(path: Path, rows: Rows, columns: Sequence[int]) -> np.ndarray:
    """Some columns of `read_rows` as finite float64 (rows, columns)."""
    values = np.empty((len(rows), len(columns)))
    for row, (number, fields) in enumerate(rows):
        try:
            numbers = [float(fields[column]) for column in columns]
        except (ValueError, IndexError):
            numbers = [math.nan]
        if not math.isfinite(sum(numbers)):
            raise UserError(
                f"{path}, line {number}: a number is missing or unreadable in "
                f"{' '.join(fields)!r:.80}. Correct or delete the line."
            )
        values[row] = numbers
    return values


def read_numbers(path: Path, columns: str) -> np.ndarray:
    """A table of numbers as float64 (rows, columns). Optional columns are in all rows or none."""
    rows = read_rows(path, columns)
    needed = sum(not name.startswith("[") for name in columns.split())
    return to_numbers(path, rows, range(max((len(f) for _, f in rows), default=needed)))


def time_order(path: Path, times: np.ndarray) -> np.ndarray:
    """The indices that sort a file's times, without repeats."""
    if not len(times):
        raise UserError(f"{path}: no rows that start with a time in seconds. Copy it again.")
    if np.abs(times).max() > MAX_SECONDS:
        raise UserError(f"{path}: {times.max():.0f} is not in seconds. Divide the times down.")
    return np.unique(times, return_index=True)[1]
