"""Whether the arm touches itself. This only guides the choice of a posture; the certificate decides safety."""

from __future__ import annotations

from cml_robot.geometry.solid_kernels import any_pair_within
from cml_robot.robot.robot import Robot
from cml_robot.util.arrays import Array

_GAP = 1e-3  # m


def touches_itself(robot: Robot, positions: Array, gap: float = _GAP) -> Array:
    """(N,): whether two checked hulls come within ``gap`` m at positions (N, D)."""
    poses = robot.link_poses(positions)
    return any_pair_within(robot.solids, robot.hull_links, poses, robot.self_pairs, gap)
