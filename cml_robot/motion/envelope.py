"""Velocity limits that shrink towards the ends of a joint's range, as the Franka FR3's do."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cml_robot.errors import PlanningError
from cml_robot.util.arrays import Array

STILL = 1e-9  # rad/s or m/s that rounding may give a joint which stands still
SAME_PLACE = 1e-12  # rad or m


@dataclass(frozen=True, eq=False)
class VelocityEnvelope:
    """E limits, each on one joint's speed towards one end of its range. A joint may have any number of them.

    At a distance δ = direction · (end - q), a limit is

        direction · q̇ ≤ max(0, √(2 · deceleration · δ) - offset)

    So within offset² / (2 · deceleration) of the end lies a dead zone, which the joint may leave but not enter.

    Attributes:
        joint: Indices, (E,).
        direction: 1 for an upper end and -1 for a lower one, (E,).
        end: (E,), rad or m.
        deceleration: (E,), per s².
        offset: (E,), per s.
    """

    joint: Array
    direction: Array
    end: Array
    deceleration: Array
    offset: Array

    def distances(self, positions: Array) -> Array:
        """δ (..., E) at joint positions (..., D)."""
        return self.direction * (self.end - positions[..., self.joint])

    def approach(self, rates: Array) -> Array:
        """The parts (..., E) of velocities or steps (..., D) that point towards each end."""
        return self.direction * rates[..., self.joint]

    def allowed(self, distances: Array, rows: Array | slice = slice(None)) -> Array:
        """The highest speeds (..., E) at distances (..., E). ``rows`` says which limit each column is for."""
        braking = np.sqrt(2 * self.deceleration[rows] * np.maximum(distances, 0.0))
        return np.maximum(braking - self.offset[rows], 0.0)

    def positions_allowing(self, speed: float) -> Array:
        """Where each limit has shrunk to ``speed``, (E,). At 0 these are the edges of the dead zones."""
        return self.end - self.direction * (speed + self.offset) ** 2 / (2 * self.deceleration)

    def require_reachable(self, start: Array, goal: Array, joint_names: Sequence[str]) -> None:
        """Raise PlanningError if no motion from ``start`` to ``goal``, each (D,), can keep the limits."""
        is_barred = (self.approach(goal - start) > SAME_PLACE) & (self.allowed(self.distances(goal)) == 0)
        if is_barred.any():
            row = int(is_barred.argmax())
            joint = self.joint[row]
            raise PlanningError(f"{joint_names[joint]} cannot reach {goal[joint]:.4f}: {self.dead_zone(row)}")

    def dead_zone(self, row: int) -> str:
        """Describes a limit's dead zone, for a refusal."""
        side = "upper" if self.direction[row] > 0 else "lower"
        edge = self.positions_allowing(0.0)[row]
        return f"beyond {edge:.4f} its position-based velocity limit allows no speed towards its {side} limit"
