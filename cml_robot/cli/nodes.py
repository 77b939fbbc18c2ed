"""The commands that start ROS nodes."""

from __future__ import annotations

import click

from cml_robot.cli.setting_options import SettingsCommand, flag, settings_options
from cml_robot.ros.bringup.graph import (
    DEMO_FOLDER,
    DEMO_ROUNDS,
    DEMO_SCENARIO,
    DEMO_SEED,
    DEMO_SKILLS,
    SIMULATED_ROBOT,
    demo_graph,
    driver_only,
    real_graph,
    simulated_graph,
)
from cml_robot.ros.bringup.launcher import launch, require_ros
from cml_robot.ros.bringup.settings import read_settings

_headless = click.option("--headless", is_flag=True, help="Open no window, even if there is a display.")


@click.command(short_help="Watch a simulated Panda learn to write, or to pick.")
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
@click.option(
    "--seed",
    type=click.IntRange(min=0),
    default=DEMO_SEED,
    show_default=True,
    help="Of the tasks and the obstacles.",
)
def demo(headless: bool, out: str, rounds: int, scenario: str, seed: int) -> None:
    """Watch a simulated Panda learn to write the letter A around obstacles.

    With --scenario pick, it is shown once how to put a block on a tray, and then does that wherever they are.
    """
    with demo_graph(headless, out, rounds, scenario, seed) as graph:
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


@click.command(cls=SettingsCommand, short_help="Run the ROS nodes, with the simulator or a real arm.")
@_headless
@click.option("--real", is_flag=True, help="Drive a real controller instead of the simulator.")
@settings_options(simulator=True)
def up(headless: bool, real: bool, settings: str | None, **given: str | None) -> None:
    """Run the nodes until interrupted.

    By default with a simulated Panda, on this machine only. With --real there is no simulator, the nodes
    use your ROS network, and motion is off until /cml/enable is called.
    """
    from cml_robot.robot.robot import Robot
    from cml_robot.ros.runtime.robot_description import overlay_of

    chosen = read_settings(settings, given)
    if real:
        graph = real_graph(chosen)
        if overlay_of(chosen.robot) is None:
            Robot.load(chosen.robot)  # one error, rather than one from each node
        raise SystemExit(launch(graph))
    if name := driver_only(chosen):
        what = flag(name) if given[name] is not None else f"'{name}' in {settings}"
        if name == "robot":
            what += ", a profile without a URDF,"
        raise click.UsageError(f"{what} needs --real.")
    Robot.load(chosen.robot or SIMULATED_ROBOT)
    click.echo("Starting the nodes and the simulator; Ctrl-C ends them.", err=True)
    raise SystemExit(launch(simulated_graph(chosen, headless)))
