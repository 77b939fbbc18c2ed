"""Where a motion starts and ends, in joint space."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from cml_robot.collision.checker import CollisionChecker
from cml_robot.errors import PlanningError
from cml_robot.planning.task import Task, ToolGoal
from cml_robot.robot.inverse_kinematics import inverse_kinematics
from cml_robot.robot.robot import Robot
from cml_robot.trajopt.constraints.clearance import MARGIN
from cml_robot.trajopt.constraints.upright import Upright
from cml_robot.trajopt.objective import typical_ends
from cml_robot.util.arrays import Array

SENSOR_NOISE = 1e-3  # rad past a limit that still counts as on it
_NEAR_START = 0.15  # rad in any joint; a start this near a demonstrated one is blended into the motion
_SEEDS = 48


@dataclass(frozen=True, eq=False)
class Ends:
    """Joint positions (D,), all on the demonstrations' turn of any continuous joint.

    Attributes:
        entry: Where the shown motion begins; the start, unless an approach is needed.
        turns: The multiples of 2π that lead from there to the arm's own count of turns.
    """

    start: Array
    entry: Array
    goal: Array
    turns: Array


def find_ends(task: Task, checker: CollisionChecker, seed: int) -> Ends:
    """Settle the task's ends, and refuse at once what no path could mend."""
    robot = task.robot
    if task.reference is not None:
        (first, last), shown = task.reference.positions[[0, -1]], task.reference.takes[:, 0]
    else:
        assert task.prior is not None
        first, last = typical_ends(task.prior)
        shown = np.array(list(task.prior.knowledge.solutions.values()))[:, : len(first)]
    start = within_limits(robot, first if task.start is None else np.asarray(task.start), "start")
    checker.require_clear(start, "at the start", 0.0)
    turns = robot.limits.whole_turns(start - first)
    start = start - turns
    if isinstance(task.goal, ToolGoal):
        goal = reach(checker, task.goal, levelled(task, start, last, task.goal.position), seed)
    elif task.goal is None:
        goal = within_limits(robot, levelled(task, start, last), "goal")
    else:
        goal = within_limits(robot, np.asarray(task.goal), "goal")
    goal = goal - robot.limits.whole_turns(goal - last)
    checker.require_clear(goal, "at the goal, where the motion ends")
    require_upright(task, start, goal, "goal")
    for index, via in enumerate(task.via):
        if via.position is not None:
            reach(
                checker,
                ToolGoal(via.position, via.orientation),
                (start + goal) / 2,
                seed,
                f"point via[{index}]",
            )
        else:
            checker.require_clear(
                within_limits(robot, np.array(via.joints), f"point via[{index}]"), f"at via[{index}]"
            )
    entry = start
    if np.abs(np.vstack([shown, first]) - start).max(axis=1).min() > _NEAR_START:
        entry = within_limits(robot, levelled(task, start, first), "demonstrated start")
        # If something stands where the demonstrations began, the motion can still be joined from here.
        entry = entry if checker.slack(entry[None], 1e-3)[0] > 1e-4 else start
    return Ends(start, entry, goal, turns)


def require_upright(task: Task, start: Array, position: Array, what: str) -> None:
    """Refuse joint positions (D,) at which the tool tilts more than the task allows."""
    if not task.upright:
        return
    tilt = Upright(task.robot, start, task.upright).tilt(position)
    if tilt > task.upright:
        raise PlanningError(
            f"the {what} tilts the tool {tilt:.3f} rad from the start, and 'upright' allows {task.upright:g}",
            task.robot.tool_link,
        )


def levelled(task: Task, start: Array, shown: Array, position: Sequence[float] | None = None) -> Array:
    """A demonstrated end, turned about the tool until it is as upright as the start, if the task asks for that."""
    if not task.upright:
        return shown
    pose = task.robot.tool_pose(shown)
    up = pose[:3, :3] @ task.robot.tool_pose(start)[2, :3]
    axis = np.cross(up, [0, 0, 1])
    correction = Rotation.from_rotvec(
        axis / (np.linalg.norm(axis) + 1e-12) * np.arccos(np.clip(up[2], -1, 1))
    )
    target = pose[:3, 3] if position is None else np.array(position)
    found, reached = inverse_kinematics(
        task.robot, target, correction.as_matrix() @ pose[:3, :3], shown[None]
    )
    return found[0] if reached[0] else shown


def within_limits(robot: Robot, position: Array, what: str) -> Array:
    """``position`` (D,) moved onto any limit that it passes by sensor noise; refused if it is farther out."""
    inside = np.clip(position, robot.limits.lower, robot.limits.upper)
    joint = int(np.abs(inside - position).argmax())
    if abs(inside[joint] - position[joint]) > SENSOR_NOISE + 1e-12:
        raise PlanningError(
            f"the {what} has {robot.joint_names[joint]} at {position[joint]:.4f}, past its limit of {inside[joint]:.4f}"
        )
    return inside


def reach(checker: CollisionChecker, goal: ToolGoal, near: Array, seed: int, what: str = "goal") -> Array:
    """Clear joint positions (D,) that put the tool on ``goal``, as close to ``near`` (D,) as were found."""
    robot, rng = checker.robot, np.random.default_rng(seed)
    position = np.array(goal.position)
    if goal.orientation is None:
        rotations = [robot.tool_pose(near)[:3, :3], None]
    else:
        rotations = [Rotation.from_quat(goal.orientation).as_matrix()]
    blocked = None
    for spread, count in ((0.0, 1), (0.3, _SEEDS), (1.0, _SEEDS), (2.0, 4 * _SEEDS)):
        for rotation in rotations:
            found, reached = inverse_kinematics(
                robot, position, rotation, rng.normal(near, spread, (count, len(near)))
            )
            found = found[reached]
            # A demonstrated orientation is only a preference, and not worth swinging the arm round for.
            if goal.orientation is None and rotation is not None:
                found = found[np.abs(found - near).max(axis=1) < 1.5]
            if not len(found):
                continue
            found = found[np.argsort(np.linalg.norm(found - near, axis=1), kind="stable")]
            slack = checker.slack(found, 2 * MARGIN)
            for least in (MARGIN, 1e-4):
                if (slack > least).any():
                    return found[np.argmax(slack > least)]
            blocked = found[0] if blocked is None else blocked
    if blocked is not None:
        checker.require_clear(blocked, f"at the {what}")
        return blocked
    raise PlanningError(
        f"the {what} {list(goal.position)} is out of reach for {robot.tool_link} within the joint limits"
    )
