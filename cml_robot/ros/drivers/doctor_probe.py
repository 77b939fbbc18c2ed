"""The doctor's node, and the questions that it can put to the ROS graph."""

from __future__ import annotations

import os
import time
from collections.abc import Callable
from typing import Any

import rclpy
from rclpy.executors import SingleThreadedExecutor

from cml_robot.ros.runtime.arrivals import HEARTBEAT

_RESEND = 1.0  # s
_FEEDBACK = "/_action/feedback"


class Probe:
    """A node that is spun only while it waits for something.

    Attributes:
        patience: Seconds to wait for what should be there.
    """

    def __init__(self, context: Any, patience: float) -> None:
        self.patience = patience
        self.node = rclpy.create_node(f"cml_doctor_{os.getpid()}", context=context)
        self._executor = SingleThreadedExecutor(context=context)
        self._executor.add_node(self.node)

    def spin(self, seconds: float, done: Callable[[], object] = lambda: False) -> None:
        deadline = time.monotonic() + seconds
        while not done() and time.monotonic() < deadline:
            self._executor.spin_once(timeout_sec=0.05)

    def take_waiting_messages(self) -> None:
        for _ in range(20):
            self._executor.spin_once(timeout_sec=0)

    def published(self, keep: Callable[[str, list[str]], bool]) -> list[str]:
        """The topics that have a publisher, and that ``keep`` accepts by their name and types."""
        topics = self.node.get_topic_names_and_types()
        return [name for name, types in topics if keep(name, types) and self.node.count_publishers(name)]

    def subscribed(self, ending: str) -> list[str]:
        """The topics with this ending that have a subscriber."""
        topics = self.node.get_topic_names_and_types()
        return [name for name, _ in topics if name.endswith(ending) and self.node.count_subscribers(name)]

    def actions(self) -> dict[str, str]:
        """The type of each action that has a server, such as ``GripperCommand``. Needs no package of messages."""
        served = {}
        for topic in self.published(lambda name, _: name.endswith(_FEEDBACK)):
            # The topic's own types include those of the clients.
            for publisher in self.node.get_publishers_info_by_topic(topic):
                kind = publisher.topic_type.rpartition("/")[2]
                served[topic.removesuffix(_FEEDBACK)] = kind.removesuffix("_FeedbackMessage")
        return served

    def ask(self, kind: Any, service: str, **request: Any) -> Any:
        """The answer, or None if there is no such service.

        Raises:
            TimeoutError: If there is one, and it does not answer.
        """
        client: Any = self.node.create_client(kind, service)
        self.spin(HEARTBEAT, client.service_is_ready)
        if not client.service_is_ready():
            return None
        # A server that has not yet discovered this client loses its answer, so the question is repeated.
        calls: list[Any] = []
        deadline = time.monotonic() + max(self.patience, 2 * HEARTBEAT)
        while time.monotonic() < deadline:
            calls.append(client.call_async(kind.Request(**request)))
            self.spin(_RESEND, lambda: any(call.done() for call in calls))
            for call in calls:
                if call.done():
                    return call.result()
        raise TimeoutError(f"{client.srv_name} does not answer.")
