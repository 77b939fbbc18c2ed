"""The segments that a task is made of, and how they are joined into one trajectory."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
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
from cml_robot.skills import adaptation
from cml_robot.trajopt import objective as objectives
from cml_robot.trajopt.constraints.upright import Upright
from cml_robot.trajopt.constraints.via_points import ViaPoint, ViaPoints
from cml_robot.trajopt.objective import Objective
from cml_robot.trajopt.problem import Problem
from cml_robot.util.arrays import Array

GRIPPER_SECONDS = 1.0  # for which the arm rests at each gripper event
_APPROACH_POINTS = 20
_APPROACH_SPEED = 0.4  # share of the velocity limits
_SHORTEST_SECONDS = 0.3  # of a stretch between gripper events
_EDGE = 0.02  # of a stretch's phase; nearer to its ends the spline cannot leave them


@dataclass(frozen=True, eq=False)
class JoinedMotion:
    """The whole trajectory, how many seconds of it are the approach, and the gripper's events in s."""

    trajectory: Trajectory
    approach_seconds: float
    gripper: tuple[GripperEvent, ...]
    notes: tuple[str, ...]


class SegmentSequence:
    """A task, cut wherever the arm rests.

    Attributes:
        problems: In the order of time: any approach, then the motion that was shown, split at its gripper events.
        prior_used: Whether a prior has a part in them.
    """

    def __init__(self, task: Task, checker: CollisionChecker, seed: int) -> None:
        ends = find_ends(task, checker, seed)
        self._task = task
        self._checker = checker
        self._ends = ends
        self._notes: list[str] = []
        self._constraints = list(task.constraints)
        if task.upright:
            self._constraints.append(Upright(task.robot, ends.start, task.upright))
        self._via = [_without_turns(point, ends.turns) for point in task.via]

        self._stops: list[GripperStop] = []
        if task.reference is not None:
            self._stops = find_gripper_stops(task, task.reference, ends, checker, seed)
            reference, whole = self._from_demonstrations(task.reference)
        else:
            assert task.prior is not None
            self.prior_used = True
            whole = adaptation.from_prior(task.robot, task.prior, ends.entry, ends.goal, self._via)
            reference = objectives.as_reference(task.robot, whole, task.prior.gripper)
            self._stops = find_gripper_stops(task, reference, ends, checker, seed)

        self.problems = [self._approach()] if self._ends.needs_approach else []
        self.problems += self._motion(reference, whole)

    def join(self, segments: Sequence[Segment]) -> JoinedMotion:
        """From one segment for each problem."""
        notes = list(self._notes)
        approaches = segments[: int(self._ends.needs_approach)]
        motions = list(segments[len(approaches) :])
        if any(segment.path.has_detours for segment in motions):
            notes.append(
                "The motion could not be bent round the obstacles, so part of it is replaced by a detour with stops."
            )
        pieces = [segment.trajectory for segment in approaches]
        approach_seconds = _total_duration(pieces)
        if approaches:
            notes.append(
                f"The start is away from the motion, so an approach of {approach_seconds:.1f} s comes first."
            )

        events = []
        for stop in self._stops:
            if motions and stop.end != "start":
                pieces.append(motions.pop(0).trajectory)
            events.append(GripperEvent(_total_duration(pieces), stop.closes))
            pieces.append(Trajectory.at_rest(self._task.robot.joint_names, stop.position, GRIPPER_SECONDS))
        pieces += [segment.trajectory for segment in motions]

        trajectory = reduce(Trajectory.then, pieces)
        if self._ends.turns.any():
            trajectory = replace(trajectory, positions=trajectory.positions + self._ends.turns)
        return JoinedMotion(trajectory, approach_seconds, tuple(events), tuple(notes))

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
            whole = adaptation.from_both(task.robot, shown, task.prior, start, goal)
            if whole is not None:
                self.prior_used = True
                return replace(shown, mean=objectives.states(whole.control, shown.phases)), whole
            self._notes.append(
                "The task is unlike the skill's earlier ones, so the prior was set aside for its own demonstrations."
            )
        return shown, objectives.from_demonstrations(task.robot, shown, start, goal)

    def _motion(self, reference: Reference, whole: Objective) -> list[SegmentProblem]:
        """One problem from each stop to the next."""
        task = self._task
        robot = task.robot
        stops = self._inner_stops
        if not stops:
            return [SegmentProblem(self._problem(whole, self._via), task.speed, task.duration)]

        phases = [0.0, *(stop.phase for stop in stops), 1.0]
        positions = [self._ends.entry, *(stop.position for stop in stops), self._ends.goal]
        spans = list(pairwise(phases))
        stretches = [
            _stretch(robot, reference.between(*span), *ends) for span, ends in zip(spans, pairwise(positions))
        ]
        durations: Sequence[float | None] = [None] * len(stretches)
        if task.duration is not None:
            paths = [(stretch.control, stretch.pace) for stretch in stretches]
            durations = share_duration(task.duration, paths, robot.joint_names, robot.limits)

        numbers = [self._stops.index(stop) + 1 for stop in stops]
        places = [f"before gripper event {number}: " for number in numbers]
        places.append(f"after gripper event {numbers[-1]}: ")
        via_phases = ViaPoints(robot, self._via, whole.control).phases
        stretch_of_via = np.searchsorted(phases[1:-1], via_phases)
        problems = []
        for index, stretch in enumerate(stretches):
            via = [
                _in_stretch(self._via[point], *spans[index])
                for point in np.flatnonzero(stretch_of_via == index)
            ]
            problem = self._problem(stretch, via, first_via=int((stretch_of_via < index).sum()))
            problems.append(SegmentProblem(problem, task.speed, durations[index], places[index]))
        return problems

    def _approach(self) -> SegmentProblem:
        """A straight line in joint space, with a bell-shaped speed."""
        robot = self._task.robot
        start = self._ends.start
        entry = self._ends.entry
        u = np.clip(np.linspace(0, 1, _APPROACH_POINTS) * 1.3 - 0.15, 0, 1)
        control = start + np.outer(u**2 * (3 - 2 * u), entry - start)
        control[: spline.REST] = start
        control[-spline.REST :] = entry
        at_top_speed = (np.abs(entry - start) / (_APPROACH_SPEED * robot.limits.velocity)).max()
        objective = objectives.from_path(robot, control, pace=np.array([0, 0.5 + 1.5 * at_top_speed]))
        return SegmentProblem(self._problem(objective), min(self._task.speed, 1.0), where="on the approach: ")

    def _problem(self, objective: Objective, via: Sequence[ViaPoint] = (), first_via: int = 0) -> Problem:
        passing = [ViaPoints(self._task.robot, via, objective.control, first_via)] if via else []
        return Problem.rest_to_rest(objective, self._checker, [*passing, *self._constraints])


def _total_duration(pieces: Sequence[Trajectory]) -> float:
    return sum((piece.duration for piece in pieces), 0.0)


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
