"""Algorithm 1: follow the perturbed leader.

After round t,   φ = argmin over a box of   Σ_{k ≤ t} L_val(Alg(λ, φ, D_k)) - σᵀφ,   with σ_j ~ Exp(η) drawn afresh.

This is the form with a regret bound. Its cost grows with the number of tasks, so the product uses Algorithm 2.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy.optimize import Bounds, minimize

from cml_robot.meta.adaptation import AdaptationProblem, MetaParameters, adapt, meta_gradient
from cml_robot.optim.quadratic import Quadratic
from cml_robot.util.arrays import Array


class PerturbedLeader:
    """Keeps every task with its one split, and λ fixed. ``parameters`` holds the current φ."""

    def __init__(
        self, parameters: MetaParameters, radius: float, rate: float, seed: int = 0, iterations: int = 30
    ) -> None:
        """
        Args:
            radius: Half the edge of the box around the first φ.
            rate: η; the perturbation has mean 1/η. The regret bound asks for η proportional to 1/√T.
            iterations: Of L-BFGS-B in each round.
        """
        self.parameters, self._rate, self._iterations = parameters, rate, iterations
        self._box = Bounds(parameters.weights - radius, parameters.weights + radius)
        self._rng = np.random.default_rng(seed)
        self._tasks: list[tuple[AdaptationProblem, Quadratic]] = []

    def round(self, problem: AdaptationProblem, validation: Quadratic) -> None:
        """Add a revealed task and move φ to the perturbed leader."""
        self._tasks.append((problem, validation))
        perturbation = self._rng.exponential(1 / self._rate, len(self.parameters.weights))

        def objective(weights: Array) -> tuple[float, Array]:
            parameters = replace(self.parameters, weights=weights.copy())
            total, slope = -float(perturbation @ weights), -perturbation
            for training, loss in self._tasks:
                adapted = adapt(parameters, training, tolerance=1e-6)
                x = adapted.solution.x
                total += loss(x)
                slope = slope + meta_gradient(parameters, training, adapted, loss.gradient(x)).weights
            return total, slope

        options = {"maxiter": self._iterations}
        found = minimize(
            objective, self.parameters.weights, jac=True, method="L-BFGS-B", bounds=self._box, options=options
        )
        self.parameters = replace(self.parameters, weights=found.x)
