"""Sequential quadratic programming for a quadratic cost under smooth constraints."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from cml_robot.optim.qp import BoxedQp, QpSolution
from cml_robot.optim.quadratic import Quadratic
from cml_robot.optim.sparse_rows import SparseRows
from cml_robot.util.arrays import Array


@dataclass(frozen=True, eq=False)
class Linearisation:
    """Constraints g(x) ≥ 0 at one x. Rows far from active may be left out, so m may vary with x.

    Attributes:
        values: g, (m,).
        jacobian: (m, n), dense, CSR or ``SparseRows``.
        curvature: Maps multipliers μ (m,) to -Σ μᵢ ∇²gᵢ, (n, n). None for linear constraints.
        convex: Whether that matrix is positive semidefinite, so that the solver may use it.
        curvature_band: The same map, to a band (b, n) as in ``Quadratic``. The solver prefers it, as it is faster.
    """

    values: Array
    jacobian: Any
    curvature: Callable[[Array], Array] | None = None
    convex: bool = False
    curvature_band: Callable[[Array], Array] | None = None

    @cached_property
    def violation(self) -> float:
        """By how much the worst constraint is missed."""
        return -min(float(self.values[self.values.argmin()]), 0.0) if len(self.values) else 0.0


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


class Status(Enum):
    """Why the solver stopped. It is local, so none of these proves that no feasible point exists."""

    CONVERGED = auto()
    CONTRADICTORY = auto()  # the linearised constraints and the bounds cannot all be met
    NO_PROGRESS = auto()
    OUT_OF_ITERATIONS = auto()
    QP_UNFINISHED = auto()  # a step's programme ran out of iterations or of precision


@dataclass(frozen=True, eq=False)
class Solution:
    """The best point found, with the constraints there and their multipliers.

    ``feasible`` says whether this point meets the constraints, and ``status`` why no better one was looked for.
    """

    x: Array
    cost: float
    constraints: Linearisation
    multipliers: Array
    bound_multipliers: Array
    feasible: bool
    iterations: int
    status: Status = Status.CONVERGED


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

        jacobian = sparse.vstack([_as_csr(part.jacobian) for part in each], format="csr")
        return Linearisation(np.concatenate([part.values for part in each]), jacobian, curvature)

    return evaluate


def linearised_step(qp: BoxedQp, here: Linearisation, x: Array, centre: Array) -> QpSolution | None:
    """Solve with the constraints linearised at x. If that fails, miss them as little as possible."""
    least = here.jacobian @ x - here.values
    step = qp.solve(here.jacobian, least, centre)
    if step is not None and step.converged:
        return step
    return qp.solve(here.jacobian, least, centre, softness=here.violation / 100) or step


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
    if start is None or constraints is unconstrained:
        boxed = qp.solve()
        if constraints is unconstrained and boxed is not None and boxed.converged:
            x = boxed.x
            return Solution(
                x, qp.cost(x), unconstrained(x), boxed.multipliers, boxed.bound_multipliers, True, 1
            )
        start = qp.minimum if boxed is None else boxed.x

    x = np.minimum(np.maximum(start, qp.lower), qp.upper)
    here = constraints(x)
    cost = qp.cost(x)
    model = qp
    damping = 0.0
    best: Solution | None = None
    violations: list[float] = []
    status = Status.OUT_OF_ITERATIONS
    for iteration in range(1, limits.iterations + 1):
        centre = (model.minimum + damping * x) / (1 + damping) if damping else model.minimum
        step = linearised_step(model, here, x, centre)
        feasible = here.violation <= limits.violation
        if step is None or not step.converged:
            multipliers = np.zeros(len(here.values))
            at_bounds = np.zeros(len(x))
        else:
            multipliers = step.multipliers * (1 + damping)
            at_bounds = step.bound_multipliers * (1 + damping)
        current = Solution(x, cost, here, multipliers, at_bounds, feasible, iteration)
        if best is None or _rank(current) <= _rank(best):
            best = current
        if step is None or not step.converged:
            status = Status.CONTRADICTORY if step is None else Status.QP_UNFINISHED
            break

        violations.append(best.constraints.violation)
        is_overdue = not best.feasible and iteration > limits.patience
        if is_overdue and violations[-1] > 0.9 * violations[-1 - limits.patience]:
            status = Status.NO_PROGRESS
            break

        move = step.x - x
        if feasible and move @ qp.cost.times(move) * (1 + damping) <= 2 * limits.decrease * abs(cost) + 1e-20:
            return current
        total_multiplier = float(multipliers.sum())
        if here.convex and total_multiplier:
            model = _with_curvature(qp, here, multipliers, step.x)

        penalty = 1.5 * total_multiplier
        merit = cost + penalty * here.violation
        length = 1.0
        if limits.longest_step < np.inf:
            length = min(1.0, limits.longest_step / max(abs(move).max(), 1e-300))
        for _ in range(5):
            trial = x + length * move
            there = constraints(trial)
            trial_cost = qp.cost(trial)
            improved = trial_cost + penalty * there.violation <= merit
            if not improved:
                damping = 2 * damping + 0.25
            if improved or there.violation <= limits.leeway:
                break
            length /= 2.5
        else:
            status = Status.NO_PROGRESS
            break
        x = trial
        here = there
        cost = trial_cost
        if improved:
            damping *= 0.7
    assert best is not None
    return replace(best, status=status)


def _with_curvature(qp: BoxedQp, here: Linearisation, multipliers: Array, centre: Array) -> BoxedQp:
    """``qp`` plus ½ (x - centre)ᵀ C (x - centre) for the constraints' curvature C, up to a constant."""
    if here.curvature_band:
        bend = Quadratic(here.curvature_band(multipliers), np.zeros(len(centre)))
        bend = Quadratic(bend.band, -bend.times(centre))
    elif here.curvature:
        bend = Quadratic.around(centre, here.curvature(multipliers))
    else:
        return qp
    return BoxedQp(qp.cost + bend, qp.lower, qp.upper)


def _as_csr(rows: Any) -> Any:
    return rows.tocsr() if isinstance(rows, SparseRows) else sparse.csr_matrix(rows)


def _rank(solution: Solution) -> tuple[bool, float]:
    return not solution.feasible, solution.cost if solution.feasible else solution.constraints.violation
