"""From a file to its triangles."""

from __future__ import annotations

import io
import zipfile
import zlib
from collections.abc import Callable
from functools import partial
from pathlib import Path, PurePosixPath

import numpy as np

from cml_robot.errors import InputError
from cml_robot.geometry.limits import MAX_MESH_BYTES, check_face_count
from cml_robot.geometry.mesh_formats import scene_graphs
from cml_robot.geometry.mesh_formats.collada import read_collada
from cml_robot.geometry.mesh_formats.obj import read_obj
from cml_robot.geometry.mesh_formats.off import read_off
from cml_robot.geometry.mesh_formats.ply import read_ply
from cml_robot.geometry.mesh_formats.polygons import Triangles, checked_indices
from cml_robot.geometry.mesh_formats.stl import read_stl
from cml_robot.util.arrays import Array
from cml_robot.util.fields import located, read_bytes

READER_VERSION = 2  # part of the name of all that is cached of a mesh file; raise it when a result changes

_READERS: dict[str, Callable[[bytes], list[Triangles]]] = {
    "stl": read_stl,
    "obj": read_obj,
    "dae": read_collada,
    "ply": read_ply,
    "off": read_off,
    **{kind: partial(scene_graphs.read_scene_graph, kind=kind) for kind in scene_graphs.KINDS},
}
SUFFIXES = tuple(f".{kind}" for kind in _READERS)


def mesh_bytes(path: Path) -> bytes:
    """The content of a mesh file, unless it is too large."""
    return read_bytes(path, limit=MAX_MESH_BYTES)


def parse_mesh(data: bytes, path: Path) -> list[Triangles]:
    """Each object of a file, with only the vertices that its faces use. A well-formed file may have none."""
    with located(str(path)), np.errstate(all="ignore"):  # what is not finite is refused in the end
        if not data:
            raise InputError("is empty")
        try:
            objects = _read_zip(data) if _kind(path.name) == "zip" else _read(data, _kind(path.name))
            check_face_count(sum(len(faces) for _, faces in objects))
            return [_trimmed(vertices, faces) for vertices, faces in objects if len(faces)]
        except (ValueError, TypeError, OverflowError, LookupError) as error:  # not the number that was due
            raise InputError(f"cannot be read as a mesh ({error!s:.100})") from None


def _kind(name: str) -> str:
    return PurePosixPath(name).suffix[1:].lower()


def _read(data: bytes, kind: str) -> list[Triangles]:
    if kind not in _READERS:
        raise InputError(f"'.{kind}' is not a known mesh format; known: {', '.join(_READERS)}")
    return _READERS[kind](data)


def _read_zip(data: bytes) -> list[Triangles]:
    objects = []
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            members = [each for each in archive.infolist() if not each.filename.startswith("__MACOSX/")]
            members = [each for each in members if _kind(each.filename) in _READERS]
            if sum(member.file_size for member in members) > MAX_MESH_BYTES:
                raise InputError(f"unpacks to more than {MAX_MESH_BYTES >> 20} MiB")
            for member in members:
                with located(member.filename):
                    objects += _read(archive.read(member), _kind(member.filename))
    except (zipfile.BadZipFile, zlib.error, RuntimeError, EOFError) as error:
        raise InputError(f"cannot be unpacked: {error}") from None
    return objects


def _trimmed(vertices: Array, faces: Array) -> Triangles:
    used, indices = np.unique(checked_indices(vertices, faces), return_inverse=True)
    return vertices[used], indices.reshape(-1, 3)
