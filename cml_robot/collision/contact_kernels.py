"""Distances from the arm to obstacles, to itself and to the walls of regions, at given joint positions."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from cml_robot.geometry.distance_kernels import (
    Placed,
    Vector,
    add,
    ball_radius,
    column,
    dot,
    gap,
    place,
    rotate,
    row,
    scale,
    support,
)
from cml_robot.geometry.solid_kernels import (
    SCRATCH_SHAPE,
    distance_of_pair,
    distance_to_box,
    distance_to_extents,
    placed,
    remembered_distance,
)
from cml_robot.geometry.solids import PackedSolids
from cml_robot.geometry.tree_kernels import BoxTree
from cml_robot.robot.kinematics_kernels import Tree, add_gradient, place_links
from cml_robot.util.arrays import Array
from cml_robot.util.compiled import allocating, borrowing, compiled

# The kinds of check.
OBSTACLES = 0
SELF = 1
REGION = 2

# The columns of a finding.
OTHER = 0  # the solid, hull or region that is near
DISTANCE = 1
NORMAL = 2  # three columns: the way out
POINT = 5  # three columns: the hull's nearest point
FINDING_COLUMNS = 8

# The rows of a contact's key.
KEY_SAMPLE = 0
KEY_CHECK = 1
KEY_KIND = 2
KEY_HULL = 3
KEY_OTHER = 4
KEY_OBSTACLE = 5  # -1 for the other kinds
KEY_ROWS = 6

_LARGE_TREE = 64  # nodes; in a smaller one, the hull's ball is test enough


class PackedZones(NamedTuple):
    """Z of ``zones.ContactZone``."""

    shape: Array  # (Z,), the obstacle
    links: Array  # (Z, L), True for those that may come closer to it
    frame: Array  # (Z,), the link whose origin must be near the centre
    centre: Array  # (Z, 3), m
    outer: Array  # (Z,), m
    slope: Array  # (Z,)
    allowance: Array  # (Z,), m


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
    zones: PackedZones


class Workspace(NamedTuple):
    """Where the arm was last placed, and what its scans share."""

    poses: Array  # (L, 4, 4), of the links
    centres: Array  # (H, 3), of the hulls' balls
    scratch: Array  # of ``SCRATCH_SHAPE``
    too_late: Array  # (1,); once it is true a scan ends, and its result means nothing


@borrowing
def _record(findings: Array, slot: int, other: int, distance: float, normal: Vector, point: Vector) -> None:
    if slot < len(findings):
        findings[slot, OTHER] = other
        findings[slot, DISTANCE] = distance
        for k in range(3):
            findings[slot, NORMAL + k] = normal[k]
            findings[slot, POINT + k] = point[k]


@borrowing
def _vector(findings: Array, slot: int, first: int) -> Vector:
    return findings[slot, first], findings[slot, first + 1], findings[slot, first + 2]


@borrowing
def _farthest(findings: Array, count: int) -> int:
    """Which of the first ``count`` findings is farthest away."""
    farthest = 0
    for slot in range(min(count, len(findings))):
        if findings[slot, DISTANCE] > findings[farthest, DISTANCE]:
            farthest = slot
    return farthest


@borrowing
def _depth_in_region(hull: Placed, pose: Array, size: Array) -> tuple[float, Vector, Vector]:
    """Distance from a hull to the outside of a region. As that is convex, the vertices decide."""
    vertices, _, radius, hull_pose, _ = hull
    least = np.inf
    normal = (0.0, 0.0, 1.0)
    point = (0.0, 0.0, 0.0)
    for i in range(len(vertices)):
        vertex = place(hull_pose, row(vertices, i))
        offset = add(vertex, -1.0, column(pose, 3))
        x = dot(offset, column(pose, 0))
        y = dot(offset, column(pose, 1))
        z = dot(offset, column(pose, 2))
        # Towards each wall that ``size`` can describe: three pairs of planes, a tube and a sphere.
        outward = ((x, 0.0, 0.0), (0.0, y, 0.0), (0.0, 0.0, z), (x, y, 0.0), (x, y, z))
        for wall in range(5):
            length = np.sqrt(dot(outward[wall], outward[wall]))
            if size[wall] - length < least:
                least = size[wall] - length
                normal = scale(-1 / max(length, 1e-12), outward[wall])
                point = vertex
    return least - radius, rotate(pose, normal), point


@borrowing
def _allowance(zones: PackedZones, shape: int, link: int, poses: Array) -> tuple[float, int]:
    """The largest allowance in m that a link has towards an obstacle, and the zone in which it is fading, else -1."""
    largest = 0.0
    fading = -1
    for zone in range(len(zones.shape)):
        if zones.shape[zone] != shape or not zones.links[zone, link]:
            continue
        offset = add(column(poses[zones.frame[zone]], 3), -1.0, row(zones.centre, zone))
        faded = zones.slope[zone] * (zones.outer[zone] - np.sqrt(dot(offset, offset)))
        if min(faded, zones.allowance[zone]) > largest:
            largest = min(faded, zones.allowance[zone])
            fading = zone if faded < zones.allowance[zone] else -1
    return largest, fading


@borrowing
def _add_allowance_gradient(
    model: CollisionModel, solid: int, link: int, poses: Array, gradient: Array
) -> None:
    zones = model.zones
    _, zone = _allowance(zones, model.solid_shape[solid], link, poses)
    if zone >= 0:
        origin = column(poses[zones.frame[zone]], 3)
        offset = add(origin, -1.0, row(zones.centre, zone))
        inwards = scale(-zones.slope[zone] / np.sqrt(dot(offset, offset)), offset)
        add_gradient(model.tree, poses, zones.frame[zone], origin, inwards, gradient)


@borrowing
def _plane_behind(hull: Placed, normal: Vector) -> float:
    """The least normal · x over the hull."""
    return dot(normal, support(hull, scale(-1.0, normal))) - ball_radius(hull)


@borrowing
def _height_of_node(boxes: Array, node: int, normal: Vector) -> float:
    """The largest normal · x over a node's box."""
    height = 0.0
    for k in range(3):
        height += max(normal[k] * boxes[node, k], normal[k] * boxes[node, 3 + k])
    return height


