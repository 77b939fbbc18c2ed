"""RRT-Connect and shortcuts. Edges are checked at samples only: a path from here still needs its certificate."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from cml_robot.collision.contact_kernels import (
    DISTANCE,
    FINDING_COLUMNS,
    SELF,
    CollisionModel,
    Workspace,
    is_far,
    place_arm,
    scan,
    workspace,
)
from cml_robot.util.arrays import Array
from cml_robot.util.compiled import allocating, borrowing, bulky, compiled

_STEP = 0.5  # rad by which a tree grows towards a sample
# Strides along an edge, in m of the motion bound, which is a few times the true motion.
_LONGEST_STRIDE = 0.1
_SHORTEST_STRIDE = 0.012
_STRIDE_PER_SLACK = 5.0
_STRIDE_PER_SELF_SLACK = (
    15.0  # neighbouring links are always near each other, and move little against each other
)


class Space(NamedTuple):
    """Where a path may go."""

    least: Array  # (3,), the distance that each kind of check must keep, m
    motion_bounds: Array  # (D,), m per unit of each joint
    lower: Array  # (D,)
    upper: Array  # (D,)


class Draws(NamedTuple):
    """The random numbers for N samples and S shortcuts."""

    uniform: Array  # (N, D), from 0 to 1
    offsets: Array  # (N, D), rad from a node
    nodes: Array  # (N,), from 0 to 1: which node
    cuts: Array  # (S, 2), increasing shares of the path


class _Scratch(NamedTuple):
    position: Array
    findings: Array
    arm: Workspace


@borrowing
def _between(start: Array, end: Array, share: float, point: Array) -> None:
    for joint in range(len(point)):
        point[joint] = start[joint] + share * (end[joint] - start[joint])


@borrowing
def _copy(source: Array, point: Array) -> None:
    for joint in range(len(point)):
        point[joint] = source[joint]


@borrowing
def _distance(a: Array, b: Array) -> float:
    square = 0.0
    for joint in range(len(a)):
        square += (a[joint] - b[joint]) ** 2
    return np.sqrt(square)


@borrowing
def _nearest(nodes: Array, target: Array) -> int:
    nearest = 0
    least = np.inf
    for node in range(len(nodes)):
        square = 0.0
        for joint in range(len(target)):
            square += (nodes[node, joint] - target[joint]) ** 2
        if square < least:
            nearest = node
            least = square
    return nearest


@bulky
def _clear_share(model: CollisionModel, space: Space, start: Array, end: Array, scratch: _Scratch) -> float:
    """The share of the straight line that can be travelled. Strides are short only where something is near."""
    length = 1e-12
    for joint in range(len(start)):
        length += space.motion_bounds[joint] * abs(end[joint] - start[joint])
    cleared = 0.0
    stride = _SHORTEST_STRIDE
    while cleared < 1 and not scratch.arm.too_late[0]:
        share = min(cleared + stride / length, 1.0)
        _between(start, end, share, scratch.position)
        place_arm(model, scratch.position, scratch.arm)
        stride = _LONGEST_STRIDE
        for check in range(len(model.checks)):
            kind = model.checks[check, 0]
            per_slack = _STRIDE_PER_SELF_SLACK if kind == SELF else _STRIDE_PER_SLACK
            within = space.least[kind] + stride / per_slack
            if is_far(model, check, scratch.arm, within):
                continue
            if scan(model, check, scratch.arm, within, 1, scratch.findings):
                stride = per_slack * (scratch.findings[0, DISTANCE] - space.least[kind])
                if stride < 0:
                    return cleared
        stride = max(stride, _SHORTEST_STRIDE)
        cleared = share
    return cleared


@allocating
def _joined(nodes: Array, parents: Array, meeting: Array) -> Array:
    """The corners (K, D) from the first root to the second, through the nodes ``meeting`` (2,) of the two trees."""
    lengths = np.zeros(2, np.int64)
    for side in range(2):
        node = meeting[side]
        while node >= 0:
            lengths[side] += 1
            node = parents[side, node]
    corners = np.empty((lengths[0] + lengths[1], nodes.shape[2]))
    for side in range(2):
        node = meeting[side]
        for step in range(lengths[side]):
            slot = lengths[0] + step if side else lengths[0] - 1 - step
            _copy(nodes[side, node], corners[slot])
            node = parents[side, node]
    return corners


@borrowing
def _point_along(corners: Array, share: float, point: Array) -> int:
    """Write the point at a share of a polyline's length, and return its edge."""
    remaining = 0.0
    for edge in range(len(corners) - 1):
        remaining += share * _distance(corners[edge], corners[edge + 1])
    edge = 0
    while edge < len(corners) - 2 and remaining > _distance(corners[edge], corners[edge + 1]):
        remaining -= _distance(corners[edge], corners[edge + 1])
        edge += 1
    _between(
        corners[edge],
        corners[edge + 1],
        remaining / (_distance(corners[edge], corners[edge + 1]) + 1e-12),
        point,
    )
    return edge


