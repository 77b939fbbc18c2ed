"""How each object has moved from one layout to another."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.spatial.transform import Rotation

from cml_robot.errors import InputError
from cml_robot.scene.objects import ROUND, SceneObject
from cml_robot.util.arrays import Array

_ROUND_TURNS = 8  # that are tried of a round object, and at most of any other


def matched(taught: Sequence[SceneObject], present: Sequence[SceneObject]) -> list[SceneObject]:
    """The taught objects where they stood, with the shapes and symmetries that either layout gives them.

    Raises:
        InputError: If one of them is missing now.
    """
    now = {thing.name: thing for thing in present}
    missing = [thing.name for thing in taught if thing.name not in now]
    if missing:
        listed = f"the objects are now {', '.join(now)}" if now else "there are no objects now"
        raise InputError(
            f"the motion was taught with {', '.join(missing)}, but {listed}; say where it stands"
        )
    return [
        replace(
            thing,
            shape=now[thing.name].shape or thing.shape,
            symmetry=now[thing.name].symmetry or thing.symmetry,
        )
        for thing in taught
    ]


def displacements(taught: SceneObject, pose: Array) -> list[Array]:
    """The base-frame displacements (4, 4) that take an object to ``pose``, or to one that looks the same.

    The first is that which turns it least.
    """
    if taught.symmetry is None:
        spins = np.zeros(1)
    elif taught.symmetry == ROUND:
        # The spin about its own axis that leaves only a tilt.
        relative = pose[:3, :3].T @ taught.pose[:3, :3]
        least = np.arctan2(relative[1, 0] - relative[0, 1], relative[0, 0] + relative[1, 1])
        spins = least + 2 * np.pi * np.arange(_ROUND_TURNS) / _ROUND_TURNS
    else:
        spins = 2 * np.pi * np.arange(int(taught.symmetry)) / int(taught.symmetry)
    spun = np.tile(pose, (len(spins), 1, 1))
    spun[:, :3, :3] = pose[:3, :3] @ Rotation.from_rotvec(np.outer(spins, [0, 0, 1])).as_matrix()
    moves = spun @ np.linalg.inv(taught.pose)
    angles = Rotation.from_matrix(moves[:, :3, :3]).magnitude()
    return list(moves[np.argsort(angles.round(9), kind="stable")[:_ROUND_TURNS]])


def is_same_layout(first: Sequence[SceneObject], second: Sequence[SceneObject]) -> bool:
    """Whether the same names have the same poses."""
    poses = {thing.name: thing.pose for thing in second}
    return len(first) == len(second) and all(
        thing.name in poses and np.allclose(thing.pose, poses[thing.name], rtol=0, atol=1e-9)
        for thing in first
    )
