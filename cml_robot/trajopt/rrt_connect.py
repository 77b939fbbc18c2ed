"""Detours by RRT-Connect, for where no bending of a path gets round. Only its blocked stretches are replaced."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from scipy.ndimage import binary_dilation

from cml_robot.collision.checker import CollisionChecker
from cml_robot.motion import spline
from cml_robot.motion.warping import arc_length
from cml_robot.trajopt.constraints.base import MARGIN
from cml_robot.trajopt.problem import SplinePath
from cml_robot.util.arrays import Array

_STEP = 0.5  # rad by which a tree grows towards a sample
_COARSE = 0.04  # rad between checks of an edge that is far from everything
_FINE = 0.005  # rad between checks where it is near something
_NEAR = 0.02  # m
_SAMPLES_PER_EFFORT = 300
_SHORTCUTS = 40
_CONTROL_SPACING = 0.1  # rad along a straight line


class _Tree:
    def __init__(self, root: Array, capacity: int) -> None:
        self.nodes = np.tile(root, (capacity + 1, 1))
        self.parents = [-1]

    def __len__(self) -> int:
        return len(self.parents)

    def nearest(self, target: Array) -> int:
        return int(((self.nodes[: len(self)] - target) ** 2).sum(axis=1).argmin())

    def add(self, node: Array, parent: int) -> int:
        self.nodes[len(self)] = node
        self.parents.append(parent)
        return len(self) - 1

    def to_root(self, index: int) -> list[Array]:
        path = []
        while index >= 0:
            path.append(self.nodes[index])
            index = self.parents[index]
        return path


class RrtConnect:
    """Connects clear points of the spline ``control`` (M, D). It gives up once ``expired`` is true."""

    def __init__(
        self, checker: CollisionChecker, control: Array, rng: np.random.Generator, expired: Callable[[], bool]
    ) -> None:
        self._checker = checker
        self._rng = rng
        self._expired = expired
        self._phases = np.linspace(0, 1, 4 * len(control))
        self._path = spline.curve(control)(self._phases)
        self._slack = checker.slack(self._path, _NEAR)
        self._least_slack = min(MARGIN / 2, 0.8 * self._slack[[0, -1]].min())

    def detour(self, effort: int) -> SplinePath | None:
        """A clear path that stops at the corners of its detours. More ``effort`` replaces more, and tries longer."""
        points = []
        phases = []
        resume = 0
        for first, last in self._blocked_stretches(effort):
            corners = self._connect(self._path[first], self._path[last], _SAMPLES_PER_EFFORT * (effort + 1))
            if corners is None:
                return None
            polyline = _through_corners(self._shorten(corners))
            arc = arc_length(polyline) + 1e-9 * np.arange(len(polyline))
            points += [self._path[resume:first], polyline]
            phases += [self._phases[resume:first], np.interp(arc, arc[[0, -1]], self._phases[[first, last]])]
            resume = last + 1
        points.append(self._path[resume:])
        phases.append(self._phases[resume:])
        repeats = spline.REST - 1  # of each end, so that the path begins and ends at rest
        return SplinePath(
            control=np.pad(np.concatenate(points), ((repeats, repeats), (0, 0)), mode="edge"),
            shown_phases=np.pad(np.concatenate(phases), repeats, mode="edge"),
        )

    def _blocked_stretches(self, effort: int) -> list[tuple[int, int]]:
        """The clear samples of the path before and after each blocked stretch."""
        count = len(self._path)
        widening = min(2 + count * effort // 10, count)
        is_blocked = binary_dilation(self._slack < 2 * MARGIN, iterations=widening)
        edges = np.flatnonzero(np.diff(np.r_[False, is_blocked, False]))
        return list(zip(np.maximum(edges[::2] - 1, 0), np.minimum(edges[1::2], count - 1)))

    def _clear_share(self, start: Array, end: Array) -> float:
        """The share of the straight line that can be travelled."""
        line = end - start
        shares = np.linspace(0, 1, int(float(np.linalg.norm(line)) / _COARSE) + 2)
        slack = self._checker.slack(start + np.outer(shares, line), _NEAR)
        last_clear = int(np.argmax(np.r_[slack < self._least_slack, True])) - 1
        is_near = np.minimum(slack[:-1], slack[1:]) < 0.99 * _NEAR
        near_steps = np.flatnonzero(is_near[: max(last_clear, 0)])
        if len(near_steps):
            within_step = np.arange(_FINE, _COARSE, _FINE) / _COARSE * shares[1]
            fine_shares = (shares[near_steps, None] + within_step).ravel()
            fine_slack = self._checker.slack(start + np.outer(fine_shares, line), 2 * self._least_slack)
            is_blocked = fine_slack < self._least_slack
            if is_blocked.any():
                last_clear = near_steps[is_blocked.argmax() // len(within_step)]
        return float(shares[max(last_clear, 0)])

    def _connect(self, start: Array, end: Array, samples: int) -> Array | None:
        """Corners (K, D) of a clear polyline."""
        limits = self._checker.robot.limits
        lower = np.maximum(limits.lower + 1e-3, np.minimum(start, end) - np.pi)
        upper = np.minimum(limits.upper - 1e-3, np.maximum(start, end) + np.pi)
        from_start = _Tree(start, samples)
        from_end = _Tree(end, samples)
        for index in range(samples):
            if self._expired():
                break
            # The smaller tree is the one that is hemmed in, so it gets most of the samples.
            is_from_end = len(from_end) < len(from_start) if index % 3 else index // 3 % 2 == 1
            growing = from_end if is_from_end else from_start
            other = from_start if is_from_end else from_end

            around = growing.nodes[self._rng.integers(len(growing))]
            if index % 4:
                target = np.clip(self._rng.normal(around, self._rng.choice([0.1, 0.3, 0.8])), lower, upper)
            else:
                target = self._rng.uniform(lower, upper)
            new = self._extend(growing, target)
            if new is None:
                continue

            facing = other.nearest(growing.nodes[new])
            share = self._clear_share(other.nodes[facing], growing.nodes[new])
            if share == 1:
                corners = np.array(growing.to_root(new)[::-1] + other.to_root(facing))
                return corners[::-1] if is_from_end else corners
            if share:
                other.add(other.nodes[facing] + share * (growing.nodes[new] - other.nodes[facing]), facing)
        return None

    def _extend(self, tree: _Tree, target: Array) -> int | None:
        """Grow one step towards ``target`` (D,). Returns the new node, unless the way is blocked at once."""
        parent = tree.nearest(target)
        move = target - tree.nodes[parent]
        move *= min(1.0, _STEP / (float(np.linalg.norm(move)) + 1e-12))
        share = self._clear_share(tree.nodes[parent], tree.nodes[parent] + move)
        return tree.add(tree.nodes[parent] + share * move, parent) if share else None

    def _shorten(self, corners: Array) -> Array:
        """Cut across between random points of the polyline, then drop the corners that are not needed."""
        for _ in range(_SHORTCUTS):
            leave, rejoin = np.sort(self._rng.uniform(0, len(corners) - 1, 2))
            cut = [_point_along(corners, leave), _point_along(corners, rejoin)]
            if int(leave) < int(rejoin) and self._clear_share(*cut) == 1:
                corners = np.vstack([corners[: int(leave) + 1], *cut, corners[int(rejoin) + 1 :]])
        index = 1
        while index < len(corners) - 1:
            if self._clear_share(corners[index - 1], corners[index + 1]) == 1:
                corners = np.delete(corners, index, axis=0)
            else:
                index += 1
        return corners


def _point_along(corners: Array, place: float) -> Array:
    """The point (D,) of a polyline at a fractional index of its corners."""
    edge = int(place)
    return corners[edge] + (place - edge) * (corners[edge + 1] - corners[edge])


def _through_corners(corners: Array) -> Array:
    """Control points whose spline is exactly the polyline: a corner repeated as often as the degree is met."""
    parts = [np.tile(corners[0], (spline.DEGREE, 1))]
    for start, end in zip(corners, corners[1:]):
        count = int(np.linalg.norm(end - start) / _CONTROL_SPACING) + 2
        parts += [np.linspace(start, end, count)[1:-1], np.tile(end, (spline.DEGREE, 1))]
    return np.concatenate(parts)
