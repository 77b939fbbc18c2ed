"""The continuous certificate: limits and clearance hold for all t, on the very polynomial that is sent."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from cml_robot.collision.checker import FAR, CollisionChecker, by_kind
from cml_robot.collision.contact_kernels import OBSTACLES
from cml_robot.errors import InputError, PlanningError
from cml_robot.motion.envelope_bounds import require_within_envelope
from cml_robot.motion.limits import RATES
from cml_robot.motion.trajectory import Trajectory
from cml_robot.robot.robot import Robot
from cml_robot.safety.sweep_kernels import PROVED, UNDECIDED, SweptMotion, sweep
from cml_robot.scene.scene import Scene
from cml_robot.util import deadline
from cml_robot.util.arrays import Array

_SLACK = 5e-4  # m by which the proved clearance may be less than the least that was seen
_SLACK_IN_CLOUDS = 3e-3  # a tight bound costs most among many small solids, and a cloud is not that exact
_ROUNDING = 1e-7  # rad or m by which a bound may pass a position limit


@dataclass(frozen=True)
class Certificate:
    """What was proved, and of what.

    Attributes:
        clearance: A lower bound on the distance from arm to obstacles over the whole motion, m. In a job, the
            contacts that are allowed round each gripper event are left out.
        link: At the tightest spot. It and the next two are None if nothing comes within 0.25 m.
        obstacle: That which the link is nearest to there.
        time: When that is, s.
        robot, scene, trajectory: Fingerprints of what the proof is about.
    """

    clearance: float
    link: str | None
    obstacle: str | None
    time: float | None
    robot: str
    scene: str
    trajectory: str


def certify(robot: Robot, trajectory: Trajectory, scene: Scene) -> Certificate:
    """Prove that the whole arm keeps its limits, the scene's clearance and off itself, and ends at rest.

    Obstacles are taken at their given poses. Only ``plan`` bounds the risk from those that are uncertain.

    Raises:
        PlanningError: If that is false or cannot be decided. It names the link, the obstacle and the time.
    """
    return certify_with(CollisionChecker(robot, scene), trajectory)


def certify_with(
    checker: CollisionChecker,
    trajectory: Trajectory,
    when: str = "at the start",
    *,
    start_is_proved: bool = False,
) -> Certificate:
    """``certify``, for a robot and scene that are already laid out.

    Args:
        when: Names the first knot in a refusal.
        start_is_proved: The motion starts on a path that is certified in this scene. That spares the test for
            being inside a mesh, which visits every face.
    """
    robot = checker.robot
    if tuple(trajectory.joint_names) != robot.joint_names:
        raise InputError(
            f"the trajectory moves {list(trajectory.joint_names)}, not {list(robot.joint_names)}"
        )
    _check_limits(robot, trajectory)
    if not start_is_proved:
        checker.require_clear(trajectory.positions[0], when, float(trajectory.times[0]))

    # The knots show roughly where it is tightest, which spares the sweep from bounding the rest finely.
    cap = max(FAR, 2 * checker.required[OBSTACLES])
    stride = max(1, len(trajectory.times) // 12)
    distances, culprits = checker.nearest(trajectory.positions[::stride], by_kind(obstacles=cap))
    knot = int(distances[:, OBSTACLES].argmin())
    seen = max(distances[knot, OBSTACLES], checker.required[OBSTACLES])

    swept = swept_motion(checker, trajectory)
    slack = _SLACK_IN_CLOUDS if checker.scene.clouds else _SLACK
    status, distance, time, check, other = sweep(
        checker.model, swept, checker.required, seen, slack, deadline.flag()
    )
    deadline.check()
    if status != PROVED:
        when = f"at {time:.2f} s" + (", too near the limit to decide" if status == UNDECIDED else "")
        raise checker.fault(check, other, distance, when, time)

    if check < 0:  # nothing between the knots was tighter
        time = float(trajectory.times[knot * stride])
        check, other = culprits[knot, OBSTACLES]
    link, obstacle = checker.names(check, other) if check >= 0 else (None, None)
    return Certificate(
        clearance=distance if checker.scene.obstacles else cap,
        link=link,
        obstacle=obstacle,
        time=time if check >= 0 else None,
        robot=robot.fingerprint,
        scene=checker.scene.fingerprint,
        trajectory=trajectory.fingerprint,
    )


def last_clear_knot(checker: CollisionChecker, trajectory: Trajectory) -> int:
    """A knot up to which every distance is proved, at most one piece short of the best; 0 if there is none.

    The trajectory must begin outside any mesh, as one does that goes on from a certified path.
    """
    last = len(trajectory.times) - 1
    while last > 0:
        swept = swept_motion(checker, trajectory.between(0, last))
        required = checker.required
        status, _, time, _, _ = sweep(
            checker.model, swept, required, required[OBSTACLES], 0.0, deadline.flag()
        )
        deadline.check()
        if status == PROVED:
            break
        last = min(int(np.searchsorted(trajectory.times, time)) - 1, last - 1)
    return max(last, 0)


def swept_motion(checker: CollisionChecker, trajectory: Trajectory) -> SweptMotion:
    """A trajectory as the proofs by bisection take it."""
    return SweptMotion(
        trajectory.times,
        trajectory.coefficients,
        joint_travel(trajectory),
        checker.motion_bounds,
        trajectory.peaks(2),
    )


def joint_travel(trajectory: Trajectory) -> Array:
    """(K, D): at each knot, the integral of a bound on speed that is constant on each piece."""
    times = trajectory.times
    steps = trajectory.peaks(1) * (times[1:] - times[:-1])[:, None]
    travel = np.zeros(trajectory.positions.shape)
    steps.cumsum(axis=0, out=travel[1:])
    return travel


def _check_limits(robot: Robot, trajectory: Trajectory) -> None:
    if trajectory.velocities[-1].any() or trajectory.accelerations[-1].any():
        raise PlanningError("the motion does not end at rest", time=trajectory.duration)
    if trajectory.nanoseconds[0] and (trajectory.velocities[0].any() or trajectory.accelerations[0].any()):
        # The controller would make up its own way to the first point, and nothing is proved of that.
        raise PlanningError("a motion whose first point is later than 0 s must start at rest", time=0.0)
    limits = robot.limits
    upper = np.array([limits.upper + _ROUNDING, *limits.rates])
    lower = -upper
    lower[0] = limits.lower - _ROUNDING
    if excess := trajectory.first_excess(lower, upper):
        derivative, piece, joint = excess
        name = ("position", *RATES)[derivative]
        time = float(trajectory.times[piece : piece + 2].mean())
        raise PlanningError(f"{robot.joint_names[joint]} passes its {name} limit at {time:.2f} s", time=time)
    if limits.envelope is not None:
        require_within_envelope(trajectory, limits.envelope)
