"""Tables of text, however they were saved."""

from __future__ import annotations

import csv
import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import datetime, timezone
from pathlib import Path

import numpy as np

from cml_robot.demos.episodes import EPISODE_COLUMNS
from cml_robot.demos.formats.echo import from_echo, is_echo
from cml_robot.demos.formats.exports import from_plotjuggler, from_rostopic
from cml_robot.demos.formats.request import Request
from cml_robot.demos.limits import check_counts
from cml_robot.demos.table import UNIT_WORDS, Table
from cml_robot.errors import InputError
from cml_robot.util.arrays import Array
from cml_robot.util.fields import read_bytes
from cml_robot.util.text import decoded

_PREAMBLE = 100  # lines that may come before the numbers
_REMARK = re.compile(r"\s*#(?![A-Z/0]+[!?]?$)")  # not a spreadsheet's #REF! or #N/A
_DATE = re.compile(r"(\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d)(\.\d+)?(Z|[-+]\d\d:\d\d)?")
_WITH_POINT = re.compile(r"[-+]?\d*\.\d+")
_WITH_COMMA = re.compile(r"[-+]?\d*,\d+")
_GROUPED_BY_POINT = re.compile(r"[-+]?[1-9]\d{0,2}\.\d{3}")


@dataclass(frozen=True)
class _Notation:
    """How a table writes its numbers. Beside one decimal mark, the other may group thousands.

    Attributes:
        commas: Whether a comma is a decimal mark.
        unread: The first cell that is not read because of its mark, if there is one.
    """

    commas: bool
    unread: str = ""

    @property
    def is_mixed(self) -> bool:
        return bool(self.unread)

    @property
    def warning(self) -> str:
        return (
            f"the table mixes decimal points and commas, so cells such as {self.unread!r:.30} "
            "are not read as numbers; use one mark, and no thousands separators"
        )

    def number(self, cell: str) -> float:
        if self.commas and self.is_mixed and _GROUPED_BY_POINT.fullmatch(cell.strip()):
            return math.nan
        return _number(cell, self.commas)


class NoNumbers(InputError):
    """A text or a sheet holds no table."""


def read_text(path: Path, request: Request) -> Table:
    """The file's one table."""
    data = read_bytes(path)
    check_counts(path, data.count(b"\n") - _PREAMBLE)
    text = decoded(data)
    if "\0" in text:
        raise InputError(f"{path}: is not CSV text, but binary data of an unknown kind")
    return table_of_text(str(path), text, request)


def table_of_text(name: str, text: str, request: Request) -> Table:
    """The table in a text, which messages call ``name``."""
    every_line = text.replace("\u2212", "-").splitlines()
    lines = [line for line in every_line if line.strip(' \t,;|"\x1a')]
    if not lines:
        raise NoNumbers(f"{name}: is empty")
    separator = _separator(lines)
    try:
        first_rows = list(_rows(lines[:_PREAMBLE], separator))
        echoed = is_echo(first_rows, _number)
        header, start = ([], 0) if echoed else _header(name, first_rows)
        body = lines[start:]
        notation = _notation(body, separator)
        if echoed:
            table = from_echo(name, _rows(body, separator), notation.number, request)
        elif "field.name0" in map(str.lower, header):
            table = from_rostopic(name, header, _rows(body, separator), notation.number, request.joints)
        else:
            values = _plain(body, separator, notation)
            if values is None or (header and values.shape[1] != len(header)):
                values = _cell_by_cell(name, header, body, separator, notation, every_line)
            table = Table(name, tuple(header), values)
            table = from_plotjuggler(name, table, request.options.topic, request.joints)
    except csv.Error as error:
        raise InputError(f"{name}: is not CSV text: {error}") from None
    if notation.is_mixed:
        return replace(table, notes=(*table.notes, notation.warning), unread=notation.warning)
    return table


