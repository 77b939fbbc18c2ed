from dataclasses import replace

import numpy as np
import pytest

from cml_robot.meta.online import LearnerSettings, OnlineLearner
from cml_robot.meta.past_spreads import PastSpreads
from cml_robot.meta.prediction import Predictor, predicted_gradient
from cml_robot.optim.quadratic import Quadratic

PREDICTOR = Predictor(2, lambda mean, spread: Quadratic.around(mean, np.diag(1 / spread)))


@pytest.fixture
def learner(blank, arcs):
    learner = OnlineLearner(blank, LearnerSettings(capacity=8), predictor=PREDICTOR)
    rng = np.random.default_rng(0)
    for task in arcs:
        task.solution = task.solution + rng.normal(0, 0.05, len(task.solution))  # or all shapes would tie
        task.spread = rng.uniform(0.1, 3, len(task.solution))
        learner.add(task)
    learner.absorb()
    return learner


def test_the_spread_follows_the_shape_and_not_the_place():
    line = np.c_[np.arange(5.0), np.zeros(5)]
    solutions = {f"flat {k}": (line + 10 * k + 10).ravel() for k in range(4)}
    solutions |= {f"steep {k}": line[:, ::-1].ravel() for k in range(4)}
    spreads = {key: np.array([float("flat" in key)]) for key in solutions}
    past = PastSpreads(solutions, spreads, 2)
    assert past.similar(line.ravel()) == 1
    assert past.similar(line.ravel(), without="flat 0") == 0.75
    assert PastSpreads(solutions, {}, 2).similar(line.ravel()) is None
    assert PastSpreads(solutions, {"flat 0": np.ones(1)}, 2).similar(line.ravel(), without="flat 0") is None


def test_spreads_leave_the_buffer_with_their_tasks(learner):
    assert learner.knowledge.spreads.keys() == learner.knowledge.solutions.keys() == learner.buffer.keys()


@pytest.mark.parametrize("radius", [0.9, 50.0])
def test_the_gradient_through_both_stages_agrees_with_finite_differences(learner, radius):
    known = replace(learner.knowledge, gain=0.5)
    task = replace(next(iter(learner.buffer.values())), radius=radius)
    problem, validation = task.split(np.random.default_rng(1))
    assert (problem.constraints(task.solution).violation > 0) == (radius < 1)

    def evaluate(**changes):
        return predicted_gradient(replace(known, **changes), task.key, PREDICTOR, problem, validation, 1e-10)

    def slope(name, direction):
        ahead, behind = (evaluate(**{name: getattr(known, name) + h * direction})[0] for h in (1e-4, -1e-4))
        return (ahead - behind) / 2e-4

    _, gradient = evaluate()
    direction = np.random.default_rng(2).normal(size=len(known.weights))
    assert gradient.weights @ direction == pytest.approx(slope("weights", direction), rel=0.02)
    assert gradient.regularisation == pytest.approx(slope("regularisation", 1.0), rel=0.02)
    assert gradient.log_gain == pytest.approx(slope("gain", known.gain), rel=0.02)
