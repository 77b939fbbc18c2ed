"""What has been learned from past tasks: φ, λ, and how their solutions vary."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from cml_robot.meta.adaptation import MetaParameters, Model
from cml_robot.meta.past_spreads import PastSpreads
from cml_robot.util.arrays import Array


@dataclass(frozen=True, eq=False)
class Knowledge:
    """The meta-parameters, with the past solutions from which the covariance is derived.

    Attributes:
        weights: φ, (P,).
        regularisation: λ.
        jitter: ε, a variance added to every output.
        gain: Scales the covariance of the solutions.
        rank: How many principal directions of it are kept; 0 leaves φ and λ alone.
        solutions: Each remembered task's outputs (n,) when fitted to all its data, by the task's key.
        spreads: How the data varied within each of those tasks that shows it, in any one form that can be averaged.
    """

    model: Model
    weights: Array
    regularisation: float
    jitter: float
    gain: float = 1.0
    rank: int = 24
    solutions: Mapping[str, Array] = field(default_factory=dict)
    spreads: Mapping[str, Array] = field(default_factory=dict)

    @cached_property
    def parameters(self) -> MetaParameters:
        """For a new task."""
        return self.without(None)

    def past_spreads(self, width: int) -> PastSpreads:
        """The spreads, ready to be searched by outputs that are points of ``width`` coordinates."""
        if width not in self._past_spreads:
            self._past_spreads[width] = PastSpreads(self.solutions, self.spreads, width)
        return self._past_spreads[width]

    def without(self, key: str | None) -> MetaParameters:
        """As if one task had given nothing to the mean and covariance, so that it can stand in for a new task."""
        others = [solution for name, solution in self.solutions.items() if name != key] or list(
            self.solutions.values()
        )
        if not others:
            empty = np.zeros((len(self.model(self.weights).value), 0))
            return MetaParameters(self.model, self.weights, self.regularisation, empty, self.jitter)
        mean = np.mean(others, axis=0)
        spread = (np.array(others) - mean).T * np.sqrt(self.gain / max(len(others) - 1, 1))
        if len(others) > self.rank:
            spread = spread @ np.linalg.eigh(spread.T @ spread)[1][:, len(others) - self.rank :]
        return MetaParameters(
            self.model, self.weights, self.regularisation, spread, self.jitter, mean - self._mean()
        )

    def remembering(
        self, solutions: Mapping[str, Array], spreads: Mapping[str, Array] | None = None
    ) -> Knowledge:
        """With other solutions, and φ moved so that c(φ) follows their mean.

        Gradient steps alone would take many tasks to get there, and what they have added to c(φ) is kept.
        """
        updated = replace(self, solutions=dict(solutions), spreads=dict(spreads or {}))
        weights, tangent = self.weights, self.model(self.weights)
        target = updated._mean() + (tangent.value - self._mean() if self.solutions else 0.0)
        damping = 1e-6
        # Levenberg-Marquardt. What it leaves unfitted would pass for a learned shift and stay, so it is patient.
        for _ in range(40):
            kernel, error = tangent.kernel(), target - tangent.value
            if np.abs(error).max() ** 2 < self.jitter / 100:
                break
            kernel.flat[:: len(kernel) + 1] += damping * kernel.diagonal().mean()
            trial = weights + tangent.vjp(np.linalg.solve(kernel, error))
            moved = self.model(trial)
            if np.linalg.norm(target - moved.value) < np.linalg.norm(error):
                weights, tangent, damping = trial, moved, max(damping / 4, 1e-12)
            else:
                damping *= 30
        return replace(updated, weights=weights)

    @cached_property
    def _past_spreads(self) -> dict[int, PastSpreads]:
        return {}

    def _mean(self) -> Array:
        return np.mean(list(self.solutions.values()), axis=0)
