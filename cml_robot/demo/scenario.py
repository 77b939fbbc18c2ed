"""What a demo shows. A new one is a ``Scenario`` subclass in a file of its own."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from cml_robot.demos.demonstration import Demonstration
from cml_robot.geometry.shapes import Shape
from cml_robot.robot.robot import Robot
from cml_robot.safety.plan import Plan
from cml_robot.scene.scene import Scene
from cml_robot.simulation.simulator import Execution
from cml_robot.util.arrays import Array


@dataclass(frozen=True, eq=False)
class DemoTask:
    """The input of one round.

    Attributes:
        scene: What is in the arm's way, and the objects.
        first_take: The only demonstration that the round plans from. Without one, it plans from the prior alone.
        later_takes: More of the same task, which only the learner gets.
        intended_path: The tool path (N, 3) that the takes imitate, in m in the base frame, if plans are scored by it.
        intruder: Gives an obstacle that crosses a plan's path, to appear once the arm has taken its object.
    """

    scene: Scene
    first_take: Demonstration | None
    later_takes: tuple[Demonstration, ...]
    intended_path: Array | None = None
    intruder: Callable[[Plan], Shape] | None = None


class Scenario(ABC):
    """Generates each round's task and scores its plans. It knows nothing of ROS.

    Attributes:
        robot: The arm.
        title: The heading of the report.
        introduction: The line that is printed before the first round.
        error_measure: What ``error`` is the distance from, in the report's words. If it is empty, plans are not scored.
    """

    robot: Robot
    title: str
    introduction: str
    error_measure: str = ""

    @abstractmethod
    def draw_task(self, rng: np.random.Generator, number: int = 1) -> DemoTask:
        """The task of a round, counted from 1, with all its randomness from ``rng``."""

    def error(self, task: DemoTask, plan: Plan) -> float:
        """How far (m) the plan is from what the task intends; infinite if that is not measured."""
        return math.inf

    def outcome(self, task: DemoTask, execution: Execution) -> str:
        """What a run has done to the objects, in words for the round's line."""
        return ""
