"""The work of `cml-robot run`."""

from __future__ import annotations

import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import click
from tqdm import tqdm

from cml_robot.cli.outputs import writing
from cml_robot.cli.progress import announcing_compilation, working
from cml_robot.errors import ExecutionError
from cml_robot.planning.task_file import TaskFile
from cml_robot.report.answers import lower_bound, risk_statement
from cml_robot.ros.client.client import Client, ProgressListener
from cml_robot.ros.client.results import RunProgress, RunResult
from cml_robot.ros.runtime.lifetime import EXIT_SIGNALS
from cml_robot.safety.plan import Plan
from cml_robot.util.durable import write_atomically
from cml_robot.util.fields import located, read_bytes

_BAR = "{desc} {percentage:3.0f}% |{bar}| {n:.1f} of {total:.1f} s"


@contextmanager
def stopping_on_signals() -> Iterator[None]:
    """Treat a closed terminal and SIGTERM as Ctrl-C, for which the client stops the arm."""
    handlers = {number: signal.signal(number, signal.default_int_handler) for number in EXIT_SIGNALS}
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)


def read_plan(path: Path) -> Plan:
    data = read_bytes(path)
    with located(str(path)):
        return Plan.from_bytes(data)


def read_task(client: Client, path: Path) -> TaskFile:
    with announcing_compilation(), working("Reading the task"):
        return client.read_task_file(path)


def plan_and_run(client: Client, task: TaskFile, save: Path | None, budget: float | None, seed: int) -> None:
    with announcing_compilation(), working("Planning"):
        plan = client.plan(task, budget=budget, seed=seed)
    unused = [] if task.start is None else ["The file's start is not used: the plan begins where the arm is."]
    for note in (*task.notes, *unused, *plan.notes):
        click.echo(f"Note: {note}", err=True)
    clear = f", at least {lower_bound(plan.certificate.clearance)} clear" if plan.scene.obstacles else ""
    contacts = ", except for the contacts allowed round each grasp and release" if plan.is_job else ""
    click.echo(f"Certified: {plan.trajectory.duration:.2f} s of motion{clear}{contacts}.")
    if plan.risk:
        click.echo(f"As poses are uncertain, {risk_statement(plan.risk)}.")
    if save is not None:
        with writing(save):
            write_atomically(save, plan.to_bytes())
        click.echo(f"Plan: {click.format_filename(save)}")
    watch("Running", partial(client.execute, plan))


def run_stored(client: Client, plan: Plan, task: TaskFile | None) -> None:
    """Bring the arm to the plan's start if need be, and run it."""
    if task is not None:
        client.set_task_scene(task)
    if not client.is_at_start(plan):
        watch("Going to the plan's start", partial(client.move_to, plan.trajectory.positions[0]))
    watch("Running", partial(client.execute, plan))


def watch(label: str, run: Callable[[ProgressListener], RunResult]) -> None:
    """See a run through, with a bar on a terminal."""
    # With a size of its own: some terminals report none, and tqdm would then show nothing.
    with tqdm(desc=label, total=1.0, bar_format=_BAR, leave=False, disable=None, ncols=72, nrows=9) as bar:

        def show(progress: RunProgress) -> None:
            bar.total = progress.duration
            bar.n = progress.at
            bar.refresh()

        try:
            result = run(show)
        except KeyboardInterrupt:
            raise ExecutionError(
                "interrupted, and the arm was told to stop; --resume goes on from there"
            ) from None
    click.echo(f"{label}: done. No joint was more than {result.max_deviation:.3f} rad off the path.")
