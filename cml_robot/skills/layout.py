"""The layout of objects in which a skill is learned: that of its first task. Every task is carried there."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation, Slerp

from cml_robot.errors import InputError
from cml_robot.motion.gripper import GripperEvent
from cml_robot.motion.warping import interpolate
from cml_robot.reference.blending import travel
from cml_robot.reference.joint_transfer import follow
from cml_robot.reference.key_frames import EventRole
from cml_robot.reference.layouts import displacements, matched
from cml_robot.reference.reference import Reference
from cml_robot.reference.transfer import ShownJob, mean_place
from cml_robot.robot.robot import Robot
from cml_robot.scene.objects import ROUND, SceneObject
from cml_robot.trajopt.objective import covariance_at
from cml_robot.util.arrays import Array

POSE_FEATURES = 7  # for each followed object
_CARRIED = 0.005  # m by which a carried task may miss a gripper event
_NO_STRETCH = 0.02  # m of path between an end and the event next to it, below which the event is that end
# Between two grasps that differ by more, the mean may be no grasp at all.
_SAME_GRASP = 0.05  # m
_SAME_GRASP_TURN = np.pi / 3  # rad


class Carried(NamedTuple):
    """A task in the skill's layout, and the phases (N,) of its own that its samples come from."""

    reference: Reference
    own_phases: Array


@dataclass(frozen=True, eq=False)
class SkillLayout:
    """A skill's first task, which gives the others their layout, their phase and their posture.

    Attributes:
        objects: Where those stood that every task has.
        followed: The names of those that the tool works at, in the order of the motion.
        path: Joint positions at evenly spaced phases, (N, D), rad.
        gripper: The phases of its E events.
        gripper_positions: Joint positions at those, (E, D), rad.
    """

    objects: tuple[SceneObject, ...]
    followed: tuple[str, ...]
    path: Array
    gripper: tuple[GripperEvent, ...]
    gripper_positions: Array

    @classmethod
    def of_reference(cls, robot: Robot, reference: Reference) -> SkillLayout | None:
        """For a skill that begins with this task. None if it works at no object."""
        if not reference.objects:
            return None
        job = ShownJob.of_reference(robot, reference, reference.objects)
        followed = dict.fromkeys(key.anchor for key in job.keys if key.anchor is not None)
        if not followed:
            return None
        events = tuple(reference.gripper)
        places = [mean_place(robot, reference.positions_at_event(index)) for index in range(len(events))]
        positions = np.reshape(places, (len(events), len(robot.joint_names)))
        return cls(tuple(reference.objects), tuple(followed), reference.positions, events, positions)

    @property
    def phases(self) -> Array:
        """(N,), from 0 to 1."""
        return np.linspace(0, 1, len(self.path))

    def relative_poses(self, objects: Sequence[SceneObject]) -> Array:
        """Another layout as numbers, (7 · followed,), in m and rad.

        Each followed object gives its offset and distance from the one before it, or from the base, and how much
        more it has turned than that one. A turn that its symmetry hides does not count.
        """
        poses = {thing.name: thing.pose for thing in objects}
        features = []
        last_position = np.zeros(3)
        last_turn = Rotation.identity()
        for thing in matched(self.followed_among(self.objects), objects):
            position = poses[thing.name][:3, 3]
            turn = Rotation.from_matrix(displacements(thing, poses[thing.name])[0][:3, :3])
            offset = position - last_position
            features += [*offset, np.linalg.norm(offset), *(turn * last_turn.inv()).as_rotvec()]
            last_position = position
            last_turn = turn
        return np.array(features)

    def carry(self, robot: Robot, reference: Reference) -> Carried:
        """A task as it would have been shown in this layout, with its gripper events at the first task's phases.

        Raises:
            InputError: If it does another job, which must not be averaged with this one.
        """
        home = self.followed_among(self.objects)
        shown = matched(self.followed_among(reference.objects), home)
        job = ShownJob.of_reference(robot, reference, shown)
        first = ShownJob(robot, self.phases, self.path, self.gripper, self.gripper_positions, home)
        _require_same_events(reference.gripper, job.roles, self.gripper, first.roles)

        moves = {thing.name: self._move(thing, there, job, first) for thing, there in zip(shown, home)}
        poses, event_poses = job.sources(job.frames(moves))
        self._require_same_grasps(event_poses, first)

        own_phases = self._matching_phases(robot, reference, poses)
        path, event_positions = self._in_joints(robot, poses_at(poses, own_phases), event_poses)
        deviations = reference.takes - reference.positions
        times = np.interp(own_phases, reference.phases, reference.times)
        carried = replace(
            reference,
            times=times - times[0] + 1e-3 * self.phases,  # so that time moves on where this task does not
            mean=np.hstack([path, np.gradient(path, self.phases, axis=0)]),
            covariance=covariance_at(reference, own_phases),
            takes=path + np.array([interpolate(own_phases, reference.phases, take) for take in deviations]),
            gripper=self.gripper,
            gripper_positions=event_positions[None],
            objects=home,
        )
        return Carried(carried, own_phases)

    def followed_among(self, objects: Sequence[SceneObject]) -> tuple[SceneObject, ...]:
        """Those of ``objects`` that the skill works at, in its order."""
        by_name = {thing.name: thing for thing in objects}
        missing = [name for name in self.followed if name not in by_name]
        if missing:
            raise InputError(
                f"the skill works at {', '.join(missing)}, and the task does not say where that stood"
            )
        return tuple(by_name[name] for name in self.followed)

    def shared_with(self, objects: Sequence[SceneObject]) -> SkillLayout:
        """Without the objects that another task lacks: what comes and goes is no part of the skill."""
        names = {thing.name for thing in objects}
        return replace(self, objects=tuple(thing for thing in self.objects if thing.name in names))

    def _move(self, thing: SceneObject, there: SceneObject, job: ShownJob, first: ShownJob) -> Array:
        """The displacement (4, 4) of an object to this layout. A symmetric one is turned to suit the first grasp."""
        options = displacements(thing, there.pose)
        grasps = [index for index, role in enumerate(job.roles) if role.handled == thing.name]
        if not grasps:
            return options[0]
        # A round object is turned only if it must be, since ``min`` takes the first of equals.
        near_enough = _SAME_GRASP_TURN if thing.symmetry == ROUND else 0.0
        own = job.event_poses[grasps[0]]
        usual = first.event_poses[grasps[0]]
        return min(options, key=lambda move: max(_turn(move @ own, usual), near_enough))

    def _require_same_grasps(self, event_poses: Array, first: ShownJob) -> None:
        for event, role, pose, usual in zip(self.gripper, first.roles, event_poses, first.event_poses):
            gap = np.linalg.norm(pose[:3, 3] - usual[:3, 3])
            turn = _turn(pose, usual)
            if event.closes and role.handled and (gap > _SAME_GRASP or turn > _SAME_GRASP_TURN):
                raise InputError(
                    f"it takes {role.handled} {1000 * gap:.0f} mm and {np.degrees(turn):.0f}° from where the "
                    "skill's first task does; check the object's pose, or teach this grasp as another skill"
                )

    def _matching_phases(self, robot: Robot, reference: Reference, poses: Array) -> Array:
        """A task's own phases (N,) at which its tool has come as far from one event to the next as the first's."""
        own_arc = travel(poses)
        first_arc = travel(robot.tool_pose(self.path))
        own_knots = np.interp([0, *(event.at for event in reference.gripper), 1], reference.phases, own_arc)
        first_knots = np.interp([0, *(event.at for event in self.gripper), 1], self.phases, first_arc)
        # Where the first task begins or ends with an event, there is no room for a way to it or from it.
        for end, event in ((0, 1), (-1, -2)):
            room = first_knots[end] - first_knots[event]
            if self.gripper and abs(room) < _NO_STRETCH:
                own_knots[end] = np.clip(own_knots[event] + room, 0, own_arc[-1])
        return np.interp(np.interp(first_arc, first_knots, own_knots), own_arc, reference.phases)

    def _in_joints(self, robot: Robot, poses: Array, event_poses: Array) -> tuple[Array, Array]:
        """Joint positions for tool poses of the samples, (N, D), and of the events, (E, D).

        They are as like the first task's as they can be, since a mean over two postures moves the tool elsewhere.
        """
        before_rows = np.searchsorted(self.phases, [event.at for event in self.gripper]).astype(int)
        preferred = np.insert(self.path, before_rows, self.gripper_positions, axis=0)
        targets = np.insert(poses, before_rows, event_poses, axis=0)
        is_event = np.insert(np.zeros(len(poses), dtype=bool), before_rows, True)
        arc = travel(targets)
        positions = follow(robot, preferred, targets, arc / arc[-1], is_event)
        misses = np.linalg.norm(robot.tool_pose(positions)[:, :3, 3] - targets[:, :3, 3], axis=1)[is_event]
        if misses.max(initial=0.0) > _CARRIED:
            raise InputError(
                f"it cannot be carried to the layout of the skill's first task: gripper event {misses.argmax() + 1} "
                f"would be {1000 * misses.max():.0f} mm off"
            )
        return positions[~is_event], positions[is_event]


