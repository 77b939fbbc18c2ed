"""The header of a PLY file, for meshes and for clouds."""

from __future__ import annotations

import codecs
import re
from typing import NamedTuple

from cml_robot.errors import InputError
from cml_robot.geometry.mesh_formats.text import bad_line, plain_text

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


class Property(NamedTuple):
    """A column. Its codes are those of the struct module."""

    name: str
    code: str
    length_code: str | None  # of a list


class Element(NamedTuple):
    """A table."""

    name: str
    rows: int
    properties: list[Property]


def split_ply(data: bytes) -> tuple[str, list[Element], bytes]:
    """The byte order, which is empty for ASCII, the elements, and the body that holds them."""
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        data = plain_text(data)
    if not (end := _HEADER_END.search(data)):
        raise InputError("is cut short or is no PLY: it has no end_header")
    byte_order, elements = _header(plain_text(data[: end.start()]))
    start = end.end()
    if byte_order:
        start += 2 if data.startswith(b"\r\n", start) else 1
    return byte_order, elements, data[start:]


def _header(text: bytes) -> tuple[str, list[Element]]:
    byte_order = None
    elements: list[Element] = []
    for number, line in enumerate(text.split(b"\n"), start=1):
        match line.decode("latin-1").lower().split():
            case [] | ["ply"] | ["comment" | "obj_info", *_]:
                pass
            case ["format", name, _] if name in _BYTE_ORDERS:
                byte_order = _BYTE_ORDERS[name]
            case ["element", name, rows] if rows.isdecimal():
                elements.append(Element(name, int(rows), []))
            case ["property", "list", length, kind, name] if elements and {length, kind} <= set(_CODES):
                elements[-1].properties.append(Property(name, _CODES[kind], _CODES[length]))
            case ["property", kind, name] if elements and kind in _CODES:
                elements[-1].properties.append(Property(name, _CODES[kind], None))
            case _:
                raise bad_line(number, line, "not a line of a PLY header")
    if byte_order is None:
        raise InputError("its header states no format")
    return byte_order, elements
