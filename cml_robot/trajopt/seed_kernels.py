"""What it would cost to pass an obstacle on each side."""

from __future__ import annotations

import numpy as np

from cml_robot.geometry.distance_kernels import dot, row
from cml_robot.motion.spline_kernels import ORDER
from cml_robot.util.arrays import Array
from cml_robot.util.compiled import compiled


@compiled
def curve_compliance(inverse: Array, first: Array, weights: Array) -> Array:
    """B H⁻¹ Bᵀ (N, D, D) for the local basis B of each of N phases, from the band (M·D, 12D - 1) of H⁻¹."""
    diagonal = inverse.shape[1] // 2
    joints = (diagonal + 1) // ORDER
    compliance = np.zeros((len(first), joints, joints))
    for n in range(len(first)):
        for a in range(ORDER):
            for b in range(ORDER):
                weight = weights[n, a] * weights[n, b]
                for i in range(joints):
                    column = inverse[(first[n] + a) * joints + i, diagonal + (b - a) * joints - i :]
                    for j in range(joints):
                        compliance[n, i, j] += weight * column[j]
    return compliance


@compiled
def cheapest_sides(
    directions: Array,
    room: Array,
    gradients: Array,
    compliance: Array,
    velocities: Array,
    distinct: float,
    most: int,
) -> Array:
    """Indices of ``directions`` (K, 3), by about what it costs at least to get N pairs past along them.

    Args:
        room, gradients: How far each pair is past along each direction, (N, K) in m, and the gradients (N, K, D).
        compliance: Of the joints at each pair's phase, (N, D, D).
        velocities: Of the joints there, (N, D), per unit of phase.
        distinct: The cosine above which a direction is left out as too like a cheaper one.
        most: How many are returned at most.
    """
    pairs, count, joints = gradients.shape
    costs = np.zeros(count)
    speeds = np.zeros(count)
    top_speed = 1e-12
    for k in range(count):
        for n in range(pairs):
            give = 1e-15
            speed = 0.0
            for i in range(joints):
                speed += gradients[n, k, i] * velocities[n, i]
                for j in range(joints):
                    give += gradients[n, k, i] * compliance[n, i, j] * gradients[n, k, j]
            # Meeting the hardest row alone costs this much, which is a lower bound on meeting them all.
            costs[k] = max(costs[k], min(room[n, k], 0.0) ** 2 / give)
            speeds[k] += abs(speed)
        top_speed = max(top_speed, speeds[k])
    for k in range(count):
        # A push along the motion only changes when the link arrives.
        across_motion = 1 - (speeds[k] / top_speed) ** 2
        costs[k] /= max(across_motion, 1e-3) ** 2

    ranked = np.empty(most, np.int64)
    is_left = np.ones(count, np.bool_)
    for rank in range(most):
        cheapest = -1
        for k in range(count):
            if is_left[k] and (cheapest < 0 or costs[k] < costs[cheapest]):
                cheapest = k
        if cheapest < 0:
            return ranked[:rank]
        ranked[rank] = cheapest
        for k in range(count):
            is_left[k] &= dot(row(directions, k), row(directions, cheapest)) < distinct
    return ranked
