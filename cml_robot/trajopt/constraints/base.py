"""What every kind of path constraint provides."""

from __future__ import annotations

from abc import ABC, abstractmethod

import numpy as np
from scipy.sparse import csr_matrix

from cml_robot.motion import spline
from cml_robot.motion.trajectory import Trajectory
from cml_robot.optim.sqp import Linearisation, SolverTolerances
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
    def __call__(self, x: Array) -> Linearisation:
        """g and its Jacobian at x. Rows that are far from active may be left out."""

    @abstractmethod
    def verify(self, trajectory: Trajectory) -> None:
        """Raise ``PlanningError`` unless the timed path, whose knots lie at even phases, meets the constraint."""


def spline_rows(count: int, phases: Array, gradients: Array) -> csr_matrix:
    """The chain rule from joint positions to control points.

    Args:
        count: Control points, M.
        phases: At which each row applies, (K,).
        gradients: Of each row in the joint positions there, (K, D).

    Returns:
        The Jacobian in the control points, (K, M·D).
    """
    first, weights = spline.local_basis(count, phases)
    joints = gradients.shape[1]
    width = weights.shape[1] * joints
    values = (weights[:, :, None] * gradients[:, None, :]).ravel()
    columns = (first[:, None] * joints + np.arange(width)).ravel().astype(np.int32)
    row_starts = np.arange(len(phases) + 1, dtype=np.int32) * width
    return csr_matrix((values, columns, row_starts), shape=(len(phases), count * joints))
