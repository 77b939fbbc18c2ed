"""The one ``plan`` that the library, the command, the nodes and the benchmarks all call."""

from __future__ import annotations

import time
from dataclasses import replace

from cml_robot.collision.checker import CollisionChecker
from cml_robot.errors import PlanningError
from cml_robot.planning.chance_constrained import ChanceConstrainedPlanner
from cml_robot.planning.risk_samples import Samples
from cml_robot.planning.segment import SegmentSolver
from cml_robot.planning.sequence import SegmentSequence
from cml_robot.planning.task import Task
from cml_robot.planning.warming import is_warm, warm_up
from cml_robot.safety.certificate import certify_with
from cml_robot.safety.plan import Plan
from cml_robot.scene.plausibility import scale_notes
from cml_robot.scene.scene import DEFAULT_RISK
from cml_robot.util import deadline
from cml_robot.util.arrays import positive
from cml_robot.util.threads import single_threaded

DEFAULT_BUDGET = 5.0  # s
GRACE = 1.0  # s after the budget in which the last attempt may finish and be certified


def plan(task: Task, *, budget: float = DEFAULT_BUDGET, seed: int = 0) -> Plan:
    """Adapt the task's motion to its scene, time it and certify it.

    Args:
        budget: Seconds after which no further attempt is begun. A second later, whatever is under way is cut off.
            Compiling the kernels, once on each machine, does not count.
        seed: The same task and seed give the same plan, unless the budget runs out.

    Raises:
        PlanningError: If no motion was proved safe. It names the link, the obstacle and the time.
    """
    budget = positive(budget, "budget", allow_zero=True)
    if task.gripper:
        task = replace(task, robot=task.body)
    if not is_warm(task.scene.is_uncertain):
        warm_up(task.robot, task.scene.is_uncertain)
    try:
        with deadline.within(budget + GRACE), single_threaded():
            return _plan(task, budget, seed)
    except deadline.OutOfTime:
        raise PlanningError(
            f"the budget of {budget:g} s ran out before a motion was proved clear; "
            "allow more, or give meshes fewer faces"
        ) from None


def _plan(task: Task, budget: float, seed: int) -> Plan:
    began = time.perf_counter()
    scene = task.scene
    solver = SegmentSolver(seed, expired=lambda: time.perf_counter() > began + budget)
    samples = Samples.draw(scene, seed) if scene.is_uncertain else None
    checker = CollisionChecker(task.robot, scene)

    sequence = SegmentSequence(task, checker, seed)
    segments = tuple(solver.solve(problem) for problem in sequence.problems)
    risk = None
    if samples is not None:
        cautious = ChanceConstrainedPlanner(solver, sequence.problems, segments, samples)
        segments, risk = cautious.solve(lambda each: sequence.join(each).trajectory)

    whole = sequence.join(segments)
    is_one_segment = whole.trajectory is segments[0].trajectory
    certificate = segments[0].certificate if is_one_segment else certify_with(checker, whole.trajectory)
    return Plan(
        whole.trajectory,
        certificate,
        scene,
        notes=(*_notes(task), *whole.notes),
        prior_used=sequence.prior_used,
        plan_seconds=time.perf_counter() - began,
        approach_seconds=whole.approach_seconds,
        gripper=whole.gripper,
        risk=risk,
    )


def _notes(task: Task) -> list[str]:
    """What the user should know of the task's robot, demonstrations and scene."""
    notes = [*task.robot.notes, *(task.reference.notes if task.reference else ()), *scale_notes(task.scene)]
    if task.scene.risk != DEFAULT_RISK and not task.scene.is_uncertain:
        notes.append("A risk is given, but no obstacle's pose is uncertain, so all are taken as exact.")
    return notes
