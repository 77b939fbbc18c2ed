"""Where a motion starts and ends, in joint space."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from cml_robot.collision.checker import CollisionChecker
from cml_robot.planning.reach import BARELY_CLEAR, levelled, reach, require_upright, within_limits
from cml_robot.planning.task import RestOfTask, Task, ToolGoal
from cml_robot.skills.adaptation import past_motions
from cml_robot.util.arrays import Array

_NEAR_START = 0.15  # rad in any joint; a start this near a demonstrated one is blended into the motion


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

    @property
    def needs_approach(self) -> bool:
        return not np.array_equal(self.start, self.entry)


def find_ends(task: Task, checker: CollisionChecker, seed: int) -> Ends:
    """Settle the task's ends, and refuse at once what no path could mend."""
    start, entry, turns = find_entry(task, checker)
    checker.require_clear(start, "at the start", 0.0)
    goal = find_goal(task, checker, start, seed)
    _require_via_points(task, checker, (start + goal) / 2, seed)
    return Ends(start, entry, goal, turns)


def find_entry(task: Task, checker: CollisionChecker) -> tuple[Array, Array, Array]:
    """The ``start``, ``entry`` and ``turns`` of ``Ends``."""
    robot = task.robot
    examples, typical = _shown_motions(task)
    start = within_limits(robot, typical[0] if task.start is None else np.asarray(task.start), "start")
    turns = robot.limits.whole_turns(start - typical[0])
    start = start - turns

    shown_starts = np.vstack([examples[:, 0], typical[0]])
    if isinstance(task, RestOfTask) or np.abs(shown_starts - start).max(axis=1).min() <= _NEAR_START:
        return start, start, turns
    entry = within_limits(robot, levelled(task, start, typical[0]), "demonstrated start")
    # If something stands where the demonstrations began, the motion can still be joined from here.
    is_entry_clear = checker.slack(entry[None], 1e-3)[0] > BARELY_CLEAR
    return start, entry if is_entry_clear else start, turns


def find_goal(task: Task, checker: CollisionChecker, start: Array, seed: int) -> Array:
    """Clear joint positions (D,) at which the motion ends."""
    robot = task.robot
    _, typical = _shown_motions(task)
    shown = typical[-1]
    if isinstance(task.goal, ToolGoal):
        goal = reach(checker, task.goal, levelled(task, start, shown, task.goal.position), seed)
    elif task.goal is None:
        goal = within_limits(robot, levelled(task, start, shown), "goal")
    else:
        goal = within_limits(robot, np.asarray(task.goal), "goal")
    goal = goal - robot.limits.whole_turns(goal - shown)
    checker.require_clear(goal, "at the goal, where the motion ends")
    require_upright(task, start, goal, "goal")
    return goal


def _shown_motions(task: Task) -> tuple[Array, Array]:
    """The takes or the skill's past tasks, (H, N, D), and the typical one, (N, D)."""
    if task.reference is not None:
        return task.reference.takes, task.reference.positions
    assert task.prior is not None
    examples = past_motions(task.prior)
    return examples, examples.mean(axis=0)


def _require_via_points(task: Task, checker: CollisionChecker, near: Array, seed: int) -> None:
    """Refuse a via-point that is blocked or out of reach."""
    for index, point in enumerate(task.via):
        what = f"point via[{index}]"
        if point.position is not None:
            reach(checker, ToolGoal(point.position, point.orientation), near, seed, what)
        else:
            checker.require_clear(within_limits(task.robot, np.array(point.joints), what), f"at via[{index}]")
