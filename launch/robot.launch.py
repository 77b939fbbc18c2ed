"""The nodes for a real arm whose driver is running. `cml-robot up --real` starts the same graph.

With cml_simulator:=true, it is the graph of `cml-robot up`.
"""

from launch.actions import DeclareLaunchArgument

from cml_robot.ros.bringup.graph import real_graph, simulated_graph
from cml_robot.ros.bringup.launch_actions import describe, graph_actions, python_argument, was_typed
from cml_robot.ros.bringup.setting_kinds import Switch
from cml_robot.ros.bringup.setting_table import SETTINGS
from cml_robot.ros.bringup.settings import FILE_HELP, read_settings

EMPTY = ("''", '""')  # ros2 launch takes no empty value, and here one means that none was given


def overrides(given, simulated):
    # A file that includes this one may have a `gui` or a `camera` of its own.
    skips_simulator = not simulated and not was_typed(__file__)
    return {
        name: "" if given[name] in EMPTY else given[name]
        for name, setting in SETTINGS.items()
        if given[name] and not (skips_simulator and setting.needs_simulator)
    }


def start(context):
    given = context.launch_configurations
    simulated = Switch().read("cml_simulator", given["cml_simulator"])
    settings = read_settings(given["settings"], overrides(given, simulated))
    graph = simulated_graph(settings) if simulated else real_graph(settings)
    return graph_actions(graph, given["python"])


def generate_launch_description():
    arguments = [
        DeclareLaunchArgument("settings", default_value="", description=FILE_HELP),
        DeclareLaunchArgument(
            "cml_simulator", default_value="false", description="Start the simulator in place of a driver."
        ),
        *(
            DeclareLaunchArgument(name, default_value="", description=setting.meaning)
            for name, setting in SETTINGS.items()
        ),
        python_argument(),
    ]
    return describe(__file__, arguments, start)
