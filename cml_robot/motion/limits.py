"""The limits within which joints move."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from cml_robot.util.arrays import Array

RATES = ("velocity", "acceleration", "jerk")


@dataclass(frozen=True, eq=False)
class Limits:
    """Each (D,), in rad or m and seconds. A continuous joint's position limits are infinite."""

    lower: Array
    upper: Array
    velocity: Array
    acceleration: Array
    jerk: Array

    @property
    def rates(self) -> tuple[Array, Array, Array]:
        """The limits of the first three derivatives, in the order of ``RATES``."""
        return self.velocity, self.acceleration, self.jerk

    def whole_turns(self, difference: Array) -> Array:
        """The multiples of 2π (D,) nearest to ``difference`` (D,) for continuous joints, and 0 for the others."""
        is_continuous = np.isinf(self.lower) & np.isinf(self.upper)
        return np.where(is_continuous, 2 * np.pi * np.round(difference / (2 * np.pi)), 0.0)
