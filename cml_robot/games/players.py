"""The multiplier players. Each gives weights (m + 1,): the objective's first, then one for each constraint."""

from __future__ import annotations

import numpy as np

from cml_robot.util.arrays import Array


class SwapRegretPlayer:
    """Lines 2, 4, 8 and 9 of Algorithm 3. The weights λ lie on the simplex.

    λ = Mλ for a left-stochastic M, and M ← M ⊙ exp(rate · Δλᵀ) with its columns normalised, where
    Δ = (0, violations). M is kept as its logarithm, so no entry ever becomes zero for good.
    """

    def __init__(self, constraints: int, rate: float) -> None:
        self._rate = rate
        self._logarithm = np.full((constraints + 1,) * 2, -np.log(constraints + 1))
        self.weights = _stationary(self._logarithm)

    @property
    def matrix(self) -> Array:
        """M, (m + 1, m + 1)."""
        return np.exp(self._logarithm)

    def update(self, violations: Array) -> None:
        """Learn from the true constraints' values (m,), which are above zero where they are broken."""
        step = self._rate * np.outer(np.r_[0.0, violations], self.weights)
        self._logarithm = _normalised(self._logarithm + step)
        self.weights = _stationary(self._logarithm)


class LagrangePlayer:
    """Line 6 of Algorithm 4: λ ← Π(λ + rate · violations), onto λ ≥ 0 and ‖λ‖₁ ≤ radius. Weights are (1, λ)."""

    def __init__(self, constraints: int, rate: float, radius: float = np.inf) -> None:
        self._rate, self._radius = rate, radius
        self.weights = np.r_[1.0, np.zeros(constraints)]

    def update(self, violations: Array) -> None:
        """As ``SwapRegretPlayer.update``."""
        moved = self.weights[1:] + self._rate * violations
        excess = (np.cumsum(np.sort(moved)[::-1]) - self._radius) / np.arange(1, len(moved) + 1)
        self.weights = np.r_[1.0, np.maximum(moved - excess.max(initial=0.0), 0.0)]


Player = SwapRegretPlayer | LagrangePlayer


def _stationary(logarithm: Array) -> Array:
    """The fixed point of a positive left-stochastic matrix, from its logarithm.

    State reduction (Grassmann, Taksar and Heyman) never subtracts, so it stays exact where M is almost the
    identity and an eigenvector would be noise.
    """
    flow = logarithm.T.copy()  # from row to column
    for last in range(len(flow) - 1, 0, -1):
        flow[:last, last] -= np.logaddexp.reduce(flow[last, :last])
        flow[:last, :last] = np.logaddexp(flow[:last, :last], flow[:last, [last]] + flow[[last], :last])
    mass = np.zeros(len(flow))
    for state in range(1, len(flow)):
        mass[state] = np.logaddexp.reduce(mass[:state] + flow[:state, state])
    return np.exp(_normalised(mass))


def _normalised(logarithm: Array) -> Array:
    """SciPy's ``log_softmax`` along axis 0, which is ten times slower on so few numbers."""
    return logarithm - np.logaddexp.reduce(logarithm, axis=0)
