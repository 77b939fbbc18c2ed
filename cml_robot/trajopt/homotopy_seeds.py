"""Starting points for the solver, each on a chosen side of every obstacle.

Where a path runs through an obstacle, the shortest ways out at successive phases disagree, and cancel. So
one direction is chosen for each obstacle, and every link that meets it is pushed that way until it is past.
"""

from __future__ import annotations

import numpy as np

from cml_robot.collision.checker import Contacts
from cml_robot.collision.contact_kernels import OBSTACLES
from cml_robot.motion import spline
from cml_robot.optim.qp import BoxedQp
from cml_robot.optim.sqp import Linearisation, linearised_step
from cml_robot.trajopt.constraints.base import MARGIN, TOLERANCES, spline_rows
from cml_robot.trajopt.constraints.clearance import Clearance
from cml_robot.util.arrays import Array

_PUSHES = 6
_LONGEST_PUSH = 1.5 * TOLERANCES.longest_step  # rad
_DISTINCT = np.cos(np.radians(50))
_MOST_SIDES = 8
_RANKING_PAIRS = 16
_NO_OBSTACLE = -1

# The columns of an array of pairs.
_SAMPLE = 0
_HULL = 1
_SOLID = 2


def _spiral(count: int) -> Array:
    """Evenly spread unit vectors, (count, 3)."""
    height = 1 - (2 * np.arange(count) + 1) / count
    angle = np.arange(count) * np.pi * (3 - np.sqrt(5))
    ring = np.sqrt(1 - height**2)
    return np.c_[ring * np.cos(angle), ring * np.sin(angle), height]


_DIRECTIONS = _spiral(48)


