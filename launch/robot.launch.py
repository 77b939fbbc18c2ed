"""The nodes for a real arm whose driver is running. `cml-robot up --real` starts the same graph."""

from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument, OpaqueFunction

from cml_robot.ros.bringup.graph import real_graph
from cml_robot.ros.bringup.launch_actions import graph_actions, python_argument
from cml_robot.ros.bringup.settings import FILE_HELP, MEANINGS, read_settings


def start(context):
    given = context.launch_configurations
    settings = read_settings(given["settings"], {name: given[name] or None for name in MEANINGS})
    return graph_actions(real_graph(settings), given["python"])


def generate_launch_description():
    return LaunchDescription(
        [
            *(
                DeclareLaunchArgument(name, default_value="", description=meaning)
                for name, meaning in {"settings": FILE_HELP, **MEANINGS}.items()
            ),
            python_argument(),
            OpaqueFunction(function=start),
        ]
    )
