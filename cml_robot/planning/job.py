"""Laying a shown job out among today's objects: where the arm rests, and what it holds in between."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
from scipy.spatial.transform import Rotation

from cml_robot.errors import InputError, PlanningError
from cml_robot.planning import imitation
from cml_robot.planning.ends import Ends, find_entry, find_goal
from cml_robot.planning.gripper_stops import GripperStop, ends_of_events
from cml_robot.planning.reach import levelled, reach, require_upright, within_limits
from cml_robot.planning.sequence import SegmentSequence
from cml_robot.planning.task import Task, ToolGoal
from cml_robot.reference.blending import MovedFrame
from cml_robot.reference.layouts import displacements, matched
from cml_robot.reference.reference import Reference
from cml_robot.reference.transfer import ShownJob, moved_reference
from cml_robot.robot.inverse_kinematics import inverse_kinematics
from cml_robot.safety.handling import Handling, Transition
from cml_robot.safety.resting import MEASURED_INSIDE
from cml_robot.safety.stages import event_place
from cml_robot.scene.scene import Scene
from cml_robot.trajopt import objective as objectives
from cml_robot.util import deadline
from cml_robot.util.arrays import Array

_MOST_LAYOUTS = 16  # turns of symmetric objects that are tried
_OTHER_POSTURE = 0.02  # rad by which an event's posture may change before the path is carried over again
_PUSHED = 0.005  # m by which the fingers may move an object without a note
_DROPPED = 0.02  # m from which an object may fall without a note
_FOLLOWED = 0.01  # m by which the tool may miss a key frame that is no gripper event
_OVERLAP = 1e-5  # m


class JobLayouts:
    """Iterate over it for the ways in which a task's job fits the present objects, the easiest first.

    Iterating raises the first way's ``PlanningError`` if there is none, or if none is found by the deadline.

    Attributes:
        count: How many ways there are at most. Symmetric objects allow several.
    """

    def __init__(self, task: Task, handling: Handling, seed: int) -> None:
        self._handling = handling
        self._seed = seed
        self._imitation = imitation.of_job(task, handling.scene.objects)
        self._task = replace(task, prior=None, reference=self._imitation.reference)
        self._notes = list(self._imitation.notes)

        shown = self._imitation.reference
        present = handling.scene.objects
        taught = shown.objects
        if task.gripper_poses and not present:
            taught = ()
        if present and not taught:
            taught = present
            self._notes.append(
                "Nothing says where the objects stood when the motion was shown, so it is not moved to follow "
                "them; give taught_objects."
            )
        self._taught = matched(taught, present)
        held = None if handling.held is None else handling.held.name
        self._job = ShownJob.of_reference(task.robot, shown, self._taught, task.grasps, held)
        self._ends_of_events = ends_of_events(task, shown)
        self._event_moves = self._given_event_moves()
        self._moves = list(itertools.islice(self._object_moves(), _MOST_LAYOUTS))
        self.count = len(self._moves)

    def __iter__(self) -> Iterator[SegmentSequence]:
        refusals = []
        for tried, moves in enumerate(self._moves):
            try:
                deadline.check()
                sequence = self._sequence(moves)
            except PlanningError as refusal:
                refusals.append(refusal)
            except deadline.OutOfTime:
                if not refusals or len(refusals) < tried:
                    raise
                progress = f"the budget ran out after {tried} of {self.count} turns of the symmetric objects"
                raise refusals[0].within(f"{progress}; in the first, ") from None
            else:
                yield sequence
        if len(refusals) == self.count:
            raise refusals[0]

    def wanted_motion(self) -> Reference:
        """The shown motion among the present objects in the easiest way, whether or not it is clear or in reach."""
        path, near = self._job.transferred(self._job.frames(self._moves[0], self._event_moves))
        return moved_reference(self._imitation.reference, path, near, self._handling.scene.objects)

    def _object_moves(self) -> Iterator[dict[str, Array]]:
        """Each object's displacement (4, 4), for every turn of the symmetric ones, by the turn that the tool makes."""
        anchors = {key.anchor for key in self._job.keys}
        followed = [thing for thing in self._taught if thing.name in anchors]
        options = [displacements(thing, self._handling.scene.object(thing.name).pose) for thing in followed]
        angles = [Rotation.from_matrix(np.array(moves)[:, :3, :3]).magnitude() for moves in options]
        choices = itertools.islice(itertools.product(*(range(len(moves)) for moves in options)), 10_000)
        for choice in sorted(choices, key=lambda choice: sum(own[k] for own, k in zip(angles, choice))):
            yield {thing.name: moves[k] for thing, moves, k in zip(followed, options, choice)}

    def _given_event_moves(self) -> dict[int, Array]:
        """The displacements (4, 4) that ``gripper_poses`` asks for, and that a goal gives an event at the end."""
        task = self._task
        wanted = dict(enumerate(task.gripper_poses))
        if wanted and len(wanted) != len(task.gripper):
            raise InputError(
                f"gripper_poses has {len(wanted)} pose(s), and the gripper works {len(task.gripper)} time(s)"
            )
        for index, end in enumerate(self._ends_of_events):
            if end == "goal" and task.goal is not None and not self._is_placed(index):
                wanted[index] = task.goal if isinstance(task.goal, ToolGoal) else _tool_goal(task, task.goal)
        return {
            index: _displacement(self._job.event_poses[index], pose)
            for index, pose in wanted.items()
            if pose is not None
        }

    def _is_placed(self, index: int) -> bool:
        """Whether an object or ``gripper_poses`` says where an event is."""
        poses = self._task.gripper_poses
        return self._job.roles[index].anchor is not None or bool(poses and poses[index] is not None)

    def _sequence(self, moves: Mapping[str, Array]) -> SegmentSequence:
        frames = self._job.frames(moves, self._event_moves)
        path, near = self._job.transferred(frames)
        other_branches = self._other_branches(frames, path)
        if other_branches:
            path, near = self._job.transferred(frames, near, other_branches)
        sequence = self._through(frames, path, near)
        postures = np.reshape([stop.position for stop in sequence.stops], near.shape)
        is_placed = [self._is_placed(index) for index in range(len(near))]
        postures = np.where(np.reshape(is_placed, (-1, 1)), postures, near)
        if np.abs(postures - near).max(initial=0.0) <= _OTHER_POSTURE:
            return sequence
        path, _ = self._job.transferred(frames, postures, other_branches)
        return self._through(frames, path, postures)

    def _other_branches(self, frames: Sequence[MovedFrame], path: Array) -> dict[int, Array]:
        """Postures (D,) by sample, for the objects that the tool works at and that ``path`` (N, D) misses."""
        targets, _ = self._job.targets(frames)
        postures = {}
        for name, sample, _ in self._misses(path, targets):
            postures[sample] = self._reaching(targets[sample], path[sample], f"place of the motion at {name}")
        return postures

    def _misses(self, path: Array, targets: Array) -> Iterator[tuple[str, int, float]]:
        """Each object that the tool works at without the gripper and misses, with the worst sample and by how many m."""
        distances = np.linalg.norm(self._task.robot.tool_pose(path)[:, :3, 3] - targets[:, :3, 3], axis=1)
        for name, samples in self._job.worked_rows():
            if distances[samples].max(initial=0.0) > _FOLLOWED:
                worst = int(samples[distances[samples].argmax()])
                yield name, worst, float(distances[worst])

    def _through(self, frames: Sequence[MovedFrame], path: Array, near: Array) -> SegmentSequence:
        """The sequence along ``path`` (N, D), with its events at postures like ``near`` (E, D)."""
        targets, event_targets = self._job.targets(frames)
        reference = moved_reference(self._imitation.reference, path, near, self._handling.scene.objects)
        task = replace(self._task, reference=reference)
        start, entry, turns = find_entry(task, self._handling.checker())

        handling = self._handling
        notes = list(self._notes)
        stops: list[GripperStop] = []
        for index, (event, role) in enumerate(zip(reference.gripper, self._job.roles)):
            place = event_place(index, event.closes)
            end = self._ends_of_events[index]
            transition = None
            if end == "start" and not self._is_placed(index):
                position = entry
            elif end == "goal" and not self._is_placed(index) and isinstance(task.goal, np.ndarray):
                position = within_limits(task.robot, task.goal, "goal")
            else:
                posture = self._reaching(event_targets[index], near[index], place)
                posture = levelled(task, start, posture)
                position, transition = self._clear(handling, posture, event.closes, role.handled, place)
            require_upright(task, start, position, place)
            transition = transition or _refusing_at(place, handling, position, event.closes, role.handled)
            transition.during.require_clear(position, f"at the {place}")
            handled = transition.after.held if event.closes else handling.held
            name = None if handled is None else handled.name
            stops.append(GripperStop(event.at, event.closes, position, transition.arrival, handled=name))
            notes += _event_notes(handling, transition.after, position)
            handling = transition.after
        self._require_followed(reference, targets)

        if stops and self._ends_of_events[0] == "start" and task.start is None:
            start = entry = stops[0].position
        (stops[0].arrival if stops else handling.checker()).require_clear(start, "at the start", 0.0)
        ends_with_event = bool(stops) and self._ends_of_events[-1] == "goal"
        if ends_with_event and (task.goal is None or not self._is_placed(len(stops) - 1)):
            goal = stops[-1].position
        else:
            goal = find_goal(task, handling.checker(), start, self._seed)
        ends = Ends(start, entry, goal, turns)
        objective = objectives.from_demonstrations(task.robot, reference, entry, goal)
        followed = replace(self._imitation, reference=reference, objective=objective, notes=tuple(notes))
        return SegmentSequence(task, followed, ends, self._at_ends(stops, ends), handling)

    def _at_ends(self, stops: Sequence[GripperStop], ends: Ends) -> list[GripperStop]:
        """With those marked that need no motion from the entry, or none to the goal."""
        marked = list(stops)
        for index, stop in enumerate(stops):
            if self._ends_of_events[index] != "start" or not np.array_equal(stop.position, ends.entry):
                break
            marked[index] = replace(stop, phase=0.0, end="start")
        for index, stop in reversed(list(enumerate(marked))):
            if (
                stop.end
                or self._ends_of_events[index] != "goal"
                or not np.array_equal(stop.position, ends.goal)
            ):
                break
            marked[index] = replace(stop, phase=1.0, end="goal")
        return marked

    def _reaching(self, target: Array, near: Array, place: str) -> Array:
        """Joint positions (D,) with the tool at ``target`` (4, 4): those like ``near``, or else on another branch."""
        robot = self._task.robot
        postures, is_reached = inverse_kinematics(robot, target[:3, 3], target[:3, :3], near[None])
        if is_reached[0]:
            return postures[0]
        # An arm with fewer than six joints has only some orientations, and ``near`` has the closest.
        postures, is_reached = inverse_kinematics(robot, target[:3, 3], None, near[None])
        turn = Rotation.from_matrix(robot.tool_pose(postures[0])[:3, :3] @ target[:3, :3].T).magnitude()
        if is_reached[0] and turn <= self._task.orientation_tolerance:
            return postures[0]
        try:
            alone = Handling(robot, Scene())
            return reach(alone.checker(), _goal_at(target), near, self._seed, place)
        except PlanningError as refusal:
            if not is_reached[0]:
                raise
            raise PlanningError(
                f"{refusal}, unless the tool is turned by {turn:.2f} rad; 'orientation_tolerance' can allow that",
                robot.tool_link,
            ) from None

    def _clear(
        self, handling: Handling, posture: Array, closes: bool, name: str | None, place: str
    ) -> tuple[Array, Transition | None]:
        """Clear joint positions (D,) with the tool's pose of ``posture``. The elbow may give way; the hand may not.

        The event's transition comes with them, if it has been worked out for just those.
        """
        robot = self._task.robot
        pose = robot.tool_pose(posture)
        depth = 0.0 if closes else handling.depth_at(posture)
        if _OVERLAP < depth <= MEASURED_INSIDE:  # it is put down on its support, not pressed into it
            pose[2, 3] += depth
            posture = self._reaching(pose, posture, place)
        transition = _refusing_at(place, handling, posture, closes, name)
        position = reach(transition.arrival, _goal_at(robot.tool_pose(posture)), posture, self._seed, place)
        position = position - robot.limits.whole_turns(position - posture)
        return position, transition if np.array_equal(position, posture) else None

    def _require_followed(self, reference: Reference, targets: Array) -> None:
        """Refuse a job in which the arm cannot follow an object that it works at without the gripper."""
        for name, _, distance in self._misses(reference.positions, targets):
            raise PlanningError(
                f"{name} is out of reach for the motion that was shown at it: the tool would miss its place by "
                f"{1000 * distance:.0f} mm",
                self._task.robot.tool_link,
                name,
            )


