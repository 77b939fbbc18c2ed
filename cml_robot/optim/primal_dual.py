"""A first-order solver for min f₀(x) + (λ/2)|x - centre|² subject to fᵢ(x) ≤ 0, and the derivative of its result.

It needs only gradients and Hessian-vector products, so x may be all the weights of a network.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from cml_robot.optim.implicit import Operator, conjugate_gradients
from cml_robot.util.arrays import Array


class Expansion(Protocol):
    """The functions f₀…fₘ at one x (n,)."""

    values: Array  # (m + 1,)

    def gradient(self, weights: Array) -> Array:
        """∇ Σ weightsᵢ fᵢ, (n,)."""

    def hessian(self, weights: Array) -> Operator:
        """v ↦ ∇²(Σ weightsᵢ fᵢ) v."""


Functions = Callable[[Array], Expansion]


@dataclass(frozen=True)
class Steps:
    """How many steps at most, their sizes for x and for the multipliers, and the change in both that ends them."""

    count: int
    rate: float
    dual_rate: float
    tolerance: float = 0.0


@dataclass(frozen=True, eq=False)
class Saddle:
    """The last x (n,) and multipliers (m,). They meet the constraints only as far as the steps have ``converged``."""

    x: Array
    multipliers: Array
    converged: bool


def primal_dual(functions: Functions, centre: Array, regularisation: float, steps: Steps) -> Saddle:
    """From ``centre``, with rates η and ρ:

        μ ← max(0, μ + ρ f(x))
        x ← (x - η (∇f₀ + Σ max(0, μᵢ + ρ fᵢ) ∇fᵢ) + ηλ centre) / (1 + ηλ)

    The second ρ makes the Lagrangian an augmented one, which damps the circling of plain descent and ascent. The
    step is implicit in the penalty, so no λ makes it unstable.
    """
    x, multipliers, pull = centre, np.zeros(1), steps.rate * regularisation
    for _ in range(steps.count):
        here = functions(x)
        rise = steps.dual_rate * here.values[1:]
        raised = np.maximum(multipliers + rise, 0.0)
        gradient = here.gradient(np.r_[1.0, np.maximum(raised + rise, 0.0)])
        moved = (x - steps.rate * gradient + pull * centre) / (1 + pull)
        change = max(np.abs(moved - x).max(), np.abs(raised - multipliers).max(initial=0.0))
        x, multipliers = moved, raised
        if change <= steps.tolerance:
            return Saddle(x, multipliers, True)
    return Saddle(x, multipliers, False)


def sensitivity(
    functions: Functions,
    saddle: Saddle,
    regularisation: float,
    slope: Array,
    iterations: int,
    damping: float = 0.0,
) -> Array:
    """The v (n,) of ``conjugate_gradients`` for an outer loss with gradient ``slope`` (n,) at the saddle.

    Constraints with a positive multiplier are held active. ``damping`` is added to the Hessian's diagonal, for a
    point that is no strict minimum.
    """
    here, active = functions(saddle.x), np.flatnonzero(saddle.multipliers > 0)
    units = np.eye(len(here.values))[1 + active]
    normals = np.array([here.gradient(unit) for unit in units]).reshape(len(active), len(slope))
    inverse, diagonal = np.linalg.pinv(normals), regularisation + damping
    curvature = here.hessian(np.r_[1.0, saddle.multipliers])

    def along(v: Array) -> Array:
        return v - inverse @ (normals @ v)

    return conjugate_gradients(
        lambda v: along(curvature(v) + diagonal * v),
        along(slope),
        lambda v: along(v) / diagonal,
        iterations=iterations,
    )
