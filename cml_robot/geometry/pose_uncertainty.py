"""The three ways to say that a shape's pose is uncertain, each checked and made a tuple.

An offset (6,) from a pose is a shift in m, then a rotation vector in rad about the shape's own position. Both are
along the base frame's axes, as in the covariance of ``geometry_msgs/PoseWithCovariance``.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from cml_robot.errors import InputError
from cml_robot.geometry.poses import unit_quaternion
from cml_robot.util.arrays import Array, finite_array, positive
from cml_robot.util.fields import Fields, located

KEYS = ("position_std", "pose_covariance", "observed_poses")
MOST_OBSERVED = 100_000
_WIDEST = 1.0  # m; a larger standard deviation is taken for millimetres or centimetres

Rows = tuple[tuple[float, ...], ...]


def checked_std(value: Any) -> tuple[float, ...]:
    """Three standard deviations in m, from one or three."""
    listed = value if isinstance(value, (list, tuple)) or np.ndim(value) else [value] * 3
    finite_array(listed, (3,), "position_std")
    std = tuple(positive(each, "position_std", allow_zero=True) for each in listed)
    if max(std) >= _WIDEST:
        raise InputError(f"position_std must be below {_WIDEST:g} m, not {max(std):g}; lengths are in metres")
    return std


def checked_covariance(value: Any) -> Rows:
    """The covariance (6, 6) of an offset, from that or from its 36 entries."""
    flat = isinstance(value, (list, tuple, np.ndarray)) and len(value) == 36
    matrix = finite_array(value, (36,) if flat else (6, 6), "pose_covariance").reshape(6, 6)
    rounding = 1e-6 * np.abs(matrix).max()
    if np.abs(matrix - matrix.T).max() > rounding or np.linalg.eigvalsh(matrix).min() < -rounding:
        raise InputError("pose_covariance must be symmetric and positive semidefinite")
    if matrix.diagonal()[:3].max() >= _WIDEST**2:
        raise InputError(f"pose_covariance must have position variances below {_WIDEST**2:g} m²")
    return tuple(map(tuple, matrix.tolist()))


def checked_observations(value: Any, orientation: Sequence[float]) -> Rows:
    """Rows of position and quaternion, (N, 7). A pose without a quaternion gets ``orientation``."""
    if not (isinstance(value, (list, tuple)) or np.ndim(value)) or not 0 < len(value) <= MOST_OBSERVED:
        raise InputError(f"observed_poses must be a list of 1 to {MOST_OBSERVED} poses")
    rows = []
    for index, pose in enumerate(value):
        where = f"observed_poses[{index}]"
        if isinstance(pose, Mapping):
            given = Fields(pose, where, ("position", "orientation"))
            position = given["position"]
            quaternion = given.get("orientation", orientation)
        else:
            numbers = finite_array(pose, (None,), where)
            if len(numbers) not in (3, 7):
                raise InputError(
                    f"{where} must be [x, y, z], or that and a quaternion, not {len(numbers)} numbers"
                )
            position = numbers[:3]
            quaternion = numbers[3:] if len(numbers) == 7 else orientation
        with located(where):
            checked_position = finite_array(position, (3,), "position")
            checked_quaternion = unit_quaternion(quaternion)
        rows.append((*checked_position.tolist(), *checked_quaternion.tolist()))
    return tuple(rows)


def offsets_to(poses: Array, pose: Array) -> Array:
    """The offsets (N, 6) that lead from ``pose`` (4, 4) to rows (N, 7) of position and quaternion."""
    turns = Rotation.from_quat(poses[:, 3:]) * Rotation.from_matrix(pose[:3, :3]).inv()
    return np.c_[poses[:, :3] - pose[:3, 3], turns.as_rotvec()]


def displaced(pose: Array, offsets: Array) -> Array:
    """``pose`` (4, 4) after each of ``offsets`` (N, 6), (N, 4, 4)."""
    poses = np.tile(pose, (len(offsets), 1, 1))
    poses[:, :3, 3] += offsets[:, :3]
    if offsets[:, 3:].any():
        poses[:, :3, :3] = Rotation.from_rotvec(np.array(offsets[:, 3:])).as_matrix() @ pose[:3, :3]
    return poses
