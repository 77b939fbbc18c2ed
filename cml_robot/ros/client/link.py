"""The client's way to the nodes: a ROS context and a thread of its own, so that it fits into any program."""

from __future__ import annotations

import atexit
import os
import queue
import threading
import time
import uuid
import weakref
from collections.abc import Callable, Mapping
from typing import Any

import rclpy
from rclpy.executors import SingleThreadedExecutor
from rclpy.signals import SignalHandlerOptions
from std_msgs.msg import UInt8MultiArray

from cml_robot.errors import CmlError
from cml_robot.ros.runtime import calls, names
from cml_robot.ros.runtime.qos import latched
from cml_robot.ros.runtime.shared_value import Payload

_START_UP = 300.0  # s for a node that is there to become ready; a first start compiles the kernels
_LOOK = 0.02  # s between looks for a node
_HEARTBEAT = 0.5  # s between looks for whether the node that was called is still there

Listener = Callable[[Mapping[str, Any]], None]


class Pending:
    """A call that has been sent."""

    def __init__(self, role: str, is_served: Callable[[], bool]) -> None:
        self.answers: queue.SimpleQueue[Payload] = queue.SimpleQueue()
        self._role = role
        self._is_served = is_served
        self._last: dict[str, Any] = {}

    @property
    def is_over(self) -> bool:
        return "result" in self._last or "error" in self._last

    def result(self, on_progress: Listener | None = None) -> dict[str, Any]:
        """Wait for it, or raise the node's error. After an interruption, this may be called again."""
        while not self.is_over:
            try:
                self._last = calls.content_of(self.answers.get(timeout=_HEARTBEAT))
            except queue.Empty:
                if not self._is_served() and self.answers.empty():
                    message = f"cml_{self._role} has gone away without an answer"
                    self._last = {"error": {"kind": CmlError.__name__, "message": message, "spot": []}}
                continue
            if on_progress is not None and "progress" in self._last:
                on_progress(self._last["progress"])
        if "error" in self._last:
            raise calls.error_from(self._last["error"])
        return dict(self._last["result"])


class Link:
    """Any thread may call. ``timeout`` is for how long, in s, a node is looked for."""

    def __init__(self, namespace: str, timeout: float, domain_id: int | None) -> None:
        self._timeout = timeout
        self._context = rclpy.Context()
        # Ctrl-C must leave the context alive, to stop the arm.
        rclpy.init(
            args=[],
            context=self._context,
            domain_id=domain_id,
            signal_handler_options=SignalHandlerOptions.NO,
        )
        self._node = rclpy.create_node(
            f"cml_client_{os.getpid()}_{uuid.uuid4().hex[:6]}",
            namespace=namespace,
            context=self._context,
            start_parameter_services=False,
            enable_rosout=False,
        )
        self._publishers = {role: self._open(role) for role in ("executor", "adaptation", "fitter")}
        self._pending: weakref.WeakValueDictionary[str, Pending] = weakref.WeakValueDictionary()
        self._executor = SingleThreadedExecutor(context=self._context)
        self._executor.add_node(self._node)
        self._is_open = True
        self._thread = threading.Thread(target=self._spin, name="cml_client", daemon=True)
        self._thread.start()
        atexit.register(self.close)

    def close(self) -> None:
        if self._is_open:
            self._is_open = False
            atexit.unregister(self.close)
            self._executor.wake()
            self._thread.join()
            self._executor.shutdown()
            self._node.destroy_node()
            self._context.try_shutdown()

    def call(self, role: str, name: str, /, **arguments: Any) -> dict[str, Any]:
        """Send a call to the node ``cml_<role>``, and return its result."""
        return self.begin(role, name, **arguments).result()

    def begin(self, role: str, name: str, /, **arguments: Any) -> Pending:
        if not self.finds(role, self._timeout):
            namespace = self._node.get_namespace()
            raise CmlError(
                f"no cml_{role} answers in the namespace {namespace} of ROS domain {self._context.get_domain_id()}; "
                "start the nodes with `cml-robot up` or robot.launch.py"
            )
        servers = self._servers(role)
        if len(servers) > 1:
            raise CmlError(
                f"{len(servers)} nodes would answer as cml_{role}; give each arm its own namespace"
            )
        call_id = uuid.uuid4().hex
        pending = Pending(role, lambda: self._is_open and servers <= self._servers(role))
        self._pending[call_id] = pending
        self._publishers[role].publish(calls.to_message(call_id, {"call": name, "arguments": arguments}))
        return pending

    def finds(self, role: str, timeout: float) -> bool:
        """Whether a node takes calls. One that is still starting is waited for beyond ``timeout`` s."""
        if not self._is_open:
            raise CmlError("the client is closed")
        publisher = self._publishers[role]
        began = time.monotonic()
        # A recorder may subscribe too, so every subscriber must have been matched.
        while not (
            self._servers(role)
            and 0 < self._node.count_subscribers(publisher.topic_name) <= publisher.get_subscription_count()
        ):
            is_starting = (
                f"cml_{role}",
                self._node.get_namespace(),
            ) in self._node.get_node_names_and_namespaces()
            if time.monotonic() - began > (_START_UP if is_starting else timeout):
                return False
            time.sleep(_LOOK)
        return True

    def _servers(self, role: str) -> set[bytes]:
        topic = self._node.resolve_topic_name(f"{names.ANSWERS}/{role}")
        return {bytes(server.endpoint_gid) for server in self._node.get_publishers_info_by_topic(topic)}

    def _open(self, role: str) -> Any:
        answers = f"{names.ANSWERS}/{role}"
        self._node.create_subscription(UInt8MultiArray, answers, self._receive, latched(calls.CALLS_QUEUED))
        return self._node.create_publisher(UInt8MultiArray, f"{names.CALLS}/{role}", calls.CALLS_QUEUED)

    def _receive(self, message: UInt8MultiArray) -> None:
        payload = Payload.from_message(message)
        if (pending := self._pending.get(payload.skill)) is not None:
            pending.answers.put(payload)

    def _spin(self) -> None:
        while self._is_open:
            self._executor.spin_once(timeout_sec=_HEARTBEAT)
