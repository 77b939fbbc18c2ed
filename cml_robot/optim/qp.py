"""Many quadratic programmes that share one cost and one set of bounds."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided
from scipy.linalg.blas import dtrsm
from scipy.linalg.lapack import dpbtrf, dpbtrs, dtbtrs

from cml_robot.errors import SolverError
from cml_robot.optim import qp_kernels
from cml_robot.optim.quadratic import Quadratic
from cml_robot.optim.sparse_rows import SparseRows
from cml_robot.util import deadline
from cml_robot.util.arrays import Array

_ITERATIONS = 20  # for each variable and row; the method ends long before unless rounding makes it cycle


@dataclass(frozen=True, eq=False)
class QpSolution:
    """The answer to a programme that was not shown to be infeasible.

    Attributes:
        x: (n,), within the bounds.
        multipliers: Of the rows, (m,).
        bound_multipliers: (n,); negative at an upper bound.
        converged: Whether x is the minimiser. If not, the solver ran out of iterations or of precision: x is where
            it stopped and may miss some rows, and nothing is known about whether they can be met.
    """

    x: Array
    multipliers: Array
    bound_multipliers: Array
    converged: bool = True


class BoxedQp:
    """min cost(x) subject to lower ≤ x ≤ upper and rows given later. Equal bounds fix a variable.

    H = LLᵀ is factorised once. In y = Lᵀ(x - minimum) the cost is ½|y|², so each programme is a projection.
    """

    def __init__(self, cost: Quadratic, lower: Array, upper: Array) -> None:
        self.cost = cost
        self.lower = lower
        self.upper = upper
        self.free = lower < upper
        band = np.array(cost.band, dtype=float, order="F")
        pull = -cost.linear
        if np.count_nonzero(self.free) < len(self.free):
            # A fixed variable gets a row and a column of the identity, and pulls on the others.
            width, size = band.shape
            padded = np.concatenate([self.free, np.zeros(width, dtype=bool)])
            band *= self.free & padded[np.add.outer(np.arange(width), np.arange(size))]
            band[0, ~self.free] = 1.0
            fixed = np.where(self.free, 0.0, lower)
            pull = np.where(self.free, -cost.gradient(fixed), fixed)
        self._factor, failed = dpbtrf(band, lower=1, overwrite_ab=1)
        if failed:
            raise SolverError("the cost is not positive definite in the free variables")
        self._pivots = self.free / self._factor[0]
        self.minimum: Array = dpbtrs(self._factor, pull, lower=1)[0]

    def whiten(self, rows: Array) -> Array:
        """Rows (m, n) in x as rows in y. The Gram matrix of the result is A H⁻¹ Aᵀ over the free variables."""
        if self._triangle is not None:
            free = np.asfortranarray(rows * self.free)
            return dtrsm(1.0, self._triangle, free, side=1, lower=1, trans_a=1, overwrite_b=1)
        return dtbtrs(self._factor, (rows * self.free).T, uplo="L", overwrite_b=1)[0].T

    def solve(
        self,
        rows: Any = None,
        least: Array | None = None,
        centre: Array | None = None,
        softness: float = 0.0,
        iterations: int | None = None,
    ) -> QpSolution | None:
        """The point nearest ``centre`` in the cost's norm with rows @ x ≥ least.

        Args:
            rows: (m, n), dense, CSR or ``SparseRows``.
            least: (m,).
            centre: By default the cost's own minimum, which makes this the minimiser of the cost.
            softness: If above zero, rows may be missed by s at a cost of ½ (s / softness)².
            iterations: The most changes to the active set.

        Returns:
            None only if the constraints contradict each other. See ``converged`` before using a solution.
        """
        size = len(self.free)
        centre = self.minimum if centre is None else centre
        if rows is None or least is None:
            if ((self.lower <= centre) & (centre <= self.upper)).all():
                return QpSolution(centre.copy(), np.zeros(0), np.zeros(size))
            rows = np.zeros((0, size))
            least = np.zeros(0)
        count = len(least)
        if rows.shape != (count, size) or len(centre) != size:
            raise ValueError(f"rows must be ({count}, {size}) and the centre ({size},)")

        rows = SparseRows.of(rows)
        all_least = np.concatenate([least, self.lower, -self.upper], dtype=float)
        status = qp_kernels.FULL
        capacity = size + 1  # only soft rows can be active in greater numbers than there are variables
        while status == qp_kernels.FULL:
            x = np.array(centre, dtype=float)
            multipliers = np.zeros(len(all_least))
            status = qp_kernels.project(
                self._factor.T,
                self._pivots,
                (rows.starts, rows.columns, rows.entries),
                all_least,
                float(softness) ** 2,
                _ITERATIONS * (size + count) if iterations is None else iterations,
                deadline.flag(),
                x,
                multipliers,
                np.empty(len(all_least) + capacity, dtype=np.int64),
                np.empty((2 * capacity + 5, capacity)),
            )
            deadline.check()
            capacity *= 2
        if status == qp_kernels.INFEASIBLE:
            return None
        x = np.minimum(np.maximum(x, self.lower), self.upper)
        at_bounds = multipliers[count : count + size] - multipliers[count + size :]
        return QpSolution(x, multipliers[:count], at_bounds, status == qp_kernels.SOLVED)

    @staticmethod
    def warm_up() -> None:
        """Load the kernel, or compile it the very first time, so that no solve under a deadline has to."""
        cost = Quadratic(np.ones((1, 2)), np.zeros(2))
        BoxedQp(cost, np.zeros(2), np.ones(2)).solve(np.ones((1, 2)), np.ones(1))

    @cached_property
    def _triangle(self) -> Array | None:
        """L (n, n) if the band is full, since a dense solve takes many rows at once."""
        width, size = self._factor.shape
        if width < size:
            return None
        # A full band is the dense triangle with its columns shifted.
        down, across = self._factor.strides
        return as_strided(self._factor, strides=(down, across - down)).copy(order="F")
