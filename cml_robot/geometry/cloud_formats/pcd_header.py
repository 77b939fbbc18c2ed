"""The header of a PCD file."""

from __future__ import annotations

import codecs
import re
from typing import NamedTuple

from cml_robot.errors import InputError
from cml_robot.geometry.limits import check_point_count
from cml_robot.geometry.mesh_formats.text import bad_line, plain_text

_DATA_LINE = re.compile(rb"[\r\n][ \t]*DATA[ \t]+(\w+)[ \t]*(?:\r\n|\n|\r|\Z)", re.IGNORECASE)
_LONGEST_HEADER = 1 << 20  # bytes
_KEYS = ("version", "fields", "size", "type", "count", "width", "height", "viewpoint", "points")
_TYPES = ("f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8")
_NUMBER = re.compile(r"[0-9]{1,18}")


class Field(NamedTuple):
    """Part of each point: ``values`` numbers of the NumPy type ``kind``, in ``size`` bytes altogether."""

    name: str
    kind: str
    values: int
    size: int


class Header(NamedTuple):
    """``encoding`` is the word after DATA."""

    fields: list[Field]
    points: int
    encoding: str


def split_pcd(data: bytes) -> tuple[Header, bytes]:
    """The header, and the body after it."""
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        data = plain_text(data)
    if not (end := _DATA_LINE.search(data, 0, _LONGEST_HEADER)):
        raise InputError("is cut short or is no PCD: it has no DATA line")
    entries = _entries(plain_text(data[: end.start()]))
    header = Header(_fields(entries), _point_count(entries), end[1].decode().lower())
    return header, data[end.end() :]


def _entries(text: bytes) -> dict[str, list[str]]:
    entries = {}
    for number, line in enumerate(text.split(b"\n"), start=1):
        words = line.partition(b"#")[0].decode("latin-1").lower().split()
        if not words:
            continue
        key = "fields" if words[0] == "columns" else words[0]  # its name in the oldest files
        if key not in _KEYS:
            raise bad_line(number, line, "not a line of a PCD header")
        if key in entries:
            raise bad_line(number, line, f"{key.upper()} is given twice")
        entries[key] = words[1:]
    return entries


def _fields(entries: dict[str, list[str]]) -> list[Field]:
    names = entries.get("fields", [])
    if not names:
        raise InputError("its header names no FIELDS")
    # Old files leave these out, and hold one float in each field.
    sizes = _numbers(entries, "size", [4] * len(names))
    counts = _numbers(entries, "count", [1] * len(names))
    types = entries.get("type", ["f"] * len(names))
    if len(types) != len(names):
        raise InputError(f"it has {len(names)} FIELDS, but {len(types)} entries in TYPE")
    if "type" not in entries and set(sizes) != {4}:
        raise InputError("its header has SIZE but no TYPE")
    fields = []
    for name, letter, size, count in zip(names, types, sizes, counts, strict=True):
        if f"{letter}{size}" not in _TYPES:
            raise InputError(f"field '{name}': there is no TYPE {letter.upper()} of SIZE {size}")
        if count == 0 or (count > 1 and name in ("x", "y", "z")):
            raise InputError(f"field '{name}' cannot have COUNT {count}")
        fields.append(Field(name, f"<{letter}{size}", count, count * size))
    return fields


def _point_count(entries: dict[str, list[str]]) -> int:
    if "points" not in entries and "width" not in entries:
        raise InputError("its header has neither POINTS nor WIDTH")
    (height,) = _numbers(entries, "height", [1])
    (width,) = _numbers(entries, "width", _numbers(entries, "points", [0]))
    (points,) = _numbers(entries, "points", [width * height])
    check_point_count(points)
    if points != width * height:
        raise InputError(f"POINTS is {points}, but WIDTH x HEIGHT is {width} x {height}")
    return points


def _numbers(entries: dict[str, list[str]], key: str, default: list[int]) -> list[int]:
    """As many whole numbers as ``default`` has."""
    if key not in entries:
        return default
    words = entries[key]
    if len(words) != len(default) or not all(map(_NUMBER.fullmatch, words)):
        wanted = (
            "a whole number" if len(default) == 1 else f"{len(default)} whole numbers, one for each field"
        )
        raise InputError(f"{key.upper()} must be {wanted}, not {' '.join(words)!r:.60}")
    return [int(word) for word in words]
