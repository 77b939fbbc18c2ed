"""Choosing on which side of each obstacle to pass.

Where a path runs through an obstacle, the shortest ways out at successive phases disagree, and cancel. So
one direction is chosen for each obstacle, and every link that meets it is pushed that way until it is past.
"""

from __future__ import annotations

import numpy as np

from cml_robot.collision.checker import Contacts
from cml_robot.collision.contact_kernels import OBSTACLES, gaps_along
from cml_robot.motion import spline
from cml_robot.optim.qp import BoxedQp
from cml_robot.optim.sqp import Linearisation, linearised_step
from cml_robot.trajopt.constraints.clearance import MARGIN, TOLERANCES, Clearance, spline_rows
from cml_robot.util.arrays import Array

_PUSHES = 6
_DISTINCT = np.cos(np.radians(50))


def _spiral(count: int) -> Array:
    """Evenly spread unit vectors, (count, 3)."""
    z, angle = 1 - (2 * np.arange(count) + 1) / count, np.arange(count) * np.pi * (3 - np.sqrt(5))
    return np.c_[np.sqrt(1 - z**2) * np.cos(angle), np.sqrt(1 - z**2) * np.sin(angle), z]


_DIRECTIONS = _spiral(48)


class HomotopySeeds:
    """Pushes a path out of the obstacles that it runs through."""

    def __init__(self, qp: BoxedQp, clearance: Clearance) -> None:
        self._qp, self._clearance, self._model = qp, clearance, clearance.checker.model
        self._ranked: dict[int, Array] = {}

    def push(self, x: Array, attempt: int, rng: np.random.Generator) -> Array | None:
        """Control points near x that overlap less or nothing; None if x runs through no obstacle.

        Attempt 0 takes the cheapest side of every obstacle, 1 the next, and later ones mix sides at random.
        """
        clearance, model = self._clearance, self._model
        chosen: dict[int, Array] = {}
        held = np.zeros((0, 3), dtype=np.int64)  # sample, hull, solid
        for _ in range(_PUSHES):
            contacts = clearance.contacts(x)
            outer = model.checks[contacts.check, 0] == OBSTACLES
            shapes = np.full(len(outer), -1)
            shapes[outer] = model.solid_shape[contacts.other[outer]]
            hit = np.unique(shapes[outer & (contacts.distance <= 0)])
            if not len(hit):
                break
            close = contacts.distance < clearance.wanted(contacts)
            for shape in set(hit.tolist()) - chosen.keys():
                if shape not in self._ranked:
                    self._ranked[shape] = self._rank(x, shape, contacts.select(close & (shapes == shape)))
                options = self._ranked[shape]
                choice = attempt if attempt < 2 or (attempt < 4 and not chosen) else rng.geometric(0.4) - 1
                chosen[shape] = options[choice % len(options)]
            pushed = np.isin(shapes, list(chosen))
            held = np.unique(np.vstack([held, self._keys(contacts.select(pushed & close))]), axis=0)
            normals = np.array([chosen[shape] for shape in model.solid_shape[held[:, 2]]])
            gaps, gradients = self._gaps(x, held, normals[:, None])
            rest = contacts.select(~pushed)
            phases = clearance.phases[np.r_[held[:, 0], rest.sample]]
            rows = Linearisation(
                np.r_[gaps[:, 0], rest.distance - clearance.wanted(rest)],
                spline_rows(clearance.count, phases, np.r_[gradients[:, 0], rest.gradient]),
            )
            step = linearised_step(self._qp, rows, x, self._qp.minimum)
            if step is None:
                break
            x = x + (step.x - x) * min(
                1.0, 1.5 * TOLERANCES.longest_step / max(np.abs(step.x - x).max(), 1e-12)
            )
        return x if chosen else None

    def _keys(self, contacts: Contacts) -> Array:
        return np.c_[contacts.sample, self._model.checks[contacts.check, 1], contacts.other]

    def _gaps(self, x: Array, keys: Array, normals: Array) -> tuple[Array, Array]:
        """How far past the wanted distance each of keys (N, 3) is along normals (N, K, 3), with gradients."""
        clearance = self._clearance
        positions = clearance.positions(x, clearance.phases[keys[:, 0]])
        gaps, gradients = gaps_along(
            self._model, positions, keys[:, 1].copy(), keys[:, 2].copy(), normals.copy()
        )
        return gaps - clearance.checker.required[OBSTACLES] - MARGIN, gradients

    def _rank(self, x: Array, shape: int, contacts: Contacts) -> Array:
        """Distinct directions (K, 3) in which to pass an obstacle, the cheapest first."""
        clearance = self._clearance
        keys = self._keys(contacts)[np.unique(np.linspace(0, len(contacts.sample) - 1, 16).astype(int))]
        axes = self._model.shape_pose[shape, :3, :3].T
        directions = np.vstack([_DIRECTIONS, axes, -axes])
        gaps, gradients = self._gaps(x, keys, np.tile(directions, (len(keys), 1, 1)))
        phases, joints = clearance.phases[keys[:, 0]], gradients.shape[2]
        units = spline_rows(
            clearance.count, np.repeat(phases, joints), np.tile(np.eye(joints), (len(keys), 1))
        )
        white = self._qp.whiten(units.toarray()).reshape(len(keys), joints, -1)
        compliance = ((gradients @ (white @ white.transpose(0, 2, 1))) * gradients).sum(axis=2)
        # Meeting the hardest row alone costs this much, which is a lower bound on meeting them all.
        cost = (np.minimum(gaps, 0) ** 2 / (compliance + 1e-15)).max(axis=0)
        # A push along the motion only changes when the link arrives.
        speed = np.abs(gradients @ spline.curve(x.reshape(clearance.count, -1))(phases, 1)[..., None]).mean(
            axis=(0, 2)
        )
        cost /= np.maximum(1 - (speed / max(speed.max(), 1e-12)) ** 2, 1e-3) ** 2
        ranked: list[Array] = []
        for direction in directions[np.argsort(cost, kind="stable")]:
            if all(direction @ other < _DISTINCT for other in ranked):
                ranked.append(direction)
        return np.array(ranked[:8])
