"""Makes each node of a graph in turn, without running it, and prints the parameters that it declared."""

import importlib
import json
import sys

import rclpy
from rclpy.signals import SignalHandlerOptions


def node_class(name):
    """What the module's ``main`` would run."""
    module = importlib.import_module(f"cml_robot.ros.nodes.{name}")
    handed = []
    module.run_node = handed.append
    module.main()
    return handed[0]


def declared(name, arguments):
    make_node = node_class(name)
    rclpy.init(args=["--ros-args", *arguments], signal_handler_options=SignalHandlerOptions.NO)
    node = make_node()
    values = {key: parameter.value for key, parameter in node.get_parameters_by_prefix("").items()}
    node.destroy_node()
    rclpy.shutdown()
    return values


if __name__ == "__main__":
    found = [declared(name, arguments) for name, arguments in json.loads(sys.argv[1])]
    with open(sys.argv[2], "w") as out:
        json.dump(found, out)
