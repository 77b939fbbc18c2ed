"""The commands that start ROS nodes."""

from __future__ import annotations

from typing import Any

import click

from cml_robot.ros.bringup.graph import (
    DEMO_FOLDER,
    DEMO_ROUNDS,
    DEMO_SCENARIO,
    DEMO_SKILLS,
    demo_graph,
    real_graph,
    simulated_graph,
)
from cml_robot.ros.bringup.launcher import launch, require_ros
from cml_robot.ros.bringup.settings import FILE_HELP, MEANINGS, SWITCHES, read_settings

_headless = click.option("--headless", is_flag=True, help="Open no window, even if there is a display.")


def settings_options(command: Any) -> Any:
    """Add ``--settings`` and an option for each setting. One that is not given is None."""
    for name, meaning in reversed({"settings": FILE_HELP, **MEANINGS}.items()):
        bare: dict[str, Any] = {"is_flag": False, "flag_value": "true"} if name in SWITCHES else {}
        command = click.option(f"--{name.replace('_', '-')}", help=meaning, **bare)(command)
    return command


@click.command(short_help="Watch a simulated Panda learn to write around obstacles.")
@_headless
@click.option(
    "--out",
    type=click.Path(file_okay=False),
    default=DEMO_FOLDER,
    show_default=True,
    help="Folder for the report.",
)
@click.option(
    "--rounds",
    type=click.IntRange(min=1),
    default=DEMO_ROUNDS,
    show_default=True,
    help="Letters to write, or blocks to pick.",
)
@click.option(
    "--scenario",
    type=click.Choice(list(DEMO_SKILLS)),
    default=DEMO_SCENARIO,
    show_default=True,
    help="What the arm does.",
)
def demo(headless: bool, out: str, rounds: int, scenario: str) -> None:
    """Watch a simulated Panda learn to write the letter A around obstacles.

    With --scenario pick, it is shown once how to put a block on a tray, and then does that wherever they are.
    """
    with demo_graph(headless, out, rounds, scenario) as graph:
        require_ros()
        _compile_kernels()
        raise SystemExit(launch(graph))


def _compile_kernels() -> None:
    """Fill the cache here, where a terminal can show the progress."""
    from cml_robot import planning
    from cml_robot.cli.progress import announcing_compilation, working
    from cml_robot.robot.robot import Robot

    with announcing_compilation(), working("Preparing the kernels"):
        planning.warm_up(Robot.load("panda"))


@click.command(short_help="Run the ROS nodes, with the simulator or a real arm.")
@_headless
@click.option("--real", is_flag=True, help="Drive a real controller. Only --robot and --replan work without.")
@settings_options
def up(headless: bool, real: bool, settings: str | None, **given: str | None) -> None:
    """Run the nodes until interrupted.

    By default with a simulated Panda, on this machine only. With --real there is no simulator, the nodes
    use your ROS network, and motion is off until /cml/enable is called.
    """
    from cml_robot.robot.robot import Robot
    from cml_robot.ros.runtime.robot_description import overlay_of

    if real:
        chosen = read_settings(settings, given)
        if overlay_of(chosen.robot) is None:
            Robot.load(chosen.robot)  # one error, rather than one from each node
        raise SystemExit(launch(real_graph(chosen)))
    robot = given.pop("robot") or "panda"
    replan = read_settings(None, {"replan": given.pop("replan")}).replan
    for name, value in {"settings": settings, **given}.items():
        if value is not None:
            raise click.UsageError(f"--{name.replace('_', '-')} needs --real.")
    Robot.load(robot)
    click.echo("Starting the nodes and the simulator; Ctrl-C ends them.", err=True)
    raise SystemExit(launch(simulated_graph(robot, headless, replan)))
