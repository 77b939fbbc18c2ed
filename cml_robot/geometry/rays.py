"""Where rays cross triangles."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from cml_robot.geometry.box_tree import box_tree
from cml_robot.util.arrays import Array

_PADDING = 1e-9  # m, so that rounding lets no ray pass by a flat box
_MOST_PAIRS = 200_000  # of a ray and a box that are tested at once


class Crossings(NamedTuple):
    """One row (C,) for each time that a ray crosses a triangle."""

    ray: Array
    face: Array
    distance: Array  # in lengths of the ray's direction
    side: Array  # +1 from the triangle's front, -1 from its back


class RayCaster:
    """Casts rays at triangles (F, 3, 3), of which there is at least one."""

    def __init__(self, triangles: Array) -> None:
        self._triangles = triangles
        self._tree = box_tree(np.c_[triangles.min(axis=1) - _PADDING, triangles.max(axis=1) + _PADDING])

    def may_surround(self, points: Array) -> Array:
        """Whether each of points (N, 3) is within the triangles' bounding box."""
        box = self._tree.boxes[0]
        return ((points >= box[:3]) & (points <= box[3:])).all(axis=1)

    def crossings(self, origins: Array, directions: Array) -> Crossings:
        """All crossings of the rays from origins (R, 3) along directions (R, 3)."""
        tree = self._tree
        slopes = 1 / np.where(directions == 0, 1e-100, directions)
        pending = [(np.arange(len(origins)), np.zeros(len(origins), dtype=np.int64))]
        found = []
        while pending:
            rays, nodes = pending.pop()
            if len(rays) > _MOST_PAIRS:
                pending += zip(np.array_split(rays, 2), np.array_split(nodes, 2), strict=True)
                continue
            to_walls = (tree.boxes[nodes].reshape(-1, 2, 3) - origins[rays, None]) * slopes[rays, None]
            enters = np.minimum(to_walls[:, 0], to_walls[:, 1]).max(axis=1)
            leaves = np.maximum(to_walls[:, 0], to_walls[:, 1]).min(axis=1)
            meets = leaves >= np.maximum(enters, 0)
            is_leaf = tree.item[nodes] >= 0
            at_leaf = meets & is_leaf
            found.append(self._cross(origins, directions, rays[at_leaf], tree.item[nodes[at_leaf]]))
            first_children = nodes[meets & ~is_leaf] + 1
            if len(first_children):
                children = np.r_[first_children, tree.skip[first_children]]
                pending.append((np.tile(rays[meets & ~is_leaf], 2), children))
        return Crossings(*map(np.concatenate, zip(*found, strict=True)))

    def free_lengths(self, origins: Array, directions: Array) -> Array:
        """(R,): how far each ray gets before its first crossing; infinite if it has none."""
        crossings = self.crossings(origins, directions)
        lengths = np.full(len(origins), np.inf)
        np.minimum.at(lengths, crossings.ray, crossings.distance)
        return lengths

    def _cross(self, origins: Array, directions: Array, rays: Array, faces: Array) -> Crossings:
        corners = self._triangles[faces] - origins[rays, None]
        edge_normals = np.cross(corners, np.roll(corners, -1, axis=1))
        volumes = np.einsum("ni,ni->n", corners[:, 2], edge_normals[:, 0])
        # A ray crosses if it passes each edge on the side that the whole triangle is seen from.
        passes = np.einsum("nei,ni->ne", edge_normals, directions[rays])
        hit = (passes * volumes[:, None] >= 0).all(axis=1) & (passes.sum(axis=1) * volumes > 0)
        return Crossings(
            rays[hit], faces[hit], volumes[hit] / passes[hit].sum(axis=1), -np.sign(volumes[hit])
        )
