"""Constraint rows on a spline's control points, and the phases at which they are taken."""

from __future__ import annotations

import numpy as np

from cml_robot.motion.spline_kernels import ORDER
from cml_robot.util.arrays import Array
from cml_robot.util.compiled import compiled

SLACK = 1.0  # the value of a row that is to have no effect


@compiled
def chained_rows(
    values: Array, samples: Array, gradients: Array, first: Array, weights: Array, least_gradient: float
) -> tuple[Array, Array, Array]:
    """The fields of ``BandedRows``, by the chain rule from joint positions to control points.

    Args:
        values, samples, gradients: Of K rows: (K,), an index into the local basis (K,), and in the joints (K, D).
        first, weights: The local basis of N phases.
        least_gradient: A row with no larger entry cannot be mended, and becomes ``SLACK``.
    """
    count, joints = gradients.shape
    kept_values = np.empty(count)
    first_variables = np.empty(count, np.int64)
    coefficients = np.empty((count, ORDER * joints))
    for i in range(count):
        sample = samples[i]
        steepest = 0.0
        for joint in range(joints):
            steepest = max(steepest, abs(gradients[i, joint]))
        kept_values[i] = SLACK if steepest < least_gradient else values[i]
        first_variables[i] = first[sample] * joints
        for point in range(ORDER):
            for joint in range(joints):
                coefficients[i, point * joints + joint] = weights[sample, point] * gradients[i, joint]
    return kept_values, first_variables, coefficients


@compiled
def spaced_phases(poses: Array, spacing: float, shortest_move: float) -> Array:
    """Inner phases between which no link's origin moves much more than ``spacing`` m.

    Args:
        poses: Of the links at evenly spaced phases, (N, L, 4, 4).
        shortest_move: What a smaller move from one of those phases to the next counts as, m.
    """
    steps = len(poses) - 1
    progress = np.zeros(steps + 1)
    for n in range(steps):
        square = shortest_move**2
        for link in range(poses.shape[1]):
            move = 0.0
            for axis in range(3):
                move += (poses[n + 1, link, axis, 3] - poses[n, link, axis, 3]) ** 2
            square = max(square, move)
        progress[n + 1] = progress[n] + np.sqrt(square) / spacing

    phases = np.empty(int(progress[steps]))
    n = 0
    for k in range(len(phases)):
        wanted = progress[steps] * (k + 1) / (len(phases) + 1)
        while progress[n + 1] < wanted:
            n += 1
        phases[k] = (n + (wanted - progress[n]) / (progress[n + 1] - progress[n])) / steps
    return phases


@compiled
def growing_margins(phases: Array, end_slack: Array, spans: int, most: float) -> Array:
    """See ``Clearance.margins``. ``end_slack`` (2, 3) is the room at each end for each kind of check, m."""
    margins = np.empty((len(phases), 3))
    for n in range(len(phases)):
        # An end cannot move, so the margin starts from the room that it has and grows away from it.
        after_start = most * (phases[n] * spans / 2) ** 3
        before_goal = most * ((1 - phases[n]) * spans / 2) ** 3
        for kind in range(3):
            margins[n, kind] = min(
                end_slack[0, kind] / 2 + after_start, end_slack[1, kind] / 2 + before_goal, most
            )
    return margins


@compiled
def edge_phases(phases: Array, share: float) -> Array:
    """(2N,): before and after each of increasing inner phases (N,), a ``share`` of the way to its neighbour."""
    edges = np.empty(2 * len(phases))
    for n in range(len(phases)):
        before = phases[n - 1] if n else 0.0
        after = phases[n + 1] if n + 1 < len(phases) else 1.0
        edges[2 * n] = phases[n] + share * (before - phases[n])
        edges[2 * n + 1] = phases[n] + share * (after - phases[n])
    return edges


@compiled
def swept_room(
    room: Array, samples: Array, gradients: Array, positions: Array, at_edges: Array
) -> tuple[Array, Array]:
    """The least of room + gradient · (q(edge) - q(sample)) over each row's two edges, (K,), and which edge that is.

    Args:
        room, samples, gradients: Of K rows, as for ``chained_rows``.
        positions, at_edges: Of the joints at the samples, (N, D), and at their ``edge_phases``, (2N, D).
    """
    least = np.empty(len(room))
    edges = np.empty(len(room), np.int64)
    for i in range(len(room)):
        for side in range(2):
            edge = 2 * samples[i] + side
            value = room[i]
            for joint in range(positions.shape[1]):
                value += gradients[i, joint] * (at_edges[edge, joint] - positions[samples[i], joint])
            if side == 0 or value < least[i]:
                least[i] = value
                edges[i] = edge
    return least, edges
