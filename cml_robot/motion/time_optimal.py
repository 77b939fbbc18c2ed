"""The time-optimal parameterisation of a path, under limits on velocity, acceleration and jerk.

The unknown is the squared rate x(s) = ṡ² of the phase s, a cubic B-spline. With primes for d/ds,

    q̇ = q'√x        q̈ = q''x + q'x'/2        jerk = (q'''x + 3q''x'/2 + q'x''/2) √x

and the duration ∫ ds/√x is convex in x. The limits on velocity and acceleration are linear in x, and those on jerk are
linearised at each step of a primal-dual interior-point method. Every iterate keeps all the limits.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.interpolate import BSpline
from scipy.linalg import solveh_banded

from cml_robot.util import deadline
from cml_robot.util.arrays import Array

SAMPLES = np.linspace(0, 1, 4)  # where in each piece the limits are imposed
_WIDTH = 4  # coefficients that act on a piece
_GAP = 1e-3  # share of the duration that may be left to gain
_MOST_STEPS = 100
_CENTRING = 0.4  # share of the duality gap that a step aims to leave
_TO_BOUNDARY = 0.95
_BEZIER = (
    np.array([[1, 4, 1, 0], [0, 4, 2, 0], [0, 2, 4, 0], [0, 1, 4, 1]]) / 6
)  # of a piece, from its coefficients


@dataclass(frozen=True, eq=False)
class PathLimits:
    """Limits on each of P equal pieces of the phase.

    Attributes:
        phase_rate: The highest ṡ at each of a piece's ``SAMPLES``, (P, S), 1/s.
        velocity: (P, D).
        acceleration: (P, D).
        jerk: (P, D).
    """

    phase_rate: Array
    velocity: Array
    acceleration: Array
    jerk: Array


def sample_phases(pieces: int) -> Array:
    """(P, S): the phases at which the limits are imposed."""
    return (np.arange(pieces)[:, None] + SAMPLES) / pieces


def quickest_squared_rate(path: BSpline, limits: PathLimits) -> BSpline:
    """The x(s) > 0 that follows ``path`` in the least time, with ``limits`` kept at the samples."""
    problem = _Problem(path, limits)
    coefficients = problem.slow_start()
    slack = problem.slack(coefficients)
    multipliers = problem.duration(coefficients) / len(slack) / slack
    for _ in range(_MOST_STEPS):
        deadline.check()
        coefficients, multipliers, gap = _step(problem, coefficients, multipliers)
        if gap < _GAP * problem.duration(coefficients):
            break
    return BSpline(_knots(len(limits.velocity)), coefficients, _WIDTH - 1)


class _Problem:
    """The duration and the limits as functions of x's coefficients (P + 3,).

    A row acts on the four coefficients of its piece, so rows are kept as (P, rows, 4). Each is divided by its limit.
    """

    def __init__(self, path: BSpline, limits: PathLimits) -> None:
        pieces = len(limits.velocity)
        phases = sample_phases(pieces)
        tangent, curvature, torsion = (path(phases, order)[..., None] for order in (1, 2, 3))
        value, slope, bend = (_basis(pieces, order)[None, :, None, :] for order in range(3))

        share_of_velocity = np.abs(tangent[..., 0] / limits.velocity[:, None]).max(axis=2)
        ceiling = np.maximum(share_of_velocity, 1 / limits.phase_rate) ** 2
        velocity = ceiling[..., None] * value[:, :, 0]
        acceleration = (curvature * value + tangent * slope / 2) / limits.acceleration[:, None, :, None]
        acceleration = acceleration.reshape(pieces, -1, _WIDTH)
        jerk = torsion * value + 1.5 * curvature * slope + tangent * bend / 2

        self._value = _basis(pieces, 0)
        self._linear = np.concatenate([velocity, acceleration, -acceleration], axis=1)
        self._jerk = jerk / limits.jerk[:, None, :, None]  # (P, S, D, 4), still to be multiplied by √x
        self._weights = np.array([1, 3, 3, 1]) / (8 * pieces)  # Simpson's 3/8 rule on SAMPLES

    def slow_start(self) -> Array:
        """A constant x that is well within the limits."""
        for_linear = 1 / self._linear.sum(axis=2).max()
        for_jerk = max(np.abs(self._jerk.sum(axis=3)).max(), 1e-12) ** (-2 / 3)
        return np.full(len(self._linear) + _WIDTH - 1, min(for_linear, for_jerk) / 2)

    def duration(self, coefficients: Array) -> float:
        return float((self._weights / np.sqrt(self._at_samples(coefficients))).sum())

    def duration_derivatives(self, coefficients: Array) -> tuple[Array, Array]:
        """The gradient (P + 3,), and the Hessian's block of each piece, (P, 4, 4)."""
        x = self._at_samples(coefficients)
        gradient = _summed((-0.5 * self._weights * x**-1.5) @ self._value)
        weighted = (0.75 * self._weights * x**-2.5)[..., None] * self._value
        return gradient, self._value.T @ weighted

    def slack(self, coefficients: Array) -> Array:
        """(P, R): the share of each limit that is left, and last the Bézier points of x, which must be positive."""
        pieces = len(self._linear)
        used = _applied(self._linear, coefficients)
        jerk = _applied(self._jerk_rows(coefficients).reshape(pieces, -1, _WIDTH), coefficients)
        return np.concatenate([1 - used, 1 - jerk, 1 + jerk, _windows(coefficients) @ _BEZIER.T], axis=1)

    def rows(self, coefficients: Array) -> Array:
        """(P, R, 4): minus the Jacobian of ``slack``."""
        pieces = len(self._linear)
        at_fixed_x = self._jerk_rows(coefficients)
        jerk = at_fixed_x @ _windows(coefficients)[:, None, :, None]
        x = self._at_samples(coefficients)[..., None, None]
        jerk_rows = (at_fixed_x + jerk / (2 * x) * self._value[:, None]).reshape(pieces, -1, _WIDTH)
        positivity = np.broadcast_to(-_BEZIER, (pieces, *_BEZIER.shape))
        return np.concatenate([self._linear, jerk_rows, -jerk_rows, positivity], axis=1)

    def _jerk_rows(self, coefficients: Array) -> Array:
        return self._jerk * np.sqrt(self._at_samples(coefficients))[..., None, None]

    def _at_samples(self, coefficients: Array) -> Array:
        return _windows(coefficients) @ self._value.T


