"""`cml-robot record`."""

from __future__ import annotations

import contextlib
import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING

import click

from cml_robot.errors import CmlError
from cml_robot.ros.bringup.graph import NodeSpec
from cml_robot.ros.bringup.launcher import require_ros
from cml_robot.ros.runtime import names
from cml_robot.ros.runtime.lifetime import LAUNCHER_VARIABLE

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
def record(skill: str, robot_name: str | None, namespace: str) -> None:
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
    with Client(namespace, timeout=_DISCOVERY) as client, _a_fitter(client, skill, robot_name):
        worked = True
        while (key := _ask(_IDLE, "", "u", "n", "q")) not in ("q", None):
            if key:
                _refusal_of(partial(client.undo if key == "u" else client.finish_task, skill))
            else:
                worked = not _refusal_of(partial(client.start_recording, skill)) and _take(client)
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


def _take(client: Client) -> bool:
    """See a running recording to its end, and return whether that was the end asked for."""
    try:
        while (key := _ask(_RECORDING, "", "d")) == "":
            refusal = _refusal_of(lambda: client.stop_recording().message)
            if names.RECORD_DISCARD not in refusal:  # else it is held for another try
                return not refusal
    except KeyboardInterrupt:
        _refusal_of(client.discard_recording)
        raise
    return not _refusal_of(client.discard_recording) and key == "d"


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
