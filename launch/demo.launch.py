"""A simulated Panda writes the letter A around obstacles, or picks a block. `cml-robot demo` starts the same graph."""

import atexit
from contextlib import ExitStack

from launch.actions import DeclareLaunchArgument

from cml_robot.ros.bringup.graph import (
    DEMO_FOLDER,
    DEMO_ROUNDS,
    DEMO_SCENARIO,
    DEMO_SEED,
    DEMO_SKILLS,
    demo_graph,
)
from cml_robot.ros.bringup.launch_actions import describe, graph_actions, python_argument
from cml_robot.ros.bringup.setting_kinds import Count


def start(context):
    given = context.launch_configurations
    resources = ExitStack()
    atexit.register(resources.close)  # the domain and the store must outlast the nodes
    headless = given["headless"].lower() == "true"
    rounds = Count(at_least=1).read("rounds", given["rounds"])
    seed = Count(at_least=0).read("seed", given["seed"])
    graph = demo_graph(headless, given["out"], rounds, given["scenario"], seed)
    return graph_actions(resources.enter_context(graph), given["python"])


def generate_launch_description():
    arguments = [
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
        DeclareLaunchArgument(
            "seed", default_value=str(DEMO_SEED), description="Of the tasks and the obstacles"
        ),
        python_argument(),
    ]
    return describe(__file__, arguments, start)
