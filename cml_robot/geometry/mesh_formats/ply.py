"""The Stanford polygon format, ASCII and binary."""

from __future__ import annotations

import struct
from collections.abc import Callable, Sequence
from itertools import islice
from typing import Any

import numpy as np

from cml_robot.errors import InputError
from cml_robot.geometry.mesh_formats.ply_header import Element, split_ply
from cml_robot.geometry.mesh_formats.polygons import Triangles, triangulate
from cml_robot.geometry.mesh_formats.text import CUT_SHORT, OVERLONG, check_last_index, plain_text

_Columns = dict[tuple[str, str], list[Any]]  # by element and property
_Take = Callable[[str, int], Sequence[Any]]  # the next values, by their code and number


def read_ply(data: bytes) -> list[Triangles]:
    """The file's one object."""
    byte_order, elements, body = split_ply(data)
    columns = _binary(body, byte_order, elements) if byte_order else _ascii(plain_text(body), elements)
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


def _ascii(body: bytes, elements: list[Element]) -> _Columns:
    words = iter(body.split())

    def take(code: str, count: int) -> list[Any]:
        values = list(map(float if code in "fd" else int, islice(words, count)))
        if len(values) < count:
            raise InputError(CUT_SHORT)
        return values

    columns = _columns(elements, take)
    if next(words, None):
        raise InputError(OVERLONG)
    for element in elements:
        for name, code, length_code in element.properties:
            if code == "f" and length_code is None:  # the same numbers as a binary file would hold
                columns[element.name, name] = np.array(columns[element.name, name], np.float32).tolist()
    return columns


def _binary(body: bytes, byte_order: str, elements: list[Element]) -> _Columns:
    position = 0

    def take(code: str, count: int) -> tuple[Any, ...]:
        nonlocal position
        layout = f"{byte_order}{count}{code}"
        try:
            values = struct.unpack_from(layout, body, position)
        except struct.error:
            raise InputError(CUT_SHORT) from None
        position += struct.calcsize(layout)
        return values

    columns = _columns(elements, take)
    if body[position:].strip():
        raise InputError(OVERLONG)
    return columns


def _columns(elements: list[Element], take: _Take) -> _Columns:
    columns: _Columns = {}
    for element in elements:
        lists = [columns.setdefault((element.name, each.name), []) for each in element.properties]
        for _ in range(element.rows if lists else 0):
            for values, (_, code, length_code) in zip(lists, element.properties, strict=True):
                values.append(take(code, take(length_code, 1)[0]) if length_code else take(code, 1)[0])
    return columns
