"""What a node says about itself: events, diagnostics and errors."""

from __future__ import annotations

import json
import math
import time
import traceback
from collections.abc import Callable, Sequence
from typing import Any

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rclpy.node import Node
from std_msgs.msg import Header, String

from cml_robot.errors import CmlError
from cml_robot.ros.runtime import names
from cml_robot.ros.runtime.qos import latched

HealthCheck = Callable[[], object]  # raises CmlError while something is wrong

_REFUSAL_THROTTLE = 1.0  # s between reports of bad messages on one topic


def sendable(value: object) -> str:
    """As text that a message or the log can hold: rclpy dies of a lone surrogate, and cuts at a NUL."""
    text = str(value).encode(errors="backslashreplace").decode()
    return text.replace("\0", "\\0")


class EventReporter:
    """One node's publishers of events and diagnostics."""

    def __init__(self, node: Node) -> None:
        self._node = node
        self._events = node.create_publisher(String, names.EVENTS, latched(50))
        self._diagnostics = node.create_publisher(DiagnosticArray, names.DIAGNOSTICS, 10)
        self._last_event: dict[str, Any] = {"event": "starting"}
        self._refusal_times: dict[str, float] = {}  # when each topic's last bad message was reported

    def announce(self, event: str, **details: Any) -> None:
        """Publish and log an event. One with a ``reason`` is a warning."""
        record = {"event": event, "node": self._node.get_name(), **details}
        self._events.publish(String(data=json.dumps(record)))
        self._last_event = record
        pairs = [f"{key}={value}" for key, value in details.items()]
        line = sendable(" ".join([event, *pairs]))
        if "reason" in details:
            self._node.get_logger().warning(line)
        elif event != "run_progress":
            self._node.get_logger().info(line)

    def explain(self, error: Exception) -> str:
        """An error in the user's words. One that is our own fault is logged in full; the node lives on."""
        if isinstance(error, CmlError):
            return sendable(error)
        trace = "".join(traceback.format_exception(error))
        self._node.get_logger().error(sendable(trace))
        return f"internal error in {self._node.get_name()}: {error!r}"

    def refuse_message(self, topic: str, error: Exception) -> None:
        """Announce that a message could not be handled, throttled for each topic."""
        now = time.monotonic()
        last_reported = self._refusal_times.get(topic, -math.inf)
        if now > last_reported + _REFUSAL_THROTTLE:
            self._refusal_times[topic] = now
            full_name = self._node.resolve_topic_name(topic)
            self.announce("message_refused", topic=full_name, reason=self.explain(error))

    def publish_diagnostics(self, health_checks: Sequence[HealthCheck]) -> None:
        """ERROR while a health check fails, WARN if the last event was a failure, else OK."""
        event = self._last_event
        status = DiagnosticStatus(name=self._node.get_fully_qualified_name(), hardware_id="cml_robot")
        status.level = DiagnosticStatus.WARN if "reason" in event else DiagnosticStatus.OK
        status.message = ": ".join(sendable(event[key]) for key in ("event", "reason") if key in event)
        status.values = [KeyValue(key=key, value=sendable(value)) for key, value in event.items()]
        try:
            for check in health_checks:
                check()
        except CmlError as error:
            status.level = DiagnosticStatus.ERROR
            status.message = sendable(error)
        header = Header(stamp=self._node.get_clock().now().to_msg())
        self._diagnostics.publish(DiagnosticArray(header=header, status=[status]))