def _refusing_at(
    place: str, handling: Handling, position: Array, closes: bool, name: str | None
) -> Transition:
    try:
        return handling.event(position, closes, name)
    except PlanningError as refusal:
        raise refusal.within(f"at the {place}, ") from None


def _event_notes(before: Handling, after: Handling, position: Array) -> list[str]:
    """What the user should know of an object that is pushed as it is taken, or falls as it is let go."""
    if before.grasp is None and after.grasp is not None and after.grasp.shift > _PUSHED:
        return [
            f"The fingers may move {after.grasp.shape.name} by {1000 * after.grasp.shift:.0f} mm as they close, "
            "so it is kept that much farther from obstacles."
        ]
    if before.grasp is not None and after.grasp is None and not before.is_supported(position, _DROPPED):
        return [
            f"{before.grasp.shape.name} is let go more than {1000 * _DROPPED:.0f} mm from any known shape. "
            "The certificate takes it to stay there."
        ]
    return []


def _goal_at(pose: Array) -> ToolGoal:
    return ToolGoal(pose[:3, 3].tolist(), Rotation.from_matrix(pose[:3, :3]).as_quat())


def _tool_goal(task: Task, position: Array | Sequence[float]) -> ToolGoal:
    return _goal_at(task.robot.tool_pose(position))


def _displacement(shown: Array, wanted: ToolGoal) -> Array:
    """(4, 4): what takes the tool from the pose ``shown`` to ``wanted``."""
    pose = shown.copy()
    pose[:3, 3] = wanted.position
    if wanted.orientation is not None:
        pose[:3, :3] = Rotation.from_quat(wanted.orientation).as_matrix()
    return pose @ np.linalg.inv(shown)
