"""The legs that a task is made of, and how they are joined into one trajectory."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from cml_robot.collision.checker import CollisionChecker
from cml_robot.motion import spline
from cml_robot.motion.gripper import GripperEvent
from cml_robot.motion.retiming import share_duration
from cml_robot.motion.trajectory import Trajectory
from cml_robot.planning.ends import find_ends
from cml_robot.planning.gripper_stops import GripperStop, find_gripper_stops
from cml_robot.planning.segment import Segment, SegmentProblem
from cml_robot.planning.task import Task
from cml_robot.reference.reference import Reference
from cml_robot.robot.robot import Robot
from cml_robot.skills import objective as objectives
from cml_robot.trajopt.constraints.upright import Upright
from cml_robot.trajopt.constraints.via_points import ViaPoint, ViaPoints
from cml_robot.trajopt.objective import Objective
from cml_robot.util.arrays import Array

GRIPPER_SECONDS = 1.0  # for which the arm rests at each gripper event
_APPROACH_POINTS = 20
_APPROACH_SPEED = 0.4  # share of the velocity limits
_SHORTEST_SECONDS = 0.3  # of a stretch between gripper events
_EDGE = 0.02  # of a stretch's phase; nearer to its ends the spline cannot leave them


@dataclass(frozen=True, eq=False)
class Joined:
    """The whole trajectory, how many seconds of it are the approach, and the gripper's events in s."""

    trajectory: Trajectory
    approach_seconds: float
    gripper: tuple[GripperEvent, ...]
    notes: tuple[str, ...]


