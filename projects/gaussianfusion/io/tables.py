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
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$")


def _fields(line: str) -> list[str]:
    separator = next((mark for mark in "\t;," if mark in line), " ")
    fields = [field.strip() for field in next(csv.reader([line], delimiter=separator))]
    if separator in "\t;":  # A comma is then a decimal mark.
        fields = [f.replace(",", ".") if _NUMBER.match(f.replace(",", ".")) else f for f in fields]
    if separator in "\t ":  # These are also used to line columns up.
        return [field for field in fields if field]
    while fields and not fields[-1]:
        fields.pop()
    return fields


def read_rows(path: Path, columns: str) -> Rows:
    """The data rows of a table with their line numbers. Each starts with a number.

    Blank lines, `#` comments, and a title or header above the data are skipped. `columns` names
    the fields that a row has, separated by spaces; those in brackets are optional.
    """
    names = columns.split()
    needed = sum(not name.startswith("[") for name in names)
    rows: Rows = []
    for number, line in enumerate(read_text(path).splitlines(), 1):
        fields = _fields(re.sub(r"(^|\s)#.*", "", line))
        if not fields or (not rows and not _NUMBER.match(fields[0])):
            continue
        if not needed <= len(fields) <= len(names):
            raise UserError(
                f"{path}, line {number}: {len(fields)} fields, but a row is `{columns}`. "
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
    if np.abs(times).max() > 1e11:
        raise UserError(f"{path}: {times.max():.0f} is not in seconds. Divide the times down.")
    return np.unique(times, return_index=True)[1]
