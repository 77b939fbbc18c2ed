"""A light sparse matrix. SciPy's checks its arrays on every construction, which takes longer than a small QP."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import csr_matrix

from cml_robot.optim.qp_kernels import multiply
from cml_robot.util.arrays import Array


@dataclass(frozen=True, eq=False)
class SparseRows:
    """A matrix (m, n) in CSR form, with the types that the kernels are compiled for. Nothing is checked.

    Attributes:
        starts: (m + 1,), uint32; row i has the entries from starts[i] up to starts[i + 1].
        columns: Of each entry, uint32.
        entries: Their values, float64.
        size: n.
    """

    starts: Array
    columns: Array
    entries: Array
    size: int

    @classmethod
    def of(cls, rows: Any) -> SparseRows:
        """From an array, a SciPy CSR matrix, or one of these."""
        if isinstance(rows, SparseRows):
            return rows
        count, size = rows.shape
        if isinstance(rows, np.ndarray):
            row_indices, columns = np.nonzero(rows)
            starts = np.searchsorted(row_indices, np.arange(count + 1))
            entries = rows[row_indices, columns]
        else:
            starts = rows.indptr
            columns = rows.indices
            entries = rows.data
        return cls(starts.astype(np.uint32), columns.astype(np.uint32), entries.astype(float), size)

    @property
    def shape(self) -> tuple[int, int]:
        """(m, n)."""
        return len(self.starts) - 1, self.size

    def __matmul__(self, x: Array) -> Array:
        """The product (m,) with x (n,)."""
        if x.shape != (self.size,):
            raise ValueError(f"the vector must be ({self.size},)")
        product = np.empty(len(self.starts) - 1)
        multiply((self.starts, self.columns, self.entries), np.array(x, dtype=float), product)
        return product

    def __getitem__(self, rows: Array) -> csr_matrix:
        """Some rows, by their indices (k,)."""
        return self.tocsr()[rows]

    def tocsr(self) -> csr_matrix:
        """As SciPy's matrix."""
        used = slice(self.starts[-1])
        return csr_matrix((self.entries[used], self.columns[used], self.starts), self.shape)
