"""Mesh files, and what can be derived from triangles."""

from __future__ import annotations

from functools import lru_cache
from pathlib import Path

import numpy as np

from cml_robot.errors import InputError
from cml_robot.geometry.distance_kernels import ACCURACY, distances_to_points
from cml_robot.geometry.interior import Interior
from cml_robot.geometry.mesh_formats.reading import mesh_bytes, parse_mesh
from cml_robot.geometry.solids import Solid, hull_vertices
from cml_robot.util.arrays import Array


def read_mesh(path: Path) -> list[tuple[Array, Array]]:
    """Vertices (V, 3) and faces (F, 3) of each object in a mesh file, of which there must be one."""
    objects = parse_mesh(mesh_bytes(path), path)
    if not objects:
        raise InputError(f"{path}: holds no triangles")
    return objects


def enclosing_solid(points: Array, tolerance: float) -> Solid:
    """A solid of few vertices around the hull of points (N, 3), exceeding it by ``tolerance`` at most."""
    corners = hull_vertices(points)
    kept = np.unique(np.r_[corners.argmin(axis=0), corners.argmax(axis=0)])
    if len(corners) <= 160:
        return Solid(corners)
    outside = corners
    while True:
        distance = distances_to_points(np.ascontiguousarray(corners[kept]), np.ascontiguousarray(outside))
        if distance.max() <= tolerance - ACCURACY:
            return Solid(corners[kept], radius=tolerance)
        farthest = outside[distance.argmax()]
        kept = np.r_[kept, np.flatnonzero((corners == farthest).all(axis=1))]
        outside = outside[distance > min(tolerance - ACCURACY, distance.max() * 0.999)]


def inside_mesh(vertices: Array, faces: Array, points: Array) -> Array:
    """Whether each of points (N, 3) lies within a part of the mesh that is closed, but for small holes."""
    inside = ((points >= vertices.min(axis=0)) & (points <= vertices.max(axis=0))).all(axis=1)
    if inside.any():
        interior = _interior(np.asarray(vertices, float).tobytes(), np.asarray(faces, np.int64).tobytes())
        inside[inside] = interior.contains(points[inside])
    return inside


@lru_cache(maxsize=8)
def _interior(vertices: bytes, faces: bytes) -> Interior:
    """Kept by content, since a mesh that only moves or is sent again is a new shape each time."""
    return Interior(np.frombuffer(vertices).reshape(-1, 3), np.frombuffer(faces, np.int64).reshape(-1, 3))
