import numpy as np
import pytest
from scipy.interpolate import BSpline

import cml_robot as cml
from cml_robot.collision.checker import CollisionChecker
from cml_robot.errors import SolverError
from cml_robot.motion import spline
from cml_robot.optim.banded import BandedQp
from cml_robot.trajopt.constraints.base import MARGIN
from cml_robot.trajopt.constraints.clearance import Clearance
from cml_robot.trajopt.costs import control_bounds, fit_control
from cml_robot.trajopt.objective import from_path
from cml_robot.trajopt.rrt_connect import RrtConnect
from cml_robot.trajopt.seed_kernels import curve_compliance


@pytest.fixture(scope="module")
def swing(panda):
    u = np.linspace(0, 1, 80)
    return fit_control(24, u, panda.home + np.outer(1.6 * u**2 * (3 - 2 * u) - 0.8, np.eye(7)[0]))


@pytest.mark.parametrize("count", [6, 7, 24])
@pytest.mark.parametrize("derivative", range(4))
def test_a_spline_is_evaluated_as_scipy_does(count, derivative):
    rng = np.random.default_rng(count)
    control = rng.normal(size=(count, 3))
    phases = np.r_[0, rng.random(30), 1]
    expected = BSpline(spline.knots(count), control, 5)(phases, derivative)
    assert spline.evaluate(control, phases, derivative) == pytest.approx(expected, rel=1e-9, abs=1e-7)


def test_the_fit_is_the_least_squares_one_between_its_ends():
    rng = np.random.default_rng(0)
    phases = np.linspace(0, 1, 50)
    points = rng.normal(size=(50, 2))
    basis = spline.basis(14, phases)
    of_ends = np.outer(basis[:, :3].sum(axis=1), points[0]) + np.outer(basis[:, -3:].sum(axis=1), points[-1])
    inner, *_ = np.linalg.lstsq(basis[:, 3:-3], points - of_ends, rcond=None)
    assert fit_control(14, phases, points) == pytest.approx(np.r_[points[[0] * 3], inner, points[[-1] * 3]])
    with pytest.raises(SolverError, match="do not settle"):
        fit_control(30, phases[[0, -1]], points[:2])


def test_the_compliance_is_that_of_the_dense_inverse(panda, swing):
    cost = from_path(panda, swing, np.array([0.0, 1.0])).cost
    qp = BandedQp(cost, *control_bounds(24, panda.limits, swing[0], swing[-1]))
    phases = np.array([0.01, 0.4, 0.97])
    inverse = np.linalg.inv(cost.hessian()[np.ix_(qp.free, qp.free)])
    maps = [np.kron(row, np.eye(7))[:, qp.free] for row in spline.basis(24, phases)]
    found = curve_compliance(qp.inverse_band, *spline.local_basis(24, phases))
    assert found == pytest.approx(np.array([each @ inverse @ each.T for each in maps]), rel=1e-6, abs=1e-15)


def test_swept_rows_see_the_dips_between_the_samples(panda, swing):
    rng = np.random.default_rng(0)
    dense = spline.evaluate(swing, np.linspace(0.3, 0.7, 600))
    overstated = []
    for centre in panda.tool_pose(dense[300])[:3, 3] + rng.uniform(-0.06, 0.06, (300, 3)):
        checker = CollisionChecker(panda, cml.Scene([cml.Sphere(centre, 0.001)], clearance=0.0))
        least = checker.obstacle_distances(dense).min()
        if 0 < least < 0.004:
            rows = [
                Clearance(checker, swing, 0.02, is_swept).rows(swing.ravel()) for is_swept in (False, True)
            ]
            overstated.append([each.values.min() + MARGIN - least for each in rows])
    by_samples, by_swept_rows = np.max(overstated, axis=0)
    assert by_swept_rows < MARGIN / 4 < by_samples


def test_rrt_connect_finds_a_clear_way_round_a_wall_and_repeats_it(panda, swing):
    wall = cml.Box((0.55, 0, 0.4), (0.6, 0.02, 0.8))
    checker = CollisionChecker(panda, cml.Scene([wall]))
    assert checker.slack(spline.evaluate(swing, np.array([0.5])), 0.01)[0] < 0
    first, second = (RrtConnect(checker, swing, np.random.default_rng(3)).detour(0) for _ in range(2))
    assert np.array_equal(first.control, second.control)
    assert first.control[[0, -1]] == pytest.approx(swing[[0, -1]])
    assert checker.slack(spline.evaluate(first.control, np.linspace(0, 1, 3000)), 0.01).min() > -0.001
