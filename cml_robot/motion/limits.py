"""The limits within which joints move."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from cml_robot.motion.envelope import VelocityEnvelope
from cml_robot.util.arrays import Array

RATES = ("velocity", "acceleration", "jerk")
_CRAWL = 0.02  # rad/s or m/s; a path keeps to where at least this speed is allowed


@dataclass(frozen=True, eq=False)
class Limits:
    """Each (D,), in rad or m and seconds. A continuous joint's position limits are infinite.

    Attributes:
        envelope: Further limits on velocity that depend on position, if the robot has any.
    """

    lower: Array
    upper: Array
    velocity: Array
    acceleration: Array
    jerk: Array
    envelope: VelocityEnvelope | None = None

    @property
    def rates(self) -> tuple[Array, Array, Array]:
        """The limits of the first three derivatives, in the order of ``RATES``."""
        return self.velocity, self.acceleration, self.jerk

    @property
    def working_range(self) -> tuple[Array, Array]:
        """Lower and upper ends (D,) for paths and postures: the position limits, but short of any dead zone."""
        envelope = self.envelope
        if envelope is None:
            return self.lower, self.upper
        lower = self.lower.copy()
        upper = self.upper.copy()
        ends = envelope.positions_allowing(_CRAWL)
        is_upper = envelope.direction > 0
        np.maximum.at(lower, envelope.joint[~is_upper], ends[~is_upper])
        np.minimum.at(upper, envelope.joint[is_upper], ends[is_upper])
        # Position limits may leave a joint nothing but a dead zone.
        upper = np.maximum(upper, self.lower)
        return np.minimum(lower, upper), upper

    def whole_turns(self, difference: Array) -> Array:
        """The multiples of 2π (D,) nearest to ``difference`` (D,) for continuous joints, and 0 for the others."""
        is_continuous = np.isinf(self.lower) & np.isinf(self.upper)
        return np.where(is_continuous, 2 * np.pi * np.round(difference / (2 * np.pi)), 0.0)
