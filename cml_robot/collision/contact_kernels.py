"""Distances from the arm to obstacles, to itself and to the walls of regions, at given joint positions."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from cml_robot.geometry.box_tree import BoxTree
from cml_robot.geometry.distance_kernels import (
    Placed,
    Vector,
    add,
    column,
    dot,
    gap,
    penetration,
    place,
    rotate,
    row,
    scale,
    separation,
)
from cml_robot.geometry.solids import PackedSolids
from cml_robot.robot.kinematics_kernels import Tree, add_gradient, place_links
from cml_robot.util.arrays import Array
from cml_robot.util.compiled import borrowing, compiled, inlined

OBSTACLES, SELF, REGION = 0, 1, 2
_LARGE_NODE = 64  # nodes below one that is worth an exact test against a hull
FOUND = 8  # columns of a finding: the other solid, the distance, the normal, the hull's nearest point


class CollisionModel(NamedTuple):
    """A robot of H hulls in a scene of P solids and R regions."""

    tree: Tree
    hulls: PackedSolids
    hull_link: Array  # (H,)
    solids: PackedSolids
    solid_shape: Array  # (P,), the obstacle that each solid is part of
    shape_pose: Array  # (obstacles, 4, 4)
    touchable: Array  # (obstacles, L), True where a link may touch an obstacle
    boxes: BoxTree  # over the solids
    region_pose: Array  # (R, 4, 4)
    region_size: Array  # (R, 5): a box's half edges, a cylinder's radius, a ball's radius; inf if unused
    checks: Array  # (C, 3): OBSTACLES, SELF or REGION; a hull; the other hull or the region


@inlined
def placed(solids: PackedSolids, index: int, pose: Array) -> Placed:
    """One solid at a pose."""
    vertices = solids.vertices[solids.offsets[index] : solids.offsets[index + 1]]
    return vertices, solids.rounding[index, 0], solids.rounding[index, 1], pose


@borrowing
def _record(found: Array, count: int, other: int, distance: float, normal: Vector, point: Vector) -> None:
    if count < len(found):
        found[count, 0], found[count, 1] = other, distance
        for k in range(3):
            found[count, 2 + k], found[count, 5 + k] = normal[k], point[k]


@borrowing
def distance_between(
    a: Placed, b: Placed, guess: Vector, within: float, deep: bool, simplex: Array
) -> tuple[float, Vector, Vector]:
    """As ``separation``; with ``deep``, an overlap gives its depth and the way out."""
    distance, normal, point = separation(a, b, guess, (0.0, 0.0, 0.0), within, simplex)
    if deep and distance + a[2] + b[2] <= 1e-7:
        return penetration(a, b, normal, simplex)
    return distance, normal, point


@borrowing
def _depth_in_region(hull: Placed, pose: Array, size: Array) -> tuple[float, Vector, Vector]:
    """Distance from a hull to the outside of a region. As that is convex, the vertices decide."""
    best, normal, point = np.inf, (0.0, 0.0, 1.0), (0.0, 0.0, 0.0)
    for i in range(len(hull[0])):
        vertex = place(hull[3], row(hull[0], i))
        offset = add(vertex, -1.0, column(pose, 3))
        x, y, z = dot(offset, column(pose, 0)), dot(offset, column(pose, 1)), dot(offset, column(pose, 2))
        outward = ((x, 0.0, 0.0), (0.0, y, 0.0), (0.0, 0.0, z), (x, y, 0.0), (x, y, z))
        for wall in range(5):
            length = np.sqrt(dot(outward[wall], outward[wall]))
            if size[wall] - length < best:
                best, normal, point = (
                    size[wall] - length,
                    scale(-1 / max(length, 1e-12), outward[wall]),
                    vertex,
                )
    return best - hull[2], rotate(pose, normal), point


@borrowing
def _farthest(found: Array, count: int) -> int:
    """Which of the first ``count`` findings is farthest away."""
    farthest = 0
    for i in range(min(count, len(found))):
        if found[i, 1] > found[farthest, 1]:
            farthest = i
    return farthest


@borrowing
def _is_beyond_node(
    hull: Placed, centre: Vector, model: CollisionModel, node: int, within: float, simplex: Array
) -> bool:
    """Whether a hull is at least ``within`` m from the ball round a node's box. Its own ball is far looser."""
    box = model.boxes.boxes
    lower = row(box, node)
    diagonal = add((box[node, 3], box[node, 4], box[node, 5]), -1.0, lower)
    middle = add(lower, 0.5, diagonal)
    identity = model.tree.origin[0]
    ball_at_origin = (identity[3:], 0.0, np.sqrt(dot(diagonal, diagonal)) / 2, identity)
    apart = add(centre, -1.0, middle)
    return separation(hull, ball_at_origin, apart, scale(-1.0, middle), within, simplex)[0] >= max(
        within, 0.0
    )


