"""Numbers as a URDF spells them."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from cml_robot.util.arrays import Array


def roll_pitch_yaw(rotation: Array) -> tuple[float, float, float]:
    """The URDF's angles, rad, of a rotation (3, 3).

    Exact at a pitch of a quarter turn too, where SciPy warns: the roll makes up for whatever yaw is found.
    """
    yaw = np.arctan2(rotation[1, 0], rotation[0, 0])
    cos = np.cos(yaw)
    sin = np.sin(yaw)
    without_yaw = np.array([[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]]) @ rotation
    roll = np.arctan2(-without_yaw[1, 2], without_yaw[1, 1])
    pitch = np.arctan2(-without_yaw[2, 0], without_yaw[0, 0])
    return roll, pitch, yaw


def numbers_text(values: Iterable[float]) -> str:
    """The value of an attribute, without loss."""
    return " ".join(repr(float(value)) for value in values)
