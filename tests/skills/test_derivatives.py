import numpy as np
import pytest
import torch

import cml_robot as cml
from cml_robot.collision.checker import CollisionChecker
from cml_robot.motion import spline
from cml_robot.skills.network import Network
from cml_robot.trajopt.constraints.clearance import Clearance
from cml_robot.trajopt.costs import tracking_cost


def test_the_network_agrees_with_autograd_and_finite_differences():
    rng, network = np.random.default_rng(0), Network(9, 3, scale=2.0, hidden=(7, 5))
    weights, direction, cotangent = (
        network.initial_weights(),
        rng.normal(size=network.size),
        rng.normal(size=27),
    )
    tangent = network(weights)
    jacobian = torch.autograd.functional.jacobian(network.differentiable, torch.tensor(weights)).numpy()
    ahead, behind = network(weights + 1e-6 * direction), network(weights - 1e-6 * direction)
    assert tangent.value == pytest.approx(network.differentiable(torch.tensor(weights)).numpy())
    assert tangent.kernel() == pytest.approx(jacobian @ jacobian.T)
    assert tangent.vjp(cotangent) == pytest.approx(cotangent @ jacobian)
    assert tangent.jvp(direction) == pytest.approx((ahead.value - behind.value) / 2e-6, abs=1e-6)
    change = (ahead.vjp(cotangent) - behind.vjp(cotangent)) / 2e-6
    assert tangent.curvature(cotangent)(direction) == pytest.approx(change, abs=1e-6)


def test_the_tracking_cost_is_the_mahalanobis_sum():
    rng = np.random.default_rng(0)
    phases, targets, roots = (
        np.r_[0, rng.random(8), 1],
        rng.normal(size=(10, 2, 3)),
        rng.normal(size=(10, 6, 6)),
    )
    control, precisions = rng.normal(size=(11, 3)), roots @ roots.transpose(0, 2, 1)
    errors = np.hstack([spline.curve(control)(phases, order) for order in (0, 1)]) - targets.reshape(10, 6)
    expected = np.einsum("ni,nij,nj", errors, precisions, errors) / 2
    assert tracking_cost(11, phases, targets, precisions)(control.ravel()) == pytest.approx(expected)


def test_clearance_rows_and_curvature_agree_with_finite_differences(panda):
    control = panda.home + np.outer(np.linspace(-0.3, 0.3, 10), np.eye(7)[0])
    ball = cml.Sphere(panda.tool_pose(panda.home)[:3, 3] + [0.065, 0.02, 0.06], 0.02)
    clearance = Clearance(CollisionChecker(panda, cml.Scene([ball])), control)
    x, direction = control.ravel(), np.random.default_rng(0).normal(size=70)
    here, ahead, behind = (clearance(x + step * direction) for step in (0, 1e-5, -1e-5))
    assert len(here.values) > 3
    assert here.jacobian @ direction == pytest.approx((ahead.values - behind.values) / 2e-5, abs=2e-3)
    multipliers = np.eye(len(here.values))[here.values.argmin()]
    change = (ahead.jacobian - behind.jacobian).T @ multipliers / 2e-5
    assert -here.curvature(multipliers) @ direction == pytest.approx(change, abs=0.02 * np.abs(change).max())
