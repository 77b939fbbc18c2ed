"""One method: learn online, then test on classes that it has never seen."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch.nn import functional

from benchmarks.robust_few_shot.images import Episode
from benchmarks.robust_few_shot.methods import Setup
from benchmarks.robust_few_shot.network import Attack
from cml_robot.util.arrays import Array

_QUERIES, _ATTACK = 5, 7


class Size(NamedTuple):
    """Online rounds, meta-steps in each, and test tasks."""

    rounds: int
    steps: int
    tests: int


def trial(
    method: Callable, setup: Setup, shots: int, size: Size, taught: Sequence[Array], unseen: Sequence[Array]
) -> Array:
    """For each test task, (tests, 4): clean accuracy, accuracy under attack, and the two losses.

    Every method is given the same tasks.
    """
    torch.set_num_threads(1)
    torch.manual_seed(setup.seed)
    learner, rng = method(setup), np.random.default_rng([setup.seed, 1])
    for _ in range(size.rounds):
        learner.round(Episode(taught, shots, rng), size.steps)
    rows, rng = [], np.random.default_rng(2)
    for _ in range(size.tests):
        support, query = Episode(unseen, shots, rng).draw(rng, _QUERIES)
        classifier = learner.classifier(support)
        both = [
            classifier(images) for images in (query.images, Attack(query, setup.epsilon)(classifier, _ATTACK))
        ]
        accuracies = [(scores.argmax(dim=1) == query.labels).float().mean().item() for scores in both]
        rows.append(
            [*accuracies, *(functional.cross_entropy(scores, query.labels).item() for scores in both)]
        )
    return np.array(rows)


def b_scores(rows: Array) -> Array:
    """The harmonic mean of each task's two accuracies."""
    return 2 * rows[:, 0] * rows[:, 1] / np.maximum(rows[:, 0] + rows[:, 1], 1e-9)
