"""Wavefront OBJ."""

from __future__ import annotations

import re
from collections.abc import Iterator

import numpy as np

from cml_robot.errors import InputError
from cml_robot.geometry.mesh_formats.polygons import Triangles, triangulate
from cml_robot.geometry.mesh_formats.text import bad_line, check_last_index, plain_text

# Statements that add no surface: appearance, grouping, and curves.
_IGNORED = frozenset(
    b"vt vn vp vc g s mg usemtl mtllib usemap maplib lod bevel c_interp d_interp shadow_obj trace_obj "
    b"ctech stech cstype deg bmat step curv curv2 parm end".split()
)
_GEOMETRY = re.compile(rb"\s*[vfo]\s")


def read_obj(data: bytes) -> list[Triangles]:
    """The triangles of each ``o`` object."""
    text = plain_text(data)
    points: list[tuple[float, float, float]] = []
    objects: dict[bytes, list[list[int]]] = {}
    polygons = []
    name = b""
    points_at_last_element = 0
    for number, line in _statements(text):
        keyword, *words = line.partition(b"#")[0].lower().split()
        try:
            if keyword == b"v":
                points.append(_point(words))
            elif keyword in (b"f", b"fo"):
                polygons.append(_polygon(words, len(points)))
                objects.setdefault(name, []).append(polygons[-1])
                points_at_last_element = len(points)
            elif keyword == b"o":
                name = line.strip()[1:].strip()
            elif keyword in (b"l", b"p"):
                points_at_last_element = len(points)
            elif keyword not in _IGNORED:
                raise InputError("not a statement of a polygon mesh")
        except InputError as error:
            raise bad_line(number, line, str(error)) from None
        except ValueError:
            raise bad_line(number, line, "expected numbers, with points for decimals") from None
    vertices = np.array(points).reshape(-1, 3)
    # Last object first: the order of a robot's hulls is part of its fingerprint.
    faces = [triangulate(vertices, group) for group in reversed(objects.values())]
    # The format has no end mark, so a cut shows only in vertices that wait for their faces.
    used = np.zeros(len(vertices), dtype=bool)
    for group in faces:
        used[group] = True
    if (~used[points_at_last_element:]).sum() >= 3:
        raise InputError("seems cut short: it ends with vertices that no face uses")
    if not text.endswith(b"\n") and not used[-1:].all():
        raise InputError("seems cut short; if it is whole, end it with a line break")
    check_last_index(text, polygons, len(vertices), base=1)
    return [(vertices, group) for group in faces]


def _statements(text: bytes) -> Iterator[tuple[int, bytes]]:
    """Numbered lines that say something, with continued ones joined."""
    pending: list[bytes] = []
    for number, line in enumerate(text.split(b"\n"), start=1):
        if pending and _GEOMETRY.match(line):  # the backslash was the end of a name or a Windows path
            yield number - 1, b" ".join(pending)
            pending = []
        line = line.strip()
        if not line:
            continue
        if line.endswith(b"\\") and b"#" not in line:
            pending += line[:-1].split()
            continue
        if pending:
            line = b" ".join([*pending, line])
            pending = []
        if not line.startswith(b"#"):
            yield number, line
    if pending:
        raise InputError("is cut short: its last line is continued")


def _point(words: list[bytes]) -> tuple[float, float, float]:
    # Readers disagree on whether a weight divides the coordinates.
    if len(words) not in (3, 4, 6, 7) or (len(words) == 4 and float(words[3]) != 1):
        raise InputError("a vertex has three coordinates, and then at most a colour or a weight of 1")
    return float(words[0]), float(words[1]), float(words[2])


def _polygon(words: list[bytes], points_so_far: int) -> list[int]:
    indices = [int(word.partition(b"/")[0]) for word in words]
    if len(indices) < 3:
        raise InputError("a face needs three corners")
    if 0 in indices or min(indices) < -points_so_far:
        raise InputError("a face names a vertex that does not exist (they count from 1)")
    return [index - 1 if index > 0 else points_so_far + index for index in indices]
