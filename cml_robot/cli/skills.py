"""The commands that teach and train skills."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from cml_robot.cli.reading_options import reading_options
from cml_robot.cli.store import store_with

_DEFAULT_ROBOT = "panda"


@click.command(short_help="Store recordings as one new task of a skill.")
@click.argument("skill")
@click.argument("files", metavar="FILE...", nargs=-1, required=True)
@click.option(
    "--robot", "robot_name", metavar="R", help="Profile or URDF.  [default: the skill's, else panda]"
)
@click.option(
    "--objects",
    "objects_file",
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="FILE.yaml",
    help="Store this file's `objects` with the task: where they stood when the takes were recorded.",
)
@reading_options
def teach(
    skill: str, files: tuple[str, ...], robot_name: str | None, objects_file: Path | None, **options: Any
) -> None:
    """Store the files as one new task of SKILL: takes of the same motion, to the same goal."""
    from cml_robot.cli.teach_job import teach_task
    from cml_robot.store.store import Store

    store = Store()
    teach_task(store, skill, files, robot_name or store.robot(skill) or _DEFAULT_ROBOT, objects_file, options)


@click.command()
@click.argument("skill")
@click.option("--steps", type=click.IntRange(0), default=200, show_default=True, help="Meta-gradient steps.")
@click.option("--seed", type=click.IntRange(0), default=0, show_default=True)
@click.option(
    "--curve",
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="FILE.png",
    help="Also plot the learning curve.",
)
@click.option("--fresh", is_flag=True, help="Start from nothing, not from the current prior.")
def learn(skill: str, steps: int, seed: int, curve: Path | None, fresh: bool) -> None:
    """Update SKILL's prior from its finished tasks. Gradient steps that do harm are undone."""
    store = store_with(skill)
    from cml_robot.cli.learn_job import learn_skill

    learn_skill(store, skill, store.robot(skill) or _DEFAULT_ROBOT, steps, seed, curve, fresh)
