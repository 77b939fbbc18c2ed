"""For each direction, the few vertices of a hull that can be the farthest along it.

Directions are binned on the faces of a cube. A vertex is left out of a cell only if one other vertex is farther along all
four of the cell's corners. Every direction in the cell is a positive sum of those, so no farthest vertex is ever lost.
"""

from __future__ import annotations

import itertools

import numpy as np

from cml_robot.util.arrays import Array

GRID = 8  # cells along the edge of a face
CELLS = 6 * GRID**2
_FEWEST_VERTICES = 13  # fewer are quicker to try in turn
_OVERLAP = 1e-9  # of neighbouring cells, which covers the rounding of a direction


def _corners() -> Array:
    """(CELLS, 4, 3), in the order in which ``distance_kernels`` numbers the cells."""
    corners = np.zeros((3, 2, GRID, GRID, 4, 3))
    edges = np.linspace(-1, 1, GRID + 1)
    sides = (edges[:-1] - _OVERLAP, edges[1:] + _OVERLAP)
    for axis in range(3):
        corners[axis, ..., axis] = np.reshape([-1.0, 1.0], (2, 1, 1, 1))
        for corner, (first, second) in enumerate(itertools.product(sides, repeat=2)):
            corners[axis, ..., corner, (axis + 1) % 3] = first[:, None]
            corners[axis, ..., corner, (axis + 2) % 3] = second
    return corners.reshape(CELLS, 4, 3)


_CORNERS = _corners()


def support_table(vertices: Array) -> Array:
    """Cell c lists ``table[table[c] : table[c + 1]]``, as indices into vertices (V, 3). Empty if V is small."""
    if len(vertices) < _FEWEST_VERTICES:
        return np.zeros(0, dtype=np.uint32)
    heights = _CORNERS @ vertices.T  # (CELLS, 4, V)
    is_candidate = np.ones((CELLS, len(vertices)), dtype=bool)
    for rival in heights.argmax(axis=2).T:
        rival_heights = heights[np.arange(CELLS), :, rival]
        is_candidate &= (heights >= rival_heights[..., None]).any(axis=1)
    _, candidates = np.nonzero(is_candidate)
    starts = CELLS + 1 + np.r_[0, np.cumsum(is_candidate.sum(axis=1))]
    return np.r_[starts, candidates].astype(np.uint32)
