"""A graph as actions for ``ros2 launch``."""

from __future__ import annotations

import os
import shlex
from pathlib import Path
from typing import Any

from launch.actions import DeclareLaunchArgument, Shutdown
from launch_ros.actions import Node

from cml_robot.ros.bringup.graph import Graph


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
