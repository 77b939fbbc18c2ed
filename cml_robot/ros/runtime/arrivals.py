"""When input arrived, whether some was lost, and whether more may be on its way from a new publisher.

A publisher can match a subscriber before the subscriber has matched it. What it sends in between is dropped,
and sent again at its next heartbeat, long after a service call that followed it.
"""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Mapping
from typing import Any

from rclpy.node import Node
from rclpy.qos import ReliabilityPolicy

from cml_robot.errors import InputError

HEARTBEAT = 3.5  # s; Fast DDS's default period of 3 s, and time for the repair


def sender(info: Mapping[str, Any]) -> bytes | None:
    """The id of a message's publisher. Older versions of rclpy do not give it."""
    gid = info.get("publisher_gid")
    return bytes(gid["data"]) if gid else None


def arrival(info: Mapping[str, Any]) -> float:
    """When a message reached this process, by ``time.monotonic()``. It may have waited since."""
    stamp = info.get("received_timestamp")  # ns of the wall clock; 0 from a middleware that keeps none
    waited = max(0.0, time.time() - stamp * 1e-9) if stamp else 0.0
    return time.monotonic() - waited


def time_requests(service: Any, answered: Callable[[float], None]) -> None:
    """After each request to ``service``, tell ``answered`` its ``arrival``."""
    send = service.send_response

    def send_response(response: Any, header: Any) -> None:  # rclpy shows the header nowhere else
        answered(arrival({"received_timestamp": header.received_timestamp}))
        send(response, header)

    service.send_response = send_response


class Gaps:
    """Counts the messages that a topic has lost, where rclpy names their publishers."""

    def __init__(self) -> None:
        self._last: dict[bytes, int] = {}

    def before(self, info: Mapping[str, Any]) -> int:
        """How many are missing between this message and the last from its publisher."""
        publisher = sender(info)
        number = info.get("publication_sequence_number")
        if publisher is None or number is None:
            return 0
        expected = self._last.get(publisher, number - 1) + 1
        self._last[publisher] = number
        return max(0, int(number - expected))


def is_best_effort(publisher: Any) -> bool:
    """Of a ``TopicEndpointInfo``."""
    return bool(publisher.qos_profile.reliability == ReliabilityPolicy.BEST_EFFORT)


class Arrivals:
    """The publishers of one topic that a node reads reliably."""

    def __init__(self, node: Node, topic: str) -> None:
        self._node = node
        self._topic = topic
        self._due: dict[bytes, float] = {}  # by when each publisher's first message would have come

    def look(self) -> list[Any]:
        """Note the publishers that have appeared, and return all."""
        publishers = self._node.get_publishers_info_by_topic(self._topic)
        due = time.monotonic() + HEARTBEAT
        gids = [bytes(publisher.endpoint_gid) for publisher in publishers]
        self._due = {gid: self._due.get(gid, due) for gid in gids}
        return publishers

    def delivered(self, info: Mapping[str, Any]) -> None:
        if (gid := sender(info)) is not None:
            self._due[gid] = -math.inf
        elif len(self.look()) == 1:
            self._due = dict.fromkeys(self._due, -math.inf)

    def pending(self) -> bool:
        self.look()
        return any(time.monotonic() < due for due in self._due.values())

    def check_audible(self) -> None:
        """A best-effort publisher never matches, so its obstacles, say, would be missed in silence."""
        for publisher in filter(is_best_effort, self.look()):
            raise InputError(
                f"the node {publisher.node_name} publishes {self._topic} best-effort, so its messages "
                "cannot arrive; publish reliably"
            )
