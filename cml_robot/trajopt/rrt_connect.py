"""RrtConnect by random trees, for where no bending of a path gets round. Only its blocked stretches are replaced."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import binary_dilation

from cml_robot.collision.checker import CollisionChecker
from cml_robot.motion import spline
from cml_robot.motion.warping import arc_length
from cml_robot.trajopt.constraints.clearance import MARGIN
from cml_robot.util.arrays import Array

_STEP = 0.5  # rad by which a tree grows towards a sample
_COARSE, _FINE = 0.04, 0.005  # rad between checks of an edge: far from everything, and near something
_NEAR = 0.02  # m
_SHORTCUTS = 40


@dataclass(frozen=True, eq=False)
class SplinePath:
    """Control points (M, D), and the phase (M,) of the wanted motion that each stands for; None if its own."""

    control: Array
    shown: Array | None = None


class _Tree:
    def __init__(self, root: Array, capacity: int) -> None:
        self.nodes, self.parents = np.tile(root, (capacity + 1, 1)), [-1]

    def nearest(self, target: Array) -> int:
        return int(((self.nodes[: len(self.parents)] - target) ** 2).sum(axis=1).argmin())

    def add(self, node: Array, parent: int) -> int:
        self.nodes[len(self.parents)] = node
        self.parents.append(parent)
        return len(self.parents) - 1

    def to_root(self, index: int) -> list[Array]:
        path = []
        while index >= 0:
            path.append(self.nodes[index])
            index = self.parents[index]
        return path


class RrtConnect:
    """RRT-Connect between clear points of the spline ``control`` (M, D). It gives up once ``expired`` is true."""

    def __init__(
        self, checker: CollisionChecker, control: Array, rng: np.random.Generator, expired: Callable[[], bool]
    ) -> None:
        self._checker, self._rng, self._expired = checker, rng, expired
        self._phases = np.linspace(0, 1, 4 * len(control))
        self._path = spline.curve(control)(self._phases)
        self._slack = checker.slack(self._path, _NEAR)
        self._least = min(MARGIN / 2, 0.8 * self._slack[[0, -1]].min())

    def route(self, effort: int) -> SplinePath | None:
        """A clear route that stops at the corners of its detours. More ``effort`` replaces more, and tries longer."""
        count = len(self._path)
        blocked = binary_dilation(self._slack < 2 * MARGIN, iterations=min(2 + count * effort // 10, count))
        edges = np.flatnonzero(np.diff(np.r_[False, blocked, False]))
        points, shown, resume = [], [], 0
        for first, last in zip(np.maximum(edges[::2] - 1, 0), np.minimum(edges[1::2], count - 1)):
            corners = self._connect(self._path[first], self._path[last], 300 * (effort + 1))
            if corners is None:
                return None
            detour = _through_corners(self._shorten(corners))
            arc = arc_length(detour) + 1e-9 * np.arange(len(detour))
            points += [self._path[resume:first], detour]
            shown += [self._phases[resume:first], np.interp(arc, arc[[0, -1]], self._phases[[first, last]])]
            resume = last + 1
        rest = (spline.REST - 1,) * 2
        control = np.pad(np.concatenate([*points, self._path[resume:]]), (rest, (0, 0)), mode="edge")
        return SplinePath(control, np.pad(np.concatenate([*shown, self._phases[resume:]]), rest, mode="edge"))

    def _advance(self, start: Array, end: Array) -> float:
        """The share of the straight line that can be travelled."""
        length = float(np.linalg.norm(end - start))
        shares = np.linspace(0, 1, int(length / _COARSE) + 2)
        slack = self._checker.slack(start + np.outer(shares, end - start), _NEAR)
        reach = int(np.argmax(np.r_[slack < self._least, True])) - 1
        near = np.flatnonzero((np.minimum(slack[:-1], slack[1:]) < 0.99 * _NEAR)[: max(reach, 0)])
        if len(near):
            between = (shares[near, None] + np.arange(_FINE, _COARSE, _FINE) / _COARSE * shares[1]).ravel()
            bad = self._checker.slack(start + np.outer(between, end - start), 2 * self._least) < self._least
            if bad.any():
                reach = near[bad.argmax() * len(near) // len(between)]
        return float(shares[max(reach, 0)])

    def _connect(self, start: Array, end: Array, samples: int) -> Array | None:
        """Corners (K, D) of a clear polyline."""
        limits, rng = self._checker.robot.limits, self._rng
        lower = np.maximum(limits.lower + 1e-3, np.minimum(start, end) - np.pi)
        upper = np.minimum(limits.upper - 1e-3, np.maximum(start, end) + np.pi)
        trees = _Tree(start, samples), _Tree(end, samples)
        for index in range(samples):
            if self._expired():
                break
            # The smaller tree is the one that is hemmed in, so it gets most of the samples.
            side = int(len(trees[1].parents) < len(trees[0].parents)) if index % 3 else index // 3 % 2
            own, other = trees[side], trees[1 - side]
            around = own.nodes[rng.integers(len(own.parents))]
            target = (
                np.clip(rng.normal(around, rng.choice([0.1, 0.3, 0.8])), lower, upper)
                if index % 4
                else rng.uniform(lower, upper)
            )
            parent = own.nearest(target)
            move = target - own.nodes[parent]
            move *= min(1.0, _STEP / (float(np.linalg.norm(move)) + 1e-12))
            share = self._advance(own.nodes[parent], own.nodes[parent] + move)
            if not share:
                continue
            new = own.add(own.nodes[parent] + share * move, parent)
            facing = other.nearest(own.nodes[new])
            share = self._advance(other.nodes[facing], own.nodes[new])
            if share == 1:
                corners = np.array(own.to_root(new)[::-1] + other.to_root(facing))
                return corners[::-1] if side else corners
            if share:
                other.add(other.nodes[facing] + share * (own.nodes[new] - other.nodes[facing]), facing)
        return None

    def _shorten(self, corners: Array) -> Array:
        """Cut across between random points of the polyline, then drop the corners that are not needed."""
        for _ in range(_SHORTCUTS):
            places = np.sort(self._rng.uniform(0, len(corners) - 1, 2))
            i, j = places.astype(int)
            a, b = (corners[k] + (at - k) * (corners[k + 1] - corners[k]) for k, at in zip((i, j), places))
            if i < j and self._advance(a, b) == 1:
                corners = np.vstack([corners[: i + 1], a, b, corners[j + 1 :]])
        index = 1
        while index < len(corners) - 1:
            if self._advance(corners[index - 1], corners[index + 1]) == 1:
                corners = np.delete(corners, index, axis=0)
            else:
                index += 1
        return corners


def _through_corners(corners: Array) -> Array:
    """Control points whose spline is exactly the polyline: a corner repeated as often as the degree is met."""
    parts = [np.tile(corners[0], (spline.DEGREE, 1))]
    for start, end in zip(corners, corners[1:]):
        line = np.linspace(start, end, int(np.linalg.norm(end - start) / 0.1) + 2)[1:-1]
        parts += [line, np.tile(end, (spline.DEGREE, 1))]
    return np.concatenate(parts)