def _require_same_events(
    events: Sequence[GripperEvent],
    roles: Sequence[EventRole],
    first_events: Sequence[GripperEvent],
    first_roles: Sequence[EventRole],
) -> None:
    own = describe_events(events, roles)
    usual = describe_events(first_events, first_roles)
    if own != usual:
        raise InputError(f"the gripper {own}, but in the skill's first task it {usual}")


def describe_events(events: Sequence[GripperEvent], roles: Sequence[EventRole]) -> str:
    """What "the gripper" does, as in "closes on block, then opens at tray"."""
    steps = [
        f"closes on {role.handled or 'no known object'}"
        if event.closes
        else f"opens at {role.anchor or 'no known object'}"
        for event, role in zip(events, roles)
    ]
    return ", then ".join(steps) or "never works"


def _turn(pose: Array, other: Array) -> float:
    """The angle between two poses (4, 4), rad."""
    return float(Rotation.from_matrix(pose[:3, :3] @ other[:3, :3].T).magnitude())


def poses_at(poses: Array, phases: Array) -> Array:
    """Evenly spaced tool poses (N, 4, 4), interpolated at other phases."""
    known = np.linspace(0, 1, len(poses))
    between = np.tile(np.eye(4), (len(phases), 1, 1))
    between[:, :3, 3] = interpolate(phases, known, poses[:, :3, 3])
    between[:, :3, :3] = Slerp(known, Rotation.from_matrix(poses[:, :3, :3]))(phases).as_matrix()
    return between
