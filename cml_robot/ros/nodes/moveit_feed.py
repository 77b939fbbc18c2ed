"""The executor's subscription to MoveIt's planning scene, which it passes on unread."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping
from typing import Any

from rclpy.qos import HistoryPolicy, QoSProfile
from rclpy.serialization import serialize_message

from cml_robot.errors import InputError
from cml_robot.execution.scene_backlog import Loss
from cml_robot.ros.conversions.planning_scene import PlanningScene
from cml_robot.ros.runtime.arrivals import Gaps, arrival
from cml_robot.ros.runtime.node import CmlNode, NotReady

try:
    from moveit_msgs.srv import GetPlanningScene
except ImportError:  # MoveIt is optional
    GetPlanningScene = None  # type: ignore[assignment,misc,unused-ignore]

_SERVICE = "get_planning_scene"  # beside the topic
_PERIOD = 1.0  # s between requests for the full scene, while it is needed


class MoveItFeed:
    """The topic has mostly diffs, and keeps nothing for a late subscriber. So the full scene is asked for.

    Args:
        receive: Takes a serialised scene or a loss, and when that arrived by ``time.monotonic()``.
    """

    def __init__(self, node: CmlNode, topic: str, receive: Callable[[bytes | Loss, float], None]) -> None:
        if PlanningScene is None:
            raise InputError("planning_scene names a topic, but the package moveit_msgs is not installed")
        self._node = node
        self._pass_on = receive
        self._gaps = Gaps()
        self._received = 0
        self._needs_full_scene = True
        node.subscribe_raw(PlanningScene, topic, self._receive, QoSProfile(history=HistoryPolicy.KEEP_ALL))
        if GetPlanningScene is not None:
            namespace, _, _ = node.resolve_topic_name(topic).rpartition("/")
            self._client = node.client(f"{namespace}/{_SERVICE}", GetPlanningScene)
            node.every(_PERIOD, lambda: node.spawn(self._ask_for_full_scene))

    def _receive(self, data: bytes, info: Mapping[str, Any]) -> None:
        self._received += 1
        if missed := self._gaps.before(info):
            self._needs_full_scene = True
            self._pass_on(Loss(f"{missed} message(s) never arrived"), arrival(info))
        self._pass_on(data, arrival(info))

    async def _ask_for_full_scene(self) -> None:
        if not self._needs_full_scene or not self._client.service_is_ready():
            return
        before = self._received
        try:
            answer = await self._node.call(
                self._client, timeout=_PERIOD
            )  # an empty request asks for everything
        except NotReady:
            return
        if self._received == before:  # or it might undo a newer diff
            self._needs_full_scene = False
            answer.scene.is_diff = answer.scene.robot_state.is_diff = False
            self._pass_on(serialize_message(answer.scene), time.monotonic())
