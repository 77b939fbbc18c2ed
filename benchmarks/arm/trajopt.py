"""Tesseract's TrajOpt as a peer on the task files."""

from __future__ import annotations

import itertools
import tempfile
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

import cml_robot as cml
from benchmarks.arm.methods import Outcome
from benchmarks.arm.referee import Referee
from benchmarks.planners.attempts import judged, path_of
from benchmarks.planners.problem import Problem
from benchmarks.planners.process import SERVERS, PlannerProcess
from benchmarks.planners.urdf import write_urdf
from cml_robot.motion.warping import resample_evenly
from cml_robot.util.arrays import Array


@dataclass(frozen=True)
class Settings:
    """What is tuned.

    Attributes:
        waypoints: How many are optimised.
        attraction: The weight of their squared distance from the seed, beside 1 for that of their differences.
        swept: Whether the volumes swept between waypoints are checked, or else poses between them.
        margin: Added to the clearance, m.
    """

    waypoints: int
    attraction: float
    swept: bool
    margin: float = 0.003

    def __str__(self) -> str:
        return f"{self.waypoints} waypoints, {'swept' if self.swept else 'sampled'}"


# Of those tried on the task files, the first gets most right, and the second keeps nearest to the demonstrations.
SETTINGS = [Settings(20, 1.0, swept=True), Settings(20, 1.0, swept=False)]


def start(python: str, robot: cml.Robot) -> PlannerProcess:
    """TrajOpt's process. It checks the same pairs of links as our planner does."""
    links = [robot.link_names[hull.link] for hull in robot.hulls]
    checked = {frozenset((links[first], links[second])) for first, second in robot.self_pairs}
    pairs = itertools.combinations(robot.link_names, 2)
    with tempfile.TemporaryDirectory() as folder:
        setup = {
            "urdf": str(write_urdf(robot, Path(folder), convex=True)),
            "base": robot.base_link,
            "joints": robot.joint_names,
            "checked": [sorted(pair) for pair in checked],
            "ignored": [pair for pair in pairs if frozenset(pair) not in checked],
        }
        return PlannerProcess(SERVERS / "serve_trajopt.py", setup, python)


def optimise(task: cml.Task, referee: Referee, process: PlannerProcess, settings: Settings) -> Outcome:
    """One task. Fitting the reference is not timed."""
    problem = Problem(task.name, [], task.start, task.goal, task.obstacles, task.clearance)
    extras = {"seed": seed(task, settings.waypoints).tolist(), "settings": asdict(settings)}
    answer = process.ask(problem.message() | extras)
    return Outcome(path_of(answer), answer["seconds"], judged(answer, problem, referee).fault)


def seed(task: cml.Task, count: int) -> Array:
    """(count, D): the reference that our planner follows, at even steps, and shifted onto the start and the goal."""
    shown = resample_evenly(task.reference.positions, count)
    shifts = np.linspace(task.start - shown[0], task.goal - shown[-1], count)
    limits = task.robot.limits
    return np.clip(shown + shifts, limits.lower, limits.upper)
