"""The search for a clear path: local solves from one homotopy seed after another, then from RRT-Connect."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from cml_robot.motion import spline
from cml_robot.motion.warping import interpolate
from cml_robot.optim.sqp import Solution, SolverTolerances, combined, minimise
from cml_robot.trajopt.constraints.base import MARGIN, TOLERANCES
from cml_robot.trajopt.constraints.clearance import Clearance
from cml_robot.trajopt.costs import fit_control
from cml_robot.trajopt.homotopy_seeds import HomotopySeeds
from cml_robot.trajopt.problem import Problem, SplinePath
from cml_robot.trajopt.rrt_connect import RrtConnect
from cml_robot.util.arrays import Array

_TIGHTENINGS = 5
# The added cost below which the first, second or third seed ends the comparison.
_ACCEPTABLE_COSTS = (60.0, 250.0, 1000.0)
# From a detour, a long step would jump back into the obstacle.
_CAUTIOUS = replace(TOLERANCES, longest_step=0.06, iterations=30)
_BUMP = 0.3  # rad; the spread of a random seed


class Search:
    """Iterate over it for paths that seem to solve a problem. They are the same for the same ``seed``.

    Attributes:
        nearest_miss: The attempt that came closest, for explaining a refusal.
        attempts: How many local solves have been made.
    """

    def __init__(self, problem: Problem, seed: int, expired: Callable[[], bool]) -> None:
        """No attempt but the first is begun once ``expired`` is true."""
        self._problem = problem
        self._expired = expired
        self._rng = np.random.default_rng(seed)
        self._unobstructed = minimise(problem.qp, combined(problem.constraints), None, TOLERANCES).x
        self.nearest_miss = self._path(self._unobstructed)
        self.attempts = 0
        self._least_violation = np.inf
        self._clearance = Clearance(problem.checker, self.nearest_miss.control)
        self._seeds = HomotopySeeds(problem.qp, self._clearance)

    def __iter__(self) -> Iterator[SplinePath]:
        yield from self._cheapest_first()
        for effort in itertools.count():
            for _ in range(2):
                if self._expired():
                    return
                if solution := self._from_seed(self.attempts):
                    yield self._path(solution.x)
            if detour := self._rrt_connect.detour(effort):
                if solution := self._smoothed(detour):
                    yield self._path(solution.x)
                if self._allows_polylines:
                    yield detour

    def _cheapest_first(self) -> list[SplinePath]:
        """The solutions from the first seeds. A cheap one spares the others."""
        least_cost = self._problem.qp.cost(self._unobstructed)
        solutions: list[Solution] = []
        for attempt, acceptable in enumerate(_ACCEPTABLE_COSTS):
            if solution := self._from_seed(attempt):
                solutions.append(solution)
            if self._expired() or any(each.cost - least_cost < acceptable for each in solutions):
                break
        return [self._path(each.x) for each in sorted(solutions, key=lambda each: each.cost)]

    @property
    def _allows_polylines(self) -> bool:
        """RRT-Connect knows only the clearance, and its paths begin and end at rest."""
        problem = self._problem
        return not (problem.constraints or problem.start.is_moving or problem.goal.is_moving)

    @cached_property
    def _rrt_connect(self) -> RrtConnect:
        control = self._path(self._unobstructed).control
        return RrtConnect(self._problem.checker, control, self._rng, self._expired)

    def _path(self, x: Array) -> SplinePath:
        return SplinePath(x.reshape(self._problem.objective.control.shape))

    def _from_seed(self, attempt: int) -> Solution | None:
        start = self._seeds.push_out(self._unobstructed, attempt, self._rng)
        if start is None:  # it runs through no obstacle, so there is no side to choose
            count, joints = self._problem.objective.control.shape
            bump = np.sin(np.linspace(0, np.pi, count))[:, None] ** 2
            direction = self._rng.normal(0, _BUMP if attempt else 0.0, joints)
            start = self._unobstructed + (bump * direction).ravel()
        return self._solve(self._clearance, start, TOLERANCES)

    def _smoothed(self, detour: SplinePath) -> Solution | None:
        """The detour, fitted by the ordinary spline and drawn back towards the wanted motion."""
        assert detour.shown_phases is not None
        count = self._clearance.count
        phases = np.linspace(0, 1, 4 * count)
        control = fit_control(count, phases, interpolate(phases, detour.shown_phases, detour.control))
        control[: spline.REST] = detour.control[0]
        control[-spline.REST :] = detour.control[-1]
        return self._solve(Clearance(self._problem.checker, control), control.ravel(), _CAUTIOUS)

    def _solve(self, clearance: Clearance, start: Array, tolerances: SolverTolerances) -> Solution | None:
        """A local solve. Sampled phases are not enough, so the worst are added and it is solved again."""
        self.attempts += 1
        qp = self._problem.qp
        constraints = combined([clearance, *self._problem.constraints])
        solution = minimise(qp, constraints, start, tolerances)
        for _ in range(_TIGHTENINGS):
            if solution.constraints.violation > MARGIN or not clearance.tighten(solution.x):
                break
            solution = minimise(qp, constraints, solution.x, tolerances)
        violation = solution.constraints.violation
        if violation < self._least_violation:
            self.nearest_miss = self._path(solution.x)
            self._least_violation = violation
        return solution if violation <= MARGIN else None
