"""A simulated Panda writes the letter A around obstacles, or picks a block. `cml-robot demo` starts the same graph."""

import atexit
from contextlib import ExitStack

from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument, OpaqueFunction

from cml_robot.ros.bringup.graph import DEMO_FOLDER, DEMO_ROUNDS, DEMO_SCENARIO, DEMO_SKILLS, demo_graph
from cml_robot.ros.bringup.launch_actions import graph_actions, python_argument


def start(context):
    given = context.launch_configurations
    resources = ExitStack()
    atexit.register(resources.close)  # the domain and the store must outlast the nodes
    headless = given["headless"].lower() == "true"
    graph = demo_graph(headless, given["out"], int(given["rounds"]), given["scenario"])
    return graph_actions(resources.enter_context(graph), given["python"])


def generate_launch_description():
    return LaunchDescription(
        [
            DeclareLaunchArgument(
                "headless",
                default_value="false",
                choices=["true", "false", "True", "False"],
                description="Open no window, even if there is a display",
            ),
            DeclareLaunchArgument("out", default_value=DEMO_FOLDER, description="Folder for the report"),
            DeclareLaunchArgument(
                "rounds", default_value=str(DEMO_ROUNDS), description="Letters to write, or blocks to pick"
            ),
            DeclareLaunchArgument(
                "scenario",
                default_value=DEMO_SCENARIO,
                choices=list(DEMO_SKILLS),
                description="What the arm does",
            ),
            python_argument(),
            OpaqueFunction(function=start),
        ]
    )
