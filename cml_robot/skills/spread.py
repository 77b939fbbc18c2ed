"""Where a task's takes varied, in a form that is small enough to keep for every task: position covariances by phase."""

from __future__ import annotations

from functools import partial

import numpy as np

from cml_robot.meta.prediction import Predictor
from cml_robot.motion import spline
from cml_robot.motion.warping import interpolate
from cml_robot.optim.quadratic import Quadratic
from cml_robot.reference.reference import unseen_variation
from cml_robot.robot.robot import Robot
from cml_robot.trajopt.costs import following_cost
from cml_robot.trajopt.objective import cost_phases
from cml_robot.util.arrays import Array

SPREAD_PHASES = np.linspace(0, 1, 24)
_PERSISTENCE = 0.1  # of the phase for which a deviation lasts; it gives the velocity's variance
_POOLED_TAKES = 8  # the fewest behind four tasks' spreads


def measured_spread(motions: Array) -> Array | None:
    """The covariance (24, D, D) of splines with control points (H, M, D), rad². One alone has none."""
    if len(motions) < 2:
        return None
    positions = spline.basis(motions.shape[1], SPREAD_PHASES) @ motions
    deviations = positions - positions.mean(axis=0)
    return np.einsum("hni,hnj->nij", deviations, deviations) / (len(motions) - 1)


def state_covariance(spread: Array | None, joints: int, phases: Array) -> Array:
    """The covariance (N, 2D, 2D) of (q, dq/dphase) at phases (N,). Without a spread, that of a single take."""
    if spread is None:
        return np.tile(unseen_variation(joints, 1), (len(phases), 1, 1))
    flat = interpolate(phases, SPREAD_PHASES, spread.reshape(len(spread), -1))
    of_positions = flat.reshape(-1, joints, joints)
    of_states = np.kron(np.diag([1.0, 1 / _PERSISTENCE**2]), of_positions)
    return of_states + unseen_variation(joints, _POOLED_TAKES)


def predictor(robot: Robot) -> Predictor:
    """Follows a predicted motion as the planner follows demonstrations."""
    return Predictor(len(robot.joint_names), partial(_following, robot))


def _following(robot: Robot, mean: Array, spread: Array | None) -> Quadratic:
    joints = len(robot.joint_names)
    control = mean.reshape(-1, joints)
    phases = cost_phases(len(control))
    return following_cost(robot, control, phases, state_covariance(spread, joints, phases), 1 / len(phases))
