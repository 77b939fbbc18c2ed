"""`cml-robot generate`: its arguments."""

from __future__ import annotations

import math
from pathlib import Path
from typing import Any

import click

from cml_robot.cli.start_up import lasting_imports

_MOST_LAYOUTS = 100_000
_LAYOUTS = 100
_LAYOUTS_AN_EPISODE = 5


class _Extent(click.FloatRange):
    """From zero to a limit. Click's own range lets "nan" through."""

    def __init__(self, most: float) -> None:
        super().__init__(0, most)

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        number = super().convert(value, param, ctx)
        if math.isnan(number):
            self.fail(f"{value} is not a number.", param, ctx)
        return number


_COUNT = click.IntRange(1, _MOST_LAYOUTS)
_SHIFT = _Extent(2.0)
_TURN = _Extent(3.1416)


@click.command(short_help="Turn one job into a LeRobot dataset of simulated episodes.")
@click.argument("source", metavar="TASK.yaml|SKILL")
@click.option(
    "--out",
    required=True,
    metavar="DIR",
    type=click.Path(file_okay=False, path_type=Path),
    help="Folder for the dataset: new, empty, or left by the same command.",
)
@click.option(
    "--objects",
    "scene_file",
    metavar="FILE.yaml",
    type=click.Path(dir_okay=False, path_type=Path),
    help="With a SKILL: its objects and the obstacles round them.  [default: as it was first taught]",
)
@click.option(
    "--layouts",
    type=_COUNT,
    metavar="N",
    help=f"How many layouts to try.  [default: {_LAYOUTS}, or up to {_LAYOUTS_AN_EPISODE} times --episodes]",
)
@click.option("--episodes", type=_COUNT, metavar="N", help="Stop once so many layouts have succeeded.")
@click.option(
    "--shift",
    type=_SHIFT,
    default=0.05,
    metavar="M",
    show_default=True,
    help="Farthest move of an object, m.",
)
@click.option(
    "--turn",
    type=_TURN,
    default=0.5,
    metavar="RAD",
    show_default=True,
    help="Largest turn of an object, rad.",
)
@click.option(
    "--vary",
    type=(str, _SHIFT, _TURN),
    multiple=True,
    metavar="NAME M RAD",
    help="One object's own shift and turn; 0 0 keeps it in place. May be repeated.",
)
@click.option("--seed", type=click.IntRange(0), default=0, show_default=True, help="Of the layouts.")
@click.option("--fps", type=click.IntRange(1, 240), default=30, show_default=True, help="Frames a second.")
@click.option(
    "--instruction",
    metavar="TEXT",
    help="What is done, in words, for the policy.  [default: the name of the skill or the file]",
)
@click.option(
    "--attempts",
    type=click.IntRange(1),
    default=20,
    show_default=True,
    help="Searches for each stretch of a motion before its layout is dropped.",
)
@click.option(
    "--workers", type=click.IntRange(1, 1024), help="Processes on this machine.  [default: one a core]"
)
@click.option("--scheduler", metavar="ADDRESS", help="Run on the Dask cluster with this scheduler instead.")
def generate(
    source: str,
    out: Path,
    scene_file: Path | None,
    layouts: int | None,
    vary: tuple[tuple[str, float, float], ...],
    workers: int | None,
    scheduler: str | None,
    **settings: Any,
) -> None:
    """Plan a job in varied layouts, simulate each, and write those that succeed as a LeRobot dataset.

    The dataset is marked as generated. After an interruption, the same command goes on where it was.
    """
    episodes = settings["episodes"]
    if layouts is None:
        layouts = _LAYOUTS if episodes is None else min(_LAYOUTS_AN_EPISODE * episodes, _MOST_LAYOUTS)
    if episodes is not None and episodes > layouts:
        raise click.UsageError(f"{episodes} --episodes cannot come from {layouts} --layouts.")
    if workers is not None and scheduler is not None:
        raise click.UsageError("Give --workers or --scheduler; a cluster has its own workers.")
    ranges = {name: (shift, turn) for name, shift, turn in vary}
    if len(ranges) < len(vary):
        raise click.UsageError("--vary names an object twice.")
    with lasting_imports():
        from cml_robot.cli.generate_job import generate_dataset

    generate_dataset(
        source, scene_file, out, {**settings, "layouts": layouts, "vary": ranges}, workers, scheduler
    )
