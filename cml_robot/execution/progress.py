"""How far along a trajectory the arm is, judged by where it is: a controller may stretch time."""

from __future__ import annotations

import copy

import numpy as np

from cml_robot.errors import ExecutionError
from cml_robot.execution.arm_state import ArmState
from cml_robot.execution.interlocks import RESTING_SPEED
from cml_robot.motion.trajectory import Trajectory
from cml_robot.util.arrays import Array

_GRID = 0.005  # s
_FINE_GRID = 0.001  # s
_LOOK_AHEAD = 0.5  # s; enough to pass a reversal, too little to mistake a later crossing for this one
_TIE = 2e-4  # rad or m; places this alike cannot be told apart
_ON_TIME = 0.15  # s of delay that transport and tracking explain
_LONGEST_LAG = 0.3  # s; a larger delay is time that the controller lost, not time that the arm trails it
_EARLY = 0.3  # s
_SERVO_LAG = 0.05  # s
ARRIVAL_TOLERANCE = 5e-3  # rad or m
_SETTLED = 0.3  # s without advance, after which an offset within the tolerance is put down to the servo
_NO_LOSS = 0.03  # s of fitted loss that are put down to the fit
_WELL_FITTED = 0.03  # s
_STALL = 3.0  # s
_NEARLY_THERE = 0.05  # rad or m
_SLOWEST = 0.05  # the least pace at which a controller is expected to sit through a pause


