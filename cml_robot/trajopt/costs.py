"""Costs and bounds on a spline's control points x, flattened row by row."""

from __future__ import annotations

import numpy as np

from cml_robot.errors import SolverError
from cml_robot.motion import spline
from cml_robot.motion.control_range import control_range
from cml_robot.motion.limits import Limits
from cml_robot.motion.spline_kernels import fitted_control
from cml_robot.optim.quadratic import Quadratic
from cml_robot.robot.robot import Robot
from cml_robot.trajopt.cost_kernels import following_precisions, tracking_terms
from cml_robot.util.arrays import Array

_TOOL_WEIGHT = 24.0  # a tool displacement costs this many times its own share of the joint cost
_TURN_WEIGHT = 1.0
_BEND_LENGTH = 0.04  # phase, at 24 control points; detours shorter than this are charged for their curvature


def tracking_cost(count: int, phases: Array, targets: Array, precisions: Array) -> Quadratic:
    """Σₙ ½ (ξₙ - targetₙ)ᵀ precisionₙ (ξₙ - targetₙ), where ξ stacks q and its first k - 1 derivatives in phase.

    Args:
        count: Control points, M.
        phases: (N,).
        targets: (N, k, D).
        precisions: (N, kD, kD).
    """
    bases = [spline.local_basis(count, phases, order) for order in range(targets.shape[1])]
    first, _ = bases[0]
    weights = np.array([values for _, values in bases])
    band, linear, constant = tracking_terms(
        count, first, weights, _own(targets), np.require(precisions, float, ["C", "W"])
    )
    return Quadratic(band.T, linear, constant)


def fit_control(count: int, phases: Array, positions: Array) -> Array:
    """Control points (M, D) of the least-squares spline through positions (N, D), at rest on its first and last."""
    control = fitted_control(*spline.local_basis(count, phases), _own(positions), count, spline.REST)
    if not len(control):
        raise SolverError(f"{len(phases)} points do not settle a spline of {count} control points")
    return control


def following_cost(
    robot: Robot, control: Array, phases: Array, covariance: Array, weight: float
) -> Quadratic:
    """The cost of leaving the spline ``control`` (M, D), low where the covariance of (q, dq/dphase) is high.

    Beside that Mahalanobis distance it charges the tool's displacement, so that the elbow gives way before the
    hand does, and the curvature of the departure.

    Args:
        phases: (N,).
        covariance: (N, 2D, 2D).
        weight: Of each phase.
    """
    targets = spline.derivatives(control, phases).swapaxes(0, 1)
    _, jacobians = robot.tool_jacobian(targets[:, 0])
    bend_length = _BEND_LENGTH * 24 / len(control)
    precisions = following_precisions(_own(covariance), jacobians, _TOOL_WEIGHT, _TURN_WEIGHT, bend_length)
    precisions *= weight
    return tracking_cost(len(control), phases, targets, precisions)


def control_bounds(count: int, limits: Limits, first: Array, last: Array) -> tuple[Array, Array]:
    """Lower and upper bounds (M·D,) that hold the whole spline within the joint limits, and fix its ends.

    Args:
        first, last: The three control points (3, D) at each end, or the position (D,) at which it rests.
    """
    lower, upper = control_range(count, limits, first, last)
    return lower.ravel(), upper.ravel()


def _own(array: Array) -> Array:
    """In the one layout that the kernels are compiled for."""
    return np.array(array, dtype=float, order="C")
