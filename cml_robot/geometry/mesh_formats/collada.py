"""COLLADA, in metres by its ``<unit>``. Its ``<up_axis>`` is ignored, as in RViz and MoveIt."""

from __future__ import annotations

from collections.abc import Iterator
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import numpy as np
from scipy.spatial.transform import Rotation

from cml_robot.errors import InputError
from cml_robot.geometry.limits import check_face_count
from cml_robot.geometry.mesh_formats.polygons import Triangles, checked_indices, clip_ears, triangulate
from cml_robot.util.arrays import Array

_MAX_NODES = 100_000  # counting each instance, of which a small file can ask for billions
_TRANSFORM_SIZES = {"matrix": 16, "translate": 3, "rotate": 4, "scale": 3}
_NO_SURFACE = ("source", "vertices", "lines", "linestrips", "extra")


def read_collada(data: bytes) -> list[Triangles]:
    """The triangles of each instance of a geometry in the file's scene."""
    try:
        root = ElementTree.fromstring(data.lstrip())
    except ElementTree.ParseError as error:
        raise InputError(f"is cut short or is not valid XML: {error}") from None
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]
    if root.tag != "COLLADA":
        raise InputError("is not a COLLADA document")
    document = _Document(root)
    geometries: dict[Element, Triangles] = {}
    objects = []
    face_count = 0
    for geometry, matrix in document.instances():
        if geometry not in geometries:
            geometries[geometry] = document.triangles(geometry)
        vertices, faces = geometries[geometry]
        face_count += len(faces)
        check_face_count(face_count)
        objects.append((vertices @ matrix[:3, :3].T + matrix[:3, 3], faces))
    if not objects and root.find("library_geometries/geometry") is not None:
        raise InputError("its scene places none of its geometries")
    return objects


class _Document:
    def __init__(self, root: Element) -> None:
        self._root = root
        # By tag too, since exporters give a node and its geometry the same id.
        self._elements: dict[tuple[str, str], list[Element]] = {}
        for element in root.iterfind(".//*[@id]"):
            self._elements.setdefault((element.tag, f"#{element.get('id')}"), []).append(element)

    def instances(self) -> Iterator[tuple[Element, Array]]:
        """Each geometry that the scene places, with its matrix (4, 4) to metres in the scene's frame."""
        pending = [(self._scene(), np.diag([*[self._unit()] * 3, 1.0]))]
        for _ in range(_MAX_NODES):
            if not pending:
                return
            node, matrix = pending.pop()
            for child in node:
                if child.tag in _TRANSFORM_SIZES:
                    matrix = matrix @ _transform(child)
                elif child.tag in ("lookat", "skew", "instance_controller") and _may_hold_geometry(node):
                    raise InputError(f"<{child.tag}> is not supported; apply it before exporting")
            for instance in node.findall("instance_geometry"):
                yield self._find("geometry", instance.get("url")), matrix
            children = node.findall("node")
            children += [self._find("node", each.get("url")) for each in node.findall("instance_node")]
            pending += [(child, matrix) for child in reversed(children)]
            if len(pending) > _MAX_NODES:
                break
        raise InputError(f"has more than {_MAX_NODES:,} nodes, or one that contains itself")

    def triangles(self, geometry: Element) -> Triangles:
        """All primitives of a ``<geometry>``."""
        mesh = geometry.find("mesh")
        if mesh is None:
            raise InputError(f"geometry {geometry.get('id')} is not a <mesh>")
        positions = _child(mesh, "vertices/input[@semantic='POSITION']")
        vertices = self._points(self._find("source", positions.get("source"), within=mesh))
        faces = [_faces(vertices, child) for child in mesh if child.tag not in _NO_SURFACE]
        used, indices = np.unique(np.concatenate([np.zeros((0, 3), np.int64), *faces]), return_inverse=True)
        return vertices[used], indices.reshape(-1, 3)

    def _scene(self) -> Element:
        instance = self._root.find("scene/instance_visual_scene")
        if instance is not None:
            return self._find("visual_scene", instance.get("url"))
        scenes = self._root.findall("library_visual_scenes/visual_scene")
        if len(scenes) != 1:
            raise InputError("has no <scene> that says which geometry to use")
        return scenes[0]

    def _unit(self) -> float:
        stated = self._root.find("asset/unit")
        metres = 1.0 if stated is None else float(stated.get("meter", 1))
        if not 0 < metres < np.inf:
            raise InputError(f"its <unit> is {metres} m")
        for library in ("library_geometries", "library_nodes", "library_visual_scenes"):
            if any(float(unit.get("meter", 1)) != metres for unit in self._root.iterfind(f"{library}//unit")):
                raise InputError("its parts have a <unit> of their own; export it in one unit")
        return metres

    def _points(self, source: Element) -> Array:
        accessor = _child(source, "technique_common/accessor")
        values = _numbers(self._find("float_array", accessor.get("source"), within=source), float)
        count = int(accessor.get("count", 0))
        stride = int(accessor.get("stride", 1))
        offset = int(accessor.get("offset", 0))
        # A parameter without a name marks a value to skip.
        columns = [index for index, param in enumerate(accessor.findall("param")) if param.get("name")]
        if len(columns) < 3 or stride <= columns[2] or offset < 0:
            raise InputError(f"source {source.get('id')} does not hold X, Y and Z")
        if count and offset + (count - 1) * stride + columns[2] >= len(values):
            raise InputError(f"source {source.get('id')} holds fewer than the {count} points that it states")
        return values[offset + stride * np.arange(count)[:, None] + columns[:3]]

    def _find(self, tag: str, url: str | None, within: Element | None = None) -> Element:
        found = self._elements.get((tag, url or ""), [])
        if len(found) > 1 and within is not None:
            found = [element for element in within.findall(tag) if f"#{element.get('id')}" == url]
        if len(found) != 1:
            raise InputError(f"refers to <{tag}> {url}, of which it holds {len(found)}")
        return found[0]


