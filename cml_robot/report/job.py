"""What a plan does with its gripper and its objects, as a report tells it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from cml_robot.report.outcome import Outcome
from cml_robot.safety.stages import Stage
from cml_robot.scene.objects import SceneObject


@dataclass(frozen=True)
class Event:
    """The arm rests from ``start`` to ``end`` (s) while the gripper works. ``handled`` names any object."""

    start: float
    end: float
    closes: bool
    handled: str | None

    @property
    def label(self) -> str:
        if self.handled is None:
            return "Close" if self.closes else "Open"
        return f"{'Grasp' if self.closes else 'Release'} {self.handled}"


@dataclass(frozen=True, eq=False)
class Placement:
    """An object's ``pose`` (4, 4) from ``start`` (s) on: in the tool's frame while it is held, else in the base's."""

    start: float
    is_held: bool
    pose: np.ndarray


def events(outcome: Outcome) -> list[Event]:
    """The plan's gripper events; none without a plan."""
    plan = outcome.plan
    if plan is None:
        return []
    times = plan.trajectory.times
    found = []
    for (at, closes), handled in zip(plan.gripper, plan.handled):
        knot = int(np.abs(times[:-1] - at).argmin())
        found.append(Event(float(times[knot]), float(times[knot + 1]), closes, handled))
    return found


def placements(outcome: Outcome, thing: SceneObject) -> list[Placement]:
    """Where an object stands at first, and how each grasp and release changes that."""
    found = [Placement(0.0, False, thing.pose)]
    plan = outcome.plan
    if plan is None:
        return found
    for (at, closes), handled in zip(plan.gripper, plan.handled):
        last = found[-1]
        if handled == thing.name and closes != last.is_held:
            tool = outcome.robot.tool_pose(plan.trajectory.sample(at))
            pose = np.linalg.solve(tool, last.pose) if closes else tool @ last.pose
            found.append(Placement(at, closes, pose))
    return found


def link_poses(outcome: Outcome, times: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """(N, L, 4, 4) at ``times`` (N,) and joint ``positions`` (N, D). In a job the fingers open and close."""
    robot = outcome.robot
    poses = robot.link_poses(positions)
    # Otherwise the fingers' hulls cover their whole travel, or they never move.
    if not outcome.is_job or robot.profile.moving_gripper or not robot.gripper.fingers:
        return poses
    tool = robot.link_names.index(robot.tool_link)
    hand = np.isin(robot.link_names, robot.gripper.hand)
    alone = robot.gripper.alone.link_poses(robot.gripper.positions(_closures(outcome, times)))
    poses[:, hand] = poses[:, [tool]] @ np.linalg.solve(alone[:, [tool]], alone[:, hand])
    return poses


def _closures(outcome: Outcome, times: np.ndarray) -> np.ndarray:
    """(N,), from 0 for open to 1. The fingers move evenly during each rest, from one stage's closure to the next."""
    assert outcome.plan is not None
    moving = [stage for stage in outcome.stages if stage.handling is not None]
    knots = [knot for stage in moving for knot in (stage.first, stage.last)]
    closures = np.repeat([_closure(stage) for stage in moving], 2)
    return np.interp(times, outcome.plan.trajectory.times[knots], closures)


def _closure(stage: Stage) -> float:
    assert stage.handling is not None and stage.handling.closures is not None
    return float(np.mean(stage.handling.closures))