@borrowing
def scan(
    model: CollisionModel,
    check: int,
    poses: Array,
    within: float,
    most: int,
    found: Array,
    simplex: Array,
    too_late: Array,
) -> int:
    """Write to ``found`` (rows, FOUND) what one check finds closer than ``within``; return the count.

    Only the ``most`` closest are kept. If that is 1, the depth of an overlap is not worked out. Once ``too_late[0]``
    is true the scan ends, and its result means nothing.
    """
    nearest = most == 1
    kind, index, other = model.checks[check, 0], model.checks[check, 1], model.checks[check, 2]
    hulls, link = model.hulls, model.hull_link[index]
    centre, radius = place(poses[link], row(hulls.balls, index)), hulls.balls[index, 3]
    if kind != OBSTACLES:
        if kind == REGION:
            hull = placed(hulls, index, poses[link])
            distance, normal, point = _depth_in_region(
                hull, model.region_pose[other], model.region_size[other]
            )
        else:
            pose = poses[model.hull_link[other]]
            apart = add(centre, -1.0, place(pose, row(hulls.balls, other)))
            if np.sqrt(dot(apart, apart)) - radius - hulls.balls[other, 3] >= within:
                return 0
            hull = placed(hulls, index, poses[link])
            distance, normal, point = distance_between(
                hull, placed(hulls, other, pose), apart, within, not nearest, simplex
            )
        _record(found, 0, other, distance, normal, point)
        return 0 if distance >= within else 1
    count, node, boxes = 0, 0, model.boxes
    while node < len(boxes.skip) and not too_late[0]:
        square = 0.0
        for k in range(3):
            square += max(boxes.boxes[node, k] - centre[k], centre[k] - boxes.boxes[node, 3 + k], 0.0) ** 2
        if np.sqrt(square) - radius >= within:
            node = boxes.skip[node]
            continue
        if boxes.skip[node] - node > _LARGE_NODE:
            hull = placed(hulls, index, poses[link])
            if _is_beyond_node(hull, centre, model, node, within, simplex):
                node = boxes.skip[node]
                continue
        solid = boxes.item[node]
        node += 1
        if solid < 0 or model.touchable[model.solid_shape[solid], link]:
            continue
        pose = model.shape_pose[model.solid_shape[solid]]
        apart = add(centre, -1.0, place(pose, row(model.solids.balls, solid)))
        hull, obstacle = placed(hulls, index, poses[link]), placed(model.solids, solid, pose)
        distance, normal, point = distance_between(hull, obstacle, apart, within, not nearest, simplex)
        if distance >= within:
            continue
        slot = count if count < most else _farthest(found, count)
        _record(found, slot, solid, distance, normal, point)
        count = min(count + 1, most)
        if count == most and most <= len(found):
            within = found[_farthest(found, count), 1]
    return count


@compiled
def nearest_contacts(
    model: CollisionModel, positions: Array, within: Array, too_late: Array
) -> tuple[Array, Array]:
    """The closest finding of each kind of check at positions (N, D), if below ``within`` (3,).

    Returns:
        Distances (N, 3), capped at ``within``, and the check and other solid (N, 3, 2), else -1.
    """
    distances, culprits = np.empty((len(positions), 3)), np.full((len(positions), 3, 2), -1)
    poses, found, simplex = np.empty((len(model.tree.parent), 4, 4)), np.empty((1, FOUND)), np.zeros((4, 7))
    for n in range(len(positions)):
        place_links(model.tree, positions[n], poses)
        for kind in range(3):
            distances[n, kind] = within[kind]
        for check in range(len(model.checks)):
            kind = model.checks[check, 0]
            if scan(model, check, poses, distances[n, kind], 1, found, simplex, too_late):
                distances[n, kind], culprits[n, kind, 0], culprits[n, kind, 1] = (
                    found[0, 1],
                    check,
                    int(found[0, 0]),
                )
    return distances, culprits


@compiled
def all_contacts(
    model: CollisionModel,
    positions: Array,
    within: Array,
    most: int,
    keys: Array,
    found: Array,
    gradients: Array,
    too_late: Array,
) -> int:
    """The findings below ``within`` (3,) at positions (N, D), up to the ``most`` closest for each sample and check.

    If the count that it returns exceeds the arrays, call again with longer ones.
    Fills ``keys`` (rows, 2) with sample and check, ``found`` (rows, FOUND), and adds d distance / dq to
    ``gradients`` (rows, D).
    """
    poses, simplex = np.empty((len(model.tree.parent), 4, 4)), np.zeros((4, 7))
    count = 0
    for n in range(len(positions)):
        place_links(model.tree, positions[n], poses)
        for check in range(len(model.checks)):
            kind, first = model.checks[check, 0], min(count, len(found))
            count += scan(model, check, poses, within[kind], most, found[first:], simplex, too_late)
            for i in range(first, min(count, len(found))):
                keys[i, 0], keys[i, 1] = n, check
                normal, point = (
                    (found[i, 2], found[i, 3], found[i, 4]),
                    (found[i, 5], found[i, 6], found[i, 7]),
                )
                add_gradient(
                    model.tree, poses, model.hull_link[model.checks[check, 1]], point, normal, gradients[i]
                )
                if kind == SELF:
                    link = model.hull_link[model.checks[check, 2]]
                    add_gradient(model.tree, poses, link, point, scale(-1.0, normal), gradients[i])
    return count


@compiled
def gaps_along(
    model: CollisionModel, positions: Array, hulls: Array, solids: Array, normals: Array
) -> tuple[Array, Array]:
    """How far hull n is beyond solid n along each of unit ``normals`` (N, K, 3), at positions (N, D).

    Returns:
        The gaps (N, K) in m, and their gradients (N, K, D).
    """
    gaps = np.empty((len(positions), normals.shape[1]))
    gradients = np.zeros((len(positions), normals.shape[1], positions.shape[1]))
    poses = np.empty((len(model.tree.parent), 4, 4))
    for n in range(len(positions)):
        place_links(model.tree, positions[n], poses)
        link = model.hull_link[hulls[n]]
        hull = placed(model.hulls, hulls[n], poses[link])
        obstacle = placed(model.solids, solids[n], model.shape_pose[model.solid_shape[solids[n]]])
        for k in range(normals.shape[1]):
            normal = row(normals[n], k)
            gaps[n, k], point = gap(hull, obstacle, normal)
            add_gradient(model.tree, poses, link, point, normal, gradients[n, k])
    return gaps, gradients
