"""The arm's clearance, as constraints on a spline's control points."""

from __future__ import annotations

from functools import partial

import numpy as np
from scipy.sparse import csr_matrix

from cml_robot.collision.checker import CollisionChecker, Contacts
from cml_robot.motion import spline
from cml_robot.optim.sqp import Linearisation, Tolerances
from cml_robot.util.arrays import Array

MARGIN = 0.002  # m kept beyond the required distance, for what happens between samples and in retiming
TOLERANCES = Tolerances(
    violation=MARGIN / 3, decrease=5e-3, leeway=0.004, longest_step=0.4, iterations=25, patience=6
)
_LOOK_AHEAD = np.array([0.02, 0.008, 0.02])  # m, for each kind of check; what is farther gets no row
_SPACING = 0.015  # m that the fastest link moves between samples


def spline_rows(count: int, phases: Array, gradients: Array) -> csr_matrix:
    """Jacobian (K, M·D) in the control points, from gradients (K, D) in q at ``phases`` (K,)."""
    first, weights = spline.local_basis(count, phases)
    joints = gradients.shape[1]
    width = weights.shape[1] * joints
    data = (weights[:, :, None] * gradients[:, None, :]).ravel()
    columns = (first[:, None] * joints + np.arange(width)).ravel().astype(np.int32)
    starts = np.arange(len(phases) + 1, dtype=np.int32) * width
    return csr_matrix((data, columns, starts), shape=(len(phases), count * joints))


def even_phases(checker: CollisionChecker, control: Array, spacing: float = _SPACING) -> Array:
    """Inner phases between which no link's origin moves much more than ``spacing`` m, and two to a knot span."""
    dense = np.linspace(0, 1, 4 * len(control))
    origins = checker.robot.link_poses(spline.curve(control)(dense))[:, :, :3, 3]
    moved = np.linalg.norm(np.diff(origins, axis=0), axis=2).max(axis=1)
    progress = np.r_[0, np.cumsum(np.maximum(moved / spacing, 0.4 * _SPACING / spacing))]
    return np.interp(np.linspace(0, progress[-1], int(progress[-1]) + 2), progress, dense)[1:-1]


class Clearance:
    """distance - required - margin ≥ 0 for whatever is near the arm at ``phases``, to which more may be added."""

    def __init__(self, checker: CollisionChecker, control: Array) -> None:
        """``control`` (M, D) gives the ends, and the path along which the phases are spread."""
        self.checker, self.count = checker, len(control)
        self.phases = even_phases(checker, control)
        self._end_slack = (
            checker.nearest(control[[0, -1]], checker.required + 2 * MARGIN)[0] - checker.required
        )

    def __call__(self, x: Array) -> Linearisation:
        phases, contacts = self.phases, self.contacts(x)
        return Linearisation(
            contacts.distance - self.wanted(contacts),
            spline_rows(self.count, phases[contacts.sample], contacts.gradient),
            partial(self._curvature, x, phases, contacts),
        )

    def positions(self, x: Array, phases: Array | None = None) -> Array:
        """Joint positions (N, D) at ``phases``, by default the constrained ones."""
        return spline.curve(x.reshape(self.count, -1))(self.phases if phases is None else phases)

    def contacts(self, x: Array) -> Contacts:
        """What is near the arm, apart from what no joint can change."""
        found = self.checker.contacts(self.positions(x), self.checker.required + MARGIN + _LOOK_AHEAD)
        return found.select(np.abs(found.gradient).max(axis=1) > 1e-6)

    def wanted(self, contacts: Contacts) -> Array:
        """The distance (K,) to keep at each contact, m."""
        kinds = self.checker.model.checks[contacts.check, 0]
        return self.checker.required[kinds] + self.margins(self.phases)[contacts.sample, kinds]

    def margins(self, phases: Array) -> Array:
        """(N, 3), m. An end cannot move, so near one that is already tight the margin shrinks to fit."""
        from_ends = np.stack([phases, 1 - phases])[..., None] * (self.count - spline.DEGREE) / 2
        return np.minimum((self._end_slack[:, None] / 2 + MARGIN * from_ends**3).min(axis=0), MARGIN)

    def tighten(self, x: Array) -> bool:
        """Add the phases between the constrained ones at which x is too close. Returns whether there were any."""
        dense = even_phases(self.checker, x.reshape(self.count, -1), _SPACING / 3)
        required = self.checker.required
        slack = self.checker.nearest(self.positions(x, dense), required + MARGIN)[0] - required
        excess = np.r_[np.inf, (slack - self.margins(dense) / 4).min(axis=1), np.inf]
        dips = (excess[1:-1] < 0) & (excess[1:-1] <= excess[:-2]) & (excess[1:-1] <= excess[2:])
        self.phases = np.union1d(self.phases, dense[dips])
        return bool(dips.any())

    def _curvature(self, x: Array, phases: Array, contacts: Contacts, multipliers: Array) -> Array:
        """-Σ μ ∇²distance (n, n), by central differences of each active contact's gradient."""
        step, joints = 1e-4, contacts.gradient.shape[1]
        nudges = step * np.vstack([np.eye(joints), -np.eye(joints)])
        total = np.zeros((len(x), len(x)))
        for row in np.flatnonzero(multipliers):
            phase = phases[contacts.sample[[row]]]
            near = self.checker.contacts(
                self.positions(x, phase) + nudges, np.full(3, contacts.distance[row] + 0.002)
            )
            gradients = near.gradient[
                (near.check == contacts.check[row]) & (near.other == contacts.other[row])
            ]
            if len(gradients) == len(nudges):
                hessian = (gradients[:joints] - gradients[joints:]) / (2 * step)
                (first,), (weights,) = spline.local_basis(self.count, phase)
                block = slice(first * joints, (first + len(weights)) * joints)
                total[block, block] -= multipliers[row] * np.kron(
                    np.outer(weights, weights), (hessian + hessian.T) / 2
                )
        return total
