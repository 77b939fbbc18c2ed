"""Keeping the arm clear of obstacles and of itself, and inside its regions."""

from __future__ import annotations

import copy
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from cml_robot.collision.checker import CollisionChecker, by_kind
from cml_robot.collision.contacts import IMMOVABLE, Contacts
from cml_robot.motion import spline
from cml_robot.motion.spline_kernels import combine
from cml_robot.motion.trajectory import Trajectory
from cml_robot.optim.banded import BandedRows
from cml_robot.optim.sqp import Linearisation
from cml_robot.robot.robot import Robot
from cml_robot.safety.certificate import certify_with
from cml_robot.trajopt.constraints.base import MARGIN, Constraint
from cml_robot.trajopt.row_kernels import (
    chained_rows,
    edge_phases,
    growing_margins,
    spaced_phases,
    swept_room,
)
from cml_robot.util.arrays import Array

_LOOK_AHEAD = by_kind(obstacles=0.015, self_collision=0.006, regions=0.02)  # m; what is farther gets no row
_SPACING = 0.015  # m that the fastest link moves between samples
_MOST_CONTACTS = 128  # of one hull at one sample
_MOST_IN_CLOUDS = 8  # whose neighbouring cells all say much the same
_NUDGE = 1e-4  # rad, for central differences
_SWEEP = 0.4  # share of the way to the next sample that a swept row covers


def spread_phases(robot: Robot, control: Array, spacing: float = _SPACING) -> Array:
    """Inner phases between which no link's origin moves much more than ``spacing`` m; more on a short path."""
    poses = robot.link_poses(spline.evaluate(control, spline.even_phases(2 * len(control))))
    return spaced_phases(poses, spacing, 0.8 * _SPACING)


class Sampled(NamedTuple):
    """A path at the constrained phases: joint positions (N, D), what is near, and a row for each contact."""

    positions: Array
    contacts: Contacts
    rows: BandedRows


class Clearance(Constraint):
    """distance - required - margin ≥ 0 for whatever is near the arm at ``phases``, to which more may be added."""

    def __init__(
        self, checker: CollisionChecker, control: Array, spacing: float = _SPACING, is_swept: bool = False
    ) -> None:
        """
        Args:
            control: (M, D); gives the ends, and the path along which the phases are spread ``spacing`` m apart.
            is_swept: Each contact also keeps its gap, to first order, part of the way to the neighbouring samples.
                Then no corner slips between samples, but the rows' gradients are only approximate.
        """
        self.checker = checker
        self.count = len(control)
        distances_at_ends, _ = checker.nearest(control[:: self.count - 1], checker.required + 2 * MARGIN)
        self._end_slack = distances_at_ends - checker.required
        self._within = checker.required + MARGIN + _LOOK_AHEAD
        self._most = _MOST_IN_CLOUDS if checker.scene.clouds else _MOST_CONTACTS
        self._is_swept = is_swept
        self._latest: tuple[bytes, Sampled] | None = None
        self._sample_at(spread_phases(checker.robot, control, spacing))

    def along(self, x: Array, spacing: float, is_swept: bool = False) -> Clearance:
        """The same for another path x between the same ends."""
        other = copy.copy(self)
        other._is_swept = is_swept
        other._sample_at(spread_phases(self.checker.robot, x.reshape(self.count, -1), spacing))
        return other

    def rows(self, x: Array) -> BandedRows:
        return self.sampled(x).rows

    def __call__(self, x: Array) -> Linearisation:
        curvature = partial(self._curvature, x, self.phases, self.sampled(x).contacts)
        return replace(super().__call__(x), curvature=curvature)

    def verify(self, trajectory: Trajectory) -> None:
        certify_with(self.checker, trajectory)

    def positions(self, x: Array, phases: Array | None = None) -> Array:
        """Joint positions (N, D) at ``phases``, by default the constrained ones."""
        return spline.evaluate(x.reshape(self.count, -1), self.phases if phases is None else phases)

    def sampled(self, x: Array) -> Sampled:
        """The path x at ``phases``. What no joint can change gets a row that is always met."""
        key = x.tobytes()
        if self._latest is None or self._latest[0] != key:
            self._latest = (key, self._sample(x.reshape(self.count, -1)))
        return self._latest[1]

    def chained(self, values: Array, samples: Array, gradients: Array) -> BandedRows:
        """Rows from values (K,) at ``phases[samples]``, and their gradients (K, D) in the joint positions."""
        return BandedRows(*chained_rows(values, samples, gradients, *self.basis, IMMOVABLE))

    def margins(self, phases: Array) -> Array:
        """What to keep beyond the required distance at phases (N,), for each kind of check: (N, 3), m."""
        return growing_margins(phases, self._end_slack, self.count - spline.DEGREE, MARGIN)

    def tighten(self, x: Array) -> bool:
        """Add the phases between the constrained ones at which x is too close. Returns whether there were any."""
        dense = spread_phases(self.checker.robot, x.reshape(self.count, -1), _SPACING / 3)
        required = self.checker.required
        distances, _ = self.checker.nearest(self.positions(x, dense), required + MARGIN)
        excess = (distances - required - self.margins(dense) / 4).min(axis=1)
        padded = np.r_[np.inf, excess, np.inf]
        is_dip = (excess < 0) & (excess <= padded[:-2]) & (excess <= padded[2:])
        self._sample_at(np.union1d(self.phases, dense[is_dip]))
        return bool(is_dip.any())

    def _sample_at(self, phases: Array) -> None:
        self.phases = phases
        self.basis = spline.local_basis(self.count, phases)
        self._wanted = self.checker.required + self.margins(phases)
        self._latest = None
        if self._is_swept:
            self._edge_basis = spline.local_basis(self.count, edge_phases(phases, _SWEEP))

    def _sample(self, control: Array) -> Sampled:
        positions = combine(*self.basis, control)
        contacts = self.checker.contacts(positions, self._within, most=self._most)
        room = contacts.distance - self._wanted[contacts.sample, contacts.kind]
        if not self._is_swept:
            return Sampled(positions, contacts, self.chained(room, contacts.sample, contacts.gradient))
        at_edges = combine(*self._edge_basis, control)
        room, edges = swept_room(room, contacts.sample, contacts.gradient, positions, at_edges)
        rows = chained_rows(room, edges, contacts.gradient, *self._edge_basis, IMMOVABLE)
        return Sampled(positions, contacts, BandedRows(*rows))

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
