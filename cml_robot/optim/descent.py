"""Sequential quadratic programming for banded problems: quick, and only as exact as a motion needs."""

from __future__ import annotations

import math
from collections.abc import Callable
from enum import Enum, auto

from cml_robot.optim.banded import BandedQp, BandedRows, Iterate
from cml_robot.optim.sqp import SolverTolerances
from cml_robot.util import deadline
from cml_robot.util.arrays import Array

_SOFTENING = 10  # each step may start this much softer than the last one ended
_PRECISION = 0.03  # of a step; see ``BandedQp.step``
_SETTLED = 4  # times the tolerated decrease; after a full step that small, the next would be below it
_BACKTRACKS = 4
_SHRINKING = 2.5
_MENDED = 0.1  # share of the violation that a step may leave


class Ending(Enum):
    """Why a descent stopped. It is local, so none of these means that the problem is infeasible."""

    CONVERGED = auto()
    STALLED = auto()
    OUT_OF_ITERATIONS = auto()
    TOO_COSTLY = auto()


def descend(
    qp: BandedQp,
    constraints: Callable[[Array], BandedRows],
    start: Array,
    tolerances: SolverTolerances,
    ceiling: float = math.inf,
    negligible: float = 1e-9,
) -> tuple[Iterate, Ending]:
    """The best point on the way from ``start`` to a local minimum of ``qp`` subject to ``constraints`` ≥ 0.

    Each step solves the linearised problem. It is shortened, and the damping raised, until the merit falls.

    Args:
        ceiling: Give up at a point that costs more.
        negligible: A decrease that is not worth a step, however small the cost.
    """

    def at(x: Array) -> Iterate:
        return qp.assess(x, constraints(x))

    def rank(point: Iterate) -> tuple[bool, float]:
        is_feasible = point.violation <= tolerances.violation
        return not is_feasible, point.cost if is_feasible else point.violation

    here = at(qp.clipped(start))
    best = here
    violations = [here.violation]
    damping = 0.0
    stiffness = 0.0
    for _ in range(tolerances.iterations):
        deadline.check()
        if here.cost > ceiling:
            return best, Ending.TOO_COSTLY
        allowed = max(tolerances.violation / 2, _MENDED * here.violation)
        step = qp.step(here.x, here.rows, allowed, damping, stiffness / _SOFTENING, _PRECISION)
        stiffness = step.stiffness
        tolerated = tolerances.decrease * abs(here.cost) + negligible
        if here.violation <= tolerances.violation and step.decrease <= tolerated:
            return here, Ending.CONVERGED

        merit = here.merit(stiffness)
        length = step.share_within(tolerances.longest_step)
        for _ in range(_BACKTRACKS):
            trial = at(here.x + length * step.move)
            is_better = trial.merit(stiffness) <= merit
            damping = 0.7 * damping if is_better else 2 * damping + 0.25
            if is_better or trial.violation <= tolerances.leeway:
                break
            length /= _SHRINKING
        else:
            return best, Ending.STALLED
        is_settled = length == 1 and step.decrease <= _SETTLED * tolerated
        here = trial
        if is_settled and here.violation <= tolerances.violation:
            return here, Ending.CONVERGED

        best = min(best, here, key=rank)
        violations.append(best.violation)
        is_overdue = len(violations) > tolerances.patience and best.violation > tolerances.violation
        if is_overdue and best.violation > 0.9 * violations[-1 - tolerances.patience]:
            return best, Ending.STALLED
    return best, Ending.OUT_OF_ITERATIONS
