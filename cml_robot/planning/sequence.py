"""The segments that a task is made of, and how they are joined into one trajectory."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import pairwise
from typing import Any

import numpy as np

from cml_robot.collision.checker import CollisionChecker
from cml_robot.motion import spline
from cml_robot.motion.gripper import GripperEvent
from cml_robot.motion.pace import steady_times
from cml_robot.motion.retiming import share_duration
from cml_robot.motion.trajectory import Trajectory
from cml_robot.planning.ends import Ends, find_ends
from cml_robot.planning.gripper_stops import GripperStop, find_gripper_stops
from cml_robot.planning.imitation import Imitation, from_prior
from cml_robot.planning.memory import StepMemory
from cml_robot.planning.segment import Segment, SegmentProblem
from cml_robot.planning.task import RestOfTask, Task
from cml_robot.reference.reference import Reference
from cml_robot.robot.robot import Robot
from cml_robot.safety.handling import Handling
from cml_robot.trajopt import objective as objectives
from cml_robot.trajopt.constraints.upright import Upright
from cml_robot.trajopt.constraints.via_points import ViaPoint, ViaPoints
from cml_robot.trajopt.objective import Objective
from cml_robot.trajopt.problem import Problem
from cml_robot.util.arrays import Array

_APPROACH_POINTS = 20
_APPROACH_SPEED = 0.4  # share of the velocity limits
_SHORTEST_SECONDS = 0.3  # of a stretch between gripper events
_EDGE = 0.02  # of a stretch's phase; nearer to its ends the spline cannot leave them


@dataclass(frozen=True, eq=False)
class JoinedMotion:
    """The whole trajectory, how many seconds of it are the approach, and the gripper's events as in a plan.

    Attributes:
        phases: Of each knot, in the motion that its step follows, (K,).
        step_starts: When each step begins, s.
    """

    trajectory: Trajectory
    approach_seconds: float
    gripper: tuple[GripperEvent, ...]
    handled: tuple[str | None, ...]
    notes: tuple[str, ...]
    phases: Array
    step_starts: tuple[float, ...] = (0.0,)

    def then(self, other: JoinedMotion) -> JoinedMotion:
        """This motion, followed by one that starts where it ends."""
        later = (event._replace(at=event.at + self.trajectory.duration) for event in other.gripper)
        return JoinedMotion(
            self.trajectory.then(other.trajectory),
            self.approach_seconds,
            (*self.gripper, *later),
            (*self.handled, *other.handled),
            (*self.notes, *other.notes),
            np.concatenate([self.phases, other.phases[1:]]),
            (*self.step_starts, *(start + self.trajectory.duration for start in other.step_starts)),
        )


class SegmentSequence:
    """A task, cut wherever the arm rests.

    Attributes:
        problems: In the order of time: any approach, then the motion that was shown, split at its gripper events.
        imitation: What it follows.
        handling: Where it leaves the fingers and the objects.
    """

    def __init__(
        self, task: Task, imitation: Imitation, ends: Ends, stops: Sequence[GripperStop], handling: Handling
    ) -> None:
        self.imitation = imitation
        self.stops = stops
        self.handling = handling
        self._task = task
        self._ends = ends
        self._constraints = list(task.constraints)
        if task.upright:
            self._constraints.append(Upright(task.robot, ends.start, task.upright))
        self._via = [_without_turns(point, ends.turns) for point in task.via]
        self.problems = [self._approach()] if ends.needs_approach else []
        self.problems += self._motion(imitation.reference, imitation.objective)

    @classmethod
    def as_shown(cls, task: Task, handling: Handling, seed: int, memory: StepMemory) -> SegmentSequence:
        """For a task without objects, whose gripper works where it was shown to."""
        checker = handling.checker()
        ends = find_ends(task, checker, seed)
        if task.reference is None:
            via = [_without_turns(point, ends.turns) for point in task.via]
            followed = from_prior(task, ends.entry, ends.goal, via)
            stops = find_gripper_stops(task, followed.reference, ends, checker, seed)
            return cls(task, followed, ends, stops, handling)
        stops = find_gripper_stops(task, task.reference, ends, checker, seed)
        # Between gripper events the motion stays as shown, so there new ends are blended in stretch by stretch.
        is_split = any(stop.end is None for stop in stops)
        start, goal = task.reference.positions[[0, -1]] if is_split else (ends.entry, ends.goal)
        return cls(task, memory.following(task, task.reference, start, goal), ends, stops, handling)

    @property
    def last_position(self) -> Array:
        """Of the joints, (D,), at the end."""
        return self._ends.goal + self._ends.turns

    def join(self, segments: Sequence[Segment]) -> JoinedMotion:
        """From one segment for each problem."""
        notes = list(self.imitation.notes)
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

        phases = [np.zeros(len(piece.times)) for piece in pieces]
        spans = pairwise([0.0, *(stop.phase for stop in self._inner_stops), 1.0])
        phases_of_motions = [
            np.interp(motion.shown_phases, (0, 1), span) for motion, span in zip(motions, spans)
        ]
        events = []
        for stop in self.stops:
            if motions and stop.end != "start":
                pieces.append(motions.pop(0).trajectory)
                phases.append(phases_of_motions.pop(0))
            phases.append(np.full(2, stop.phase))
            events.append(GripperEvent(_total_duration(pieces), stop.closes))
            pieces.append(
                Trajectory.at_rest(self._task.robot.joint_names, stop.position, self._task.gripper_wait)
            )
        pieces += [segment.trajectory for segment in motions]
        phases += phases_of_motions
        knot_phases = np.concatenate([phases[0][:1], *(own[1:] for own in phases)])

        trajectory = reduce(Trajectory.then, pieces)
        if self._ends.turns.any():
            trajectory = replace(trajectory, positions=trajectory.positions + self._ends.turns)
        handled = tuple(stop.handled for stop in self.stops)
        return JoinedMotion(trajectory, approach_seconds, tuple(events), handled, tuple(notes), knot_phases)

    @property
    def _inner_stops(self) -> list[GripperStop]:
        """Those that split the motion."""
        return [stop for stop in self.stops if stop.end is None]

    def _motion(self, reference: Reference, whole: Objective) -> list[SegmentProblem]:
        """One problem from each stop to the next."""
        task = self._task
        robot = task.robot
        stops = self._inner_stops
        checkers = [stop.arrival for stop in self.stops if stop.end != "start"] + [self.handling.checker()]
        if not stops:
            whole, join = self._first_stretch(whole, reference, self._ends.goal)
            problem = replace(self._problem(whole, checkers[0], self._via), **join)
            return [SegmentProblem(problem, task.speed, task.duration, pace=task.pace)]

        phases = [0.0, *(stop.phase for stop in stops), 1.0]
        positions = [self._ends.entry, *(stop.position for stop in stops), self._ends.goal]
        spans = list(pairwise(phases))
        shown = [reference.between(*span) for span in spans]
        stretches = [_stretch(robot, part, *ends) for part, ends in zip(shown, pairwise(positions))]
        stretches[0], join = self._first_stretch(stretches[0], shown[0], positions[1])
        durations: Sequence[float | None] = [None] * len(stretches)
        if task.duration is not None:
            paths = [(stretch.control, _times(task, stretch)) for stretch in stretches]
            durations = share_duration(task.duration, paths, robot.joint_names, robot.limits)

        numbers = [self.stops.index(stop) + 1 for stop in stops]
        places = [f"before gripper event {number}: " for number in numbers]
        places.append(f"after gripper event {numbers[-1]}: ")
        via_phases = ViaPoints(robot, self._via, whole.control).phases
        stretch_of_via = np.searchsorted(phases[1:-1], via_phases)
        problems = []
        for index, stretch in enumerate(stretches):
            via = [
                in_stretch(self._via[point], *spans[index])
                for point in np.flatnonzero(stretch_of_via == index)
            ]
            problem = self._problem(
                stretch, checkers[index], via, first_via=int((stretch_of_via < index).sum())
            )
            if index == 0:
                problem = replace(problem, **join)
            problems.append(SegmentProblem(problem, task.speed, durations[index], places[index], task.pace))
        return problems

    def _first_stretch(
        self, from_rest: Objective, reference: Reference, goal: Array
    ) -> tuple[Objective, dict[str, Any]]:
        """Its objective, and what its ``Problem`` has in place of a start at rest. Most tasks keep ``from_rest``."""
        task = self._task
        if not isinstance(task, RestOfTask):
            return from_rest, {}
        state = replace(task.joined, position=self._ends.start)
        # Little may be left of the motion, and that is no reason to rush to a new goal.
        added_travel = goal - state.position - (reference.positions[-1] - reference.positions[0])
        paced = _paced(reference, max(_SHORTEST_SECONDS, _unhurried_seconds(task.robot, added_travel)))
        objective, slowness = objectives.from_motion(task.robot, paced, state, goal, task.speed)
        return objective, {"start": state, "start_slowness": slowness if state.is_moving else None}

    def _approach(self) -> SegmentProblem:
        """A straight line in joint space, with a bell-shaped speed."""
        robot = self._task.robot
        start = self._ends.start
        entry = self._ends.entry
        u = np.clip(np.linspace(0, 1, _APPROACH_POINTS) * 1.3 - 0.15, 0, 1)
        control = start + np.outer(u**2 * (3 - 2 * u), entry - start)
        control[: spline.REST] = start
        control[-spline.REST :] = entry
        objective = objectives.from_path(
            robot, control, pace=np.array([0, 0.5 + _unhurried_seconds(robot, entry - start)])
        )
        checker = self.stops[0].arrival if self.stops else self.handling.checker()
        pace = "fastest" if self._task.pace == "fastest" else "shown"  # it has no hesitation to drop
        speed = min(self._task.speed, 1.0)
        return SegmentProblem(self._problem(objective, checker), speed, where="on the approach: ", pace=pace)

    def _problem(
        self,
        objective: Objective,
        checker: CollisionChecker,
        via: Sequence[ViaPoint] = (),
        first_via: int = 0,
    ) -> Problem:
        passing = [ViaPoints(self._task.robot, via, objective.control, first_via)] if via else []
        return Problem.rest_to_rest(objective, checker, [*passing, *self._constraints])


def _total_duration(pieces: Sequence[Trajectory]) -> float:
    return sum((piece.duration for piece in pieces), 0.0)


def _stretch(robot: Robot, reference: Reference, start: Array, goal: Array) -> Objective:
    """Follow part of a motion."""
    return objectives.from_demonstrations(robot, _paced(reference), start, goal)


def _unhurried_seconds(robot: Robot, travel: Array) -> float:
    """For joint moves (D,) at a bell-shaped speed."""
    return 1.5 * float((np.abs(travel) / (_APPROACH_SPEED * robot.limits.velocity)).max())


def _paced(reference: Reference, shortest: float = _SHORTEST_SECONDS) -> Reference:
    """Events that were shown at one moment still get the time to move between them."""
    missing_seconds = max(shortest - reference.times[-1], 0.0)
    return replace(reference, times=reference.times + missing_seconds * reference.phases)


def _times(task: Task, stretch: Objective) -> Array:
    """When, in s, the stretch should reach evenly spaced phases."""
    if task.pace == "steady":
        robot = task.robot
        return steady_times(stretch.control, stretch.pace, robot.joint_names, robot.limits, robot.tool_pose)
    return stretch.pace


def _without_turns(point: ViaPoint, turns: Array) -> ViaPoint:
    """The point on the demonstrations' turn of continuous joints, as the start is."""
    return point if point.joints is None else replace(point, joints=np.array(point.joints) - turns)


def in_stretch(point: ViaPoint, first: float, last: float) -> ViaPoint:
    """The point with any phase of its own counted within the stretch from phase ``first`` to ``last``."""
    if point.phase is None:
        return point
    share = (point.phase - first) / (last - first)
    return replace(point, phase=_EDGE + (1 - 2 * _EDGE) * share)
