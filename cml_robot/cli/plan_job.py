"""The work of `cml-robot plan`: read, fit, plan, perhaps simulate, and write."""

from __future__ import annotations

import math
import time
from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import reduce
from pathlib import Path
from typing import Any, NamedTuple

import click

from cml_robot import planning
from cml_robot.cli.outputs import (
    BAG,
    PAGE,
    PLAN,
    REPORT,
    TABLE,
    TRAJECTORY,
    clear_outputs,
    write_json,
    writing,
)
from cml_robot.cli.progress import announcing_compilation, working
from cml_robot.errors import PlanningError
from cml_robot.export.table import plan_as_csv
from cml_robot.planning.job import JobLayouts
from cml_robot.planning.planner import plan_steps
from cml_robot.planning.task_file import read_task_file
from cml_robot.reference.reference import Reference
from cml_robot.report.answers import lower_bound, millimetres, risk_statement
from cml_robot.report.deviation import plan_deviation
from cml_robot.report.html import write_report
from cml_robot.report.outcome import Outcome, Step
from cml_robot.robot.robot import Robot
from cml_robot.safety.handling import Handling
from cml_robot.safety.plan import Plan
from cml_robot.store import Store
from cml_robot.util.durable import write_atomically
from cml_robot.util.fields import located


class Exports(NamedTuple):
    """Which further formats a certified motion is written in, and at how many samples a second."""

    csv: bool
    bag: bool
    rate: int


@announcing_compilation()
def plan_task_file(path: Path, out: Path, simulate: bool, budget: float, seed: int, exports: Exports) -> None:
    """Write the outputs for a task file. A refusal writes its reports, then raises PlanningError."""
    with working("Reading the task"):
        given = read_task_file(path, Store().load_prior)
    with writing(out):
        out.mkdir(parents=True, exist_ok=True)
    with working("Preparing the kernels"):
        planning.warm_up(given.robot, given.scene.is_uncertain)

    began = time.perf_counter()
    with working("Fitting the takes"):
        steps = given.tasks()
    fitted = time.perf_counter()
    with located(str(path)), working("Planning"):
        outcome = _planned(steps, budget, seed, title=path.name)
    seconds = {"reference_seconds": fitted - began, "plan_seconds": time.perf_counter() - fitted}

    plan = outcome.plan
    if plan is not None:
        with working("Planning without the prior, to compare"):
            outcome = replace(outcome, prior_errors=_prior_errors(steps, plan, budget, seed))
        if simulate:
            outcome = _simulated(outcome, given.robot, plan)
    skills = [
        step.skill + (" (it has no prior)" if step.prior is None else "")
        for step in given.steps
        if step.skill
    ]
    if skills:
        outcome = replace(outcome, facts={"Skill": ", ".join(skills)})
    notes = [*given.notes, *outcome.notes, *(outcome.execution.notes if outcome.execution else ())]
    with writing(out), working("Writing the report"):
        write_report(out / PAGE, [outcome], path.name)
        write_json(out / REPORT, {**_summary(outcome), **seconds, "notes": notes})
        # Last, so that whatever fails above leaves no trajectory.
        if outcome.plan is not None and outcome.refusal is None:
            _write_motion(out, outcome.plan, given.robot, exports)
    for note in notes:
        click.echo(f"Note: {note}", err=True)
    _announce(outcome, out, exports)
    if isinstance(outcome.refusal, PlanningError):
        raise outcome.refusal


def _write_motion(out: Path, plan: Plan, robot: Robot, exports: Exports) -> None:
    """In every format that is wanted, or in none."""
    try:
        if exports.csv:
            write_atomically(out / TABLE, plan_as_csv(plan, exports.rate))
        if exports.bag:
            from cml_robot.export.bag import plan_as_bag

            for name, content in plan_as_bag(plan, robot, exports.rate, BAG).items():
                write_atomically(out / BAG / name, content)
        write_atomically(out / PLAN, plan.to_bytes())
        write_json(out / TRAJECTORY, plan.trajectory.to_dict())
    except BaseException:
        clear_outputs(out)
        raise


def _planned(steps: Sequence[planning.Task], budget: float, seed: int, title: str) -> Outcome:
    """The plan or the refusal. A job is compared with its takes as they lie among today's objects."""
    first = steps[0]
    is_as_shown = len(steps) == 1 and not first.follows_objects
    outcome = Outcome(
        first.body, first.scene, title=title, is_moved=any(task.follows_objects for task in steps)
    )
    try:
        planned = plan_steps(steps, budget, seed)
    except PlanningError as refusal:
        wanted = first.reference if is_as_shown else _wanted_motion(steps, seed)
        return replace(outcome, refusal=refusal, reference=wanted)
    reference = first.reference if is_as_shown else reduce(Reference.then, planned.followed)
    shown_steps = [Step(task.name, start) for task, start in zip(steps, planned.step_starts)]
    return replace(outcome, plan=planned.plan, reference=reference, steps=shown_steps)


