"""Starting points for the solver, each on a chosen side of every obstacle.

Where a path runs through an obstacle, the shortest ways out at successive phases disagree, and cancel. So
one direction is chosen for each obstacle, and every link that meets it is pushed that way until it is past.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from cml_robot.collision.contact_kernels import OBSTACLES
from cml_robot.collision.contacts import Contacts
from cml_robot.motion import spline
from cml_robot.optim.banded import BandedQp, BandedRows
from cml_robot.trajopt.constraints.base import MARGIN, TOLERANCES
from cml_robot.trajopt.constraints.clearance import Clearance, Sampled
from cml_robot.trajopt.row_kernels import SLACK
from cml_robot.trajopt.seed_kernels import cheapest_sides, curve_compliance
from cml_robot.util.arrays import Array

_PUSHES = 4
_LONGEST_PUSH = 1.5 * TOLERANCES.longest_step  # rad
_PUSH_TOLERANCE = 0.01  # m
_PUSH_PRECISION = 0.03
_DISTINCT = np.cos(np.radians(50))
_MOST_SIDES = 8
_RANKING_PAIRS = 8
_NO_OBSTACLE = -1

Pair = tuple[int, int, int]  # a sample, a hull and a solid


def _spiral(count: int) -> Array:
    """Evenly spread unit vectors, (count, 3)."""
    height = 1 - (2 * np.arange(count) + 1) / count
    angle = np.arange(count) * np.pi * (3 - np.sqrt(5))
    ring = np.sqrt(1 - height**2)
    return np.c_[ring * np.cos(angle), ring * np.sin(angle), height]


_DIRECTIONS = _spiral(48)


class HomotopySeeds:
    """Pushes a path out of the obstacles that it runs through."""

    def __init__(self, qp: BandedQp, clearance: Clearance) -> None:
        self._qp = qp
        self._clearance = clearance
        self._checker = clearance.checker
        self._wanted = clearance.checker.required[OBSTACLES] + MARGIN
        self._ranked_sides: dict[int, Array] = {}

    @staticmethod
    def warm_up(qp: BandedQp, count: int) -> None:
        """Load the kernels that only a path through an obstacle needs. ``qp`` has ``count`` control points."""
        compliance = curve_compliance(qp.inverse_band, *spline.local_basis(count, np.zeros(1)))
        gradients = np.zeros((1, 1, compliance.shape[1]))
        cheapest_sides(_DIRECTIONS[:1], np.zeros((1, 1)), gradients, compliance, gradients[0], _DISTINCT, 1)

    def push_out(
        self, x: Array, attempt: int, random_rank: Callable[[], int], ceiling: float
    ) -> Array | None:
        """Control points (M·D,) near x that overlap less or nothing; None if x runs through no obstacle.

        Args:
            attempt: 0 takes the cheapest side of every obstacle, 1 the next, and later ones mix sides by ``random_rank``.
            ceiling: A cost at which to stop pushing.
        """
        obstacle_count = len(self._checker.model.shape_pose)
        sides = np.zeros((obstacle_count, 3))
        has_side = np.zeros(obstacle_count + 1, dtype=bool)  # the last is for _NO_OBSTACLE
        pushed: dict[Pair, None] = {}
        for _ in range(_PUSHES):
            path = self._clearance.sampled(x)
            obstacles = path.contacts.obstacle
            is_close = path.rows.values < 0
            hit = set(obstacles[is_close & (path.contacts.distance <= 0)].tolist()) - {_NO_OBSTACLE}
            if not hit:
                break
            for obstacle in sorted(hit):
                if not has_side[obstacle]:
                    ranked = self._sides_of(obstacle, x, path)
                    is_in_turn = attempt < 2 or (attempt < 4 and not has_side.any())
                    sides[obstacle] = ranked[(attempt if is_in_turn else random_rank()) % len(ranked)]
                    has_side[obstacle] = True

            # A pair stays pushed once it is out, or it would fall back in.
            is_sided = has_side[obstacles]
            pushed.update(dict.fromkeys(_pairs(path.contacts, is_sided & is_close)))
            keeping_clear = path.rows._replace(values=np.where(is_sided, SLACK, path.rows.values))
            rows = BandedRows.stacked([self._passing(path, list(pushed), sides), keeping_clear])
            step = self._qp.step(x, rows, _PUSH_TOLERANCE, precision=_PUSH_PRECISION)
            x = x + step.move * step.share_within(_LONGEST_PUSH)
            if ceiling < np.inf and self._qp.cost(x) > ceiling:
                break
        return x if pushed else None

    def _passing(self, path: Sampled, pairs: list[Pair], sides: Array) -> BandedRows:
        """The pairs get past their obstacles, each on its side in ``sides`` (obstacles, 3)."""
        samples, hulls, solids = _columns(pairs)
        normals = sides[self._checker.model.solid_shape[solids], None]
        gaps, gradients = self._checker.gaps(path.positions[samples], hulls, solids, normals)
        return self._clearance.chained(gaps[:, 0] - self._wanted, samples, gradients.reshape(len(pairs), -1))

    def _sides_of(self, obstacle: int, x: Array, path: Sampled) -> Array:
        """Distinct directions (K, 3) in which to pass an obstacle, the cheapest first."""
        if obstacle not in self._ranked_sides:
            close = _pairs(path.contacts, (path.contacts.obstacle == obstacle) & (path.rows.values < 0))
            gaps_between = max(min(len(close), _RANKING_PAIRS) - 1, 1)
            spread = [close[k * (len(close) - 1) // gaps_between] for k in range(gaps_between + 1)]
            self._ranked_sides[obstacle] = self._rank_sides(obstacle, x, path, spread)
        return self._ranked_sides[obstacle]

    def _rank_sides(self, obstacle: int, x: Array, path: Sampled, pairs: list[Pair]) -> Array:
        samples, hulls, solids = _columns(pairs)
        axes = self._checker.model.shape_pose[obstacle, :3, :3].T
        directions = np.concatenate([_DIRECTIONS, axes, -axes])
        normals = directions[None].repeat(len(pairs), axis=0)
        gaps, gradients = self._checker.gaps(path.positions[samples], hulls, solids, normals)
        first, weights = self._clearance.basis
        compliance = curve_compliance(self._qp.inverse_band, first[samples], weights[samples])
        velocities = spline.evaluate(x.reshape(self._clearance.count, -1), self._clearance.phases[samples], 1)
        room = gaps - self._wanted
        return directions[
            cheapest_sides(directions, room, gradients, compliance, velocities, _DISTINCT, _MOST_SIDES)
        ]


def _pairs(contacts: Contacts, is_chosen: Array) -> list[Pair]:
    columns = (contacts.sample, contacts.hull, contacts.other)
    return list(zip(*(column[is_chosen].tolist() for column in columns)))


def _columns(pairs: list[Pair]) -> Array:
    """The samples, hulls and solids, (3, K)."""
    return np.array(list(zip(*pairs)), dtype=np.int64)
