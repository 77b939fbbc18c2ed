"""Cholesky's method and a semismooth Newton method for banded matrices. Work is linear in their size.

A band (n, b) holds a symmetric matrix or a lower triangle by columns: band[j, i] is the entry in row j + i.
"""

from __future__ import annotations

import numpy as np

from cml_robot.util.arrays import Array
from cml_robot.util.compiled import allocating, bulky, compiled, summing

# How ``penalised_step`` ends.
MET = 0
CONTRADICTORY = 1  # more stiffness does not help
UNFINISHED = 2  # the iterations ran out, or rounding made the matrix indefinite
BEYOND_BAND = 3  # a row does not fit, so nothing was done

PADDING = 3  # zeros after each column of a factor, so that four columns can be subtracted at once
_STIFFENING = 10.0
_BOUND_WEIGHT = 10.0  # a bound is this much stiffer than a row of unit length


@summing
def _dot(a: Array, b: Array) -> float:
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@summing
def add_scaled(target: Array, factor: float, source: Array) -> None:
    """target += factor · source, as far as the target goes."""
    for i in range(len(target)):
        target[i] += factor * source[i]


@summing
def _subtract_four(column: Array, a: Array, b: Array, c: Array, d: Array) -> None:
    """The part of four earlier columns, each given from the row of this one's diagonal."""
    wa = a[0]
    wb = b[0]
    wc = c[0]
    wd = d[0]
    for i in range(len(a)):
        column[i] -= wa * a[i] + wb * b[i] + wc * c[i] + wd * d[i]


@bulky
def factorise(band: Array, free: Array, factor: Array, first: int) -> bool:
    """Write L, from column ``first`` on, to ``factor`` (n, b + PADDING). Returns whether it exists.

    Variables that are not ``free`` get a row and a column of the identity.
    """
    size, width = band.shape
    for j in range(first, size):
        column = factor[j]
        for i in range(width):
            is_kept = free[j] and j + i < size and free[j + i]
            column[i] = band[j, i] if is_kept else 0.0
        if not free[j]:
            column[0] = 1.0
            continue
        reach = min(j, width - 1)
        length = min(width, size - j)
        k = 1
        while k + 3 <= reach:
            nearest = factor[j - k, k : min(width, k + length)]
            _subtract_four(
                column,
                nearest,
                factor[j - k - 1, k + 1 :],
                factor[j - k - 2, k + 2 :],
                factor[j - k - 3, k + 3 :],
            )
            k += 4
        while k <= reach:
            add_scaled(column[: width - k], -factor[j - k, k], factor[j - k, k:])
            k += 1
        if not column[0] > 0:
            return False
        scale = 1 / np.sqrt(column[0])
        for i in range(length):
            column[i] *= scale
    return True


@bulky
def solve(factor: Array, x: Array) -> None:
    """Replace x (n,) by (L Lᵀ)⁻¹ x."""
    size = len(x)
    width = factor.shape[1] - PADDING
    for j in range(size):
        x[j] /= factor[j, 0]
        add_scaled(x[j + 1 : j + width], -x[j], factor[j, 1:])
    for j in range(size - 1, -1, -1):
        x[j] = (x[j] - _dot(x[j + 1 : j + width], factor[j, 1:])) / factor[j, 0]


@bulky
def _multiply(band: Array, x: Array, product: Array) -> None:
    width = band.shape[1]
    for j in range(len(x)):
        product[j] = _dot(x[j : j + width], band[j])
    for j in range(len(x)):
        add_scaled(product[j + 1 : j + width], x[j], band[j, 1:])


@bulky
def _add_square(band: Array, first: int, row: Array, weight: float) -> None:
    """Add weight · a aᵀ, for a vector a that is ``row`` from entry ``first`` on."""
    for j in range(len(row)):
        add_scaled(band[first + j, : len(row) - j], weight * row[j], row[j:])


