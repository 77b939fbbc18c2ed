"""One rest-to-rest part of a plan: searched for, timed and certified."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cml_robot.collision.checker import CollisionChecker
from cml_robot.errors import PlanningError
from cml_robot.motion import spline
from cml_robot.motion.retiming import retime, retime_to
from cml_robot.motion.trajectory import Trajectory
from cml_robot.motion.warping import arc_length
from cml_robot.optim.qp import BoxedQp
from cml_robot.robot.robot import Robot
from cml_robot.safety.certificate import Certificate, certify_with
from cml_robot.trajopt.constraints.upright import Upright
from cml_robot.trajopt.constraints.via_points import ViaPoints
from cml_robot.trajopt.costs import boxed
from cml_robot.trajopt.objective import Objective
from cml_robot.trajopt.rrt_connect import SplinePath
from cml_robot.trajopt.search import Search
from cml_robot.util.arrays import Array


@dataclass(frozen=True, eq=False)
class SegmentProblem:
    """A leg to find: at ``speed`` times the objective's pace, or in ``duration`` s. ``where`` begins a refusal."""

    robot: Robot
    objective: Objective
    wishes: Sequence[ViaPoints | Upright]
    speed: float
    duration: float | None = None
    where: str = ""

    @cached_property
    def qp(self) -> BoxedQp:
        """The objective, within the joint limits and between its ends."""
        return boxed(self.objective.cost, self.robot.limits, *self.objective.control[[0, -1]])


@dataclass(frozen=True, eq=False)
class Segment:
    """A route and its certified trajectory."""

    route: SplinePath
    trajectory: Trajectory
    certificate: Certificate

    @property
    def detoured(self) -> bool:
        """Whether it has detours with stops."""
        return self.route.shown is not None


@dataclass(frozen=True, eq=False)
class SegmentSolver:
    """What the legs of one plan share."""

    checker: CollisionChecker
    seed: int
    expired: Callable[[], bool]
    most_attempts: float = np.inf

    def solve(self, stage: SegmentProblem) -> Segment:
        """The first route that earns a certificate."""
        try:
            return self._search(stage)
        except PlanningError as error:
            raise PlanningError(f"{stage.where}{error}", error.link, error.obstacle, error.time) from None

    def finish(self, stage: SegmentProblem, route: SplinePath) -> Segment:
        """Time and certify a route."""
        return self._certified(stage, route, _timed(stage, route))

    def _search(self, stage: SegmentProblem) -> Segment:
        def is_over() -> bool:
            return search.attempts >= self.most_attempts or self.expired()

        search = Search(stage.qp, self.checker, stage.wishes, self.seed, is_over)
        for route in search:
            trajectory = _timed(stage, route)  # no other route mends a duration that is too short
            with contextlib.suppress(PlanningError):
                return self._certified(stage, route, trajectory)
        try:
            return self.finish(stage, search.nearest_miss)
        except PlanningError as error:
            message = f"no clear motion was found in time; in the best of {search.attempts} attempts, {error}"
            raise PlanningError(message, error.link, error.obstacle, error.time) from None

    def _certified(self, stage: SegmentProblem, route: SplinePath, trajectory: Trajectory) -> Segment:
        certificate = certify_with(self.checker, trajectory)
        for wish in stage.wishes:
            wish.verify(trajectory)
        return Segment(route, trajectory, certificate)


def _timed(stage: SegmentProblem, route: SplinePath) -> Trajectory:
    robot, pace = stage.robot, stage.objective.pace
    if route.shown is not None:
        pace = _detour_pace(route.control, route.shown, stage.objective)
    if stage.duration is None:
        return retime(route.control, pace / stage.speed, robot.joint_names, robot.limits)
    return retime_to(stage.duration, route.control, pace, robot.joint_names, robot.limits)


def _detour_pace(control: Array, shown: Array, objective: Objective) -> Array:
    """The wanted pace, but nowhere much faster than the wanted motion is on average."""
    wanted = np.diff(np.interp(shown, np.linspace(0, 1, len(objective.pace)), objective.pace))
    speed = max(2 * arc_length(objective.control)[-1] / objective.pace[-1], 0.3)
    times = np.r_[0, np.cumsum(np.maximum(np.maximum(wanted, np.diff(arc_length(control)) / speed), 0.02))]
    return np.interp(np.linspace(0, 1, 2 * len(control)), spline.control_phases(len(control)), times)