def _wanted_motion(steps: Sequence[planning.Task], seed: int) -> Reference | None:
    """What a refused job would have followed. Where a later step goes depends on plans that do not exist."""
    task, *later = steps
    if later:
        return None
    try:
        return JobLayouts(task, Handling.before(task.robot, task.scene, task.gripper), seed).wanted_motion()
    except PlanningError:
        return None


def _prior_errors(
    steps: Sequence[planning.Task], plan: Plan, budget: float, seed: int
) -> tuple[float, float] | None:
    """Plan again without the prior, so that the report can say what the prior changed."""
    task, *later = steps
    if later or task.follows_objects or not plan.prior_used or task.reference is None:
        return None
    try:
        plain = planning.plan(replace(task, prior=None), budget=budget, seed=seed)
        without = plan_deviation(task.robot, plain, task.reference)
    except PlanningError:
        without = math.inf
    return plan_deviation(task.robot, plan, task.reference), without


def _simulated(outcome: Outcome, robot: Robot, plan: Plan) -> Outcome:
    from cml_robot.simulation.simulator import Simulator

    with working("Simulating"), Simulator(robot, outcome.scene.obstacles) as simulator:
        execution = simulator.execute(plan)
    refusal = None
    if execution.failure:
        refusal = PlanningError(f"the job failed in simulation: {execution.failure}")
    elif execution.collisions:
        refusal = PlanningError("the simulated arm touched an obstacle; ask for more clearance")
    return replace(outcome, execution=execution, refusal=refusal)


def _summary(outcome: Outcome) -> dict[str, Any]:
    summary: dict[str, Any]
    if outcome.plan is not None and outcome.refusal is None:
        summary = {
            "status": "certified",
            "clearance_m": float(outcome.plan.certificate.clearance),
            "duration_s": float(outcome.plan.trajectory.duration),
            "prior_used": bool(outcome.plan.prior_used),
            "gripper": [
                {"time_s": at, "action": "close" if closes else "open", "object": name}
                for (at, closes), name in zip(outcome.plan.gripper, outcome.plan.handled)
            ],
        }
        if outcome.plan.risk:
            summary["risk"] = {"allowed": outcome.scene.risk, **asdict(outcome.plan.risk)}
    else:
        summary = {"status": "refused", "reason": str(outcome.refusal), "clearance_m": None}
    spot = outcome.refusal or getattr(outcome.plan, "certificate", None)
    summary["tightest"] = {key: getattr(spot, key, None) for key in ("link", "obstacle", "time")}
    if outcome.execution is not None:
        summary["executed"] = {
            "min_clearance_m": outcome.execution.min_clearance,
            "collisions": outcome.execution.collisions,
        }
        if outcome.execution.objects:
            poses = outcome.execution.objects
            summary["executed"]["objects"] = {name: pose._asdict() for name, pose in poses.items()}
    return summary


def _announce(outcome: Outcome, out: Path, exports: Exports) -> None:
    if outcome.plan is not None and outcome.refusal is None:
        clear = "with no obstacles"
        if outcome.scene.obstacles:
            clear = f"at least {lower_bound(outcome.plan.certificate.clearance)} clear"
        if outcome.has_contact_zones:
            clear += ", except for the contacts allowed round each grasp and release"
        click.echo(f"Certified: {outcome.plan.trajectory.duration:.2f} s of motion, {clear}.")
        if outcome.plan.risk:
            click.echo(f"As poses are uncertain, {risk_statement(outcome.plan.risk)}.")
        if outcome.execution is not None and outcome.scene.obstacles:
            aside = " but those of the job" if outcome.has_contact_zones else ""
            click.echo(f"Simulated: {millimetres(outcome.execution.min_clearance)} clear, no contact{aside}.")
        click.echo(f"Trajectory: {click.format_filename(out / TRAJECTORY)}")
        if exports.csv:
            click.echo(f"Table: {click.format_filename(out / TABLE)}")
        if exports.bag:
            click.echo(f"Bag: {click.format_filename(out / BAG)}")
    if outcome.execution is not None:
        for name, pose in outcome.execution.objects.items():
            x, y, z = pose.position
            click.echo(f"In simulation, {name} ended at [{x:.3f}, {y:.3f}, {z:.3f}] m.")
    click.echo(f"Report: {click.format_filename(out / PAGE)}")
