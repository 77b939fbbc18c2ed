"""MotionBenchMaker's problems, from a robot's ``problems.json``."""

from __future__ import annotations

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np

import cml_robot as cml
from benchmarks.planners.problem import Problem
from cml_robot.scene.mappings import shape_from_dict
from cml_robot.util.arrays import Array

_TAKE_SECONDS = 3.0
_TAKE_SAMPLES = 60


def read_problems(file: Path, joint_names: Sequence[str], every: int = 1) -> list[Problem]:
    """One problem in ``every``, named by scene and number. The clearance is zero."""
    problems = []
    for entry in json.loads(file.read_text(encoding="utf-8"))[::every]:
        name = f"{entry['scene']} {entry['index']}"
        start = np.array(entry["start"], dtype=float)
        goal = np.array(entry["goal"], dtype=float)
        obstacles = [shape_from_dict(each, f"{file}: {name}") for each in entry["obstacles"]]
        take = straight_take(joint_names, start, goal)
        problems.append(Problem(name, [take], start, goal, obstacles, clearance=0.0))
    return problems


def scene_of(problem: Problem) -> str:
    """The name of the scene that a problem was drawn from."""
    return problem.name.rpartition(" ")[0]


def straight_take(joint_names: Sequence[str], start: Array, goal: Array) -> cml.Demonstration:
    """The problems come with no demonstration. This one is the straight line in joint space, from rest to rest."""
    phases = np.linspace(0, 1, _TAKE_SAMPLES)
    progress = 3 * phases**2 - 2 * phases**3
    positions = start + progress[:, None] * (goal - start)
    return cml.Demonstration(joint_names, _TAKE_SECONDS * phases, positions)
