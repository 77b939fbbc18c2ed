"""The vertices of a PLY file. Faces, PCL's camera and other elements are only measured, to find a damaged file."""

from __future__ import annotations

import struct
from collections.abc import Sequence

import numpy as np

from cml_robot.errors import InputError
from cml_robot.geometry.cloud_formats.columns import (
    axis_indices,
    binary_column,
    check_last_line,
    text_lines,
    text_points,
)
from cml_robot.geometry.limits import check_point_count
from cml_robot.geometry.mesh_formats.ply_header import Element, split_ply
from cml_robot.geometry.mesh_formats.text import CUT_SHORT, OVERLONG, plain_text
from cml_robot.util.arrays import Array

_LINE_BREAKS = (b"\n", b"\r\n")


def read_ply(data: bytes) -> Array:
    """The points, in ASCII or either byte order."""
    byte_order, elements, body = split_ply(data)
    vertex = _vertex_element(elements)
    check_point_count(vertex.rows)
    axes = axis_indices([each.name for each in vertex.properties])
    if any(vertex.properties[axis].length_code for axis in axes):
        raise InputError("its x, y and z must be numbers, not lists")
    filled = [element for element in elements if element.rows and element.properties]
    if byte_order:
        return _binary(body, byte_order, filled, axes)
    return _ascii(plain_text(body), filled, axes)


def _vertex_element(elements: Sequence[Element]) -> Element:
    found = [element for element in elements if element.name == "vertex"]
    if len(found) != 1:
        raise InputError(f"must have one element named vertex, not {len(found)}")
    return found[0]


def _ascii(text: bytes, elements: Sequence[Element], axes: Sequence[int]) -> Array:
    lines = text_lines(text, sum(element.rows for element in elements))
    points = np.empty((0, 3))
    position = 0
    for element in elements:
        own = lines[position : position + element.rows]
        position += element.rows
        # A wrong count or a cut shows in an element's first or last line.
        *starts, width = _word_starts(own[0], element)
        _word_starts(own[-1], element)
        if element.name == "vertex":
            columns = [starts[axis] for axis in axes]
            points = text_points(own, width, columns)
            if element is elements[-1]:
                check_last_line(text, width, columns)
    return points


def _word_starts(line: bytes, element: Element) -> list[int]:
    """Where each property starts among the words of a line, and where the last one ends."""
    words = line.split()
    misfit = InputError(
        f"a line is not the {element.name} that its header states: {line.strip()[:60].decode(errors='replace')!r}"
    )
    starts = [0]
    for each in element.properties:
        start = starts[-1]
        if start >= len(words):
            raise misfit
        if each.length_code and not (words[start].isdigit() and len(words[start]) < 10):
            raise misfit
        length = int(words[start]) if each.length_code else 0
        starts.append(start + 1 + length)
    if starts[-1] != len(words):
        raise misfit
    return starts


def _binary(body: bytes, byte_order: str, elements: Sequence[Element], axes: Sequence[int]) -> Array:
    points = np.empty((0, 3))
    position = 0
    for element in elements:
        *starts, end = _byte_starts(body, position, byte_order, element)
        stride = end - position
        if _is_regular(body, starts, stride, byte_order, element):
            position += element.rows * stride
        elif element.name == "vertex":
            raise InputError(
                "is cut short, or its vertices hold lists of several lengths, which are not supported"
            )
        else:
            for _ in range(element.rows):
                position = _byte_starts(body, position, byte_order, element)[-1]
        if position > len(body):
            raise InputError(CUT_SHORT)
        if element.name == "vertex":
            kinds = [byte_order + each.code for each in element.properties]
            points = np.column_stack(
                [binary_column(body, kinds[k], starts[k], stride, element.rows) for k in axes]
            )
    rest = body[position:]
    # Some writers end with a line break. One at the start too may be a blank line that has shifted every number.
    if rest and (rest not in _LINE_BREAKS or body.startswith(_LINE_BREAKS)):
        raise InputError(OVERLONG)
    return points


def _byte_starts(body: bytes, position: int, byte_order: str, element: Element) -> list[int]:
    """Where each property of the row at ``position`` starts, and where the last one ends."""
    starts = [position]
    for _, code, length_code in element.properties:
        length = 1
        if length_code:
            length = _list_length(body, position, byte_order + length_code)
            position += struct.calcsize(byte_order + length_code)
        position += length * struct.calcsize(byte_order + code)
        starts.append(position)
    return starts


def _list_length(body: bytes, position: int, layout: str) -> int:
    if position + struct.calcsize(layout) > len(body):
        raise InputError(CUT_SHORT)
    (length,) = struct.unpack_from(layout, body, position)
    if not isinstance(length, int) or length < 0:
        raise InputError(f"a list cannot have the length {length}")
    return length


def _is_regular(body: bytes, starts: Sequence[int], stride: int, byte_order: str, element: Element) -> bool:
    """Whether every row's lists are as long as those of the first, whose properties are at ``starts``."""
    for start, each in zip(starts, element.properties, strict=True):
        if not each.length_code:
            continue
        if starts[0] + element.rows * stride > len(body):
            return False
        lengths = binary_column(body, byte_order + each.length_code, start, stride, element.rows)
        if (lengths != lengths[0]).any():
            return False
    return True
