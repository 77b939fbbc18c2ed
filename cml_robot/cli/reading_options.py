"""The flags that say how to read recordings."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import click


def _numbers(context: click.Context, parameter: click.Parameter, text: str | None) -> list[float] | None:
    try:
        return None if text is None else [float(word) for word in text.replace(",", " ").split()]
    except ValueError:
        raise click.BadParameter("must be 3 or 7 numbers, separated by commas") from None


def reading_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add flags for the options of ``read_demonstrations``, passed on under the same names."""
    flags: list[Any] = [
        click.option("--topic", help="The topic of the motion, where a recording has several."),
        click.option("--episodes", metavar="0,3,5-9", help="Which of a dataset's to read.  [default: all]"),
        click.option("--feature", metavar="NAME,...", help="The arrays of a dataset that hold the motion."),
        click.option("--arm", metavar="left|right|NAME", help="Which to read, where a recording has two."),
        click.option("--sheet", metavar="NAME", help="The one to read of a workbook."),
        click.option(
            "--calibration", metavar="FILE.json", help="LeRobot's, for an SO-101's normalised values."
        ),
        click.option("--frame", metavar="NAME", help="The frame of TF that stands for the tool."),
        click.option(
            "--object-poses", metavar="NAME=TOPIC,...|none", help="Objects' topics or frames in a bag."
        ),
        click.option("--columns", metavar="A,B,...", help="The joints' columns in order, or names for all."),
        click.option("--rate", type=float, metavar="HZ", help="Samples a second, for files without times."),
        click.option(
            "--units", metavar="U,...", help="m, cm or mm; rad, deg or normalised; s, ms, us or ns."
        ),
        click.option("--quaternion", metavar="xyzw|wxyz", help="The order in files without column names."),
        click.option(
            "--offset", metavar="X,Y,Z", callback=_numbers, help="The poses' frame in the base's, m."
        ),
        click.option("--gripper", metavar="NAME:opens|NAME:closes|none", help="What a growing value does."),
        click.option(
            "--orientation-tolerance", type=float, metavar="RAD", help="For poses that the arm cannot take."
        ),
    ]
    for flag in reversed(flags):
        command = flag(command)
    return command
