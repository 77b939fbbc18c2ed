"""Generated tasks. Each depends on its index alone: ``cml.plan(scene_case(17))``."""

from __future__ import annotations

from functools import cache
from pathlib import Path

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.optimize import least_squares

import cml_robot as cml
from benchmarks.arm.referee import referee_for
from cml_robot.geometry.shapes import Shape
from cml_robot.scene.moveit import read_moveit_scene
from cml_robot.util.arrays import Array

ROBOTS = ("panda", "iiwa", "xarm")
MOTIONS = 20  # per robot; scenes share them, because fitting costs more than planning
CLEARANCE = 0.01
FLOOR = cml.Box((0, 0, -0.09), (3, 3, 0.1), name="floor")
_END_ROOM = CLEARANCE + 0.01
_SWING_SECONDS = 3.0
# Offset of the scene for a Panda, corners of the region that the tool reaches into, and where it points.
MOVEIT_SCENES = {
    "table": ((0.1, 0.1, -0.5), (0.6, -0.3, 0.27), (0.85, 0.35, 0.4), (1, 0, 0)),
    "box": ((-0.15, 0, -1.02), (0.45, -0.2, -0.35), (0.65, 0.2, -0.1), (0, 0, -1)),
    "small": ((0.2, 0, -0.7), (0.68, -0.35, 0.4), (0.82, 0.35, 0.5), (1, 0, 0)),
}


