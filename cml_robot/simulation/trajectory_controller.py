"""How joint_trajectory_controller, with its default parameters, checks and reads a trajectory."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cml_robot.errors import InputError
from cml_robot.util.arrays import Array

_AT_REST = float(np.finfo(np.float32).eps)
_LARGEST = 1e9  # in any unit; interpolating far larger values overflows


@dataclass(frozen=True)
class Waypoint:
    """A ``JointTrajectoryPoint``: time in s, and for each field one value a joint, or none."""

    time: float
    positions: Sequence[float]
    velocities: Sequence[float] = ()
    accelerations: Sequence[float] = ()
    effort: Sequence[float] = ()


class _Piece(NamedTuple):
    """The polynomial that was sampled last."""

    first_knot: int
    coefficients: Array


class TrajectoryController:
    """Gives the commanded state at any time. Like the real one, it does not check joint limits."""

    def __init__(self, joint_names: Sequence[str], positions: Array) -> None:
        self._names = list(joint_names)
        self.hold(positions, 0.0)

    def hold(self, positions: Array, now: float) -> None:
        """Drop the motion and command ``positions`` (D,) from now on, without braking."""
        self.start = now  # s; what the points' times count from
        self._times = np.array([now])
        self._knots = [np.array([positions], dtype=float)]  # each (1 to 3 derivatives, D)
        self._piece: _Piece | None = None

    @property
    def end(self) -> float:
        """When the current trajectory ends, s."""
        return float(self._times[-1])

    def follow(
        self,
        joint_names: Sequence[str],
        points: Sequence[Waypoint],
        now: float,
        delay: float = 0.0,
        measured: Array | None = None,
    ) -> None:
        """Replace the motion with one that starts ``delay`` s from now.

        A first point at time 0 is jumped to. A later one is approached from ``measured``, or else from the command.

        Args:
            joint_names: The order of the points' values.
            now: On the controller's clock, s.
            measured: Positions and velocities, (2, D).

        Raises:
            InputError: If the trajectory is rejected. The old motion goes on.
        """
        self.validate(joint_names, points, delay)
        columns = [list(joint_names).index(name) for name in self._names]
        times = [now + delay + point.time for point in points]
        knots = [_derivatives(point)[:, columns] for point in points]
        if times[0] > now:
            state = self.sample(now) if measured is None else [*measured, np.zeros(len(columns))]
            times.insert(0, now)
            knots.insert(0, np.array(state))
        self.start = now + delay
        self._times = np.array(times)
        self._knots = knots
        self._piece = None

    def sample(self, time: float) -> tuple[Array, Array, Array]:
        """Positions, velocities and accelerations, (D,) each."""
        index = max(0, int(np.searchsorted(self._times, time, side="right")) - 1)
        if index == len(self._knots) - 1:
            final_positions = self._knots[-1][0]
            return final_positions, np.zeros_like(final_positions), np.zeros_like(final_positions)
        span = self._times[index + 1] - self._times[index]
        if self._piece is None or self._piece.first_knot != index:
            self._piece = _Piece(index, _coefficients(self._knots[index], self._knots[index + 1], span))
        coefficients = self._piece.coefficients
        u = (time - self._times[index]) / span
        positions, first_derivative, second_derivative = _monomials(u, len(coefficients)) @ coefficients
        return positions, first_derivative / span, second_derivative / span**2

    def validate(self, joint_names: Sequence[str], points: Sequence[Waypoint], delay: float) -> None:
        """Raise ``InputError`` for what the controller rejects."""
        if sorted(joint_names) != sorted(self._names):
            raise InputError(f"the joints {list(joint_names)} are not the controller's, {self._names}")
        if not points:
            raise InputError("the trajectory is empty")
        if delay + points[-1].time < 0:
            raise InputError("the trajectory ends in the past")
        if any(abs(velocity) > _AT_REST for velocity in points[-1].velocities):
            raise InputError("the velocity of the last point is not zero")
        for index, point in enumerate(points):
            if index and point.time <= points[index - 1].time:
                raise InputError(f"time does not strictly increase at point {index}")
            if len(point.effort):
                raise InputError(f"point {index} has efforts, and the controller takes none")
            for field in ("positions", "velocities", "accelerations"):
                values = getattr(point, field)
                if len(values) != len(self._names) and (len(values) or field == "positions"):
                    raise InputError(f"point {index} has {len(values)} {field} for {len(self._names)} joints")
                # The real controller passes these on to the hardware; physics could not recover from them.
                if not np.isfinite(values).all():
                    raise InputError(f"point {index} has {field} that are not finite")
                if (np.abs(values) > _LARGEST).any():
                    raise InputError(f"point {index} has {field} beyond {_LARGEST:g}")


def _monomials(u: float, count: int) -> Array:
    """(3, count): 1, u, u², ... and their first two derivatives."""
    degrees = np.arange(count)
    factors = np.array([np.ones(count), degrees, degrees * (degrees - 1)])
    exponents = np.maximum(degrees - np.arange(3)[:, None], 0)
    return factors * u**exponents


def _coefficients(first: Array, last: Array, span: float) -> Array:
    """(2, 4 or 6, D) for time scaled to [0, 1]: linear, cubic or quintic, by what both ends give."""
    order = min(len(first), len(last))
    scale = span ** np.arange(order)[:, None]
    conditions = np.vstack([_monomials(u, 2 * order)[:order] for u in (0.0, 1.0)])
    end_values = np.vstack([first[:order] * scale, last[:order] * scale])
    return np.linalg.solve(conditions, end_values)


def _derivatives(point: Waypoint) -> Array:
    """(1 to 3, D). Accelerations count only beside velocities."""
    rows = [point.positions]
    if len(point.velocities):
        rows.append(point.velocities)
        if len(point.accelerations):
            rows.append(point.accelerations)
    return np.array(rows, dtype=float)
