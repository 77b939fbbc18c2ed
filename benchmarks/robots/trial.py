"""One arm's trial: load it, and plan a generated demonstration round a ball that blocks it."""

from __future__ import annotations

from pathlib import Path

import numpy as np

import cml_robot as cml

_STEP = 0.8  # rad; no joint is shown moving farther
_BALL_RADIUS = 0.01  # m
_DRAWS = 200
_BUDGET = 30.0  # s


def load_and_plan(source: Path) -> cml.Robot:
    """The robot, once a plan for it is certified and PyBullet has loaded it. Raises the product's refusal."""
    robot = cml.Robot.load(source)
    goal, scene = _problem(robot)
    phases = np.linspace(0, 1, 100)
    positions = robot.home + np.outer(phases**2 * (3 - 2 * phases), goal - robot.home)
    reference = cml.fit_reference([cml.Demonstration(robot.joint_names, 4 * phases, positions)])
    plan = cml.plan(cml.Task(robot, reference, obstacles=scene.obstacles), budget=_BUDGET)
    cml.certify(robot, plan.trajectory, scene)
    with cml.Simulator(robot, scene.obstacles):
        return robot


def _problem(robot: cml.Robot) -> tuple[np.ndarray, cml.Scene]:
    """The first seeded goal (D,) such that both ends are clear of a ball halfway along the tool's path."""
    _certify_at_rest(robot, robot.home, cml.Scene())
    inset = np.minimum(0.05 * (robot.limits.upper - robot.limits.lower), 0.05)
    lower = np.maximum(robot.limits.lower + inset, robot.home - _STEP)
    upper = np.minimum(robot.limits.upper - inset, robot.home + _STEP)
    for goal in np.random.default_rng(0).uniform(lower, upper, (_DRAWS, len(lower))):
        halfway = robot.tool_pose((robot.home + goal) / 2)[:3, 3]
        scene = cml.Scene([cml.Sphere(halfway, _BALL_RADIUS, name="ball")])
        try:
            _certify_at_rest(robot, robot.home, scene)
            _certify_at_rest(robot, goal, scene)
        except cml.PlanningError:
            continue
        return goal, scene
    raise cml.PlanningError(f"none of {_DRAWS} goals is clear of the ball and of the arm itself")


def _certify_at_rest(robot: cml.Robot, positions: np.ndarray, scene: cml.Scene) -> None:
    rows = np.tile(positions, (2, 1))
    cml.certify(robot, cml.Trajectory(robot.joint_names, [0, 10**9], rows, 0 * rows, 0 * rows), scene)