@borrowing
def _node_from_extents(model: CollisionModel, index: int, pose: Array, centre: Vector, node: int) -> float:
    """A lower bound on the distance from the box round a hull to the ball round a node's box."""
    lower = row(model.boxes.boxes, node)
    diagonal = add(_vector(model.boxes.boxes, node, 3), -1.0, lower)
    apart = add(centre, -1.0, add(lower, 0.5, diagonal))
    return distance_to_extents(model.hulls, index, pose, apart) - np.sqrt(dot(diagonal, diagonal)) / 2


@borrowing
def _scan_obstacles(
    model: CollisionModel,
    index: int,
    poses: Array,
    centre: Vector,
    within: float,
    most: int,
    findings: Array,
    scratch: Array,
    too_late: Array,
) -> int:
    """``scan`` for the hull ``index``, by a walk down the tree of boxes."""
    tree = model.boxes
    link = model.hull_link[index]
    radius = model.hulls.balls[index, 3]
    hull = placed(model.hulls, index, poses[link])
    # Neighbouring solids are separated from the hull in much the same direction, so the last one's plane spares many.
    is_large = len(tree.skip) > _LARGE_TREE
    last_normal = (0.0, 0.0, 0.0)
    plane = -np.inf
    count = 0
    node = 0
    while node < len(tree.skip) and not too_late[0]:
        if distance_to_box(tree.boxes, node, centre) - radius >= within:
            node = tree.skip[node]
            continue
        if is_large:
            beyond_plane = plane - _height_of_node(tree.boxes, node, last_normal)
            enough = max(within, 0.0)
            if (
                beyond_plane >= enough
                or _node_from_extents(model, index, poses[link], centre, node) >= enough
            ):
                node = tree.skip[node]
                continue
        solid = tree.item[node]
        node += 1
        if solid < 0 or model.touchable[model.solid_shape[solid], link]:
            continue
        pose = model.shape_pose[model.solid_shape[solid]]
        apart = add(centre, -1.0, place(pose, row(model.solids.balls, solid)))
        if distance_to_extents(model.solids, solid, pose, apart) - radius >= max(within, 0.0):
            continue
        obstacle = placed(model.solids, solid, pose)
        allowance, _ = _allowance(model.zones, model.solid_shape[solid], link, poses)
        needs_depth = most > 1 or allowance > 0
        pair = 2 * (solid * len(model.hull_link) + index) + 1
        distance, normal, point = remembered_distance(
            hull,
            obstacle,
            pair,
            last_normal if plane > -np.inf else apart,
            within - allowance,
            needs_depth,
            scratch,
        )
        if is_large:
            last_normal = normal
            plane = _plane_behind(hull, normal)
        distance += allowance
        if distance >= within:
            continue
        slot = count if count < most else _farthest(findings, count)
        _record(findings, slot, solid, distance, normal, point)
        count = min(count + 1, most)
        if count == most and most <= len(findings):
            within = findings[_farthest(findings, count), DISTANCE]
    return count


@allocating
def workspace(model: CollisionModel, too_late: Array) -> Workspace:
    """For one thread's queries."""
    poses = np.empty((len(model.tree.parent), 4, 4))
    return Workspace(poses, np.empty((len(model.hull_link), 3)), np.zeros(SCRATCH_SHAPE), too_late)


@borrowing
def place_arm(model: CollisionModel, q: Array, arm: Workspace) -> None:
    """Put the arm at joint positions (D,) for the scans that follow."""
    place_links(model.tree, q, arm.poses)
    for hull in range(len(model.hull_link)):
        centre = place(arm.poses[model.hull_link[hull]], row(model.hulls.balls, hull))
        for k in range(3):
            arm.centres[hull, k] = centre[k]


