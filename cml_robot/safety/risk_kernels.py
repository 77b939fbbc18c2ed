"""Distances and collisions between the arm and obstacles that are not where the scene has them."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from cml_robot.collision.contact_kernels import CollisionModel
from cml_robot.geometry.distance_kernels import SIMPLEX_SHAPE, Vector, dot, row
from cml_robot.geometry.solid_kernels import distance_between, placed
from cml_robot.robot.kinematics_kernels import add_gradient, place_links
from cml_robot.safety.sweep_kernels import DEPTH, SweptMotion, halve, motion_within, state_between
from cml_robot.util.arrays import Array
from cml_robot.util.compiled import allocating, borrowing, compiled

TOUCHING = 1e-4  # m; anything nearer counts as a collision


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
    link_poses: Array,
    pairs: Pairs,
    pair: int,
    pose: Array,
    within: float,
    deep: bool,
    simplex: Array,
) -> tuple[float, Vector, Vector]:
    hull = model.checks[pairs.check[pair], 1]
    arm = placed(model.hulls, hull, link_poses[model.hull_link[hull]])
    obstacle = placed(model.solids, pairs.solid[pair], pose)
    return distance_between(arm, obstacle, row(pairs.normal, pair), within, deep, simplex)


@allocating
def _meets(
    model: CollisionModel, swept: SweptMotion, edges: Array, pairs: Pairs, pair: int, pose: Array
) -> bool:
    """Whether a pair cannot be proved apart over its interval, by bisection as in ``sweep``."""
    q = np.empty(swept.travel.shape[1])
    reach = np.empty(len(q))
    link_poses = np.empty((len(model.tree.parent), 4, 4))
    simplex = np.zeros(SIMPLEX_SHAPE)
    intervals = np.empty((DEPTH + 1, 2))
    intervals[0, 0] = edges[pairs.sample[pair]]
    intervals[0, 1] = edges[pairs.sample[pair] + 1]
    top = 0
    while top >= 0:
        state_between(swept, intervals[top, 0], intervals[top, 1], q, reach)
        place_links(model.tree, q, link_poses)
        within = max(motion_within(swept.motion_bounds, pairs.check[pair], reach), TOUCHING)
        distance, _, _ = _pair_distance(model, link_poses, pairs, pair, pose, within, False, simplex)
        if distance > within:
            top -= 1
        elif not distance > TOUCHING or top == DEPTH:
            return True
        else:
            halve(intervals, top)
            top += 1
    return False


@compiled
def first_collisions(
    model: CollisionModel,
    swept: SweptMotion,
    edges: Array,
    pairs: Pairs,
    moved: Displacements,
    too_late: Array,
) -> Array:
    """For each scene (N,), a pair that collides at some time, or -1 if all are proved apart throughout.

    A pair's gap must hold for the whole of its interval. Only where the displacement uses it up is more work needed.

    Args:
        edges: The times at which the motion is cut into intervals, s.
        too_late: (1,); once it is true, no more is proved.
    """
    hits = np.full(len(moved.poses), -1)
    for scene in range(len(moved.poses)):
        in_reach = 0
        likeliest = 0
        least = np.inf
        while in_reach < len(pairs.gap) and pairs.gap[in_reach] <= moved.travel[scene] + TOUCHING:
            bound = _least_gap(pairs, in_reach, moved, scene)
            if bound < least:
                likeliest = in_reach
                least = bound
            in_reach += 1
        if least > TOUCHING:
            continue
        for turn in range(in_reach):
            pair = (likeliest + turn) % in_reach
            if _least_gap(pairs, pair, moved, scene) > TOUCHING:
                continue
            if too_late[0] or _meets(model, swept, edges, pairs, pair, moved.poses[scene]):
                hits[scene] = pair
                break
    return hits


@compiled
def nearest_pairs(
    model: CollisionModel,
    link_poses: Array,
    pairs: Pairs,
    moved: Displacements,
    within: float,
    most: int,
    too_late: Array,
) -> tuple[Array, Array, Array]:
    """The ``most`` nearest pairs of each scene that are closer than ``within`` m.

    Args:
        link_poses: At each sample, (samples, L, 4, 4).

    Returns:
        The pairs (N, most), or -1; their distances (N, most); and d distance / dq, (N, most, D).
    """
    scenes = len(moved.poses)
    chosen = np.full((scenes, most), -1)
    distances = np.full((scenes, most), within)
    gradients = np.zeros((scenes, most, model.tree.driver.max() + 1))
    points = np.empty((most, 3))
    normals = np.empty((most, 3))
    simplex = np.zeros(SIMPLEX_SHAPE)
    for scene in range(scenes):
        pose = moved.poses[scene]
        farthest = 0
        for pair in range(len(pairs.gap)):
            limit = distances[scene, farthest]
            if too_late[0] or pairs.gap[pair] - moved.travel[scene] >= limit:
                break
            if _least_gap(pairs, pair, moved, scene) >= limit:
                continue
            poses = link_poses[pairs.sample[pair]]
            distance, normal, point = _pair_distance(model, poses, pairs, pair, pose, limit, True, simplex)
            if distance < limit:
                chosen[scene, farthest] = pair
                distances[scene, farthest] = distance
                for k in range(3):
                    points[farthest, k] = point[k]
                    normals[farthest, k] = normal[k]
                farthest = int(np.argmax(distances[scene]))
        for slot in range(most):
            pair = chosen[scene, slot]
            if pair >= 0:
                link = model.hull_link[model.checks[pairs.check[pair], 1]]
                poses = link_poses[pairs.sample[pair]]
                add_gradient(
                    model.tree, poses, link, row(points, slot), row(normals, slot), gradients[scene, slot]
                )
    return chosen, distances, gradients
