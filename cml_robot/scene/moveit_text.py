"""The ``.scene`` text that MoveIt's RViz panel exports.

After the scene's name, each object is "* id", its pose, a count of shapes, and a count of subframes with theirs. Each
shape is its type, its size, its pose and a colour. A full stop ends the file. In older files, an object has
neither a pose nor subframes.
"""

from __future__ import annotations

import io
import math

import numpy as np

from cml_robot.errors import InputError
from cml_robot.geometry.limits import check_face_count, check_obstacle_count
from cml_robot.geometry.shapes import Mesh, Shape
from cml_robot.scene.collision_objects import (
    NO_PLANES,
    ORIGIN,
    Part,
    moveit_pose,
    object_shapes,
    primitive_shape,
)
from cml_robot.util.arrays import Array

_SIZES = {"box": 3, "sphere": 1, "cylinder": 2, "cone": 2}  # how many numbers each has


class _Lines:
    """The lines after the scene's name that are not blank. ``number`` is that of the last one taken."""

    def __init__(self, text: str) -> None:
        self.number = 1
        numbered = enumerate(io.StringIO(text, newline=None), start=1)
        self._lines = ((number, line.strip()) for number, line in numbered if line.strip())
        self._next = next(self._lines, None)
        if not self.peek().startswith("*") and self.peek() != ".":
            self.take()  # the name, which may be blank

    def peek(self) -> str:
        return "" if self._next is None else self._next[1]

    def take(self) -> str:
        if self._next is None:
            raise InputError("the file ends before its closing '.', so objects may be missing")
        self.number, line = self._next
        self._next = next(self._lines, None)
        return line

    def numbers(self, count: int, what: str) -> list[float]:
        line = self.take()
        try:
            values = [float(word) for word in line.split()]
        except ValueError:
            values = []
        if len(values) != count or not all(map(math.isfinite, values)):
            raise InputError(f"expected {what}, {count} number(s) with decimal points, not {line!r:.60}")
        return values

    def counts(self, count: int, what: str) -> list[int]:
        values = self.numbers(count, what)
        if not all(value.is_integer() and 0 <= value < 2**31 for value in values):
            raise InputError(f"{what} must be whole and not negative")
        return [int(value) for value in values]

    def pose(self) -> Array:
        position = np.array(self.numbers(3, "a position"))
        return moveit_pose(position, np.array(self.numbers(4, "a quaternion")), "the quaternion")


def read_scene_text(text: str, base_from_scene: Array, where: str) -> list[Shape]:
    """The objects' shapes in the base frame, given the pose (4, 4) of the scene's frame."""
    shapes: list[Shape] = []
    face_count = 0
    if not text.strip():
        raise InputError(f"{where}: the file is empty")
    lines = _Lines(text)
    try:
        while (line := lines.take()) != ".":
            if not line.startswith("*"):
                raise InputError(f"expected '* NAME' or the closing '.', not {line!r:.60}")
            own = _object(lines, line[1:].strip() or f"object_{len(shapes)}", base_from_scene)
            shapes += own
            face_count += sum(len(shape.faces) for shape in own if isinstance(shape, Mesh))
            check_face_count(face_count)
            check_obstacle_count(len(shapes))
        if lines.peek():
            raise InputError(f"{lines.take()!r:.60} follows the closing '.', and MoveIt would ignore it")
    except InputError as error:
        raise InputError(f"{where}, line {lines.number}: {error}") from None
    return shapes


def _object(lines: _Lines, name: str, base_from_scene: Array) -> list[Shape]:
    has_pose = len(lines.peek().split()) > 1
    origin = base_from_scene @ lines.pose() if has_pose else base_from_scene
    (shape_count,) = lines.counts(1, "the number of shapes")
    check_obstacle_count(shape_count)
    parts = [_part(lines) for _ in range(shape_count)]
    (subframe_count,) = lines.counts(1, "the number of subframes") if has_pose else (0,)
    for _ in range(subframe_count):
        lines.take()  # its name
        lines.pose()
    return object_shapes(name, origin, parts) if parts else []


def _part(lines: _Lines) -> Part:
    kind = lines.take().lower()
    shape: Shape
    if kind == "mesh":
        shape = _mesh(lines)
    elif kind in _SIZES:
        size = lines.numbers(_SIZES[kind], f"the {kind}'s size")
        # Here the radius comes before the height, unlike in a message.
        shape = primitive_shape(kind, size if kind == "box" else size[::-1])
    else:
        raise InputError(NO_PLANES if kind == "plane" else f"expected the type of a shape, not {kind!r:.60}")
    pose = lines.pose()
    lines.numbers(4, "a colour")
    return shape, pose


def _mesh(lines: _Lines) -> Mesh:
    vertex_count, face_count = lines.counts(2, "the numbers of vertices and triangles")
    check_face_count(max(face_count, vertex_count // 3))
    vertices = [lines.numbers(3, "a vertex") for _ in range(vertex_count)]
    faces = [lines.counts(3, "a triangle") for _ in range(face_count)]
    return Mesh(ORIGIN, np.array(vertices), np.array(faces))
