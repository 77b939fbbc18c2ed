"""The Object File Format of Geomview."""

from __future__ import annotations

import re

import numpy as np

from cml_robot.errors import InputError
from cml_robot.geometry.mesh_formats.polygons import Triangles, triangulate
from cml_robot.geometry.mesh_formats.text import bad_line, check_last_index, plain_text

_KEYWORD = re.compile(rb"\s*(ST)?C?N?OFF", re.IGNORECASE)


def read_off(data: bytes) -> list[Triangles]:
    """The file's one object."""
    text = re.sub(rb"#.*", b" ", plain_text(data))
    if not (keyword := _KEYWORD.match(text)):
        raise InputError("does not begin with OFF")
    lines = (b"\n" * keyword[0].count(b"\n") + text[keyword.end() :]).split(b"\n")
    rows = [(number, line) for number, line in enumerate(lines, start=1) if line.strip()]
    if not rows:
        raise InputError("is cut short before its counts")
    points = []
    polygons = []
    number, line = rows[0]
    try:
        vertex_count, face_count = map(int, line.split()[:2])
        if len(rows) - 1 != vertex_count + face_count or min(vertex_count, face_count) < 0:
            raise InputError(
                f"is cut short or damaged: it states {vertex_count} vertices and {face_count} faces, "
                f"but has {len(rows) - 1} lines for them"
            )
        for row in rows[1 : 1 + vertex_count]:
            number, line = row
            x, y, z = map(float, line.split()[:3])
            points.append((x, y, z))
        for row in rows[1 + vertex_count :]:
            number, line = row
            size, *words = line.split()
            polygons.append([int(word) for word in words[: int(size)]])  # a colour may follow
            if len(polygons[-1]) != int(size):
                raise bad_line(number, line, "the face is cut short")
    except ValueError:
        raise bad_line(number, line, "expected other numbers") from None
    vertices = np.array(points).reshape(-1, 3)
    faces = triangulate(vertices, polygons)
    check_last_index(text, polygons, len(vertices), base=0)
    return [(vertices, faces)]
