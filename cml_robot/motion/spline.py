"""Clamped quintic B-splines over phase, with evenly spaced knots."""

from __future__ import annotations

import math
from functools import lru_cache

import numpy as np
from scipy.interpolate import BSpline

from cml_robot.motion.spline_kernels import ORDER, basis_at, combine
from cml_robot.util.arrays import Array

DEGREE = 5
REST = 3  # this many equal control points at an end make velocity and acceleration zero there


@lru_cache(maxsize=256)
def even_phases(count: int) -> Array:
    """(count,), from 0 to 1. The array is shared, so it is read-only."""
    phases = np.linspace(0, 1, count)
    phases.setflags(write=False)
    return phases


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
    return np.array([position, position + first_step, position + (first_step + second_step)])


def local_basis(count: int, phases: Array, derivative: int = 0) -> tuple[Array, Array]:
    """The basis without its zeros: q(phases[n]) = weights[n] @ control[first[n] : first[n] + 6].

    Returns:
        ``first`` (N,) and ``weights`` (N, 6).
    """
    return basis_at(_polynomials(count, derivative), np.array(phases, dtype=float))


def evaluate(control: Array, phases: Array, derivative: int = 0) -> Array:
    """A derivative (N, D) of the spline with control points (M, D), at phases (N,)."""
    return combine(*local_basis(len(control), phases, derivative), np.array(control, dtype=float, order="C"))


def derivatives(control: Array, phases: Array) -> Array:
    """The spline and its first two derivatives at phases (N,), as (3, N, D)."""
    return np.array([evaluate(control, phases, order) for order in range(3)])


def basis(count: int, phases: Array, derivative: int = 0) -> Array:
    """B (N, M) such that the derivative of q at ``phases`` (N,) is B @ control."""
    return curve(np.eye(count))(phases, derivative)


@lru_cache(maxsize=256)
def _polynomials(count: int, derivative: int) -> Array:
    """(spans, powers, 6): the Taylor series of each local weight, in the share of its span."""
    spans = count - DEGREE
    # Six consecutive control points differ modulo 6, so one six-column spline evaluates them all.
    comb = curve(np.eye(ORDER)[np.arange(count) % ORDER])
    columns = (np.arange(spans)[:, None] + np.arange(ORDER)) % ORDER
    beginnings = knots(count)[DEGREE:count]
    polynomials = np.zeros((spans, ORDER, ORDER))
    for power in range(ORDER - derivative):
        values = np.take_along_axis(comb(beginnings, derivative + power), columns, axis=1)
        polynomials[:, power] = values / (math.factorial(power) * spans**power)
    return polynomials
