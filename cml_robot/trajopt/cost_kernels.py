"""Assembling costs on a spline's control points, phase by phase."""

from __future__ import annotations

import numpy as np

from cml_robot.motion.spline_kernels import ORDER
from cml_robot.optim.banded_kernels import add_scaled
from cml_robot.util.arrays import Array
from cml_robot.util.compiled import bulky, compiled


@bulky
def _invert(matrix: Array) -> None:
    """In place, by Gauss-Jordan elimination, which needs no pivoting for a positive definite matrix."""
    size = len(matrix)
    for pivot in range(size):
        scale = 1 / matrix[pivot, pivot]
        matrix[pivot, pivot] = 1.0
        for j in range(size):
            matrix[pivot, j] *= scale
        for i in range(size):
            if i != pivot:
                factor = matrix[i, pivot]
                matrix[i, pivot] = 0.0
                for j in range(size):
                    matrix[i, j] -= factor * matrix[pivot, j]


@bulky
def _add_tool_precision(
    precision: Array, covariance: Array, offset: int, rows: Array, gain: float, tool: Array
) -> None:
    """Add gain · Jᵀ (J Σ Jᵀ)⁻¹ J to the D variables from ``offset``. J is ``rows`` (3, D); ``tool`` is scratch."""
    joints = rows.shape[1]
    for a in range(3):
        for b in range(3):
            tool[a, b] = 0.0
        for j in range(joints):
            spread = 0.0
            for i in range(joints):
                spread += rows[a, i] * covariance[offset + i, offset + j]
            for b in range(3):
                tool[a, b] += spread * rows[b, j]
    # Near a singularity the tool cannot move some way, which must not look like certainty.
    floor = (tool[0, 0] + tool[1, 1] + tool[2, 2]) / 6 + 1e-12
    for a in range(3):
        tool[a, a] += floor
    _invert(tool)
    for b in range(3):
        for i in range(joints):
            force = gain * (rows[0, i] * tool[0, b] + rows[1, i] * tool[1, b] + rows[2, i] * tool[2, b])
            for j in range(joints):
                precision[offset + i, offset + j] += force * rows[b, j]


@compiled
def following_precisions(
    covariance: Array, jacobians: Array, tool_weight: float, turn_weight: float, bend_length: float
) -> Array:
    """Precisions (N, 3D, 3D) of q and two derivatives, from covariances (N, 2D, 2D) and tool Jacobians (N, 6, D)."""
    samples, _, joints = jacobians.shape
    precisions = np.zeros((samples, 3 * joints, 3 * joints))
    precision = np.empty((2 * joints, 2 * joints))
    tool = np.empty((3, 3))
    for n in range(samples):
        for i in range(2 * joints):
            for j in range(2 * joints):
                precision[i, j] = covariance[n, i, j]
        _invert(precision)
        for offset in (0, joints):
            _add_tool_precision(precision, covariance[n], offset, jacobians[n, :3], tool_weight, tool)
            _add_tool_precision(precision, covariance[n], offset, jacobians[n, 3:], turn_weight, tool)
        for i in range(2 * joints):
            for j in range(2 * joints):
                precisions[n, i, j] = precision[i, j]
                if i >= joints and j >= joints:
                    precisions[n, joints + i, joints + j] = precision[i, j] * bend_length**2
    return precisions


@compiled
def tracking_terms(
    count: int, first: Array, weights: Array, targets: Array, precisions: Array
) -> tuple[Array, Array, float]:
    """The band (M·D, 6D), linear term and constant of ``costs.tracking_cost``.

    Args:
        first, weights: The local basis of each of k derivatives, (N,) and (k, N, 6).
    """
    samples, orders, joints = targets.shape
    area = joints * joints
    blocks = np.zeros((count, ORDER, area))  # [m, b] is the D x D block of control points m and m + b
    linear = np.zeros(count * joints)
    constant = 0.0
    by_orders = np.empty((orders, orders, area))  # the precision's blocks
    to_point = np.empty((orders, area))  # those between each derivative and one control point
    for n in range(samples):
        for order in range(orders):
            for i in range(joints):
                pull = 0.0
                for other in range(orders):
                    for j in range(joints):
                        entry = precisions[n, order * joints + i, other * joints + j]
                        by_orders[order, other, i * joints + j] = entry
                        pull += entry * targets[n, other, j]
                constant += pull * targets[n, order, i] / 2
                for point in range(ORDER):
                    linear[(first[n] + point) * joints + i] -= weights[order, n, point] * pull
        for later in range(ORDER):
            for order in range(orders):
                for entry_index in range(area):
                    to_point[order, entry_index] = 0.0
                for other in range(orders):
                    add_scaled(to_point[order], weights[other, n, later], by_orders[order, other])
                for point in range(later + 1):
                    add_scaled(
                        blocks[first[n] + point, later - point], weights[order, n, point], to_point[order]
                    )

    band = np.zeros((count * joints, ORDER * joints))
    for point in range(count):
        for ahead in range(ORDER):
            for i in range(joints):
                for j in range(0 if ahead else i, joints):
                    band[point * joints + i, ahead * joints + j - i] = blocks[point, ahead, i * joints + j]
    return band, linear, constant
