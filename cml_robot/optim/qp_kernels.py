"""The dual active-set method of Goldfarb and Idnani, for a banded Hessian and sparse rows.

It starts at the unconstrained minimum and takes on one violated constraint aᵀx ≥ b at a time. With the active
constraints A, a unit of the new multiplier lowers theirs by r and moves x by z:

    r = (A H⁻¹ Aᵀ)⁻¹ A H⁻¹ a          z = H⁻¹ (a - Aᵀr)

A constraint whose multiplier reaches zero on the way is dropped. H = LLᵀ is given as ``factor`` (n, b), with
factor[j, i] = L[j + i, j], and A H⁻¹ Aᵀ = RᵀR is kept up to date as ``triangle``, which holds Rᵀ.

Constraints are numbered: m rows in CSR form, then n lower bounds, then n upper bounds.
"""

from __future__ import annotations

import math

import numpy as np

from cml_robot.util.arrays import Array
from cml_robot.util.compiled import borrowing, bulky, compiled

SOLVED, INFEASIBLE, UNFINISHED, FULL = range(4)

_FEASIBLE = 1e-10  # a constraint missed by less is met
_DRIFT = 1e-6  # an active constraint that is off by more shows that rounding has spoiled the answer
_DEPENDENT = 1e-13  # squared sine of the angle below which a constraint lies in the span of the active ones
_NEGLIGIBLE = 1e-11  # share of a constraint below which an active one takes no part in it
_REFINEMENTS = 3

Rows = tuple[Array, Array, Array]  # CSR: where each row starts (m + 1,), its columns, and its entries


@borrowing
def _dot(rows: Rows, constraint: int, vector: Array) -> float:
    """aᵀ vector."""
    starts, columns, entries = rows
    bound = constraint - (len(starts) - 1)
    if bound >= len(vector):
        return -vector[bound - len(vector)]
    if bound >= 0:
        return vector[bound]
    total = 0.0
    for entry in range(starts[constraint], starts[constraint + 1]):
        total += entries[entry] * vector[columns[entry]]
    return total


@compiled
def multiply(rows: Rows, vector: Array, product: Array) -> None:
    """product (m,) = rows @ vector."""
    for row in range(len(product)):
        product[row] = _dot(rows, row, vector)


@borrowing
def _add(rows: Rows, constraint: int, vector: Array) -> None:
    """vector += a."""
    starts, columns, entries = rows
    bound = constraint - (len(starts) - 1)
    if bound >= len(vector):
        vector[bound - len(vector)] -= 1.0
    elif bound >= 0:
        vector[bound] += 1.0
    else:
        for entry in range(starts[constraint], starts[constraint + 1]):
            vector[columns[entry]] += entries[entry]


@bulky
def _solve_hessian(factor: Array, pivots: Array, vector: Array) -> float:
    """Replace v (n,) by H⁻¹v, and return vᵀH⁻¹v. ``pivots`` (n,) are 1 / L[j, j], or zero for a fixed variable."""
    size, width = factor.shape
    norm = 0.0
    for column in range(size):
        value = vector[column] * pivots[column]
        vector[column] = value
        if value != 0.0:
            norm += value * value
            for below in range(1, min(width, size - column)):
                vector[np.uint64(column + below)] -= factor[column, below] * value
    for column in range(size - 1, -1, -1):
        value = vector[column]
        for below in range(min(width, size - column) - 1, 0, -1):
            value -= factor[np.uint64(column), np.uint64(below)] * vector[np.uint64(column + below)]
        vector[column] = value * pivots[column]
    return norm


@bulky
def _solve_active(triangle: Array, count: int, residual: Array) -> None:
    """Replace ``residual`` by (RᵀR)⁻¹ residual, and add R⁻ᵀ residual to row ``count`` of ``triangle``."""
    for row in range(count):
        value = residual[row]
        for column in range(row):
            value -= triangle[row, column] * residual[column]
        residual[row] = value / triangle[row, row]
        triangle[count, row] += residual[row]
    for row in range(count - 1, -1, -1):
        value = residual[row] / triangle[row, row]
        residual[row] = value
        for column in range(row):
            residual[column] -= triangle[row, column] * value


@bulky
def _remove(triangle: Array, count: int, place: int) -> None:
    """Delete a row of ``triangle``, and make it triangular again by Givens rotations."""
    for row in range(place, count - 1):
        for column in range(row + 2):
            triangle[row, column] = triangle[row + 1, column]
    for column in range(place, count - 1):
        length = math.sqrt(triangle[column, column] ** 2 + triangle[column, column + 1] ** 2)
        cosine = triangle[column, column] / length
        sine = triangle[column, column + 1] / length
        for row in range(column, count - 1):
            left = triangle[row, column]
            right = triangle[row, column + 1]
            triangle[row, column] = cosine * left + sine * right
            triangle[row, column + 1] = cosine * right - sine * left


