"""Excel workbooks. A sheet is read by the same rules as a table of text."""

from __future__ import annotations

import warnings
import zipfile
from dataclasses import replace
from datetime import datetime, time, timedelta
from pathlib import Path
from typing import Any

from cml_robot.demos.formats.request import Request
from cml_robot.demos.formats.text import NoNumbers, table_of_text
from cml_robot.demos.limits import MAX_BYTES, check_bytes, check_counts
from cml_robot.demos.table import Table
from cml_robot.errors import InputError
from cml_robot.util.extras import import_extra


def read_excel(path: Path, request: Request) -> list[Table]:
    """A table for each visible sheet that holds takes, or for the one that the option ``sheet`` names."""
    texts = _sheets_as_text(path, request.options.sheet)
    tables = {}
    for title, text in texts.items():
        try:
            tables[title] = table_of_text(
                f"{path}, sheet {title}" if len(texts) > 1 else str(path), text, request
            )
        except NoNumbers:
            continue
    if not tables:
        raise InputError(f"{path}: holds no rows of numbers. A formula counts only if its result was saved")
    check_counts(path, sum(len(table.values) for table in tables.values()), len(tables))

    needed = request.options.columns or request.joints
    longest = max(tables.values(), key=lambda table: len(table.values))
    takes = {title: table for title, table in tables.items() if needed and table.has(needed)}
    takes = takes or {title: table for title, table in tables.items() if _is_like(table, longest)}
    first, *others = takes.values()
    left_out = [title for title in tables if title not in takes]
    if left_out:
        note = f"the sheet(s) {', '.join(left_out)} have other columns, and are left out"
        first = replace(first, notes=(*first.notes, note))
    return [first, *others]


def _is_like(table: Table, other: Table) -> bool:
    return set(table.columns) == set(other.columns) and table.values.shape[1] == other.values.shape[1]


def _sheets_as_text(path: Path, wanted: str | None) -> dict[str, str]:
    openpyxl = import_extra("openpyxl", "excel", f"reading {path}")
    try:
        with zipfile.ZipFile(path) as archive:
            check_bytes(path, sum(member.file_size for member in archive.infolist()))
        with warnings.catch_warnings(), path.open("rb") as file:
            warnings.simplefilter("ignore")  # about styles and extensions, which are not used
            sheets = openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets
            chosen = [s for s in sheets if (s.title == wanted if wanted else s.sheet_state == "visible")]
            if not chosen:
                titles = ", ".join(sheet.title for sheet in sheets)
                raise InputError(f"{path}: has no sheet {wanted}; set the option 'sheet' to one of {titles}")
            return {sheet.title: _text(path, sheet) for sheet in chosen}
    except InputError:
        raise
    except Exception as error:  # openpyxl passes on those of zipfile, zlib and its XML parser
        raise InputError(f"{path}: is not a complete Excel workbook: {error!s:.200}") from None


def _text(path: Path, sheet: Any) -> str:
    sheet.reset_dimensions()  # some programs state them wrongly, which would cut the take short
    rows = []
    size = 0
    for row in sheet.iter_rows(values_only=True):
        rows.append("\t".join(map(_cell, row)))
        size += len(rows[-1])
        if size > MAX_BYTES:
            check_bytes(path, size)
        check_counts(path, len(rows))
    return "\n".join(rows)


def _cell(value: Any) -> str:
    if isinstance(value, time):
        value = timedelta(0, value.second, value.microsecond, minutes=value.minute, hours=value.hour)
    if isinstance(value, timedelta):
        return repr(value.total_seconds())
    if isinstance(value, datetime):
        return value.isoformat()
    if isinstance(value, bool):
        return str(int(value))
    return "" if value is None else " ".join(str(value).split())
