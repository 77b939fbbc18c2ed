"""Evaluating and fitting quintic splines, of which each phase depends on six consecutive control points."""

from __future__ import annotations

import numpy as np

from cml_robot.optim.banded_kernels import PADDING, factorise, solve
from cml_robot.util.arrays import Array
from cml_robot.util.compiled import compiled

ORDER = 6


@compiled
def basis_at(polynomials: Array, phases: Array) -> tuple[Array, Array]:
    """See ``spline.local_basis``. ``polynomials`` (spans, 6, 6) has each weight's powers of the share of its span."""
    spans = len(polynomials)
    first = np.empty(len(phases), np.int64)
    weights = np.zeros((len(phases), ORDER))
    for n in range(len(phases)):
        place = phases[n] * spans
        span = int(min(place, spans - 1.0)) if place > 0 else 0
        first[n] = span
        for power in range(ORDER - 1, -1, -1):
            for k in range(ORDER):
                weights[n, k] = weights[n, k] * (place - span) + polynomials[span, power, k]
    return first, weights


@compiled
def combine(first: Array, weights: Array, control: Array) -> Array:
    """B control, (N, D), for the local basis B of N phases and control points (M, D)."""
    points = np.zeros((len(first), control.shape[1]))
    for n in range(len(first)):
        for k in range(ORDER):
            for joint in range(control.shape[1]):
                points[n, joint] += weights[n, k] * control[first[n] + k, joint]
    return points


@compiled
def fitted_control(first: Array, weights: Array, points: Array, count: int, rest: int) -> Array:
    """The ``count`` control points (M, D) that fit points (N, D) best, if ``rest`` at each end lie on the end's point.

    Returns:
        None of them if there are too few points to settle them.
    """
    joints = points.shape[1]
    control = np.zeros((count, joints))
    is_free = np.ones(count, np.bool_)
    for k in range(rest):
        is_free[k] = False
        is_free[count - 1 - k] = False
        for joint in range(joints):
            control[k, joint] = points[0, joint]
            control[count - 1 - k, joint] = points[-1, joint]

    # The normal equations, for what the ends leave.
    band = np.zeros((count, ORDER))
    right = np.zeros((joints, count))
    for n in range(len(first)):
        for k in range(ORDER):
            for below in range(ORDER - k):
                band[first[n] + k, below] += weights[n, k] * weights[n, k + below]
        for joint in range(joints):
            remainder = points[n, joint]
            for k in range(ORDER):
                remainder -= weights[n, k] * control[first[n] + k, joint]
            for k in range(ORDER):
                right[joint, first[n] + k] += weights[n, k] * remainder

    factor = np.zeros((count, ORDER + PADDING))
    if not factorise(band, is_free, factor, 0):
        return np.empty((0, joints))
    for joint in range(joints):
        solve(factor, right[joint])
        for k in range(rest, count - rest):
            control[k, joint] = right[joint, k]
    return control
