"""Triangles that cover polygons, concave ones too."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

import mapbox_earcut
import numpy as np

from cml_robot.errors import InputError
from cml_robot.geometry.limits import check_face_count
from cml_robot.util.arrays import Array

Triangles = tuple[Array, Array]  # vertices (V, 3) and faces (F, 3)

_MAX_CORNERS = 10_000  # clipping ears takes quadratic time


def triangulate(vertices: Array, polygons: Sequence[Sequence[int] | Array]) -> Array:
    """Faces (F, 3) that cover polygons, each given as indices into vertices (V, 3)."""
    by_size = defaultdict(list)
    for polygon in polygons:
        by_size[len(polygon)].append(polygon)
    if min(by_size, default=3) < 3:
        raise InputError("a face has fewer than three corners")
    check_face_count(sum((size - 2) * len(group) for size, group in by_size.items()))
    faces = [np.zeros((0, 3), dtype=np.int64)]
    for size, group in by_size.items():
        rings = checked_indices(vertices, group)
        if size == 3:
            faces.append(rings)
            continue
        fans = _fans(rings)
        normals = _normals(vertices, fans)
        # A fan that folds back on itself reaches outside its polygon.
        folded = (np.einsum("pti,pi->pt", normals, normals.sum(axis=1)) < 0).any(axis=1)
        faces.append(fans[~folded].reshape(-1, 3))
        faces.extend(clip_ears(vertices, ring) for ring in rings[folded])
    return np.concatenate(faces)


def checked_indices(vertices: Array, indices: Sequence | Array) -> Array:
    """The indices as an array, if each names a finite one of the vertices (V, 3)."""
    array = np.array(indices, dtype=np.int64)
    if array.size and (array.min() < 0 or array.max() >= len(vertices)):
        raise InputError(f"a face names a vertex that does not exist; there are {len(vertices)}")
    if not np.isfinite(vertices[array]).all():
        raise InputError("holds coordinates that are not finite")
    return array


def clip_ears(vertices: Array, outline: Array, holes: Sequence[Array] = ()) -> Array:
    """Faces (F, 3) of one polygon, whose outline and holes are rings of indices."""
    rings = [outline, *holes]
    if sum(map(len, rings)) > _MAX_CORNERS:
        raise InputError(f"a concave face has more than {_MAX_CORNERS:,} corners; export it as triangles")
    normals = [_normals(vertices, _fans(ring[None])[0]).sum(axis=0) for ring in rings]
    corners = np.concatenate(rings)
    in_plane = np.delete(vertices[corners], np.abs(normals[0]).argmax(), axis=1)
    ends = np.cumsum([len(ring) for ring in rings]).astype(np.uint32)
    ears = mapbox_earcut.triangulate_float64(np.ascontiguousarray(in_plane), ends)
    faces = corners[ears].reshape(-1, 3)
    areas = np.linalg.norm(normals, axis=1)
    covered = np.linalg.norm(_normals(vertices, faces), axis=1).sum()
    if covered < (areas[0] - areas[1:].sum()) * (1 - 1e-6) or _crosses_itself(in_plane[: len(outline)]):
        return _fans(outline[None])[0]  # covers whatever the outline goes round, and perhaps more
    # Corners that are in line only in the plane's view were skipped.
    skipped = np.flatnonzero(~np.isin(outline, faces))
    slivers = np.c_[np.roll(outline, 1), outline, np.roll(outline, -1)][skipped]
    flipped = _normals(vertices, faces) @ normals[0] < 0
    faces[flipped] = faces[flipped, ::-1]
    return np.concatenate([faces, slivers])


def _crosses_itself(ring: Array) -> bool:
    """Whether two edges of a plane ring (N, 2) cross."""
    points = ring[:, 0] + 1j * ring[:, 1]
    ends = np.roll(points, -1)
    edges = ends - points
    noise = (1e-9 * np.abs(edges).max() ** 2) ** 2
    for start, end, edge in zip(points, ends, edges, strict=True):
        straddle_it = ((points - start) * edge.conj()).imag * ((ends - start) * edge.conj()).imag < -noise
        straddled = ((start - points) * edges.conj()).imag * ((end - points) * edges.conj()).imag < -noise
        if (straddle_it & straddled).any():
            return True
    return False


def _fans(rings: Array) -> Array:
    """Triangles (P, N - 2, 3) from the first corner of each of the rings (P, N)."""
    second = np.arange(1, rings.shape[1] - 1)
    return rings[:, np.c_[np.zeros_like(second), second, second + 1]]


def _normals(vertices: Array, faces: Array) -> Array:
    """Normals (..., 3) of faces (..., 3), as long as twice their areas."""
    a, b, c = np.moveaxis(vertices[faces], -2, 0)
    return np.cross(b - a, c - a)


def joined(objects: Sequence[Triangles]) -> Triangles:
    """One mesh of one or more."""
    firsts = np.cumsum([0, *(len(vertices) for vertices, _ in objects[:-1])])
    all_vertices = np.concatenate([vertices for vertices, _ in objects])
    all_faces = np.concatenate([faces + first for (_, faces), first in zip(objects, firsts, strict=True)])
    return all_vertices, all_faces
