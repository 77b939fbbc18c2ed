"""The trajectory player of the risk game: it lowers cost + weight · mean hinge over a sample of scenes.

A scene's hinge is max(0, 1 - distance / width)², over its obstacles and the sampled phases. It is at least 1 where
the arm collides, so it bounds the 0/1 loss from above. That maximum has corners, so each scene gets a variable
s ≥ 0 with distance ≥ width · (1 - s) for all its pairs, and s² is charged.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import sparse

from cml_robot.collision.checker import CollisionChecker
from cml_robot.optim.banded import BandedQp
from cml_robot.optim.qp import BoxedQp
from cml_robot.optim.quadratic import Quadratic
from cml_robot.optim.sqp import Constraints, Linearisation, combined, minimise
from cml_robot.safety.resting import unintended_contacts
from cml_robot.safety.risk_kernels import Displacements, Pairs, nearest_pairs
from cml_robot.safety.sample_collisions import near_obstacles
from cml_robot.scene.samples import SceneSample
from cml_robot.trajopt.constraints.base import MARGIN, TOLERANCES, Constraint, spline_rows
from cml_robot.trajopt.constraints.clearance import Clearance
from cml_robot.util import deadline
from cml_robot.util.arrays import Array

_CHARGED_SCENES = 160
_PAIRS = 6  # of each scene and obstacle
_LOOK_AHEAD = 0.006  # m
_TIGHTENINGS = 3
_TOLERANCES = replace(TOLERANCES, longest_step=np.inf, iterations=8, decrease=1e-3)


class SampledDistances(NamedTuple):
    """K times that the arm is near an obstacle in some scene of the sample."""

    scenes: Array  # (K,)
    widths: Array  # (K,), of the obstacle's hinge, m
    distances: Array  # (K,), m
    jacobian: sparse.csr_matrix  # (K, M·D), of the distances


class Hinge:
    """For the spline near ``control`` (M, D). Each obstacle's width is ``widening`` times its spread."""

    def __init__(
        self, checker: CollisionChecker, control: Array, sample: SceneSample, widening: float
    ) -> None:
        sample = sample.in_stage(checker.scene)
        _, spreads = sample.bias_and_spread
        self._checker = checker
        self._clearance = Clearance(checker, control)
        self._sample = sample
        self._widths = widening * np.maximum(spreads, MARGIN)
        self._size = control.size

    def losses(self, x: Array) -> Array:
        """The hinge (N,) of each scene, for control points x (M·D,)."""
        return np.maximum(self._depths(x, reach=1.0), 0.0) ** 2

    def distances(self, x: Array, only: Array | None = None, reach: float = 1.0) -> SampledDistances:
        """The pairs within about ``reach`` widths, in all scenes or ``only`` in some."""
        checker = self._checker.without_zones
        positions = self._clearance.positions(x)
        link_poses = checker.robot.link_poses(positions)
        within = reach * self._widths.max(initial=0.0) + _LOOK_AHEAD
        farthest = max(self._sample.reach.values(), default=0.0) + within
        contacts = unintended_contacts(self._checker, positions, farthest).movable()

        rows = [(np.zeros(0, dtype=int), np.zeros(0), np.zeros(0), np.zeros(0), positions[:0])]
        for obstacle, pairs, scenes, moved in near_obstacles(
            checker, contacts, contacts.distance, self._sample, within
        ):
            # A table that is uncertain only sideways is no reason to rise.
            nearing = np.abs(pairs.normal) @ np.abs(moved.shifts).max(axis=0) + moved.turning.max()
            pairs = Pairs(*(values[pairs.gap < 2 * nearing] for values in pairs))
            if only is not None:
                is_wanted = np.isin(scenes, only)
                scenes = scenes[is_wanted]
                moved = Displacements(*(values[is_wanted] for values in moved))
            width = self._widths[obstacle]
            chosen, distances, gradients = nearest_pairs(
                checker.model, link_poses, pairs, moved, reach * width + _LOOK_AHEAD, _PAIRS, deadline.flag()
            )
            deadline.check()
            is_near = chosen >= 0
            near_scenes = scenes[is_near.nonzero()[0]]
            phases = self._clearance.phases[pairs.sample[chosen[is_near]]]
            widths = np.full(len(near_scenes), width)
            rows.append((near_scenes, widths, distances[is_near], phases, gradients[is_near]))
        scenes, widths, distances, phases, gradients = map(np.concatenate, zip(*rows))
        jacobian = spline_rows(distances, self._clearance.count, phases, gradients).jacobian(self._size)
        return SampledDistances(scenes, widths, distances, jacobian)

    def bend(
        self, qp: BandedQp, constraints: Sequence[Constraint], start: Array, weight: float
    ) -> Array | None:
        """A local minimum (M·D,) from ``start`` that keeps the nominal clearance and the constraints, or None.

        The work is cubic in the scenes with a hinge, so only those nearest to a collision are charged.
        """
        hard = combined([self._clearance, *constraints])
        x = start
        for _ in range(_TIGHTENINGS):
            depths = self._depths(x, reach=2.0)
            charged = np.sort(np.argsort(-depths, kind="stable")[:_CHARGED_SCENES])
            solution = minimise(
                self._with_slacks(qp, len(charged), weight),
                partial(self._constraints, hard, charged),
                np.r_[x, np.maximum(depths[charged], 0.0)],
                _TOLERANCES,
            )
            x = solution.x[: self._size]
            if not self._clearance.tighten(x):
                break
        return x if hard(x).violation <= MARGIN else None

    def _depths(self, x: Array, reach: float) -> Array:
        """(N,): each scene's largest 1 - distance / width; -inf where nothing is within ``reach`` widths."""
        near = self.distances(x, reach=reach)
        depths = np.full(self._sample.size, -np.inf)
        np.maximum.at(depths, near.scenes, 1 - near.distances / near.widths)
        return depths

    def _with_slacks(self, qp: BandedQp, count: int, weight: float) -> BoxedQp:
        """With ``count`` variables s after the control points."""
        band = np.zeros((len(qp.cost.band), self._size + count))
        band[:, : self._size] = qp.cost.band
        band[0, self._size :] = 2 * weight / self._sample.size
        cost = Quadratic(band, np.r_[qp.cost.linear, np.zeros(count)], qp.cost.constant)
        unbounded = np.full(count, np.inf)
        return BoxedQp(cost, np.r_[qp.lower, -unbounded], np.r_[qp.upper, unbounded])

    def _constraints(self, hard: Constraints, charged: Array, variables: Array) -> Linearisation:
        x, slacks = np.split(variables, [self._size])
        nominal = hard(x)
        near = self.distances(x, charged)
        slack_columns = np.searchsorted(charged, near.scenes)
        values = np.r_[nominal.values, near.distances - near.widths * (1 - slacks[slack_columns])]

        hinge_rows = len(nominal.values) + np.arange(len(near.scenes))
        in_slacks = sparse.csr_matrix((near.widths, (hinge_rows, slack_columns)), (len(values), len(charged)))
        in_control = sparse.vstack([sparse.csr_matrix(nominal.jacobian), near.jacobian], format="csr")
        return Linearisation(values, sparse.hstack([in_control, in_slacks], format="csr"))
