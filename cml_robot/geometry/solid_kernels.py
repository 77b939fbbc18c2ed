"""Distances between packed solids: the steps that obstacle checks and self-collision checks share."""

from __future__ import annotations

import numpy as np

from cml_robot.geometry.distance_kernels import (
    SIMPLEX_SHAPE,
    Placed,
    Vector,
    add,
    ball_radius,
    dot,
    penetration,
    place,
    row,
    separation,
)
from cml_robot.geometry.solids import PackedSolids
from cml_robot.util.arrays import Array
from cml_robot.util.compiled import borrowing, compiled, inlined


@inlined
def placed(solids: PackedSolids, index: int, pose: Array) -> Placed:
    """One solid at a pose."""
    vertices = solids.vertices[solids.offsets[index] : solids.offsets[index + 1]]
    return vertices, solids.rounding[index, 0], solids.rounding[index, 1], pose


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
def distance_of_pair(
    solids: PackedSolids,
    first: int,
    second: int,
    first_pose: Array,
    second_pose: Array,
    within: float,
    deep: bool,
    simplex: Array,
) -> tuple[float, Vector, Vector]:
    """``distance_between`` two solids of one set. If their bounding balls are ``within`` m apart, that is returned."""
    centre = place(first_pose, row(solids.balls, first))
    apart = add(centre, -1.0, place(second_pose, row(solids.balls, second)))
    if np.sqrt(dot(apart, apart)) - solids.balls[first, 3] - solids.balls[second, 3] >= within:
        return within, apart, centre
    a = placed(solids, first, first_pose)
    b = placed(solids, second, second_pose)
    return distance_between(a, b, apart, within, deep, simplex)


@compiled
def any_pair_within(solids: PackedSolids, frames: Array, poses: Array, pairs: Array, within: float) -> Array:
    """(N,): whether any pair of solids is closer than ``within`` m, at each of N sets of poses.

    Args:
        frames: The frame that each solid moves with, (P,).
        poses: Of those frames, (N, frames, 4, 4).
        pairs: Indices of solids, (K, 2).
    """
    is_near = np.zeros(len(poses), dtype=np.bool_)
    simplex = np.zeros(SIMPLEX_SHAPE)
    for n in range(len(poses)):
        for pair in range(len(pairs)):
            first = pairs[pair, 0]
            second = pairs[pair, 1]
            first_pose = poses[n, frames[first]]
            second_pose = poses[n, frames[second]]
            distance, _, _ = distance_of_pair(
                solids, first, second, first_pose, second_pose, within, False, simplex
            )
            if distance < within:
                is_near[n] = True
                break
    return is_near
