"""The steps of a job, each solved from where the last one left the arm and the objects."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import reduce

from cml_robot.errors import InputError, PlanningError
from cml_robot.planning.job import JobLayouts
from cml_robot.planning.memory import StepMemory
from cml_robot.planning.segment import Segment, SegmentSolver
from cml_robot.planning.sequence import JoinedMotion, SegmentSequence
from cml_robot.planning.task import Task
from cml_robot.safety.handling import Handling
from cml_robot.util.fields import located

MOST_STEPS = 100
_LAYOUTS = 3  # that get a brief search each, before the easiest gets the rest of the budget
_BRIEF_ATTEMPTS = 5


def as_steps(given: Task | Iterable[Task]) -> list[Task]:
    """One task or several, checked to belong together."""
    steps = list(given) if isinstance(given, Iterable) else [given]
    if not 1 <= len(steps) <= MOST_STEPS or not all(isinstance(task, Task) for task in steps):
        raise InputError(f"a plan needs a Task, or a list of 1 to {MOST_STEPS} of them")
    first = steps[0]
    for index, task in enumerate(steps[1:], start=1):
        with located(step_name(steps, index)):
            if task.robot.fingerprint != first.robot.fingerprint:
                raise InputError("it has another robot than the first step")
            if task.scene.fingerprint != first.scene.fingerprint:
                raise InputError(
                    "steps share their obstacles, objects, regions, clearance and risk; give each the same"
                )
            if task.start is not None:
                raise InputError("it starts where the last step ends, so it cannot have a start")
    return steps


def step_name(steps: Sequence[Task], index: int) -> str:
    """How messages refer to a step."""
    name = steps[index].name
    return f"step {index + 1} ({name})" if name else f"step {index + 1}"


class SolvedSteps:
    """Making one solves each step in turn, for the obstacles' poses as given.

    Attributes:
        sequences: One for each step.
        problems, segments: Of all the steps, in order.
    """

    def __init__(
        self, steps: Sequence[Task], handling: Handling, solver: SegmentSolver, memories: Sequence[StepMemory]
    ) -> None:
        self._steps = steps
        self._memories = memories
        self._solver = solver
        self.sequences: list[SegmentSequence] = []
        self.segments: tuple[Segment, ...] = ()
        start = steps[0].start
        for index, task in enumerate(steps):
            if task.robot is not handling.robot or index:
                task = replace(task, robot=handling.robot, start=start)
            sequence, segments = self._solve_named(index, task, handling)
            self.sequences.append(sequence)
            self.segments += segments
            handling = sequence.handling
            start = sequence.last_position
        self.problems = [problem for sequence in self.sequences for problem in sequence.problems]

    def join(self, segments: Sequence[Segment]) -> JoinedMotion:
        """From one segment for each problem."""
        remaining = iter(segments)
        motions = []
        for index, sequence in enumerate(self.sequences):
            motion = sequence.join(list(itertools.islice(remaining, len(sequence.problems))))
            if len(self._steps) > 1:
                name = step_name(self._steps, index).replace("step", "Step", 1)
                motion = replace(motion, notes=tuple(f"{name}: {note}" for note in motion.notes))
            motions.append(motion)
        return reduce(JoinedMotion.then, motions)

    def _solve_named(
        self, index: int, task: Task, handling: Handling
    ) -> tuple[SegmentSequence, tuple[Segment, ...]]:
        if len(self._steps) == 1:
            return self._solve(task, handling, self._memories[index])
        name = step_name(self._steps, index)
        try:
            with located(name):
                return self._solve(task, handling, self._memories[index])
        except PlanningError as refusal:
            raise refusal.within(f"{name}: ") from None

    def _solve(
        self, task: Task, handling: Handling, memory: StepMemory
    ) -> tuple[SegmentSequence, tuple[Segment, ...]]:
        solver = self._solver
        if not task.follows_objects:
            sequence = SegmentSequence.as_shown(task, handling, solver.seed, memory)
            return sequence, _segments(sequence, solver, memory)
        layouts = JobLayouts(task, handling, solver.seed)
        tried = []
        for sequence in itertools.islice(layouts, _LAYOUTS):
            tried.append(sequence)
            if layouts.count == 1 or solver.expired():
                break
            with contextlib.suppress(PlanningError):
                return sequence, _segments(sequence, replace(solver, most_attempts=_BRIEF_ATTEMPTS), memory)
        return tried[0], _segments(tried[0], solver, memory)


def _segments(sequence: SegmentSequence, solver: SegmentSolver, memory: StepMemory) -> tuple[Segment, ...]:
    segments = []
    for wanted in sequence.problems:
        objective = wanted.problem.objective
        segment = solver.solve(wanted, memory.guess(wanted.where, objective))
        memory.keep(wanted.where, objective, segment.path)
        segments.append(segment)
    return tuple(segments)
