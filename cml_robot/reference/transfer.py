"""Carrying a shown motion to where its objects are now."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from scipy.spatial.transform import Rotation

from cml_robot.demos.demonstration import Demonstration
from cml_robot.errors import InputError
from cml_robot.motion.gripper import GripperEvent
from cml_robot.motion.warping import arc_length, interpolate
from cml_robot.reference.blending import MovedFrame, blend_weights, blended, travel, unblended, with_ends
from cml_robot.reference.joint_transfer import follow
from cml_robot.reference.key_frames import KeyFrame, event_roles, key_frames
from cml_robot.reference.layouts import displacements, is_same_layout, matched
from cml_robot.reference.reference import Reference
from cml_robot.robot.inverse_kinematics import inverse_kinematics
from cml_robot.robot.robot import Robot
from cml_robot.scene.objects import SceneObject
from cml_robot.util.arrays import Array
from cml_robot.util.fields import located

_TAKE_SAMPLES = 240
_CARRIED = 0.005  # m by which a take that is carried to another layout may miss a gripper event


class ShownJob:
    """A joint path with its gripper events, and what it shows of the objects among which it was recorded.

    Attributes:
        roles: What each event does.
        keys: The key frames. Their rows count the events too, each of which is a sample of its own.
        event_poses: Of the tool at each event, (E, 4, 4).
    """

    def __init__(
        self,
        robot: Robot,
        clock: Array,
        path: Array,
        events: Sequence[GripperEvent],
        event_positions: Array,
        objects: Sequence[SceneObject],
        grasps: Sequence[str] = (),
        held: str | None = None,
    ) -> None:
        """
        Args:
            clock: The time or phase of each sample, (N,), as the events count it.
            path: Joint positions, (N, D).
            event_positions: Joint positions at the events, (E, D).
            objects, grasps, held: As for ``event_roles``.
        """
        self._robot = robot
        before_rows = np.searchsorted(clock, [event.at for event in events]).astype(int)
        self._event_rows = before_rows + np.arange(len(events))
        self._path = np.insert(path, before_rows, event_positions, axis=0)
        self._poses = robot.tool_pose(self._path)
        self.event_poses = self._poses[self._event_rows]
        self.roles = event_roles(self.event_poses, [event.closes for event in events], objects, grasps, held)
        standing = [thing for thing in objects if thing.name != held]
        self.keys = key_frames(self._poses[:, :3, 3], self._event_rows.tolist(), self.roles, standing)

    @classmethod
    def of_reference(
        cls,
        robot: Robot,
        reference: Reference,
        objects: Sequence[SceneObject],
        grasps: Sequence[str] = (),
        held: str | None = None,
    ) -> ShownJob:
        """The mean motion, with each event at the takes' mean tool pose."""
        places = [
            mean_place(robot, reference.positions_at_event(index)) for index in range(len(reference.gripper))
        ]
        positions = np.reshape(places, (len(places), len(robot.joint_names)))
        return cls(
            robot, reference.phases, reference.positions, reference.gripper, positions, objects, grasps, held
        )

    def frames(
        self, moves: Mapping[str, Array], event_moves: Mapping[int, Array] | None = None
    ) -> list[MovedFrame]:
        """The key frames with their displacements (4, 4), by object; and by event index where those overrule them."""
        overruled = {int(self._event_rows[index]): move for index, move in (event_moves or {}).items()}

        def displacement(key: KeyFrame) -> Array:
            return np.eye(4) if key.anchor is None else moves[key.anchor]

        frames = [MovedFrame(row, row, move) for row, move in overruled.items()]
        for key in self.keys:
            if not any(key.first <= row <= key.last for row in overruled):
                frames.append(MovedFrame(key.first, key.last, displacement(key)))
        # An event inside an overruled stretch keeps its object.
        for row, role in zip(self._event_rows.tolist(), self.roles):
            if not any(frame.first <= row <= frame.last for frame in frames):
                frames.append(MovedFrame(row, row, displacement(KeyFrame(row, row, role.anchor))))
        return with_ends(sorted(frames, key=lambda frame: frame.first), self._poses)

    def targets(self, frames: Sequence[MovedFrame]) -> tuple[Array, Array]:
        """The moved tool poses: of the samples, (N, 4, 4), and of the events, (E, 4, 4)."""
        return self._split(blended(self._poses, frames))

    def sources(self, frames: Sequence[MovedFrame]) -> tuple[Array, Array]:
        """Like ``targets``, but such that blending them back gives the shown poses again."""
        return self._split(unblended(self._poses, frames))

    def transferred(
        self,
        frames: Sequence[MovedFrame],
        postures: Array | None = None,
        sample_postures: Mapping[int, Array] | None = None,
    ) -> tuple[Array, Array]:
        """The joint positions of the moved motion: of the samples, (N, D), and of the events, (E, D).

        Args:
            postures: Joint positions (E, D) to prefer at the events, as on another branch. By default those shown.
            sample_postures: Likewise (D,), for some of the samples.
        """
        arc = travel(self._poses)
        is_key = np.zeros(len(arc), dtype=bool)
        for frame in frames:
            is_key[frame.first : frame.last + 1] = True
        sample_rows, _ = self._split(np.arange(len(arc)))
        wanted = {int(sample_rows[sample]): posture for sample, posture in (sample_postures or {}).items()}
        if postures is not None:
            wanted.update(zip(self._event_rows.tolist(), postures))
        preferred = self._path + self._offsets(wanted, arc)
        moved = follow(self._robot, preferred, blended(self._poses, frames), arc / arc[-1], is_key)
        return self._split(moved)

    def worked_rows(self) -> list[tuple[str, Array]]:
        """Each object that has a key frame, and the samples of that frame, not counting gripper events."""
        rows, _ = self._split(np.arange(len(self._path)))
        return [
            (key.anchor, np.flatnonzero((key.first <= rows) & (rows <= key.last)))
            for key in self.keys
            if key.anchor is not None
        ]

    def _offsets(self, postures: Mapping[int, Array], arc: Array) -> Array:
        """(N + E, D): what takes some rows to their ``postures``. It fades towards the start, and holds to the end."""
        rows = [0, *sorted(postures)]
        at_rows = np.array(
            [np.zeros(self._path.shape[1]), *(postures[row] - self._path[row] for row in rows[1:])]
        )
        offsets = np.tile(at_rows[-1], (len(arc), 1))
        for index, (first, last) in enumerate(zip(rows, rows[1:])):
            weights = blend_weights(arc[first : last + 1])[:, None]
            offsets[first : last + 1] = (1 - weights) * at_rows[index] + weights * at_rows[index + 1]
        offsets[rows[1:]] = at_rows[1:]
        return offsets

    def _split(self, values: Array) -> tuple[Array, Array]:
        return np.delete(values, self._event_rows, axis=0), values[self._event_rows]


