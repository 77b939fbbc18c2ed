"""Picking x, y and z out of a table, in text or in bytes."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from cml_robot.errors import InputError
from cml_robot.geometry.mesh_formats.text import CUT_SHORT, OVERLONG
from cml_robot.util.arrays import Array

_LINES_AT_ONCE = 20_000  # bounds the memory that other columns take, and the search for a bad line


def axis_indices(names: Sequence[str]) -> list[int]:
    """Where x, y and z stand among the names of a point's fields."""
    if any(names.count(axis) != 1 for axis in "xyz"):
        raise InputError(f"its points must have x, y and z, once each, but have: {' '.join(names):.100}")
    return [names.index(axis) for axis in "xyz"]


def binary_column(data: bytes, kind: str, start: int, stride: int, count: int) -> Array:
    """(count,): values of the NumPy type ``kind``, ``stride`` bytes apart. The data must hold them all."""
    if not count:
        return np.empty(0, kind)
    return np.ndarray((count,), kind, data, start, (stride,))


def text_lines(text: bytes, count: int) -> list[bytes]:
    """The lines that are not blank, of which there must be ``count``."""
    lines = [line for line in text.split(b"\n") if line.strip()]
    if len(lines) != count:
        problem = CUT_SHORT if len(lines) < count else OVERLONG
        raise InputError(f"{problem}: {len(lines):,} lines of data, not {count:,}")
    return lines


def check_last_line(text: bytes, width: int, columns: Sequence[int]) -> None:
    """Refuse a text that ends within a coordinate, where 1.2 may be what is left of 1.25e-3."""
    if width - 1 in columns and not text[-1:].isspace():
        raise InputError("may be cut short in its last number; if it is whole, end it with a line break")


def text_points(lines: Sequence[bytes], width: int, columns: Sequence[int]) -> Array:
    """(N, 3): three ``columns`` of N lines, each of ``width`` numbers."""
    points = np.empty((len(lines), 3))
    for start in range(0, len(lines), _LINES_AT_ONCE):
        batch = lines[start : start + _LINES_AT_ONCE]
        table = _table(batch, width)
        if table is None:
            index = next(index for index, line in enumerate(batch) if _table([line], width) is None)
            shown = batch[index].strip()[:60].decode(errors="replace")
            raise InputError(f"point {start + index + 1:,} is not {width} numbers between spaces: {shown!r}")
        points[start : start + len(batch)] = table[:, columns]
    return points


def _table(lines: Sequence[bytes], width: int) -> Array | None:
    try:
        table = np.loadtxt(lines, comments=None, ndmin=2, encoding="ascii")
    except ValueError:
        return None
    return table if table.shape == (len(lines), width) else None
