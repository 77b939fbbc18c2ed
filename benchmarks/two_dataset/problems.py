"""The generated problems. Each draws its data from ``seed``, splits it by ``split``, and trains once."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import TypeVar

import numpy as np
from scipy.spatial.distance import cdist

from benchmarks.two_dataset import neyman_pearson, rates
from benchmarks.two_dataset.network import Network
from benchmarks.two_dataset.rates import Rates
from cml_robot.util.arrays import Array

POINTS, RECALL = 1000, 0.97
_FEATURES, _FRESH = 30, 20_000  # of the small examples

Sample = TypeVar("Sample")
Trainer = Callable[[neyman_pearson.Sample, neyman_pearson.Sample, float, float], tuple[Array, Array]]


@dataclass(frozen=True)
class Method:
    """One dataset or two, Adam's step (μ in Algorithm 2), and the multiplier player's rate."""

    datasets: int
    step: float
    rate: float


@dataclass(frozen=True)
class Outcome:
    """In %: the mixture's largest violation in the multiplier player's data and in the test's, and its test objective."""

    seen: float
    violation: float
    error: float

    @property
    def excess(self) -> float:
        """The test violation, with no credit for room to spare."""
        return max(self.violation, 0.0)


Problem = Callable[[Method, int, int], Outcome]  # (method, seed, split)


def recall(hidden: int, sigma: float, method: Method, seed: int, split: int) -> Outcome:
    """Appendix D: the least error with a recall of at least 97%."""
    features, labels = kernel_data(sigma, seed)

    def sample(rows: Array) -> Rates:
        costs = np.array([np.ones(len(rows)) / len(rows), _shares(labels[rows] > 0)])
        return Rates(features[rows], labels[rows], costs, np.array([0, 1 - RECALL]))

    random = np.random.default_rng([seed, split, 1])
    thirds = random.permutation(POINTS)[: POINTS // 3 * 3].reshape(3, -1)
    return _rates_trial(
        Network(POINTS, hidden), *samples(sample, list(thirds), method.datasets), method, random
    )


def equal_opportunity(method: Method, seed: int, split: int) -> Outcome:
    """Appendix B.2. The labels overlap more in each group than in the one before."""
    random, size = np.random.default_rng([seed, split, 2]), 600 + _FRESH
    labels, groups = random.choice([-1, 1], size), random.integers(3, size=size)
    features = np.c_[_clouds(labels * np.array([1.2, 0.9, 0.6])[groups], random), np.eye(3)[groups]]

    def sample(rows: Array) -> Rates:
        return opportunity_rates(features[rows], labels[rows], groups[rows])

    parts = samples(sample, np.split(np.arange(size), [300, 600]), method.datasets)
    return _rates_trial(Network(features.shape[1], 0), *parts, method, random)


def false_positives(method: Method, seed: int, split: int, train: Trainer = neyman_pearson.train) -> Outcome:
    """Appendix B.1, by default with the smallest example."""
    random, size = np.random.default_rng([seed, split, 3]), 300 + _FRESH
    labels = random.choice([-1, 1], size)
    features = np.c_[_clouds(labels, random), np.ones(size)]

    def sample(rows: Array) -> neyman_pearson.Sample:
        return features[rows[labels[rows] < 0]], features[rows[labels[rows] > 0]]

    training, validation, test = samples(sample, np.split(np.arange(size), [150, 300]), method.datasets)
    mixture = train(training, validation, method.step, method.rate)
    return outcome(
        *mixture,
        partial(neyman_pearson.values, sample=validation),
        partial(neyman_pearson.values, sample=test),
    )


@lru_cache(maxsize=8)
def kernel_data(sigma: float, seed: int) -> tuple[Array, Array]:
    """xᵢⱼ ∝ exp(−‖zᵢ − wⱼ‖² / 2σ²), (n, n), and z's labels (n,); z and w come from unit Gaussians at (±1, 0)."""
    random = np.random.default_rng(seed)
    labels = random.choice([-1, 1], (2, POINTS))
    points, centres = random.normal(size=(2, POINTS, 2)) + labels[..., None] * [1, 0]
    features = np.exp(-cdist(points, centres, "sqeuclidean") / (2 * sigma**2))
    features[features < 1e-12] = 0  # subnormal numbers are slow
    # Rows sum to one on average, so that one step suits every σ.
    return (features / features.sum(axis=1).mean()).astype(np.float32), labels[0]


def opportunity_rates(features: Array, labels: Array, groups: Array) -> Rates:
    """The least error, with no group's false negative rate above 110% of that of all three."""
    constraints = [
        _shares((labels > 0) & (groups == group)) - 1.1 * _shares(labels > 0) for group in range(3)
    ]
    return Rates(features, labels, np.array([np.ones(len(labels)) / len(labels), *constraints]), np.zeros(4))


def samples(
    sample: Callable[[Array], Sample], rows: Sequence[Array], datasets: int
) -> tuple[Sample, Sample, Sample]:
    """The samples of the model player, the multiplier player and the test. One dataset pools the first two."""
    training, validation, test = rows
    if datasets == 1:
        training = validation = np.r_[training, validation]
    return sample(training), sample(validation), sample(test)


def outcome(
    models: Array, probabilities: Array, seen: Callable[[Array], Array], test: Callable[[Array], Array]
) -> Outcome:
    """The mixture's exact expectations, from functions that give a model's ℓ₀…ℓₘ."""
    before, after = (
        100 * probabilities @ np.array([values(model) for model in models]) for values in (seen, test)
    )
    return Outcome(before[1:].max(), after[1:].max(), after[0])


def _rates_trial(
    network: Network,
    training: Rates,
    validation: Rates,
    test: Rates,
    method: Method,
    random: np.random.Generator,
) -> Outcome:
    mixture = rates.train(network, training, validation, method.step, method.rate, random)
    return outcome(*mixture, partial(validation.values, network), partial(test.values, network))


def _clouds(shifts: Array, random: np.random.Generator) -> Array:
    """Unit Gaussian features, of which only the first says anything of the label."""
    return random.normal(size=(len(shifts), _FEATURES)) + np.outer(shifts, np.eye(_FEATURES)[0])


def _shares(members: Array) -> Array:
    return members / members.sum()
