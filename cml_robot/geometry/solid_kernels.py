"""Distances between packed solids: the steps that obstacle checks and self-collision checks share."""

from __future__ import annotations

import numpy as np

from cml_robot.geometry.distance_kernels import (
    SIMPLEX_SHAPE,
    Placed,
    Vector,
    add,
    ball_radius,
    column,
    dot,
    penetration,
    place,
    row,
    separation,
)
from cml_robot.geometry.solids import PackedSolids
from cml_robot.util.arrays import Array
from cml_robot.util.compiled import borrowing, compiled, inlined

# Scratch space is a simplex, then the direction that last separated each of many pairs. From one pose to the next it
# usually still does, which one support point of each solid shows. It is only a guess, so pairs may share a row.
_REMEMBERED = 509
_FIRST_DIRECTION = SIMPLEX_SHAPE[0]
SCRATCH_SHAPE = (_FIRST_DIRECTION + _REMEMBERED, SIMPLEX_SHAPE[1])


@inlined
def placed(solids: PackedSolids, index: int, pose: Array) -> Placed:
    """One solid at a pose."""
    vertices = solids.vertices[solids.offsets[index] : solids.offsets[index + 1]]
    table = solids.tables[solids.table_offsets[index] : solids.table_offsets[index + 1]]
    return vertices, solids.rounding[index, 0], solids.rounding[index, 1], pose, table


@borrowing
def distance_to_box(boxes: Array, node: int, point: Vector) -> float:
    """From a point to one of axis-aligned boxes (K, 6)."""
    square = 0.0
    for k in range(3):
        square += max(boxes[node, k] - point[k], point[k] - boxes[node, 3 + k], 0.0) ** 2
    return np.sqrt(square)


@borrowing
def distance_to_extents(solids: PackedSolids, solid: int, pose: Array, offset: Vector) -> float:
    """A lower bound on the distance to a solid, from a point at ``offset`` from the centre of its ball."""
    square = 0.0
    for k in range(3):
        square += max(abs(dot(offset, column(pose, k))) - solids.extents[solid, k], 0.0) ** 2
    return np.sqrt(square) - solids.rounding[solid, 1]


@borrowing
def distance_between(
    a: Placed, b: Placed, guess: Vector, within: float, deep: bool, simplex: Array
) -> tuple[float, Vector, Vector]:
    """As ``separation``; with ``deep``, an overlap gives its depth and the way out."""
    distance, normal, point = separation(a, b, guess, (0.0, 0.0, 0.0), within, simplex)
    if deep and distance + ball_radius(a) + ball_radius(b) <= 1e-7:
        return penetration(a, b, normal, simplex)
    return distance, normal, point


@borrowing
def remembered_distance(
    a: Placed, b: Placed, pair: int, guess: Vector, within: float, deep: bool, scratch: Array
) -> tuple[float, Vector, Vector]:
    """``distance_between``, from the last direction of the ``pair``: any number that tells it from the others."""
    slot = _FIRST_DIRECTION + pair % _REMEMBERED
    if scratch[slot, 3] == pair + 1:
        guess = row(scratch, slot)
    distance, normal, point = distance_between(a, b, guess, within, deep, scratch)
    for k in range(3):
        scratch[slot, k] = normal[k]
    scratch[slot, 3] = pair + 1
    return distance, normal, point


@borrowing
def distance_of_pair(
    solids: PackedSolids,
    first: int,
    second: int,
    first_pose: Array,
    second_pose: Array,
    within: float,
    deep: bool,
    scratch: Array,
) -> tuple[float, Vector, Vector]:
    """``distance_between`` two solids of one set. If their bounding balls are ``within`` m apart, that is returned."""
    centre = place(first_pose, row(solids.balls, first))
    apart = add(centre, -1.0, place(second_pose, row(solids.balls, second)))
    if np.sqrt(dot(apart, apart)) - solids.balls[first, 3] - solids.balls[second, 3] >= within:
        return within, apart, centre
    a = placed(solids, first, first_pose)
    b = placed(solids, second, second_pose)
    return remembered_distance(a, b, 2 * (first * len(solids.balls) + second), apart, within, deep, scratch)


@compiled
def any_pair_within(solids: PackedSolids, frames: Array, poses: Array, pairs: Array, within: float) -> Array:
    """(N,): whether any pair of solids is closer than ``within`` m, at each of N sets of poses.

    Args:
        frames: The frame that each solid moves with, (P,).
        poses: Of those frames, (N, frames, 4, 4).
        pairs: Indices of solids, (K, 2).
    """
    is_near = np.zeros(len(poses), dtype=np.bool_)
    scratch = np.zeros(SCRATCH_SHAPE)
    for n in range(len(poses)):
        for pair in range(len(pairs)):
            first = pairs[pair, 0]
            second = pairs[pair, 1]
            first_pose = poses[n, frames[first]]
            second_pose = poses[n, frames[second]]
            distance, _, _ = distance_of_pair(
                solids, first, second, first_pose, second_pose, within, False, scratch
            )
            if distance < within:
                is_near[n] = True
                break
    return is_near
