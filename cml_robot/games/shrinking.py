"""From a mixture of all iterates to one of at most m + 1 (appendix C)."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.optimize import linprog

from cml_robot.errors import SolverError
from cml_robot.util.arrays import Array

_BISECTIONS = 24


@dataclass(frozen=True, eq=False)
class Shrunk:
    """Indices (K,) of the iterates, their probabilities (K,), and the ε ≥ 0 that no mean violation exceeds."""

    members: Array
    probabilities: Array
    slack: float


def shrink(objectives: Array, violations: Array) -> Shrunk:
    """min ⟨p, objectives⟩ over the simplex, subject to ⟨p, violations[:, i]⟩ ≤ ε, for the least ε ≥ 0 that allows it.

    Args:
        objectives: (T,), on the training sample.
        violations: (T, m), on the validation sample.
    """
    slack, best = 0.0, _vertex(objectives, violations, 0.0)
    if best is None:
        low, slack = 0.0, float(violations.max(axis=1).min())  # one iterate alone achieves this
        best = _vertex(objectives, violations, slack)
        for _ in range(_BISECTIONS):
            middle = (low + slack) / 2
            if (found := _vertex(objectives, violations, middle)) is None:
                low = middle
            else:
                slack, best = middle, found
    if best is None:
        raise SolverError("the linear programme that shrinks the mixture failed")
    members = np.flatnonzero(best > 1e-9)
    return Shrunk(members, best[members] / best[members].sum(), slack)


def _vertex(objectives: Array, violations: Array, slack: float) -> Array | None:
    # The simplex method ends on a vertex, which is what bounds the number of members.
    bounds, ones = np.full(violations.shape[1], slack), np.ones((1, len(objectives)))
    result = linprog(objectives, violations.T, bounds, ones, [1.0], method="highs-ds")
    return result.x if result.status == 0 else None
