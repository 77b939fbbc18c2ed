"""What a motion should be like: a cost for leaving what was shown, and a pace."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from cml_robot.motion import spline
from cml_robot.motion.gripper import GripperEvent
from cml_robot.motion.state import State
from cml_robot.motion.warping import interpolate
from cml_robot.optim.quadratic import Quadratic
from cml_robot.reference.reference import Reference, unseen_variation
from cml_robot.robot.robot import Robot
from cml_robot.trajopt.costs import fit_control, following_cost
from cml_robot.util.arrays import Array

_FIDELITY = 0.004  # share of the motion's extent that the spline may lose, as a root mean square
_FEWEST = 24  # control points
# A moving start fixes three control points. They are this close, so that the arm can still swerve.
_AGILE_SPAN = 0.1  # s
_MOST_AGILE = 60  # control points


@dataclass(frozen=True, eq=False)
class Objective:
    """A cost on M control points, the spline (M, D) that it prefers, and times (N,) in s at even phases."""

    cost: Quadratic
    control: Array
    pace: Array


def control_count(reference: Reference) -> int:
    """The fewest control points that hold the reference's shape."""
    path = reference.positions
    phases = reference.phases
    most = max(_FEWEST, len(phases) // 3)
    count = max(_FEWEST, len(phases) // 10)
    extent = path.max(axis=0) - path.min(axis=0)
    while count < most:
        error = spline.evaluate(fit_control(count, phases, path), phases) - path
        if np.vdot(error, error) / len(error) <= _FIDELITY**2 * (extent @ extent):
            break
        count = min(count * 4 // 3, most)
    return count


def cost_phases(count: int) -> Array:
    """Where a cost on ``count`` control points is sampled."""
    return spline.even_phases(2 * count + 1)


def covariance_at(reference: Reference, phases: Array) -> Array:
    """The reference's covariance (N, 2D, 2D) at the nearest of its own phases."""
    return reference.covariance[np.round(phases * (len(reference.times) - 1)).astype(int)]


def from_demonstrations(
    robot: Robot, reference: Reference, start: Array, goal: Array, count: int | None = None
) -> Objective:
    """Follow the reference. A new start or goal (D,) is blended in by addition, so nothing is scaled or mirrored.

    Args:
        count: Control points; by default as many as the reference needs.
    """
    count = count or control_count(reference)
    return from_control(robot, fit_control(count, *_blended(reference, start, goal, count)), reference)


def from_motion(
    robot: Robot, reference: Reference, start: State, goal: Array, speed: float
) -> tuple[Objective, float]:
    """``from_demonstrations``, for an arm that is on its way at ``speed`` times the reference's pace.

    Returns:
        The objective, and the dt/dphase (s) at which its spline begins in the state ``start``.
    """
    seconds = reference.times[-1] / speed
    count = max(control_count(reference), min(round(seconds / _AGILE_SPAN), _MOST_AGILE))
    phases, path = _blended(reference, start.position, goal, count)
    as_paced = (reference.times[1] - reference.times[0]) * (len(reference.times) - 1) / speed
    as_moving = np.linalg.norm(path[1] - path[0]) / phases[1] / (np.linalg.norm(start.velocity) + 1e-12)
    slowness = float(np.clip(as_moving, as_paced / 10, as_paced))
    control = fit_control(count, phases, path)
    control[: spline.REST] = spline.initial_control(
        count, start.position, start.velocity * slowness, start.acceleration * slowness**2
    )
    # A fit that begins at rest has to catch up. The path's own points follow on smoothly from a moving start.
    joining = slice(spline.REST, 2 * spline.ORDER)
    control[joining] = interpolate(spline.control_phases(count)[joining], phases, path)
    return from_control(robot, control, reference), slowness


def _blended(reference: Reference, start: Array, goal: Array, count: int) -> tuple[Array, Array]:
    """Enough phases (N,) for ``count`` control points, and the path (N, D) from ``start`` to ``goal``."""
    dense = spline.even_phases(max(len(reference.times), 3 * count))
    path = reference.positions
    if len(path) < len(dense):
        path = interpolate(dense, reference.phases, path)
    offsets = _end_shares(len(dense)) @ np.array([start - path[0], goal - path[-1]])
    return dense, path + offsets


@lru_cache(maxsize=64)
def _end_shares(samples: int) -> Array:
    """(samples, 2): the start's offset fades over the first half, and the goal's grows over the last four fifths."""
    phases = spline.even_phases(samples)
    return np.c_[_ease(1 - 2 * phases), _ease(1.25 * phases - 0.25)]


def from_control(robot: Robot, control: Array, reference: Reference) -> Objective:
    """Follow the spline ``control`` (M, D), with the reference's stiffness and pace."""
    phases = cost_phases(len(control))
    cost = following_cost(robot, control, phases, covariance_at(reference, phases), 1 / len(phases))
    return Objective(cost, control, reference.times)


def from_path(robot: Robot, control: Array, pace: Array) -> Objective:
    """Follow the spline ``control`` (M, D) as one would a single demonstration."""
    phases = cost_phases(len(control))
    covariance = np.tile(unseen_variation(control.shape[1], 1), (len(phases), 1, 1))
    return Objective(following_cost(robot, control, phases, covariance, 1 / len(phases)), control, pace)


def states(control: Array, phases: Array) -> Array:
    """(q, dq/dphase) of a spline at phases (N,), as (N, 2D)."""
    return np.hstack([spline.evaluate(control, phases), spline.evaluate(control, phases, 1)])


def as_reference(robot: Robot, objective: Objective, gripper: Sequence[GripperEvent]) -> Reference:
    """The objective's preferred motion, as if it had been shown once."""
    joints = len(robot.joint_names)
    phases = np.linspace(0, 1, 8 * len(objective.control))
    mean = states(objective.control, phases)
    times = np.interp(phases, np.linspace(0, 1, len(objective.pace)), objective.pace)
    covariance = np.tile(unseen_variation(joints, 1), (len(phases), 1, 1))
    return Reference(robot.joint_names, times, mean, covariance, mean[None, :, :joints], 0, gripper=gripper)


def _ease(u: Array) -> Array:
    u = np.clip(u, 0, 1)
    return u**2 * (3 - 2 * u)
