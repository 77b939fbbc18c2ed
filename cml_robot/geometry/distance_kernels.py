"""Distance between convex solids, by the Gilbert-Johnson-Keerthi iteration.

For any unit vector n, ``gap`` = min over A of n·a - max over B of n·b is a lower bound of the signed
distance, and the two are equal at the best n. Every distance returned here is such a gap: the iteration only
searches for n, so a failure to converge can understate a distance but never overstate it.
"""

from __future__ import annotations

import numpy as np

from cml_robot.util.arrays import Array
from cml_robot.util.compiled import borrowing, compiled

Vector = tuple[float, float, float]
Placed = tuple[Array, float, float, Array]  # vertices (V, 3), disc, radius, pose (4, 4)

ACCURACY = 1e-7  # m
_MAX_STEPS = 64


@compiled
def dot(a: Vector, b: Vector) -> float:
    """a · b."""
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@compiled
def cross(a: Vector, b: Vector) -> Vector:
    """The cross product."""
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@compiled
def add(a: Vector, factor: float, b: Vector) -> Vector:
    """a + factor b."""
    return a[0] + factor * b[0], a[1] + factor * b[1], a[2] + factor * b[2]


@compiled
def scale(factor: float, a: Vector) -> Vector:
    """factor a."""
    return factor * a[0], factor * a[1], factor * a[2]


@borrowing
def row(array: Array, index: int) -> Vector:
    """The first three entries of a row."""
    return array[index, 0], array[index, 1], array[index, 2]


@borrowing
def column(pose: Array, index: int) -> Vector:
    """An axis of a pose, or with index 3 its origin."""
    return pose[0, index], pose[1, index], pose[2, index]


@borrowing
def rotate(pose: Array, v: Vector) -> Vector:
    """R v."""
    return dot(row(pose, 0), v), dot(row(pose, 1), v), dot(row(pose, 2), v)


@borrowing
def place(pose: Array, point: Vector) -> Vector:
    """R point + t."""
    return add(rotate(pose, point), 1.0, (pose[0, 3], pose[1, 3], pose[2, 3]))


@borrowing
def support(solid: Placed, direction: Vector) -> Vector:
    """The point farthest along ``direction``, leaving out the solid's ball."""
    vertices, disc, _, pose = solid
    x = pose[0, 0] * direction[0] + pose[1, 0] * direction[1] + pose[2, 0] * direction[2]
    y = pose[0, 1] * direction[0] + pose[1, 1] * direction[1] + pose[2, 1] * direction[2]
    z = pose[0, 2] * direction[0] + pose[1, 2] * direction[1] + pose[2, 2] * direction[2]
    best, farthest = 0, -np.inf
    for i in range(len(vertices)):
        height = vertices[i, 0] * x + vertices[i, 1] * y + vertices[i, 2] * z
        if height > farthest:
            best, farthest = i, height
    point = row(vertices, best)
    if disc > 0 and x * x + y * y > 0:
        point = add(point, disc / np.sqrt(x * x + y * y), (x, y, 0.0))
    return place(pose, point)


@borrowing
def gap(a: Placed, b: Placed, normal: Vector) -> tuple[float, Vector]:
    """How far A is beyond B along a unit normal, and A's hindmost point."""
    point = support(a, scale(-1.0, normal))
    return dot(normal, add(point, -1.0, support(b, normal))) - a[2] - b[2], point


@compiled
def _nearest_on_edge(a: Vector, b: Vector) -> float:
    edge = add(b, -1.0, a)
    length = dot(edge, edge)
    return min(max(-dot(a, edge) / length, 0.0), 1.0) if length > 0 else 0.0


@compiled
def _nearest_on_triangle(a: Vector, b: Vector, c: Vector) -> tuple[float, Vector]:
    """Squared distance from the origin, and barycentric weights of the nearest point."""
    normal = cross(add(b, -1.0, a), add(c, -1.0, a))
    weights = (dot(normal, cross(b, c)), dot(normal, cross(c, a)), dot(normal, cross(a, b)))
    best, nearest = np.inf, (1.0, 0.0, 0.0)
    for candidate in range(4):
        if candidate == 0:
            if min(weights[0], weights[1], weights[2]) <= 0:
                continue
            weights = scale(1 / (weights[0] + weights[1] + weights[2]), weights)
        elif candidate == 1:
            t = _nearest_on_edge(a, b)
            weights = (1 - t, t, 0.0)
        elif candidate == 2:
            t = _nearest_on_edge(a, c)
            weights = (1 - t, 0.0, t)
        else:
            t = _nearest_on_edge(b, c)
            weights = (0.0, 1 - t, t)
        point = add(add(scale(weights[0], a), weights[1], b), weights[2], c)
        if dot(point, point) < best:
            best, nearest = dot(point, point), weights
    return best, nearest