def mean_place(robot: Robot, positions: Array) -> Array:
    """Joint positions (D,) that put the tool at its mean pose over ``positions`` (H, D)."""
    mean = positions.mean(axis=0)
    poses = robot.tool_pose(positions)
    place = poses[:, :3, 3].mean(axis=0)
    # An arm with fewer than six joints may not have the mean orientation there.
    for rotation in (Rotation.from_matrix(poses[:, :3, :3]).mean().as_matrix(), None):
        found, reached = inverse_kinematics(robot, place, rotation, mean[None])
        if reached[0]:
            return found[0]
    return mean


def moved_reference(
    reference: Reference, path: Array, event_positions: Array, objects: Sequence[SceneObject]
) -> Reference:
    """The reference with the mean ``path`` (N, D) and events at ``event_positions`` (E, D). Its spread goes along."""
    offsets = path - reference.positions
    return replace(
        reference,
        mean=reference.mean + np.hstack([offsets, np.gradient(offsets, reference.phases, axis=0)]),
        takes=reference.takes + offsets,
        gripper_positions=event_positions[None] if len(event_positions) else None,
        objects=tuple(objects),
    )


def reference_in_layout(robot: Robot, reference: Reference, layout: Sequence[SceneObject]) -> Reference:
    """A reference that was shown among its own objects, carried to another layout of them."""
    if is_same_layout(reference.objects, layout):
        return reference
    taught = matched(reference.objects, layout)
    job = ShownJob.of_reference(robot, reference, taught)
    return moved_reference(reference, *job.transferred(job.frames(_least_moves(taught, layout))), layout)


