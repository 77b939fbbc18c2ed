"""What is to be optimised, apart from how. ``search.Search`` solves a problem, and changes nothing in it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cml_robot.collision.checker import CollisionChecker
from cml_robot.motion import spline
from cml_robot.motion.retiming import AT_REST, EndSlowness
from cml_robot.motion.state import State
from cml_robot.optim.banded import BandedQp
from cml_robot.robot.robot import Robot
from cml_robot.trajopt.constraints.base import Constraint
from cml_robot.trajopt.costs import control_bounds
from cml_robot.trajopt.objective import Objective
from cml_robot.util.arrays import Array


@dataclass(frozen=True, eq=False)
class SplinePath:
    """A solution: the control points (M, D) of a spline over phase.

    Attributes:
        shown_phases: For a path with detours, the phase (M,) of the objective's motion that each control point
            stands for. None if the path has the objective's own control points.
    """

    control: Array
    shown_phases: Array | None = None

    @property
    def has_detours(self) -> bool:
        """Whether part of it is a polyline, with a stop at each corner."""
        return self.shown_phases is not None


@dataclass(frozen=True, eq=False)
class Problem:
    """Minimise an objective over a spline's control points, between two states, within the joint limits.

    Attributes:
        checker: The robot and what it must keep clear of.
        constraints: Path constraints other than that clearance.
        start_slowness: The dt/dphase of a moving start, s; by default that of the objective's pace.
    """

    objective: Objective
    checker: CollisionChecker
    start: State
    goal: State
    constraints: Sequence[Constraint] = ()
    start_slowness: float | None = None

    @classmethod
    def rest_to_rest(
        cls, objective: Objective, checker: CollisionChecker, constraints: Sequence[Constraint] = ()
    ) -> Problem:
        """Between the ends of the objective's own motion."""
        start = State.at_rest(objective.control[0])
        goal = State.at_rest(objective.control[-1])
        return cls(objective, checker, start, goal, constraints)

    @property
    def robot(self) -> Robot:
        return self.checker.robot

    @cached_property
    def end_slowness(self) -> EndSlowness:
        """The dt/dphase by which a moving end's derivatives in time become derivatives in phase."""
        if not (self.start.is_moving or self.goal.is_moving):
            return AT_REST
        pace = self.objective.pace
        slowness = np.diff(pace) * (len(pace) - 1)
        return EndSlowness(
            start=self.start_slowness or float(slowness[0]) if self.start.is_moving else None,
            goal=float(slowness[-1]) if self.goal.is_moving else None,
        )

    @cached_property
    def qp(self) -> BandedQp:
        """The objective's cost, with bounds that hold the joint limits and fix both states."""
        count = len(self.objective.control)
        first = _end_control(count, self.start, self.end_slowness.start or 0.0)
        # Seen from the goal, phase runs against time.
        last = _end_control(count, self.goal, -(self.end_slowness.goal or 0.0))[::-1]
        return BandedQp(self.objective.cost, *control_bounds(count, self.robot.limits, first, last))


def _end_control(count: int, state: State, slowness: float) -> Array:
    """The three control points (3, D) that begin a spline in ``state``, where dt/dphase is ``slowness``."""
    return spline.initial_control(
        count, state.position, state.velocity * slowness, state.acceleration * slowness**2
    )