def scene_case(index: int) -> cml.Task:
    """A floor, one to three obstacles on the demonstrated motion and up to five around it."""
    name, rng = ROBOTS[index % len(ROBOTS)], np.random.default_rng([1, index])
    reference = _reference(name, index // len(ROBOTS) % MOTIONS)
    obstacles = [blocker(name, reference.positions, rng) for _ in range(rng.integers(1, 4))]
    obstacles += [bystander(name, reference.positions, rng) for _ in range(rng.integers(0, 6))]
    return task(name, reference, [FLOOR, *obstacles])


def reach_case(index: int, folder: Path) -> cml.Task:
    """A Panda reaches from home into a MoveIt scene of ``folder``; it was shown a straight line in joint space."""
    name, rng = list(MOVEIT_SCENES)[index % len(MOVEIT_SCENES)], np.random.default_rng([2, index])
    offset, low, high, direction = MOVEIT_SCENES[name]
    obstacles = read_moveit_scene(Path(folder) / f"scene_{name}.yaml", offset)
    referee = referee_for("panda")
    referee.place(obstacles)
    robot = referee.robot
    lower, upper = robot.limits.lower + 0.05, robot.limits.upper - 0.05

    def miss(q: Array, target: Array) -> Array:
        pose = robot.tool_pose(q)
        return np.r_[pose[:3, 3] - target, 0.1 * (pose[:3, 2] - direction)]

    while True:
        target, guess = rng.uniform(low, high), np.clip(robot.home + rng.normal(0, 0.5, 7), lower, upper)
        found = least_squares(miss, guess, bounds=(lower, upper), args=(target,), max_nfev=20)
        if np.linalg.norm(found.fun) < 0.02 and referee.is_clear(found.x, _END_ROOM, 0.005):
            line = np.linspace(robot.home, found.x, 3)
            return task("panda", cml.fit_reference(demonstrations("panda", line, rng, 1)), obstacles)


def task(name: str, reference: cml.Reference, obstacles: list[Shape]) -> cml.Task:
    """From the reference's start to its end."""
    start, goal = reference.positions[[0, -1]]
    return cml.Task(referee_for(name).robot, reference, obstacles, start, goal, CLEARANCE)


@cache
def _reference(name: str, number: int) -> cml.Reference:
    rng = np.random.default_rng([0, ROBOTS.index(name), number])
    return cml.fit_reference(demonstrations(name, waypoints(name, rng), rng, 1 + number % 3))


def waypoints(name: str, rng: np.random.Generator, swings: int = 1) -> Array:
    """(2 swings + 1, D): curved swings from side to side, of 0.5 m or more, clear of the floor and the arm."""
    referee = referee_for(name)
    referee.place([FLOOR])
    robot = referee.robot

    def pose(side: int) -> Array:
        q = robot.home + rng.uniform(-0.6, 0.6, len(robot.home))
        q[0] = side * rng.uniform(0.4, 1.2)
        return np.clip(q, robot.limits.lower + 0.3, robot.limits.upper - 0.3)

    side, points = rng.choice([-1, 1]), []
    while len(points) < 2 * swings + 1:
        start, end = points[-1] if points else pose(side), pose(-side)
        swing = np.array([start, 0.35 * (start + end) + 0.3 * pose(side), end])
        tool = robot.tool_pose(swing)[:, :3, 3]
        curve = CubicSpline([0, 0.5, 1], swing)(np.linspace(0, 1, 20))
        if np.linalg.norm(tool[2] - tool[0]) > 0.5 and all(referee.is_clear(q, 0.03, 0.005) for q in curve):
            points, side = [*points[:-1], *swing], -side
    return np.array(points)


def demonstrations(
    name: str, points: Array, rng: np.random.Generator, count: int, slower: float = 1.0
) -> list[cml.Demonstration]:
    """Takes at 20 Hz through ``waypoints``, which differ by about 0.02 rad and by a tenth in pace."""
    names, swings, takes = referee_for(name).robot.joint_names, len(points) // 2, []
    for _ in range(count):
        duration = slower * swings * _SWING_SECONDS * rng.uniform(0.9, 1.1)
        varied = points.copy()
        varied[1:-1] += rng.normal(0, 0.02, varied[1:-1].shape)
        times = np.linspace(0, duration, round(20 * duration))
        curve = CubicSpline(np.linspace(0, duration, len(points)), varied, bc_type="clamped")
        takes.append(cml.Demonstration(names, times, curve(times)))
    return takes


def blocker(name: str, path: Array, rng: np.random.Generator) -> Shape:
    """A shape that the outer half of the arm hits on ``path`` (N, D), but not at its ends."""
    referee = referee_for(name)
    while True:
        q = path[int(rng.uniform(0.25, 0.75) * len(path))]
        links = referee.robot.link_poses(q)[:, :3, 3]
        shape = _shape(links[rng.integers(len(links) // 3 + 1, len(links))] + rng.normal(0, 0.04, 3), rng)
        referee.place([shape])
        if not referee.is_clear(q, 0) and all(referee.is_clear(end, _END_ROOM) for end in path[[0, -1]]):
            return shape


def bystander(name: str, path: Array, rng: np.random.Generator, poses: int = 2) -> Shape:
    """A shape near the tool's way that is clear at ``poses`` even steps of ``path``, its ends among them."""
    referee = referee_for(name)
    kept = path[np.linspace(0, len(path) - 1, poses).astype(int)]
    while True:
        shape = _shape(referee.robot.tool_pose(rng.choice(path))[:3, 3] + rng.normal(0, 0.3, 3), rng)
        referee.place([shape])
        if all(referee.is_clear(q, _END_ROOM) for q in kept):
            return shape


def _shape(position: Array, rng: np.random.Generator) -> Shape:
    """A ball, a box, a can, a 2 mm plate or a 6 mm rod, turned at random."""
    kind, turn = rng.integers(5), rng.normal(size=4)
    turn /= np.linalg.norm(turn)
    if kind == 0:
        return cml.Sphere(position, rng.uniform(0.02, 0.08))
    if kind in (1, 2):
        size = rng.uniform(0.04, 0.15, 3) if kind == 1 else (*rng.uniform(0.1, 0.25, 2), 0.002)
        return cml.Box(position, size, orientation=turn)
    radius = rng.uniform(0.02, 0.05) if kind == 3 else 0.003
    return cml.Cylinder(position, radius, rng.uniform(0.1, 0.3), orientation=turn)
