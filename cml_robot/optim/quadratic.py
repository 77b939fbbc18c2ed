"""Quadratic costs with banded Hessians, so that work grows linearly with the length of a motion."""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy.linalg.blas import dsbmv

from cml_robot.util.arrays import Array


@dataclass(frozen=True, eq=False)
class Quadratic:
    """½ xᵀHx + linearᵀx + constant, for x (n,).

    Attributes:
        band: (b, n), the lower triangle of the symmetric H: band[i, j] = H[i + j, j].
    """

    band: Array
    linear: Array
    constant: float = 0.0

    @classmethod
    def dense(cls, hessian: Array, linear: Array, constant: float = 0.0) -> Quadratic:
        """From a full symmetric H (n, n)."""
        rows, columns = lower_triangle(len(hessian))
        band = np.zeros(hessian.shape, order="F")
        band[rows - columns, columns] = hessian[rows, columns]
        return cls(band, linear, constant)

    @classmethod
    def around(cls, centre: Array, hessian: Array) -> Quadratic:
        """½ (x - centre)ᵀ H (x - centre)."""
        pull = hessian @ centre
        return cls.dense(hessian, -pull, float(centre @ pull) / 2)

    @classmethod
    def zero(cls, size: int) -> Quadratic:
        """No cost at all."""
        return cls(np.zeros((1, size)), np.zeros(size))

    def __call__(self, x: Array) -> float:
        return float(x @ (self.times(x) / 2 + self.linear)) + self.constant

    def __add__(self, other: Quadratic) -> Quadratic:
        wide, narrow = (self, other) if len(self.band) >= len(other.band) else (other, self)
        band = wide.band.copy(order="F")
        band[: len(narrow.band)] += narrow.band
        return Quadratic(band, self.linear + other.linear, self.constant + other.constant)

    def times(self, x: Array) -> Array:
        """H x."""
        return dsbmv(len(self.band) - 1, 1.0, self.band, x, lower=1)

    def gradient(self, x: Array) -> Array:
        """H x + linear."""
        return self.times(x) + self.linear

    def hessian(self) -> Array:
        """H, (n, n)."""
        size = len(self.linear)
        rows, columns = lower_triangle(size, len(self.band))
        hessian = np.zeros((size, size))
        hessian[rows, columns] = hessian[columns, rows] = self.band[rows - columns, columns]
        return hessian


@lru_cache(maxsize=16)
def lower_triangle(size: int, width: int | None = None) -> tuple[Array, Array]:
    """Rows and columns of a matrix's lower triangle, or of its first ``width`` diagonals."""
    rows, columns = np.tril_indices(size)
    near = rows - columns < (width or size)
    return rows[near], columns[near]
