"""The Stanford polygon format, ASCII and binary."""

from __future__ import annotations

import codecs
import re
import struct
from collections.abc import Callable, Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from cml_robot.errors import InputError
from cml_robot.geometry.mesh_formats.polygons import Triangles, triangulate
from cml_robot.geometry.mesh_formats.text import bad_line, check_last_index, plain_text

# Each type has two names, and a code in the struct module.
_CODES = {
    **dict(
        zip(["char", "uchar", "short", "ushort", "int", "uint", "float", "double"], "bBhHiIfd", strict=True)
    ),
    **dict(
        zip(
            ["int8", "uint8", "int16", "uint16", "int32", "uint32", "float32", "float64"],
            "bBhHiIfd",
            strict=True,
        )
    ),
    "int64": "q",
    "uint64": "Q",
}
_BYTE_ORDERS = {"ascii": "", "binary_little_endian": "<", "binary_big_endian": ">"}
_HEADER_END = re.compile(rb"[\r\n][ \t]*end_header[ \t]*")
_CUT_SHORT = "is cut short: it holds less than its header states"
_OVERLONG = "holds more than its header states"


class _Property(NamedTuple):
    name: str
    code: str
    length_code: str | None  # of a list


class _Element(NamedTuple):
    name: str
    rows: int
    properties: list[_Property]


_Columns = dict[tuple[str, str], list[Any]]  # by element and property
_Take = Callable[[str, int], Sequence[Any]]  # the next values, by their code and number


def read_ply(data: bytes) -> list[Triangles]:
    """The file's one object."""
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        data = plain_text(data)
    if not (end := _HEADER_END.search(data)):
        raise InputError("is cut short or is no PLY: it has no end_header")
    byte_order, elements = _header(plain_text(data[: end.start()]))
    body = data[end.end() :]
    if byte_order:
        columns = _binary(body[2 if body.startswith(b"\r\n") else 1 :], byte_order, elements)
    else:
        columns = _ascii(plain_text(body), elements)
    if any(("vertex", axis) not in columns for axis in "xyz"):
        raise InputError("its vertices have no x, y and z")
    if any(element.name == "tristrips" and element.rows for element in elements):
        raise InputError("triangle strips are not supported; export it as faces")
    vertices = np.array([columns["vertex", axis] for axis in "xyz"], dtype=float).T.reshape(-1, 3)
    polygons = columns.get(("face", "vertex_indices"), columns.get(("face", "vertex_index"), []))
    if len(vertices) and not polygons:
        raise InputError("holds points but no faces")
    faces = triangulate(vertices, polygons)
    if not byte_order:
        check_last_index(body, polygons, len(vertices), base=0)
    return [(vertices, faces)]


def _header(text: bytes) -> tuple[str, list[_Element]]:
    byte_order = None
    elements: list[_Element] = []
    for number, line in enumerate(text.split(b"\n"), start=1):
        match line.decode("latin-1").lower().split():
            case [] | ["ply"] | ["comment" | "obj_info", *_]:
                pass
            case ["format", name, _] if name in _BYTE_ORDERS:
                byte_order = _BYTE_ORDERS[name]
            case ["element", name, rows] if rows.isdecimal():
                elements.append(_Element(name, int(rows), []))
            case ["property", "list", length, kind, name] if elements and {length, kind} <= set(_CODES):
                elements[-1].properties.append(_Property(name, _CODES[kind], _CODES[length]))
            case ["property", kind, name] if elements and kind in _CODES:
                elements[-1].properties.append(_Property(name, _CODES[kind], None))
            case _:
                raise bad_line(number, line, "not a line of a PLY header")
    if byte_order is None:
        raise InputError("its header states no format")
    return byte_order, elements


def _ascii(body: bytes, elements: list[_Element]) -> _Columns:
    words = iter(body.split())

    def take(code: str, count: int) -> list[Any]:
        values = list(map(float if code in "fd" else int, islice(words, count)))
        if len(values) < count:
            raise InputError(_CUT_SHORT)
        return values

    columns = _columns(elements, take)
    if next(words, None):
        raise InputError(_OVERLONG)
    for element in elements:
        for name, code, length_code in element.properties:
            if code == "f" and length_code is None:  # the same numbers as a binary file would hold
                columns[element.name, name] = np.array(columns[element.name, name], np.float32).tolist()
    return columns


def _binary(body: bytes, byte_order: str, elements: list[_Element]) -> _Columns:
    position = 0

    def take(code: str, count: int) -> tuple[Any, ...]:
        nonlocal position
        layout = f"{byte_order}{count}{code}"
        try:
            values = struct.unpack_from(layout, body, position)
        except struct.error:
            raise InputError(_CUT_SHORT) from None
        position += struct.calcsize(layout)
        return values

    columns = _columns(elements, take)
    if body[position:].strip():
        raise InputError(_OVERLONG)
    return columns


def _columns(elements: list[_Element], take: _Take) -> _Columns:
    columns: _Columns = {}
    for element in elements:
        lists = [columns.setdefault((element.name, each.name), []) for each in element.properties]
        for _ in range(element.rows if lists else 0):
            for values, (_, code, length_code) in zip(lists, element.properties, strict=True):
                values.append(take(code, take(length_code, 1)[0]) if length_code else take(code, 1)[0])
    return columns
