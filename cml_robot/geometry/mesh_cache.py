"""Meshes that are sent again and again at new poses, and that are read and decomposed only once."""

from __future__ import annotations

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from dataclasses import replace
from typing import Any

from cml_robot.geometry.limits import MAX_FACES
from cml_robot.geometry.shapes import Mesh, Shape
from cml_robot.util.arrays import Array, fingerprint

_MOST_MESHES = 1000

_meshes: OrderedDict[Hashable, Mesh] = OrderedDict()  # the one used last is at the end
_lock = threading.Lock()


def cached_mesh(key: Hashable, triangles: Callable[[], tuple[Array, Array]]) -> Mesh:
    """A decomposed mesh at the origin. Move it with ``replaced``.

    Args:
        key: Equal only for equal meshes.
        triangles: Gives vertices (V, 3) and faces (F, 3). It is called only if the key is not remembered.
    """
    with _lock:
        if key not in _meshes:
            mesh = Mesh((0.0, 0.0, 0.0), *triangles())
            _ = mesh.solids  # made now, for every copy to share
            _make_room(len(mesh.faces))
            _meshes[key] = mesh
        _meshes.move_to_end(key)
        return _meshes[key]


def mesh_of(vertices: Array, faces: Array) -> Mesh:
    """``cached_mesh``, remembered by its content."""
    return cached_mesh(fingerprint(vertices, faces), lambda: (vertices, faces))


def replaced(shape: Shape, **changes: Any) -> Shape:
    """``dataclasses.replace`` for the fields of ``Shape`` itself, none of which alters a mesh's solids."""
    assert changes.keys() <= Shape.__dataclass_fields__.keys()
    other = replace(shape, **changes)
    if isinstance(shape, Mesh) and "solids" in vars(shape):
        vars(other)["solids"] = shape.solids
    return other


def _make_room(face_count: int) -> None:
    """Forget the meshes that were used longest ago, so that no more is kept than one scene may hold."""
    total = face_count + sum(len(mesh.faces) for mesh in _meshes.values())
    while _meshes and (total > MAX_FACES or len(_meshes) >= _MOST_MESHES):
        _, oldest = _meshes.popitem(last=False)
        total -= len(oldest.faces)
