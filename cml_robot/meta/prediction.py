"""Predict the task's reference, then constrain: a within-task algorithm in two stages, and its meta-gradient.

    m = Alg(λ, φ, D) without the constraints          x = argmin ½ (x - m)ᵀ H (x - m)   subject to g(x) ≥ 0

The prior is learned from references that no constraint has bent, and H comes from the spread of the most similar past
tasks. So x gives way where their demonstrations varied. In one stage it would give way where the prior is unsure.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import lstsq

from cml_robot.meta.adaptation import (
    AdaptationProblem,
    MetaGradient,
    active_rows,
    adapt,
    lagrangian_hessian,
    meta_gradient,
)
from cml_robot.meta.knowledge import Knowledge
from cml_robot.optim.qp import BoxedQp
from cml_robot.optim.quadratic import Quadratic
from cml_robot.optim.sqp import Solution, minimise, unconstrained
from cml_robot.util.arrays import Array


@dataclass(frozen=True)
class Predictor:
    """How the outputs of one family of tasks are compared and followed.

    Attributes:
        width: The outputs are a sequence of points with this many coordinates.
        following: Maps a mean m (n,), and a spread or None if no past task has one, to the cost of leaving m.
    """

    width: int
    following: Callable[[Array, Array | None], Quadratic]

    def cost(self, knowledge: Knowledge, mean: Array, without: str | None = None) -> Quadratic:
        """Of leaving ``mean`` (n,). The task ``without`` has no say in it."""
        spread = knowledge.past_spreads(self.width).similar(mean, without)
        return self.following(mean, spread)


def without_constraints(problem: AdaptationProblem) -> AdaptationProblem:
    """The first stage's problem. It keeps the bounds."""
    return replace(problem, constraints=unconstrained, tolerances=None)


def predicted_gradient(
    knowledge: Knowledge,
    key: str,
    predictor: Predictor,
    problem: AdaptationProblem,
    validation: Quadratic,
    tolerance: float,
) -> tuple[float, MetaGradient] | None:
    """Lines 12 to 14 through both stages, for the past task ``key``. None if no feasible point was found.

    H counts as fixed: which tasks are the most similar changes only in jumps.
    """
    parameters = knowledge.without(key)
    completion = without_constraints(problem)
    adapted = adapt(parameters, completion, tolerance)
    x = mean = adapted.solution.x
    slope = validation.gradient(mean)
    if problem.constraints(mean).violation > 0:
        following = replace(problem, cost=predictor.cost(knowledge, mean, key))
        qp = BoxedQp(following.cost, problem.lower, problem.upper)
        solution = minimise(qp, problem.constraints, mean, problem.tolerances)
        if not solution.feasible:
            return None
        x = solution.x
        slope = _slope_in_mean(following, solution, validation.gradient(x))
    return validation(x), meta_gradient(parameters, completion, adapted, slope)


def _slope_in_mean(following: AdaptationProblem, solution: Solution, slope: Array) -> Array:
    """The gradient (n,) in m of a loss with gradient ``slope`` (n,) at the second stage's solution.

    It is Hv, where v solves the KKT system [∇²L Aᵀ; A 0] (v, ·) = (slope, 0) with the active rows A.
    """
    hessian = lagrangian_hessian(following, solution)
    scale = hessian.diagonal().mean()  # so that both blocks are of one size
    active = scale * active_rows(following, solution)
    system = np.block([[hessian, active.T], [active, np.zeros((len(active),) * 2)]])
    # Least squares, since neighbouring active rows may repeat each other.
    step = lstsq(system, np.r_[slope, np.zeros(len(active))], lapack_driver="gelsy")[0]
    return following.cost.times(step[: len(slope)])