def _step(problem: _Problem, coefficients: Array, multipliers: Array) -> tuple[Array, Array, float]:
    """A Newton step along the central path. Returns the next iterate, and what was left to gain in s."""
    slack = problem.slack(coefficients)
    rows = problem.rows(coefficients)
    gradient, hessian = problem.duration_derivatives(coefficients)
    gap = float((multipliers * slack).sum())
    central_multipliers = _CENTRING * gap / slack.size / slack

    stiffness = multipliers / slack
    blocks = hessian + rows.transpose(0, 2, 1) @ (stiffness[..., None] * rows)
    barrier_gradient = gradient + _summed((central_multipliers[:, None] @ rows)[:, 0])
    change = solveh_banded(_banded(blocks), -barrier_gradient, lower=True)
    slack_change = -_applied(rows, change)
    multiplier_change = central_multipliers - multipliers - stiffness * slack_change

    length = _TO_BOUNDARY * _longest(slack, slack_change)
    # The jerk is not linear, so its rows may promise more room than there is.
    while (problem.slack(coefficients + length * change) < (1 - _TO_BOUNDARY) / 2 * slack).any():
        length *= 0.7
    dual_length = _TO_BOUNDARY * _longest(multipliers, multiplier_change)
    left_to_gain = max(gap, -float(barrier_gradient @ change))
    return coefficients + length * change, multipliers + dual_length * multiplier_change, left_to_gain


def _longest(values: Array, change: Array) -> float:
    """The largest share of ``change``, at most 1, that leaves positive ``values`` at zero or more."""
    return 1 / max(1.0, float((-change / values).max()))


def _knots(pieces: int) -> Array:
    return np.arange(1 - _WIDTH, pieces + _WIDTH) / pieces


def _basis(pieces: int, derivative: int) -> Array:
    """(S, 4): a derivative of x at a piece's samples, from its coefficients. It is the same for every piece."""
    on_one_piece = BSpline(_knots(1), np.eye(_WIDTH), _WIDTH - 1)
    return on_one_piece(SAMPLES, derivative) * pieces**derivative


def _windows(coefficients: Array) -> Array:
    """(P, 4): the coefficients of each piece."""
    return sliding_window_view(coefficients, _WIDTH)


def _applied(rows: Array, coefficients: Array) -> Array:
    """(P, R), from rows (P, R, 4)."""
    return (rows @ _windows(coefficients)[..., None])[..., 0]


def _summed(by_piece: Array) -> Array:
    """(P + 3,), from each piece's terms (P, 4) for its own coefficients."""
    total = np.zeros(len(by_piece) + _WIDTH - 1)
    for column in range(_WIDTH):
        total[column : column + len(by_piece)] += by_piece[:, column]
    return total


def _banded(blocks: Array) -> Array:
    """LAPACK's lower band (4, P + 3) of the sum of overlapping blocks (P, 4, 4)."""
    band = np.zeros((_WIDTH, len(blocks) + _WIDTH - 1))
    for row, column in zip(*np.tril_indices(_WIDTH)):
        band[row - column, column : column + len(blocks)] += blocks[:, row, column]
    return band
