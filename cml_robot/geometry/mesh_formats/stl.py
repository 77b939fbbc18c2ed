"""STL, binary and ASCII."""

from __future__ import annotations

import re

import numpy as np

from cml_robot.errors import InputError
from cml_robot.geometry.limits import check_face_count
from cml_robot.geometry.mesh_formats.polygons import Triangles
from cml_robot.geometry.mesh_formats.text import bad_line, plain_text
from cml_robot.util.arrays import Array

_TITLE_BYTES = 80
_HEADER_BYTES = 84
_RECORD = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("attribute", "<u2")])

_SOLID = re.compile(rb"\s*solid.*?(?=\bfacet\s+normal\s|\bendsolid\b|\n|\Z)")
_VERTEX = rb"\s+vertex\s+(\S+)\s+(\S+)\s+(\S+)"
_FACET = re.compile(
    rb"\s*facet(?:\s+normal(?:\s+\S+){0,3}?)?\s+outer\s+loop" + _VERTEX * 3 + rb"\s+end ?loop\s+end ?facet"
)
_END = re.compile(rb"\s*end ?solid(?:(?!facet\s+normal\s).)*(?:\s+|\Z)")


def read_stl(data: bytes) -> list[Triangles]:
    """The triangles of each solid."""
    # Binary files may begin with "solid" too, so the size decides.
    count = int.from_bytes(data[_TITLE_BYTES:_HEADER_BYTES], "little")
    expected = _HEADER_BYTES + count * _RECORD.itemsize
    if len(data) == expected:
        check_face_count(count)
        return [_triangles(np.frombuffer(data, _RECORD, offset=_HEADER_BYTES)["corners"])]
    if len(data) == _TITLE_BYTES and b"facet" not in data.lower():
        return []  # as CAD exporters write a frame without a body
    text = plain_text(data).lower()
    if _SOLID.match(text) and b"\0" not in text[_TITLE_BYTES:]:
        return _read_ascii(text)
    raise InputError(
        f"is cut short or is no STL: it has {len(data):,} bytes, and a binary one "
        f"of the {count:,} faces that it states has {expected:,}"
    )


def _read_ascii(text: bytes) -> list[Triangles]:
    solids = []
    position = 0
    while position < len(text):
        if not (start := _SOLID.match(text, position)):
            raise _unexpected(text, position, "'solid'")
        position = start.end()
        corners: list[float] = []
        while facet := _FACET.match(text, position):
            try:
                corners.extend(map(float, facet.groups()))
            except ValueError:
                raise _unexpected(text, position, "numbers in this facet, with points for decimals") from None
            position = facet.end()
        if not (end := _END.match(text, position)):
            raise _unexpected(text, position, "a whole facet or 'endsolid'; the file is cut short or damaged")
        position = end.end()
        solids.append(_triangles(np.array(corners)))
    return solids


def _unexpected(text: bytes, position: int, expected: str) -> InputError:
    rest = text[position:].lstrip()
    number = text.count(b"\n", 0, len(text) - len(rest)) + 1
    return bad_line(number, rest.partition(b"\n")[0], f"expected {expected}")


def _triangles(corners: Array) -> Triangles:
    vertices = corners.astype(float).reshape(-1, 3)
    return vertices, np.arange(len(vertices)).reshape(-1, 3)
