"""The work of `cml-robot check-robot`."""

from __future__ import annotations

import itertools
import os
import shlex
from collections.abc import Sequence
from pathlib import Path

import click

from cml_robot.cli.outputs import writing
from cml_robot.cli.progress import working
from cml_robot.errors import InputError
from cml_robot.report.robot_picture import draw_robot
from cml_robot.report.robot_summary import robot_summary
from cml_robot.report.robot_surfaces import link_surfaces
from cml_robot.robot.profile import bare_profile, load_profile, shipped_profiles, xacro_argument
from cml_robot.robot.robot import Robot
from cml_robot.robot.starter_profile import starter_profile
from cml_robot.util.durable import write_atomically


def check(source: str, words: Sequence[str], out: Path) -> None:
    """Describe and draw the robot. If ``source`` is not a profile, write one, even if the robot needs it to load."""
    file = Path(source).expanduser()
    arguments = _xacro_arguments(words)
    is_profile = source.lower() in shipped_profiles() or file.suffix.lower() in (".yaml", ".yml")
    if is_profile and arguments:
        raise InputError(f"{source} is a profile, so its arguments go under 'xacro_args' in it")
    stem = file.stem.removesuffix(".urdf")

    robot = None
    try:
        with working("Loading"):
            is_bare = file.is_file() and not is_profile
            profile = (
                bare_profile(file, arguments, {}, named_by_user=True) if is_bare else load_profile(source)
            )
            robot = Robot(profile)
    except InputError as error:
        needs_profile = "in a robot profile" in str(error) and "xacro_args" not in str(error)
        if is_bare and needs_profile:
            _write_profile(starter_profile(_seen_from(out, file), arguments, None), out, stem)
        raise

    with working("Drawing"):
        surfaces = link_surfaces(robot)
        picture = out / f"{stem}-body.png"
        with writing(picture):
            write_atomically(picture, draw_robot(robot, surfaces))
    click.echo("\n".join(robot_summary(robot, surfaces)))
    click.echo(f"\nDrew {picture}")
    if is_bare:
        _write_profile(starter_profile(_seen_from(out, file), arguments, robot), out, stem)
    if robot.missing_geometry:
        raise InputError(
            f"nothing can be certified, as {', '.join(robot.missing_geometry)} has no collision geometry; "
            f"{robot.geometry_advice}"
        )


def _xacro_arguments(words: Sequence[str]) -> dict[str, str]:
    arguments = {}
    for word in words:
        name, separator, value = word.partition(":=")
        if not name or not separator:
            raise InputError(f"'{word}' is no xacro argument; write NAME:=VALUE, such as ur_type:=ur5e")
        arguments[name] = xacro_argument(value, Path.cwd())
    return arguments


def _seen_from(folder: Path, file: Path) -> str:
    """The file's path for a profile in ``folder``: relative if the two lie together, as in one project."""
    absolute = file.parent.resolve() / file.name
    relative = Path(os.path.relpath(absolute, folder.resolve()))
    return str(relative if relative.parts.count("..") <= 1 else absolute)


def _write_profile(text: str, out: Path, stem: str) -> None:
    """Under the first name that is free, or that has this text already."""
    names = itertools.chain([f"{stem}.yaml"], (f"{stem}-{number}.yaml" for number in itertools.count(2)))
    data = text.encode()
    with writing(out):
        paths = (out / name for name in names)
        path = next(
            path for path in paths if not path.exists() or (path.is_file() and path.read_bytes() == data)
        )
        write_atomically(path, data)
    click.echo(
        f"Wrote {path}, a profile to start from. Try it with: cml-robot check-robot {shlex.quote(str(path))}"
    )
