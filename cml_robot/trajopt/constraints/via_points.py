"""Points that a motion must pass through."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from scipy.spatial.transform import Rotation

from cml_robot.errors import InputError, PlanningError
from cml_robot.geometry.poses import unit_quaternion
from cml_robot.motion import spline
from cml_robot.motion.trajectory import Trajectory
from cml_robot.optim.banded import BandedRows
from cml_robot.robot.inverse_kinematics import pose_errors
from cml_robot.robot.robot import Robot
from cml_robot.trajopt.constraints.base import Constraint, spline_rows
from cml_robot.util.arrays import Array, finite_array

TOLERANCE = 0.001  # m in each coordinate; angles count _RADIUS times their size
_RADIUS = 0.3  # m
_EDGE = 0.04  # phase kept from the ends, and from points whose phase is given


@dataclass(frozen=True)
class ViaPoint:
    """Joint positions (D,), or a tool position (3,) with an optional quaternion, to pass within 1 mm or 3 mrad.

    Attributes:
        phase: When, between 0 and 1. By default, where the motion comes nearest, in the order given.
    """

    joints: Sequence[float] | None = None
    position: Sequence[float] | None = None
    orientation: Sequence[float] | None = None
    phase: float | None = None

    def __post_init__(self) -> None:
        has_one_target = (self.joints is None) != (self.position is None)
        if not has_one_target or (self.position is None and self.orientation is not None):
            raise InputError("give either 'joints', or 'position' with an optional 'orientation'")
        for name, shape in (("joints", (None,)), ("position", (3,))):
            if getattr(self, name) is not None:
                object.__setattr__(self, name, tuple(finite_array(getattr(self, name), shape, name).tolist()))
        if self.orientation is not None:
            object.__setattr__(self, "orientation", tuple(unit_quaternion(self.orientation).tolist()))
        if self.phase is not None:
            phase = float(finite_array(self.phase, (), "phase"))
            if not 0 < phase < 1:
                raise InputError(f"phase must lie between 0 and 1, not {phase:g}")
            object.__setattr__(self, "phase", phase)


def check_order(points: Sequence[ViaPoint]) -> None:
    """Raise InputError unless the phases that are given increase."""
    given = [(index, point.phase) for index, point in enumerate(points) if point.phase is not None]
    for (earlier, earlier_phase), (later, later_phase) in pairwise(given):
        if later_phase <= earlier_phase:
            raise InputError(
                f"via[{later}] has phase {later_phase:g} and via[{earlier}] {earlier_phase:g}; "
                "via-points are passed in the order given, so their phases must increase"
            )


def miss(robot: Robot, point: ViaPoint, positions: Array) -> tuple[Array, Array]:
    """By how much positions (N, D) miss a via-point, (N, k) in m, and the Jacobians (N, k, D)."""
    if point.joints is not None:
        jacobian = _RADIUS * np.eye(positions.shape[1])
        return _RADIUS * (positions - point.joints), np.tile(jacobian, (len(positions), 1, 1))
    poses, jacobians = robot.tool_jacobian(positions)
    rotation = None if point.orientation is None else Rotation.from_quat(point.orientation).as_matrix()
    errors = -pose_errors(poses, np.array(point.position), rotation)
    to_metres = np.repeat([1.0, _RADIUS], 3)[: errors.shape[1]]
    return errors * to_metres, jacobians[:, : len(to_metres)] * to_metres[:, None]


class ViaPoints(Constraint):
    """The constraints |miss| ≤ a tenth of the tolerance, each at its phase."""

    def __init__(
        self, robot: Robot, points: Sequence[ViaPoint], control: Array, first_index: int = 0
    ) -> None:
        """``control`` (M, D) is the motion without them. Messages count the points from ``first_index``."""
        self._robot = robot
        self._count = len(control)
        self._first_index = first_index
        self._points = [_on_nearest_turn(robot, point, control) for point in points]
        self.phases = self._place(control)

    def rows(self, x: Array) -> BandedRows:
        positions = spline.evaluate(x.reshape(self._count, -1), self.phases)
        misses = [miss(self._robot, point, q[None]) for point, q in zip(self._points, positions)]
        errors = np.concatenate([error[0] for error, _ in misses])
        gradients = np.concatenate([jacobian[0] for _, jacobian in misses])
        phases = np.repeat(self.phases, [error.size for error, _ in misses])
        # One row for each side of the tolerance.
        values = TOLERANCE / 10 + np.r_[-errors, errors]
        return spline_rows(values, self._count, np.tile(phases, 2), np.r_[-gradients, gradients])

    def verify(self, trajectory: Trajectory) -> None:
        knot_phases = np.linspace(0, 1, len(trajectory.times))
        within_a_knot = np.linspace(-1, 1, 201) * knot_phases[1]
        for index, (point, phase) in enumerate(zip(self._points, self.phases), start=self._first_index):
            times = np.interp(phase + within_a_knot, knot_phases, trajectory.times)
            errors, _ = miss(self._robot, point, trajectory.sample(times))
            largest = np.abs(errors).max(axis=1)
            if largest.min() > TOLERANCE:
                time = float(times[largest.argmin()])
                raise PlanningError(
                    f"via[{index}] is missed by {1000 * largest.min():.0f} mm at {time:.2f} s", time=time
                )

    def _place(self, control: Array) -> Array:
        """Increasing phases (K,): those given, and for the other points the nearest ones in between."""
        phases: list[float] = []
        waiting: list[ViaPoint] = []
        for point in self._points:
            if point.phase is None:
                waiting.append(point)
                continue
            phases += self._nearest_phases(control, waiting, phases[-1] if phases else 0.0, point.phase)
            phases.append(point.phase)
            waiting = []
        phases += self._nearest_phases(control, waiting, phases[-1] if phases else 0.0, 1.0)
        return np.array(phases)

    def _nearest_phases(
        self, control: Array, points: Sequence[ViaPoint], first: float, last: float
    ) -> list[float]:
        """The increasing phases between ``first`` and ``last`` that are nearest in sum, by dynamic programming."""
        if not points:
            return []
        edge = min(_EDGE, (last - first) / 4)
        grid = np.linspace(first + edge, last - edge, max(200, 20 * len(points)))
        # Points need about a control point each, if there is room for that.
        steps_apart = max(
            1, min(int(len(grid) / (last - first)) // self._count, len(grid) // (len(points) + 1))
        )
        path = spline.curve(control)(grid)
        totals = []
        earlier = np.zeros(len(grid))
        for point in points:
            totals.append(earlier + np.linalg.norm(miss(self._robot, point, path)[0], axis=1))
            earlier = np.r_[np.full(steps_apart, np.inf), np.minimum.accumulate(totals[-1])[:-steps_apart]]
        phases = []
        end = len(grid)
        for total in reversed(totals):
            best = int(total[:end].argmin())
            phases.append(float(grid[best]))
            end = best - steps_apart + 1
        return phases[::-1]


def _on_nearest_turn(robot: Robot, point: ViaPoint, control: Array) -> ViaPoint:
    """The point with each continuous joint on the turn that is nearest to the motion ``control`` (M, D)."""
    if point.joints is None:
        return point
    joints = np.array(point.joints)
    phases = np.linspace(0, 1, 4 * len(control)) if point.phase is None else [point.phase]
    path = spline.curve(control)(phases)
    lowest = path.min(axis=0)
    highest = path.max(axis=0)
    # A motion of several turns passes the angle more than once, and then the given turn says which pass is meant.
    turns_from_middle = robot.limits.whole_turns(joints - (lowest + highest) / 2)
    is_passed = (lowest <= joints) & (joints <= highest)
    return replace(point, joints=np.where(is_passed, joints, joints - turns_from_middle).tolist())
