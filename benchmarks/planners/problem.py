"""A problem as every planner is given it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import cml_robot as cml
from benchmarks.planners.process import Message
from benchmarks.results import MissingInput
from cml_robot.geometry.shapes import Shape
from cml_robot.util.arrays import Array

BUDGET = 5.0  # s, for each planner; it is the default of cml.plan
_SIZES = {cml.Box: ("size",), cml.Cylinder: ("radius", "height"), cml.Sphere: ("radius",)}


@dataclass(frozen=True, eq=False)
class Problem:
    """From one joint vector (D,) to another, with ``clearance`` in m. The takes are in the robot's joint order."""

    name: str
    takes: Sequence[cml.Demonstration]
    start: Array
    goal: Array
    obstacles: Sequence[Shape]
    clearance: float

    def message(self) -> Message:
        """For a server."""
        return {
            "takes": [
                {"times": take.times.tolist(), "positions": take.positions.tolist()} for take in self.takes
            ],
            "start": self.start.tolist(),
            "goal": self.goal.tolist(),
            "obstacles": [_described(shape, index) for index, shape in enumerate(self.obstacles)],
            "clearance": self.clearance,
            "budget": BUDGET,
        }


def obstacle_name(shape: Shape, index: int) -> str:
    """What the servers call an obstacle."""
    return shape.name or f"obstacle_{index}"


def _described(shape: Shape, index: int) -> Message:
    if type(shape) not in _SIZES:
        raise MissingInput(f"{shape.name}: the planners are compared among spheres, boxes and cylinders only")
    fields = {key: getattr(shape, key) for key in ("position", "orientation", *_SIZES[type(shape)])}
    return {"shape": type(shape).__name__.lower(), "name": obstacle_name(shape, index), **fields}
