"""A motion of the tool. Orientations are rotation matrices, so a quaternion's sign has no part in anything."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.spatial.transform import Rotation, Slerp

from cml_robot.errors import InputError
from cml_robot.motion.gripper import GripperEvent
from cml_robot.motion.warping import interpolate
from cml_robot.scene.objects import SceneObject
from cml_robot.util.arrays import Array

_RADIUS = 0.3  # m of travel that count as much as a radian


@dataclass(frozen=True, eq=False)
class PoseTake:
    """N base-from-tool poses.

    Attributes:
        times: Strictly increasing, (N,), s.
        positions: (N, 3), m.
        rotations: (N, 3, 3).
        name: Where it came from; used in messages.
        gripper: When the gripper closed and opened, on the clock of ``times``.
        notes: What was repaired in the recording.
        objects: Where they stood when it began.
    """

    times: Array
    positions: Array
    rotations: Array
    name: str
    gripper: Sequence[GripperEvent] = ()
    notes: Sequence[str] = ()
    objects: Sequence[SceneObject] = ()

    def __post_init__(self) -> None:
        stalled = np.flatnonzero(np.diff(self.times) <= 0)
        if len(stalled):
            raise InputError(f"{self.name}: time does not increase at sample {stalled[0] + 2}")

    def travel(self) -> Array:
        """Distance covered up to each sample, (N,), m: the sum of √(|Δp|² + (0.3 m · angle)²)."""
        turns = _angles(self.rotations[1:], self.rotations[:-1])
        distances = np.linalg.norm(np.diff(self.positions, axis=0), axis=1)
        steps = np.hypot(distances, _RADIUS * turns)
        return np.r_[0, np.cumsum(steps)]

    def at(self, times: Array) -> tuple[Array, Array]:
        """At times (K,) in s: positions (K, 3) on straight lines, and rotations (K, 3, 3) on geodesics."""
        times = np.clip(times, self.times[0], self.times[-1])
        positions = interpolate(times, self.times, self.positions)
        slerp = Slerp(self.times, Rotation.from_matrix(self.rotations))
        return positions, slerp(times).as_matrix()

    def smoothed(self, seconds: float) -> PoseTake:
        """Gaussian means over about this time; of rotations the chordal one, argmin_R Σ wᵢ ‖R − Rᵢ‖²."""
        period = float(np.median(np.diff(self.times)))
        width = min(seconds / period, len(self.times) / 50)  # samples
        width = max(width, 0.01)
        positions = gaussian_filter1d(self.positions, width, axis=0, mode="nearest")
        mean_matrices = gaussian_filter1d(self.rotations, width, axis=0, mode="nearest")
        return replace(self, positions=positions, rotations=_nearest_rotations(mean_matrices))

    def errors(self, poses: Array) -> tuple[Array, Array]:
        """From each sample to poses (N, 4, 4): distances (N,) in m, and geodesic angles (N,) in rad."""
        distances = np.linalg.norm(poses[:, :3, 3] - self.positions, axis=1)
        return distances, _angles(poses[:, :3, :3], self.rotations)


def _nearest_rotations(matrices: Array) -> Array:
    """The rotations (N, 3, 3) nearest to matrices (N, 3, 3) in the Frobenius norm."""
    left, _, right = np.linalg.svd(matrices)
    handedness = np.linalg.det(left @ right)
    left[:, :, 2] *= handedness[:, None]
    return left @ right


def _angles(first: Array, second: Array) -> Array:
    """The geodesic angles (N,), rad, between rotations (N, 3, 3)."""
    return Rotation.from_matrix(first @ second.transpose(0, 2, 1)).magnitude()
