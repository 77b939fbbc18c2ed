"""Many quadratic programmes that share one cost and one set of bounds."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import daqp
import numpy as np
from numpy.lib.stride_tricks import as_strided
from scipy.linalg.blas import dtrsm
from scipy.linalg.lapack import dpbtrf, dtbtrs

from cml_robot.errors import SolverError
from cml_robot.optim.quadratic import Quadratic
from cml_robot.util import deadline
from cml_robot.util.arrays import Array

_FEASIBLE = 1e-10
_PRUNINGS = 30  # rounds after which rows are only added, which ends any cycle
_ACTIVE_AT_LOWER = 3  # daqp's flag for a warm start
_BATCH = 20  # violated rows taken on at a time; neighbouring rows are so alike that few end up active


@dataclass(frozen=True, eq=False)
class QpSolution:
    """A minimiser x (n,), with the multipliers of the rows (m,) and of the bounds (n,; negative at an upper one)."""

    x: Array
    multipliers: Array
    bound_multipliers: Array


class BoxedQp:
    """min cost(x) subject to lower ≤ x ≤ upper and rows given later. Equal bounds fix a variable.

    H = LLᵀ is factorised once. In y = Lᵀ(x - minimum) the cost is ½|y|², so each programme is a projection.
    """

    def __init__(self, cost: Quadratic, lower: Array, upper: Array) -> None:
        self.cost, self.lower, self.upper = cost, lower, upper
        self.free = lower < upper
        fixed = np.where(self.free, 0.0, lower)
        width, size = cost.band.shape
        band = np.array(cost.band, dtype=float, order="F")
        if not self.free.all():
            padded = np.concatenate([self.free, np.zeros(width, dtype=bool)])
            band *= self.free & padded[np.add.outer(np.arange(width), np.arange(size))]
            band[0, ~self.free] = 1.0
        self._factor, failed = dpbtrf(band, lower=1, overwrite_ab=1)
        if failed:
            raise SolverError("the cost is not positive definite in the free variables")
        # A full band is the dense triangle with its columns shifted, and a dense solve takes many rows at once.
        self._triangle = None
        if width == size:
            down, across = self._factor.strides
            self._triangle = as_strided(self._factor, strides=(down, across - down)).copy(order="F")
        self.minimum = fixed - self._unwhiten(self.whiten(cost.gradient(fixed)[None])[0])

    def whiten(self, rows: Array) -> Array:
        """Rows (m, n) in x as rows in y. The Gram matrix of the result is A H⁻¹ Aᵀ over the free variables."""
        if self._triangle is not None:
            free = np.asfortranarray(rows * self.free)
            return dtrsm(1.0, self._triangle, free, side=1, lower=1, trans_a=1, overwrite_b=1)
        return dtbtrs(self._factor, (rows * self.free).T, uplo="L", overwrite_b=1)[0].T

    def solve(
        self, rows: Any = None, least: Array | None = None, centre: Array | None = None, softness: float = 0.0
    ) -> QpSolution | None:
        """The point nearest ``centre`` in the cost's norm with rows @ x ≥ least, or None if there is none.

        Args:
            rows: (m, n), dense or CSR.
            least: (m,).
            centre: By default the cost's own minimum, which makes this the minimiser of the cost.
            softness: If above zero, rows may be missed by s at a cost of ½ (s / softness)².
        """
        size = len(self.free)
        centre = self.minimum if centre is None else centre
        if rows is None or least is None:
            rows, least = np.zeros((0, size)), np.zeros(0)
        count = len(least)

        def shortfall(x: Array) -> Array:
            return np.concatenate([least - rows @ x, self.lower - x, x - self.upper])

        needed = missing = shortfall(centre)
        x, taken, white, dual = centre, np.zeros(0, dtype=int), np.zeros((0, size)), np.zeros(0)
        rounds = 0
        while True:
            deadline.check()
            missing[taken] = 0.0
            new = np.flatnonzero(missing > _FEASIBLE)
            if not len(new):
                break
            if (
                len(taken) > _BATCH and rounds < _PRUNINGS
            ):  # an inactive row comes back if it is violated again
                taken, white, dual = taken[dual > 0], white[dual > 0], dual[dual > 0]
            rounds += 1
            new = np.sort(new[np.argsort(-missing[new], kind="stable")[: _BATCH + len(taken)]])
            own, bounds = rows[new[new < count]], new[new >= count] - count
            added = own if isinstance(own, np.ndarray) else own.toarray()
            if len(bounds):
                unit = np.zeros((len(bounds), size))
                unit[np.arange(len(bounds)), bounds % size] = np.where(bounds < size, 1.0, -1.0)
                added = np.concatenate([added, unit])
            taken, white = np.concatenate([taken, new]), np.concatenate([white, self.whiten(added)])
            matrix = np.hstack([white, np.diag(softness * (taken < count))]) if softness else white
            projection = _project(matrix, needed[taken], dual)
            if projection is None:
                return None
            x, dual = centre + self._unwhiten(projection[0][:size]), projection[1]
            missing = shortfall(x)
        multipliers = np.zeros(count + 2 * size)
        multipliers[taken] = dual
        at_bounds = multipliers[count : count + size] - multipliers[count + size :]
        return QpSolution(np.clip(x, self.lower, self.upper), multipliers[:count], at_bounds)

    def _unwhiten(self, y: Array) -> Array:
        return dtbtrs(self._factor, y, uplo="L", trans="T")[0]


def _project(matrix: Array, least: Array, earlier: Array) -> tuple[Array, Array] | None:
    """The shortest y with matrix @ y ≥ least, and its multipliers. ``earlier`` are those of the first rows alone."""
    norms = np.sqrt(np.einsum("ij,ij->i", matrix, matrix))
    if norms.min() < 1e-14:  # a violated row that no free variable moves
        return None
    rows = np.ascontiguousarray(matrix / norms[:, None])
    sense = np.zeros(len(least), dtype=np.intc)
    sense[np.flatnonzero(earlier > 0)] = _ACTIVE_AT_LOWER
    upper = np.full(len(least), 1e30)
    y, _, status, info = daqp.solve(None, None, rows, upper, least / norms, sense, primal_tol=1e-10)
    return (np.array(y), -np.array(info["lam"]) / norms) if status == 1 else None
