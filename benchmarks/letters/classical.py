"""Baselines without a network. KMP and the Gaussian get our solver, and so the same hard constraint."""

from __future__ import annotations

from functools import cache

import numpy as np
from scipy.interpolate import CubicSpline

from benchmarks.letters.tasks import Path2d, Task, as_path, following, unbounded
from benchmarks.results import MissingInput
from cml_robot.meta.past_spreads import PastSpreads
from cml_robot.motion import spline
from cml_robot.optim.quadratic import Quadratic
from cml_robot.util.arrays import Array

_PHASES = np.linspace(0, 1, 201)


@cache
def _kernel(count: int, length: float) -> Array:
    """A squared-exponential kernel over phase, as a covariance of control points (2M, 2M)."""
    fit = np.linalg.pinv(spline.basis(count, _PHASES))
    kernel = fit @ np.exp(-0.5 * (np.subtract.outer(_PHASES, _PHASES) / length) ** 2) @ fit.T
    return np.kron(kernel + 1e-7 * np.eye(count), np.eye(2))


def _inverse(covariance: Array) -> Array:
    """Through its eigenvalues, because a plain inverse of so smooth a kernel is not positive definite."""
    values, vectors = np.linalg.eigh(covariance)
    return vectors / values @ vectors.T


def _conditioned(prior: Quadratic, task: Task) -> Path2d:
    cost = task.shown.cost(task.count)
    return as_path(task.circle.best(cost + prior, task.starts(cost)).x)


class Kmp:
    """Kernelised movement primitives on positions and velocities, with no memory. ``variance`` is 1/λ."""

    def __init__(self, seed: int, count: int, length: float, variance: float) -> None:
        self._prior = Quadratic.around(np.zeros(2 * count), _inverse(variance * _kernel(count, length)))

    def answer(self, task: Task) -> Path2d:
        return _conditioned(self._prior, task)

    def learn(self, task: Task) -> None:
        """Nothing is kept."""


class Gaussian(Kmp):
    """The past references' mean and covariance times ``gain``, plus a smooth kernel for what they do not span.

    Like ours, it completes the reference first, and then constrains it with the spread of the most similar tasks.
    """

    def __init__(self, seed: int, count: int, gain: float, variance: float, length: float = 0.08) -> None:
        super().__init__(seed, count, length, 30.0)
        self._gain = gain
        self._rest = variance * _kernel(count, length)
        self._references: dict[str, Array] = {}
        self._spreads: dict[str, Array] = {}
        self._past = PastSpreads({}, {}, 2)

    def answer(self, task: Task) -> Path2d:
        mean = unbounded(task.shown.cost(task.count) + self._prior).minimum
        spread = self._past.similar(mean)
        return as_path(task.circle.best(following(mean, spread)).x)

    def learn(self, task: Task) -> None:
        self._references[task.key] = task.reference
        self._spreads[task.key] = task.spread
        self._past = PastSpreads(self._references, self._spreads, 2)
        past = np.array(list(self._references.values()))
        covariance = self._gain * np.cov(past.T, bias=True) + self._rest
        self._prior = Quadratic.around(past.mean(axis=0), _inverse(covariance))


class Dmp:
    """Imitates the past solutions' mean, with start and goal fitted to the points shown. It has no constraint."""

    def __init__(self, seed: int, count: int, weights: int) -> None:
        try:
            from movement_primitives.dmp import DMP
        except ImportError as error:
            raise MissingInput(
                f"the DMP baseline needs {error.name}; install the benchmarks extra"
            ) from error
        self._dmp = DMP(
            2, dt=_PHASES[1], n_weights_per_dim=weights, int_dt=_PHASES[1] / 5, smooth_scaling=True
        )
        self._solutions: list[Array] = []
        # A roll-out is linear in start and goal, so these two responses serve every task.
        self._dmp.configure(start_y=np.array([1.0, 0.0]), goal_y=np.array([0.0, 1.0]))
        self._responses = CubicSpline(*self._dmp.open_loop())

    def answer(self, task: Task) -> Path2d:
        if self._solutions:
            mean = as_path(np.mean(self._solutions, axis=0))(_PHASES, 0)
            self._dmp.imitate(_PHASES, mean, allow_final_velocity=True)
        self._dmp.configure(start_y=np.zeros(2), goal_y=np.zeros(2))
        shape, shown = CubicSpline(*self._dmp.open_loop()), task.shown
        miss = shown.means - np.hstack([shape(shown.phases, order) for order in (0, 1)])
        design = np.kron(np.stack([self._responses(shown.phases, order) for order in (0, 1)], 1), np.eye(2))
        weighted = design.transpose(0, 2, 1) @ shown.precisions
        ends = np.linalg.solve((weighted @ design).sum(axis=0), np.einsum("nij,nj->i", weighted, miss))
        self._dmp.configure(start_y=ends[:2], goal_y=ends[2:])
        return CubicSpline(*self._dmp.open_loop())

    def learn(self, task: Task) -> None:
        self._solutions.append(task.solution)
