"""`cml-robot run`: its arguments."""

from __future__ import annotations

from pathlib import Path

import click

from cml_robot.cli.start_up import lasting_imports
from cml_robot.ros.bringup.launcher import require_ros

_FILE = click.Path(dir_okay=False, path_type=Path)


@click.command(short_help="Have the running nodes plan and execute a task file.")
@click.argument("task_file", metavar="[TASK.yaml]", type=click.Path(path_type=Path), required=False)
@click.option(
    "--plan", "stored", type=_FILE, help="Run this stored plan, once it is proved for the present scene."
)
@click.option("--save", type=_FILE, help="Store the plan in this file before it runs.")
@click.option("--resume", is_flag=True, help="Plan and run the rest of the stopped job.")
@click.option("--open-gripper", is_flag=True, help="First open the gripper. What it holds falls.")
@click.option("--enable", is_flag=True, help="Allow motion first, which a real arm starts without.")
@click.option("--namespace", default="", help="Of the nodes.")
@click.option("--budget", type=click.FloatRange(0), help="Seconds to search for.  [default: the nodes']")
@click.option("--seed", type=click.IntRange(0), default=0, show_default=True, help="Of the restarts.")
def run(
    task_file: Path | None,
    stored: Path | None,
    save: Path | None,
    resume: bool,
    open_gripper: bool,
    enable: bool,
    namespace: str,
    budget: float | None,
    seed: int,
) -> None:
    """Have the running nodes plan a task file from the measured state, and execute it.

    Ctrl-C stops the arm. The exit status is 1 if the run is refused or cut short. With --plan, TASK.yaml
    only says what the scene is now.
    """
    if resume and (task_file or stored or open_gripper):
        raise click.UsageError(
            "--resume goes on with the stopped job, so it takes no task, plan or --open-gripper."
        )
    if not (task_file or stored or resume or open_gripper):
        raise click.UsageError("Give TASK.yaml, --plan, --resume or --open-gripper.")
    if save and (stored or not task_file):
        raise click.UsageError("--save needs a TASK.yaml to plan.")
    require_ros()
    with lasting_imports():
        from cml_robot.cli import run_job
        from cml_robot.ros.client.client import Client

    plan = run_job.read_plan(stored) if stored else None
    with run_job.stopping_on_signals(), Client(namespace) as client:
        task = run_job.read_task(client, task_file) if task_file else None
        if enable:
            client.enable()
        if open_gripper:
            client.open_gripper()
            click.echo("The gripper is open.")
        if resume:
            run_job.watch("Resuming", client.resume)
        elif plan is not None:
            run_job.run_stored(client, plan, task)
        elif task is not None:
            run_job.plan_and_run(client, task, save, budget, seed)
