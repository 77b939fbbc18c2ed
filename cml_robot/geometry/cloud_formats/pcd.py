"""The Point Cloud Library's format. Its VIEWPOINT says where the sensor stood, and moves no point."""

from __future__ import annotations

import struct
from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from cml_robot.errors import InputError
from cml_robot.geometry.cloud_formats.columns import (
    axis_indices,
    binary_column,
    check_last_line,
    text_lines,
    text_points,
)
from cml_robot.geometry.cloud_formats.pcd_header import Field, split_pcd
from cml_robot.geometry.mesh_formats.text import CUT_SHORT, OVERLONG, plain_text
from cml_robot.util.arrays import Array
from cml_robot.util.fields import MAX_FILE_BYTES

_LARGEST_PAGE = 1 << 16  # bytes; PCL ends a binary file with up to a memory page of zeros
_LENGTHS = struct.Struct("<II")  # of the data, compressed and not


def read_pcd(data: bytes) -> Array:
    """An organised cloud gives its rows one after another."""
    header, body = split_pcd(data)
    readers = {"ascii": _ascii, "binary": _binary, "binary_compressed": _compressed}
    if header.encoding not in readers:
        raise InputError(f"DATA must be one of {', '.join(readers)}, not {header.encoding!r:.60}")
    return readers[header.encoding](body, header.fields, header.points)


def _ascii(body: bytes, fields: Sequence[Field], count: int) -> Array:
    text = plain_text(body)
    lines = text_lines(text, count)
    if lines and len(lines[0].split()) == sum(field.values for field in _unpadded(fields)):
        fields = _unpadded(fields)
    *starts, width = accumulate((field.values for field in fields), initial=0)
    columns = [starts[axis] for axis in _axes(fields)]
    points = text_points(lines, width, columns)
    if lines:
        check_last_line(text, width, columns)
    return points


def _binary(body: bytes, fields: Sequence[Field], count: int) -> Array:
    *starts, stride = accumulate((field.size for field in fields), initial=0)
    axes = _axes(fields)
    _check_length(body, count * stride)
    return np.column_stack([binary_column(body, fields[k].kind, starts[k], stride, count) for k in axes])


def _compressed(body: bytes, fields: Sequence[Field], count: int) -> Array:
    """Once unpacked, it holds the first field of every point, then the second, and so on."""
    if len(body) < _LENGTHS.size:
        raise InputError(CUT_SHORT)
    packed_length, length = _LENGTHS.unpack_from(body)
    if length == count * sum(field.size for field in _unpadded(fields)):
        fields = _unpadded(fields)
    *starts, expected = accumulate((count * field.size for field in fields), initial=0)
    axes = _axes(fields)
    if length != expected:
        raise InputError(f"its data unpack to {length:,} bytes, but its header states {expected:,}")
    end = _LENGTHS.size + packed_length
    _check_length(body, end)
    data = _unpacked(body[_LENGTHS.size : end], length)
    return np.column_stack(
        [binary_column(data, fields[k].kind, starts[k], fields[k].size, count) for k in axes]
    )


def _unpacked(packed: bytes, length: int) -> bytes:
    if length > MAX_FILE_BYTES:
        raise InputError(f"unpacks to more than {MAX_FILE_BYTES >> 20} MiB")
    try:
        import lzf  # rosdep does not install it
    except ImportError:
        raise InputError("is compressed, and reading that needs `pip install python-neo-lzf`") from None
    try:
        data = lzf.decompress(packed, length) if packed and length else packed
    except ValueError:
        data = None
    if data is None or len(data) != length:
        raise InputError("its compressed data are damaged")
    return data


def _axes(fields: Sequence[Field]) -> list[int]:
    return axis_indices([field.name for field in fields])


def _unpadded(fields: Sequence[Field]) -> list[Field]:
    """Writers differ in whether text and compressed data hold the padding that the header names."""
    return [field for field in fields if field.name != "_"]


def _check_length(body: bytes, length: int) -> None:
    if len(body) < length:
        raise InputError(CUT_SHORT)
    if len(body) - length > _LARGEST_PAGE or any(body[length:]):
        raise InputError(OVERLONG)
