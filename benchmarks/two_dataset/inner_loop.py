"""The Neyman-Pearson example by Algorithm 2. A ridge term (μ/2)|θ|² makes its hinges strongly convex."""

from __future__ import annotations

from itertools import islice

import numpy as np

from benchmarks.two_dataset.neyman_pearson import Sample, gradient, values
from cml_robot.games.algorithms import Descent, inner_loop_game
from cml_robot.games.players import SwapRegretPlayer
from cml_robot.games.shrinking import shrink
from cml_robot.util.arrays import Array

_ROUNDS = 60
_INNER_STEPS = 50


def train(training: Sample, validation: Sample, convexity: float, rate: float) -> tuple[Array, Array]:
    """As ``neyman_pearson.train``, with μ = ``convexity`` in place of a step."""
    # The loss is 1 at θ = 0, so no minimiser lies outside this ball.
    radius = np.sqrt(2 / convexity)
    descent = Descent(
        start=np.zeros(training[0].shape[1]),
        gradient=lambda model, weights: gradient(model, weights, training) + convexity * model,
        project=lambda model: model * radius / max(float(np.linalg.norm(model)), radius),
    )
    player = SwapRegretPlayer(constraints=1, rate=rate)
    game = inner_loop_game(
        descent, lambda model: values(model, validation)[1:], player, _INNER_STEPS, convexity
    )
    rounds = list(islice(game, _ROUNDS))
    models = np.array([each.model for each in rounds])
    objectives = np.array([values(model, training)[0] for model in models])
    shrunk = shrink(objectives, np.array([each.violations for each in rounds]))
    return models[shrunk.members], shrunk.probabilities
