"""The two measures of progress in online constrained meta-learning."""

from __future__ import annotations

import numpy as np

from cml_robot.util.arrays import Array


class Regret:
    """Records each round's result, before the learner has seen that round's task."""

    def __init__(self) -> None:
        self._gaps: list[float] = []
        self._violations: list[Array] = []

    def record(self, gap: float, violations: Array | float) -> None:
        """Add a round: its loss minus the task's optimum, and by how much each of m constraints is exceeded."""
        self._gaps.append(max(gap, 0.0))
        self._violations.append(np.maximum(np.atleast_1d(violations), 0.0))

    @property
    def optimality_gap(self) -> Array:
        """TAOG after each round, (T,): the mean so far of max(loss - optimum, 0)."""
        return np.cumsum(self._gaps) / np.arange(1, len(self._gaps) + 1)

    @property
    def violation(self) -> Array:
        """TACV after each round, (T,): the mean so far of max(excess, 0), for the constraint where that is largest."""
        if not self._violations:
            return np.zeros(0)
        return np.cumsum(self._violations, axis=0).max(axis=1) / np.arange(1, len(self._gaps) + 1)