@borrowing
def _reduce(simplex: Array, count: int) -> int:
    """Keep only the rows that span the point nearest the origin, and set their weights. 4 means inside.

    A row of ``simplex`` (4, 7) is a point of A - B, its point of A, and a weight.
    """
    a, b, c, d = (
        row(simplex, 0),
        row(simplex, min(count - 1, 1)),
        row(simplex, 2 * (count > 2)),
        row(simplex, 3),
    )
    weights = (1.0, 0.0, 0.0, 0.0)
    if count < 4:
        w = _nearest_on_triangle(a, b, c)[1]
        if count == 2:
            weights = (w[0] + w[2], w[1], 0.0, 0.0)
        elif count == 3:
            weights = (w[0], w[1], w[2], 0.0)
    else:
        v = (dot(b, cross(c, d)), -dot(a, cross(c, d)), dot(a, cross(b, d)), -dot(a, cross(b, c)))
        if min(v[0], v[1], v[2], v[3]) > 0 or max(v[0], v[1], v[2], v[3]) < 0:
            return 4
        best, w = _nearest_on_triangle(a, b, d)
        weights = (w[0], w[1], 0.0, w[2])
        square, w = _nearest_on_triangle(a, c, d)
        if square < best:
            best, weights = square, (w[0], 0.0, w[1], w[2])
        square, w = _nearest_on_triangle(b, c, d)
        if square < best:
            weights = (0.0, w[0], w[1], w[2])
    kept = 0
    for i in range(count):
        if weights[i] > 0:
            for k in range(6):
                simplex[kept, k] = simplex[i, k]
            simplex[kept, 6] = weights[i]
            kept += 1
    return kept


@borrowing
def separation(
    a: Placed, b: Placed, guess: Vector, shift: Vector, enough: float, simplex: Array
) -> tuple[float, Vector, Vector]:
    """The distance from B to A moved by ``shift``, as a gap. It is negative or zero if they overlap.

    Args:
        guess: Roughly the direction from B to A.
        enough: Stop as soon as the distance is known to exceed this.
        simplex: Scratch space, (4, 7).

    Returns:
        The gap, its unit normal, and the nearest point of A before the shift.
    """
    v = guess if dot(guess, guess) > 1e-20 else (0.0, 0.0, 1.0)
    rounding = a[2] + b[2]
    best, best_normal, witness = -np.inf, v, v
    count, upper = 0, np.inf
    for _ in range(_MAX_STEPS):
        normal = scale(1 / np.sqrt(dot(v, v)), v)
        point = support(a, scale(-1.0, normal))
        w = add(add(point, 1.0, shift), -1.0, support(b, normal))
        if dot(normal, w) > best:
            best, best_normal = dot(normal, w), normal
        if count == 0:
            witness = point
        if best - rounding > enough or upper - best < ACCURACY:
            break
        for k in range(3):
            simplex[count, k], simplex[count, 3 + k] = w[k], point[k]
        count = _reduce(simplex, count + 1)
        if count == 4:
            break
        v, witness = (0.0, 0.0, 0.0), (0.0, 0.0, 0.0)
        for i in range(count):
            v = add(v, simplex[i, 6], row(simplex, i))
            witness = add(witness, simplex[i, 6], (simplex[i, 3], simplex[i, 4], simplex[i, 5]))
        length = np.sqrt(dot(v, v))
        if length < 1e-10 or length >= upper:
            break
        upper = length
    return best - rounding, best_normal, witness


@borrowing
def penetration(a: Placed, b: Placed, normal: Vector, simplex: Array) -> tuple[float, Vector, Vector]:
    """Like ``separation`` for overlapping solids: a locally shortest way out, starting from a unit normal."""
    depth, witness = gap(a, b, normal)
    for axis in range(6):
        candidate = scale(1.0 - 2 * (axis % 2), column(b[3], axis // 2))
        value, point = gap(a, b, candidate)
        if value > depth:
            depth, normal, witness = value, candidate, point
    for _ in range(3):
        # Just outside, the distance's normal points along a shorter way out.
        shift = scale(0.002 - depth - a[2] - b[2], normal)
        outside, normal, witness = separation(a, b, normal, shift, np.inf, simplex)
        depth = outside - dot(normal, shift)
    return depth, normal, witness


@compiled
def distances_to_points(vertices: Array, points: Array) -> Array:
    """Distance (N,) from the hull of vertices (V, 3) to points (N, 3); unlike a gap, never understated."""
    distances, simplex, pose = np.zeros(len(points)), np.zeros((4, 7)), np.eye(4)
    for i in range(len(points)):
        point = row(points, i)
        guess = add(row(vertices, 0), -1.0, point)
        hull, single = (vertices, 0.0, 0.0, pose), (points[i : i + 1], 0.0, 0.0, pose)
        apart, _, nearest = separation(hull, single, guess, (0.0, 0.0, 0.0), np.inf, simplex)
        if apart > 0:
            offset = add(nearest, -1.0, point)
            distances[i] = np.sqrt(dot(offset, offset))
    return distances
