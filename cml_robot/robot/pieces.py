"""The convex pieces of a robot's concave collision meshes."""

from __future__ import annotations

import hashlib
from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple

from urdf_parser_py import urdf

from cml_robot.errors import InputError
from cml_robot.geometry import decomposition
from cml_robot.geometry.mesh_formats.reading import READER_VERSION, mesh_bytes, parse_mesh
from cml_robot.geometry.meshes import MOST_VERTICES, enclosing_solid
from cml_robot.geometry.solids import Solid
from cml_robot.robot import cache
from cml_robot.robot.urdf import Description
from cml_robot.util import archive
from cml_robot.util.arrays import finite_array
from cml_robot.util.fields import located

_CACHE_VERSION = 1


class ScaledMesh(NamedTuple):
    """A mesh file, as a collision element uses it."""

    path: Path
    scale: tuple[float, ...]

    @classmethod
    def of(cls, geometry: Any) -> ScaledMesh:
        """From a URDF's ``<mesh>``."""
        scale = finite_array(geometry.scale or [1, 1, 1], (3,), "a mesh's scale")
        return cls(Path(geometry.filename), tuple(scale.tolist()))


# By a mesh and the number of an object in its file: the solids, scaled, that together enclose that object.
Pieces = dict[tuple[ScaledMesh, int], list[Solid]]


def split_meshes(description: Description, extra: int, tolerance: float) -> Pieces:
    """The pieces of those objects in the collision meshes that are split. They are cached by the files' content.

    Args:
        extra: How many hulls the robot may gain.
        tolerance: By how much a piece may grow in return for fewer vertices, m.
    """
    if not extra:
        return {}
    copies: Counter[ScaledMesh] = Counter()
    contents = {}
    for link in description.links:
        for collision in link.collisions:
            if isinstance(collision.geometry, urdf.Mesh):
                with located(f"link {link.name}"):
                    mesh = ScaledMesh.of(collision.geometry)
                    contents[mesh] = mesh_bytes(mesh.path)
                copies[mesh] += 1
    if not copies:
        return {}

    files = [
        (hashlib.sha256(data).hexdigest(), mesh.path.suffix.lower(), mesh.scale, copies[mesh])
        for mesh, data in contents.items()
    ]
    recipe = repr((files, extra, tolerance, MOST_VERTICES, READER_VERSION, decomposition.VERSION))
    name = hashlib.sha256(recipe.encode()).hexdigest() + ".pieces"
    meshes = list(contents)
    try:
        return _unpack(cache.read(name), meshes)
    except InputError:  # not cached yet, or damaged
        pieces = _split(contents, copies, extra, tolerance)
    cache.write(name, _pack(pieces, meshes))
    return pieces


def _split(
    contents: dict[ScaledMesh, bytes], copies: Counter[ScaledMesh], extra: int, tolerance: float
) -> Pieces:
    objects = {
        (mesh, number): (vertices * mesh.scale)[faces]
        for mesh, data in contents.items()
        for number, (vertices, faces) in enumerate(parse_mesh(data, mesh.path))
    }
    found = decomposition.convex_pieces(list(objects.values()), [copies[mesh] for mesh, _ in objects], extra)
    return {
        key: [enclosing_solid(corners, tolerance) for corners in pieces]
        for key, pieces in zip(objects, found, strict=True)
        if len(pieces) > 1
    }


def _pack(pieces: Pieces, meshes: list[ScaledMesh]) -> bytes:
    rows: list[tuple[int, int, float]] = []
    arrays = {}
    for (mesh, number), solids in pieces.items():
        for solid in solids:
            arrays[str(len(rows))] = solid.vertices
            rows.append((meshes.index(mesh), number, solid.radius))
    return archive.pack("pieces", _CACHE_VERSION, {"rows": rows}, arrays)


def _unpack(data: bytes, meshes: list[ScaledMesh]) -> Pieces:
    meta, arrays = archive.unpack(data, "pieces", _CACHE_VERSION)
    pieces: Pieces = {}
    for row, (mesh, number, radius) in enumerate(meta["rows"]):
        pieces.setdefault((meshes[mesh], number), []).append(Solid(arrays[str(row)], radius=radius))
    return pieces
