"""Generated, human-like demonstrations of the letter A, written on a level plane in front of the arm."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter1d

from cml_robot.demos.demonstration import Demonstration
from cml_robot.errors import InputError
from cml_robot.geometry.shapes import Box, Cylinder, Shape, Sphere
from cml_robot.motion.warping import interpolate
from cml_robot.robot.inverse_kinematics import inverse_kinematics
from cml_robot.robot.robot import Robot
from cml_robot.util.arrays import Array

# One stroke, in units of the letter's height: up, down, back up a little, and across.
_CORNERS = np.array([[-0.4, -0.5], [0.0, 0.5], [0.4, -0.5], [0.24, -0.1], [-0.24, -0.1]])
_PLANE = 0.25  # m above the base
_RATE = 30  # Hz
_WOBBLE = 0.008  # m


@dataclass(frozen=True)
class LetterPlacement:
    """The letter's height (m), its turn about the vertical (rad), and its centre in the base frame (m)."""

    size: float = 0.24
    angle: float = 0.0
    x: float = 0.48
    y: float = 0.0

    @classmethod
    def random(cls, rng: np.random.Generator) -> LetterPlacement:
        """A size, angle and place within easy reach of a Panda."""
        return cls(
            size=rng.uniform(0.2, 0.28),
            angle=rng.uniform(-0.4, 0.4),
            x=rng.uniform(0.44, 0.52),
            y=rng.uniform(-0.12, 0.12),
        )


def letter_path(placement: LetterPlacement) -> Array:
    """The tool path (N, 3) that the writer intends, at even steps of time: minimum-jerk strokes that overlap."""
    strokes = np.diff(_CORNERS, axis=0)
    durations = np.linalg.norm(strokes, axis=1) ** 0.5
    begins = np.r_[0, np.cumsum(0.85 * durations[:-1])]
    times = np.linspace(0, begins[-1] + durations[-1], 200)
    phases = np.clip((times[:, None] - begins) / durations, 0, 1)  # (N, strokes)
    completed = 10 * phases**3 - 15 * phases**4 + 6 * phases**5
    across, up = placement.size * (_CORNERS[0] + completed @ strokes).T
    sine = np.sin(placement.angle)
    cosine = np.cos(placement.angle)
    x = placement.x + cosine * up + sine * across
    y = placement.y + sine * up - cosine * across
    return np.c_[x, y, np.full(len(x), _PLANE)]


def letter_demonstration(robot: Robot, placement: LetterPlacement, rng: np.random.Generator) -> Demonstration:
    """One take: the letter with a wandering hand, an uneven pace, idle ends and sensor noise."""
    duration = rng.uniform(4.0, 5.5)
    idle_before = rng.uniform(0.2, 0.8)
    idle_after = rng.uniform(0.2, 0.8)
    times = np.arange(0, idle_before + duration + idle_after, 1 / _RATE)
    progress = np.clip((times - idle_before) / duration, 0, 1)
    progress += rng.uniform(-0.04, 0.04, 2) @ np.sin(np.pi * np.outer([1, 2], progress))
    path = letter_path(placement)
    wobble = gaussian_filter1d(rng.standard_normal(path.shape), 10.0, axis=0)
    # People aim at the ends, and wander in between.
    freedom = 0.25 + np.sin(np.linspace(0, np.pi, len(path)))[:, None] ** 0.5
    hand_path = path + _WOBBLE * freedom * wobble / wobble.std()
    targets = interpolate(progress, np.linspace(0, 1, len(path)), hand_path)
    upright = robot.tool_pose(robot.home)[:3, :3]
    seeds = np.tile(robot.home, (len(times), 1))
    positions, reached = inverse_kinematics(robot, targets, upright, seeds)
    if not reached.all():
        raise InputError(f"{robot.name} cannot reach the letter at {placement}")
    sensor_noise = rng.normal(0, 1e-4, positions.shape)
    return Demonstration(robot.joint_names, times, positions + sensor_noise, "generated letter A")


def letter_obstacle(placement: LetterPlacement, rng: np.random.Generator) -> Shape:
    """A ball, can or block that rises through the writing plane, on the letter's first stroke."""
    x, y, z = letter_path(placement)[rng.integers(36, 44)]
    top = z + rng.uniform(0.0, 0.012)
    kind = ("ball", "can", "block")[rng.integers(3)]
    if kind == "ball":
        return Sphere((x, y, top - 0.025), 0.025, name="ball")
    if kind == "can":
        return Cylinder((x, y, top - 0.06), 0.018, 0.12, name="can")
    return Box((x, y, top - 0.04), (0.03, 0.03, 0.08), name="block")
