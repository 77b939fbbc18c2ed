import numpy as np
import pytest
from scipy.optimize import minimize

from cml_robot.meta.first_order import FirstOrderLearner
from cml_robot.meta.online import LearnerSettings
from cml_robot.optim.primal_dual import Steps, primal_dual

EXACT = Steps(20000, 0.1, 0.5, tolerance=1e-13)


class Bowls:
    """fᵢ = Σ cosh(x - centreᵢ) - levelᵢ."""

    def __init__(self, centres, levels, x):
        self._apart = x - np.array(centres)
        self.values = np.cosh(self._apart).sum(axis=1) - levels

    def gradient(self, weights):
        return weights @ np.sinh(self._apart)

    def hessian(self, weights):
        return lambda v: weights @ np.cosh(self._apart) * v


def bowls(centres, levels):
    return lambda x: Bowls(centres, levels, x)


CENTRES = [[1.5, 1.0, -0.5], [0.0, -0.4, 0.2], [0.3, 0.0, 0.6]]
CASES = {"none active": ([0, 9, 9], 0), "one active": ([0, 3.4, 9], 1), "both active": ([0, 3.4, 3.25], 2)}
START = np.array([0.2, 0.1, -0.3])


@pytest.mark.parametrize("case", CASES)
def test_it_agrees_with_slsqp(case):
    levels, active = CASES[case]
    functions = bowls(CENTRES, levels)
    saddle = primal_dual(functions, START, 0.7, EXACT)
    expected = minimize(
        lambda x: functions(x).values[0] + 0.35 * np.sum((x - START) ** 2),
        START,
        constraints={"type": "ineq", "fun": lambda x: -functions(x).values[1:]},
        tol=1e-12,
    )
    assert saddle.converged and (saddle.multipliers > 0).sum() == active
    assert saddle.x == pytest.approx(expected.x, abs=1e-5)


def test_too_few_steps_or_impossible_constraints_are_not_called_converged():
    assert not primal_dual(bowls(CENTRES, [0, 3.4, 9]), START, 0.7, Steps(3, 0.1, 0.5, 1e-6)).converged
    assert not primal_dual(bowls(CENTRES, [0, 2.9, 9]), START, 0.7, Steps(200, 0.02, 0.1, 1e-6)).converged


@pytest.mark.parametrize("case", CASES)
def test_the_meta_gradient_matches_finite_differences(case):
    training, validation = bowls(CENTRES, CASES[case][0]), bowls([[0.5, -1.0, 1.0]], [0])

    def result(parameters):
        learner = FirstOrderLearner(parameters[:3], parameters[3], EXACT, LearnerSettings(), iterations=10)
        return learner.meta_gradient(training, validation)

    at = np.r_[START, 0.7]
    expected = [(result(at + step)[0] - result(at - step)[0]) / 2e-5 for step in 1e-5 * np.eye(4)]
    gradient = result(at)[1]
    assert np.r_[gradient.weights, gradient.regularisation] == pytest.approx(expected, rel=1e-4, abs=1e-7)


def test_the_learner_finds_what_noisy_tasks_share():
    class Task:
        def __init__(self, key):
            self.key = key

        def split(self, rng):
            return bowls([rng.normal([1, -1], 0.5), [0, 0]], [0, 9]), bowls([[1, -1]], [0])

    learner = FirstOrderLearner(
        np.zeros(2), 1.0, Steps(15, 0.3, 0.1), LearnerSettings(weight_rate=0.05, capacity=5)
    )
    for index in range(60):
        learner.round(Task(str(index)), steps=3)
    assert learner.weights == pytest.approx([1, -1], abs=0.15)
    assert learner.regularisation > 2 and len(learner.buffer) == 5
