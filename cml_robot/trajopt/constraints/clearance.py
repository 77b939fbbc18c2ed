"""Keeping the arm clear of obstacles and of itself, and inside its regions."""

from __future__ import annotations

from functools import partial

import numpy as np

from cml_robot.collision.checker import CollisionChecker, Contacts, by_kind
from cml_robot.motion import spline
from cml_robot.motion.trajectory import Trajectory
from cml_robot.optim.sqp import Linearisation
from cml_robot.robot.robot import Robot
from cml_robot.safety.certificate import certify_with
from cml_robot.trajopt.constraints.base import MARGIN, Constraint, spline_rows
from cml_robot.util.arrays import Array

_LOOK_AHEAD = by_kind(obstacles=0.02, self_collision=0.008, regions=0.02)  # m; what is farther gets no row
_SPACING = 0.015  # m that the fastest link moves between samples
_NUDGE = 1e-4  # rad, for central differences


def even_phases(robot: Robot, control: Array, spacing: float = _SPACING) -> Array:
    """Inner phases between which no link's origin moves much more than ``spacing`` m, and two to a knot span."""
    dense = np.linspace(0, 1, 4 * len(control))
    origins = robot.link_poses(spline.curve(control)(dense))[:, :, :3, 3]
    farthest_moves = np.linalg.norm(np.diff(origins, axis=0), axis=2).max(axis=1)
    samples_needed = np.maximum(farthest_moves / spacing, 0.4 * _SPACING / spacing)
    progress = np.r_[0, np.cumsum(samples_needed)]
    even_progress = np.linspace(0, progress[-1], int(progress[-1]) + 2)
    return np.interp(even_progress, progress, dense)[1:-1]


class Clearance(Constraint):
    """distance - required - margin ≥ 0 for whatever is near the arm at ``phases``, to which more may be added."""

    def __init__(self, checker: CollisionChecker, control: Array) -> None:
        """``control`` (M, D) gives the ends, and the path along which the phases are spread."""
        self.checker = checker
        self.count = len(control)
        self.phases = even_phases(checker.robot, control)
        distances_at_ends, _ = checker.nearest(control[[0, -1]], checker.required + 2 * MARGIN)
        self._end_slack = distances_at_ends - checker.required

    def __call__(self, x: Array) -> Linearisation:
        contacts = self.contacts(x)
        return Linearisation(
            values=contacts.distance - self.wanted(contacts),
            jacobian=spline_rows(self.count, self.phases[contacts.sample], contacts.gradient),
            curvature=partial(self._curvature, x, self.phases, contacts),
        )

    def verify(self, trajectory: Trajectory) -> None:
        certify_with(self.checker, trajectory)

    def positions(self, x: Array, phases: Array | None = None) -> Array:
        """Joint positions (N, D) at ``phases``, by default the constrained ones."""
        return spline.curve(x.reshape(self.count, -1))(self.phases if phases is None else phases)

    def contacts(self, x: Array) -> Contacts:
        """What is near the arm, apart from what no joint can change."""
        within = self.checker.required + MARGIN + _LOOK_AHEAD
        return self.checker.contacts(self.positions(x), within).movable()

    def wanted(self, contacts: Contacts) -> Array:
        """The distance (K,) to keep at each contact, m."""
        kinds = self.checker.kinds(contacts.check)
        return self.checker.required[kinds] + self.margins(self.phases)[contacts.sample, kinds]

    def margins(self, phases: Array) -> Array:
        """What to keep beyond the required distance at phases (N,), for each kind of check: (N, 3), m."""
        distance_from_ends = np.stack([phases, 1 - phases])[..., None] * (self.count - spline.DEGREE) / 2
        # An end cannot move, so the margin starts from the room that it has and grows away from it.
        room_at_ends = self._end_slack[:, None] / 2
        growth = MARGIN * distance_from_ends**3
        return np.minimum((room_at_ends + growth).min(axis=0), MARGIN)

    def tighten(self, x: Array) -> bool:
        """Add the phases between the constrained ones at which x is too close. Returns whether there were any."""
        dense = even_phases(self.checker.robot, x.reshape(self.count, -1), _SPACING / 3)
        required = self.checker.required
        distances, _ = self.checker.nearest(self.positions(x, dense), required + MARGIN)
        excess = (distances - required - self.margins(dense) / 4).min(axis=1)
        padded = np.r_[np.inf, excess, np.inf]
        is_dip = (excess < 0) & (excess <= padded[:-2]) & (excess <= padded[2:])
        self.phases = np.union1d(self.phases, dense[is_dip])
        return bool(is_dip.any())

    def _curvature(self, x: Array, phases: Array, contacts: Contacts, multipliers: Array) -> Array:
        """-Σ μ ∇²distance (n, n), by central differences of each active contact's gradient."""
        joints = contacts.gradient.shape[1]
        nudges = _NUDGE * np.vstack([np.eye(joints), -np.eye(joints)])
        total = np.zeros((len(x), len(x)))
        for row in np.flatnonzero(multipliers):
            phase = phases[contacts.sample[[row]]]
            within = np.full(3, contacts.distance[row] + 0.002)
            near = self.checker.contacts(self.positions(x, phase) + nudges, within)
            is_same_pair = (near.check == contacts.check[row]) & (near.other == contacts.other[row])
            gradients = near.gradient[is_same_pair]
            if len(gradients) != len(nudges):
                continue
            hessian = (gradients[:joints] - gradients[joints:]) / (2 * _NUDGE)
            symmetric = (hessian + hessian.T) / 2
            (first,), (weights,) = spline.local_basis(self.count, phase)
            block = slice(first * joints, (first + len(weights)) * joints)
            total[block, block] -= multipliers[row] * np.kron(np.outer(weights, weights), symmetric)
        return total
