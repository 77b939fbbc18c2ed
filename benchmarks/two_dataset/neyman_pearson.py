"""The smallest use of ``cml_robot.games``: few false positives, with at most 10% of false negatives (appendix B.1).

A sample is a pair of arrays (N, D): its negatives and its positives. The model calls x positive if θ·x > 0.
"""

from __future__ import annotations

from itertools import islice

import numpy as np

from cml_robot.games.algorithms import Descent, gradient_game
from cml_robot.games.players import SwapRegretPlayer
from cml_robot.games.shrinking import shrink
from cml_robot.optim.adam import Adam
from cml_robot.util.arrays import Array

Sample = tuple[Array, Array]


def values(model: Array, sample: Sample) -> Array:
    """The true objective and violation (2,): the false positive rate, and the false negative rate less 0.1."""
    negatives, positives = sample
    return np.array([np.mean(negatives @ model >= 0), np.mean(positives @ model <= 0) - 0.1])


def gradient(model: Array, weights: Array, sample: Sample) -> Array:
    """Of the hinges that bound them: λ₁ mean max(0, 1 + θ·x₋) + λ₂ mean max(0, 1 − θ·x₊)."""
    negatives, positives = sample
    objective = (negatives @ model > -1) @ negatives / len(negatives)
    constraint = (positives @ model < 1) @ -positives / len(positives)
    return weights[0] * objective + weights[1] * constraint


def train(training: Sample, validation: Sample, step: float, rate: float) -> tuple[Array, Array]:
    """At most two models (K, D), and the probabilities (K,) with which to draw one for each prediction."""
    game = gradient_game(
        Descent(np.zeros(training[0].shape[1]), lambda model, weights: gradient(model, weights, training)),
        lambda model: values(model, validation)[1:],
        SwapRegretPlayer(constraints=1, rate=rate),
        Adam(step).step,
    )
    rounds = list(islice(game, 4, 300, 5))
    models = np.array([each.model for each in rounds])
    objectives = np.array([values(model, training)[0] for model in models])
    shrunk = shrink(objectives, np.array([each.violations for each in rounds]))
    return models[shrunk.members], shrunk.probabilities
