"""The mesh of a TRIANGLE_LIST or MESH_RESOURCE marker, scaled, in the marker's own frame."""

from __future__ import annotations

import hashlib
import os
import stat
from collections.abc import Callable, Hashable, Sequence
from pathlib import Path, PurePosixPath
from urllib.parse import unquote

import numpy as np
from visualization_msgs.msg import Marker

from cml_robot.errors import InputError
from cml_robot.geometry.limits import MAX_MESH_BYTES, check_face_count
from cml_robot.geometry.mesh_cache import cached_mesh, mesh_of
from cml_robot.geometry.mesh_formats.polygons import joined
from cml_robot.geometry.mesh_formats.reading import SUFFIXES, mesh_bytes, parse_mesh
from cml_robot.geometry.shapes import Mesh
from cml_robot.ros.conversions.messages import point_array
from cml_robot.util.arrays import Array, finite_array
from cml_robot.util.assets import package_parents


def triangle_list_mesh(marker: Marker) -> Mesh:
    """Each three points are a triangle."""
    count = len(marker.points)
    if not count or count % 3:
        raise InputError(f"its points must be three for each of one or more triangles, but are {count}")
    check_face_count(count // 3)
    vertices, corners = np.unique(point_array(marker.points, "points"), axis=0, return_inverse=True)
    return mesh_of(vertices * _scale(marker), corners.reshape(-1, 3))


def resource_mesh(marker: Marker) -> Mesh:
    """From the file in the message, or else the one that it names."""
    scale = _scale(marker)
    embedded = getattr(marker, "mesh_file", None)  # older messages lack it
    if embedded is not None and len(embedded.data):
        return _embedded_mesh(embedded.filename or marker.mesh_resource, bytes(embedded.data), scale)
    path = _resource_path(marker.mesh_resource)
    _check_suffix(str(path))
    return _parsed((path, _version(path)), lambda: mesh_bytes(path), path, scale)


def _scale(marker: Marker) -> tuple[float, ...]:
    scale = finite_array((marker.scale.x, marker.scale.y, marker.scale.z), (3,), "scale")
    if not scale.all():
        raise InputError("its scale must not be zero; 1, 1, 1 leaves a mesh as it is")
    return tuple(scale.tolist())


def _embedded_mesh(name: str, data: bytes, scale: Sequence[float]) -> Mesh:
    _check_suffix(name)
    if len(data) > MAX_MESH_BYTES:
        raise InputError(f"its mesh_file is larger than {MAX_MESH_BYTES >> 20} MiB")
    return _parsed((name, hashlib.sha256(data).digest()), lambda: data, Path(name), scale)


def _parsed(key: Hashable, read: Callable[[], bytes], path: Path, scale: Sequence[float]) -> Mesh:
    def triangles() -> tuple[Array, Array]:
        objects = parse_mesh(read(), path)
        if not objects:
            raise InputError(f"{path}: holds no triangles")
        vertices, faces = joined(objects)
        return vertices * scale, faces

    return cached_mesh((key, scale), triangles)


def _check_suffix(name: str) -> None:
    if PurePosixPath(name).suffix.lower() not in SUFFIXES:
        raise InputError(f"its mesh {name!r:.200} must have one of the suffixes {', '.join(SUFFIXES)}")


def _resource_path(resource: str) -> Path:
    scheme, _, location = resource.partition("://")
    location = unquote(location)
    if scheme == "file" and location.startswith("/"):
        return Path(location)
    if scheme == "embedded":
        raise InputError(f"its mesh_resource is {resource!r:.200}, but its mesh_file holds no data")
    package, _, rest = location.partition("/")
    if scheme != "package" or not package:
        raise InputError(
            f"its mesh_resource must be package://NAME/PATH or file:///PATH, not {resource!r:.200}"
        )
    # The first package of that name hides the others, even if it lacks the file.
    for parent in package_parents():
        if os.path.isdir(parent / package):
            return parent / package / rest.lstrip("/")
    raise InputError(
        f"the package {package!r:.60} of its mesh is not on AMENT_PREFIX_PATH or ROS_PACKAGE_PATH"
    )


def _version(path: Path) -> tuple[int, ...]:
    """What changes when a file is written or replaced, even by a copy that keeps the time of modification."""
    try:
        status = path.stat()
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}") from None
    except ValueError as error:
        raise InputError(f"{str(path)!a}: cannot be read: {error}") from None
    if not stat.S_ISREG(status.st_mode):
        raise InputError(f"{path}: cannot be read: it is not a regular file")
    return status.st_mtime_ns, status.st_ctime_ns, status.st_size, status.st_ino
