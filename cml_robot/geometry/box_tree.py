"""Hierarchies of axis-aligned boxes."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from cml_robot.geometry.tree_kernels import BoxTree, split_boxes
from cml_robot.util.arrays import Array

FEW = 32  # boxes, which are quicker to try in turn than to sort


def box_tree(boxes: Array) -> BoxTree:
    """Over P boxes, given by their lower and upper corners (P, 6). Each inner node has two children."""
    if not len(boxes):
        return BoxTree(np.zeros((0, 6)), np.zeros(0, dtype=np.int64), np.zeros(0, dtype=np.int64))
    return BoxTree(*split_boxes(np.require(boxes, float, ["C", "W"])))


def quick_tree(boxes: Array) -> BoxTree:
    """The same, but that a ``FEW`` are all children of the root."""
    if not 0 < len(boxes) <= FEW:
        return box_tree(boxes)
    leaves = np.arange(len(boxes))
    return _under_root([BoxTree(boxes, leaves + 1, leaves)], boxes)


def joined_trees(trees: Sequence[BoxTree]) -> BoxTree:
    """One tree over the items of several, which are numbered on from one to the next."""
    trees = [tree for tree in trees if len(tree.skip)] or trees[:1]
    if len(trees) == 1:
        return trees[0]
    return _under_root(trees, np.array([tree.boxes[0] for tree in trees]))


def _under_root(trees: Sequence[BoxTree], tops: Array) -> BoxTree:
    """``tops`` (K, 6) are the boxes of the root's children."""
    root = np.concatenate([tops[:, :3].min(axis=0), tops[:, 3:].max(axis=0)])
    skips = []
    items = []
    first_node = 1
    first_item = 0
    for tree in trees:
        is_leaf = tree.item >= 0
        skips.append(tree.skip + first_node)
        items.append(tree.item + first_item * is_leaf)
        first_node += len(tree.skip)
        first_item += int(np.count_nonzero(is_leaf))
    boxes = np.concatenate([root[None], *(tree.boxes for tree in trees)])
    return BoxTree(boxes, np.concatenate([[first_node], *skips]), np.concatenate([[-1], *items]))