def _faces(vertices: Array, primitive: Element) -> Array:
    """The triangles (F, 3) of one element such as ``<polylist>``."""
    stride = 1 + max((int(each.get("offset", 0)) for each in primitive.findall("input")), default=0)
    offset = int(_child(primitive, "input[@semantic='VERTEX']").get("offset", 0))

    def corners(element: Element) -> Array:
        indices = _numbers(element, np.int64)
        if len(indices) % stride:
            raise InputError(f"a <{primitive.tag}> is cut short within a corner")
        return checked_indices(vertices, indices[offset::stride])

    runs = [corners(element) for element in primitive.findall("p")]
    joined = np.concatenate([np.zeros(0, np.int64), *runs])
    if primitive.tag == "triangles":
        count = len(joined) / 3
        faces = joined[: len(joined) // 3 * 3].reshape(-1, 3)
    elif primitive.tag == "polylist":
        sizes = _numbers(_child(primitive, "vcount"), np.int64) if len(joined) else joined
        if sizes.sum() != len(joined):
            raise InputError("a <polylist> holds other corners than its <vcount> states")
        count = len(sizes)
        polygons = np.split(joined, np.cumsum(sizes)[:-1])
        faces = triangulate(vertices, [polygon for polygon in polygons if len(polygon) >= 3])
    elif primitive.tag == "polygons":
        holed = [
            clip_ears(vertices, corners(_child(each, "p")), [corners(hole) for hole in each.findall("h")])
            for each in primitive.findall("ph")
        ]
        count = len(runs) + len(holed)
        faces = np.concatenate([triangulate(vertices, runs), *holed])
    elif primitive.tag in ("tristrips", "trifans"):
        count = len(runs)
        faces = np.concatenate([np.zeros((0, 3), np.int64), *(_unrolled(run, primitive.tag) for run in runs)])
    else:
        raise InputError(f"<{primitive.tag}> is not a part of a <mesh>")
    if count % 1 or count < int(primitive.get("count", 0)):
        raise InputError(f"a <{primitive.tag}> holds fewer faces than it states")
    return faces


def _unrolled(run: Array, kind: str) -> Array:
    """The triangles of a strip or a fan."""
    faces = np.c_[run[:-2], run[1:-1], run[2:]]
    if kind == "trifans":
        faces[:, 0] = run[:1]
    else:
        faces[1::2] = faces[1::2, ::-1]
    return faces


def _transform(element: Element) -> Array:
    values = _numbers(element, float)
    if len(values) != _TRANSFORM_SIZES[element.tag]:
        raise InputError(
            f"a <{element.tag}> needs {_TRANSFORM_SIZES[element.tag]} numbers, not {len(values)}"
        )
    matrix = np.eye(4)
    if element.tag == "matrix":
        matrix = values.reshape(4, 4)
        if not np.allclose(matrix[3], [0, 0, 0, 1], atol=1e-5):
            raise InputError("the last row of a <matrix> must be 0 0 0 1")
    elif element.tag == "translate":
        matrix[:3, 3] = values
    elif element.tag == "scale":
        matrix[:3, :3] = np.diag(values)
    elif values[:3].any():
        axis = values[:3] / np.linalg.norm(values[:3])
        matrix[:3, :3] = Rotation.from_rotvec(axis * np.radians(values[3])).as_matrix()
    return matrix


def _may_hold_geometry(node: Element) -> bool:
    return any(
        each.tag in ("instance_geometry", "instance_node", "instance_controller") for each in node.iter()
    )


def _child(element: Element, path: str) -> Element:
    child = element.find(path)
    if child is None:
        raise InputError(f"a <{element.tag}> lacks its {path}")
    return child


def _numbers(element: Element, kind: type) -> Array:
    return np.array((element.text or "").split(), dtype=kind)
