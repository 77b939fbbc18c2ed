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

MOST_VERTICES = 1000  # of a thinned hull; the time to choose them grows with their square
_FIRST_TRIED = 8  # corners, of those that were farthest


def read_mesh(path: Path) -> list[tuple[Array, Array]]:
    """Vertices (V, 3) and faces (F, 3) of each object in a mesh file, of which there must be one."""
    objects = parse_mesh(mesh_bytes(path), path)
    if not objects:
        raise InputError(f"{path}: holds no triangles")
    return objects


def enclosing_solid(points: Array, tolerance: float, most: int = MOST_VERTICES) -> Solid:
    """A solid of few vertices around the hull of points (N, 3).

    It exceeds the hull by ``tolerance`` m at most, unless that takes more than ``most`` vertices. Then it is rounded
    by as much as those need.
    """
    corners = hull_vertices(points)
    kept = np.unique(np.r_[corners.argmin(axis=0), corners.argmax(axis=0)])
    if len(corners) <= 160:
        return Solid(corners)
    # The farthest corner is added until none is too far. A distance can only fall, so an old one is an upper bound.
    bounds = distances_to_points(corners[kept], corners)
    while True:
        farthest = _farthest_corner(corners, kept, bounds)
        if bounds[farthest] <= tolerance - ACCURACY:
            return Solid(corners[kept], radius=tolerance)
        if len(kept) >= most:
            return Solid(corners[kept], radius=float(bounds[farthest]) + ACCURACY)
        kept = np.append(kept, farthest)


def _farthest_corner(corners: Array, kept: Array, bounds: Array) -> int:
    """Which of the corners (V, 3) is farthest from the hull of those ``kept``.

    Args:
        bounds: Upper bounds on their distances, (V,), m. Those that might be the largest are made exact.
    """
    hull = corners[kept]
    first = np.argpartition(bounds, -_FIRST_TRIED)[-_FIRST_TRIED:]
    bounds[first] = distances_to_points(hull, corners[first])
    is_rival = bounds >= bounds[first].max() - ACCURACY
    is_rival[first] = False
    bounds[is_rival] = distances_to_points(hull, corners[is_rival])
    return int(bounds.argmax())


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
