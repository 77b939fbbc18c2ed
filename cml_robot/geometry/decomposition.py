"""Convex pieces that together enclose a mesh, and hug it more closely than its hull does.

The mesh is cut by planes. Each half keeps its share of the triangles, and both are capped with the convex hull of the
cross-section. A piece is the hull of its triangles, caps included, so no point of the surface is lost.

Nor is a point that the triangles shut in. The space that it can reach ends, in the plane, within the cross-section's
hull, so the cap shuts it into its half; and a point that is shut in lies in the hull of what shuts it in. None of this
asks that faces be wound alike, joined or manifold, and it holds whichever planes are chosen. The search for good planes
and the estimate of concavity decide only how tight the pieces are.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence

import numpy as np
from scipy.spatial import ConvexHull, QhullError, cKDTree

from cml_robot.geometry.solids import unique_rows
from cml_robot.util.arrays import Array

VERSION = 2  # part of the name of cached pieces; raise it when a result changes

_TOLERANCE = 0.01  # m by which a piece of an ordinary link may stand off the mesh
# For a finger it is less, and for the arm of a large robot more: it stays within these shares of the mesh's diagonal.
_LEAST_SHARE = 0.015
_MOST_SHARE = 0.07
_LEAST_TOLERANCE = 0.003  # m, however small the mesh
_SURFACE_SAMPLES = 4000
_HULL_SAMPLES = 500
_NEIGHBOURS = 6  # surface samples whose triangles are measured from a point
_SKETCH_CELLS = 12  # along each edge of a piece's box; planes are tried on one vertex from each cell
_OFFSETS = 5  # planes tried across each axis
_REFINEMENTS = 5  # halvings of their spacing, round the best one


def convex_pieces(meshes: Sequence[Array], copies: Sequence[int], extra: int) -> list[list[Array]]:
    """For each mesh, the corners (V_i, 3) of convex pieces that together enclose it. A nearly convex one stays whole.

    Args:
        meshes: The triangles (F_i, 3, 3) of each, m.
        copies: How often each is used, and so how much a piece of it counts.
        extra: How many more pieces than meshes there may be. The most concave piece of all is cut first.
    """
    pieces = [[_Piece(triangles)] for triangles in meshes]
    tolerances = [_tolerance(triangles) for triangles in meshes]
    concave = [mesh for mesh, (whole,) in enumerate(pieces) if whole.concavity > 2 * tolerances[mesh]]
    while True:
        candidates = [
            (piece.concavity / tolerances[mesh], mesh, piece)
            for mesh in concave
            for piece in pieces[mesh]
            if piece.concavity > tolerances[mesh] and copies[mesh] <= extra
        ]
        if not candidates:
            break
        _, mesh, worst = max(candidates, key=lambda candidate: candidate[0])
        halves = cut(worst.triangles, *_best_plane(worst.triangles))
        pieces[mesh].remove(worst)
        pieces[mesh] += [_Piece(half) for half in halves if len(half)]
        extra -= copies[mesh]
    return [
        [piece.corners for piece in _merged(own, tolerance)] for own, tolerance in zip(pieces, tolerances)
    ]


def _tolerance(triangles: Array) -> float:
    """How far, m, a piece's hull may stand off these triangles (F, 3, 3). An uncut hull may stand off twice as far."""
    diagonal = np.linalg.norm(np.ptp(triangles.reshape(-1, 3), axis=0))
    tolerance = np.clip(_TOLERANCE, _LEAST_SHARE * diagonal, _MOST_SHARE * diagonal)
    return max(float(tolerance), _LEAST_TOLERANCE)


def cut(triangles: Array, normal: Array, offset: float) -> tuple[Array, Array]:
    """The capped halves (F_i, 3, 3) of triangles (F, 3, 3), below and above the plane ``normal`` · x = ``offset``."""
    heights = triangles @ normal - offset
    is_above = heights > 0
    count = is_above.sum(axis=1)
    crosses = (count == 1) | (count == 2)

    # Each triangle that crosses is turned so that its first corner is alone on its side.
    tip_is_above = count[crosses] == 1
    tip_index = (is_above[crosses] == tip_is_above[:, None]).argmax(axis=1)
    order = (tip_index[:, None] + np.arange(3)) % 3
    rows = np.flatnonzero(crosses)[:, None]
    tip, left, right = np.moveaxis(triangles[rows, order], 1, 0)
    tip_height, left_height, right_height = heights[rows, order].T
    on_left = _crossings(tip, left, tip_height, left_height)
    on_right = _crossings(tip, right, tip_height, right_height)
    tips = np.stack([tip, on_left, on_right], axis=1)
    stumps = np.stack([np.stack([on_left, left, right], 1), np.stack([on_left, right, on_right], 1)], axis=1)

    cap = _cap(np.vstack([on_left, on_right]), normal)
    below = [triangles[count == 0], tips[~tip_is_above], stumps[tip_is_above].reshape(-1, 3, 3), cap]
    above = [triangles[count == 3], tips[tip_is_above], stumps[~tip_is_above].reshape(-1, 3, 3), cap]
    return np.concatenate(below), np.concatenate(above)


