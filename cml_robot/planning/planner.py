"""The one planner that the library, the command, the nodes and the benchmarks all call."""

from __future__ import annotations

import math
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

from cml_robot.errors import PlanningError
from cml_robot.geometry.shapes import Shape
from cml_robot.motion.trajectory import Trajectory
from cml_robot.planning.chance_constrained import ChanceConstrainedPlanner, Segments
from cml_robot.planning.memory import StepMemory
from cml_robot.planning.risk_samples import Samples
from cml_robot.planning.segment import SegmentSolver
from cml_robot.planning.sequence import JoinedMotion
from cml_robot.planning.steps import SolvedSteps, as_steps
from cml_robot.planning.task import Task, ToolGoal
from cml_robot.planning.warming import is_warm, warm_up
from cml_robot.reference.reference import Reference
from cml_robot.robot.robot import Robot
from cml_robot.safety.handling import Handling
from cml_robot.safety.plan import Plan
from cml_robot.safety.risk import RiskBound
from cml_robot.safety.stages import Stage, certify_stages, find_stages
from cml_robot.scene.objects import SceneObject
from cml_robot.scene.plausibility import cloud_notes, scale_notes
from cml_robot.scene.scene import DEFAULT_RISK, Scene
from cml_robot.util import deadline
from cml_robot.util.arrays import Array, positive
from cml_robot.util.threads import single_threaded

DEFAULT_BUDGET = 5.0  # s
GRACE = 1.0  # s after the budget in which the last attempt may finish and be certified


@dataclass(frozen=True, eq=False)
class Planned:
    """A plan, and for each step the motion that it follows, among the objects as they were then.

    Attributes:
        step_starts: When each step begins, s.
        phases: Of each knot, in the motion that its step follows, (K,).
    """

    plan: Plan
    followed: tuple[Reference, ...]
    step_starts: tuple[float, ...]
    phases: Array


def plan(task: Task | Sequence[Task], *, budget: float = DEFAULT_BUDGET, seed: int = 0) -> Plan:
    """Adapt the task's motion to its objects and its scene, time it and certify it.

    Args:
        task: One task, or the steps of a job. Steps share the robot and the scene, and each starts where, and with
            the objects as, the last one ended.
        budget: Seconds after which no further attempt is begun. A second later, whatever is under way is cut off.
            Compiling the kernels, once on each machine, does not count.
        seed: The same task and seed give the same plan, unless the budget runs out.

    Raises:
        PlanningError: If no motion was proved safe. It names the link, the obstacle and the time.
    """
    return Planner(task).plan(budget=budget, seed=seed)


class Planner:
    """Plans one task again and again, as its scene or its ends change. One thread may use it at a time.

    It keeps the collision model while the scene stays, and the cost while the ends do. Each search starts from the
    last plan, so it is quick after a small change, and tends to pass obstacles on the same sides.
    """

    def __init__(self, task: Task | Sequence[Task]) -> None:
        self._steps = as_steps(task)
        self._handling = _handling_before(self._steps)
        self._memories = [StepMemory() for _ in self._steps]

    def plan(
        self,
        *,
        obstacles: Sequence[Shape] | None = None,
        objects: Sequence[SceneObject] | None = None,
        start: Array | Sequence[float] | None = None,
        goal: Array | Sequence[float] | ToolGoal | None = None,
        budget: float = DEFAULT_BUDGET,
        seed: int = 0,
    ) -> Plan:
        """As ``plan``. The first four arguments replace the task's, for this call and later ones; None keeps it.

        Among steps, ``start`` is that of the first and ``goal`` that of the last.
        """
        in_scene = _given(obstacles=obstacles, objects=objects)
        changes = [dict(in_scene) for _ in self._steps]
        changes[0] |= _given(start=start)
        changes[-1] |= _given(goal=goal)
        self._steps = [replace(task, **own) if own else task for task, own in zip(self._steps, changes)]
        if in_scene:
            self._handling = _handling_before(self._steps)
        return self._planned(budget, seed).plan

    def _planned(self, budget: float, seed: int, most_attempts: float = math.inf) -> Planned:
        budget = positive(budget, "budget", allow_zero=True)
        with within_budget(self._handling, budget):
            return _plan(self._steps, self._handling, self._memories, budget, seed, most_attempts)


@contextmanager
def within_budget(handling: Handling, budget: float) -> Iterator[None]:
    """Load the kernels. Then refuse with ``PlanningError`` if the block outlasts ``budget`` s and the grace."""
    is_uncertain = handling.scene.is_uncertain
    if not is_warm(is_uncertain):
        warm_up(handling.robot, is_uncertain)
    try:
        with deadline.within(budget + GRACE), single_threaded():
            yield
    except deadline.OutOfTime:
        raise PlanningError(
            f"the budget of {budget:g} s ran out before a motion was proved clear; "
            "allow more, or give meshes fewer faces"
        ) from None