def in_one_layout(
    takes: Sequence[Demonstration], robot: Robot | None, present: Sequence[SceneObject] = ()
) -> list[Demonstration]:
    """Takes with the same joints, carried to one layout if theirs differ.

    That is the ``present`` one where they can be, since each carrying distorts a take a little; else the first take's.
    """
    layout = takes[0].objects
    moved = [take for take in takes if not is_same_layout(take.objects, layout)]
    if not moved:
        return list(takes)
    for take in moved:
        if {thing.name for thing in take.objects} != {thing.name for thing in layout}:
            listed = [
                ", ".join(thing.name for thing in each.objects) or "no objects" for each in (take, takes[0])
            ]
            raise InputError(
                f"{take.label} was shown with {listed[0]}, but {takes[0].label} with {listed[1]}"
            )
    if robot is None:
        raise InputError(
            f"the objects of {moved[0].label} stood elsewhere than those of {takes[0].label}; "
            "pass the robot too, so that the takes can be carried to one layout"
        )
    ordered = [take.ordered(robot.joint_names) for take in takes]
    names = [thing.name for thing in layout]
    today = [thing for thing in present if thing.name in names]
    if len(today) == len(names):
        with contextlib.suppress(
            InputError
        ):  # the planner tries other branches, and says what is out of reach
            return [_carried(robot, take, today) for take in ordered]
    return [
        take if is_same_layout(take.objects, layout) else _carried(robot, take, layout) for take in ordered
    ]


def _carried(robot: Robot, take: Demonstration, layout: Sequence[SceneObject]) -> Demonstration:
    """A take in another layout. The joints' offsets are smooth, so they are found on a few of its samples."""
    arc = arc_length(take.positions)
    rows = np.unique(np.r_[np.searchsorted(arc, np.linspace(0, arc[-1], _TAKE_SAMPLES)[:-1]), len(arc) - 1])
    event_times = np.array([event.at for event in take.gripper])
    at_events = interpolate(event_times, take.times, take.positions)
    taught = matched(take.objects, layout)
    with located(take.label):
        job = ShownJob(robot, take.times[rows], take.positions[rows], take.gripper, at_events, taught)
    frames = job.frames(_least_moves(taught, layout))
    path, moved_events = job.transferred(frames)
    _, event_targets = job.targets(frames)
    misses = np.linalg.norm(robot.tool_pose(moved_events)[:, :3, 3] - event_targets[:, :3, 3], axis=1)
    if misses.max(initial=0.0) > _CARRIED:
        raise InputError(
            f"{take.label} cannot be carried to the layout of the first take: gripper event {misses.argmax() + 1} "
            f"would be {1000 * misses.max():.0f} mm off; leave it out, or put another take first"
        )
    times, order = np.unique(np.r_[event_times, take.times[rows]], return_index=True)
    offsets = np.vstack([moved_events - at_events, path - take.positions[rows]])[order]
    # Over distance and not over time, so that the arm stays still where it paused.
    offsets = interpolate(arc, np.interp(times, take.times, arc), offsets)
    return replace(take, positions=take.positions + offsets, objects=tuple(layout))


def _least_moves(taught: Sequence[SceneObject], layout: Sequence[SceneObject]) -> dict[str, Array]:
    poses = {thing.name: thing.pose for thing in layout}
    return {thing.name: displacements(thing, poses[thing.name])[0] for thing in taught}