def _crossings(starts: Array, ends: Array, start_heights: Array, end_heights: Array) -> Array:
    """Where (N, 3) segments meet a plane, given the heights (N,) of their ends on either side of it."""
    shares = start_heights / (start_heights - end_heights)
    return starts + shares[:, None] * (ends - starts)


def _cap(section: Array, normal: Array) -> Array:
    """Triangles (F, 3, 3) that cover the convex hull of points (N, 3) in a plane."""
    if len(section) < 3:  # one triangle crosses, or none, so nothing is shut in
        return np.zeros((0, 3, 3))
    _, _, axes = np.linalg.svd(normal[None])
    # Joggling keeps Qhull from refusing a thin section. It only picks the points, which are used unmoved.
    ring = section[ConvexHull(section @ axes[1:].T, qhull_options="QJ").vertices]
    middle = np.broadcast_to(ring.mean(axis=0), ring.shape)
    return np.stack([middle, ring, np.roll(ring, 1, axis=0)], axis=1)


class _Piece:
    """Triangles (F, 3, 3), and their convex hull.

    Attributes:
        corners: Of the hull, (V, 3).
        concavity: About how far the hull's surface gets from the triangles, m. A flat piece counts as convex.
    """

    def __init__(self, triangles: Array, points: Array | None = None) -> None:
        """``points`` (N, 3) have the same hull as the triangles, if fewer such are known."""
        if points is None:
            points, _ = unique_rows(triangles.reshape(-1, 3))
        hull = _hull(points)
        self.triangles = triangles
        self.corners = points if hull is None else points[hull.vertices]
        self.concavity = 0.0 if hull is None else _farthest(points[hull.simplices], triangles)


def _farthest(surface: Array, triangles: Array) -> float:
    """About how far, m, a surface of triangles (S, 3, 3) gets from other triangles (F, 3, 3)."""
    points, _ = _samples(surface, _HULL_SAMPLES)
    marks, owners = _samples(triangles, _SURFACE_SAMPLES)
    _, nearest = cKDTree(marks, balanced_tree=False).query(points, _NEIGHBOURS)
    candidates = triangles[owners[nearest.ravel()]]
    distances = _distances(np.repeat(points, _NEIGHBOURS, axis=0), candidates)
    return float(distances.reshape(nearest.shape).min(axis=1).max())


def _hull(points: Array) -> ConvexHull | None:
    """None if the points (N, 3) are flat."""
    if len(points) < 4:
        return None
    try:
        return ConvexHull(points)
    except QhullError:
        return None


def _volume(points: Array) -> float:
    hull = _hull(points)
    return 0.0 if hull is None else float(hull.volume)


def _samples(triangles: Array, count: int) -> tuple[Array, Array]:
    """Points (count, 3) spread evenly by area over triangles (F, 3, 3), and the triangle (count,) of each."""
    a, b, c = np.moveaxis(triangles, 1, 0)
    areas = np.cumsum(np.linalg.norm(np.cross(b - a, c - a), axis=1))
    steps = np.arange(count) + 0.5
    owners = np.searchsorted(areas, steps / count * areas[-1])
    # The R2 sequence, folded from the unit square into a triangle.
    shares = np.outer(steps, [0.7548776662466927, 0.5698402909980532]) % 1
    shares = np.where(shares.sum(axis=1, keepdims=True) > 1, 1 - shares, shares)
    weights = np.c_[1 - shares.sum(axis=1), shares]
    return np.einsum("ni,nij->nj", weights, triangles[owners]), owners


