"""The executor's subscription to the cameras' clouds, which it passes on unread."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import fields
from typing import Any

import numpy as np
from rclpy.qos import QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import PointCloud2

from cml_robot.errors import InputError
from cml_robot.execution.reporters import Reporters
from cml_robot.geometry.point_cloud import PointCloud
from cml_robot.ros.conversions.cloud_input import CloudRules
from cml_robot.ros.conversions.clouds import frame_of
from cml_robot.ros.runtime import names
from cml_robot.ros.runtime.arrivals import arrival, is_best_effort
from cml_robot.ros.runtime.node import CmlNode
from cml_robot.util.arrays import positive

CAMERA_TIMEOUT = 2.0  # s
_MOST_CAMERAS = 16
_QUEUE = 4
_DISCOVERY_PERIOD = 0.25  # s
_MEANINGS = {
    "resolution": "Metres; a cloud is thinned to a box in each cell of this size",
    "margin": "Metres from the arm and from objects within which points are taken to be theirs",
    "min_neighbours": "A cell is a stray if it holds fewer points together with its neighbours",
    "min_range": "Metres from a camera within which points are dropped",
}


class Cameras:
    """Each frame on the topic is a camera. Once it has spoken or is named by the setting, it must keep speaking.

    Args:
        receive: Takes a camera's frame, its serialised cloud, and when that arrived by ``time.monotonic()``.

    Attributes:
        frames: Of the cameras that count.
    """

    def __init__(
        self, node: CmlNode, reporters: Reporters, receive: Callable[[str, bytes, float], None]
    ) -> None:
        self._node = node
        self._reporters = reporters
        self._pass_on = receive
        self.rules = _read_rules(node)
        timeout = node.setting(
            "camera_timeout", CAMERA_TIMEOUT, "Seconds after which a silent camera is a fault"
        )
        self._timeout = positive(timeout, "camera_timeout")
        meaning = "Frames of the cameras that must speak, with commas. Setting it forgets all others"
        self.frames: set[str] = set()
        self.name_all(node.setting("cameras", "", meaning, changeable=True))
        self._subscription: Any = None
        self._is_reliable = False
        self._match_publishers()
        node.every(_DISCOVERY_PERIOD, self._match_publishers)

    def name_all(self, listed: str) -> None:
        """From now on, expect just these frames."""
        for frame in self.frames:
            self._reporters.expect(_name(frame), math.inf, "")
        self.frames = set()
        for frame in listed.replace(",", " ").split():
            self._expect(frame.lstrip("/"))

    def _expect(self, frame: str) -> None:
        self.frames.add(frame)
        self._reporters.expect(_name(frame), self._timeout, "camera_timeout")

    def _match_publishers(self) -> None:
        """A best-effort reader loses a whole cloud with any fragment, and a reliable one hears only its own kind."""
        node = self._node
        publishers = node.get_publishers_info_by_topic(node.resolve_topic_name(names.POINT_CLOUD))
        is_reliable = not any(map(is_best_effort, publishers))
        if self._subscription is not None:
            if is_reliable == self._is_reliable or not publishers:
                return
            node.destroy_subscription(self._subscription)
        self._is_reliable = is_reliable and bool(publishers)
        policy = ReliabilityPolicy.RELIABLE if self._is_reliable else ReliabilityPolicy.BEST_EFFORT
        qos = QoSProfile(depth=_QUEUE, reliability=policy)
        self._subscription = node.subscribe_raw(PointCloud2, names.POINT_CLOUD, self._receive, qos)

    def _receive(self, data: bytes, info: Mapping[str, Any]) -> None:
        frame = frame_of(data)
        if frame not in self.frames and len(self.frames) >= _MOST_CAMERAS:
            fault = f"more than {_MOST_CAMERAS} frames have sent clouds; set 'cameras' to start afresh"
            self._reporters.expect(_name(next(iter(self.frames))), -1.0, fault)
            raise InputError(fault)
        if frame not in self.frames:
            self._expect(frame)
        arrived = arrival(info)
        self._reporters.hear(_name(frame), arrived)
        self._pass_on(frame, data, arrived)


def _name(frame: str) -> str:
    return f"the camera '{frame}' on /{names.POINT_CLOUD}"


def _read_rules(node: CmlNode) -> CloudRules:
    given = {
        rule.name: node.setting(f"cloud_{rule.name}", getattr(CloudRules, rule.name), _MEANINGS[rule.name])
        for rule in fields(CloudRules)
    }
    positive(given.pop("min_range"), "cloud_min_range", allow_zero=True)
    try:
        PointCloud(points=np.zeros((1, 3)), **given)
    except InputError as error:
        raise InputError(f"cloud_{error}") from None
    return CloudRules(**given, min_range=node.get_parameter("cloud_min_range").value)
