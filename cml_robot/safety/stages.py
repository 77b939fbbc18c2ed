"""A motion, cut at its gripper events into stages that each have one body and one scene."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from cml_robot.collision.checker import CollisionChecker
from cml_robot.errors import PlanningError
from cml_robot.motion.gripper import GripperEvent
from cml_robot.motion.trajectory import Trajectory
from cml_robot.robot.robot import Robot
from cml_robot.safety.certificate import Certificate, certify_with
from cml_robot.safety.handling import Handling
from cml_robot.scene.scene import Scene

_SAME_TIME = 1e-6  # s


@dataclass(frozen=True, eq=False)
class Stage:
    """The knots ``first`` to ``last`` of a trajectory, at whatever speed it runs, and what they are checked with.

    Attributes:
        when: Names its beginning in a refusal, as in "at the start".
        handling: Where fingers and objects are. None while the fingers move, and without objects.
    """

    first: int
    last: int
    checker: CollisionChecker
    when: str = "at the start"
    handling: Handling | None = None


def find_stages(
    robot: Robot,
    trajectory: Trajectory,
    scene: Scene,
    gripper: Sequence[GripperEvent],
    handled: Sequence[str | None],
    uncertainties: Mapping[str, float] | None = None,
    first_knot: int = 0,
) -> list[Stage]:
    """Work out the stages afresh. Nothing is taken on trust but which object each closing is meant to take.

    Without objects there is one stage, in which working fingers may be anywhere in their travel.

    Args:
        gripper: The events, in s.
        handled: For each event, the name of its object or None.
        uncertainties: As in ``Handling``. A certificate has none, as it is for the poses as given.
        first_knot: What comes before it has happened.
    """
    last_knot = len(trajectory.nanoseconds) - 1
    handling = replace(Handling.before(robot, scene, gripper), uncertainties=uncertainties or {})
    if handling.closures is None:
        return [Stage(0, last_knot, handling.checker())]

    stages = []
    first = 0
    when = "at the start"
    for index, (event, name) in enumerate(zip(gripper, handled, strict=True)):
        knot = resting_knot(trajectory, event.at, earliest=first)
        work = handling.past_event if knot < first_knot else handling.event
        transition = work(trajectory.positions[knot], event.closes, name)
        stages.append(Stage(first, knot, transition.arrival, when, handling))
        stages.append(Stage(knot, knot + 1, transition.during, f"at the {event_place(index, event.closes)}"))
        handling = transition.after
        first = knot + 1
        when = f"after gripper event {index + 1}"
    return [*stages, Stage(first, last_knot, handling.checker(), when, handling)]


def certify_stages(
    robot: Robot, stages: Sequence[Stage], trajectory: Trajectory, first_knot: int = 0
) -> Certificate:
    """Prove each stage from ``first_knot`` on.

    The certificate has the tightest spot of them all, and the scene as it is at the trajectory's start.
    """
    certificates = [
        _certify_stage(stage, trajectory, first_knot)
        for stage in stages
        if not first_knot or stage.last > first_knot
    ]
    tightest = min(certificates, key=lambda certificate: certificate.clearance)
    first = stages[0].checker
    # The bodies of a job's stages all derive from the robot as it is.
    body = first.robot if len(stages) == 1 else robot
    return replace(
        tightest, robot=body.fingerprint, scene=first.scene.fingerprint, trajectory=trajectory.fingerprint
    )


def _certify_stage(stage: Stage, trajectory: Trajectory, first_knot: int) -> Certificate:
    if first_knot <= stage.first:
        return certify_with(stage.checker, trajectory.between(stage.first, stage.last), stage.when)
    rest = trajectory.between(first_knot, stage.last).restarted()
    certificate = certify_with(stage.checker, rest, "where the new plan takes over")
    if certificate.time is None:
        return certificate
    return replace(certificate, time=certificate.time + float(trajectory.times[first_knot]))


def event_place(index: int, closes: bool) -> str:
    """How a refusal refers to an event."""
    return f"place of gripper event {index + 1} ({'closing' if closes else 'opening'})"


def resting_knot(trajectory: Trajectory, time: float, earliest: int = 0) -> int:
    """The knot at ``time`` (s), from which the arm must stand still until the next."""
    knot = int(np.abs(trajectory.times - time).argmin())
    piece = slice(knot, knot + 2)
    is_knot = abs(trajectory.times[knot] - time) < _SAME_TIME and earliest <= knot < len(trajectory.times) - 1
    moves = (
        np.ptp(trajectory.positions[piece], axis=0).max() > 1e-9
        or trajectory.velocities[piece].any()
        or trajectory.accelerations[piece].any()
    )
    if moves or not is_knot:
        raise PlanningError(f"the arm does not rest while the gripper works at {time:.2f} s", time=time)
    return knot
