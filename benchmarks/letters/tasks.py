"""The three protocols, their tasks, and how an answer is scored."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

import numpy as np
from scipy.interpolate import BSpline
from scipy.io import loadmat

from benchmarks.letters.planar_kernels import circle_curvature, circle_rows, tracking_terms
from cml_robot.meta.adaptation import AdaptationProblem
from cml_robot.meta.prediction import Predictor
from cml_robot.motion import spline
from cml_robot.optim.qp import BoxedQp
from cml_robot.optim.quadratic import Quadratic
from cml_robot.optim.sparse_rows import SparseRows
from cml_robot.optim.sqp import Linearisation, Solution, SolverTolerances, minimise
from cml_robot.util.arrays import Array

PROTOCOLS = ("few-shot", "full-shot", "varied")
COUNTS = {"few-shot": 32, "full-shot": 64, "varied": 32}  # control points of every spline method
_FINE_COUNT = 96  # of the optimum, so that it does not share their limits
SHOTS = 20
TOLERANCES = SolverTolerances(violation=1e-3, decrease=1e-4, leeway=0.05)
_GRID = 500  # phases at which the solver sees the circle
_MARGIN = 0.005  # covers the solver's tolerance, and what a path can do between two of those phases
_NEAR = 0.5  # phases farther than this from the circle give no row
_ROW_STARTS = 12 * np.arange(_GRID + 1, dtype=np.uint32)
_CHECKED = np.linspace(0, 1, 10_000)

Path2d = Callable[[Array, int], Array]  # phases (N,) and a derivative order to (N, 2)


@dataclass(frozen=True, eq=False)
class Letter:
    """Means (N, 4) and precisions (N, 4, 4) of (q, dq/dphase) at phases (N,)."""

    phases: Array
    means: Array
    precisions: Array

    @classmethod
    def read(cls, path: Path) -> Letter:
        """The authors' reference, with their 0.001·I added to each covariance."""
        table = loadmat(path, squeeze_me=True)["refTraj"]
        times = table["t"].astype(float)
        units = np.repeat([1.0, times[-1] - times[0]], 2)
        covariances = (np.stack(table["sigma"]) + 1e-3 * np.eye(4)) * np.outer(units, units)
        return cls((times - times[0]) / units[-1], np.stack(table["mu"]) * units, np.linalg.inv(covariances))

    def placed(self, size: float, angle: float, shift: Array) -> Letter:
        """Scaled and turned about the origin, then shifted."""
        cosine, sine = np.cos(angle), np.sin(angle)
        forward = np.kron(np.eye(2), size * np.array([[cosine, -sine], [sine, cosine]]))
        back = np.linalg.inv(forward)
        return Letter(
            self.phases, self.means @ forward.T + np.r_[shift, 0, 0], back.T @ self.precisions @ back
        )

    def at(self, points: Array) -> Letter:
        """Some of its points."""
        return Letter(self.phases[points], self.means[points], self.precisions[points])

    def cost(self, count: int, weight: float = 1.0) -> Quadratic:
        """``weight`` times half the summed squared Mahalanobis distance, in a spline's control points."""
        diagonals = np.zeros((2 * count, 12))
        linear = np.zeros(2 * count)
        constant = tracking_terms(
            _knots(count),
            self.phases,
            self.means,
            weight * self.precisions,
            np.empty((6, 12)),
            diagonals,
            linear,
        )
        return Quadratic(diagonals.T, linear, constant)

    def error(self, path: Path2d) -> float:
        """The mean squared Mahalanobis distance."""
        miss = np.hstack([path(self.phases, 0), path(self.phases, 1)]) - self.means
        return float(np.einsum("ni,nij,nj->", miss, self.precisions, miss)) / len(miss)


