"""Convex solids: the one form in which distance queries see links and obstacles."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_matrix
from scipy.sparse.csgraph import connected_components
from scipy.spatial import ConvexHull, QhullError

from cml_robot.geometry.bound_kernels import local_bounds
from cml_robot.geometry.support_tables import support_table
from cml_robot.util.arrays import Array

_CORNERS = np.array(list(itertools.product((-0.5, 0.5), repeat=3)))


@dataclass(frozen=True, eq=False)
class Solid:
    """hull(vertices) ⊕ a disc in the xy plane ⊕ a ball, which covers spheres, boxes and cylinders exactly.

    Attributes:
        vertices: (V, 3), m.
        disc: Radius of the disc, m.
        radius: Radius of the ball, m.
    """

    vertices: Array
    disc: float = 0.0
    radius: float = 0.0

    @property
    def reach(self) -> float:
        """No point is farther from the origin than this, m."""
        return float(np.sqrt((self.vertices**2).sum(axis=1).max())) + self.disc + self.radius

    @property
    def is_box(self) -> bool:
        """Whether, but for its ball, it is a centred box along its own axes."""
        sizes = 2 * np.abs(self.vertices[0])
        return (
            len(self.vertices) == len(_CORNERS)
            and not self.disc
            and np.array_equal(self.vertices, _CORNERS * sizes)
        )

    @cached_property
    def table(self) -> Array:
        """See ``support_table``."""
        return support_table(self.vertices)


class PackedSolids(NamedTuple):
    """P solids as flat arrays, for compiled code."""

    vertices: Array  # (sum of V, 3)
    offsets: Array  # (P + 1,), where each solid's vertices begin
    rounding: Array  # (P, 2): disc and radius
    balls: Array  # (P, 4): centre and radius of a bounding ball
    extents: Array  # (P, 3): half the edges of a box with that centre, round all but the solid's ball
    tables: Array  # the support tables, one after another
    table_offsets: Array  # (P + 1,)


def pack_solids(solids: Sequence[Solid], with_tables: bool = False) -> PackedSolids:
    """Lay solids out for compiled code. Support tables take a millisecond each, and pay for solids that are kept."""
    counts = [len(solid.vertices) for solid in solids]
    offsets = np.cumsum([0, *counts], dtype=np.int64)
    vertices = np.ascontiguousarray(np.concatenate([np.zeros((0, 3)), *(solid.vertices for solid in solids)]))
    rounding = np.array([(solid.disc, solid.radius) for solid in solids], dtype=float).reshape(-1, 2)
    balls, extents = local_bounds(vertices, offsets, rounding)
    tables = [np.zeros(0, dtype=np.uint32)]
    table_offsets = np.zeros(len(solids) + 1, dtype=np.int64)
    if with_tables:
        tables += [solid.table for solid in solids]
        table_offsets = np.cumsum([len(table) for table in tables], dtype=np.int64)
    return PackedSolids(vertices, offsets, rounding, balls, extents, np.concatenate(tables), table_offsets)


def joined_solids(parts: Sequence[PackedSolids]) -> PackedSolids:
    """Several sets without support tables, one after another."""
    parts = [part for part in parts if len(part.balls)] or parts[:1]
    if len(parts) == 1:
        return parts[0]
    firsts = np.cumsum([0, *(len(part.vertices) for part in parts)])
    offsets = np.concatenate(
        [*(part.offsets[:-1] + first for part, first in zip(parts, firsts)), firsts[-1:]]
    )
    return PackedSolids(
        vertices=np.concatenate([part.vertices for part in parts]),
        offsets=offsets,
        rounding=np.concatenate([part.rounding for part in parts]),
        balls=np.concatenate([part.balls for part in parts]),
        extents=np.concatenate([part.extents for part in parts]),
        tables=parts[0].tables,
        table_offsets=np.zeros(len(offsets), dtype=np.int64),
    )


def box_solid(size: Sequence[float]) -> Solid:
    """A centred box with edge lengths ``size``."""
    return Solid(_CORNERS * np.array(size))


def cylinder_solid(radius: float, height: float) -> Solid:
    """A centred cylinder along z."""
    return Solid(np.array([[0.0, 0.0, -height / 2], [0.0, 0.0, height / 2]]), disc=radius)


def unique_rows(rows: Array) -> tuple[Array, Array]:
    """The distinct rows in order, and the index of each row among them. Faster than ``np.unique``."""
    order = np.lexsort(rows.T[::-1])
    ordered = rows[order]
    is_new = np.ones(len(rows), dtype=bool)
    is_new[1:] = (ordered[1:] != ordered[:-1]).any(axis=1)
    inverse = np.empty(len(rows), dtype=np.int64)
    inverse[order] = np.cumsum(is_new) - 1
    return ordered[is_new], inverse


def mesh_parts(vertices: Array, faces: Array) -> list[Array]:
    """Triangles (F_i, 3, 3) of each connected part of a mesh. Vertices that coincide count as one."""
    _, distinct_index = unique_rows(vertices)
    merged = distinct_index[faces]
    edges = (merged[:, [0, 0]].ravel(), merged[:, [1, 2]].ravel())
    graph = coo_matrix((np.ones(len(edges[0])), edges), shape=(len(vertices),) * 2)
    _, part_of_vertex = connected_components(graph, directed=False)
    labels = part_of_vertex[merged[:, 0]]
    order = np.argsort(labels, kind="stable")
    part_starts = np.flatnonzero(np.diff(labels[order])) + 1
    return np.split(vertices[faces[order]], part_starts)


def hull_vertices(points: Array) -> Array:
    """The corners (V, 3) of the convex hull of points (N, 3); all distinct points if they are flat."""
    points, _ = unique_rows(points)
    try:
        return points[ConvexHull(points).vertices]
    except QhullError:
        return points


def mesh_solids(vertices: Array, faces: Array) -> list[Solid]:
    """One solid for each closed convex part of a mesh, and one for each triangle of the other parts."""
    solids = []
    for triangles in mesh_parts(vertices, faces):
        corners = _convex_corners(triangles)
        if corners is not None:
            solids.append(Solid(corners))
        else:
            solids.extend(Solid(triangle) for triangle in triangles)
    return solids


def _is_plainly_concave(triangles: Array) -> bool:
    """Whether the plane of some sampled face cuts deep through the rest. Far cheaper than a hull."""
    if len(triangles) < 1000:
        return False
    a, b, c = np.moveaxis(triangles[np.linspace(0, len(triangles) - 1, 32).astype(int)], 1, 0)
    normals = np.cross(b - a, c - a)
    sizes = np.linalg.norm(normals, axis=1)
    sound = sizes > 0.1 * sizes.max()  # the normal of a sliver is noise
    heights = normals[sound] @ triangles[:, 0].T - (normals * a).sum(axis=1)[sound, None]
    depths = np.minimum(heights.max(axis=1), -heights.min(axis=1))
    return bool((depths > 0.05 * np.ptp(heights, axis=1)).any())


def _convex_corners(triangles: Array) -> Array | None:
    """The hull's corners (V, 3), if the triangles are its surface. A wrong yes is safe: it encloses them."""
    if len(triangles) < 4 or _is_plainly_concave(triangles):
        return None
    points, _ = unique_rows(triangles.reshape(-1, 3))
    try:
        hull = ConvexHull(points)
    except QhullError:
        return None
    a, b, c = np.moveaxis(triangles - triangles.mean(axis=(0, 1)), 1, 0)
    area = np.linalg.norm(np.cross(b - a, c - a), axis=1).sum() / 2
    volume = abs(np.einsum("ij,ij", a, np.cross(b, c))) / 6
    is_convex = abs(area / hull.area - 1) < 1e-4 and abs(volume / hull.volume - 1) < 1e-4
    return points[hull.vertices] if is_convex else None
