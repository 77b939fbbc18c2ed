"""Rigid poses as 4 x 4 matrices."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from cml_robot.errors import InputError
from cml_robot.util.arrays import Array, finite_array


def unit_quaternion(values: Any, what: str = "orientation") -> Array:
    """Normalise a quaternion [x, y, z, w]. One far from unit length is taken for a mistake."""
    quaternion = finite_array(values, (4,), f"{what} (a quaternion [x, y, z, w])")
    norm = float(np.linalg.norm(quaternion))
    if abs(norm - 1) > 0.05:
        raise InputError(f"{what} must be a unit quaternion [x, y, z, w]; its length is {norm:.3g}")
    # Leaving a unit quaternion alone keeps fingerprints stable when a scene is written and read again.
    return quaternion if abs(norm - 1) < 1e-12 else quaternion / norm


def pose_matrix(position: Any, orientation: Any) -> Array:
    """Pose (4, 4) from a position (3,) and a quaternion (4,)."""
    pose = np.eye(4)
    pose[:3, :3] = Rotation.from_quat(np.array(orientation, dtype=float)).as_matrix()
    pose[:3, 3] = position
    return pose


def transform(pose: Array, points: Array) -> Array:
    """Apply a pose (4, 4) to points (..., 3)."""
    return points @ pose[:3, :3].T + pose[:3, 3]
