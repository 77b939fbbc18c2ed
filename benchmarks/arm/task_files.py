"""The task files with real demonstrations, which lie beside the data folder."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from benchmarks.planners.problem import Problem
from benchmarks.results import MissingInput, Results
from cml_robot.planning.task_file import TaskFile, read_task_file

QUICK_EVERY = 5


@dataclass(frozen=True)
class GivenTask:
    """A task file, and what it holds."""

    file: Path
    contents: TaskFile

    @property
    def is_blocked(self) -> bool:
        """Whether it has no solution, and must be refused."""
        return self.file.stem.startswith("blocked")

    @property
    def problem(self) -> Problem:
        """For a planner in another process."""
        contents = self.contents
        goal = contents.steps[0].settings["goal"]
        scene = contents.scene
        takes = contents.demonstrations
        return Problem(self.file.stem, takes, contents.start, goal, scene.fixed_obstacles, scene.clearance)


def read_tasks(results: Results) -> list[GivenTask]:
    """Those that this run is to plan. They share one shipped robot, and give their ends as joint positions."""
    folder = results.data(".").resolve().parent / "tasks"
    files = sorted(folder.glob("*.yaml"))[:: results.every(QUICK_EVERY)]
    if not files:
        raise MissingInput(f"there are no task files in {folder}")
    return [GivenTask(file, read_task_file(file, lambda skill: None)) for file in files]
