"""The URDF that PyBullet gets, with meshes as the certificate sees them.

PyBullet's own readers know few formats, and turn a COLLADA file by its up axis. It takes each object of a mesh for
its convex hull, so a concave one is given to it in pieces.
"""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from cml_robot.errors import InputError
from cml_robot.geometry.mesh_formats.polygons import Triangles
from cml_robot.geometry.mesh_formats.reading import READER_VERSION, mesh_bytes, parse_mesh
from cml_robot.robot import cache
from cml_robot.robot.body import scaled_solids
from cml_robot.robot.pieces import Pieces, ScaledMesh
from cml_robot.util.arrays import Array

_HEADER = b"# converted by cml_robot\n"


def bullet_urdf(urdf: Path, pieces: Pieces, gui: bool) -> Path:
    """A copy of a URDF, whose mesh paths are absolute, with plain OBJ files for its meshes."""
    root = ElementTree.parse(urdf).getroot()
    split = {mesh for mesh, _ in pieces}
    for link in root.findall("link"):
        for part in (*link.findall("collision"), *link.findall("visual")):
            mesh = part.find("geometry/mesh")
            if mesh is None:
                continue
            path = Path(mesh.get("filename", ""))
            if part.tag == "visual":
                converted = _picture(path, gui)
            elif (scaled := _scaled(mesh)) in split:
                converted = _pieces_obj(scaled, pieces)
                mesh.set("scale", "1 1 1")
            else:
                converted = _plain_obj(path)
            if converted is None:
                link.remove(part)
            else:
                mesh.set("filename", str(converted))
    xml = ElementTree.tostring(root)
    return cache.write(f"{hashlib.sha256(xml).hexdigest()}.urdf", xml)


def hulls_obj(parts: Sequence[Array]) -> Path:
    """An OBJ file of which PyBullet makes a hull for each part's vertices (V, 3)."""
    objects = []
    for vertices in parts:
        # Only vertices that a face uses are read, and any faces will do.
        faces = (np.arange(len(vertices))[:, None] + np.arange(3)) % len(vertices)
        objects.append((vertices, faces))
    text = _obj_text(objects)
    return cache.write(f"{hashlib.sha256(text).hexdigest()}.obj", text)


def _scaled(mesh: ElementTree.Element) -> ScaledMesh:
    scale = mesh.get("scale", "1 1 1").split()
    return ScaledMesh(Path(mesh.get("filename", "")), tuple(map(float, scale)))


def _pieces_obj(mesh: ScaledMesh, pieces: Pieces) -> Path:
    """An OBJ file, already scaled, with an object for each piece and for each object that is not split."""
    parts = []
    for number, whole in enumerate(scaled_solids(mesh)):
        parts += [solid.vertices for solid in pieces.get((mesh, number), [whole])]
    return hulls_obj(parts)


def _picture(path: Path, gui: bool) -> Path | None:
    """What to show for a visual mesh. An OBJ file is left as it is, for the sake of its colours."""
    if path.suffix.lower() == ".obj" and path.is_file():
        return path
    try:
        return _plain_obj(path) if gui else None
    except InputError:  # only the picture suffers
        return None


def _plain_obj(path: Path) -> Path | None:
    """The file's objects as an OBJ file, of which PyBullet makes a hull each. None if there are none."""
    data = mesh_bytes(path)
    name = f"{hashlib.sha256(data).hexdigest()}{path.suffix}.{READER_VERSION}.obj"
    text = cache.read(name) or _obj_text(parse_mesh(data, path))
    return None if text == _HEADER else cache.write(name, text)


def _obj_text(objects: list[Triangles]) -> bytes:
    lines = []
    first = 1
    for index, (vertices, faces) in enumerate(objects):
        lines.append(f"o part_{index}\n")
        lines += [f"v {x!r} {y!r} {z!r}\n" for x, y, z in vertices.tolist()]
        lines += [f"f {a} {b} {c}\n" for a, b, c in (faces + first).tolist()]
        first += len(vertices)
    return _HEADER + "".join(lines).encode()
