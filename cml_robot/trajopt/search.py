"""The search for a clear path: local solves from one homotopy seed after another, then from RRT-Connect."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from cml_robot.motion import spline
from cml_robot.motion.warping import arc_length, interpolate
from cml_robot.optim.banded import Iterate
from cml_robot.optim.descent import descend
from cml_robot.optim.sqp import SolverTolerances
from cml_robot.trajopt.constraints.base import MARGIN, TOLERANCES, all_rows
from cml_robot.trajopt.constraints.clearance import Clearance
from cml_robot.trajopt.costs import fit_control
from cml_robot.trajopt.homotopy_seeds import HomotopySeeds
from cml_robot.trajopt.problem import Problem, SplinePath
from cml_robot.trajopt.rrt_connect import RrtConnect
from cml_robot.util.arrays import Array

# A path is first solved roughly on few samples. Only one that is worth it is then solved well.
_COARSE = 0.04  # m between samples
_FINE = 0.02  # m
_ROUGHLY = replace(TOLERANCES, violation=0.004, leeway=0.008, decrease=0.02, patience=3)
_WELL = replace(TOLERANCES, violation=MARGIN / 2, decrease=0.02, longest_step=0.2)
_CAUTIOUSLY = replace(
    TOLERANCES, longest_step=0.25
)  # from a detour, a long step jumps back into the obstacle
_TIGHTENINGS = 5
_FAR_PUSH = (
    0.8  # rad; after it the samples are spread again, or the path could pass through things between them
)

# Costs count from that of the unobstructed motion.
_ACCEPTABLE_COSTS = (150.0, 1000.0)  # below which the first or the second seed ends the comparison
_NEGLIGIBLE_COST = 0.5
_HOPELESS_RATIO = 5.0  # to the best cost so far, at which a seed is given up
_HOPELESS_COST = 4000.0  # likewise, until RRT-Connect has been tried
_DETOURS = 3  # of which the shortest is smoothed
_BUMP = 0.3  # rad; the spread of a random seed


class Search:
    """Iterate over it for paths that seem to solve a problem. They are the same for the same ``seed``.

    Attributes:
        nearest_miss: The attempt that came closest, for explaining a refusal.
        attempts: How many local solves have been made.
    """

    def __init__(
        self, problem: Problem, seed: int, expired: Callable[[], bool], earlier: Array | None = None
    ) -> None:
        """
        Args:
            expired: No attempt but the first is begun once this is true.
            earlier: Control points (M, D) that solved a similar problem, to be tried first.
        """
        self._problem = problem
        self._seed = seed
        self._expired = expired
        self._earlier = earlier
        self._least_violation = np.inf
        self.nearest_miss = SplinePath(problem.objective.control)
        self.attempts = 0
        self._seeds_tried = 0

    def __iter__(self) -> Iterator[SplinePath]:
        if self._earlier is not None:
            yield from self._from_earlier(self._earlier)
        for x in self._cheapest_first():
            yield from self._refined(x)
        for effort in itertools.count():
            if self._expired():
                return
            if detour := self._rrt_connect.detour(effort):
                if smoothed := self._smoothed(detour):
                    yield from self._refined(smoothed.x)
                if self._allows_polylines:
                    yield detour
            for _ in range(1 if self._allows_polylines else 3):
                if not self._expired() and (rough := self._from_next_seed()):
                    yield from self._refined(rough.x)

    def _from_earlier(self, control: Array) -> Iterator[SplinePath]:
        """The solution near an earlier one, unless so much has changed that another side may be better."""
        qp = self._problem.qp
        start = qp.clipped(control.ravel())
        as_wanted = qp.cost(self._problem.objective.control.ravel())
        earlier = qp.cost(start)
        ceiling = earlier + abs(earlier - as_wanted) + _ACCEPTABLE_COSTS[0]
        clearance = Clearance(self._problem.checker, self._path(start).control, _FINE, is_swept=True)
        yield from self._tightened(clearance, start, ceiling)

    def _cheapest_first(self) -> list[Array]:
        """Rough solutions (M·D,) from the first seeds. A cheap one spares the others."""
        found: list[Iterate] = []
        best = np.inf
        for acceptable in _ACCEPTABLE_COSTS:
            if rough := self._from_next_seed(self._least_cost + min(_HOPELESS_RATIO * best, _HOPELESS_COST)):
                found.append(rough)
                best = min(best, rough.cost - self._least_cost)
            if self._expired() or best < acceptable:
                break
        else:
            if smoothed := self._from_shortest_detour():
                found.append(smoothed)
        return [point.x for point in sorted(found, key=lambda point: point.cost)]

    @property
    def _allows_polylines(self) -> bool:
        """RRT-Connect knows only the clearance, and its paths begin and end at rest."""
        problem = self._problem
        return not (problem.constraints or problem.start.is_moving or problem.goal.is_moving)

    @cached_property
    def _rng(self) -> np.random.Generator:
        return np.random.default_rng(self._seed)

    @cached_property
    def _unobstructed(self) -> Array:
        """The solution (M·D,) if nothing were in the way."""
        problem = self._problem
        if not problem.constraints:
            return problem.qp.minimum
        best, _ = descend(problem.qp, partial(all_rows, problem.constraints), problem.qp.minimum, TOLERANCES)
        return best.x

    @cached_property
    def _least_cost(self) -> float:
        return self._problem.qp.cost(self._unobstructed)

    @cached_property
    def _coarse(self) -> Clearance:
        return Clearance(self._problem.checker, self._path(self._unobstructed).control, _COARSE)

    @cached_property
    def _seeds(self) -> HomotopySeeds:
        return HomotopySeeds(self._problem.qp, self._coarse)

    @cached_property
    def _rrt_connect(self) -> RrtConnect:
        return RrtConnect(self._problem.checker, self._path(self._unobstructed).control, self._rng)

    def _path(self, x: Array) -> SplinePath:
        return SplinePath(x.reshape(self._problem.objective.control.shape))

    def _from_next_seed(self, ceiling: float = np.inf) -> Iterate | None:
        turn = self._seeds_tried
        self._seeds_tried += 1
        start = self._seeds.push_out(self._unobstructed, turn, lambda: self._rng.geometric(0.4) - 1, ceiling)
        if start is None:  # it runs through no obstacle, so there is no side to choose
            start = self._bumped() if turn else self._unobstructed
        is_far = np.abs(start - self._unobstructed).max() > _FAR_PUSH
        self.attempts += 1
        return self._solve(
            self._coarse.along(start, _COARSE) if is_far else self._coarse, start, _ROUGHLY, ceiling
        )

    def _bumped(self) -> Array:
        count, joints = self._problem.objective.control.shape
        bump = np.sin(np.linspace(0, np.pi, count)) ** 2
        return self._unobstructed + np.outer(bump, self._rng.normal(0, _BUMP, joints)).ravel()

    def _from_shortest_detour(self) -> Iterate | None:
        """RRT-Connect finds many ways round, and smoothing keeps to the one that it is given."""
        attempts = (self._rrt_connect.detour(effort=0) for _ in range(_DETOURS) if not self._expired())
        detours = [detour for detour in attempts if detour]
        if not detours:
            return None
        return self._smoothed(min(detours, key=lambda detour: arc_length(detour.control)[-1]))

    def _smoothed(self, detour: SplinePath) -> Iterate | None:
        """The detour, fitted by the ordinary spline and drawn back towards the wanted motion."""
        assert detour.shown_phases is not None
        count = len(self._problem.objective.control)
        phases = spline.even_phases(4 * count)
        control = fit_control(count, phases, interpolate(phases, detour.shown_phases, detour.control))
        control[: spline.REST] = detour.control[0]
        control[-spline.REST :] = detour.control[-1]
        self.attempts += 1
        return self._solve(self._coarse.along(control.ravel(), _FINE), control.ravel(), _CAUTIOUSLY)

    def _refined(self, x: Array) -> Iterator[SplinePath]:
        return self._tightened(self._coarse.along(x, _FINE, is_swept=True), x)

    def _tightened(self, clearance: Clearance, x: Array, ceiling: float = np.inf) -> Iterator[SplinePath]:
        """The solution near x. If that is refused, it passes too close between samples, so the worst are added."""
        for _ in range(_TIGHTENINGS):
            point = self._solve(clearance, x, _WELL, ceiling)
            if point is None:
                return
            x = point.x
            yield self._path(x)
            if not clearance.tighten(x):
                return

    def _solve(
        self, clearance: Clearance, start: Array, tolerances: SolverTolerances, ceiling: float = np.inf
    ) -> Iterate | None:
        constraints = partial(all_rows, [clearance, *self._problem.constraints])
        best, _ = descend(self._problem.qp, constraints, start, tolerances, ceiling, _NEGLIGIBLE_COST)
        if best.violation < self._least_violation:
            self.nearest_miss = self._path(best.x)
            self._least_violation = best.violation
        return best if best.violation <= max(MARGIN, tolerances.violation) else None
