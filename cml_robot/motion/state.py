"""The state of the joints at one instant."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from cml_robot.util.arrays import Array


@dataclass(frozen=True, eq=False)
class State:
    """Position, velocity and acceleration, each (D,), in rad or m and seconds."""

    position: Array
    velocity: Array
    acceleration: Array

    @classmethod
    def at_rest(cls, position: Array) -> State:
        """Standing still at ``position`` (D,)."""
        return cls(position, np.zeros(len(position)), np.zeros(len(position)))

    @property
    def is_moving(self) -> bool:
        return bool(self.velocity.any() or self.acceleration.any())
