"""What every kind of path constraint provides."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from cml_robot.motion import spline
from cml_robot.motion.trajectory import Trajectory
from cml_robot.optim.banded import BandedRows
from cml_robot.optim.sqp import Linearisation, SolverTolerances
from cml_robot.trajopt.row_kernels import chained_rows
from cml_robot.util.arrays import Array

MARGIN = 0.002  # m kept beyond what is required, for what happens between samples and in retiming
TOLERANCES = SolverTolerances(
    violation=MARGIN / 3, decrease=5e-3, leeway=0.004, longest_step=0.4, iterations=25, patience=6
)


class Constraint(ABC):
    """g(x) ≥ 0 on a spline's control points x (M·D,), flattened row by row.

    The solver accepts a violation of up to ``MARGIN``. So g is in metres, or scaled to match, and leaves that much
    room. The solver only proposes: ``verify`` decides.
    """

    @abstractmethod
    def rows(self, x: Array) -> BandedRows:
        """g and its gradients at x. Rows that are far from active may be left out."""

    def __call__(self, x: Array) -> Linearisation:
        """The same, for the solvers that know nothing of bands."""
        rows = self.rows(x)
        return Linearisation(rows.values, rows.jacobian(len(x)))

    @abstractmethod
    def verify(self, trajectory: Trajectory) -> None:
        """Raise ``PlanningError`` unless the timed path, whose knots lie at even phases, meets the constraint."""


def spline_rows(values: Array, count: int, phases: Array, gradients: Array) -> BandedRows:
    """The chain rule from joint positions to control points.

    Args:
        values: Of the rows, (K,).
        count: Control points, M.
        phases: At which each row applies, (K,).
        gradients: Of each row in the joint positions there, (K, D).
    """
    own_gradients = np.array(gradients, dtype=float, order="C")
    basis = spline.local_basis(count, phases)
    return BandedRows(*chained_rows(np.array(values), np.arange(len(phases)), own_gradients, *basis, 0.0))


def all_rows(constraints: Sequence[Constraint], x: Array) -> BandedRows:
    """The rows of several constraints at x."""
    return BandedRows.stacked([constraint.rows(x) for constraint in constraints])