class HomotopySeeds:
    """Pushes a path out of the obstacles that it runs through."""

    def __init__(self, qp: BoxedQp, clearance: Clearance) -> None:
        self._qp = qp
        self._clearance = clearance
        self._checker = clearance.checker
        self._ranked_sides: dict[int, Array] = {}

    def push_out(self, x: Array, attempt: int, rng: np.random.Generator) -> Array | None:
        """Control points (M·D,) near x that overlap less or nothing; None if x runs through no obstacle.

        Attempt 0 takes the cheapest side of every obstacle, 1 the next, and later ones mix sides at random.
        """
        sides: dict[int, Array] = {}
        pushed_pairs = np.zeros((0, 3), dtype=np.int64)
        for _ in range(_PUSHES):
            contacts = self._clearance.contacts(x)
            obstacles = self._obstacles(contacts)
            hit = np.unique(obstacles[(obstacles != _NO_OBSTACLE) & (contacts.distance <= 0)])
            if not len(hit):
                break
            is_close = contacts.distance < self._clearance.wanted(contacts)
            for obstacle in set(hit.tolist()) - sides.keys():
                if obstacle not in self._ranked_sides:
                    own = contacts.select(is_close & (obstacles == obstacle))
                    self._ranked_sides[obstacle] = self._rank_sides(x, obstacle, own)
                ranked = self._ranked_sides[obstacle]
                is_in_turn = attempt < 2 or (attempt < 4 and not sides)
                choice = attempt if is_in_turn else rng.geometric(0.4) - 1
                sides[obstacle] = ranked[choice % len(ranked)]

            # A pair stays pushed once it is out, or it would fall back in.
            has_side = np.isin(obstacles, list(sides))
            new_pairs = self._pairs(contacts.select(has_side & is_close))
            pushed_pairs = np.unique(np.vstack([pushed_pairs, new_pairs]), axis=0)
            rows = self._rows(x, pushed_pairs, sides, contacts.select(~has_side))
            step = linearised_step(self._qp, rows, x, self._qp.minimum)
            if step is None:
                break
            move = step.x - x
            x = x + move * min(1.0, _LONGEST_PUSH / max(np.abs(move).max(), 1e-12))
        return x if sides else None

    def _obstacles(self, contacts: Contacts) -> Array:
        """(K,): the obstacle in each contact, if it is with one."""
        is_obstacle = self._checker.kinds(contacts.check) == OBSTACLES
        obstacles = np.full(len(is_obstacle), _NO_OBSTACLE)
        obstacles[is_obstacle] = self._checker.model.solid_shape[contacts.other[is_obstacle]]
        return obstacles

    def _pairs(self, contacts: Contacts) -> Array:
        return np.c_[contacts.sample, self._checker.hulls(contacts.check), contacts.other]

    def _rows(self, x: Array, pairs: Array, sides: dict[int, Array], others: Contacts) -> Linearisation:
        """The pairs (K, 3) get past their obstacles on the chosen sides, and the ``others`` keep their distance."""
        clearance = self._clearance
        normals = np.array(
            [sides[obstacle] for obstacle in self._checker.model.solid_shape[pairs[:, _SOLID]]]
        )
        gaps, gradients = self._gaps(x, pairs, normals[:, None])
        phases = clearance.phases[np.r_[pairs[:, _SAMPLE], others.sample]]
        return Linearisation(
            values=np.r_[gaps[:, 0], others.distance - clearance.wanted(others)],
            jacobian=spline_rows(clearance.count, phases, np.r_[gradients[:, 0], others.gradient]),
        )

    def _gaps(self, x: Array, pairs: Array, normals: Array) -> tuple[Array, Array]:
        """How far past the wanted distance each of pairs (N, 3) is along normals (N, K, 3), with gradients."""
        positions = self._clearance.positions(x, self._clearance.phases[pairs[:, _SAMPLE]])
        gaps, gradients = self._checker.gaps(positions, pairs[:, _HULL], pairs[:, _SOLID], normals)
        return gaps - self._checker.required[OBSTACLES] - MARGIN, gradients

    def _rank_sides(self, x: Array, obstacle: int, contacts: Contacts) -> Array:
        """Distinct directions (K, 3) in which to pass an obstacle, the cheapest first."""
        spread = np.unique(np.linspace(0, len(contacts.sample) - 1, _RANKING_PAIRS).astype(int))
        axes = self._checker.model.shape_pose[obstacle, :3, :3].T
        directions = np.vstack([_DIRECTIONS, axes, -axes])
        costs = self._least_costs(x, self._pairs(contacts)[spread], directions)
        ranked: list[Array] = []
        for direction in directions[np.argsort(costs, kind="stable")]:
            if all(direction @ other < _DISTINCT for other in ranked):
                ranked.append(direction)
        return np.array(ranked[:_MOST_SIDES])

    def _least_costs(self, x: Array, pairs: Array, directions: Array) -> Array:
        """(K,): about what it costs at least to get all pairs (N, 3) past along each of directions (K, 3)."""
        count = self._clearance.count
        phases = self._clearance.phases[pairs[:, _SAMPLE]]
        gaps, gradients = self._gaps(x, pairs, np.tile(directions, (len(pairs), 1, 1)))
        joints = gradients.shape[2]

        joint_rows = spline_rows(count, np.repeat(phases, joints), np.tile(np.eye(joints), (len(pairs), 1)))
        whitened = self._qp.whiten(joint_rows.toarray()).reshape(len(pairs), joints, -1)
        joint_compliance = whitened @ whitened.transpose(0, 2, 1)
        compliance = ((gradients @ joint_compliance) * gradients).sum(axis=2)
        # Meeting the hardest row alone costs this much, which is a lower bound on meeting them all.
        costs = (np.minimum(gaps, 0) ** 2 / (compliance + 1e-15)).max(axis=0)

        # A push along the motion only changes when the link arrives.
        velocities = spline.curve(x.reshape(count, -1))(phases, 1)
        speeds = np.abs(gradients @ velocities[..., None]).mean(axis=(0, 2))
        across_motion = 1 - (speeds / max(speeds.max(), 1e-12)) ** 2
        return costs / np.maximum(across_motion, 1e-3) ** 2
