"""Adapting a skill's prior to a task. The result is an objective, which the planner then bends round obstacles."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from cml_robot.meta.adaptation import AdaptationProblem, adapt
from cml_robot.motion import spline
from cml_robot.motion.warping import interpolate
from cml_robot.optim.quadratic import Quadratic
from cml_robot.reference.reference import Reference
from cml_robot.robot.robot import Robot
from cml_robot.skills.prior import Prior
from cml_robot.skills.spread import measured_spread, predictor, state_covariance
from cml_robot.trajopt import objective as objectives
from cml_robot.trajopt.constraints.base import TOLERANCES
from cml_robot.trajopt.constraints.via_points import ViaPoint, ViaPoints
from cml_robot.trajopt.costs import control_bounds
from cml_robot.trajopt.objective import Objective
from cml_robot.util.arrays import Array

# The demonstrations' standard deviations by which a prior may move a motion, as a root mean square.
_UNLIKE = 2.0


def from_prior(
    robot: Robot, prior: Prior, start: Array, goal: Array, via: Sequence[ViaPoint] = ()
) -> Objective:
    """Adapt from φ with nothing but the ends and any via-points, and follow the result.

    It is stiff where the takes of the most similar past tasks agreed, and gives way where they varied.

    Args:
        start, goal: Joint positions, (D,), rad.
    """
    count = prior.network.count
    lower, upper = control_bounds(count, robot.limits, start, goal)
    problem = AdaptationProblem(Quadratic.zero(count * len(start)), lower, upper)
    control = _adapted_control(prior, problem)
    if via:
        problem = replace(problem, constraints=ViaPoints(robot, via, control), tolerances=TOLERANCES)
        control = _adapted_control(prior, problem)
    return Objective(predictor(robot).cost(prior.knowledge, control.ravel()), control, prior.pace)


def from_both(
    robot: Robot, reference: Reference, prior: Prior, start: Array, goal: Array
) -> Objective | None:
    """Adapt from φ to the demonstrations. None if the task is unlike the skill, and the prior would distort it.

    Args:
        start, goal: Joint positions, (D,), rad.
    """
    count = prior.network.count
    shown_ends = reference.positions[[0, -1]]
    shown = objectives.from_demonstrations(robot, reference, shown_ends[0], shown_ends[1], count)
    ends_within_limits = np.clip(shown_ends, robot.limits.lower, robot.limits.upper)
    lower, upper = control_bounds(count, robot.limits, *ends_within_limits)
    control = _adapted_control(prior, AdaptationProblem(shown.cost, lower, upper))
    if _mean_square_deviation(control, reference) > _UNLIKE**2:
        return None
    moved = _with_ends(prior, control, start, goal)
    return objectives.from_control(robot, moved, reference)


def as_reference(robot: Robot, prior: Prior, control: Array) -> Reference:
    """A motion (M, D) that the prior predicts, with the variation that its takes would have shown."""
    known = prior.knowledge
    spread = known.past_spreads(control.shape[1]).similar(control.ravel())
    if spread is None and prior.job is not None:
        spread = measured_spread(past_motions(prior))  # in one layout, the tasks are takes of one job
    objective = objectives.from_path(robot, control, prior.pace)
    reference = objectives.as_reference(robot, objective, prior.gripper)
    return replace(reference, covariance=state_covariance(spread, control.shape[1], reference.phases))


def past_motions(prior: Prior) -> Array:
    """The control points of the skill's past tasks, (tasks, M, D)."""
    solutions = np.array(list(prior.knowledge.solutions.values()))
    return solutions.reshape(len(solutions), prior.network.count, -1)


def _adapted_control(prior: Prior, problem: AdaptationProblem) -> Array:
    adapted = adapt(prior.knowledge.parameters, problem)
    return adapted.solution.x.reshape(prior.network.count, -1)


def _mean_square_deviation(control: Array, reference: Reference) -> float:
    """The mean squared Mahalanobis distance of a spline from the reference's positions."""
    joints = control.shape[1]
    phases = objectives.cost_phases(len(control))
    covariance = objectives.covariance_at(reference, phases)[:, :joints, :joints]
    offsets = spline.curve(control)(phases) - interpolate(phases, reference.phases, reference.positions)
    whitened = np.linalg.solve(covariance, offsets[..., None])[..., 0]
    return float((offsets * whitened).sum(axis=1).mean())


def _with_ends(prior: Prior, control: Array, start: Array, goal: Array) -> Array:
    """Other ends move the motion as they moved the skill's past tasks: by Gaussian conditioning."""
    joints = len(start)
    covariance = prior.knowledge.parameters.centre.covariance
    at_ends = np.r_[:joints, -joints:0]
    end_offsets = np.r_[start, goal] - control.ravel()[at_ends]
    shift = covariance[:, at_ends] @ np.linalg.solve(covariance[np.ix_(at_ends, at_ends)], end_offsets)
    moved = control + shift.reshape(control.shape)
    moved[: spline.REST] = start
    moved[-spline.REST :] = goal
    return moved