@dataclass(frozen=True, eq=False)
class Circle:
    """To stay inside (``side`` 1) or outside (-1) of."""

    centre: Array
    radius: float
    side: int

    def violation(self, path: Path2d) -> float:
        """How far the path trespasses at the worst of 10,000 phases."""
        distances = np.linalg.norm(path(_CHECKED, 0) - self.centre, axis=1)
        return max(float((self.side * (distances - self.radius)).max()), 0.0)

    def starts(self, x: Array) -> list[Array]:
        """Control points x (2M,), and those near an obstacle pushed to each of its four sides."""
        points = x.reshape(-1, 2)
        close = np.linalg.norm(points - self.centre, axis=1, keepdims=True) < self.radius + _NEAR
        pushes = self.radius * np.array([[1, 0], [-1, 0], [0, 1], [0, -1]])
        return [x, *((points + close * push).ravel() for push in pushes)]

    def best(self, cost: Quadratic, starts: list | None = None) -> Solution:
        """The constrained minimum of ``cost``. Staying inside is convex; an obstacle gets several starts."""
        qp = unbounded(cost)
        starts = starts or (self.starts(qp.minimum) if self.side < 0 else [None])
        found = [minimise(qp, self, start, TOLERANCES) for start in starts]
        return min(found, key=lambda solution: (not solution.feasible, solution.cost))

    def __call__(self, x: Array) -> Linearisation:
        """The constraint on control points x (2M,)."""
        first, weights = _grid_basis(len(x) // 2)
        columns = np.empty(12 * _GRID, dtype=np.uint32)
        entries = np.empty(12 * _GRID)
        measures = np.empty((2, _GRID))
        count = circle_rows(first, weights, x, self._description, columns, entries, measures)

        def curvature_band(multipliers: Array) -> Array:
            diagonals = np.zeros((len(x), 12))
            circle_curvature(columns, entries, measures, float(self.side), multipliers, diagonals)
            return diagonals.T

        def curvature(multipliers: Array) -> Array:
            return Quadratic(curvature_band(multipliers), np.zeros(len(x))).hessian()

        rows = SparseRows(_ROW_STARTS[: count + 1], columns, entries, len(x))
        return Linearisation(measures[0, :count], rows, curvature, self.side > 0, curvature_band)

    @cached_property
    def _description(self) -> Array:
        return np.array([*self.centre, self.radius - self.side * _MARGIN, self.side, _NEAR])


@dataclass(frozen=True, eq=False)
class Task:
    """One round, and a ``meta.online.MetaTask``. A method sees ``shown`` before it answers, and ``letter`` after."""

    key: str
    letter: Letter
    shown: Letter
    circle: Circle
    count: int

    def problem(self, data: Letter) -> AdaptationProblem:
        """Follow ``data`` and respect the circle."""
        free = np.full(2 * self.count, np.inf)
        return AdaptationProblem(data.cost(self.count), -free, free, self.circle, TOLERANCES)

    def starts(self, cost: Quadratic) -> list:
        """For a solver. They come from the data's ``cost`` alone, since a prior leans to one side of an obstacle."""
        return self.circle.starts(unbounded(cost).minimum) if self.circle.side < 0 else [None]

    def sample(self, rng: np.random.Generator, count: int | None = None) -> Letter:
        """A fresh draw of points, by default as many as were shown."""
        return self.letter.at(rng.permutation(len(self.letter.phases))[: count or len(self.shown.phases)])

    def split(self, rng: np.random.Generator) -> tuple[AdaptationProblem, Quadratic]:
        """A fresh training set, and the error over all points."""
        return self.problem(self.sample(rng)), self._error

    @cached_property
    def solution(self) -> Array:
        """Control points (2M,) fitted to all the data, under the circle."""
        return self.circle.best(self._error).x

    @cached_property
    def reference(self) -> Array:
        """Control points (2M,) fitted to all the data, without the circle."""
        return unbounded(self._error).minimum

    @property
    def spread(self) -> Array:
        """The data's precision on the control points, as the band of the error's Hessian."""
        return self._error.band

    @cached_property
    def optimum(self) -> float:
        """The least error with all the data and a finer spline."""
        return self.circle.best(self.letter.cost(_FINE_COUNT, 2 / len(self.letter.phases))).cost

    @cached_property
    def _error(self) -> Quadratic:
        return self.letter.cost(self.count, 2 / len(self.letter.phases))


class Unbent:
    """A task whose solution is its reference, for the methods that predict that."""

    def __init__(self, task: Task) -> None:
        self.key = task.key
        self.solution = task.reference
        self.spread = task.spread
        self.split = task.split


def following(mean: Array, spread: Array | None) -> Quadratic:
    """The cost of leaving the control points ``mean`` (2M,). Without a spread, all are equally stiff."""
    band = np.ones((1, len(mean))) if spread is None else np.asfortranarray(spread)
    pull = Quadratic(band, np.zeros(len(mean))).times(mean)
    return Quadratic(band, -pull, float(mean @ pull) / 2)


PREDICTOR = Predictor(2, following)


def draw(letter: Letter, protocol: str, seed: int, rounds: int) -> list[Task]:
    """A protocol's tasks, in order."""
    rng, tasks = np.random.default_rng([seed, PROTOCOLS.index(protocol)]), []
    for index in range(rounds):
        if protocol == "full-shot":
            tasks.append(
                Task(str(index), letter, letter, Circle(rng.normal(size=2), 2.0, -1), COUNTS[protocol])
            )
            continue
        size, angle, centre = 1.0, 0.0, np.zeros(2)
        if protocol == "varied":
            size, angle, centre = rng.normal(1, 0.15), rng.normal(0, 0.25), rng.normal(size=2)
        placed = letter.placed(size, angle, rng.normal(0, 2, 2))
        shown = placed.at(np.sort(rng.permutation(len(letter.phases))[:SHOTS]))
        tasks.append(Task(str(index), placed, shown, Circle(centre, 6.0, 1), COUNTS[protocol]))
    return tasks


def unbounded(cost: Quadratic) -> BoxedQp:
    """The cost with no bounds on its variables."""
    free = np.full(len(cost.linear), np.inf)
    return BoxedQp(cost, -free, free)


def as_path(x: Array) -> Path2d:
    """The spline with control points x (2M,)."""
    return BSpline.construct_fast(_knots(x.size // 2), x.reshape(-1, 2).astype(float), spline.DEGREE)


@cache
def _knots(count: int) -> Array:
    return spline.knots(count)


@cache
def _grid_basis(count: int) -> tuple[Array, Array]:
    return spline.local_basis(count, np.linspace(0, 1, _GRID))
