"""The scenario in which a Panda writes the letter A around an obstacle."""

from __future__ import annotations

import numpy as np
from scipy.spatial import cKDTree

from cml_robot.demo.letter import LetterPlacement, letter_demonstration, letter_obstacle, letter_path
from cml_robot.demo.scenario import DemoTask, Scenario
from cml_robot.robot.robot import Robot
from cml_robot.safety.plan import Plan
from cml_robot.scene.scene import Scene
from cml_robot.util.arrays import Array

_TAKES = 4  # of each letter


class LetterScenario(Scenario):
    """Each round has a letter of a new size, angle and place, with an obstacle on its first stroke."""

    title = "A Panda writes the letter A"
    introduction = (
        "Each round plans from one generated demonstration. Error: mean distance from tool to letter."
    )
    error_measure = "the intended letter"

    def __init__(self) -> None:
        self.robot = Robot.load("panda")

    def draw_task(self, rng: np.random.Generator, number: int = 1) -> DemoTask:
        placement = LetterPlacement.random(rng)
        scene = Scene([letter_obstacle(placement, rng)])
        takes = [letter_demonstration(self.robot, placement, rng) for _ in range(_TAKES)]
        return DemoTask(scene, takes[0], tuple(takes[1:]), letter_path(placement))

    def error(self, task: DemoTask, plan: Plan) -> float:
        """Mean distance (m), by length of path, from the tool to the letter, leaving out the approach."""
        assert task.intended_path is not None
        times = np.linspace(plan.approach_seconds, plan.trajectory.duration, 2000)
        tool_poses = self.robot.tool_pose(plan.trajectory.sample(times))
        written = _resample_by_length(tool_poses[:, :3, 3], 400)
        letter = _resample_by_length(task.intended_path, 10_000)
        distances, _ = cKDTree(letter).query(written)
        return float(distances.mean())


def _resample_by_length(path: Array, count: int) -> Array:
    """``count`` points at equal distances along a polyline (N, 3)."""
    steps = np.linalg.norm(np.diff(path, axis=0), axis=1)
    lengths = np.r_[0, steps.cumsum()]
    wanted = np.linspace(0, lengths[-1], count)
    return np.column_stack([np.interp(wanted, lengths, axis) for axis in path.T])
