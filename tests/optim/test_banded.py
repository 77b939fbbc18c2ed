import daqp
import numpy as np
import pytest
from scipy.optimize import minimize

from cml_robot.errors import SolverError
from cml_robot.optim import banded
from cml_robot.optim.banded import NO_ROWS, BandedQp, BandedRows, StepStatus
from cml_robot.optim.descent import Ending, descend
from cml_robot.optim.quadratic import Quadratic
from cml_robot.optim.sqp import SolverTolerances

TIGHT = SolverTolerances(
    violation=1e-6, decrease=1e-10, leeway=1e-3, longest_step=0.5, iterations=200, patience=50
)


def random_qp(rng, size=40, width=6):
    root = np.triu(np.tril(rng.normal(size=(size, size))), 1 - width)
    hessian = root @ root.T + 0.5 * np.eye(size)
    cost = Quadratic.around(rng.normal(size=size), hessian)
    lower = np.full(size, -1.0)
    upper = np.full(size, 1.0)
    lower[:2] = upper[:2] = 0.0
    return BandedQp(Quadratic(cost.band[:width], cost.linear, cost.constant), lower, upper)


def random_rows(rng, count, size=40, width=6):
    """All are met by a move of zero."""
    first = rng.integers(0, size - width + 1, count)
    return BandedRows(rng.uniform(0, 0.5, count), first, rng.normal(size=(count, width)))


@pytest.mark.parametrize(("size", "width"), [(40, 6), (23, 11), (9, 9), (70, 42)])
@pytest.mark.parametrize("damping", [0.0, 2.0])
def test_a_step_agrees_with_an_active_set_solver(size, width, damping, monkeypatch):
    monkeypatch.setattr(banded, "_NEWTON_STEPS", 500)  # random rows are far harder than a motion's
    rng = np.random.default_rng(size)
    for _ in range(10):
        qp = random_qp(rng, size, width)
        rows = random_rows(rng, size, size, width)
        step = qp.step(np.zeros(size), rows, 1e-6, damping)
        hessian = (1 + damping) * qp.cost.hessian()
        upper = np.r_[qp.upper, np.full(size, 1e30)]
        lower = np.r_[qp.lower, -rows.values]
        sense = np.zeros(len(upper), dtype=np.int32)
        expected, _, flag, _ = daqp.solve(
            hessian, qp.cost.linear, rows.jacobian(size).toarray(), upper, lower, sense
        )
        assert flag == 1
        assert step.status == StepStatus.MET
        assert step.move == pytest.approx(expected, abs=2e-4)
        assert step.longest == np.abs(step.move).max()
        assert step.decrease == pytest.approx(step.move @ hessian @ step.move / 2)


def test_running_out_of_iterations_is_not_a_contradiction(monkeypatch):
    rng = np.random.default_rng(0)
    qp = random_qp(rng)
    opposed = BandedRows(np.array([-0.1, -0.1]), np.array([10, 10]), np.array([[1.0], [-1.0]]))
    assert qp.step(np.zeros(40), opposed, 1e-6).status == StepStatus.CONTRADICTORY
    monkeypatch.setattr(banded, "_NEWTON_STEPS", 1)
    assert qp.step(np.zeros(40), random_rows(rng, 60), 1e-6).status == StepStatus.UNFINISHED


@pytest.mark.parametrize(("first", "width"), [(-1, 6), (35, 6), (0, 7)])
def test_a_row_beyond_the_band_is_refused(first, width):
    rows = BandedRows(np.array([-1.0]), np.array([first]), np.ones((1, width)))
    with pytest.raises(SolverError, match="beyond"):
        random_qp(np.random.default_rng(0)).step(np.zeros(40), rows, 1e-6)


def test_the_band_of_the_inverse_is_that_of_the_dense_inverse():
    qp = random_qp(np.random.default_rng(1))
    dense = np.zeros((40, 40))
    dense[2:, 2:] = np.linalg.inv(qp.cost.hessian()[2:, 2:])
    padded = np.pad(dense, ((5, 5), (0, 0)))
    assert qp.inverse_band == pytest.approx(np.array([padded[j : j + 11, j] for j in range(40)]))


def outside_circles(x):
    """Each pair of variables stays outside the circle of radius 0.5."""
    pairs = x[2:].reshape(-1, 2)
    radii = np.linalg.norm(pairs, axis=1)
    return BandedRows(radii - 0.5, np.arange(2, len(x), 2), pairs / radii[:, None])


def test_a_descent_ends_where_slsqp_finds_nothing_better():
    for seed in range(5):
        qp = random_qp(np.random.default_rng(seed), size=16)
        found, ending = descend(qp, outside_circles, np.full(16, 0.6), TIGHT)
        assert ending == Ending.CONVERGED
        assert found.cost == pytest.approx(qp.cost(found.x))
        assert outside_circles(found.x).values.min() > -1e-6
        polished = minimize(
            qp.cost,
            found.x,
            method="SLSQP",
            bounds=list(zip(qp.lower, qp.upper)),
            constraints={"type": "ineq", "fun": lambda x: outside_circles(x).values},
        )
        assert polished.fun == pytest.approx(found.cost, rel=1e-4)


def test_a_descent_gives_up_above_its_ceiling():
    qp = random_qp(np.random.default_rng(0))
    _, ending = descend(qp, lambda _: NO_ROWS, np.ones(40), TIGHT, ceiling=0.0)
    assert ending == Ending.TOO_COSTLY
