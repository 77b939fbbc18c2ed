"""The within-task algorithm Alg(λ, φ, D), and equation 6: the gradient of a validation loss through it.

A model maps P weights to n outputs c(w). With a learned factor U and a small jitter ε, adaptation solves

    min cost(x) + (λ/2)|w - φ|² + ½|z|² + |e|²/(2ε)   with x = c(w) + offset + Uz + e,   subject to g(x) ≥ 0.

With c linearised, this is a Gaussian prior on x with covariance JJᵀ/λ + UUᵀ + εI, so each Gauss-Newton step
has n unknowns, however many weights there are.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np
from scipy.linalg import lu_factor, lu_solve
from scipy.linalg.lapack import dpotrf, dpotri

from cml_robot.errors import SolverError
from cml_robot.optim.implicit import conjugate_gradients
from cml_robot.optim.qp import BoxedQp
from cml_robot.optim.quadratic import Quadratic
from cml_robot.optim.sqp import Constraints, Solution, SolverTolerances, minimise, unconstrained
from cml_robot.util.arrays import Array


class Tangent(Protocol):
    """A model at given weights, with Jacobian J (n, P)."""

    value: Array  # c(w), (n,)

    def kernel(self) -> Array:
        """JJᵀ, (n, n)."""

    def jvp(self, direction: Array) -> Array:
        """J direction, (n,)."""

    def vjp(self, cotangent: Array) -> Array:
        """Jᵀ cotangent, (P,)."""

    def curvature(self, cotangent: Array) -> Callable[[Array], Array]:
        """v ↦ ∇²(cotangent · c) v."""


Model = Callable[[Array], Tangent]


@dataclass(frozen=True, eq=False)
class AdaptationProblem:
    """A task's training cost, bounds (n,) and constraints, all in the model's outputs x."""

    cost: Quadratic
    lower: Array
    upper: Array
    constraints: Constraints = unconstrained
    tolerances: SolverTolerances | None = None


@dataclass(frozen=True, eq=False)
class MetaParameters:
    """What adaptation starts from."""

    model: Model
    weights: Array  # φ, (P,)
    regularisation: float  # λ
    factor: Array  # U, (n, r)
    jitter: float  # ε
    offset: Array | float = 0.0

    @cached_property
    def centre(self) -> Linearised:
        """The first Gauss-Newton step's prior, which every task shares."""
        return Linearised(self, self.weights, self.model(self.weights))


class Linearised:
    """The Gaussian prior on x when the model is linearised at ``weights``."""

    def __init__(self, parameters: MetaParameters, weights: Array, tangent: Tangent) -> None:
        self.weights, self.tangent = weights, tangent
        self.mean = tangent.value + parameters.offset + tangent.jvp(parameters.weights - weights)
        self.network_covariance = tangent.kernel() / parameters.regularisation
        self.covariance = self.network_covariance + parameters.factor @ parameters.factor.T
        self.covariance.flat[:: len(self.mean) + 1] += parameters.jitter
        factor, failed = dpotrf(self.covariance, lower=1)
        if failed:
            raise SolverError("the prior's covariance is not positive definite")
        lower = dpotri(factor, lower=1)[0]
        self.precision = lower + np.tril(lower, -1).T
        self.penalty = Quadratic.around(self.mean, self.precision)


@dataclass(frozen=True, eq=False)
class Adapted:
    """The result of adaptation. ``solution.x`` meets the constraints even if the weights have not settled."""

    solution: Solution
    prior: Linearised  # of the last step
    weights: Array  # w, (P,)
    settled: bool


@dataclass(frozen=True, eq=False)
class MetaGradient:
    """Derivatives of a validation loss in φ (P,), in λ, and in the logarithm of a gain on UUᵀ."""

    weights: Array
    regularisation: float
    log_gain: float


