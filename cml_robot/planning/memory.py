"""What one plan leaves for the next."""

from __future__ import annotations

from collections.abc import Hashable

from cml_robot.planning import imitation
from cml_robot.planning.imitation import Imitation
from cml_robot.planning.task import Task
from cml_robot.reference.reference import Reference
from cml_robot.trajopt.objective import Objective
from cml_robot.trajopt.problem import SplinePath
from cml_robot.util.arrays import Array


class StepMemory:
    """Of one step. It only saves time and offers a start: every path is solved and certified afresh."""

    def __init__(self) -> None:
        self._followed: tuple[Hashable, Imitation] | None = None
        self._departures: dict[str, Array] = {}

    def following(self, task: Task, shown: Reference, start: Array, goal: Array) -> Imitation:
        """``imitation.from_demonstrations``, which does not depend on the scene."""
        key = (task.robot, task.prior, shown, start.tobytes(), goal.tobytes())
        if self._followed is None or self._followed[0] != key:
            self._followed = (key, imitation.from_demonstrations(task, shown, start, goal))
        return self._followed[1]

    def keep(self, segment: str, objective: Objective, path: SplinePath) -> None:
        """Note how a segment's solution departs from the wanted motion."""
        if path.has_detours:
            self._departures.pop(segment, None)
        else:
            self._departures[segment] = path.control - objective.control

    def guess(self, segment: str, objective: Objective) -> Array | None:
        """Control points (M, D) that depart from today's wanted motion as the last solution did from its own."""
        departure = self._departures.get(segment)
        if departure is None or departure.shape != objective.control.shape:
            return None
        return objective.control + departure
