"""The trajectory player of the risk game: it lowers cost + weight · mean hinge over a sample of scenes.

A scene's hinge is max(0, 1 - distance / width)², over its obstacles and the sampled phases. It is at least 1 where
the arm collides, so it bounds the 0/1 loss from above. That maximum has corners, so each scene gets a variable
s ≥ 0 with distance ≥ width · (1 - s) for all its pairs, and s² is charged.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from scipy import sparse

from cml_robot.collision.checker import CollisionChecker
from cml_robot.optim.qp import BoxedQp
from cml_robot.optim.quadratic import Quadratic
from cml_robot.optim.sqp import Constraints, Linearisation, combined, minimise
from cml_robot.safety.risk_kernels import Displacements, Pairs, nearest_pairs
from cml_robot.safety.sample_collisions import near_obstacles
from cml_robot.scene.samples import SceneSample
from cml_robot.trajopt.constraints.clearance import MARGIN, TOLERANCES, Clearance, spline_rows
from cml_robot.util import deadline
from cml_robot.util.arrays import Array

_SCENES = 160
_PAIRS = 6  # of each scene and obstacle
_LOOK_AHEAD = 0.006  # m
_TOLERANCES = replace(TOLERANCES, longest_step=np.inf, iterations=8, decrease=1e-3)


class Hinge:
    """For the spline near ``control`` (M, D). Each obstacle's width is ``widening`` times its spread."""

    def __init__(
        self, checker: CollisionChecker, control: Array, sample: SceneSample, widening: float
    ) -> None:
        self._clearance, self._sample = Clearance(checker, control), sample
        self._widths, self._size = widening * np.maximum(sample.bias_and_spread[1], MARGIN), control.size

    def losses(self, x: Array) -> Array:
        """The hinge (N,) of each scene, for control points x (M·D,)."""
        scenes, widths, distances, _ = self.distances(x)
        roots = np.zeros(self._sample.size)
        np.maximum.at(roots, scenes, 1 - distances / widths)
        return roots**2

    def distances(
        self, x: Array, only: Array | None = None, reach: float = 1.0
    ) -> tuple[Array, Array, Array, sparse.csr_matrix]:
        """For K pairs within about ``reach`` widths: the scene, the width and distance in m, and its Jacobian (K, M·D).

        ``only`` picks scenes.
        """
        clearance, sample = self._clearance, self._sample
        checker, positions = clearance.checker, clearance.positions(x)
        within = reach * self._widths.max() + _LOOK_AHEAD
        contacts = checker.contacts(
            positions, np.array([max(sample.reach.values()) + within, -np.inf, -np.inf])
        )
        contacts = contacts.select(np.abs(contacts.gradient).max(axis=1) > 1e-6)
        links = checker.robot.link_poses(positions)
        found = [(np.zeros(0, dtype=int), np.zeros(0), np.zeros(0), np.zeros(0), positions[:0])]
        for obstacle, pairs, scenes, moved in near_obstacles(
            checker, contacts, contacts.distance, sample, within
        ):
            # A table that is in doubt only sideways is no reason to rise.
            nearing = np.abs(pairs.normal) @ np.abs(moved.shifts).max(axis=0) + moved.turning.max()
            pairs = Pairs(*(values[pairs.gap < 2 * nearing] for values in pairs))
            if only is not None:
                picked = np.isin(scenes, only)
                scenes, moved = scenes[picked], Displacements(*(values[picked] for values in moved))
            width = self._widths[obstacle]
            chosen, distances, gradients = nearest_pairs(
                checker.model, links, pairs, moved, reach * width + _LOOK_AHEAD, _PAIRS, deadline.flag()
            )
            deadline.check()
            near = chosen >= 0
            phases = clearance.phases[pairs.sample[chosen[near]]]
            own = scenes[near.nonzero()[0]]
            found.append((own, np.full(len(own), width), distances[near], phases, gradients[near]))
        scenes, widths, distances, phases, gradients = map(np.concatenate, zip(*found))
        return scenes, widths, distances, spline_rows(clearance.count, phases, gradients)

    def bend(self, qp: BoxedQp, wishes: Sequence[Constraints], start: Array, weight: float) -> Array | None:
        """A local minimum (M·D,) from ``start`` that keeps the nominal clearance and the ``wishes``, or None.

        The work is cubic in the scenes with a hinge, so only the ``_SCENES`` nearest to a collision are charged.
        """
        hard, x = combined([self._clearance, *wishes]), start
        for _ in range(3):
            scenes, widths, distances, _ = self.distances(x, reach=2.0)
            roots = np.full(self._sample.size, -np.inf)
            np.maximum.at(roots, scenes, 1 - distances / widths)
            charged = np.sort(np.argsort(-roots, kind="stable")[:_SCENES])
            start = np.r_[x, np.maximum(roots[charged], 0.0)]
            constraints = partial(self._constraints, hard, charged)
            x = minimise(self._extended(qp, len(charged), weight), constraints, start, _TOLERANCES).x[
                : self._size
            ]
            if not self._clearance.tighten(x):
                break
        return x if hard(x).violation <= MARGIN else None

    def _extended(self, qp: BoxedQp, count: int, weight: float) -> BoxedQp:
        """With ``count`` variables s after the control points."""
        band = np.zeros((len(qp.cost.band), self._size + count))
        band[:, : self._size], band[0, self._size :] = qp.cost.band, 2 * weight / self._sample.size
        cost = Quadratic(band, np.r_[qp.cost.linear, np.zeros(count)], qp.cost.constant)
        return BoxedQp(
            cost, np.r_[qp.lower, np.full(count, -np.inf)], np.r_[qp.upper, np.full(count, np.inf)]
        )

    def _constraints(self, hard: Constraints, charged: Array, z: Array) -> Linearisation:
        x, roots = np.split(z, [self._size])
        rest, (scenes, widths, distances, rows) = hard(x), self.distances(x, charged)
        columns, first = np.searchsorted(charged, scenes), len(rest.values)
        values = np.r_[rest.values, distances - widths * (1 - roots[columns])]
        slack = sparse.csr_matrix(
            (widths, (first + np.arange(len(scenes)), columns)), (len(values), len(charged))
        )
        own = sparse.vstack([sparse.csr_matrix(rest.jacobian), rows], format="csr")
        return Linearisation(values, sparse.hstack([own, slack], format="csr"))
