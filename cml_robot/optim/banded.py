"""Quadratic programmes in which the cost and every row couple only neighbouring variables."""

from __future__ import annotations

from collections.abc import Sequence
from enum import IntEnum
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_matrix

from cml_robot.errors import SolverError
from cml_robot.optim import banded_kernels
from cml_robot.optim.quadratic import Quadratic
from cml_robot.util.arrays import Array

# Stiffnesses, as multiples of the cost's mean diagonal entry.
_SOFTEST = 1e2
_STIFFEST = 1e8
_NEWTON_STEPS = 40


class BandedRows(NamedTuple):
    """Constraints g ≥ 0 at one point, each of which depends on w consecutive variables."""

    values: Array  # (m,), of g
    first: Array  # (m,), the first of those variables
    coefficients: Array  # (m, w), the gradient in them

    @classmethod
    def stacked(cls, parts: Sequence[BandedRows]) -> BandedRows:
        """All the rows of parts that are equally wide."""
        if len(parts) == 1:
            return parts[0]
        return cls(*map(np.concatenate, zip(*parts))) if parts else NO_ROWS

    def jacobian(self, size: int) -> csr_matrix:
        """(m, size)."""
        count, width = self.coefficients.shape
        columns = (self.first[:, None] + np.arange(width)).ravel().astype(np.int32)
        row_starts = np.arange(count + 1, dtype=np.int32) * width
        return csr_matrix((self.coefficients.ravel(), columns, row_starts), shape=(count, size))


NO_ROWS = BandedRows(np.zeros(0), np.zeros(0, dtype=np.int64), np.zeros((0, 1)))


class StepStatus(IntEnum):
    """``UNFINISHED`` says nothing of whether the rows can be met."""

    MET = banded_kernels.MET
    CONTRADICTORY = banded_kernels.CONTRADICTORY
    UNFINISHED = banded_kernels.UNFINISHED


class Step(NamedTuple):
    """A move within the bounds. Whatever its status, it lowers the penalised cost at that stiffness."""

    move: Array  # (n,)
    longest: float  # the size of its largest entry
    decrease: float  # (1 + damping) dᵀHd / 2, which is about what the cost has left to give
    stiffness: float
    status: StepStatus

    def share_within(self, longest: float) -> float:
        """How much of the move keeps every entry within ``longest``."""
        return 1.0 if self.longest <= longest else longest / self.longest


class Iterate(NamedTuple):
    """A point (n,), with its cost and the constraints there."""

    x: Array
    cost: float
    rows: BandedRows
    violation: float  # of the worst row
    squared_misses: float  # the sum over all rows

    def merit(self, stiffness: float) -> float:
        """The cost, with the constraints' penalty."""
        return self.cost + stiffness * self.squared_misses / 2


class BandedQp:
    """min cost(x) subject to lower ≤ x ≤ upper and rows given later. Equal bounds fix a variable.

    A row that is missed by s costs stiffness · s² / 2, so every programme has a solution.
    """

    def __init__(self, cost: Quadratic, lower: Array, upper: Array) -> None:
        self.cost = cost
        self.lower = lower
        self.upper = upper
        self.free = lower < upper
        self._band = np.ascontiguousarray(cost.band.T)
        self._programme = (self._band, cost.linear, self.free, np.array([lower, upper]))
        self._scale = float(cost.band[0].sum()) / len(lower)

    def clipped(self, x: Array | float) -> Array:
        """The nearest point (n,) within the bounds."""
        return np.minimum(np.maximum(x, self.lower), self.upper)

    @cached_property
    def minimum(self) -> Array:
        """Of the cost within the bounds, (n,)."""
        start = self.clipped(0.0)
        return start + self.step(start, NO_ROWS, tolerance=1e-6).move

    @cached_property
    def inverse_band(self) -> Array:
        """See ``banded_kernels.inverse_band``."""
        inverse = banded_kernels.inverse_band(self._band, self.free)
        if not len(inverse):
            raise SolverError("the cost is not positive definite in the free variables")
        return inverse

    def step(
        self,
        x: Array,
        rows: BandedRows,
        tolerance: float,
        damping: float = 0.0,
        stiffness: float = 0.0,
        precision: float = 0.0,
    ) -> Step:
        """The move d from x that minimises cost(x + d) + damping · dᵀHd / 2 under the rows, linearised at x.

        Args:
            tolerance: By how much a row may be missed.
            stiffness: The least to try, such as that of the last step.
            precision: The relative error that the move may have, squared and in the norm of H.
        """
        share = 1 / (1 + damping)  # dividing everything by 1 + damping leaves H as it is
        softest = share * max(stiffness, _SOFTEST * self._scale)
        stiffest = max(_STIFFEST * self._scale, softest)
        move, longest, curvature, reached, status = banded_kernels.penalised_step(
            *self._programme, x, share, *rows, softest, stiffest, tolerance, precision, _NEWTON_STEPS
        )
        if status == banded_kernels.BEYOND_BAND:
            raise SolverError("a row reaches beyond the cost's band")
        return Step(move, longest, curvature / share / 2, reached / share, StepStatus(status))

    def assess(self, x: Array, rows: BandedRows) -> Iterate:
        """The point x, at which the constraints are ``rows``."""
        cost, violation, squared_misses = banded_kernels.assess(self._band, self.cost.linear, x, rows.values)
        return Iterate(x, cost + self.cost.constant, rows, violation, squared_misses)
