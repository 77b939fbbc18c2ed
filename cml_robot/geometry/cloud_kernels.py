"""Sorting a cloud's points into the cells of a grid, and finding the cells to leave out."""

from __future__ import annotations

import numpy as np

from cml_robot.geometry.distance_kernels import (
    SIMPLEX_SHAPE,
    Vector,
    add,
    distance_to_point,
    dot,
    place,
    row,
)
from cml_robot.geometry.solid_kernels import distance_to_box, distance_to_extents, placed
from cml_robot.geometry.solids import PackedSolids
from cml_robot.geometry.tree_kernels import BoxTree
from cml_robot.util.arrays import Array
from cml_robot.util.compiled import borrowing, compiled

# The entries of a tally of points that were left out.
INVALID = 0
TOO_NEAR = 1
OUT_OF_REACH = 2

_BITS = 21  # of a cell's key, for each axis
_SCRAMBLER = np.uint64(0x9E3779B97F4A7C15)
_EMPTY = -1
_SIDE = 5  # cells; an edge that is seen at a slant has its points more than one cell apart


@borrowing
def _key(point: Vector, resolution: float) -> int:
    key = 0
    for coordinate in point:
        key = (key << _BITS) + int(np.floor(coordinate * (1 / resolution))) + (1 << (_BITS - 1))
    return key


@borrowing
def _slot(table: Array, keys: Array, key: int) -> int:
    """Where a hash table of cells, whose length is a power of two, has the key or would get it."""
    mask = len(table) - 1
    slot = int((np.uint64(key) * _SCRAMBLER) >> np.uint64(32)) & mask
    while table[slot] != _EMPTY and keys[table[slot]] != key:
        slot = (slot + 1) & mask
    return slot


@compiled
def gather_cells(
    points: Array, pose: Array, resolution: float, nearest: float, ball: Array, boxes: Array, counts: Array
) -> tuple[int, Array]:
    """Write the box round the points of each occupied cell, in the base frame.

    Args:
        points: (N, 3), in the frame whose ``pose`` (4, 4) is given.
        nearest: Points closer than this to that frame's origin are left out, m.
        ball: So are those outside this, whose centre and radius (4,) are in the base frame.
        boxes, counts: Filled, (capacity, 6) and (capacity,). The capacity is a power of two.

    Returns:
        The number of cells, or -1 if they do not fit; and the tally (3,).
    """
    keys = np.empty(len(counts), np.int64)
    table = np.full(2 * len(counts), _EMPTY, np.int32)
    tally = np.zeros(3, np.int64)
    size = 0
    cell = 0
    for i in range(len(points)):
        measured = row(points, i)
        square = dot(measured, measured)
        point = place(pose, measured)
        from_centre = add(point, -1.0, (ball[0], ball[1], ball[2]))
        if not square < np.inf:
            tally[INVALID] += 1
        elif square < nearest**2:
            tally[TOO_NEAR] += 1
        elif dot(from_centre, from_centre) > ball[3] ** 2:
            tally[OUT_OF_REACH] += 1
        else:
            key = _key(point, resolution)
            if size == 0 or keys[cell] != key:  # neighbouring pixels mostly share a cell
                slot = _slot(table, keys, key)
                if table[slot] == _EMPTY:
                    if size == len(counts):
                        return -1, tally
                    table[slot] = size
                    keys[size] = key
                    counts[size] = 0
                    for axis in range(3):
                        boxes[size, axis] = np.inf
                        boxes[size, 3 + axis] = -np.inf
                    size += 1
                cell = table[slot]
            counts[cell] += 1
            for axis in range(3):
                boxes[cell, axis] = min(boxes[cell, axis], point[axis])
                boxes[cell, 3 + axis] = max(boxes[cell, 3 + axis], point[axis])
    return size, tally


@compiled
def stray_cells(boxes: Array, counts: Array, resolution: float, fewest: int) -> Array:
    """(K,): whether the cube of cells round each one holds fewer than ``fewest`` points."""
    keys = np.empty(len(counts), np.int64)
    capacity = 2
    while capacity < 2 * len(counts):
        capacity *= 2
    table = np.full(capacity, _EMPTY, np.int32)
    for cell in range(len(counts)):
        keys[cell] = _key(row(boxes, cell), resolution)
        table[_slot(table, keys, keys[cell])] = cell

    is_stray = np.zeros(len(counts), np.bool_)
    for cell in range(len(counts)):
        found = counts[cell]
        for tried in range(1, _SIDE**3):
            if found >= fewest:
                break
            neighbour = _SIDE**3 // 2 + (tried + 1) // 2 * (
                1 if tried % 2 else -1
            )  # from the middle outwards
            x = neighbour // _SIDE**2 - _SIDE // 2
            y = neighbour // _SIDE % _SIDE - _SIDE // 2
            z = neighbour % _SIDE - _SIDE // 2
            offset = (x << 2 * _BITS) + (y << _BITS) + z
            other = table[_slot(table, keys, keys[cell] + offset)]
            if other != _EMPTY:
                found += counts[other]
        is_stray[cell] = found < fewest
    return is_stray


@borrowing
def _is_within(
    point: Vector,
    solids: PackedSolids,
    poses: Array,
    is_box: Array,
    tree: BoxTree,
    margin: float,
    simplex: Array,
) -> bool:
    node = 0
    while node < len(tree.skip):
        if distance_to_box(tree.boxes, node, point) > margin:
            node = tree.skip[node]
            continue
        solid = tree.item[node]
        node += 1
        if solid < 0:
            continue
        offset = add(point, -1.0, place(poses[solid], row(solids.balls, solid)))
        if distance_to_extents(solids, solid, poses[solid], offset) > margin:
            continue
        if (
            is_box[solid]
            or distance_to_point(placed(solids, solid, poses[solid]), point, margin, simplex) <= margin
        ):
            return True
    return False


@compiled
def covered_cells(
    boxes: Array, solids: PackedSolids, poses: Array, is_box: Array, tree: BoxTree, margin: float
) -> Array:
    """(K,): whether every corner of a cell's box is within ``margin`` m of some solid.

    Args:
        poses: Of the solids, (P, 4, 4).
        is_box: Whether each fills its ``extents``, (P,).
        tree: Over the posed solids.
    """
    is_covered = np.ones(len(boxes), np.bool_)
    simplex = np.zeros(SIMPLEX_SHAPE)
    for cell in range(len(boxes)):
        lower = row(boxes, cell)
        diagonal = add((boxes[cell, 3], boxes[cell, 4], boxes[cell, 5]), -1.0, lower)
        # The centre alone settles most cells that are covered, and the first corner most of the others.
        for corner in range(-1, 8):
            point = add(lower, 0.5, diagonal)
            within = margin - np.sqrt(dot(diagonal, diagonal)) / 2
            if corner >= 0:
                upper = (corner & 1, corner >> 1 & 1, corner >> 2)
                point = (
                    boxes[cell, 3 * upper[0]],
                    boxes[cell, 1 + 3 * upper[1]],
                    boxes[cell, 2 + 3 * upper[2]],
                )
                within = margin
            is_within = _is_within(point, solids, poses, is_box, tree, within, simplex)
            if is_within == (corner < 0):
                is_covered[cell] = is_within
                break
    return is_covered
