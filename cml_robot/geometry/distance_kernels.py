"""Distance between convex solids, by the Gilbert-Johnson-Keerthi iteration.

For any unit vector n, ``gap`` = min over A of n·a - max over B of n·b is a lower bound of the signed
distance, and the two are equal at the best n. Every distance returned here is such a gap: the iteration only
searches for n, so a failure to converge can understate a distance but never overstate it.
"""

from __future__ import annotations

import numpy as np

from cml_robot.geometry.support_tables import GRID
from cml_robot.util.arrays import Array
from cml_robot.util.compiled import borrowing, bulky, compiled

Vector = tuple[float, float, float]
Placed = tuple[Array, float, float, Array, Array]  # vertices (V, 3), disc, radius, pose (4, 4), support table

UPRIGHT_BOX = -1.0  # in place of a disc: the solid is the box between its two vertices
ACCURACY = 1e-7  # m
_MAX_STEPS = 64

# A row of a simplex is a point of A - B, then its point of A, then its barycentric weight.
SIMPLEX_SHAPE = (4, 7)
_POINT_OF_A = 3
_WEIGHT = 6
_ENCLOSES_ORIGIN = 4  # only then does a simplex keep all four rows


@borrowing
def dot(a: Vector, b: Vector) -> float:
    """a · b."""
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@borrowing
def cross(a: Vector, b: Vector) -> Vector:
    """The cross product."""
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@borrowing
def add(a: Vector, factor: float, b: Vector) -> Vector:
    """a + factor b."""
    return a[0] + factor * b[0], a[1] + factor * b[1], a[2] + factor * b[2]


@borrowing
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
def ball_radius(solid: Placed) -> float:
    """The radius of the ball that rounds a solid, m."""
    _, _, radius, _, _ = solid
    return radius


@borrowing
def _cell(x: float, y: float, z: float) -> int:
    """Of a support table, for a direction that is not zero."""
    if abs(x) >= abs(y) and abs(x) >= abs(z):
        face = int(x > 0)
        first = y / abs(x)
        second = z / abs(x)
    elif abs(y) >= abs(z):
        face = 2 + int(y > 0)
        first = z / abs(y)
        second = x / abs(y)
    else:
        face = 4 + int(z > 0)
        first = x / abs(z)
        second = y / abs(z)
    cell_row = min(int((first + 1) * (GRID / 2)), GRID - 1)
    cell_column = min(int((second + 1) * (GRID / 2)), GRID - 1)
    return (face * GRID + cell_row) * GRID + cell_column


@bulky
def support(solid: Placed, direction: Vector) -> Vector:
    """The point farthest along ``direction``, leaving out the solid's ball."""
    vertices, disc, _, pose, table = solid
    # The direction in the solid's own frame.
    x = pose[0, 0] * direction[0] + pose[1, 0] * direction[1] + pose[2, 0] * direction[2]
    y = pose[0, 1] * direction[0] + pose[1, 1] * direction[1] + pose[2, 1] * direction[2]
    z = pose[0, 2] * direction[0] + pose[1, 2] * direction[1] + pose[2, 2] * direction[2]
    if disc == UPRIGHT_BOX:
        return place(pose, (vertices[int(x > 0), 0], vertices[int(y > 0), 1], vertices[int(z > 0), 2]))
    best = 0
    farthest = -np.inf
    if len(table) and 0 < abs(x) + abs(y) + abs(z) < np.inf:
        cell = _cell(x, y, z)
        for slot in range(table[cell], table[cell + 1]):
            vertex = table[slot]
            height = vertices[vertex, 0] * x + vertices[vertex, 1] * y + vertices[vertex, 2] * z
            if height > farthest:
                best = vertex
                farthest = height
    else:
        for i in range(len(vertices)):
            height = vertices[i, 0] * x + vertices[i, 1] * y + vertices[i, 2] * z
            if height > farthest:
                best = i
                farthest = height
    point = row(vertices, best)
    if disc > 0 and x * x + y * y > 0:
        point = add(point, disc / np.sqrt(x * x + y * y), (x, y, 0.0))
    return place(pose, point)


@borrowing
def gap(a: Placed, b: Placed, normal: Vector) -> tuple[float, Vector]:
    """How far A is beyond B along a unit normal, and A's hindmost point."""
    point = support(a, scale(-1.0, normal))
    between = add(point, -1.0, support(b, normal))
    return dot(normal, between) - ball_radius(a) - ball_radius(b), point


@borrowing
def _nearest_on_edge(a: Vector, b: Vector) -> float:
    """The share of the way from a to b at which the origin is nearest."""
    edge = add(b, -1.0, a)
    squared_length = dot(edge, edge)
    return min(max(-dot(a, edge) / squared_length, 0.0), 1.0) if squared_length > 0 else 0.0


@bulky
def _nearest_on_triangle(a: Vector, b: Vector, c: Vector) -> tuple[float, Vector]:
    """Squared distance from the origin, and barycentric weights of the nearest point."""
    normal = cross(add(b, -1.0, a), add(c, -1.0, a))
    weights = (dot(normal, cross(b, c)), dot(normal, cross(c, a)), dot(normal, cross(a, b)))
    best = np.inf
    nearest = (1.0, 0.0, 0.0)
    for candidate in range(4):  # the face, then each edge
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
            best = dot(point, point)
            nearest = weights
    return best, nearest


