"""A linear model, or a network with one layer of ReLUs, whose parameters θ are one vector."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from cml_robot.util.arrays import Array


@dataclass(frozen=True)
class Network:
    """f(x) = v·h + c, where h = max(0, Wx + b), or h = x if ``hidden`` is 0. θ = (W, b, v, c)."""

    inputs: int
    hidden: int

    def start(self, random: np.random.Generator) -> Array:
        """A θ with f = 0, in single precision. W is random, since no gradient leaves θ = 0."""
        first = random.normal(size=self.hidden * self.inputs)
        rest = np.zeros(self.hidden + (self.hidden or self.inputs) + 1)
        return np.r_[first, rest].astype(np.float32)

    def scores(self, model: Array, features: Array) -> tuple[Array, Callable[[Array], Array]]:
        """f (N,) for features (N, inputs), and the map from a loss's ∂/∂f (N,) to its ∂/∂θ."""
        if not self.hidden:
            return features @ model[:-1] + model[-1], lambda slopes: np.append(
                slopes @ features, slopes.sum()
            )
        first, biases, last = np.split(model[:-1], [-2 * self.hidden, -self.hidden])
        units = np.maximum(features @ first.reshape(self.hidden, -1).T + biases, 0)

        def backward(slopes: Array) -> Array:
            inner = np.outer(slopes, last) * (units > 0)
            return np.concatenate(
                [(inner.T @ features).ravel(), inner.sum(0), slopes @ units, [slopes.sum()]]
            )

        return units @ last + model[-1], backward
