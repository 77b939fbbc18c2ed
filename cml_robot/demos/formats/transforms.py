"""The frames of a recording: TF's tree over time, and how it joins the robot's base."""

from __future__ import annotations

from array import array
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation, Slerp

from cml_robot.demos.formats.request import Request
from cml_robot.demos.table import POSE
from cml_robot.errors import InputError
from cml_robot.motion.warping import interpolate
from cml_robot.util.arrays import Array

_BASE_NAMES = ("world", "base", "base_link")  # what a fixed arm's base is called where nothing says more


class Transforms:
    """Each frame's pose in its parent, by when the messages were recorded: publishers' own clocks may differ."""

    def __init__(self) -> None:
        self._parents: dict[str, set[str]] = {}
        self._rows: dict[str, array[float]] = {}  # arrival, stamp and POSE, row after row

    def add(self, parent: str, child: str, arrival: float, stamp: float, pose: Sequence[float]) -> None:
        """Note one transform. ``pose`` is in the order of ``POSE``, and times are in s."""
        child = child.lstrip("/")
        self._parents.setdefault(child, set()).add(parent.lstrip("/"))
        self._rows.setdefault(child, array("d")).extend((arrival, stamp, *pose))

    @property
    def frames(self) -> set[str]:
        return set(self._parents).union(*self._parents.values())

    def ancestry(self, frame: str) -> list[str]:
        """The frame, and those above it."""
        chain = [frame]
        while parents := self._parents.get(chain[-1]):
            if len(parents) > 1 or min(parents) in chain:
                raise InputError(f"TF is no tree: {chain[-1]} has the parent(s) {', '.join(sorted(parents))}")
            chain.append(min(parents))
        return chain

    def are_joined(self, first: str, second: str) -> bool:
        return self.ancestry(first)[-1] == self.ancestry(second)[-1]

    def updates(self, frame: str, target: str) -> Array:
        """The arrivals and stamps (N, 2) of the transform that moves most often between two joined frames."""
        links = [self._samples(child) for side in self._branches(frame, target) for child in side]
        moves = [np.count_nonzero(np.diff(rows[:, 2:], axis=0).any(axis=1)) for rows in links]
        busiest = max(range(len(links)), key=lambda link: (moves[link], len(links[link])), default=None)
        return np.zeros((0, 2)) if busiest is None else links[busiest][:, :2]

    def between(self, frame: str, target: str, arrivals: Array) -> Array:
        """Target-from-frame poses (N, 4, 4) at times (N,). Beyond its messages, a transform stays as it was."""
        from_frame, from_target = (self._product(side, arrivals) for side in self._branches(frame, target))
        return np.linalg.inv(from_target) @ from_frame

    def _branches(self, first: str, second: str) -> tuple[list[str], list[str]]:
        """For each, the frames from itself up to, but without, their common ancestor."""
        own, other = self.ancestry(first), self.ancestry(second)
        return [name for name in own if name not in other], [name for name in other if name not in own]

    def _samples(self, child: str) -> Array:
        rows = np.array(self._rows[child]).reshape(-1, 2 + len(POSE))
        return rows[np.unique(rows[:, 0], return_index=True)[1]]

    def _product(self, children: list[str], arrivals: Array) -> Array:
        product = np.tile(np.eye(4), (len(arrivals), 1, 1))
        for child in children:
            rows = self._samples(child)
            steps = as_matrices(rows[:, 2:], f"the transform to {child}")
            if len(rows) > 1:
                known = rows[:, 0]
                times = np.clip(arrivals, known[0], known[-1])
                rotations = Slerp(known, Rotation.from_quat(rows[:, 5:]))(times)
                steps = as_matrices(
                    np.hstack([interpolate(times, known, rows[:, 2:5]), rotations.as_quat()]), child
                )
            product = steps @ product
        return product


def base_from(
    frame: str, arrivals: Array, transforms: Transforms, request: Request
) -> tuple[Array, list[str]]:
    """Base-from-frame poses (N, 4, 4) at times (N,), and a note if the frame is only taken to be the base."""
    frame = frame.lstrip("/")
    still = np.tile(np.eye(4), (len(arrivals), 1, 1))
    if not frame or not request.base_links:
        return still, []
    if frame in request.base_links:
        return still @ request.base_links[frame], []
    for link, base_from_link in request.base_links.items():
        if transforms.are_joined(frame, link):
            return base_from_link @ transforms.between(frame, link, arrivals), []
    base = next(iter(request.base_links))
    for alias in reversed(_BASE_NAMES):
        if transforms.are_joined(frame, alias):
            return transforms.between(frame, alias, arrivals), [
                f"the frame {alias} is taken to be the base, {base}"
            ]
    raise InputError(f"no transform joins the frame {frame} to the robot's base, {base}")


def in_base_frame(
    name: str, poses: Array, frame: str, arrivals: Array, transforms: Transforms, request: Request
) -> tuple[Array, list[str]]:
    """Tool poses (N, 7) in ``frame`` as poses in the base frame, unless the option ``offset`` will move them."""
    if request.options.offset is not None:
        return poses, []
    try:
        base_from_frame, notes = base_from(frame, arrivals, transforms, request)
    except InputError as error:
        raise InputError(f"{name}: {error}; set the option 'offset' to where that frame stands") from None
    return as_rows(base_from_frame @ as_matrices(poses, name)), notes


def pose_row(position: Any, orientation: Any) -> tuple[float, ...]:
    """From the fields of a message, in the order of ``POSE``."""
    return position.x, position.y, position.z, orientation.x, orientation.y, orientation.z, orientation.w


def as_matrices(rows: Array, name: str) -> Array:
    """Poses (N, 4, 4) from rows (N, 7). ``name`` says whose they are, in errors."""
    is_sound = np.isfinite(rows).all(axis=1) & (np.abs(np.linalg.norm(rows[:, 3:], axis=1) - 1) <= 0.05)
    for sample in np.flatnonzero(~is_sound):
        raise InputError(
            f"{name}: sample {sample + 1} is no pose; it needs finite numbers and a unit quaternion"
        )
    poses = np.tile(np.eye(4), (len(rows), 1, 1))
    poses[:, :3, :3] = Rotation.from_quat(rows[:, 3:]).as_matrix()
    poses[:, :3, 3] = rows[:, :3]
    return poses


def as_rows(poses: Array) -> Array:
    """The inverse of ``as_matrices``. Successive quaternions have like signs, so that none seems to jump."""
    quaternions = Rotation.from_matrix(poses[:, :3, :3]).as_quat()
    flips = np.where((quaternions[1:] * quaternions[:-1]).sum(axis=1) < 0, -1.0, 1.0)
    quaternions[1:] *= np.cumprod(flips)[:, None]
    return np.hstack([poses[:, :3, 3], quaternions])
