"""cml_robot from any checkout, through its public interface alone."""

from __future__ import annotations

import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from serving import Message, serve

import cml_robot as cml

SHAPES = {"box": cml.Box, "cylinder": cml.Cylinder, "sphere": cml.Sphere}


class Server:
    """Times from the fitted reference to the certificate.

    A problem with ``keep`` is given to a ``cml.Planner``. A following one with ``again`` has only new obstacles.
    """

    def __init__(self, setup: Message) -> None:
        imported = Path(cml.__file__).resolve().parents[1]
        if imported != Path(setup["checkout"]):
            raise SystemExit(f"cml_robot came from {imported}, not from {setup['checkout']}")
        self._robot = cml.Robot.load(setup["robot"])

    def __call__(self, problem: Message) -> Message:
        obstacles = [_shape(**each) for each in problem["obstacles"]]
        if problem.get("again"):
            return _timed(lambda: self._planner.plan(obstacles=obstacles))
        task = self._task(problem, obstacles)
        if problem.get("keep"):
            self._planner = cml.Planner(task)
            return _timed(self._planner.plan)
        return _timed(lambda: cml.plan(task, budget=problem["budget"]))

    def _task(self, problem: Message, obstacles: list) -> cml.Task:
        names = self._robot.joint_names
        takes = [
            cml.Demonstration(names, np.array(take["times"]), np.array(take["positions"]))
            for take in problem["takes"]
        ]
        return cml.Task(
            self._robot,
            cml.fit_reference(takes),
            obstacles=obstacles,
            start=np.array(problem["start"]),
            goal=np.array(problem["goal"]),
            clearance=problem["clearance"],
        )


def _shape(shape: str, **fields: object) -> object:
    return SHAPES[shape](**fields)


def _timed(plan: Callable[[], cml.Plan]) -> Message:
    began = time.process_time()
    try:
        found = plan()
    except cml.PlanningError as refusal:
        return {"seconds": time.process_time() - began, "refusal": str(refusal)}
    seconds = time.process_time() - began
    fields = ("times", "positions", "velocities", "accelerations")
    return {
        "seconds": seconds,
        "trajectory": {name: getattr(found.trajectory, name).tolist() for name in fields},
        "clearance": found.certificate.clearance,
        "nearest": found.certificate.obstacle,
    }


if __name__ == "__main__":
    serve(Server)
