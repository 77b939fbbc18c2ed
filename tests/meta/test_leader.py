import numpy as np
import pytest

from cml_robot.meta.adaptation import AdaptationProblem, MetaParameters, adapt
from cml_robot.meta.leader import PerturbedLeader
from cml_robot.meta.regret import Regret
from cml_robot.optim.quadratic import Quadratic


class Identity:
    """The model c(w) = w: the core needs no network."""

    def __init__(self, weights):
        self.value = weights
        self.jvp = self.vjp = lambda v: v
        self.kernel = lambda: np.eye(len(weights))
        self.curvature = lambda cotangent: np.zeros_like


def test_the_leader_has_its_closed_form_and_stays_in_the_box():
    # Training pulls x halfway from φ to the target a, so the loss is |φ - a|²/8 and φ = mean(a) + 4σ/t.
    leader = PerturbedLeader(
        MetaParameters(Identity, np.zeros(2), 1.0, np.zeros((2, 0)), 1e-9), radius=3, rate=10
    )
    targets, rng = np.array([[1.0, 9.0], [2.0, 7.0]]), np.random.default_rng(0)
    for count, target in enumerate(targets, start=1):
        loss = Quadratic.around(target, np.eye(2))
        leader.round(AdaptationProblem(loss, np.full(2, -np.inf), np.full(2, np.inf)), loss)
        expected = targets[:count, 0].mean() + 4 * rng.exponential(0.1, 2)[0] / count
        assert leader.parameters.weights == pytest.approx([expected, 3], abs=1e-3)


def test_the_optimality_gap_falls_over_the_rounds(blank, arcs):
    leader, regret = PerturbedLeader(blank.parameters, radius=2, rate=1e3, iterations=8), Regret()
    rng = np.random.default_rng(0)
    for task in arcs[:6]:
        problem, validation = task.split(rng)
        solution = adapt(leader.parameters, problem).solution
        regret.record(validation(solution.x), solution.constraints.violation)
        leader.round(problem, validation)
    assert regret.optimality_gap[-1] < 0.5 * regret.optimality_gap[0]
    assert not regret.violation.any()


def test_regret_by_hand():
    regret = Regret()
    regret.record(4.0, np.array([2.0, -5.0]))
    regret.record(-1.0, np.array([-1.0, 3.0]))
    assert regret.optimality_gap.tolist() == [4, 2]
    assert regret.violation.tolist() == [2, 1.5]
