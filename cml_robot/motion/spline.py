"""Clamped quintic B-splines over phase, with evenly spaced knots."""

from __future__ import annotations

from functools import lru_cache

import numpy as np
from scipy.interpolate import BSpline

from cml_robot.util.arrays import Array

DEGREE = 5
REST = 3  # this many equal control points at an end make velocity and acceleration zero there


def knots(count: int) -> Array:
    """Knot vector (count + 6,) of a spline with ``count`` control points."""
    return np.r_[np.zeros(DEGREE), np.linspace(0, 1, count - DEGREE + 1), np.ones(DEGREE)]


def control_phases(count: int) -> Array:
    """The phase (count,) on which each control point acts most: its Greville abscissa."""
    return np.convolve(knots(count)[1:-1], np.ones(DEGREE) / DEGREE, mode="valid")


def curve(control: Array) -> BSpline:
    """The spline with control points (M, D); call it with phases and a derivative order."""
    return BSpline.construct_fast(knots(len(control)), np.array(control, dtype=float, order="C"), DEGREE)


def initial_control(count: int, position: Array, velocity: Array, acceleration: Array) -> Array:
    """The first three of ``count`` control points, (3, D), from q and its two derivatives in phase, each (D,)."""
    span = 1 / (count - DEGREE)
    first_step = velocity * span / DEGREE
    second_step = 2 * (first_step + acceleration * span**2 / (DEGREE * (DEGREE - 1)))
    return position + np.cumsum([np.zeros(len(position)), first_step, second_step], axis=0)


def local_basis(count: int, phases: Array, derivative: int = 0) -> tuple[Array, Array]:
    """The basis without its zeros: q(phases[n]) = weights[n] @ control[first[n] : first[n] + 6].

    Returns:
        ``first`` (N,) and ``weights`` (N, 6).
    """
    first = np.minimum((phases * (count - DEGREE)).astype(int), count - DEGREE - 1)
    # Six consecutive control points differ modulo 6, so one six-column spline evaluates them all.
    values = _comb(count)(phases, derivative)
    columns = (first[:, None] + np.arange(DEGREE + 1)) % (DEGREE + 1)
    return first, np.take_along_axis(values, columns, axis=1)


def basis(count: int, phases: Array, derivative: int = 0) -> Array:
    """B (N, M) such that the derivative of q at ``phases`` (N,) is B @ control."""
    return curve(np.eye(count))(phases, derivative)


@lru_cache(maxsize=32)
def _comb(count: int) -> BSpline:
    return curve(np.eye(DEGREE + 1)[np.arange(count) % (DEGREE + 1)])
