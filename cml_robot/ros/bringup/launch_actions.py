"""A graph as actions for ``ros2 launch``."""

from __future__ import annotations

import os
import shlex
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from launch import LaunchDescription  # type: ignore[attr-defined,unused-ignore]
from launch.actions import DeclareLaunchArgument, GroupAction, OpaqueFunction, Shutdown
from launch_ros.actions import Node

from cml_robot.ros.bringup.graph import Graph
from cml_robot.ros.bringup.launch_arguments import is_launched_directly, refuse_unknown


def describe(file: str, arguments: list[Any], start: Callable[[Any], list[Any]]) -> Any:
    """The description of a launch file that takes these arguments and no others.

    Args:
        start: Makes the actions from the launch context.
    """

    def check(context: Any) -> None:
        if was_typed(file):
            refuse_unknown(context.argv, [argument.name for argument in arguments])

    # Without a scope, our defaults would displace those of a file that includes this one.
    scoped = GroupAction([*arguments, OpaqueFunction(function=start)])
    return LaunchDescription([OpaqueFunction(function=check), scoped])


def was_typed(file: str) -> bool:
    """Whether the user named this launch file, so that every argument is meant for it."""
    return is_launched_directly(file, sys.argv)


def python_argument() -> Any:
    """colcon ties the executables to the Python that built them, which is often not the one with torch."""
    environment = os.environ.get("VIRTUAL_ENV")
    return DeclareLaunchArgument(
        "python",
        default_value=str(Path(environment, "bin", "python")) if environment else "",
        description="Python that runs the nodes; by default the active virtual environment's, else colcon's",
    )


def graph_actions(graph: Graph, python: str = "") -> list[Any]:
    return [
        Node(
            package="cml_robot",
            executable=f"cml_{node.name}",
            exec_name=f"cml_{node.name}",
            arguments=["--ros-args", *node.ros_arguments],
            prefix=shlex.quote(python) if python else None,
            env=dict(graph.environment),
            output="screen",
            on_exit=_shut_down,
        )
        for node in graph.nodes
    ]


def _shut_down(event: Any, context: Any) -> Any:
    return None if context.is_shutdown else Shutdown(reason=f"{event.process_name} has ended")
