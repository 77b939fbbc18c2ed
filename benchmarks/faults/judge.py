"""Verdicts from the messages alone, by SciPy and PyBullet: no code of the certificate or of braking is used."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.interpolate import BPoly
from scipy.spatial import KDTree

from benchmarks.arm.referee import TOLERANCE, Referee
from cml_robot.geometry.shapes import Shape, Sphere
from cml_robot.scene.scene import DEFAULT_CLEARANCE
from cml_robot.util.arrays import Array

REACTION = 0.05  # s
_STEP = 5e-4  # s
_ON_PATH = 1e-3  # rad


class Motion:
    """Knots (K, 3, D) of position, velocity and acceleration at ``times`` (K,), joined as a controller does."""

    def __init__(self, times: Array, knots: Array) -> None:
        self.times = times
        self.knots = knots
        self.duration = float(times[-1])
        self._curve = BPoly.from_derivatives(times, knots)

    @classmethod
    def from_message(cls, message: Any) -> Motion:
        times = [p.time_from_start.sec + 1e-9 * p.time_from_start.nanosec for p in message.points]
        knots = [[p.positions, p.velocities, p.accelerations] for p in message.points]
        return cls(np.array(times), np.array(knots))

    def at(self, times: Array | float, derivative: int = 0) -> Array:
        return self._curve(np.clip(times, 0, self.duration), derivative)

    def dense(self, start: float = 0.0, derivative: int = 0, step: float = _STEP) -> Array:
        """(N, D), from ``start`` (s) to the end."""
        return self.at(np.append(np.arange(max(0.0, start), self.duration, step), self.duration), derivative)

    def distance(self, poses: Array) -> float:
        """Of the farthest of ``poses`` (N, D) from the path, in rad, too large by up to 0.1 mrad."""
        return float(KDTree(self.dense(step=_STEP / 10)).query(poses)[0].max())


def flaw(referee: Referee, motion: Motion, obstacles: Sequence[Shape], plan: Motion | None = None) -> str:
    """Why ``motion`` should not have been sent; empty if it is sound. Give the ``plan`` that it brakes."""
    for order, limit in enumerate(referee.robot.limits.rates, 1):
        if (share := (np.abs(motion.dense(derivative=order)) / limit).max()) > 1 + 1e-6:
            return f"derivative {order} is {share:.3f} times its limit"
    if np.abs(motion.knots[-1, 1]).max() > 1e-6:
        return "it does not end at rest"
    if plan is not None and (distance := plan.distance(motion.dense())) > _ON_PATH:
        return f"it brakes {distance:.4f} rad off the plan's path"
    referee.place(obstacles)
    return referee.fault(motion.dense(), DEFAULT_CLEARANCE) or ""


def is_avoidable(referee: Referee, plan: Motion, ball: Shape, appeared: float) -> bool:
    """Whether the hardest braking along the path, begun ``REACTION`` after ``appeared`` (s), misses the ball.

    On the plan's clock s, a joint accelerates at q' s̈ + q'' ṡ². Each step takes the least s̈ that the
    acceleration limits allow. Jerk is not limited, so no real stop along the path is shorter.
    """
    clock = appeared + REACTION
    rate = 1.0
    limit = referee.robot.limits.acceleration
    while rate > 0 and clock < plan.duration:
        slope = plan.at(clock, 1)
        bend = plan.at(clock, 2)
        change = np.max((-limit - np.sign(slope) * bend * rate**2) / np.maximum(np.abs(slope), 1e-9))
        clock = clock + rate * _STEP
        rate = rate + change * _STEP
    referee.place([ball])
    # The referee forgives TOLERANCE, so this asks for a distance above 0.
    return not referee.fault(plan.at(np.linspace(appeared, clock, 200)), TOLERANCE)


def rejects_spoiled_copies(referee: Referee, plan: Motion) -> bool:
    """A control: the plan too fast, through a ball, and as a stop beside itself must each have a flaw."""
    orders = np.arange(3)[:, None]  # position, velocity, acceleration
    fast = Motion(plan.times / 10, plan.knots * 10**orders)
    shifted = Motion(plan.times, plan.knots + 0.002 * (orders == 0))
    ball = Sphere(referee.robot.tool_pose(plan.at(plan.duration / 2))[:3, 3], 0.05)
    return all([flaw(referee, fast, []), flaw(referee, plan, [ball]), flaw(referee, shifted, [], plan)])
