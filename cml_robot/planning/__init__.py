"""From a task to a certified plan."""

from cml_robot.planning.planner import Planner, plan
from cml_robot.planning.task import Task, ToolGoal
from cml_robot.planning.warming import warm_up

__all__ = ["Planner", "Task", "ToolGoal", "plan", "warm_up"]