def adapt(
    parameters: MetaParameters,
    problem: AdaptationProblem,
    tolerance: float = 1e-3,
    steps: int = 8,
    start: Array | None = None,
) -> Adapted:
    """Gauss-Newton steps from φ, until linearising the model misstates no output by more than ``tolerance``.

    ``start`` (n,) chooses among local minima, such as the sides of an obstacle.
    """
    prior, x, length, previous = parameters.centre, start, 1.0, np.inf
    for step in range(steps):
        qp = BoxedQp(problem.cost + prior.penalty, problem.lower, problem.upper)
        solution = minimise(qp, problem.constraints, x, problem.tolerances)
        x = solution.x
        force = prior.precision @ (x - prior.mean)
        weights = parameters.weights + prior.tangent.vjp(force / parameters.regularisation)
        tangent = parameters.model(weights)
        # The weights moved by Jᵀ force / λ from φ, so the linearised model moved by JJᵀ force / λ from its mean.
        linearised = prior.mean + prior.network_covariance @ force
        settled = bool(np.abs(tangent.value + parameters.offset - linearised).max() <= tolerance)
        if settled or step == steps - 1:
            break
        move = weights - prior.weights
        size = float(np.linalg.norm(move))
        length, previous = length / 2 if size > 0.9 * previous else length, size
        if length < 1:
            weights = prior.weights + length * move
            tangent = parameters.model(weights)
        prior = Linearised(parameters, weights, tangent)
    return Adapted(solution, prior, weights, settled)


def meta_gradient(
    parameters: MetaParameters,
    problem: AdaptationProblem,
    adapted: Adapted,
    slope: Array,
    tolerance: float = 1e-3,
) -> MetaGradient:
    """Equation 6, for a validation loss with gradient ``slope`` (n,) at the solution.

    The unknowns are θ = (w, z, e), with x's Jacobian G = [J U I] and penalty D = diag(λ, 1, 1/ε). Inactive
    constraints drop out of the KKT system. Its Hessian is D + Gᵀ(H - Σμ∇²g)G plus the model's own curvature;
    without that last term it is solved in n unknowns, which preconditions the whole.
    """
    prior, solution, factor = adapted.prior, adapted.solution, parameters.factor
    tangent, size, count = prior.tangent, len(slope), len(adapted.weights)
    force = prior.precision @ (solution.x - prior.mean)  # minus the Lagrangian's gradient in x
    hessian = lagrangian_hessian(problem, solution)
    active = active_rows(problem, solution)
    system = np.block(
        [
            [np.eye(size) + prior.covariance @ hessian, prior.covariance @ active.T],
            [active, np.zeros((len(active),) * 2)],
        ]
    )
    factorised = lu_factor(system, check_finite=False)
    penalty = np.repeat(
        [parameters.regularisation, 1.0, 1 / parameters.jitter], [count, factor.shape[1], size]
    )
    bend = tangent.curvature(-force)

    def forward(v: Array) -> Array:
        return tangent.jvp(v[:count]) + factor @ v[count:-size] + v[-size:]

    def backward(y: Array) -> Array:
        return np.concatenate([tangent.vjp(y), y @ factor, y])

    def solve(residual: Array) -> Array:
        right = np.concatenate([forward(residual / penalty), np.zeros(len(active))])
        return lu_solve(factorised, right, check_finite=False)

    def unopposed(residual: Array) -> Array:
        # What the active constraints bear never shrinks, and its rounding would swamp a small residual.
        return residual - backward(solve(residual)[size:] @ active) if len(active) else residual

    def hvp(v: Array) -> Array:
        product = penalty * v + backward(hessian @ forward(v))
        product[:count] += bend(v[:count])
        return unopposed(product)

    def precondition(residual: Array) -> Array:
        step = solve(residual)
        return (residual - backward(hessian @ step[:size] + step[size:] @ active)) / penalty

    v = conjugate_gradients(hvp, unopposed(backward(slope)), precondition, tolerance)
    return MetaGradient(
        weights=parameters.regularisation * v[:count],
        regularisation=-float(v[:count] @ (adapted.weights - parameters.weights)),
        log_gain=float(v[count:-size] @ (force @ factor)),
    )


def lagrangian_hessian(problem: AdaptationProblem, solution: Solution) -> Array:
    """H - Σμ∇²g at the solution, (n, n)."""
    hessian = problem.cost.hessian()
    if solution.constraints.curvature and solution.multipliers.any():
        hessian += solution.constraints.curvature(solution.multipliers)
    return hessian


def active_rows(problem: AdaptationProblem, solution: Solution) -> Array:
    """The Jacobian (m, n) of the constraints and bounds that hold the solution."""
    rows = solution.constraints.jacobian[np.flatnonzero(solution.multipliers > 0)]
    held = (problem.lower == problem.upper) | (solution.bound_multipliers != 0)
    return np.vstack([rows if isinstance(rows, np.ndarray) else rows.toarray(), np.eye(len(held))[held]])