def _distances(points: Array, triangles: Array) -> Array:
    """(N,): from each of points (N, 3) to its own of triangles (N, 3, 3), m."""
    edges = np.roll(triangles, -1, axis=1) - triangles
    spokes = points[:, None] - triangles
    shares = np.einsum("nij,nij->ni", spokes, edges) / np.maximum(
        np.einsum("nij,nij->ni", edges, edges), 1e-30
    )
    off_edges = spokes - np.clip(shares, 0, 1)[..., None] * edges
    to_edges = np.sqrt(np.einsum("nij,nij->ni", off_edges, off_edges).min(axis=1))
    normals = np.cross(edges[:, 0], edges[:, 1])
    is_over_face = (np.einsum("nij,nj->ni", np.cross(edges, spokes), normals) > 0).all(axis=1)
    to_plane = np.abs(np.einsum("nj,nj->n", spokes[:, 0], normals))
    to_plane /= np.maximum(np.linalg.norm(normals, axis=1), 1e-30)
    return np.where(is_over_face, to_plane, to_edges)


class _Sketch:
    """Triangles (F, 3, 3) thinned to a few vertices and edges, on which planes are quick to try."""

    def __init__(self, triangles: Array) -> None:
        points = triangles.reshape(-1, 3)
        cells = ((points - points.min(axis=0)) / np.ptp(points, axis=0) * _SKETCH_CELLS).astype(np.int64)
        keys = np.ravel_multi_index(tuple(cells.T), (_SKETCH_CELLS + 1,) * 3)
        _, first, merged = np.unique(keys, return_index=True, return_inverse=True)
        self.points = points[first]
        faces = merged.reshape(-1, 3)
        edges = np.stack([faces, np.roll(faces, 1, axis=1)], axis=2).reshape(-1, 2)
        self._edges, _ = unique_rows(np.sort(edges, axis=1))

    def volume_after_cut(self, normal: Array, offset: float) -> float:
        """Of the hulls of both halves, m³."""
        heights = self.points @ normal - offset
        is_above = heights > 0
        starts, ends = self._edges[is_above[self._edges[:, 0]] != is_above[self._edges[:, 1]]].T
        section = _crossings(self.points[starts], self.points[ends], heights[starts], heights[ends])
        volume = sum(_volume(np.vstack([self.points[side], section])) for side in (is_above, ~is_above))
        return round(
            volume, 12
        )  # so that the last bit does not choose between the planes of a symmetric mesh


def _best_plane(triangles: Array) -> tuple[Array, float]:
    """The normal (3,) and offset of a plane that leaves the hulls of the halves small."""
    sketch = _Sketch(triangles)
    low = sketch.points.min(axis=0)
    spacings = np.ptp(sketch.points, axis=0) / (_OFFSETS + 1)
    normals = np.eye(3)
    planes = [
        (axis, low[axis] + step * spacings[axis]) for axis in range(3) for step in range(1, _OFFSETS + 1)
    ]
    volume, axis, offset = min((sketch.volume_after_cut(normals[axis], at), axis, at) for axis, at in planes)
    spacing = spacings[axis]
    for _ in range(_REFINEMENTS):
        spacing /= 2
        beside = [
            (sketch.volume_after_cut(normals[axis], at), at) for at in (offset - spacing, offset + spacing)
        ]
        volume, offset = min((volume, offset), *beside)
    return normals[axis], offset


def _merged(pieces: list[_Piece], tolerance: float) -> list[_Piece]:
    """Fewer pieces, as a greedy cut often parts what one hull covers as well."""
    allowed = max(tolerance, *(piece.concavity for piece in pieces))
    pieces = list(pieces)
    pairs = list(itertools.combinations(pieces, 2))
    while pairs:
        first, second = pairs.pop()
        if first not in pieces or second not in pieces or _gap_between_boxes(first, second) > allowed:
            continue
        union = _Piece(
            np.concatenate([first.triangles, second.triangles]), np.vstack([first.corners, second.corners])
        )
        if union.concavity <= allowed:
            pieces.remove(first)
            pieces.remove(second)
            pairs += [(other, union) for other in pieces]
            pieces.append(union)
    return pieces


def _gap_between_boxes(first: _Piece, second: _Piece) -> float:
    """Along the axis on which the pieces are farthest apart, m."""
    lower = np.maximum(first.corners.min(axis=0), second.corners.min(axis=0))
    upper = np.minimum(first.corners.max(axis=0), second.corners.max(axis=0))
    return float((lower - upper).max())
