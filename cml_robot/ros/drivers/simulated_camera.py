"""The simulator's depth camera, as a driver that publishes clouds."""

from __future__ import annotations

import math
import time
from collections import deque
from typing import Any

import numpy as np
from rcl_interfaces.msg import SetParametersResult
from sensor_msgs.msg import PointCloud2

from cml_robot.errors import InputError
from cml_robot.robot.robot import Robot
from cml_robot.ros.conversions.clouds import points_to_message
from cml_robot.ros.runtime import names
from cml_robot.ros.runtime.node import CmlNode
from cml_robot.simulation.depth_camera import DepthCamera
from cml_robot.simulation.simulator import Simulator
from cml_robot.util.fields import load_yaml


class SimulatedCamera:
    """It is off while the setting ``camera`` is empty."""

    def __init__(self, node: CmlNode, robot: Robot) -> None:
        self._robot = robot
        self._random = np.random.default_rng(0)
        self._publisher = node.create_publisher(PointCloud2, names.POINT_CLOUD, 2)
        self._due = -math.inf
        self._delayed: deque[tuple[float, PointCloud2]] = deque()
        meaning = "A depth camera, as YAML: {position: [...], look_at: [...]}; empty for none"
        self._camera = self._read(node.setting("camera", "", meaning, changeable=True))
        node.add_on_set_parameters_callback(self._change)

    def tick(self, simulator: Simulator, stamp: Any) -> None:
        """Take a picture if one is due, of the world as it is at ``stamp``, and send those whose latency is over."""
        now = time.monotonic()
        camera = self._camera
        if camera is not None and now >= self._due:
            self._due = max(self._due + 1 / camera.rate, now)
            message = points_to_message(simulator.look(camera, self._random), camera.parent)
            message.header.stamp = stamp
            self._delayed.append((now + camera.latency, message))
        while self._delayed and self._delayed[0][0] <= now:
            _, message = self._delayed.popleft()
            self._publisher.publish(message)

    def _read(self, text: str) -> DepthCamera | None:
        return DepthCamera.read(load_yaml(text, "camera"), self._robot, "camera") if text else None

    def _change(self, parameters: list[Any]) -> SetParametersResult:
        for parameter in parameters:
            if parameter.name == "camera":
                try:
                    self._camera = self._read(str(parameter.value))
                except InputError as error:
                    return SetParametersResult(successful=False, reason=str(error))
        return SetParametersResult(successful=True)
