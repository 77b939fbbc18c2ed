"""Rigid poses as 4 x 4 matrices."""

from __future__ import annotations

from typing import Any

import numpy as np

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
    # Written out, as a SciPy Rotation for each obstacle would be a tenth of a plan's time.
    x, y, z, w = map(float, orientation)
    scale = 2 / (x * x + y * y + z * z + w * w)
    return np.array(
        [
            [1 - scale * (y * y + z * z), scale * (x * y - z * w), scale * (x * z + y * w), position[0]],
            [scale * (x * y + z * w), 1 - scale * (x * x + z * z), scale * (y * z - x * w), position[1]],
            [scale * (x * z - y * w), scale * (y * z + x * w), 1 - scale * (x * x + y * y), position[2]],
            [0.0, 0.0, 0.0, 1.0],
        ]
    )


def transform(pose: Array, points: Array) -> Array:
    """Apply a pose (4, 4) to points (..., 3)."""
    return points @ pose[:3, :3].T + pose[:3, 3]