@borrowing
def is_far(model: CollisionModel, check: int, arm: Workspace, within: float) -> bool:
    """Whether bounding balls show that a ``scan`` would find nothing. Most checks end here, at a tenth of its cost."""
    kind = model.checks[check, 0]
    index = model.checks[check, 1]
    centre = row(arm.centres, index)
    reach = max(within, 0.0) + model.hulls.balls[index, 3]
    if kind == SELF:
        other = model.checks[check, 2]
        apart = add(centre, -1.0, row(arm.centres, other))
        return dot(apart, apart) > (reach + model.hulls.balls[other, 3]) ** 2
    return kind == OBSTACLES and distance_to_box(model.boxes.boxes, 0, centre) > reach


@borrowing
def scan(
    model: CollisionModel,
    check: int,
    arm: Workspace,
    within: float,
    most: int,
    findings: Array,
) -> int:
    """Find what one check has closer than ``within`` m, and return the count.

    Args:
        most: Only so many of the closest are kept. If it is 1, the depth of an overlap is not worked out.
        findings: Written to, (rows, FINDING_COLUMNS), as far as the rows go.
    """
    kind = model.checks[check, 0]
    index = model.checks[check, 1]
    other = model.checks[check, 2]
    poses, centres, scratch, too_late = arm
    if kind == OBSTACLES:
        centre = row(centres, index)
        return _scan_obstacles(model, index, poses, centre, within, most, findings, scratch, too_late)
    pose = poses[model.hull_link[index]]
    if kind == REGION:
        hull = placed(model.hulls, index, pose)
        distance, normal, point = _depth_in_region(hull, model.region_pose[other], model.region_size[other])
    else:
        other_pose = poses[model.hull_link[other]]
        distance, normal, point = distance_of_pair(
            model.hulls, index, other, pose, other_pose, within, most > 1, scratch
        )
    if distance >= within:
        return 0
    _record(findings, 0, other, distance, normal, point)
    return 1


@compiled
def nearest_contacts(
    model: CollisionModel, positions: Array, within: Array, too_late: Array
) -> tuple[Array, Array]:
    """See ``CollisionChecker.nearest``."""
    distances = np.empty((len(positions), 3))
    culprits = np.full((len(positions), 3, 2), -1)
    arm = workspace(model, too_late)
    findings = np.empty((1, FINDING_COLUMNS))
    for n in range(len(positions)):
        place_arm(model, positions[n], arm)
        for kind in range(3):
            distances[n, kind] = within[kind]
        for check in range(len(model.checks)):
            kind = model.checks[check, 0]
            least = distances[n, kind]
            if not is_far(model, check, arm, least) and scan(model, check, arm, least, 1, findings):
                distances[n, kind] = findings[0, DISTANCE]
                culprits[n, kind, 0] = check
                culprits[n, kind, 1] = int(findings[0, OTHER])
    return distances, culprits


@compiled
def all_contacts(
    model: CollisionModel,
    positions: Array,
    within: Array,
    most: int,
    keys: Array,
    findings: Array,
    gradients: Array,
    too_late: Array,
) -> int:
    """The findings below ``within`` (3,) at positions (N, D), up to the ``most`` closest for each sample and check.

    If the count that it returns exceeds the arrays, call again with longer ones.

    Args:
        keys: Filled, (KEY_ROWS, rows).
        findings: Filled, (rows, FINDING_COLUMNS).
        gradients: Filled with d distance / dq, (rows, D).
    """
    arm = workspace(model, too_late)
    count = 0
    for n in range(len(positions)):
        place_arm(model, positions[n], arm)
        for check in range(len(model.checks)):
            kind = model.checks[check, 0]
            if is_far(model, check, arm, within[kind]):
                continue
            first = min(count, len(findings))
            count += scan(model, check, arm, within[kind], most, findings[first:])
            for slot in range(first, min(count, len(findings))):
                other = int(findings[slot, OTHER])
                keys[KEY_SAMPLE, slot] = n
                keys[KEY_CHECK, slot] = check
                keys[KEY_KIND, slot] = kind
                keys[KEY_HULL, slot] = model.checks[check, 1]
                keys[KEY_OTHER, slot] = other
                keys[KEY_OBSTACLE, slot] = model.solid_shape[other] if kind == OBSTACLES else -1
                _write_gradient(model, check, arm.poses, findings, slot, gradients[slot])
    return count


@borrowing
def _write_gradient(
    model: CollisionModel, check: int, poses: Array, findings: Array, slot: int, gradient: Array
) -> None:
    for joint in range(len(gradient)):
        gradient[joint] = 0.0
    kind = model.checks[check, 0]
    normal = _vector(findings, slot, NORMAL)
    point = _vector(findings, slot, POINT)
    link = model.hull_link[model.checks[check, 1]]
    add_gradient(model.tree, poses, link, point, normal, gradient)
    if kind == OBSTACLES:
        _add_allowance_gradient(model, int(findings[slot, OTHER]), link, poses, gradient)
    elif kind == SELF:
        other_link = model.hull_link[model.checks[check, 2]]
        add_gradient(model.tree, poses, other_link, point, scale(-1.0, normal), gradient)


@compiled
def gaps_along(
    model: CollisionModel, positions: Array, hulls: Array, solids: Array, normals: Array
) -> tuple[Array, Array]:
    """See ``CollisionChecker.gaps``."""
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