class Progress:
    """Follows one trajectory, sent at ``now`` from its time ``origin`` on. All times are in s.

    A resting arm has reached a place once no joint is farther from it than ``tolerance``, rad or m.
    """

    def __init__(
        self, trajectory: Trajectory, now: float, origin: float = 0.0, tolerance: float = ARRIVAL_TOLERANCE
    ) -> None:
        self.trajectory = trajectory
        self._tolerance = tolerance
        self.reached = origin  # on the trajectory's own clock
        self.began = now
        self._origin = origin
        self._updated = now
        self._advanced = now
        self._late = False
        self._place = trajectory.sample(origin)  # where the arm last moved
        self._place_reached = origin
        self._heard = now  # when the state behind ``reached`` arrived
        self._lost = 0.0  # s by which the controller itself is known to be behind the clock
        self._moments = np.zeros((3, 3))  # of (1, elapsed, reached), weighted by squared speed

    def update(self, arm: ArmState, now: float) -> bool:
        """Return whether the arm rests at the end. Raises ``ExecutionError`` if it has stopped short."""
        trajectory = self.trajectory
        elapsed = self._on_time(now)
        latest = min(elapsed, trajectory.duration, self.reached + now - self._updated + _LOOK_AHEAD)
        times = np.append(np.arange(self.reached, latest, _GRID), latest)
        errors = np.abs(trajectory.sample(times) - arm.positions)
        distances = np.linalg.norm(errors, axis=1)
        alike = distances <= distances.min() + _TIE
        if now - self._advanced > _SETTLED:
            alike |= errors.max(axis=1) <= self._tolerance
        reached = float(times[np.flatnonzero(alike)[-1]])
        if arm.arrived > self._heard:
            self._heard = arm.arrived
            # The faster the path, the better a position tells the time.
            row = np.array([1.0, arm.arrived - self.began, reached - self._origin])
            self._moments += np.sum(trajectory.sample(reached, 1) ** 2) * np.outer(row, row)
        if np.abs(arm.positions - self._place).max() > ARRIVAL_TOLERANCE:
            self._place = arm.positions
            self._place_reached = reached
        if reached > self.reached:
            self.reached = reached
            self._advanced = now
        self._updated = now
        self._late = min(elapsed, trajectory.duration) - self.reached > _ON_TIME
        resting = np.abs(arm.velocities).max() <= RESTING_SPEED
        if (
            latest == trajectory.duration
            and errors[-1].max() <= self._tolerance
            and resting
            and not self._late
        ):
            return True
        if self.overdue(now):
            offsets = np.abs(trajectory.positions[-1] - arm.positions)
            joint = arm.joint_names[offsets.argmax()]
            advice = (
                f", by {offsets.max():.3f}; see arrival_tolerance" if offsets.max() < _NEARLY_THERE else ""
            )
            raise ExecutionError(
                f"the arm has not advanced for {now - self._advanced:.0f} s, at {self.reached:.2f} s of "
                f"{trajectory.duration:.2f} s; {joint} is farthest from its goal{advice}"
            )
        return False

    def overdue(self, now: float) -> bool:
        """Whether the arm has stood still for longer than a slow controller explains."""
        return now - self._advanced > _STALL + (self.reached - self._place_reached) / _SLOWEST

    def note_command(self, positions: Array, at: float) -> None:
        """The controller commanded ``positions`` (D,) at the time ``at``.

        That tells a controller that began late from an arm that trails it, which look alike in the joint states.
        """
        on_time = self._on_time(at)
        latest = min(on_time, self.reached + _LOOK_AHEAD, self.trajectory.duration)
        times = np.arange(latest, max(self._origin, self.reached - _LOOK_AHEAD), -_FINE_GRID)
        if not len(times):
            return
        distances = np.linalg.norm(self.trajectory.sample(times) - positions, axis=1)
        speeds = np.linalg.norm(self.trajectory.sample(times, 1), axis=1)
        alike = np.flatnonzero(distances <= _TIE + speeds * _FINE_GRID / 2)
        if len(alike):
            self._lost = on_time - float(times[alike[0]]) if alike[0] else 0.0

    def commanded(self, now: float) -> float:
        """Where on the trajectory the controller is: the arm's place, plus its lag and the state's age."""
        pace, lag = self._timing(now)
        silence = now - self._heard
        ahead = pace * (lag + silence)
        return min(self.reached + ahead, self._on_time(now) - self._lost, self.trajectory.duration)

    def for_splicing(self, now: float) -> float | None:
        """``commanded``, if it is known well enough for the controller to jump there unnoticed."""
        pace, lag = self._timing(now)
        delay = self._on_time(self._heard) - self.reached
        if (1 - pace) * (now - self.began) < _NO_LOSS and delay < lag + _ON_TIME:
            return min(self._on_time(now), self.trajectory.duration)
        return self.commanded(now) if self._misfit(pace, lag) < _WELL_FITTED else None

    def along(self, trajectory: Trajectory) -> Progress:
        """The same progress on a trajectory that has been the same so far."""
        other = copy.copy(self)
        other.trajectory = trajectory
        other._moments = self._moments.copy()
        return other

    def pace(self, now: float) -> float:
        """The rate of the controller's clock, from 0 to 1."""
        pace, _ = self._timing(now)
        return pace

    def _timing(self, now: float) -> tuple[float, float]:
        """The controller's pace, and the arm's lag behind it."""
        seen = self._heard - self.began
        silence = now - self._heard
        if silence > _ON_TIME and seen < _EARLY and self._on_time(self._heard) - self.reached < _SERVO_LAG:
            # So soon after the start a servo's lag looks like a slow clock, and a silence multiplies the error.
            return 1.0, _SERVO_LAG
        return self._pace_and_lag()

    def _pace_and_lag(self) -> tuple[float, float]:
        """The least-squares fit of reached = pace (elapsed - lag)."""
        if self._moments[0, 0] < 1e-9:
            return 1.0, 0.0
        (_, elapsed, reached), (_, square, product), _ = self._moments / self._moments[0, 0]
        if square - elapsed**2 < 1e-5:
            return 1.0, 0.0
        pace = float(np.clip((product - elapsed * reached) / (square - elapsed**2), 1e-3, 1.0))
        lag = float(elapsed - reached / pace)
        # A pace that changed on the way, or a blocked arm, fits no line.
        return pace, lag if self._misfit(pace, lag) < _ON_TIME / 2 and 0 < lag < _LONGEST_LAG else 0.0

    def _misfit(self, pace: float, lag: float) -> float:
        return abs(self._origin + pace * (self._heard - self.began - lag) - self.reached)

    def _on_time(self, now: float) -> float:
        """Where a controller is that has lost no time."""
        return self._origin + now - self.began