@compiled
def project(
    factor: Array,
    pivots: Array,
    rows: Rows,
    least: Array,
    compliance: float,
    iterations: int,
    stop: Array,
    x: Array,
    multipliers: Array,
    numbers: Array,
    work: Array,
) -> int:
    """Move ``x`` (n,) to the nearest point, in the norm of H, that meets the constraints.

    Args:
        least: b, (m + 2n,).
        compliance: A row may be missed by this much for each unit of its multiplier. Bounds may not.
        iterations: The most constraints to take on or drop.
        stop: (1,); gives up once this is true.
        multipliers: (m + 2n,), zero on entry.
        numbers: Integers (m + 2n + k,) to work in.
        work: (2k + 5, k) to work in, for fewer than k active constraints. k > n.

    Returns:
        SOLVED; INFEASIBLE if a combination of constraints contradicts another; UNFINISHED if iterations, time or
        precision ran out; or FULL if k is too small.
    """
    size = len(x)
    row_count = len(least) - 2 * size
    candidates = numbers[: len(least)]
    active = numbers[len(least) :]
    direction = work[0, :size]  # z
    response = work[1, :size]  # H⁻¹a
    shares = work[2]  # r
    residual = work[3]
    norms = work[4]  # √(aᵀH⁻¹a) of each active constraint
    capacity = work.shape[1]
    triangle = work[5 : 5 + capacity]
    responses = work[5 + capacity :]  # H⁻¹a of each active constraint
    candidate_count = 0
    count = 0
    new = -1
    missing = 0.0
    norm = 0.0
    for _ in range(iterations):
        if stop[0]:
            break

        # Take the most violated candidate. Only when all are met is every constraint looked at again.
        # Neighbouring rows tend to be alike, so one that is less violated than its neighbour is no candidate.
        scanned_all = False
        while new < 0:
            missing = _FEASIBLE
            kept = 0
            previous = 0.0
            for place in range(len(least) if scanned_all else candidate_count):
                constraint = place if scanned_all else candidates[place]
                shortfall = least[constraint] - _dot(rows, constraint, x)
                is_neighbour = scanned_all and constraint < row_count
                if multipliers[constraint] > 0.0:
                    give = compliance * multipliers[constraint] if constraint < row_count else 0.0
                    if abs(shortfall - give) > _DRIFT * (1 + abs(least[constraint])):
                        return UNFINISHED
                elif shortfall > _FEASIBLE and (shortfall > previous or not is_neighbour):
                    if is_neighbour and kept > 0 and candidates[kept - 1] == constraint - 1:
                        kept -= 1
                    candidates[kept] = constraint
                    kept += 1
                    if shortfall > missing:
                        missing = shortfall
                        new = constraint
                previous = 0.0 if multipliers[constraint] > 0.0 else shortfall
            candidate_count = kept
            if new < 0 and scanned_all:
                return SOLVED
            scanned_all = True

        # Find r and z. They start at 0 and H⁻¹a, and are corrected by what z still moves the active constraints.
        own_compliance = compliance if new < row_count else 0.0
        if multipliers[new] == 0.0:
            for column in range(size):
                response[column] = 0.0
            _add(rows, new, response)
            norm = math.sqrt(_solve_hessian(factor, pivots, response) + own_compliance)
        for column in range(size):
            direction[column] = response[column]
        for place in range(count):
            shares[place] = 0.0
            triangle[count, place] = 0.0
        curvature = 0.0  # by how much a unit of the new multiplier lowers ``missing``
        for refinement in range(_REFINEMENTS + 1):
            curvature = _dot(rows, new, direction) + own_compliance
            error = 0.0
            for place in range(count):
                give = compliance * shares[place] if active[place] < row_count else 0.0
                residual[place] = _dot(rows, active[place], direction) - give
                curvature -= shares[place] * residual[place]  # cancels the rounding in z, to first order
                error = max(error, abs(residual[place]))
            if refinement == _REFINEMENTS or error * missing <= 0.01 * _FEASIBLE * curvature:
                break
            _solve_active(triangle, count, residual)
            for place in range(count):
                change = residual[place]
                shares[place] += change
                for column in range(size):
                    direction[column] -= change * responses[place, column]

        # Go until the new constraint is met, or until an active one lets go.
        is_dependent = curvature <= _DEPENDENT * norm**2
        step = math.inf if is_dependent else missing / curvature
        leaving = -1
        rounding = _FEASIBLE
        for place in range(count):
            rounding += _FEASIBLE * abs(shares[place])
            takes_part = shares[place] * norms[place] > _NEGLIGIBLE * norm
            if takes_part and multipliers[active[place]] < step * shares[place]:
                step = multipliers[active[place]] / shares[place]
                leaving = place
        if not step < math.inf:
            return INFEASIBLE if is_dependent and own_compliance == 0.0 and missing > rounding else UNFINISHED
        if not is_dependent:
            missing -= step * curvature
            for column in range(size):
                x[column] += step * direction[column]
        multipliers[new] += step
        for place in range(count):
            # An active constraint is known by a multiplier above zero.
            multipliers[active[place]] = max(multipliers[active[place]] - step * shares[place], 1e-300)

        if leaving >= 0:
            multipliers[active[leaving]] = 0.0
            _remove(triangle, count, leaving)
            count -= 1
            for place in range(leaving, count):
                active[place] = active[place + 1]
                norms[place] = norms[place + 1]
                for column in range(size):
                    responses[place, column] = responses[place + 1, column]
        else:
            triangle[count, count] = math.sqrt(curvature)
            active[count] = new
            norms[count] = norm
            for column in range(size):
                responses[count, column] = response[column]
            count += 1
            new = -1
            if count == capacity:
                return FULL
    return UNFINISHED