def plan_steps(
    steps: Sequence[Task], budget: float = DEFAULT_BUDGET, seed: int = 0, most_attempts: float = math.inf
) -> Planned:
    """``plan``, with what a report wants to know besides. ``most_attempts`` bounds each segment's local solves."""
    return Planner(steps)._planned(budget, seed, most_attempts)


def _given(**values: Any) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}


def _handling_before(steps: Sequence[Task]) -> Handling:
    events = [event for task in steps for event in task.gripper]
    return Handling.before(steps[0].robot, steps[0].scene, events)


def _plan(
    steps: Sequence[Task],
    handling: Handling,
    memories: Sequence[StepMemory],
    budget: float,
    seed: int,
    most_attempts: float,
) -> Planned:
    began = time.perf_counter()
    robot = steps[0].robot
    scene = handling.scene
    solver = SegmentSolver(seed, lambda: time.perf_counter() > began + budget, most_attempts)
    if scene.is_uncertain:
        solved, segments, risk = _solve_with_risk(steps, handling, solver, memories)
    else:
        solved = SolvedSteps(steps, handling, solver, memories)
        segments = solved.segments
        risk = None

    whole = solved.join(segments)
    if whole.trajectory is segments[0].trajectory:
        certificate = segments[0].certificate
    else:
        stages = find_stages(robot, whole.trajectory, scene, whole.gripper, whole.handled)
        certificate = certify_stages(robot, stages, whole.trajectory)
    certified = Plan(
        whole.trajectory,
        certificate,
        scene,
        notes=(*_notes(steps, handling.robot), *whole.notes, *_uncovered(whole, scene)),
        prior_used=any(sequence.imitation.prior_used for sequence in solved.sequences),
        plan_seconds=time.perf_counter() - began,
        approach_seconds=whole.approach_seconds,
        gripper=whole.gripper,
        risk=risk,
        handled=whole.handled,
    )
    followed = tuple(sequence.imitation.reference for sequence in solved.sequences)
    return Planned(certified, followed, whole.step_starts, whole.phases)


def _solve_with_risk(
    steps: Sequence[Task], handling: Handling, solver: SegmentSolver, memories: Sequence[StepMemory]
) -> tuple[SolvedSteps, Segments, RiskBound]:
    """Solve for the poses as given, with carried objects padded, then bend the segments until the risk is met."""
    samples = Samples.draw(handling.scene, solver.seed)
    closings = sum(event.closes for task in steps for event in task.gripper)
    uncertainties = samples.uncertainties(closings)
    solved = SolvedSteps(steps, replace(handling, uncertainties=uncertainties), solver, memories)
    handled = {stop.handled for sequence in solved.sequences for stop in sequence.stops}
    carried = {name: padding for name, padding in uncertainties.items() if name in handled}

    def join(segments: Segments) -> tuple[Trajectory, list[Stage]]:
        whole = solved.join(segments)
        robot = steps[0].robot
        stages = find_stages(robot, whole.trajectory, handling.scene, whole.gripper, whole.handled, carried)
        return whole.trajectory, stages

    cautious = ChanceConstrainedPlanner(solver, solved.problems, solved.segments, samples, carried)
    return solved, *cautious.solve(join)


def _notes(steps: Sequence[Task], robot: Robot) -> list[str]:
    """What the user should know of the robot, the demonstrations and the scene."""
    scene = steps[0].scene
    on_takes = [note for task in steps if task.reference for note in task.reference.notes]
    notes = [*robot.notes, *dict.fromkeys(on_takes), *scale_notes(scene), *cloud_notes(scene)]
    if scene.risk != DEFAULT_RISK and not scene.is_uncertain:
        notes.append("A risk is given, but no obstacle's pose is uncertain, so all are taken as exact.")
    return notes


def _uncovered(motion: JoinedMotion, scene: Scene) -> list[str]:
    """A note for each closing of the gripper whose load the certificate knows nothing of, and each horizon."""
    notes = []
    for number, (event, name) in enumerate(zip(motion.gripper, motion.handled), start=1):
        if event.closes and (name is None or scene.object(name).shape is None):
            load = "no known object" if name is None else f"{name}, which has no shape"
            notes.append(
                f"Gripper event {number} closes on {load}, so the certificate does not cover what it carries."
            )
    for shape in scene.obstacles:
        if shape.horizon is not None:
            notes.append(
                f"The certificate covers {shape.name} for its horizon of {shape.horizon:g} s, and no longer."
            )
    return notes
