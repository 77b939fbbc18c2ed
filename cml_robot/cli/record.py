"""`cml-robot record`."""

from __future__ import annotations

import contextlib
import itertools
import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click

from cml_robot.cli.outputs import writing
from cml_robot.errors import CmlError
from cml_robot.ros.bringup.graph import NodeSpec
from cml_robot.ros.bringup.launcher import require_ros
from cml_robot.ros.runtime import names
from cml_robot.ros.runtime.lifetime import LAUNCHER_VARIABLE
from cml_robot.util.durable import write_atomically

if TYPE_CHECKING:
    from cml_robot.ros.client.client import Client

_IDLE = "Enter: record a take   u: remove the last take   n: finish this task   q: quit"
_RECORDING = "Enter: stop and store   d: discard"
_DISCOVERY = 4.0  # s
_LOOK = 0.2  # s between looks at a fitter that is starting


@click.command()
@click.argument("skill")
@click.option(
    "--robot",
    "robot_name",
    help="A shipped profile, a profile file or a URDF, if no fitter is running.  [default: the skill's, or panda]",
)
@click.option("--namespace", default="", help="Of the running nodes.")
@click.option(
    "--csv",
    "folder",
    metavar="DIR",
    type=click.Path(file_okay=False, path_type=Path),
    help="Also write each take to this folder, as 1.csv, 2.csv and so on. Removing a take leaves its file.",
)
def record(skill: str, robot_name: str | None, namespace: str, folder: Path | None) -> None:
    """Record takes of SKILL from /joint_states, while you move the arm.

    They join the skill's open task. This uses the running nodes, or else starts a fitter of its own.
    """
    from cml_robot.robot.robot import Robot
    from cml_robot.ros.client.client import Client
    from cml_robot.store.store import Store

    require_ros()
    stored = Store().robot(skill)  # refuses a bad name
    robot_name = robot_name or stored or "panda"
    Robot.load(robot_name)
    if folder is not None:
        with writing(folder):
            folder.mkdir(parents=True, exist_ok=True)
    with Client(namespace, timeout=_DISCOVERY) as client, _a_fitter(client, skill, robot_name):
        worked = True
        while (key := _ask(_IDLE, "", "u", "n", "q")) not in ("q", None):
            if key:
                _refusal_of(partial(client.undo if key == "u" else client.finish_task, skill))
            else:
                worked = not _refusal_of(partial(client.start_recording, skill)) and _take(client, folder)
    raise SystemExit(0 if worked else 1)


@contextlib.contextmanager
def _a_fitter(client: Client, skill: str, robot: str) -> Iterator[None]:
    """Run one, unless one answers. It never commands the arm."""
    if client.finds("fitter", _DISCOVERY):
        yield
        return
    spec = NodeSpec("fitter", {"robot": robot, "skill": skill}, "error", {"__ns": client.namespace or "/"})
    environment = {"OMP_NUM_THREADS": "1", **os.environ, LAUNCHER_VARIABLE: str(os.getpid())}
    with subprocess.Popen(
        spec.command, env=environment, stdin=subprocess.DEVNULL, start_new_session=True
    ) as fitter:
        try:
            while not client.finds("fitter", _LOOK):
                if fitter.poll() is not None:
                    raise CmlError("The fitter did not start.")
            yield
        finally:
            fitter.terminate()


def _take(client: Client, folder: Path | None) -> bool:
    """See a running recording to its end, and return whether that was the end asked for."""
    try:
        while (key := _ask(_RECORDING, "", "d")) == "":
            refusal = _refusal_of(partial(_store, client, folder))
            if names.RECORD_DISCARD not in refusal:  # else it is held for another try
                return not refusal
    except KeyboardInterrupt:
        _refusal_of(client.discard_recording)
        raise
    return not _refusal_of(client.discard_recording) and key == "d"


def _store(client: Client, folder: Path | None) -> str:
    from cml_robot.export.table import take_as_csv

    stored = client.stop_recording()
    if folder is None:
        return stored.message
    paths = (folder / f"{number}.csv" for number in itertools.count(1))
    path = next(path for path in paths if not path.exists())
    try:
        write_atomically(path, take_as_csv(stored.demonstration))
    except OSError as error:
        return f"{stored.message}\nWarning: {path} cannot be written: {error.strerror}"
    return f"{stored.message}\nWrote {click.format_filename(path)}"


def _ask(choices: str, *keys: str) -> str | None:
    """One of the keys, or None at the end of the input."""
    while True:
        click.echo(choices)
        if not (line := sys.stdin.readline()):
            return None
        if (key := line.strip().lower()) in keys:
            return key


def _refusal_of(call: Callable[[], str]) -> str:
    """Make a call and print its answer. Returns why it was refused, or nothing."""
    try:
        answer = call()
    except CmlError as error:
        click.echo(f"Refused: {error}", err=True)
        return str(error)
    click.echo(answer[:1].upper() + answer[1:])
    return ""
