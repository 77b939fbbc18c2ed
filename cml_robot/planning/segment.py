"""One part of a plan between two rests: searched for, timed and certified."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from cml_robot.errors import PlanningError
from cml_robot.motion import spline
from cml_robot.motion.pace import fastest, steady_times
from cml_robot.motion.retiming import retime, retime_to
from cml_robot.motion.trajectory import Trajectory
from cml_robot.motion.warping import arc_length
from cml_robot.safety.certificate import Certificate, certify_with
from cml_robot.trajopt.objective import Objective
from cml_robot.trajopt.problem import Problem, SplinePath
from cml_robot.trajopt.search import Search
from cml_robot.util.arrays import Array

_SLOWEST_DETOUR = 0.3  # rad/s
_SHORTEST_STEP = 0.02  # s from one control point of a detour to the next


@dataclass(frozen=True, eq=False)
class Segment:
    """A path, and its certified trajectory."""

    path: SplinePath
    trajectory: Trajectory
    certificate: Certificate

    @property
    def shown_phases(self) -> Array:
        """The phase of the wanted motion that each knot stands for, (K,)."""
        own = spline.even_phases(len(self.trajectory.nanoseconds))
        if self.path.shown_phases is None:
            return own
        return np.interp(own, spline.control_phases(len(self.path.control)), self.path.shown_phases)


@dataclass(frozen=True, eq=False)
class SegmentProblem:
    """A segment to find.

    Attributes:
        problem: Of its path.
        speed: A factor on the pace.
        duration: In place of ``speed``, s.
        where: Begins a refusal, as in "on the approach: ".
        pace: One of ``PACES``; "shown" is the objective's.
    """

    problem: Problem
    speed: float = 1.0
    duration: float | None = None
    where: str = ""
    pace: str = "shown"

    def finish(self, path: SplinePath) -> Segment:
        """Time and certify a path."""
        return self.certified(path, self.timed(path))

    def timed(self, path: SplinePath) -> Trajectory:
        """The path at the wanted pace, slower only where the robot's limits demand it."""
        problem = self.problem
        robot = problem.robot
        if self.pace == "fastest":
            return fastest(path.control, robot.joint_names, robot.limits, self.speed, problem.end_slowness)
        pace = _detour_pace(path, problem.objective) if path.has_detours else problem.objective.pace
        if self.pace == "steady":
            pace = steady_times(path.control, pace, robot.joint_names, robot.limits, robot.tool_pose)
        if self.duration is None:
            return retime(
                path.control, pace / self.speed, robot.joint_names, robot.limits, problem.end_slowness
            )
        assert not (problem.start.is_moving or problem.goal.is_moving), (
            "a duration rescales time, and the ends too"
        )
        return retime_to(self.duration, path.control, pace, robot.joint_names, robot.limits)

    def certified(self, path: SplinePath, trajectory: Trajectory) -> Segment:
        """Raise PlanningError unless the trajectory is proved clear and meets every path constraint."""
        certificate = certify_with(self.problem.checker, trajectory)
        for constraint in self.problem.constraints:
            constraint.verify(trajectory)
        return Segment(path, trajectory, certificate)


@dataclass(frozen=True, eq=False)
class SegmentSolver:
    """How long to search for each segment: until ``expired`` is true, or for ``most_attempts`` local solves."""

    seed: int
    expired: Callable[[], bool]
    most_attempts: float = np.inf

    def solve(self, wanted: SegmentProblem, guess: Array | None = None) -> Segment:
        """The first path that earns a certificate. The control points ``guess`` (M, D) are tried first."""
        try:
            return self._search(wanted, guess)
        except PlanningError as error:
            raise error.within(wanted.where) from None

    def _search(self, wanted: SegmentProblem, guess: Array | None) -> Segment:
        def is_over() -> bool:
            return search.attempts >= self.most_attempts or self.expired()

        problem = wanted.problem
        robot = problem.robot
        if (envelope := robot.limits.envelope) is not None:
            envelope.require_reachable(problem.start.position, problem.goal.position, robot.joint_names)
        search = Search(problem, self.seed, is_over, guess)
        for path in search:
            if wanted.duration is None:
                with contextlib.suppress(PlanningError):
                    return wanted.finish(path)
                continue
            trajectory = wanted.timed(path)  # no other path mends a duration that is too short
            with contextlib.suppress(PlanningError):
                return wanted.certified(path, trajectory)
        try:
            return wanted.finish(search.nearest_miss)
        except PlanningError as error:
            raise error.within(
                f"no clear motion was found in time; in the best of {search.attempts} attempts, "
            ) from None


def _detour_pace(path: SplinePath, objective: Objective) -> Array:
    """The wanted pace, but nowhere much faster than the wanted motion is on average."""
    assert path.shown_phases is not None
    count = len(path.control)
    wanted_times = np.interp(path.shown_phases, np.linspace(0, 1, len(objective.pace)), objective.pace)
    top_speed = max(2 * arc_length(objective.control)[-1] / objective.pace[-1], _SLOWEST_DETOUR)
    steps_at_top_speed = np.diff(arc_length(path.control)) / top_speed
    steps = np.maximum(np.maximum(np.diff(wanted_times), steps_at_top_speed), _SHORTEST_STEP)
    return np.interp(np.linspace(0, 1, 2 * count), spline.control_phases(count), np.r_[0, np.cumsum(steps)])