class SegmentSequence:
    """A task, cut wherever the arm rests.

    Attributes:
        stages: In the order of time: any approach, then the motion that was shown, split at its gripper events.
        prior_used: Whether a prior has a part in them.
    """

    def __init__(self, task: Task, checker: CollisionChecker, seed: int) -> None:
        ends = find_ends(task, checker, seed)
        self._task = task
        self._ends = ends
        self._notes: list[str] = []
        self._upright = [Upright(task.robot, ends.start, task.upright)] if task.upright else []
        self._via = [_without_turns(point, ends.turns) for point in task.via]

        self._stops: list[GripperStop] = []
        if task.reference is not None:
            self._stops = find_gripper_stops(task, task.reference, ends, checker, seed)
            reference, whole = self._from_demonstrations(task.reference)
        else:
            assert task.prior is not None
            self.prior_used = True
            whole = objectives.from_prior(task.robot, task.prior, ends.entry, ends.goal, self._via)
            reference = objectives.as_reference(task.robot, whole, task.prior.gripper)
            self._stops = find_gripper_stops(task, reference, ends, checker, seed)

        self._has_approach = not np.array_equal(ends.start, ends.entry)
        self.stages = [self._approach()] if self._has_approach else []
        self.stages += self._motion(reference, whole)

    def join(self, legs: Sequence[Segment]) -> Joined:
        """From one leg for each stage."""
        notes = list(self._notes)
        if any(leg.detoured for leg in legs[self._has_approach :]):
            notes.append(
                "The motion could not be bent round the obstacles, so part of it is replaced by a detour with stops."
            )
        pieces = [leg.trajectory for leg in legs[: self._has_approach]]
        approach_seconds = sum((piece.duration for piece in pieces), 0.0)
        if pieces:
            notes.append(
                f"The start is away from the motion, so an approach of {approach_seconds:.1f} s comes first."
            )

        to_come = [leg.trajectory for leg in legs[self._has_approach :]]
        events = []
        for stop in self._stops:
            if to_come and stop.end != "start":
                pieces.append(to_come.pop(0))
            events.append(GripperEvent(sum((piece.duration for piece in pieces), 0.0), stop.closes))
            pieces.append(Trajectory.at_rest(self._task.robot.joint_names, stop.position, GRIPPER_SECONDS))
        trajectory, *others = [*pieces, *to_come]
        for piece in others:
            trajectory = trajectory.then(piece)
        if self._ends.turns.any():
            trajectory = replace(trajectory, positions=trajectory.positions + self._ends.turns)
        return Joined(trajectory, approach_seconds, tuple(events), tuple(notes))

    @property
    def _inner_stops(self) -> list[GripperStop]:
        """Those that split the motion."""
        return [stop for stop in self._stops if stop.end is None]

    def _from_demonstrations(self, shown: Reference) -> tuple[Reference, Objective]:
        """What to follow, after the prior has had its say: as a reference, and as an objective for the whole motion."""
        task = self._task
        # Between gripper events the motion stays as shown, so there new ends are blended in stretch by stretch.
        start, goal = shown.positions[[0, -1]] if self._inner_stops else (self._ends.entry, self._ends.goal)
        self.prior_used = False
        if task.prior is not None:
            whole = objectives.from_both(task.robot, shown, task.prior, start, goal)
            if whole is not None:
                self.prior_used = True
                return replace(shown, mean=objectives.states(whole.control, shown.phases)), whole
            self._notes.append(
                "The task is unlike the skill's earlier ones, so the prior was set aside for its own demonstrations."
            )
        return shown, objectives.from_demonstrations(task.robot, shown, start, goal)

    def _motion(self, reference: Reference, whole: Objective) -> list[SegmentProblem]:
        """One stage from each stop to the next."""
        task, robot = self._task, self._task.robot
        stops = self._inner_stops
        if not stops:
            via = [ViaPoints(robot, self._via, whole.control)] if self._via else []
            return [SegmentProblem(robot, whole, [*via, *self._upright], task.speed, task.duration)]

        phases = [0.0, *(stop.phase for stop in stops), 1.0]
        positions = [self._ends.entry, *(stop.position for stop in stops), self._ends.goal]
        stretches = [
            _stretch(robot, reference.between(*span), *ends)
            for span, ends in zip(pairwise(phases), pairwise(positions))
        ]
        durations: Sequence[float | None] = [None] * len(stretches)
        if task.duration is not None:
            paths = [(stretch.control, stretch.pace) for stretch in stretches]
            durations = share_duration(task.duration, paths, robot.joint_names, robot.limits)

        via_phases = ViaPoints(robot, self._via, whole.control).phases if self._via else np.zeros(0)
        via_stretches = np.searchsorted(phases[1:-1], via_phases)
        numbers = [self._stops.index(stop) + 1 for stop in stops]
        places = [f"before gripper event {number}: " for number in numbers] + [
            f"after gripper event {numbers[-1]}: "
        ]
        stages = []
        for index, stretch in enumerate(stretches):
            own = np.flatnonzero(via_stretches == index)
            points = [_in_stretch(self._via[point], *phases[index : index + 2]) for point in own]
            via = [ViaPoints(robot, points, stretch.control, first_index=own[0])] if points else []
            stages.append(
                SegmentProblem(
                    robot, stretch, [*via, *self._upright], task.speed, durations[index], places[index]
                )
            )
        return stages

    def _approach(self) -> SegmentProblem:
        """A straight line in joint space, with a bell-shaped speed."""
        robot, start, end = self._task.robot, self._ends.start, self._ends.entry
        u = np.clip(np.linspace(0, 1, _APPROACH_POINTS) * 1.3 - 0.15, 0, 1)
        control = start + np.outer(u**2 * (3 - 2 * u), end - start)
        control[: spline.REST] = start
        control[-spline.REST :] = end
        duration = 0.5 + 1.5 * (np.abs(end - start) / (_APPROACH_SPEED * robot.limits.velocity)).max()
        objective = objectives.from_path(robot, control, np.array([0, duration]))
        return SegmentProblem(
            robot, objective, self._upright, min(self._task.speed, 1.0), None, "on the approach: "
        )


def _stretch(robot: Robot, reference: Reference, start: Array, goal: Array) -> Objective:
    """Follow part of a motion. Events that were shown at one moment still get the time to move between them."""
    missing_seconds = max(_SHORTEST_SECONDS - reference.times[-1], 0.0)
    paced = replace(reference, times=reference.times + missing_seconds * reference.phases)
    return objectives.from_demonstrations(robot, paced, start, goal)


def _without_turns(point: ViaPoint, turns: Array) -> ViaPoint:
    """The point on the demonstrations' turn of continuous joints, as the start is."""
    return point if point.joints is None else replace(point, joints=np.array(point.joints) - turns)


def _in_stretch(point: ViaPoint, first: float, last: float) -> ViaPoint:
    """The point with any phase of its own counted within the stretch from phase ``first`` to ``last``."""
    if point.phase is None:
        return point
    share = (point.phase - first) / (last - first)
    return replace(point, phase=_EDGE + (1 - 2 * _EDGE) * share)