@allocating
def _spliced(corners: Array, leave: int, inserted: Array, rejoin: int) -> Array:
    """With ``inserted`` in place of the corners after ``leave`` and before ``rejoin``."""
    resume = leave + 1 + len(inserted)
    spliced = np.empty((resume + len(corners) - rejoin, corners.shape[1]))
    for slot in range(len(spliced)):
        for joint in range(corners.shape[1]):
            if slot <= leave:
                spliced[slot, joint] = corners[slot, joint]
            elif slot < resume:
                spliced[slot, joint] = inserted[slot - leave - 1, joint]
            else:
                spliced[slot, joint] = corners[slot - resume + rejoin, joint]
    return spliced


@compiled
def connect(model: CollisionModel, space: Space, ends: Array, draws: Draws, too_late: Array) -> Array:
    """The corners (K, D) of a short clear polyline between ``ends`` (2, D); none if the draws found no way."""
    samples, joints = draws.uniform.shape
    scratch = _Scratch(np.empty(joints), np.empty((1, FINDING_COLUMNS)), workspace(model, too_late))
    nodes = np.empty((2, samples + 1, joints))
    parents = np.empty((2, samples + 1), np.int64)
    sizes = np.empty(2, np.int64)
    meeting = np.empty(2, np.int64)
    for side in range(2):
        _copy(ends[side], nodes[side, 0])
        parents[side, 0] = -1
        sizes[side] = 1

    target = np.empty(joints)
    is_connected = False
    for sample in range(samples):
        # The smaller tree is the one that is hemmed in, so it gets most of the samples.
        side = int(sizes[1] < sizes[0]) if sample % 3 else sample // 3 % 2
        around = nodes[side, int(draws.nodes[sample] * sizes[side])]
        for joint in range(joints):
            lower = space.lower[joint]
            upper = space.upper[joint]
            if sample % 4:
                target[joint] = min(max(around[joint] + draws.offsets[sample, joint], lower), upper)
            else:
                target[joint] = lower + draws.uniform[sample, joint] * (upper - lower)

        # One tree grows a step towards the sample, and then the other as far as it can towards the new node.
        for turn in range(2):
            parent = _nearest(nodes[side, : sizes[side]], target)
            start = nodes[side, parent]
            if turn == 0:
                _between(start, target, min(1.0, _STEP / (_distance(start, target) + 1e-12)), target)
            share = _clear_share(model, space, start, target, scratch)
            if share == 0:
                break
            is_connected = turn == 1 and share == 1
            if is_connected:
                meeting[side] = parent
                break
            _between(start, target, share, target)
            _copy(target, nodes[side, sizes[side]])
            parents[side, sizes[side]] = parent
            meeting[side] = sizes[side]
            sizes[side] += 1
            side = 1 - side
        if is_connected or too_late[0]:
            break
    if not is_connected:
        return np.empty((0, joints))

    corners = _joined(nodes, parents, meeting)
    cut = np.empty((2, joints))
    for attempt in range(len(draws.cuts)):
        leave = _point_along(corners, draws.cuts[attempt, 0], cut[0])
        rejoin = _point_along(corners, draws.cuts[attempt, 1], cut[1])
        if leave < rejoin and _clear_share(model, space, cut[0], cut[1], scratch) == 1:
            corners = _spliced(corners, leave, cut, rejoin + 1)
    corner = 1
    while corner < len(corners) - 1:
        if _clear_share(model, space, corners[corner - 1], corners[corner + 1], scratch) == 1:
            corners = _spliced(corners, corner - 1, cut[:0], corner + 1)
        else:
            corner += 1
    return corners
