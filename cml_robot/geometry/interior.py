"""Which points a mesh encloses, however its faces are wound, doubled or joined.

Faces that form a watertight shell enclose the points that the shell winds round. Each shell counts by
itself, so nested and overlapping ones do not cancel. The other faces have no inside by topology; together
they enclose a point if nearly every ray from it meets one of them.
"""

from __future__ import annotations

import numpy as np
from scipy.sparse import coo_matrix
from scipy.sparse.csgraph import connected_components

from cml_robot.geometry.rays import RayCaster
from cml_robot.geometry.solids import unique_rows
from cml_robot.util.arrays import Array

OPEN_SHARE = 0.05  # of all directions; a surface that leaves less open is closed

_WELD_DECIMALS = 6  # of a metre
_SHEET_THICKNESS = 2e-4  # m; a thinner shell is the two sides of one surface
_SHELL_RAYS = np.array([[0.5317, 0.3119, 0.7907], [-0.7129, 0.6421, 0.2903], [0.1721, -0.8311, -0.5303]])
_VIEW_RAYS = 512
_VIEW_ROUNDS = 8
_POINTS_AT_ONCE = 256


class Interior:
    """What triangles ``faces`` (F, 3) over ``vertices`` (V, 3) enclose."""

    def __init__(self, vertices: Array, faces: Array) -> None:
        vertices, faces = _welded(vertices, faces)
        faces, self._shell = _shells(faces)
        triangles = vertices[faces]
        is_closed = self._shell >= 0
        is_loose = ~is_closed
        is_loose[is_closed] = _is_sheet(triangles[is_closed], self._shell[is_closed])
        self._shell = self._shell[is_closed]
        self._closed = RayCaster(triangles[is_closed]) if is_closed.any() else None
        self._loose = RayCaster(triangles[is_loose]) if is_loose.any() else None

    def contains(self, points: Array) -> Array:
        """Whether each of points (N, 3) is enclosed."""
        inside = np.zeros(len(points), dtype=bool)
        for first in range(0, len(points), _POINTS_AT_ONCE):
            batch = np.arange(first, min(first + _POINTS_AT_ONCE, len(points)))
            if self._closed:
                inside[batch] = _in_a_shell(self._closed, self._shell, points[batch])
            if self._loose:
                batch = batch[~inside[batch] & self._loose.may_surround(points[batch])]
                inside[batch] = _is_shut_in(self._loose, points[batch])
        return inside


def _welded(vertices: Array, faces: Array) -> tuple[Array, Array]:
    """The mesh with each vertex and each face once, and without faces that are only an edge."""
    vertices, merged = unique_rows(np.round(vertices, _WELD_DECIMALS))
    faces, _ = unique_rows(np.sort(merged[faces], axis=1))
    return vertices, faces[(np.diff(faces, axis=1) != 0).all(axis=1)]


def _shells(faces: Array) -> tuple[Array, Array]:
    """The faces (F, 3) wound like their neighbours, and the watertight shell (F,) of each, or -1."""
    count = len(faces)
    if not count:
        return faces, np.zeros(0, dtype=np.int64)
    starts = faces.ravel()
    ends = np.roll(faces, -1, axis=1).ravel()
    owner = np.repeat(np.arange(count), 3)
    keys = np.minimum(starts, ends) * (faces.max() + 1) + np.maximum(starts, ends)
    _, edge, uses = np.unique(keys, return_inverse=True, return_counts=True)
    order = np.argsort(edge, kind="stable")
    one, other = order[uses[edge[order]] == 2].reshape(-1, 2).T
    # Node f is the front of face f, and node f + F its back. Like sides of neighbours are linked.
    opposed = count * (starts[one] == starts[other])
    rows = np.r_[owner[one], owner[one] + count]
    columns = np.r_[owner[other] + opposed, owner[other] + count - opposed]
    graph = coo_matrix((np.ones(len(rows)), (rows, columns)), shape=(2 * count, 2 * count))
    _, component = connected_components(graph, directed=False)
    front, back = component.astype(np.int64).reshape(2, count)
    patch = np.minimum(front, back)
    is_flipped = back < front
    # A patch is watertight if it runs along each of its edges as often one way as the other.
    sense = np.where((starts < ends) ^ is_flipped[owner], 1.0, -1.0)
    _, pair = np.unique(patch[owner] * len(uses) + edge, return_inverse=True)
    is_border = np.bincount(pair, weights=sense)[pair] != 0
    is_open = np.isin(patch, patch[owner[is_border]]) | (front == back)
    return np.where(is_flipped[:, None], faces[:, ::-1], faces), np.where(is_open, -1, patch)


