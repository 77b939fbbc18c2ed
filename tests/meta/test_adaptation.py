from dataclasses import replace

import numpy as np
import pytest
from scipy import optimize

from cml_robot.meta.adaptation import adapt, meta_gradient


def solved(parameters, problem):
    return adapt(parameters, problem, tolerance=1e-17, steps=60)


@pytest.fixture
def parameters(blank, arcs):
    return blank.remembering({task.key: task.solution for task in arcs[1:4]}).parameters


def test_adaptation_agrees_with_slsqp_in_weight_space(parameters, arcs):
    problem = replace(arcs[0], radius=0.9).split(np.random.default_rng(0))[0]
    count, rank = len(parameters.weights), parameters.factor.shape[1]
    spread = np.c_[parameters.factor, np.sqrt(parameters.jitter) * np.eye(16)]
    penalty = np.r_[np.full(count, parameters.regularisation), np.ones(rank + 16)]

    def outputs(v):
        return parameters.model(parameters.weights + v[:count]).value + spread @ v[count:]

    def vjp(v, y):
        return np.r_[parameters.model(parameters.weights + v[:count]).vjp(y), y @ spread]

    result = optimize.minimize(
        lambda v: problem.cost(outputs(v)) + penalty @ v**2 / 2,
        np.zeros(len(penalty)),
        jac=lambda v: vjp(v, problem.cost.gradient(outputs(v))) + penalty * v,
        constraints={
            "type": "ineq",
            "fun": lambda v: problem.constraints(outputs(v)).values,
            "jac": lambda v: np.array([vjp(v, row) for row in problem.constraints(outputs(v)).jacobian]),
        },
        method="SLSQP",
        options={"ftol": 1e-12},
    )
    assert solved(parameters, problem).solution.x == pytest.approx(outputs(result.x), abs=1e-4)


@pytest.mark.parametrize(("radius", "fixed"), [(50.0, False), (0.9, False), (0.9, True)])
def test_the_meta_gradient_agrees_with_finite_differences(parameters, arcs, radius, fixed):
    problem, validation = replace(arcs[0], radius=radius).split(np.random.default_rng(0))
    if fixed:
        problem.lower[:2] = problem.upper[:2] = 0.5
        problem.lower[8] = -0.2
    adapted = solved(parameters, problem)
    assert adapted.solution.multipliers.any() == (radius < 50)
    assert adapted.solution.bound_multipliers.any() == fixed
    gradient = meta_gradient(parameters, problem, adapted, validation.gradient(adapted.solution.x), 1e-9)

    def slope(change, step=1e-4):
        ahead, behind = (solved(replace(parameters, **change(h)), problem).solution.x for h in (step, -step))
        return pytest.approx((validation(ahead) - validation(behind)) / (2 * step), rel=1e-4)

    for direction in np.random.default_rng(1).normal(size=(2, len(parameters.weights))):
        assert gradient.weights @ direction == slope(
            lambda h, d=direction: {"weights": parameters.weights + h * d}
        )
    assert gradient.regularisation == slope(lambda h: {"regularisation": parameters.regularisation + h})
    assert gradient.log_gain == slope(lambda h: {"factor": parameters.factor * np.exp(h / 2)})
