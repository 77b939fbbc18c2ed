"""The search for a clear path: local solves from one side of the obstacles after another, then detours."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from cml_robot.collision.checker import CollisionChecker
from cml_robot.motion import spline
from cml_robot.motion.warping import interpolate
from cml_robot.optim.qp import BoxedQp
from cml_robot.optim.sqp import Constraints, Solution, Tolerances, combined, minimise
from cml_robot.trajopt.constraints.clearance import MARGIN, TOLERANCES, Clearance
from cml_robot.trajopt.costs import fit_control
from cml_robot.trajopt.homotopy_seeds import HomotopySeeds
from cml_robot.trajopt.rrt_connect import RrtConnect, SplinePath
from cml_robot.util.arrays import Array

_TIGHTENINGS = 5
_ACCEPTABLE = (
    60.0,
    250.0,
    1000.0,
)  # added cost below which the first, second or third side ends the comparison
_CAUTIOUS = replace(
    TOLERANCES, longest_step=0.06, iterations=30
)  # a long step would jump back into the obstacle


class Search:
    """Looks for a route that minimises ``qp``, keeps clear, and meets the task's other ``wishes``.

    Attributes:
        nearest_miss: The attempt that came closest, for explaining a refusal.
        attempts: How many have been made.
    """

    def __init__(
        self,
        qp: BoxedQp,
        checker: CollisionChecker,
        wishes: Sequence[Constraints],
        seed: int,
        expired: Callable[[], bool],
    ) -> None:
        self._qp, self._rng, self._wishes, self._expired = qp, np.random.default_rng(seed), wishes, expired
        self._shape = (-1, len(checker.robot.joint_names))
        self._free = minimise(qp, combined(wishes), None, TOLERANCES).x
        self._clearance = Clearance(checker, self._free.reshape(self._shape))
        self._sides = HomotopySeeds(qp, self._clearance)
        self.nearest_miss, self._least_violation = SplinePath(self._free.reshape(self._shape)), np.inf
        self.attempts = 0

    def __iter__(self) -> Iterator[SplinePath]:
        """Routes that seem clear, the same for the same seed, until the time has expired."""
        found: list[Solution] = []
        for attempt, acceptable in enumerate(_ACCEPTABLE):
            found += self._from_side(attempt)
            if self._expired() or any(each.cost - self._qp.cost(self._free) < acceptable for each in found):
                break
        for solution in sorted(found, key=lambda each: each.cost):
            yield SplinePath(solution.x.reshape(self._shape))
        for effort in itertools.count():
            for _ in range(2):
                if self._expired():
                    return
                yield from (
                    SplinePath(each.x.reshape(self._shape)) for each in self._from_side(self.attempts)
                )
            if route := self._detours.route(effort):
                yield from (SplinePath(each.x.reshape(self._shape)) for each in self._smoothed(route))
                if not self._wishes:
                    yield route

    @cached_property
    def _detours(self) -> RrtConnect:
        return RrtConnect(self._clearance.checker, self._free.reshape(self._shape), self._rng, self._expired)

    def _from_side(self, attempt: int) -> list[Solution]:
        start = self._sides.push(self._free, attempt, self._rng)
        if start is None:  # it runs through no obstacle, so there is no side to choose
            bump = np.sin(np.linspace(0, np.pi, self._clearance.count))[:, None] ** 2
            start = self._free + (bump * self._rng.normal(0, 0.3 if attempt else 0.0, self._shape[1])).ravel()
        return self._solve(self._clearance, start, TOLERANCES)

    def _smoothed(self, route: SplinePath) -> list[Solution]:
        """The route, fitted by the ordinary spline and drawn back towards the wanted motion."""
        assert route.shown is not None
        phases = np.linspace(0, 1, 4 * self._clearance.count)
        control = fit_control(self._clearance.count, phases, interpolate(phases, route.shown, route.control))
        control[: spline.REST], control[-spline.REST :] = route.control[0], route.control[-1]
        return self._solve(Clearance(self._clearance.checker, control), control.ravel(), _CAUTIOUS)

    def _solve(self, clearance: Clearance, start: Array, tolerances: Tolerances) -> list[Solution]:
        """One solution or none. Sampled phases are not enough, so the worst are added and it is solved again."""
        self.attempts += 1
        constraints = combined([clearance, *self._wishes])
        solution = minimise(self._qp, constraints, start, tolerances)
        for _ in range(_TIGHTENINGS):
            if solution.constraints.violation > MARGIN or not clearance.tighten(solution.x):
                break
            solution = minimise(self._qp, constraints, solution.x, tolerances)
        violation = solution.constraints.violation
        if violation < self._least_violation:
            self.nearest_miss, self._least_violation = SplinePath(solution.x.reshape(self._shape)), violation
        return [solution] if violation <= MARGIN else []