def _is_sheet(triangles: Array, shell: Array) -> Array:
    """Whether the shell of each of the triangles (F, 3, 3) holds next to no volume."""
    a, b, c = np.moveaxis(triangles, 1, 0)
    normals = np.cross(b - a, c - a)
    area = np.bincount(shell, weights=np.linalg.norm(normals, axis=1) / 2)
    volume = np.bincount(shell, weights=np.einsum("ni,ni->n", a, normals) / 6)
    return (np.abs(volume) <= area / 2 * _SHEET_THICKNESS)[shell]


def _in_a_shell(caster: RayCaster, shell: Array, points: Array) -> Array:
    """Whether some shell winds round each of points (N, 3). Rays vote, since one may graze an edge."""
    ray_count = len(_SHELL_RAYS)
    crossings = caster.crossings(np.repeat(points, ray_count, axis=0), np.tile(_SHELL_RAYS, (len(points), 1)))
    pairs, pair = unique_rows(np.c_[crossings.ray, shell[crossings.face]])
    winding = np.bincount(pair, weights=crossings.side)
    enclosed_rays = np.unique(pairs[winding != 0, 0])
    return np.bincount(enclosed_rays // ray_count, minlength=len(points)) > ray_count / 2


def _is_shut_in(caster: RayCaster, points: Array) -> Array:
    """Whether too little is open, seen from each of points (N, 3) and from the middle of the space round it."""
    share, middles = _look_around(caster, points)
    viewpoints = points.copy()
    # The mouth of a deep bin looks small from its floor, but not from its middle.
    # From a corner, few rays tell where that is, so the move is made twice.
    for _ in range(2):
        unsure = np.flatnonzero((share > 0) & (share <= OPEN_SHARE))
        unsure = unsure[caster.free_lengths(viewpoints[unsure], middles[unsure] - viewpoints[unsure]) > 1]
        viewpoints[unsure] = middles[unsure]
        share[unsure], middles[unsure] = _look_around(caster, viewpoints[unsure])
    return share <= OPEN_SHARE


def _look_around(caster: RayCaster, points: Array) -> tuple[Array, Array]:
    """The open share (N,) of directions from points (N, 3), and the centroid (N, 3) of what each sees.

    Both are left unfinished for a point as soon as its share exceeds ``OPEN_SHARE``.
    """
    escaped = np.zeros(len(points))
    volume = np.full(len(points), 1e-30)
    moment = np.zeros((len(points), 3))
    shut = np.ones(len(points), dtype=bool)
    for first in range(_VIEW_ROUNDS):
        directions = _even_directions(_VIEW_RAYS)[first::_VIEW_ROUNDS]
        origins = np.repeat(points[shut], len(directions), axis=0)
        rays = np.tile(directions, (shut.sum(), 1))
        lengths = caster.free_lengths(origins, rays).reshape(-1, len(directions))
        escaped[shut] += np.isinf(lengths).sum(axis=1)
        # The space is taken to end at its opening, which is about as far as the farthest face.
        farthest = np.where(np.isinf(lengths), 0, lengths).max(axis=1, keepdims=True)
        lengths = np.minimum(lengths, farthest)
        # Each ray stands for a cone, whose centroid is three quarters along it.
        volume[shut] += (lengths**3).sum(axis=1)
        moment[shut] += 0.75 * lengths**4 @ directions
        shut = escaped <= OPEN_SHARE * _VIEW_RAYS
    return escaped / _VIEW_RAYS, points + moment / volume[:, None]


def _even_directions(count: int) -> Array:
    """Unit vectors (count, 3) on a Fibonacci spiral, none of them in a plane of the axes."""
    steps = np.arange(count) + 0.5
    heights = 1 - 2 * steps / count
    angles = np.pi * (1 + np.sqrt(5)) * steps
    radii = np.sqrt(1 - heights**2)
    return np.c_[radii * np.cos(angles), radii * np.sin(angles), heights]
