"""Where the arm stands while the gripper works. A new start or goal does not move the object, so these stay put."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.spatial.transform import Rotation

from cml_robot.collision.checker import CollisionChecker
from cml_robot.motion.warping import arc_length
from cml_robot.planning.ends import Ends
from cml_robot.planning.reach import levelled, reach, require_upright
from cml_robot.planning.task import RestOfTask, Task, ToolGoal
from cml_robot.reference.reference import Reference
from cml_robot.reference.transfer import mean_place
from cml_robot.robot.robot import Robot
from cml_robot.safety.stages import event_place
from cml_robot.util.arrays import Array

_AT_END = 0.01  # m of tool travel within which an event belongs to an end; an arm at rest creeps that far
_SAME_PLACE = 0.001  # m
_RADIUS = 0.2  # m of tool travel that count as much as a radian of joint travel


End = Literal["start", "goal"]


@dataclass(frozen=True, eq=False)
class GripperStop:
    """A gripper event, with its phase in the motion and the arm's joint positions (D,).

    Attributes:
        arrival: For the motion that leads to it.
        end: The end of the motion at which it lies; None if it splits the motion.
        handled: The object that it takes or lets go of, if one is known.
    """

    phase: float
    closes: bool
    position: Array
    arrival: CollisionChecker
    end: End | None = None
    handled: str | None = None


def find_gripper_stops(
    task: Task, reference: Reference, ends: Ends, checker: CollisionChecker, seed: int
) -> list[GripperStop]:
    """Settle each event of ``reference``, and refuse at once one that is blocked or out of reach."""
    is_start_moved = task.start is not None and not ends.needs_approach
    stops: list[GripperStop] = []
    for index, end in enumerate(ends_of_events(task, reference, is_start_moved)):
        phase, closes = reference.gripper[index]
        if end == "start":
            stops.append(GripperStop(0.0, closes, ends.entry, checker, end))
        elif end == "goal":
            stops.append(GripperStop(1.0, closes, ends.goal, checker, end))
        else:
            place = event_place(index, closes)
            shown = mean_place(task.robot, reference.positions_at_event(index))
            position = _clear_posture(checker, levelled(task, ends.start, shown), seed, place)
            require_upright(task, ends.start, position, place)
            stops.append(GripperStop(phase, closes, position, checker))
    return stops


def ends_of_events(task: Task, reference: Reference, is_start_moved: bool = False) -> list[End | None]:
    """For each event of ``reference``, the end of the motion at which it lies, if any."""
    robot = task.robot
    at_start = _AT_END if is_start_moved else _SAME_PLACE
    if isinstance(task, RestOfTask):  # the arm is on its way to the next event, however near
        at_start = -1.0
    at_goal = _AT_END if task.goal is not None else _SAME_PLACE
    ends: list[End | None] = []
    for index, event in enumerate(reference.gripper):
        shown = mean_place(robot, reference.positions_at_event(index))
        before = reference.positions[reference.phases < event.at]
        after = reference.positions[reference.phases > event.at]
        from_start = _travel(robot, np.vstack([reference.positions[0], before, shown]))
        to_goal = _travel(robot, np.vstack([shown, after, reference.positions[-1]]))
        last_end = ends[-1] if ends else "start"
        if last_end == "start" and from_start <= at_start:
            ends.append("start")
        elif last_end == "goal" or to_goal <= at_goal:
            ends.append("goal")
        else:
            ends.append(None)
    return ends


def _clear_posture(checker: CollisionChecker, shown: Array, seed: int, what: str) -> Array:
    """Clear joint positions (D,) with the tool's pose of ``shown``. The elbow may give way; the hand may not."""
    pose = checker.robot.tool_pose(shown)
    goal = ToolGoal(pose[:3, 3].tolist(), Rotation.from_matrix(pose[:3, :3]).as_quat())
    position = reach(checker, goal, shown, seed, what)
    return position - checker.robot.limits.whole_turns(position - shown)


def _travel(robot: Robot, path: Array) -> float:
    """The length of a joint path (N, D) in m: that of the tool, or what the joints' own travel is worth."""
    tool_path = robot.tool_pose(path)[:, :3, 3]
    return max(arc_length(tool_path)[-1], _RADIUS * arc_length(path)[-1])
