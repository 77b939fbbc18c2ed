"""What a motion should be like, from demonstrations, a prior, or both."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from cml_robot.meta.adaptation import Problem, adapt
from cml_robot.motion import spline
from cml_robot.motion.gripper import GripperEvent
from cml_robot.motion.warping import interpolate
from cml_robot.optim.quadratic import Quadratic
from cml_robot.reference.reference import Reference, doubt
from cml_robot.robot.robot import Robot
from cml_robot.skills.prior import Prior
from cml_robot.trajopt.constraints.clearance import TOLERANCES
from cml_robot.trajopt.constraints.via_points import ViaPoint, ViaPoints
from cml_robot.trajopt.costs import control_bounds, fit_control, following_cost
from cml_robot.util.arrays import Array

_FIDELITY = 0.004  # share of the motion's extent that the spline may lose, as a root mean square
_FEWEST = 24
_UNLIKE = (
    2.0  # standard deviations of the demonstrations by which a prior may move a motion, as a root mean square
)


@dataclass(frozen=True, eq=False)
class Objective:
    """A cost on M control points, the spline (M, D) that it prefers, and times (N,) in s at even phases."""

    cost: Quadratic
    control: Array
    pace: Array


def control_count(reference: Reference) -> int:
    """The fewest control points that hold the reference's shape."""
    path, phases = reference.positions, reference.phases
    allowed, most = _FIDELITY * np.linalg.norm(np.ptp(path, axis=0)), max(_FEWEST, len(phases) // 3)
    count = max(_FEWEST, len(phases) // 10)
    while count < most:
        error = spline.curve(fit_control(count, phases, path))(phases) - path
        if np.sqrt((error**2).sum(axis=1).mean()) <= allowed:
            break
        count = min(count * 4 // 3, most)
    return count


def cost_phases(count: int) -> Array:
    """Where a cost on ``count`` control points is sampled."""
    return np.linspace(0, 1, 2 * count + 1)


def covariance_at(reference: Reference, phases: Array) -> Array:
    """The reference's covariance (N, 2D, 2D) at the nearest of its own phases."""
    return reference.covariance[np.round(phases * (len(reference.times) - 1)).astype(int)]


def from_demonstrations(
    robot: Robot, reference: Reference, start: Array, goal: Array, count: int | None = None
) -> Objective:
    """Follow the reference. A new start or goal is blended in by addition, so nothing is scaled or mirrored."""
    count = count or control_count(reference)
    dense = np.linspace(0, 1, max(len(reference.times), 3 * count))
    path = interpolate(dense, reference.phases, reference.positions)
    path += np.outer(_ease(1 - 2 * dense), start - path[0]) + np.outer(
        _ease(1.25 * dense - 0.25), goal - path[-1]
    )
    control, phases = fit_control(count, dense, path), cost_phases(count)
    cost = following_cost(robot, control, phases, covariance_at(reference, phases), 1 / len(phases))
    return Objective(cost, control, reference.times)


def from_path(robot: Robot, control: Array, pace: Array) -> Objective:
    """Follow the spline ``control`` (M, D) as one would a single demonstration."""
    phases = cost_phases(len(control))
    covariance = np.tile(doubt(control.shape[1], 1), (len(phases), 1, 1))
    return Objective(following_cost(robot, control, phases, covariance, 1 / len(phases)), control, pace)


def from_prior(
    robot: Robot, prior: Prior, start: Array, goal: Array, via: Sequence[ViaPoint] = ()
) -> Objective:
    """Adapt from φ with nothing but the ends and any via-points, and follow the result."""
    count = prior.network.count
    problem = Problem(Quadratic.zero(count * len(start)), *control_bounds(count, robot.limits, start, goal))
    control = adapt(prior.knowledge.parameters, problem).solution.x.reshape(count, -1)
    if via:
        problem = replace(problem, constraints=ViaPoints(robot, via, control), tolerances=TOLERANCES)
        control = adapt(prior.knowledge.parameters, problem).solution.x.reshape(count, -1)
    return from_path(robot, control, prior.pace)


def from_both(
    robot: Robot, reference: Reference, prior: Prior, start: Array, goal: Array
) -> Objective | None:
    """Adapt from φ to the demonstrations. None if the task is unlike the skill, and the prior would distort it."""
    count, ends = prior.network.count, reference.positions[[0, -1]]
    shown = from_demonstrations(robot, reference, ends[0], ends[1], count)
    inside = np.clip(ends, robot.limits.lower, robot.limits.upper)
    problem = Problem(shown.cost, *control_bounds(count, robot.limits, *inside))
    control = adapt(prior.knowledge.parameters, problem).solution.x.reshape(count, -1)
    phases, joints = cost_phases(count), len(start)
    covariance = covariance_at(reference, phases)
    moved = spline.curve(control)(phases) - interpolate(phases, reference.phases, reference.positions)
    if (moved * np.linalg.solve(covariance[:, :joints, :joints], moved[..., None])[..., 0]).sum(
        axis=1
    ).mean() > _UNLIKE**2:
        return None
    # Other ends move the motion as they moved the skill's past tasks.
    spread = prior.knowledge.parameters.centre.covariance
    at_ends = np.r_[:joints, -joints:0]
    shift = np.linalg.solve(spread[np.ix_(at_ends, at_ends)], np.r_[start, goal] - control.ravel()[at_ends])
    control = control + (spread[:, at_ends] @ shift).reshape(count, -1)
    control[: spline.REST], control[-spline.REST :] = start, goal
    return Objective(
        following_cost(robot, control, phases, covariance, 1 / len(phases)), control, reference.times
    )


def states(control: Array, phases: Array) -> Array:
    """(q, dq/dphase) of a spline at phases (N,), as (N, 2D)."""
    curve = spline.curve(control)
    return np.hstack([curve(phases), curve(phases, 1)])


def as_reference(robot: Robot, objective: Objective, gripper: Sequence[GripperEvent]) -> Reference:
    """The objective's preferred motion, as if it had been shown once."""
    joints = len(robot.joint_names)
    phases = np.linspace(0, 1, 8 * len(objective.control))
    mean = states(objective.control, phases)
    times = np.interp(phases, np.linspace(0, 1, len(objective.pace)), objective.pace)
    covariance = np.tile(doubt(joints, 1), (len(phases), 1, 1))
    return Reference(robot.joint_names, times, mean, covariance, mean[None, :, :joints], 0, gripper=gripper)


def typical_ends(prior: Prior) -> Array:
    """The skill's mean start and goal, (2, D)."""
    return np.mean(list(prior.knowledge.solutions.values()), axis=0).reshape(prior.network.count, -1)[[0, -1]]


def _ease(u: Array) -> Array:
    u = np.clip(u, 0, 1)
    return u**2 * (3 - 2 * u)
