"""Building a hierarchy of axis-aligned boxes, laid out so that it can be walked without a stack."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from cml_robot.util.arrays import Array
from cml_robot.util.compiled import borrowing, compiled

_DEEPEST = 40  # below this, nodes are halved by count, so that no input makes a long chain


class BoxTree(NamedTuple):
    """Nodes in depth-first order: to enter node i go to i + 1, to pass it by go to skip[i]."""

    boxes: Array  # (nodes, 6): lower and upper corner
    skip: Array  # (nodes,)
    item: Array  # (nodes,): which of the P boxes a leaf holds; -1 on other nodes


@borrowing
def _split(centres: Array, items: Array, first: int, count: int) -> int:
    """Put those before the middle of the widest spread first, and return how many they are."""
    low = (np.inf, np.inf, np.inf)
    high = (-np.inf, -np.inf, -np.inf)
    for i in range(first, first + count):
        low = (min(low[0], centres[i, 0]), min(low[1], centres[i, 1]), min(low[2], centres[i, 2]))
        high = (max(high[0], centres[i, 0]), max(high[1], centres[i, 1]), max(high[2], centres[i, 2]))
    axis = 0
    for other in (1, 2):
        if high[other] - low[other] > high[axis] - low[axis]:
            axis = other
    middle = (low[axis] + high[axis]) / 2
    boundary = first
    for i in range(first, first + count):
        is_before = centres[i, axis] < middle
        items[i], items[boundary] = items[boundary], items[i]
        for k in range(3):
            centres[i, k], centres[boundary, k] = centres[boundary, k], centres[i, k]
        boundary += is_before
    return boundary - first


@compiled
def split_boxes(leaves: Array) -> tuple[Array, Array, Array]:
    """The fields of the ``BoxTree`` over one or more boxes (P, 6)."""
    size = 2 * len(leaves) - 1
    boxes = np.empty((size, 6))
    skip = np.empty(size, np.int64)
    item = np.empty(size, np.int64)
    items = np.empty(len(leaves), np.int64)
    centres = np.empty((len(leaves), 3))
    for i in range(len(leaves)):
        items[i] = i
        for k in range(3):
            centres[i, k] = leaves[i, k] + leaves[i, 3 + k]

    depth = np.zeros(size, np.uint8)
    skip[0] = size
    first = 0  # of the items that no leaf has taken yet
    for node in range(size):
        count = (skip[node] - node + 1) // 2
        if count == 1:
            item[node] = items[first]
            first += 1
            continue
        item[node] = -1
        before = _split(centres, items, first, count) if depth[node] < _DEEPEST else 0
        second = node + 2 * (before if 0 < before < count else count // 2)
        skip[node + 1] = second
        skip[second] = skip[node]
        depth[node + 1] = depth[node] + 1
        depth[second] = depth[node] + 1

    for node in range(size - 1, -1, -1):
        for k in range(3):
            if item[node] >= 0:
                boxes[node, k] = leaves[item[node], k]
                boxes[node, 3 + k] = leaves[item[node], 3 + k]
            else:
                second = skip[node + 1]
                boxes[node, k] = min(boxes[node + 1, k], boxes[second, k])
                boxes[node, 3 + k] = max(boxes[node + 1, 3 + k], boxes[second, 3 + k])
    return boxes, skip, item
