"""Forward kinematics and its derivatives, for a tree of links."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from cml_robot.geometry.distance_kernels import Vector, add, column, cross, dot, rotate, row
from cml_robot.util.arrays import Array
from cml_robot.util.compiled import borrowing, compiled

FIXED = 0
REVOLUTE = 1
PRISMATIC = 2


class Tree(NamedTuple):
    """L links, parents first. Link i's joint, mimic or not, stands at gain[i] q[driver[i]] + offset[i]."""

    parent: Array  # (L,), -1 for the root
    kind: Array  # (L,): FIXED, REVOLUTE or PRISMATIC
    driver: Array  # (L,), index into q
    gain: Array  # (L,)
    offset: Array  # (L,), rad or m
    axis: Array  # (L, 3), unit, in the link's frame
    origin: Array  # (L, 4, 4), parent from link at joint value 0


@borrowing
def place_links(tree: Tree, q: Array, poses: Array) -> None:
    """Write base-from-link poses (L, 4, 4) for joint positions q (D,)."""
    for link in range(len(tree.parent)):
        parent = tree.parent[link]
        for i in range(4):
            for j in range(4):
                if parent < 0 or i == 3:
                    poses[link, i, j] = tree.origin[link, i, j]
                else:
                    total = 0.0
                    for k in range(4):
                        total += poses[parent, i, k] * tree.origin[link, k, j]
                    poses[link, i, j] = total
        if tree.kind[link] == FIXED:
            continue
        value = tree.gain[link] * q[tree.driver[link]] + tree.offset[link]
        axis = row(tree.axis, link)
        sine = np.sin(value)
        cosine = np.cos(value)
        for i in range(3):
            r = (poses[link, i, 0], poses[link, i, 1], poses[link, i, 2])
            if tree.kind[link] == PRISMATIC:
                poses[link, i, 3] += value * dot(r, axis)
            else:  # Rodrigues' formula, applied to a row
                turn = cross(r, axis)
                along = (1 - cosine) * dot(r, axis)
                for j in range(3):
                    poses[link, i, j] = cosine * r[j] + sine * turn[j] + along * axis[j]


@borrowing
def add_gradient(tree: Tree, poses: Array, link: int, point: Vector, direction: Vector, out: Array) -> None:
    """Add d(direction · point)/dq to ``out`` (D,), for a point in the base frame that moves with ``link``."""
    while link >= 0:
        if tree.kind[link] != FIXED:
            velocity = rotate(poses[link], row(tree.axis, link))
            if tree.kind[link] == REVOLUTE:
                velocity = cross(velocity, add(point, -1.0, column(poses[link], 3)))
            out[tree.driver[link]] += tree.gain[link] * dot(direction, velocity)
        link = tree.parent[link]


@compiled
def link_poses(tree: Tree, positions: Array) -> Array:
    """Poses (N, L, 4, 4) for joint positions (N, D)."""
    poses = np.empty((len(positions), len(tree.parent), 4, 4))
    for n in range(len(positions)):
        place_links(tree, positions[n], poses[n])
    return poses


@compiled
def frame_jacobians(tree: Tree, positions: Array, frame: int) -> tuple[Array, Array]:
    """A link's poses (N, 4, 4), and its linear and angular velocity per joint (N, 6, D) in the base frame."""
    poses = link_poses(tree, positions)
    jacobians = np.zeros((len(positions), 6, positions.shape[1]))
    for n in range(len(positions)):
        link = frame
        while link >= 0:
            if tree.kind[link] != FIXED:
                axis = rotate(poses[n, link], row(tree.axis, link))
                if tree.kind[link] == REVOLUTE:
                    to_frame = add(column(poses[n, frame], 3), -1.0, column(poses[n, link], 3))
                    linear = cross(axis, to_frame)
                    angular = axis
                else:
                    linear = axis
                    angular = (0.0, 0.0, 0.0)
                for i in range(3):
                    jacobians[n, i, tree.driver[link]] += tree.gain[link] * linear[i]
                    jacobians[n, 3 + i, tree.driver[link]] += tree.gain[link] * angular[i]
            link = tree.parent[link]
    return poses[:, frame].copy(), jacobians
