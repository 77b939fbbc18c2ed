"""Forward kinematics and its derivatives, for a tree of links."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from cml_robot.geometry.distance_kernels import Vector, add, column, cross, dot, rotate, row, scale
from cml_robot.util.arrays import Array
from cml_robot.util.compiled import bulky, compiled

FIXED = 0
REVOLUTE = 1
PRISMATIC = 2
_IDENTITY = ((1.0, 0.0, 0.0), (0.0, 1.0, 0.0), (0.0, 0.0, 1.0))


class Tree(NamedTuple):
    """L links, parents first. Link i's joint, mimic or not, stands at gain[i] q[driver[i]] + offset[i]."""

    parent: Array  # (L,), -1 for the root
    kind: Array  # (L,): FIXED, REVOLUTE or PRISMATIC
    driver: Array  # (L,), index into q
    gain: Array  # (L,)
    offset: Array  # (L,), rad or m
    axis: Array  # (L, 3), unit, in the link's frame
    origin: Array  # (L, 4, 4), parent from link at joint value 0


@bulky
def place_links(tree: Tree, q: Array, poses: Array) -> None:
    """Write base-from-link poses (L, 4, 4) for joint positions q (D,)."""
    for link in range(len(tree.parent)):
        parent = tree.parent[link]
        kind = tree.kind[link]
        value = 0.0 if kind == FIXED else tree.gain[link] * q[tree.driver[link]] + tree.offset[link]
        sine = np.sin(value) if kind == REVOLUTE else 0.0
        cosine = np.cos(value) if kind == REVOLUTE else 1.0
        axis = row(tree.axis, link)
        origin = tree.origin[link]
        x_axis = column(origin, 0)
        y_axis = column(origin, 1)
        z_axis = column(origin, 2)
        shift = column(origin, 3)
        for i in range(3):  # a row of the pose at a time
            above = _IDENTITY[i]
            position = 0.0
            if parent >= 0:
                above = (poses[parent, i, 0], poses[parent, i, 1], poses[parent, i, 2])
                position = poses[parent, i, 3]
            r = (dot(above, x_axis), dot(above, y_axis), dot(above, z_axis))
            position += dot(above, shift)
            if kind == PRISMATIC:
                position += value * dot(r, axis)
            elif kind == REVOLUTE:  # Rodrigues' formula
                r = add(add(scale(cosine, r), sine, cross(r, axis)), (1 - cosine) * dot(r, axis), axis)
            for j in range(3):
                poses[link, i, j] = r[j]
            poses[link, i, 3] = position
            poses[link, 3, i] = 0.0
        poses[link, 3, 3] = 1.0


@bulky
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
    poses = np.empty((len(tree.parent), 4, 4))
    frame_poses = np.empty((len(positions), 4, 4))
    jacobians = np.zeros((len(positions), 6, positions.shape[1]))
    for n in range(len(positions)):
        place_links(tree, positions[n], poses)
        for i in range(4):
            for j in range(4):
                frame_poses[n, i, j] = poses[frame, i, j]
        link = frame
        while link >= 0:
            if tree.kind[link] != FIXED:
                axis = rotate(poses[link], row(tree.axis, link))
                if tree.kind[link] == REVOLUTE:
                    to_frame = add(column(poses[frame], 3), -1.0, column(poses[link], 3))
                    linear = cross(axis, to_frame)
                    angular = axis
                else:
                    linear = axis
                    angular = (0.0, 0.0, 0.0)
                for i in range(3):
                    jacobians[n, i, tree.driver[link]] += tree.gain[link] * linear[i]
                    jacobians[n, 3 + i, tree.driver[link]] += tree.gain[link] * angular[i]
            link = tree.parent[link]
    return frame_poses, jacobians
