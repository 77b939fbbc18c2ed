"""Whether the arm touches itself. This only guides the choice of a posture; the certificate decides safety."""

from __future__ import annotations

import numpy as np

from cml_robot.geometry.distance_kernels import Placed, separation
from cml_robot.robot.robot import Robot
from cml_robot.util.arrays import Array

_GAP = 1e-3  # m


def touches_itself(robot: Robot, positions: Array) -> Array:
    """(N,): whether two checked hulls come within a millimetre at positions (N, D)."""
    solids, (first, second) = robot.solids, robot.self_pairs.T
    poses = robot.link_poses(positions)[:, [hull.link for hull in robot.hulls]]
    centres = np.einsum("nhij,hj->nhi", poses[..., :3, :3], solids.balls[:, :3]) + poses[..., :3, 3]
    apart = centres[:, first] - centres[:, second]
    near = np.linalg.norm(apart, axis=2) < solids.balls[first, 3] + solids.balls[second, 3] + _GAP

    def placed(sample: int, hull: int) -> Placed:
        vertices = solids.vertices[solids.offsets[hull] : solids.offsets[hull + 1]]
        return vertices, solids.rounding[hull, 0], solids.rounding[hull, 1], poses[sample, hull]

    touching, simplex = np.zeros(len(positions), dtype=bool), np.empty((4, 7))
    for sample, pair in np.argwhere(near):
        if not touching[sample]:
            a, b = placed(sample, first[pair]), placed(sample, second[pair])
            gap = separation(a, b, tuple(apart[sample, pair]), (0.0, 0.0, 0.0), _GAP, simplex)[0]
            touching[sample] = gap < _GAP
    return touching
