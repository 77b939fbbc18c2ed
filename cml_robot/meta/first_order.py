"""Algorithm 2 for any differentiable task: Alg(λ, φ, D) by primal-dual steps, and equation 6 by conjugate gradients."""

from __future__ import annotations

from dataclasses import replace
from typing import Protocol

import numpy as np

from cml_robot.meta.adaptation import MetaGradient
from cml_robot.meta.online import BufferedLearner, Keyed, LearnerSettings
from cml_robot.optim.primal_dual import Functions, Saddle, Steps, primal_dual, sensitivity
from cml_robot.util.arrays import Array


class SmoothTask(Keyed, Protocol):
    """A past task."""

    def split(self, rng: np.random.Generator) -> tuple[Functions, Functions]:
        """A fresh division of its data: the training loss with its constraints, and the validation loss alone."""


class FirstOrderLearner(BufferedLearner[SmoothTask]):
    """Learns ``weights`` φ (P,) and ``regularisation`` λ. ``iterations`` and ``damping`` are those of ``sensitivity``."""

    def __init__(
        self,
        weights: Array,
        regularisation: float,
        steps: Steps,
        settings: LearnerSettings,
        iterations: int = 5,
        damping: float = 0.0,
        seed: int = 0,
    ) -> None:
        super().__init__(
            np.r_[np.full(len(weights), settings.weight_rate), settings.scalar_rate], settings, seed
        )
        self.weights, self.regularisation = weights, regularisation
        self._steps, self._iterations, self._damping = steps, iterations, damping

    def adapt(self, training: Functions, effort: int = 1) -> Saddle:
        """Alg(λ, φ, D), with ``effort`` times the steps that learning takes."""
        steps = replace(self._steps, count=effort * self._steps.count)
        return primal_dual(training, self.weights, self.regularisation, steps)

    def meta_gradient(self, training: Functions, validation: Functions) -> tuple[float, MetaGradient]:
        """The validation loss after adaptation, and its derivatives λv in φ and -v · (θ - φ) in λ."""
        saddle = self.adapt(training)
        loss = validation(saddle.x)
        slope = loss.gradient(np.ones(1))
        v = sensitivity(training, saddle, self.regularisation, slope, self._iterations, self._damping)
        gradient = MetaGradient(self.regularisation * v, -float(v @ (saddle.x - self.weights)), 0.0)
        return float(loss.values[0]), gradient

    def _differentiate(self, task: SmoothTask) -> tuple[float, Array]:
        loss, gradient = self.meta_gradient(*task.split(self._rng))
        return loss, np.r_[gradient.weights, self.regularisation * gradient.regularisation]

    def _move(self, step: Array) -> None:
        self.weights, self.regularisation = (
            self.weights + step[:-1],
            self.regularisation * float(np.exp(step[-1])),
        )
