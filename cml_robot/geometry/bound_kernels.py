"""Balls and boxes round packed solids, by which queries pass over those that are far away."""

from __future__ import annotations

import numpy as np

from cml_robot.geometry.distance_kernels import add, dot, place, row
from cml_robot.util.arrays import Array
from cml_robot.util.compiled import compiled


@compiled
def local_bounds(vertices: Array, offsets: Array, rounding: Array) -> tuple[Array, Array]:
    """The ``balls`` (P, 4) and ``extents`` (P, 3) of ``PackedSolids``."""
    balls = np.empty((len(rounding), 4))
    extents = np.empty((len(rounding), 3))
    for solid in range(len(rounding)):
        disc = rounding[solid, 0]
        for axis in range(3):
            low = np.inf
            high = -np.inf
            for vertex in range(offsets[solid], offsets[solid + 1]):
                low = min(low, vertices[vertex, axis])
                high = max(high, vertices[vertex, axis])
            balls[solid, axis] = (low + high) / 2
            extents[solid, axis] = (high - low) / 2 + (disc if axis < 2 else 0.0)
        square = 0.0
        for vertex in range(offsets[solid], offsets[solid + 1]):
            spoke = add(row(vertices, vertex), -1.0, row(balls, solid))
            square = max(square, dot(spoke, spoke))
        balls[solid, 3] = np.sqrt(square) + disc + rounding[solid, 1]
    return balls, extents


@compiled
def posed_boxes(vertices: Array, offsets: Array, rounding: Array, poses: Array) -> Array:
    """Lower and upper corners (P, 6) of axis-aligned boxes round solids at ``poses`` (P, 4, 4)."""
    boxes = np.empty((len(rounding), 6))
    for solid in range(len(rounding)):
        growth = rounding[solid, 0] + rounding[solid, 1]
        for axis in range(3):
            low = np.inf
            high = -np.inf
            for vertex in range(offsets[solid], offsets[solid + 1]):
                height = place(poses[solid], row(vertices, vertex))[axis]
                low = min(low, height)
                high = max(high, height)
            boxes[solid, axis] = low - growth
            boxes[solid, 3 + axis] = high + growth
    return boxes
