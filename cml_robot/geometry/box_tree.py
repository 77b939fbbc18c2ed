"""A hierarchy of axis-aligned boxes, laid out so that it can be walked without a stack."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from cml_robot.util.arrays import Array


class BoxTree(NamedTuple):
    """Nodes in depth-first order: to enter node i go to i + 1, to pass it by go to skip[i]."""

    boxes: Array  # (nodes, 6): lower and upper corner
    skip: Array  # (nodes,)
    item: Array  # (nodes,): which of the P boxes a leaf holds; -1 on other nodes


def box_tree(lower: Array, upper: Array) -> BoxTree:
    """Split P boxes with corners (P, 3) at the median of their longest spread, down to single boxes."""
    size = max(2 * len(lower) - 1, 0)
    tree = BoxTree(np.zeros((size, 6)), np.zeros(size, dtype=np.int64), np.full(size, -1, dtype=np.int64))
    centres = lower + upper
    ranks = np.column_stack([np.unique(column, return_inverse=True)[1] for column in centres.T])
    # A whole level at a time: its nodes, how many boxes each holds, and those boxes in a row.
    nodes = np.zeros(min(size, 1), dtype=np.int64)
    counts = np.full(len(nodes), len(lower))
    items = np.arange(len(lower))
    levels = []
    while len(nodes):
        tree.skip[nodes] = nodes + 2 * counts - 1
        is_leaf = counts == 1
        in_leaf = np.repeat(is_leaf, counts)
        tree.item[nodes[is_leaf]] = items[in_leaf]
        items = items[~in_leaf]
        nodes = nodes[~is_leaf]
        counts = counts[~is_leaf]
        if not len(nodes):
            break
        levels.append(nodes)
        firsts = np.cumsum(counts) - counts
        points = centres.take(items, axis=0)
        spread = np.maximum.reduceat(points, firsts) - np.minimum.reduceat(points, firsts)
        owner = np.repeat(np.arange(len(nodes)), counts)
        keys = owner * len(lower) + ranks[items, spread.argmax(axis=1)[owner]]
        items = items[np.argsort(keys, kind="stable")]
        halves = counts // 2
        nodes = np.c_[nodes + 1, nodes + 2 * halves].ravel()
        counts = np.c_[halves, counts - halves].ravel()
    leaves = tree.item >= 0
    tree.boxes[leaves] = np.c_[lower, upper][tree.item[leaves]]
    for nodes in reversed(levels):
        first = tree.boxes[nodes + 1]
        second = tree.boxes[tree.skip[nodes + 1]]
        tree.boxes[nodes, :3] = np.minimum(first[:, :3], second[:, :3])
        tree.boxes[nodes, 3:] = np.maximum(first[:, 3:], second[:, 3:])
    return tree


def flat_tree(lower: Array, upper: Array) -> BoxTree:
    """One box round one or more leaves. A few boxes are quicker to try in turn than to sort."""
    count = len(lower)
    boxes = np.empty((count + 1, 6))
    boxes[0, :3] = lower.min(axis=0)
    boxes[0, 3:] = upper.max(axis=0)
    boxes[1:, :3] = lower
    boxes[1:, 3:] = upper
    skip = np.arange(1, count + 2)
    skip[0] = count + 1
    return BoxTree(boxes, skip, np.arange(-1, count))
