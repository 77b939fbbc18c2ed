"""The letter tasks' cost and constraint, on the control points x (2M,) of a quintic spline in the plane."""

from __future__ import annotations

import math

import numpy as np

from cml_robot.util.arrays import Array
from cml_robot.util.compiled import compiled


@compiled
def circle_rows(
    first: Array, weights: Array, x: Array, circle: Array, columns: Array, entries: Array, measures: Array
) -> int:
    """Linearise the room that the path has in a circle, at the phases where it has little.

    Args:
        first, weights: The local basis B at N phases, (N,) and (N, 6).
        circle: The centre's two coordinates; the radius; the side, 1 to stay inside or -1 to stay outside; and the
            room from which a phase gives no row.
        columns, entries: (12N,); get the room's gradient -side · Bᵀ normal, twelve entries for each row.
        measures: (2, N); gets each row's room, and the distance from the centre.

    Returns:
        The number of rows.
    """
    side = circle[3]
    count = 0
    for phase in range(len(first)):
        start = 2 * first[phase]
        across = -circle[0]
        up = -circle[1]
        for point in range(6):
            across += weights[phase, point] * x[np.uint64(start + 2 * point)]
            up += weights[phase, point] * x[np.uint64(start + 2 * point + 1)]
        distance = math.sqrt(across * across + up * up) + 1e-12
        room = side * (circle[2] - distance)
        if room >= circle[4]:
            continue
        measures[0, count] = room
        measures[1, count] = distance
        scale = -side / distance
        for point in range(6):
            entry = 12 * count + 2 * point
            columns[entry] = start + 2 * point
            columns[entry + 1] = start + 2 * point + 1
            entries[entry] = weights[phase, point] * scale * across
            entries[entry + 1] = weights[phase, point] * scale * up
        count += 1
    return count


@compiled
def circle_curvature(
    columns: Array, entries: Array, measures: Array, side: float, multipliers: Array, diagonals: Array
) -> None:
    """Add C = side · Σ μ ttᵀ / distance to ``diagonals`` (2M, 12), with C[j + i, j] at [j, i].

    t is a row of ``circle_rows`` with the normal turned by a right angle.
    """
    for row in range(len(multipliers)):
        if multipliers[row] == 0.0:
            continue
        scale = side * multipliers[row] / measures[1, row]
        for one in range(12):
            for other in range(one, 12):
                sign = 1 - 2 * ((one + other) % 2)
                product = entries[12 * row + (one ^ 1)] * entries[12 * row + (other ^ 1)]
                diagonals[columns[12 * row + one], other - one] += sign * scale * product


@compiled
def tracking_terms(
    knots: Array, phases: Array, means: Array, precisions: Array, work: Array, diagonals: Array, linear: Array
) -> float:
    """Expand Σₙ ½ (Dₙx - meanₙ)ᵀ precisionₙ (Dₙx - meanₙ), where Dₙx is (q, dq/dphase) at a phase.

    Args:
        knots: (M + 6,), evenly spaced between the ends.
        phases, means, precisions: (N,), (N, 4) and (N, 4, 4).
        work: (6, 12) to work in.
        diagonals: (2M, 12), zero on entry; gets H[j + i, j] at [j, i].
        linear: (2M,), zero on entry; gets the linear term.

    Returns:
        The constant term.
    """
    spans = len(knots) - 11
    constant = 0.0
    for sample in range(len(phases)):
        phase = phases[sample]
        first = min(int(phase * spans), spans - 1)

        # De Boor's recursion leaves the six basis values in work[0], and their slopes in work[1].
        work[0, 0] = 1.0
        for degree in range(1, 6):
            value = 0.0
            slope = 0.0
            for point in range(degree):
                left = knots[first + 6 + point - degree]
                right = knots[first + 6 + point]
                share = work[0, point] / (right - left)
                work[0, point] = value + (right - phase) * share
                work[1, point] = slope - degree * share
                value = (phase - left) * share
                slope = degree * share
            work[0, degree] = value
            work[1, degree] = slope

        # work[2:] = precision · D.
        for state in range(4):
            for column in range(12):
                by_position = precisions[sample, state, column % 2] * work[0, column // 2]
                by_velocity = precisions[sample, state, 2 + column % 2] * work[1, column // 2]
                work[2 + state, column] = by_position + by_velocity
                linear[2 * first + column] -= means[sample, state] * work[2 + state, column]
            for other in range(4):
                constant += means[sample, state] * precisions[sample, state, other] * means[sample, other] / 2
        for column in range(12):
            for row in range(column, 12):
                by_position = work[0, column // 2] * work[2 + column % 2, row]
                by_velocity = work[1, column // 2] * work[4 + column % 2, row]
                diagonals[2 * first + column, row - column] += by_position + by_velocity
    return constant
