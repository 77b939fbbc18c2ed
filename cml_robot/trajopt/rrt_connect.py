"""Detours by RRT-Connect, for where no bending of a path gets round. Only its blocked stretches are replaced."""

from __future__ import annotations

import numpy as np

from cml_robot.collision.checker import CollisionChecker
from cml_robot.motion import spline
from cml_robot.motion.warping import arc_length
from cml_robot.trajopt.constraints.base import MARGIN
from cml_robot.trajopt.problem import SplinePath
from cml_robot.trajopt.rrt_kernels import Draws, Space, connect
from cml_robot.util import deadline
from cml_robot.util.arrays import Array

_SAMPLES_PER_EFFORT = 1500
_MOST_SAMPLES = 20_000  # the nearest node is found by trying them all
_SPREADS = (0.1, 0.3, 0.8)  # rad, of samples round a node
_SHORTCUTS = 40
_CONTROL_SPACING = 0.1  # rad along a straight line


class RrtConnect:
    """Connects clear points of the spline ``control`` (M, D)."""

    def __init__(self, checker: CollisionChecker, control: Array, rng: np.random.Generator) -> None:
        self._checker = checker
        self._rng = rng
        self._phases = np.linspace(0, 1, 4 * len(control))
        self._path = spline.evaluate(control, self._phases)
        self._path[[0, -1]] = control[[0, -1]]
        self._slack = checker.slack(self._path, 3 * MARGIN)
        self._least_slack = min(MARGIN / 2, 0.8 * self._slack[[0, -1]].min())

    def detour(self, effort: int) -> SplinePath | None:
        """A clear path that stops at the corners of its detours. More ``effort`` replaces more, and tries longer."""
        points = []
        phases = []
        resume = 0
        for first, last in self._blocked_stretches(effort):
            corners = self.connect(self._path[[first, last]], effort)
            if not len(corners):
                return None
            polyline = _through_corners(corners)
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
        near_blocked = np.convolve(self._slack < 2 * MARGIN, np.ones(2 * widening + 1))
        is_blocked = near_blocked[widening:-widening] > 0
        edges = np.flatnonzero(np.diff(np.r_[False, is_blocked, False]))
        return list(zip(np.maximum(edges[::2] - 1, 0), np.minimum(edges[1::2], count - 1)))

    def connect(self, ends: Array, effort: int) -> Array:
        """Corners (K, D) of a clear polyline between ``ends`` (2, D); none if none was found."""
        checker = self._checker
        lower, upper = checker.robot.limits.working_range
        space = Space(
            least=checker.required + self._least_slack,
            motion_bounds=checker.motion_bounds.max(axis=0, initial=0.0),
            lower=np.maximum(lower + 1e-3, ends.min(axis=0) - np.pi),
            upper=np.minimum(upper - 1e-3, ends.max(axis=0) + np.pi),
        )
        rng = self._rng
        samples = min(_SAMPLES_PER_EFFORT * (effort + 1), _MOST_SAMPLES)
        shape = (samples, ends.shape[1])
        draws = Draws(
            uniform=rng.random(shape),
            offsets=rng.standard_normal(shape) * rng.choice(_SPREADS, (samples, 1)),
            nodes=rng.random(samples),
            cuts=np.sort(rng.random((_SHORTCUTS, 2)), axis=1),
        )
        corners = connect(checker.model, space, ends, draws, deadline.flag())
        deadline.check()
        return corners


def _through_corners(corners: Array) -> Array:
    """Control points whose spline is exactly the polyline: a corner repeated as often as the degree is met."""
    parts = [np.tile(corners[0], (spline.DEGREE, 1))]
    for start, end in zip(corners, corners[1:]):
        count = int(np.linalg.norm(end - start) / _CONTROL_SPACING) + 2
        parts += [np.linspace(start, end, count)[1:-1], np.tile(end, (spline.DEGREE, 1))]
    return np.concatenate(parts)
