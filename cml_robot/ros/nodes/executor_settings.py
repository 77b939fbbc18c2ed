"""The executor's parameters for a run."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from rcl_interfaces.msg import ParameterDescriptor, SetParametersResult
from rclpy.parameter import Parameter

from cml_robot.errors import InputError
from cml_robot.execution.planned_objects import OBJECT_TOLERANCE
from cml_robot.execution.progress import ARRIVAL_TOLERANCE
from cml_robot.execution.run import MAX_DEVIATION, checked_speed
from cml_robot.ros.drivers.commanding import checked_interface
from cml_robot.ros.nodes.scene_keeper import OBJECT_TIMEOUT, SCENE_TIMEOUT
from cml_robot.ros.runtime import names
from cml_robot.ros.runtime.node import CmlNode
from cml_robot.util.arrays import positive

REPLAN_WAIT = 10.0  # s
_CHECKS: dict[str, Callable[[Any], object]] = {
    "speed": checked_speed,
    "interface": checked_interface,
    "scene_timeout": partial(positive, what="scene_timeout"),
    "object_timeout": partial(positive, what="object_timeout"),
    "replan_wait": partial(positive, what="replan_wait", allow_zero=True),
}


class RunTolerances(NamedTuple):
    """The parameters ``max_deviation``, ``object_tolerance`` and ``arrival_tolerance``."""

    deviation: float
    objects: float
    arrival: float


def declare_motion_settings(node: CmlNode, simulated: bool) -> RunTolerances:
    """Returns those that cannot change. The others are read at each run."""
    meaning = "Share of the planned pace, 0.01 to 1, from the next run on"
    descriptor = ParameterDescriptor(description=meaning, dynamic_typing=True)  # so that 1 means 1.0
    node.declare_parameter("speed", 1.0 if simulated else 0.1, descriptor)
    node.setting("interface", "auto", "auto, action or topic, from the next run on", changeable=True)
    meaning = "Seconds that the arm goes on in a scene that is not yet proved, from the next run on"
    node.setting("scene_timeout", SCENE_TIMEOUT, meaning, changeable=True)
    meaning = f"As scene_timeout, for a message on /{names.OBJECTS}"
    node.setting("object_timeout", OBJECT_TIMEOUT, meaning, changeable=True)
    meaning = "Go round what gets in the way instead of stopping, from the next run on"
    node.setting("replan", False, meaning, changeable=True)
    meaning = "With replan: seconds for which a stopped arm waits for a way"
    node.setting("replan_wait", REPLAN_WAIT, meaning, changeable=True)
    for name, check in _CHECKS.items():
        check(node.get_parameter(name).value)

    deviation = node.setting("max_deviation", MAX_DEVIATION, "Distance off the path that stops a joint")
    meaning = "Metres from its planned place within which an object counts as unmoved"
    objects = node.setting("object_tolerance", OBJECT_TOLERANCE, meaning)
    meaning = "Distance from its goal within which a resting joint has arrived"
    arrival = node.setting("arrival_tolerance", ARRIVAL_TOLERANCE, meaning)
    return RunTolerances(
        positive(deviation, "max_deviation"),
        positive(objects, "object_tolerance", allow_zero=True),
        positive(arrival, "arrival_tolerance"),
    )


def check_settings(parameters: list[Parameter]) -> SetParametersResult:
    """Judge new values."""
    try:
        for parameter in parameters:
            if parameter.name in _CHECKS:
                _CHECKS[parameter.name](parameter.value)
    except InputError as error:
        return SetParametersResult(successful=False, reason=str(error))
    return SetParametersResult(successful=True)