def _separator(lines: list[str]) -> str:
    """The one that yields the most numbers from a few lines. A space stands for any run of blanks."""
    probe = lines[:: len(lines) // 20 + 1]

    def numbers(separator: str) -> int:
        cells = (
            cell for line in probe for cell in (line.split(separator) if separator != " " else line.split())
        )
        return sum(math.isfinite(_number(cell.strip('" '))) for cell in cells)

    padded = any(",\t" in line or ";\t" in line for line in probe)
    for separator in ";|" if padded else "\t;|":  # these win over commas, which may be decimal
        if numbers(separator) and 2 * sum(separator in line for line in probe) >= len(probe):
            return separator
    return max(", ", key=numbers)


def _rows(lines: Iterable[str], separator: str) -> Iterator[list[str]]:
    for line in lines:
        if '"' in line:
            yield next(csv.reader([line], delimiter=separator, skipinitialspace=True))
        else:
            yield line.split(None if separator == " " else separator)


def _header(path: str, rows: list[list[str]]) -> tuple[list[str], int]:
    """The columns' names, if any, and the index of the line after them."""
    filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
    numbers = [sum(math.isfinite(_number(cell)) for cell in row) for row in rows]
    usual = sorted(numbers)[len(numbers) * 3 // 4] or max(numbers)
    first = next((i for i, count in enumerate(numbers) if 2 * count > usual and 4 * count > filled[i]), None)
    if first is None:
        raise NoNumbers(f"{path}: holds no rows of numbers")
    if not first:
        return [], 0
    units = [cell.strip(" ()[]").lower() for cell in rows[first - 1]]
    has_units = first > 1 and 2 * sum(unit in UNIT_WORDS for unit in units) > filled[first - 1]
    candidates = [i for i in range(first - has_units) if not numbers[i] and 2 * filled[i] > filled[first]]
    # A row of units repeats itself, as names do not.
    distinct = [i for i in candidates if 2 * len(set(rows[i])) > filled[i]]
    if distinct and distinct[-1] == first - 2 and first - 1 in candidates:
        candidates, has_units = distinct, True
    line = candidates[-1] if candidates else max(range(first), key=lambda i: (filled[i], i))
    header = [cell.strip().lstrip("#").strip() for cell in rows[line][rows[line][0] == "#" :]]
    if has_units:
        units += [""] * len(header)
        return [
            f"{name} [{unit}]" if unit in UNIT_WORDS else name for name, unit in zip(header, units)
        ], first
    return header, line + 1


def _notation(body: list[str], separator: str) -> _Notation:
    """Commas are decimal unless a few lines from all over the table show decimal points."""

    def first_cell(form: re.Pattern[str], lines: Iterable[str]) -> str:
        cells = (cell.strip() for row in _rows(lines, separator) for cell in row)
        return next(filter(form.fullmatch, cells), "")

    comma_sign = '"' if separator == "," else ","  # between commas, only a quoted cell can hold one
    with_comma = first_cell(_WITH_COMMA, (line for line in body if comma_sign in line))
    if first_cell(_WITH_POINT, body[:: len(body) // 50 + 1]):
        return _Notation(commas=False, unread=with_comma)
    if not with_comma:
        return _Notation(commas=True)
    grouped = first_cell(_GROUPED_BY_POINT, (line for line in body if "." in line))
    return _Notation(commas=True, unread=grouped)


def _plain(body: list[str], separator: str, notation: _Notation) -> Array | None:
    """The fast way, for lines that hold nothing but numbers."""
    if notation.is_mixed:
        return None
    if notation.commas and separator != ",":
        body = [line.replace(",", ".") for line in body]
    try:
        return np.loadtxt(body, delimiter=None if separator == " " else separator, ndmin=2, comments=None)
    except ValueError:
        return None


def _cell_by_cell(
    name: str, header: list[str], body: list[str], separator: str, notation: _Notation, every_line: list[str]
) -> Array:
    samples: list[Array] = []
    probe = list(_rows(body[:: len(body) // 50 + 1], separator))
    widths = Counter(len(row) for row in probe if not _is_remark(row, notation))
    usual = max(widths, key=widths.__getitem__, default=0)
    width = len(header) or usual
    for line, row in zip(body, _rows(body, separator)):
        if _is_remark(row, notation):
            continue
        # A cell too many would put numbers under the wrong names.
        if any(cell.strip() for cell in row[width:]):
            episodes = [
                f" ({title} {cell})" for title, cell in zip(header, row) if title.lower() in EPISODE_COLUMNS
            ]
            place = f"sample {len(samples) + 1}{''.join(episodes[:1])}, on line {every_line.index(line) + 1},"
            raise InputError(
                f"{name}: {place} has {len(row)} cells where {width} are expected; "
                + _cause_of_extra_cells(row, width, usual, separator)
            )
        numbers = [notation.number(cell) for cell in row[:width]]
        samples.append(np.array(numbers + [math.nan] * (width - len(row))))
    return np.array(samples).reshape(len(samples), width)


def _is_remark(row: list[str], notation: _Notation) -> bool:
    has_digits = any(cell.strip()[-1:].isdigit() for cell in row[1:] or row)
    return bool(_REMARK.match(row[0])) or (
        not has_digits and all(math.isnan(notation.number(c)) for c in row)
    )


def _cause_of_extra_cells(row: list[str], width: int, usual: int, separator: str) -> str:
    if separator == "," and not any("." in cell for cell in row):
        return "with decimal commas, separate the columns by semicolons"
    if usual > width:
        return "so have most rows, so the heading lacks a name"
    return "remove the extra cell"


def _number(cell: str, commas: bool = True) -> float:
    """A number, an ISO date as seconds since 1970, or NaN."""
    try:
        return float(cell.replace(",", ".") if commas else cell)
    except ValueError:
        date = _DATE.fullmatch(cell.strip())
    if date is None:
        return math.nan
    try:
        moment = datetime.fromisoformat(date[1] + (date[3] or "").replace("Z", ""))
    except ValueError:
        return math.nan
    return moment.replace(tzinfo=moment.tzinfo or timezone.utc).timestamp() + float(date[2] or 0)
