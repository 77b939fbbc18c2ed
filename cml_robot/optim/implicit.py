"""Differentiating through a constrained minimum, whatever solver found it."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from cml_robot.util.arrays import Array

Operator = Callable[[Array], Array]


def conjugate_gradients(
    hessian: Operator, right: Array, precondition: Operator, tolerance: float = 1e-8, iterations: int = 50
) -> Array:
    """Solve the KKT system [∇²L Aᵀ; A 0] [v; ν] = [right; 0] for v, by projected conjugate gradients.

    With ``right`` the gradient of an outer loss at the minimum θ*, the loss's derivative in any parameter p of the
    inner problem is -vᵀ ∂(∇L)/∂p.

    Args:
        hessian: v ↦ ∇²L v, for the Lagrangian L. Positive definite where A v = 0 at a strict minimum.
        precondition: Solves the same system with an approximation of ∇²L, so its results satisfy A v = 0.
        tolerance: On the residual, relative, in the preconditioner's norm.
    """
    solution, residual = np.zeros_like(right), right
    direction = precondition(residual)
    size = first = float(residual @ direction)
    for iteration in range(iterations):
        if size <= tolerance**2 * first or size <= 0:
            break
        bent = hessian(direction)
        curvature = float(direction @ bent)
        if curvature <= 0:  # not a strict minimum; what has been found so far is still a descent direction
            return solution if iteration else direction
        solution, residual = solution + size / curvature * direction, residual - size / curvature * bent
        corrected = precondition(residual)
        size, previous = float(residual @ corrected), size
        direction = corrected + size / previous * direction
    return solution