@bulky
def _line_minimum(slope: float, curvature: float, residuals: Array, rates: Array, stiffness: float) -> float:
    """The t that minimises slope t + curvature t² / 2 + stiffness Σ min(residual + t rate, 0)² / 2."""
    low = 0.0
    high = np.inf
    t = 1.0
    for _ in range(30):
        derivative = slope + curvature * t
        second = curvature
        for i in range(len(residuals)):
            residual = residuals[i] + t * rates[i]
            if residual < 0:
                derivative += stiffness * residual * rates[i]
                second += stiffness * rates[i] ** 2
        following = t - derivative / second
        if not abs(following - t) > 1e-9 * t:
            break
        if derivative > 0:
            high = t
        else:
            low = t
        t = following if low < following < high else (low + high) / 2
    return t


@allocating
def _residuals(values: Array, x: Array, bounds: Array) -> Array:
    """At a step of zero: of the rows, then of the lower bounds, then of the upper ones."""
    count = len(values)
    size = len(x)
    residuals = np.empty(count + 2 * size)
    for i in range(count):
        residuals[i] = values[i]
    for j in range(size):
        residuals[count + j] = _BOUND_WEIGHT * (x[j] - bounds[0, j])
        residuals[count + size + j] = _BOUND_WEIGHT * (bounds[1, j] - x[j])
    return residuals


@compiled
def assess(band: Array, linear: Array, x: Array, values: Array) -> tuple[float, float, float]:
    """xᵀHx / 2 + linear · x; by how much the worst of the rows' ``values`` is below zero; and the sum of such squares."""
    curved = np.empty(len(x))
    _multiply(band, x, curved)
    worst = 0.0
    squares = 0.0
    for i in range(len(values)):
        if values[i] < 0:
            worst = max(worst, -values[i])
            squares += values[i] ** 2
    return _dot(x, curved) / 2 + _dot(x, linear), worst, squares


