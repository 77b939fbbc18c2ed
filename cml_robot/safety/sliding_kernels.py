"""A sharper bound for a hull that slides past something: only its motion towards it uses up the gap.

Take the normal n of a gap at the middle m of an interval of half length h, fixed to the link that both solids hang from.
Each point x of either solid then has, for τ = (t - m) / h in [-1, 1],

    x(t) = x(m) + τ h ẋ(m) + r,    |r| ≤ Σⱼ ρⱼ aⱼ h² / 2 + turn · motion,

where ρ are the motion bounds, a bounds the joints' accelerations, ``motion`` is Σⱼ ρⱼ |Δqⱼ| and ``turn`` is the sum of
|Δq| over the revolute joints. The first term of r is what the joints stray from a straight line. The second bounds the
curvature of the kinematics, as no second derivative of x exceeds the ρ of the later of its two joints. Without r, the gap
along n is concave in τ, so it is least at τ = ±1, where one support point of each solid gives it.
"""

from __future__ import annotations

import numpy as np

from cml_robot.geometry.distance_kernels import (
    Placed,
    Vector,
    add,
    ball_radius,
    column,
    cross,
    dot,
    rotate,
    row,
    scale,
    support,
)
from cml_robot.robot.kinematics_kernels import FIXED, REVOLUTE, Tree
from cml_robot.util.arrays import Array
from cml_robot.util.compiled import borrowing

# Of a link: how the point at the base's origin would move with it, and its turn.
Twist = tuple[Vector, Vector]


@borrowing
def common_ancestor(tree: Tree, first: int, second: int) -> int:
    """The last link that both hang from."""
    while first != second:
        if first > second:
            first = tree.parent[first]
        else:
            second = tree.parent[second]
    return first


@borrowing
def twist(tree: Tree, poses: Array, link: int, ancestor: int, step: Array) -> Twist:
    """The first-order motion of a link, seen from its ancestor, as the joints move by ``step`` (D,)."""
    linear = (0.0, 0.0, 0.0)
    angular = (0.0, 0.0, 0.0)
    while link != ancestor:
        if tree.kind[link] != FIXED:
            amount = tree.gain[link] * step[tree.driver[link]]
            axis = rotate(poses[link], row(tree.axis, link))
            if tree.kind[link] == REVOLUTE:
                angular = add(angular, amount, axis)
                linear = add(linear, amount, cross(column(poses[link], 3), axis))
            else:
                linear = add(linear, amount, axis)
        link = tree.parent[link]
    return linear, angular


@borrowing
def total_turn(tree: Tree, reach: Array) -> float:
    """The sum over revolute joints of how far they stray, rad, from the ``reach`` (D,) of those that drive them."""
    turn = 0.0
    for link in range(len(tree.kind)):
        if tree.kind[link] == REVOLUTE:
            turn += abs(tree.gain[link]) * reach[tree.driver[link]]
    return turn


@borrowing
def _extent(solid: Placed, direction: Vector, motion: Twist, tau: float) -> float:
    """The largest direction · (x + τ (linear + cross(angular, x))) over the solid's points x, with its ball."""
    linear, angular = motion
    tilted = add(direction, tau, cross(direction, angular))
    return dot(tilted, support(solid, tilted)) + tau * dot(direction, linear) + ball_radius(solid)


@borrowing
def least_gap(a: Placed, b: Placed, normal: Vector, motion_of_a: Twist, motion_of_b: Twist) -> float:
    """How far A stays beyond B along a unit normal, while both move to first order, forwards or backwards."""
    least = np.inf
    for end in range(2):
        tau = 2.0 * end - 1.0
        gap = -_extent(a, scale(-1.0, normal), motion_of_a, tau) - _extent(b, normal, motion_of_b, tau)
        least = min(least, gap)
    return least
