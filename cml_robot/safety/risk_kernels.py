"""Distances and collisions between the arm and obstacles that are not where the scene has them."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from cml_robot.collision.contact_kernels import CollisionModel, distance_between, placed
from cml_robot.geometry.distance_kernels import Vector, dot, row
from cml_robot.robot.kinematics_kernels import add_gradient, place_links
from cml_robot.safety.sweep_kernels import DEPTH, state_between
from cml_robot.util.arrays import Array
from cml_robot.util.compiled import borrowing, compiled

TOUCHING = 1e-4  # m; anything nearer counts as a collision


class Path(NamedTuple):
    """A trajectory as ``sweep`` takes it, cut into intervals at the times ``edges``."""

    times: Array
    coefficients: Array
    travel: Array
    motion_bounds: Array
    edges: Array


class Pairs(NamedTuple):
    """K times that a hull is near a solid of one obstacle, the nearest first."""

    sample: Array  # (K,), index of the joint positions, or of the interval
    check: Array  # (K,), row of CollisionModel.checks
    solid: Array  # (K,)
    normal: Array  # (K, 3)
    gap: Array  # (K,), m by which the hull is beyond the solid along the normal


class Displacements(NamedTuple):
    """N poses of that obstacle."""

    poses: Array  # (N, 4, 4)
    shifts: Array  # (N, 3), m
    travel: Array  # (N,), m that its surface moves at most
    turning: Array  # (N,), m of that which are due to turning


@borrowing
def _least_gap(pairs: Pairs, pair: int, moved: Displacements, scene: int) -> float:
    """A lower bound on a pair's distance in one scene, at the cost of a dot product."""
    return pairs.gap[pair] - dot(row(pairs.normal, pair), row(moved.shifts, scene)) - moved.turning[scene]


@borrowing
def _pair_distance(
    model: CollisionModel,
    links: Array,
    pairs: Pairs,
    pair: int,
    pose: Array,
    within: float,
    deep: bool,
    simplex: Array,
) -> tuple[float, Vector, Vector]:
    hull = model.checks[pairs.check[pair], 1]
    arm = placed(model.hulls, hull, links[model.hull_link[hull]])
    obstacle = placed(model.solids, pairs.solid[pair], pose)
    return distance_between(arm, obstacle, row(pairs.normal, pair), within, deep, simplex)


@compiled
def _meets(model: CollisionModel, path: Path, pairs: Pairs, pair: int, pose: Array) -> bool:
    """Whether a pair cannot be proved apart over its interval, by bisection as in ``sweep``."""
    joints = path.coefficients.shape[2]
    links, simplex = np.empty((len(model.tree.parent), 4, 4)), np.zeros((4, 7))
    q, reach, intervals = np.empty(joints), np.empty(joints), np.empty((DEPTH + 1, 2))
    intervals[0, 0], intervals[0, 1] = path.edges[pairs.sample[pair]], path.edges[pairs.sample[pair] + 1]
    top = 0
    while top >= 0:
        begin, end = intervals[top, 0], intervals[top, 1]
        state_between(path.times, path.coefficients, path.travel, begin, end, q, reach)
        place_links(model.tree, q, links)
        motion = 1e-9
        for j in range(joints):
            motion += path.motion_bounds[pairs.check[pair], j] * reach[j]
        within = max(motion, TOUCHING)
        distance, _, _ = _pair_distance(model, links, pairs, pair, pose, within, False, simplex)
        if distance > within:
            top -= 1
        elif not distance > TOUCHING or top == DEPTH:
            return True
        else:
            middle = (begin + end) / 2
            intervals[top, 0], intervals[top + 1, 0], intervals[top + 1, 1] = middle, begin, middle
            top += 1
    return False


@compiled
def first_collisions(
    model: CollisionModel, path: Path, pairs: Pairs, moved: Displacements, too_late: Array
) -> Array:
    """For each scene (N,), a pair that collides at some time, or -1 if all are proved apart throughout.

    A pair's gap must hold for the whole of its interval. Only where the displacement uses it up is more work needed.
    Once ``too_late[0]`` is true, no more is proved.
    """
    hits = np.full(len(moved.poses), -1)
    for scene in range(len(moved.poses)):
        count, likeliest, least = 0, 0, np.inf
        while count < len(pairs.gap) and pairs.gap[count] <= moved.travel[scene] + TOUCHING:
            bound = _least_gap(pairs, count, moved, scene)
            if bound < least:
                likeliest, least = count, bound
            count += 1
        for turn in range(count if least <= TOUCHING else 0):
            pair = (likeliest + turn) % count
            if _least_gap(pairs, pair, moved, scene) > TOUCHING:
                continue
            if too_late[0] or _meets(model, path, pairs, pair, moved.poses[scene]):
                hits[scene] = pair
                break
    return hits


@compiled
def nearest_pairs(
    model: CollisionModel,
    links: Array,
    pairs: Pairs,
    moved: Displacements,
    within: float,
    most: int,
    too_late: Array,
) -> tuple[Array, Array, Array]:
    """The ``most`` nearest pairs of each scene that are closer than ``within`` m, for link poses (samples, L, 4, 4).

    Returns:
        The pairs (N, most), or -1; their distances (N, most); and d distance / dq, (N, most, D).
    """
    size, joints = len(moved.poses), model.tree.driver.max() + 1
    chosen, distances = np.full((size, most), -1), np.full((size, most), within)
    gradients, spots, simplex = np.zeros((size, most, joints)), np.empty((2 * most, 3)), np.zeros((4, 7))
    for scene in range(size):
        farthest = 0
        for pair in range(len(pairs.gap)):
            limit = distances[scene, farthest]
            if too_late[0] or pairs.gap[pair] - moved.travel[scene] >= limit:
                break
            if _least_gap(pairs, pair, moved, scene) >= limit:
                continue
            poses, pose = links[pairs.sample[pair]], moved.poses[scene]
            distance, normal, point = _pair_distance(model, poses, pairs, pair, pose, limit, True, simplex)
            if distance < limit:
                chosen[scene, farthest], distances[scene, farthest] = pair, distance
                for k in range(3):
                    spots[farthest, k], spots[most + farthest, k] = point[k], normal[k]
                farthest = int(np.argmax(distances[scene]))
        for slot in range(most):
            pair = chosen[scene, slot]
            if pair >= 0:
                link, point = model.hull_link[model.checks[pairs.check[pair], 1]], row(spots, slot)
                poses = links[pairs.sample[pair]]
                add_gradient(model.tree, poses, link, point, row(spots, most + slot), gradients[scene, slot])
    return chosen, distances, gradients
