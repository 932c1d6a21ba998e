"""Text tables as loggers, people and spreadsheets save them."""

import re
from pathlib import Path

import numpy as np

from gaussianfusion.errors import UserError
from gaussianfusion.io.files import read_text

_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$")


def _fields(line: str) -> list[str]:
    # A comma separates only where nothing else does; beside a tab or a semicolon it is decimal.
    if "\t" in line or ";" in line:
        line = line.replace(";", " ").replace(",", ".")
    return line.replace(",", " ").replace('"', "").split()


def read_rows(path: Path, columns: str) -> list[tuple[int, list[str]]]:
    """The data rows of a table with their line numbers. Each starts with a number.

    Blank lines, `#` comments, and a title or header above the data are skipped. `columns` names
    the fields that a row has, separated by spaces; those in brackets are optional.
    """
    names = columns.split()
    needed = sum(not name.startswith("[") for name in names)
    rows: list[tuple[int, list[str]]] = []
    for number, line in enumerate(read_text(path).splitlines(), 1):
        fields = _fields(line.partition("#")[0])
        if not fields or (not rows and not _NUMBER.match(fields[0])):
            continue
        if not needed <= len(fields) <= len(names):
            raise UserError(
                f"{path}, line {number}: {len(fields)} fields, but a row is `{columns}`. "
                "Correct or delete the line; if the file is cut short, copy it again."
            )
        rows.append((number, fields))
    return rows


def to_numbers(path: Path, rows: list[tuple[int, list[str]]], columns: list[int]) -> np.ndarray:
    """Some columns of `read_rows` as finite float64 (rows, columns)."""
    for number, fields in rows:
        for column in columns:
            if not _NUMBER.match(fields[column]):
                raise UserError(
                    f"{path}, line {number}: {fields[column]!r} is not a number. "
                    "Correct or delete the line."
                )
    values = [[fields[column] for column in columns] for _, fields in rows]
    return np.array(values, float).reshape(-1, len(columns))


def read_numbers(path: Path, columns: str) -> np.ndarray:
    """A table of numbers as float64 (rows, columns), without the optional columns."""
    needed = [i for i, name in enumerate(columns.split()) if not name.startswith("[")]
    return to_numbers(path, read_rows(path, columns), needed)
