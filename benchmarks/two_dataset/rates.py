"""Training a classifier whose objective and constraints are weighted counts of its mistakes."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import islice

import numpy as np

from benchmarks.two_dataset.network import Network
from cml_robot.games.algorithms import Descent, gradient_game
from cml_robot.games.players import SwapRegretPlayer
from cml_robot.games.shrinking import shrink
from cml_robot.optim.adam import Adam
from cml_robot.util.arrays import Array

ROUNDS, BATCH = 300, 128
_KEPT = 5  # shrinking sees every fifth round


@dataclass(frozen=True, eq=False)
class Rates:
    """ℓᵢ(θ) = Σₙ costs[i, n] · 1{yₙ f(xₙ) ≤ 0} − bounds[i], where ℓ₀ is the objective.

    Attributes:
        features: x, (N, D).
        labels: y = ±1, (N,).
        costs: (m + 1, N), of either sign.
        bounds: (m + 1,).
    """

    features: Array
    labels: Array
    costs: Array
    bounds: Array

    def part(self, rows: Array) -> Rates:
        """The terms of the sums that come from these examples."""
        return Rates(self.features[rows], self.labels[rows], self.costs[:, rows], self.bounds)

    def values(self, network: Network, model: Array) -> Array:
        """ℓ₀…ℓₘ, (m + 1,)."""
        return self.costs @ (self.labels * network.scores(model, self.features)[0] <= 0) - self.bounds

    def gradient(self, network: Network, model: Array, weights: Array) -> Array:
        """Of Σ weights[i] ℓ̃ᵢ. For ℓ̃ᵢ ≥ ℓᵢ, a mistake counts max(0, 1 − yf), or min(1, −yf) if its cost is negative."""
        scores, backward = network.scores(model, self.features)
        margins = self.labels * scores
        slopes = weights @ (self.costs * np.where(self.costs > 0, margins < 1, margins > -1))
        return backward((-self.labels * slopes).astype(model.dtype))


def train(
    network: Network,
    training: Rates,
    validation: Rates,
    step: float,
    rate: float,
    random: np.random.Generator,
) -> tuple[Array, Array]:
    """Algorithm 3 with Adam's ``step`` and the multipliers' ``rate``, shrunk to m + 1 models and their probabilities."""
    size = len(training.labels)
    # Examples that count in no constraint would only take time.
    constrained = validation.part(np.flatnonzero(validation.costs[1:].any(axis=0)))

    def gradient(model: Array, weights: Array) -> Array:
        rows = random.permutation(size)[:BATCH]
        return training.part(rows).gradient(network, model, weights * size / len(rows))

    game = gradient_game(
        Descent(network.start(random), gradient),
        lambda model: constrained.values(network, model)[1:],
        SwapRegretPlayer(len(training.bounds) - 1, rate),
        Adam(step).step,
    )
    rounds = list(islice(game, _KEPT - 1, ROUNDS, _KEPT))
    objectives = np.array([training.values(network, each.model)[0] for each in rounds])
    shrunk = shrink(objectives, np.array([each.violations for each in rounds]))
    return np.array([rounds[index].model for index in shrunk.members]), shrunk.probabilities
