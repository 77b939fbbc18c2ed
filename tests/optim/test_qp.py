import daqp
import numpy as np
import pytest
from scipy import optimize, sparse

from cml_robot.optim import qp as qp_module
from cml_robot.optim.qp import BoxedQp
from cml_robot.optim.quadratic import Quadratic
from cml_robot.optim.sparse_rows import SparseRows
from cml_robot.optim.sqp import Linearisation, SolverTolerances, Status, combined, minimise
from cml_robot.util import deadline

SIZE = 20


def banded_qp(rng, width):
    band = np.asfortranarray(rng.normal(size=(width, SIZE)))
    band[0] = np.abs(band[0]) + 2 * np.abs(band).sum(axis=0).max()
    lower = np.where(rng.random(SIZE) < 0.5, -1.0, -np.inf)
    upper = np.where(rng.random(SIZE) < 0.5, 1.0, np.inf)
    lower[[0, 7]] = upper[[0, 7]] = 0.05
    return BoxedQp(Quadratic(band, rng.normal(0, 2, SIZE) * band[0]), lower, upper)


def alike_rows(rng, count=300):
    """Like a constraint at close phases: each row is nearly its neighbour."""
    places = np.linspace(0, SIZE - 1, count)[:, None]
    rows = np.maximum(1 - ((np.arange(SIZE) - places) / 3) ** 2, 0) ** 3
    return rows * np.sin(places / 3 + rng.uniform(0, 6)), -0.4 - 0.2 * np.cos(places[:, 0])


def by_daqp(hessian, linear, lower, upper, rows, least):
    most = np.r_[upper, np.full(len(least), np.inf)].clip(max=1e30)
    least = np.r_[lower, least].clip(min=-1e30)
    sense = np.zeros(len(most), dtype=np.intc)
    x, _, status, _ = daqp.solve(hessian, linear, rows, most, least, sense, primal_tol=1e-10)
    assert status == 1
    return np.array(x)


@pytest.mark.parametrize("form", [np.asfortranarray, sparse.csr_matrix, SparseRows.of])
@pytest.mark.parametrize("width", [1, 4, SIZE])
@pytest.mark.parametrize("seed", range(4))
def test_it_agrees_with_daqp_on_rows_that_nearly_repeat(seed, width, form):
    rng = np.random.default_rng(seed)
    qp = banded_qp(rng, width)
    rows, least = alike_rows(rng)
    found = qp.solve(form(rows), least)
    assert found.converged
    theirs = by_daqp(qp.cost.hessian(), qp.cost.linear, qp.lower, qp.upper, rows, least)
    assert found.x == pytest.approx(theirs, abs=1e-7)
    residual = qp.cost.gradient(found.x) - found.multipliers @ rows - found.bound_multipliers
    assert np.abs(residual[qp.free]).max() < 1e-7
    assert found.multipliers.min() >= 0


@pytest.mark.parametrize("softness", [1.0, 0.01])
def test_soft_rows_agree_with_daqp_on_slack_variables_even_if_more_are_active_than_there_are_variables(
    softness,
):
    rng = np.random.default_rng(0)
    qp = banded_qp(rng, 4)
    rows = rng.normal(size=(90, SIZE))
    least = rng.uniform(1, 3, 90)
    found = qp.solve(rows, least, softness=softness)
    assert found.converged
    assert np.count_nonzero(found.multipliers) > 2 * SIZE
    hessian = np.eye(SIZE + 90)
    hessian[:SIZE, :SIZE] = qp.cost.hessian()
    free = np.full(90, np.inf)
    bounds = (np.r_[qp.lower, -free], np.r_[qp.upper, free])
    linear = np.r_[qp.cost.linear, np.zeros(90)]
    theirs = by_daqp(hessian, linear, *bounds, np.c_[rows, softness * np.eye(90)], least)
    assert found.x == pytest.approx(theirs[:SIZE], abs=1e-6)


def test_it_calls_infeasible_just_what_a_linear_programme_does():
    verdicts = []
    for seed in range(40):
        rng = np.random.default_rng(seed)
        qp = banded_qp(rng, 4)
        rows = rng.normal(size=(30, SIZE))
        rows = np.r_[rows, rows[:3], rows[3:6] + rows[6:9]]
        least = rng.normal(0.5, 1, len(rows))
        other = optimize.linprog(np.zeros(SIZE), -rows, -least, bounds=np.c_[qp.lower, qp.upper])
        found = qp.solve(rows, least)
        assert (found is not None) == other.success
        assert found is None or found.converged
        verdicts.append(other.success)
    assert 5 < sum(verdicts) < 35


def test_two_opposite_rows_hold_an_equality():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(5, SIZE))
    found = banded_qp(rng, 4).solve(np.r_[rows, -rows], np.repeat([0.3, -0.3], 5))
    assert found.converged
    assert rows @ found.x == pytest.approx(0.3)


def test_a_violated_row_on_fixed_variables_is_infeasible():
    assert banded_qp(np.random.default_rng(0), 4).solve(np.eye(SIZE)[[7]], np.ones(1)) is None


def test_running_out_of_iterations_is_not_infeasibility():
    rng = np.random.default_rng(0)
    qp = banded_qp(rng, 4)
    found = qp.solve(*alike_rows(rng), iterations=2)
    assert found is not None
    assert not found.converged


def test_it_stops_at_the_deadline():
    rng = np.random.default_rng(0)
    with deadline.within(100), pytest.raises(deadline.OutOfTime):
        deadline.flag().fill(True)
        banded_qp(rng, 4).solve(*alike_rows(rng))


def test_rows_of_the_wrong_size_never_reach_the_kernel():
    with pytest.raises(ValueError, match="rows must be"):
        banded_qp(np.random.default_rng(0), 4).solve(np.ones((2, SIZE + 1)), np.ones(2))


def test_sparse_rows_act_as_the_matrix_does():
    rows, _ = alike_rows(np.random.default_rng(0), 9)
    rows[4] = 0
    light = SparseRows.of(rows)
    x = np.arange(float(SIZE))
    assert light @ x == pytest.approx(rows @ x)
    assert light[np.array([1, 4, 8])].toarray() == pytest.approx(rows[[1, 4, 8]])
    both = combined([lambda x: Linearisation(np.zeros(9), light)] * 2)(x)
    assert both.jacobian.toarray() == pytest.approx(np.r_[rows, rows])


def ball(x):
    return Linearisation(np.array([1 - x @ x]), -2 * x[None])


def test_sqp_says_why_it_stopped(monkeypatch):
    qp = banded_qp(np.random.default_rng(0), 4)
    assert minimise(qp, ball, tolerances=SolverTolerances(decrease=1e-6)).status is Status.CONVERGED
    assert minimise(qp, ball, tolerances=SolverTolerances(iterations=1)).status is Status.OUT_OF_ITERATIONS
    nowhere = minimise(qp, lambda x: Linearisation(np.array([-1 - x @ x]), -2 * x[None]))
    assert nowhere.status is not Status.CONVERGED
    monkeypatch.setattr(qp_module, "_ITERATIONS", 0)
    assert minimise(qp, ball).status is Status.QP_UNFINISHED