@bulky
def _reduce(simplex: Array, count: int) -> int:
    """Keep only the rows that span the point nearest the origin, set their weights, and return their count."""
    if count == 1:
        simplex[0, _WEIGHT] = 1.0
        return 1
    a = row(simplex, 0)
    b = row(simplex, 1)
    c = row(simplex, 2)
    d = row(simplex, 3)
    if count == 2:
        t = _nearest_on_edge(a, b)
        weights = (1 - t, t, 0.0, 0.0)
    elif count == 3:
        _, w = _nearest_on_triangle(a, b, c)
        weights = (w[0], w[1], w[2], 0.0)
    else:
        # The signed volume between the origin and the face opposite each corner.
        volume_a = dot(b, cross(c, d))
        volume_b = -dot(a, cross(c, d))
        volume_c = dot(a, cross(b, d))
        volume_d = -dot(a, cross(b, c))
        if min(volume_a, volume_b, volume_c, volume_d) > 0 or max(volume_a, volume_b, volume_c, volume_d) < 0:
            return _ENCLOSES_ORIGIN
        best, w = _nearest_on_triangle(a, b, d)
        weights = (w[0], w[1], 0.0, w[2])
        square, w = _nearest_on_triangle(a, c, d)
        if square < best:
            best = square
            weights = (w[0], 0.0, w[1], w[2])
        square, w = _nearest_on_triangle(b, c, d)
        if square < best:
            weights = (0.0, w[0], w[1], w[2])
    kept = 0
    for i in range(count):
        if weights[i] > 0:
            for k in range(_WEIGHT):
                simplex[kept, k] = simplex[i, k]
            simplex[kept, _WEIGHT] = weights[i]
            kept += 1
    return kept


@bulky
def separation(
    a: Placed, b: Placed, guess: Vector, shift: Vector, enough: float, simplex: Array
) -> tuple[float, Vector, Vector]:
    """The distance from B to A moved by ``shift``, as a gap. It is negative or zero if they overlap.

    Args:
        guess: Roughly the direction from B to A.
        enough: Stop as soon as the distance is known to exceed this.
        simplex: Scratch space, of ``SIMPLEX_SHAPE``.

    Returns:
        The gap, its unit normal, and the nearest point of A before the shift.
    """
    v = guess if dot(guess, guess) > 1e-20 else (0.0, 0.0, 1.0)
    rounding = ball_radius(a) + ball_radius(b)
    best = -np.inf  # the widest gap so far, which bounds the distance from below
    upper = np.inf
    best_normal = v
    witness = v
    count = 0
    for _ in range(_MAX_STEPS):
        normal = scale(1 / np.sqrt(dot(v, v)), v)
        point = support(a, scale(-1.0, normal))
        w = add(add(point, 1.0, shift), -1.0, support(b, normal))
        if dot(normal, w) > best:
            best = dot(normal, w)
            best_normal = normal
        if count == 0:
            witness = point
        if best - rounding > enough or upper - best < ACCURACY:
            break
        for k in range(3):
            simplex[count, k] = w[k]
            simplex[count, _POINT_OF_A + k] = point[k]
        count = _reduce(simplex, count + 1)
        if count == _ENCLOSES_ORIGIN:
            break
        v = (0.0, 0.0, 0.0)
        witness = (0.0, 0.0, 0.0)
        for i in range(count):
            weight = simplex[i, _WEIGHT]
            point_of_a = (simplex[i, _POINT_OF_A], simplex[i, _POINT_OF_A + 1], simplex[i, _POINT_OF_A + 2])
            v = add(v, weight, row(simplex, i))
            witness = add(witness, weight, point_of_a)
        length = np.sqrt(dot(v, v))
        if length < 1e-10 or length >= upper:
            break
        upper = length
    return best - rounding, best_normal, witness


@bulky
def penetration(a: Placed, b: Placed, normal: Vector, simplex: Array) -> tuple[float, Vector, Vector]:
    """Like ``separation`` for overlapping solids: a locally shortest way out, starting from a unit normal."""
    depth, witness = gap(a, b, normal)
    _, _, _, pose_of_b, _ = b
    for axis in range(6):  # both ways along each axis of B
        candidate = scale(1.0 - 2 * (axis % 2), column(pose_of_b, axis // 2))
        value, point = gap(a, b, candidate)
        if value > depth:
            depth = value
            normal = candidate
            witness = point
    for _ in range(3):
        # Just outside, the distance's normal points along a shorter way out.
        shift = scale(0.002 - depth - ball_radius(a) - ball_radius(b), normal)
        outside, normal, witness = separation(a, b, normal, shift, np.inf, simplex)
        gain = outside - dot(normal, shift) - depth
        depth += gain
        if gain < 1e-5:
            break
    return depth, normal, witness


@bulky
def distance_to_point(solid: Placed, point: Vector, enough: float, simplex: Array) -> float:
    """Unlike a gap, this is never understated. It is zero inside the solid, and inexact beyond ``enough`` m."""
    vertices, _, radius, pose, table = solid
    # With the point as the second solid's shift, that solid is nothing but an origin.
    origin = (pose[3:], 0.0, 0.0, pose, table[:0])
    shift = add(column(pose, 3), -1.0, point)
    guess = add(place(pose, row(vertices, 0)), -1.0, point)
    apart, _, nearest = separation(solid, origin, guess, shift, enough, simplex)
    offset = add(nearest, -1.0, point)
    return np.sqrt(dot(offset, offset)) - radius if apart > 0 else 0.0


@compiled
def distances_to_points(vertices: Array, points: Array) -> Array:
    """``distance_to_point`` (N,) from the hull of vertices (V, 3) to points (N, 3)."""
    distances = np.zeros(len(points))
    simplex = np.zeros(SIMPLEX_SHAPE)
    hull = (vertices, 0.0, 0.0, np.eye(4), np.zeros(0, dtype=np.uint32))
    for i in range(len(points)):
        distances[i] = distance_to_point(hull, row(points, i), np.inf, simplex)
    return distances
