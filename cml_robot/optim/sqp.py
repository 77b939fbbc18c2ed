"""Sequential quadratic programming for a quadratic cost under smooth constraints."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from cml_robot.optim.qp import BoxedQp, QpSolution
from cml_robot.optim.quadratic import Quadratic
from cml_robot.util.arrays import Array


@dataclass(frozen=True, eq=False)
class Linearisation:
    """Constraints g(x) ≥ 0 at one x. Rows far from active may be left out, so m may vary with x.

    Attributes:
        values: g, (m,).
        jacobian: (m, n), dense or CSR.
        curvature: Maps multipliers μ (m,) to -Σ μᵢ ∇²gᵢ, (n, n). None for linear constraints.
        convex: Whether that matrix is positive semidefinite, so that the solver may use it.
    """

    values: Array
    jacobian: Any
    curvature: Callable[[Array], Array] | None = None
    convex: bool = False

    @property
    def violation(self) -> float:
        """By how much the worst constraint is missed."""
        return -float(self.values.min(initial=0.0))


Constraints = Callable[[Array], Linearisation]


@dataclass(frozen=True)
class SolverTolerances:
    """When to stop, and how boldly to step.

    Attributes:
        violation: Counts as feasible, in the constraints' unit.
        decrease: Stop once a feasible step would change the cost by less than this share.
        leeway: A step that leaves no more violation than this is always taken; the next one mends it.
        longest_step: In any variable.
        patience: Iterations in which an infeasible point must get a tenth closer.
    """

    violation: float = 1e-8
    decrease: float = 1e-12
    leeway: float = 1e-3
    longest_step: float = np.inf
    iterations: int = 100
    patience: int = 100


@dataclass(frozen=True, eq=False)
class Solution:
    """The best point found, with the constraints there and their multipliers. See ``feasible`` before use."""

    x: Array
    cost: float
    constraints: Linearisation
    multipliers: Array
    bound_multipliers: Array
    feasible: bool
    iterations: int


def unconstrained(x: Array) -> Linearisation:
    """No constraints."""
    return Linearisation(np.zeros(0), np.zeros((0, len(x))))


def combined(parts: Sequence[Constraints]) -> Constraints:
    """All of several constraints."""
    if len(parts) < 2:
        return parts[0] if parts else unconstrained

    def evaluate(x: Array) -> Linearisation:
        each = [part(x) for part in parts]

        def curvature(multipliers: Array) -> Array:
            shares = np.split(multipliers, np.cumsum([len(part.values) for part in each])[:-1])
            terms = (part.curvature(share) for part, share in zip(each, shares) if part.curvature)
            return sum(terms, np.zeros((len(x), len(x))))

        jacobian = sparse.vstack([sparse.csr_matrix(part.jacobian) for part in each], format="csr")
        return Linearisation(np.concatenate([part.values for part in each]), jacobian, curvature)

    return evaluate


def linearised_step(qp: BoxedQp, here: Linearisation, x: Array, centre: Array) -> QpSolution | None:
    """Solve with the constraints linearised at x. If they contradict each other, miss them as little as possible."""
    least = here.jacobian @ x - here.values
    return qp.solve(here.jacobian, least, centre) or qp.solve(
        here.jacobian, least, centre, here.violation / 100
    )


def minimise(
    qp: BoxedQp,
    constraints: Constraints,
    start: Array | None = None,
    tolerances: SolverTolerances | None = None,
) -> Solution:
    """Find a local minimum of ``qp`` subject to ``constraints`` ≥ 0, from ``start`` or else from its own minimum.

    Each step minimises cost(x) + (damping / 2) |x - xₖ|²_H under the linearised constraints. It is shortened,
    and the damping raised, until the merit cost + penalty · violation falls.
    """
    limits = tolerances or SolverTolerances()
    if start is None:
        boxed = qp.solve()
        start = qp.minimum if boxed is None else boxed.x
    x = np.clip(start, qp.lower, qp.upper)
    here, cost, damping, model = constraints(x), qp.cost(x), 0.0, qp
    best: Solution | None = None
    violations: list[float] = []
    for iteration in range(1, limits.iterations + 1):
        step = linearised_step(model, here, x, (model.minimum + damping * x) / (1 + damping))
        feasible = here.violation <= limits.violation
        multipliers = np.zeros(len(here.values)) if step is None else step.multipliers * (1 + damping)
        at_bounds = np.zeros(len(x)) if step is None else step.bound_multipliers * (1 + damping)
        current = Solution(x, cost, here, multipliers, at_bounds, feasible, iteration)
        if best is None or _rank(current) <= _rank(best):
            best = current
        violations.append(best.constraints.violation)
        if step is None or (
            not best.feasible
            and iteration > limits.patience
            and violations[-1] > 0.9 * violations[-1 - limits.patience]
        ):
            break
        move = step.x - x
        if feasible and move @ qp.cost.times(move) * (1 + damping) <= 2 * limits.decrease * abs(cost) + 1e-20:
            return current
        if here.convex and here.curvature and multipliers.any():
            model = BoxedQp(
                qp.cost + Quadratic.around(step.x, here.curvature(multipliers)), qp.lower, qp.upper
            )
        penalty = 1.5 * multipliers.sum()
        merit, length = (
            cost + penalty * here.violation,
            min(1.0, limits.longest_step / max(abs(move).max(), 1e-300)),
        )
        for _ in range(5):
            trial = x + length * move
            there, trial_cost = constraints(trial), qp.cost(trial)
            improved = trial_cost + penalty * there.violation <= merit
            if not improved:
                damping = 2 * damping + 0.25
            if improved or there.violation <= limits.leeway:
                break
            length /= 2.5
        else:
            break
        x, here, cost, damping = trial, there, trial_cost, damping * (0.7 if improved else 1.0)
    assert best is not None
    return best


def _rank(solution: Solution) -> tuple[bool, float]:
    return not solution.feasible, solution.cost if solution.feasible else solution.constraints.violation
