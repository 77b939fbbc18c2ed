"""The command that shows what was understood of a robot."""

from __future__ import annotations

from pathlib import Path

import click


@click.command("check-robot", short_help="Describe and draw a robot, and write a profile to start from.")
@click.argument("file")
@click.argument("arguments", metavar="[NAME:=VALUE]...", nargs=-1)
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    default=".",
    metavar="DIR",
    help="Where to put the picture and the profile.  [default: here]",
)
def check_robot(file: str, arguments: tuple[str, ...], out: Path) -> None:
    """Say what is understood of a URDF, a xacro file with its arguments, or a profile.

    It draws the collision body over the meshes. Unless FILE is a profile, it writes one; no profile is overwritten.
    The exit status is 2 if nothing could be certified for the robot as it is.
    """
    from cml_robot.cli.check_robot_job import check
    from cml_robot.cli.progress import announcing_compilation

    with announcing_compilation():
        check(file, arguments, out)
