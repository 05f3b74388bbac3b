"""Points in delimited text, as Slicer, spreadsheets and people write it."""

import csv
import re

import numpy as np

from calibration.arrays import Points
from calibration.errors import InputError
from calibration.transforms import LPS_TO_RAS, apply

_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?", re.IGNORECASE)
_HEADING = re.compile(r"([a-z])(?:[\s_]*[(\[]?\s*([a-zµ]*m|in|inch|px)\s*[)\]]?)?")
_SYSTEM = re.compile(r"^\W*CoordinateSystem\s*=\s*(\w+)", re.IGNORECASE | re.MULTILINE)
_COMMENT = re.compile(r'[ "]*#(?!N/A|[A-Z/0]+[!?])')
"""A spreadsheet's error, such as #REF!, is a bad value and no comment."""
_AXES = ("xyz", "ras", "lps")
"""Slicer heads the columns of an exported table with the letters of its space."""

Row = tuple[int, list[str]]


def fcsv_points(text: str) -> Points:
    found = _SYSTEM.search(text)
    system = found[1].upper() if found else "RAS"
    if system not in ("RAS", "0", "LPS", "1"):
        raise InputError(f"its CoordinateSystem is {system}; save it in LPS or RAS")
    points_mm = _points(_rows(text), [1, 2, 3])
    return apply(LPS_TO_RAS, points_mm) if system in ("LPS", "1") else points_mm


def table_points(text: str) -> Points:
    if _SYSTEM.search(text):
        return fcsv_points(text)
    rows = _rows(text)
    for index, (line, cells) in enumerate(rows):
        headings = [_HEADING.fullmatch(cell.lower()) for cell in cells]
        letters = [heading[1] if heading else "" for heading in headings]
        if axes := next((axes for axes in _AXES if set(axes) <= set(letters)), None):
            columns = [letters.index(axis) for axis in axes]
            if any(one and one[2] not in (None, "mm") for one in headings):
                raise InputError(f"line {line} names another unit; give millimetres")
            if any(letters.count(axis) > 1 for axis in axes):
                raise InputError(f"line {line} names an axis twice; keep one column of each")
            points_mm = _points(rows[index + 1 :], columns, width=len(cells))
            return apply(LPS_TO_RAS, points_mm) if axes == "lps" else points_mm
    return _unheaded_points(rows)


def _unheaded_points(rows: list[Row]) -> Points:
    for index, (line, cells) in enumerate(rows):
        columns = [column for column, cell in enumerate(cells) if _NUMBER.fullmatch(cell)]
        if len(columns) == 3:
            return _points(rows[index:], columns, width=len(cells))
        if len(columns) > 1:
            raise InputError(
                f"line {line} has {len(columns)} numbers, not 3; head the columns x, y and z"
            )
    return np.empty((0, 3))


def _rows(text: str) -> list[Row]:
    """Numbered rows, without blank ones and comments."""
    lines = [
        (number, line.strip(" ").replace("\N{MINUS SIGN}", "-"))
        for number, line in enumerate(text.splitlines(), start=1)
        if line.strip(' \t,;|"') and not _COMMENT.match(line)
    ]
    # A comma may be a decimal mark, so it separates only where nothing else does.
    delimiter = next(
        (
            mark
            for mark in ";\t|,"
            if 2 * sum(line.count(mark) >= 2 for _, line in lines) >= len(lines)
        ),
        " ",
    )
    try:
        return [
            (number, [cell.strip() for cell in cells])
            for number, line in lines
            for cells in csv.reader([line], delimiter=delimiter, skipinitialspace=True)
        ]
    except csv.Error as error:
        raise InputError(f"this is not a table ({error}); give rows of x, y and z") from error


def _points(rows: list[Row], columns: list[int], width: int | None = None) -> Points:
    points = []
    for line, cells in rows:
        if width and any(cells[width:]):
            raise InputError(
                f"line {line} has more than {width} cells; with decimal commas, use semicolons"
            )
        values = [cells[n] for n in columns if n < len(cells)]
        if len(values) < 3 or not all(map(_NUMBER.fullmatch, values)):
            raise InputError(f"line {line} has {values!s:.60} for x, y and z; give three numbers")
        points.append([float(value.replace(",", ".")) for value in values])
    return np.reshape(np.array(points, dtype=float), (-1, 3))
