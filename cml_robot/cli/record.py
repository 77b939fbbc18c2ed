"""`cml-robot record`."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING

import click

from cml_robot.ros.bringup.launcher import require_ros
from cml_robot.ros.runtime import names

if TYPE_CHECKING:
    from cml_robot.ros.client.fitter import FitterClient

_IDLE = "Enter: record a take   u: remove the last take   n: finish this task   q: quit"
_RECORDING = "Enter: stop and store   d: discard"


@click.command()
@click.argument("skill")
@click.option(
    "--robot",
    "robot_name",
    help="A shipped profile, a profile file or a URDF, if no fitter is running.  [default: the skill's, or panda]",
)
def record(skill: str, robot_name: str | None) -> None:
    """Record takes of SKILL from /joint_states, while you move the arm.

    They join the skill's open task. This uses the running nodes, or else starts a fitter of its own.
    """
    from cml_robot.robot.robot import Robot
    from cml_robot.store.store import Store

    require_ros()
    from cml_robot.ros.client.fitter import fitter_client

    stored = Store().robot(skill)  # refuses a bad name
    robot_name = robot_name or stored or "panda"
    Robot.load(robot_name)
    with fitter_client(skill, robot_name) as fitter:
        worked = True
        while (key := _ask(_IDLE, "", "u", "n", "q")) not in ("q", None):
            if key:
                _call(fitter, names.RECORD_UNDO if key == "u" else names.NEW_TASK)
            else:
                started, _ = _call(fitter, names.RECORD_START)
                worked = started and _take(fitter)
    raise SystemExit(0 if worked else 1)


def _take(fitter: FitterClient) -> bool:
    """See a running recording to its end, and return whether that was the end asked for."""
    try:
        while (key := _ask(_RECORDING, "", "d")) == "":
            stored, answer = _call(fitter, names.RECORD_STOP)
            if stored or names.RECORD_DISCARD not in answer:  # else it is held for another try
                return stored
    except KeyboardInterrupt:
        _call(fitter, names.RECORD_DISCARD)
        raise
    discarded, _ = _call(fitter, names.RECORD_DISCARD)
    return discarded and key == "d"


def _ask(choices: str, *keys: str) -> str | None:
    """One of the keys, or None at the end of the input."""
    while True:
        click.echo(choices)
        if not (line := sys.stdin.readline()):
            return None
        if (key := line.strip().lower()) in keys:
            return key


def _call(fitter: FitterClient, service: str) -> tuple[bool, str]:
    success, answer = fitter.trigger(service)
    click.echo(answer[:1].upper() + answer[1:] if success else f"Refused: {answer}", err=not success)
    return success, answer
