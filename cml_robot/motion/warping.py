"""Comparing paths whatever their timing."""

from __future__ import annotations

import numpy as np

from cml_robot.motion.warping_kernels import cheapest_matching
from cml_robot.util.arrays import Array


def arc_length(path: Array) -> Array:
    """Distance travelled (N,) along a path (N, D)."""
    return np.r_[0.0, np.cumsum(np.linalg.norm(np.diff(path, axis=0), axis=1))]


def interpolate(at: Array, known: Array, values: Array) -> Array:
    """Linear interpolation (len(at), D) of ``values`` (N, D) given at increasing ``known`` (N,)."""
    return np.column_stack([np.interp(at, known, column) for column in values.T])


def resample_evenly(path: Array, count: int) -> Array:
    """``count`` points at equal steps of arc length along a path (N, D)."""
    arc = arc_length(path)
    return interpolate(np.linspace(0, arc[-1], count), arc, path)


def warp(a: Array, b: Array, stiffness: float = 0.0, band: int | None = None) -> tuple[float, Array]:
    """Dynamic time warping of paths (N, D) and (M, D), with symmetric step weights.

    Args:
        stiffness: Added to the cost of each step on which one path waits, in the paths' unit.
        band: How many points one path may run ahead; it makes the work linear in their length.

    Returns:
        The mean distance between matched points, and the matches as index pairs (K, 2).
    """
    half_width = len(b) if band is None else band + len(b) // len(a)
    total, pairs = cheapest_matching(
        np.array(a, dtype=float, order="C"),
        np.array(b, dtype=float, order="C"),
        stiffness,
        half_width,
    )
    return total / (len(a) + len(b)), pairs
