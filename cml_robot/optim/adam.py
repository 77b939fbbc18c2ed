"""The Adam update, for gradients that do not come from autograd."""

from __future__ import annotations

import numpy as np

from cml_robot.util.arrays import Array


class Adam:
    """Turns a stream of gradients into steps of about ``rate`` (a number, or one for each entry)."""

    def __init__(self, rate: float | Array) -> None:
        self._rate, self._count = rate, 0
        self._mean: float | Array = 0.0
        self._square: float | Array = 0.0

    def step(self, gradient: Array) -> Array:
        """What to add to the parameters."""
        self._count += 1
        self._mean = 0.9 * self._mean + 0.1 * gradient
        self._square = 0.999 * self._square + 0.001 * gradient**2
        spread = np.sqrt(self._square / (1 - 0.999**self._count))
        return -self._rate * self._mean / (1 - 0.9**self._count) / (spread + 1e-12)