@compiled
def penalised_step(
    band: Array,
    linear: Array,
    free: Array,
    bounds: Array,
    x: Array,
    share: float,
    values: Array,
    first: Array,
    coefficients: Array,
    stiffness: float,
    stiffest: float,
    tolerance: float,
    precision: float,
    most_steps: int,
) -> tuple[Array, float, float, float, int]:
    """The d that minimises share (Hx + linear) · d + dᵀHd / 2 + stiffness Σᵢ min(valueᵢ + aᵢ · d, 0)² / 2.

    The function is piecewise quadratic. Each Newton step takes the piece that it is on, and goes to the exact minimum
    along its direction. The stiffness is then raised, up to ``stiffest``, until no row is missed by ``tolerance``.

    Args:
        band: H, (n, b).
        free: The variables that may move, (n,).
        bounds: Lower and upper, on x + d, (2, n). They are charged like rows, and d is clipped to them at the end.
        first, coefficients: Row aᵢ is coefficients[i], of at most b entries, from entry first[i] on.
        precision: A Newton direction p is the last at its stiffness if pᵀHp is below this share of dᵀHd.
        most_steps: Of Newton's method, at each stiffness.

    Returns:
        d (n,), its largest entry's size, dᵀHd, the stiffness that it belongs to, and how the search ended.
    """
    size, width = band.shape
    count, row_width = coefficients.shape
    for i in range(count):
        if row_width > width or not 0 <= first[i] <= size - row_width:
            return np.zeros(size), 0.0, 0.0, stiffness, BEYOND_BAND
    residuals = _residuals(values, x, bounds)
    rates = np.zeros(len(residuals))
    weights = np.zeros(len(residuals))  # with which each row is in the matrix
    matrix = band.copy()
    factor = np.zeros((size, width + PADDING))
    pull = np.empty(size)  # the gradient of the cost alone, at the step so far
    _multiply(band, x, pull)
    for j in range(size):
        pull[j] = share * (pull[j] + linear[j])
    step = np.zeros(size)
    direction = np.zeros(size)
    curved = np.zeros(size)

    stale = 0  # the first column of the factor that is out of date
    steps = 0
    missed = np.inf
    is_settled = False
    size_of_step = 0.0  # dᵀHd
    status = UNFINISHED
    while True:
        for j in range(size):
            direction[j] = -pull[j]
        for i in range(len(residuals)):
            weight = stiffness if residuals[i] < 0 else 0.0
            if weight == 0 and weights[i] == 0:
                continue
            if i < count:
                j = first[i]
                add_scaled(direction[j : j + row_width], -weight * residuals[i], coefficients[i])
                if weight != weights[i]:
                    _add_square(matrix, j, coefficients[i], weight - weights[i])
            else:
                j = (i - count) % size
                sign = 1.0 if i < count + size else -1.0
                direction[j] -= weight * residuals[i] * sign * _BOUND_WEIGHT
                matrix[j, 0] += (weight - weights[i]) * _BOUND_WEIGHT**2
            if weight != weights[i]:
                stale = min(stale, j)
                weights[i] = weight

        if stale == size or is_settled:  # a step that ends on its own piece ends at the minimum
            missed_before = missed
            missed = 0.0
            for i in range(len(residuals)):
                missed = max(missed, -residuals[i])
            if missed <= tolerance:
                status = MET
                break
            if stiffness >= stiffest:
                status = CONTRADICTORY if missed > 0.9 * missed_before else UNFINISHED
                break
            stiffness = min(stiffness * _STIFFENING, stiffest)
            steps = 0
            is_settled = False
            continue
        steps += 1
        if steps > most_steps or not factorise(matrix, free, factor, stale):
            break
        stale = size

        for j in range(size):
            if not free[j]:
                direction[j] = 0.0
        solve(factor, direction)
        _multiply(band, direction, curved)
        for i in range(count):
            rates[i] = _dot(coefficients[i], direction[first[i] :])
        for j in range(size):
            rates[count + j] = _BOUND_WEIGHT * direction[j]
            rates[count + size + j] = -_BOUND_WEIGHT * direction[j]
        curvature = _dot(curved, direction)
        length = _line_minimum(_dot(pull, direction), curvature, residuals, rates, stiffness)
        size_of_step += length * (2 * _dot(curved, step) + length * curvature)
        is_settled = curvature < precision * size_of_step
        add_scaled(step, length, direction)
        add_scaled(pull, length, curved)
        add_scaled(residuals, length, rates)

    longest = 0.0
    for j in range(size):
        step[j] = min(max(step[j], bounds[0, j] - x[j]), bounds[1, j] - x[j])
        longest = max(longest, abs(step[j]))
    _multiply(band, step, curved)
    return step, longest, _dot(step, curved), stiffness, status


@compiled
def inverse_band(band: Array, free: Array) -> Array:
    """The entries of H⁻¹ over the free variables that lie within the band, by Takahashi's recurrence.

    Returns:
        (n, 2b - 1), whose entry [j, b - 1 + i] is in column j and row j + i. Empty if H is not positive definite.
    """
    size, width = band.shape
    factor = np.zeros((size, width + PADDING))
    if not factorise(band, free, factor, 0):
        return np.zeros((0, 2 * width - 1))
    inverse = np.zeros((size, 2 * width - 1))
    diagonal = width - 1
    for j in range(size - 1, -1, -1):
        if not free[j]:
            continue
        below = factor[j, 1 : min(width, size - j)]
        for i in range(1, len(below) + 1):
            entry = -_dot(below, inverse[j + i, diagonal + 1 - i :]) / factor[j, 0]
            inverse[j, diagonal + i] = entry
            inverse[j + i, diagonal - i] = entry
        inverse[j, diagonal] = (1 / factor[j, 0] - _dot(below, inverse[j, width:])) / factor[j, 0]
    return inverse
