"""A timed joint trajectory, read as joint_trajectory_controller reads it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.interpolate import PPoly
from scipy.special import comb

from cml_robot.errors import InputError
from cml_robot.motion.trajectory_kernels import derivative_bounds, first_excess, overloads, quintics
from cml_robot.util.archive import reading
from cml_robot.util.arrays import Array, fingerprint, finite_array, positive

NANOSECONDS = 1_000_000_000
_STATE = ("positions", "velocities", "accelerations")


@dataclass(frozen=True, eq=False)
class Trajectory:
    """K knots of D joints, joined by the quintic polynomials that match them.

    Attributes:
        joint_names: The D joints, in order.
        nanoseconds: Strictly increasing time from the start, (K,).
        positions: (K, D), rad or m.
        velocities: (K, D), per s.
        accelerations: (K, D), per s².
    """

    joint_names: Sequence[str]
    nanoseconds: Array
    positions: Array
    velocities: Array
    accelerations: Array

    def __post_init__(self) -> None:
        stamps = np.array(self.nanoseconds, dtype=np.int64)
        if stamps.ndim != 1 or len(stamps) < 2 or stamps[0] < 0 or (stamps[1:] <= stamps[:-1]).any():
            raise InputError(
                "a trajectory needs two or more points whose times strictly increase from 0 or later"
            )
        stamps.setflags(write=False)
        object.__setattr__(self, "nanoseconds", stamps)
        object.__setattr__(self, "joint_names", tuple(self.joint_names))
        shape = (len(stamps), len(self.joint_names))
        for field in _STATE:
            checked = finite_array(getattr(self, field), shape, f"the trajectory's {field}")
            object.__setattr__(self, field, checked)

    @classmethod
    def at_rest(cls, joint_names: Sequence[str], position: Array, seconds: float) -> Trajectory:
        """Standing still at ``position`` (D,)."""
        positions = np.tile(position, (2, 1))
        rest = np.zeros_like(positions)
        return cls(joint_names, np.array([0, round(seconds * NANOSECONDS)]), positions, rest, rest)

    @property
    def times(self) -> Array:
        """Knot times, (K,), s."""
        return self.nanoseconds / NANOSECONDS

    @property
    def duration(self) -> float:
        """Time of the last knot, s."""
        return float(self.nanoseconds[-1] / NANOSECONDS)

    @cached_property
    def fingerprint(self) -> str:
        """Equal for equal trajectories."""
        return fingerprint(
            *self.joint_names, self.nanoseconds, self.positions, self.velocities, self.accelerations
        )

    @cached_property
    def coefficients(self) -> Array:
        """(K - 1, 6, D): piece k is the sum of coefficients[k, i] uⁱ, with u from 0 to 1."""
        return quintics(self._spans, self.positions, self.velocities, self.accelerations)

    @cached_property
    def _spans(self) -> Array:
        return (self.nanoseconds[1:] - self.nanoseconds[:-1]) / NANOSECONDS

    @cached_property
    def _polynomial(self) -> PPoly:
        scale = np.diff(self.times)[:, None, None] ** np.arange(6)[:, None]
        in_time = self.coefficients / scale
        highest_power_first = in_time.transpose(1, 0, 2)[::-1]
        return PPoly(highest_power_first, self.times)

    def sample(self, time: float | Array, derivative: int = 0) -> Array:
        """A derivative of position, (..., D), at times (...,) in s, which are clipped to the trajectory."""
        polynomial = self._polynomial
        knots = polynomial.x
        # A stop samples dozens of single times, for which the overhead of np.clip adds up.
        clipped = np.minimum(np.maximum(time, knots[0]), knots[-1])
        return polynomial(clipped, derivative)

    def bounds(self, derivative: int = 0) -> tuple[Array, Array]:
        """Proved lower and upper bounds, each (K - 1, D), of a derivative over every piece."""
        lower, upper = self._bounds[derivative]
        return lower.copy(), upper.copy()

    def peaks(self, derivative: int) -> Array:
        """Proved bounds (K - 1, D) on the size of a derivative over every piece."""
        lower, upper = self._bounds[derivative]
        return np.maximum(-lower, upper)

    def overloads(self, rates: Sequence[Array]) -> Array:
        """(K - 1,): how many times slower each piece would have to run to keep three derivatives within ``rates``."""
        return overloads(self._bounds, np.array(rates, dtype=float).reshape(3, len(self.joint_names)))

    def first_excess(self, lower: Array, upper: Array) -> tuple[int, int, int] | None:
        """The derivative, piece and joint that are first not proved within limits (4, D) on q and three derivatives."""
        shape = (len(self._bounds), len(self.joint_names))
        found = first_excess(self._bounds, lower.reshape(shape), upper.reshape(shape))
        return found if found[0] >= 0 else None

    @cached_property
    def _bounds(self) -> Array:
        return derivative_bounds(self._spans, self.coefficients, _HULLS, _HULL_STARTS)

    def scaled(self, speed: float) -> Trajectory:
        """The same path at ``speed`` times the pace."""
        speed = positive(speed, "speed")
        stamps = np.round(self.nanoseconds / speed)
        return Trajectory(
            self.joint_names, stamps, self.positions, self.velocities * speed, self.accelerations * speed**2
        )

    def between(self, first: int, last: int) -> Trajectory:
        """The knots ``first`` to ``last``, at their own times. A single knot is held for a nanosecond."""
        if (first, last) == (0, len(self.nanoseconds) - 1):
            return self
        knots = np.arange(first, last + 1) if last > first else np.array([first, first])
        stamps = self.nanoseconds[knots] + (0 if last > first else np.arange(2))
        return Trajectory(self.joint_names, stamps, *(getattr(self, field)[knots] for field in _STATE))

    def restarted(self) -> Trajectory:
        """With its first knot at time 0."""
        stamps = self.nanoseconds - self.nanoseconds[0]
        return Trajectory(self.joint_names, stamps, self.positions, self.velocities, self.accelerations)

    def then(self, other: Trajectory) -> Trajectory:
        """This motion followed by ``other``, whose first knot must be this one's last."""
        if other.joint_names != self.joint_names:
            raise InputError(f"cannot join motions of {list(self.joint_names)} and {list(other.joint_names)}")
        since_join = other.nanoseconds[1:] - other.nanoseconds[0]
        stamps = np.concatenate([self.nanoseconds, self.nanoseconds[-1] + since_join])
        states = (np.concatenate([getattr(self, field), getattr(other, field)[1:]]) for field in _STATE)
        return Trajectory(self.joint_names, stamps, *states)

    def to_dict(self) -> dict[str, Any]:
        """The fields of ``trajectory_msgs/JointTrajectory``."""
        points = [
            {
                **{field: getattr(self, field)[index].tolist() for field in _STATE},
                "time_from_start": {"sec": stamp // NANOSECONDS, "nanosec": stamp % NANOSECONDS},
            }
            for index, stamp in enumerate(self.nanoseconds.tolist())
        ]
        return {"joint_names": list(self.joint_names), "points": points}

    @classmethod
    def from_dict(cls, message: Mapping[str, Any]) -> Trajectory:
        """The inverse of ``to_dict``."""
        with reading("trajectory"):
            points = message["points"]
            times = [point["time_from_start"] for point in points]
            stamps = np.array([time["sec"] * NANOSECONDS + time["nanosec"] for time in times])
            states = (np.array([point[field] for point in points]) for field in _STATE)
            return cls(message["joint_names"], stamps, *states)


def _hull_matrix(derivative: int, parts: int = 4) -> Array:
    """Maps a quintic's coefficients to Bézier points of its derivative, which enclose it, on equal parts."""
    degree = 5 - derivative
    differentiate_once = np.diag(np.arange(1.0, 6), k=1)
    differentiate = np.linalg.matrix_power(differentiate_once, derivative)[: degree + 1]
    row, column = np.indices((degree + 1, degree + 1))
    to_bezier = comb(row, column) / comb(degree, column)
    shifts = [
        comb(column, row) * (k / parts) ** np.maximum(column - row, 0) / parts**row for k in range(parts)
    ]
    return np.concatenate([to_bezier @ shift @ differentiate for shift in shifts])


_HULL_MATRICES = [_hull_matrix(derivative) for derivative in range(4)]
_HULLS = np.concatenate(_HULL_MATRICES)
_HULL_STARTS = np.cumsum([0, *map(len, _HULL_MATRICES)])
