"""glTF, 3MF and the other formats that trimesh reads."""

from __future__ import annotations

import io
import json
from typing import Any

import numpy as np

from cml_robot.errors import InputError
from cml_robot.geometry.limits import check_face_count
from cml_robot.geometry.mesh_formats.polygons import Triangles

KINDS = ("glb", "gltf", "3mf", "3dxml", "xaml")

_TRIANGLE_FAN = 6
_APPEARANCE_EXTENSIONS = ("material", "texture", "light")
_3MF_UNITS = {
    "micron": 1e-6,
    "millimeter": 1e-3,
    "centimeter": 0.01,
    "inch": 0.0254,
    "foot": 0.3048,
    "meter": 1,
}


def read_scene_graph(data: bytes, kind: str) -> list[Triangles]:
    """The triangles of each node."""
    import trimesh  # slow to import

    try:
        if kind in ("glb", "gltf"):
            _check_gltf(_glb_header(data) if kind == "glb" else json.loads(data))
        scene: Any = trimesh.load(io.BytesIO(data), kind, force="scene", process=False, skip_materials=True)
        nodes = [scene.graph[node] for node in scene.graph.nodes_geometry]
        meshes = [(pose, scene.geometry[name]) for pose, name in nodes]
        meshes = [(pose, mesh) for pose, mesh in meshes if isinstance(mesh, trimesh.Trimesh)]
        check_face_count(sum(len(mesh.faces) for _, mesh in meshes))
        objects = []
        for pose, mesh in meshes:
            unit = _3MF_UNITS[(mesh.units or "millimeter").removesuffix("s")] if kind == "3mf" else 1
            objects.append((trimesh.transform_points(mesh.vertices, pose) * unit, np.array(mesh.faces)))
    except InputError:
        raise
    except Exception as error:  # each of trimesh's loaders fails in its own way
        raise InputError(f"cannot be read as a mesh ({error}); STL and OBJ are the safest") from None
    return objects


def _glb_header(data: bytes) -> Any:
    if int.from_bytes(data[8:12], "little") > len(data):
        raise InputError("is cut short or is no GLB: it is smaller than its header states")
    return json.loads(data[20 : 20 + int.from_bytes(data[12:16], "little")])


def _check_gltf(header: Any) -> None:
    """Refuse what shapes the geometry, but trimesh passes over."""
    meshes = header.get("meshes", [])
    primitives = [primitive for mesh in meshes for primitive in mesh["primitives"]]
    positions = [header["accessors"][primitive["attributes"]["POSITION"]] for primitive in primitives]
    extensions = [*header.get("extensionsRequired", [])]
    extensions += [name for name in header.get("extensionsUsed", []) if "instancing" in name]
    found = {
        "triangle fans": any(primitive.get("mode") == _TRIANGLE_FAN for primitive in primitives),
        "sparse accessors": any("sparse" in accessor for accessor in positions),
        "skins": bool(header.get("skins")),
        "morph targets": any(any(each.get("weights", [])) for each in (*meshes, *header.get("nodes", []))),
        **{name: not any(word in name for word in _APPEARANCE_EXTENSIONS) for name in extensions},
    }
    if unsupported := [feature for feature, is_used in found.items() if is_used]:
        raise InputError(f"uses {' and '.join(unsupported)}; export it as plain triangles")
