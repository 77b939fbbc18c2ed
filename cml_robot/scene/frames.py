"""Frames that stand still relative to the robot's base."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from cml_robot.errors import InputError
from cml_robot.geometry.poses import pose_matrix, transform, unit_quaternion
from cml_robot.util.arrays import Array, finite_array


class Frames:
    """A tree of fixed transforms. An empty name, and each of ``base_names``, means the base."""

    def __init__(self, base_names: Iterable[str]) -> None:
        self._base, *aliases = base_names
        self._known: dict[str, Array] = {name: np.eye(4) for name in ("", self._base, *aliases)}
        self.version = 0  # counts changes
        self._parents: dict[str, tuple[str, Array]] = {}

    def add_fixed_links(self, poses: Mapping[str, Array]) -> None:
        """The base-from-link poses (4, 4) of the robot's links that no joint moves, by name."""
        self._known.update(poses)

    def add(self, parent: str, child: str, position: Any, orientation: Any) -> None:
        """Where ``child`` stands in ``parent``. It replaces what was known of the child, even if it is refused."""
        self.version += 1
        self._parents.pop(child.lstrip("/"), None)
        pose = pose_matrix(finite_array(position, (3,), "position"), unit_quaternion(orientation))
        self._parents[child.lstrip("/")] = parent.lstrip("/"), pose

    def to_base(self, frame: str, position: Sequence[float], orientation: Sequence[float]) -> tuple[Any, Any]:
        """A pose in ``frame`` as one in the base frame. A quaternion of zeros, which means none, stays so."""
        pose = self.base_from(frame)
        if np.array_equal(pose, np.eye(4)):
            return position, orientation
        if any(orientation):
            base_from_frame = Rotation.from_matrix(pose[:3, :3])
            frame_from_body = Rotation.from_quat(np.array(unit_quaternion(orientation)))
            orientation = (base_from_frame * frame_from_body).as_quat().tolist()
        return transform(pose, finite_array(position, (3,), "position")).tolist(), orientation

    def is_fixed(self, frame: str) -> bool:
        """Whether fixed transforms join it to the base."""
        try:
            self.base_from(frame)
        except InputError:
            return False
        return True

    def base_from(self, frame: str, links: Mapping[str, Array] | None = None) -> Array:
        """The pose (4, 4) of ``frame`` in the base frame. It may be fixed to ``links``, whose poses are given."""
        frame = frame.lstrip("/")
        known = {**self._known, **(links or {})}
        if frame in known:
            return known[frame]
        above = self._above(frame)
        for name, base_from_name in known.items():
            for ancestor, ancestor_from_name in self._above(name).items():
                if ancestor in above and ancestor:
                    return base_from_name @ np.linalg.inv(ancestor_from_name) @ above[ancestor]
        raise InputError(
            f"its frame is '{frame}', which no fixed transform joins to the robot's base '{self._base}'"
        )

    def _above(self, frame: str) -> dict[str, Array]:
        """The pose of ``frame`` in itself and in each of its ancestors."""
        poses: dict[str, Array] = {}
        pose = np.eye(4)
        while frame not in poses:
            poses[frame] = pose
            if frame in self._parents:
                frame, step = self._parents[frame]
                pose = step @ pose
        return poses
