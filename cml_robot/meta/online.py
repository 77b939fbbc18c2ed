"""Algorithm 2: online constrained meta-learning by stochastic gradient steps over a task buffer."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Generic, Protocol, TypeVar

import numpy as np

from cml_robot.meta.adaptation import AdaptationProblem, MetaGradient, MetaParameters, adapt, meta_gradient
from cml_robot.meta.knowledge import Knowledge
from cml_robot.meta.prediction import Predictor, predicted_gradient
from cml_robot.optim.adam import Adam
from cml_robot.optim.quadratic import Quadratic
from cml_robot.util.arrays import Array


class Keyed(Protocol):
    @property
    def key(self) -> str:
        """Tells it from other tasks."""


Task = TypeVar("Task", bound=Keyed)


class MetaTask(Keyed, Protocol):
    """A past task."""

    @property
    def solution(self) -> Array:
        """The outputs (n,) that fit all its data best."""

    @property
    def spread(self) -> Array | None:
        """How its data vary about that, if they show it. Only a learner with a predictor asks."""

    def split(self, rng: np.random.Generator) -> tuple[AdaptationProblem, Quadratic]:
        """A fresh division of its data into a training problem and a validation loss."""


@dataclass(frozen=True)
class LearnerSettings:
    """Step sizes of Adam for φ and for log λ and log gain, the buffer's size, and adaptation's tolerance."""

    weight_rate: float = 2e-5
    scalar_rate: float = 0.05
    capacity: int = 128
    tolerance: float = 1e-3


def validation_gradient(
    parameters: MetaParameters, problem: AdaptationProblem, validation: Quadratic, tolerance: float
) -> tuple[float, MetaGradient] | None:
    """Lines 12 to 14: adapt, then the validation loss and its gradient. None if no feasible point was found."""
    adapted = adapt(parameters, problem, tolerance)
    if not adapted.solution.feasible:
        return None
    x = adapted.solution.x
    return validation(x), meta_gradient(parameters, problem, adapted, validation.gradient(x))


class BufferedLearner(ABC, Generic[Task]):
    """The loop of Algorithm 2, whatever is learned. The buffer's capacity bounds memory and the cost of a round."""

    def __init__(self, rates: Array | float, settings: LearnerSettings, seed: int = 0, seen: int = 0) -> None:
        """``rates`` are Adam's, for each meta-parameter. ``seen`` is how many tasks came before."""
        self.settings, self.seen = settings, seen
        self.buffer: dict[str, Task] = {}
        self._rng, self._adam = np.random.default_rng(seed), Adam(rates)

    def add(self, task: Task) -> None:
        """Line 7. Once the buffer is full, reservoir sampling keeps a uniform sample of all tasks."""
        if task.key not in (kept := self._kept()):
            self.seen += 1
            if len(kept) >= self.settings.capacity:
                slot = int(self._rng.integers(self.seen))
                if slot >= len(kept):
                    return
                self.forget(kept[slot])
        self.buffer[task.key] = task

    def forget(self, key: str) -> None:
        """Drop a task."""
        self.buffer.pop(key, None)

    def step(self, tasks: Sequence[Task] | None = None) -> float | None:
        """Lines 10 to 15 on one of ``tasks``, by default the buffer. Returns the loss, or None if it had no solution."""
        tasks = tasks or list(self.buffer.values())
        result = self._differentiate(tasks[int(self._rng.integers(len(tasks)))])
        if result is None or not np.isfinite(result[1]).all():
            return None
        self._move(self._adam.step(result[1]))
        return result[0]

    def round(self, task: Task, steps: int) -> None:
        """Lines 7 to 17 for one revealed task."""
        self.add(task)
        self.absorb()
        for _ in range(steps):
            self.step()

    def absorb(self) -> None:
        """Learn what the buffer tells without gradients, if anything."""

    def _kept(self) -> list[str]:
        return list(self.buffer)

    @abstractmethod
    def _differentiate(self, task: Task) -> tuple[float, Array] | None:
        """Lines 11 to 14: the validation loss on a fresh split, and its gradient in the meta-parameters."""

    @abstractmethod
    def _move(self, step: Array) -> None:
        """Line 15."""


class OnlineLearner(BufferedLearner[MetaTask]):
    """Improves ``knowledge``: φ, λ and the covariance, for adaptation by Gauss-Newton steps."""

    def __init__(
        self,
        knowledge: Knowledge,
        settings: LearnerSettings,
        seed: int = 0,
        seen: int = 0,
        predictor: Predictor | None = None,
    ) -> None:
        """
        Args:
            seen: How many tasks ``knowledge`` has come from.
            predictor: With one, the within-task algorithm predicts the reference and then constrains it, and the
                tasks' solutions must be their unconstrained fits.
        """
        rates = np.repeat([settings.weight_rate, settings.scalar_rate], [len(knowledge.weights), 2])
        super().__init__(rates, settings, seed, seen)
        self.knowledge = knowledge
        self._predictor = predictor
        self._solutions = dict(knowledge.solutions)
        self._spreads = dict(knowledge.spreads)

    def add(self, task: MetaTask) -> None:
        super().add(task)
        if task.key in self.buffer:
            self._solutions[task.key] = task.solution
            if self._predictor and task.spread is not None:
                self._spreads[task.key] = task.spread

    def forget(self, key: str) -> None:
        """Drop a task from the buffer, and from the mean and covariance at the next ``absorb``."""
        super().forget(key)
        self._solutions.pop(key, None)
        self._spreads.pop(key, None)

    def absorb(self) -> None:
        """Bring the mean and covariance up to date with the buffer."""
        if self._solutions and self._solutions.keys() != self.knowledge.solutions.keys():
            self.knowledge = self.knowledge.remembering(self._solutions, self._spreads)
        elif self._spreads.keys() != self.knowledge.spreads.keys():
            self.knowledge = replace(self.knowledge, spreads=dict(self._spreads))

    def _kept(self) -> list[str]:
        return list(self._solutions)

    def _differentiate(self, task: MetaTask) -> tuple[float, Array] | None:
        known = self.knowledge
        problem, validation = task.split(self._rng)
        tolerance = self.settings.tolerance
        if self._predictor:
            result = predicted_gradient(known, task.key, self._predictor, problem, validation, tolerance)
        else:
            result = validation_gradient(known.without(task.key), problem, validation, tolerance)
        if result is None:
            return None
        loss, gradient = result
        # λ and the gain are positive and of unknown magnitude, so they step in their logarithms.
        return loss, np.r_[
            gradient.weights, known.regularisation * gradient.regularisation, gradient.log_gain
        ]

    def _move(self, step: Array) -> None:
        known = self.knowledge
        self.knowledge = replace(
            known,
            weights=known.weights + step[:-2],
            regularisation=float(np.clip(known.regularisation * np.exp(step[-2]), 1e-6, 1e9)),
            gain=float(np.clip(known.gain * np.exp(step[-1]), 1e-3, 1e3)),
        )


def held_out_loss(
    knowledge: Knowledge,
    splits: Iterable[tuple[str, AdaptationProblem, Quadratic]],
    tolerance: float,
    stop: Callable[[], bool],
) -> float:
    """Mean validation loss over (key, problem, validation), each task left out of the mean and covariance."""
    losses = []
    for key, problem, validation in splits:
        if stop():
            return np.inf
        losses.append(validation(adapt(knowledge.without(key), problem, tolerance).solution.x))
    return float(np.mean(losses))
