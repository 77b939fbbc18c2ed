"""The base of the nodes: it joins their scheduler, events and inputs, and keeps errors from ending them."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar, cast

from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.node import Node
from std_srvs.srv import Trigger

from cml_robot.robot.robot import Robot
from cml_robot.ros.runtime import parameters
from cml_robot.ros.runtime.events import EventReporter, HealthCheck, sendable
from cml_robot.ros.runtime.inputs import Inputs, Receiver, with_info
from cml_robot.ros.runtime.qos import latched
from cml_robot.ros.runtime.scheduler import NotReady, Scheduler

__all__ = ["CmlNode", "NotReady", "latched"]

T = TypeVar("T")

_DIAGNOSTICS_PERIOD = 1.0  # s
_DISCOVERY_TIMEOUT = 5.0  # s for a service to appear


class CmlNode(Node):
    """A node whose callbacks are coroutines on one thread. ``process.run_node`` runs one.

    Attributes:
        exit_status: Set it to end the process.
        is_open: True until the node begins to close.
        health_checks: Each raises ``CmlError`` while something is wrong, which /diagnostics then shows.
    """

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.exit_status: int | None = None
        self.is_open = True
        self.health_checks: list[HealthCheck] = []
        self.service_group = ReentrantCallbackGroup()

        self.scheduler = Scheduler(self)
        self.every = self.scheduler.every
        self.spawn = self.scheduler.spawn
        self.until = self.scheduler.until
        self.nudge = self.scheduler.nudge
        self.in_background = self.scheduler.in_background

        self._reporter = EventReporter(self)
        self.announce = self._reporter.announce
        self.explain = self._reporter.explain
        self.every(_DIAGNOSTICS_PERIOD, lambda: self._reporter.publish_diagnostics(self.health_checks))

        inputs = Inputs(self, self.scheduler)
        self.listen = inputs.listen
        self.listen_raw = inputs.listen_raw
        self.settle = inputs.settle

    async def start(self) -> None:
        """Runs once the node spins; the event ``ready`` follows."""

    async def close(self) -> None:
        """Runs before the process exits, while the node can still talk."""

    def setting(self, name: str, default: T, description: str, changeable: bool = False) -> T:
        """Declare a parameter and return its value."""
        return parameters.declare(self, name, default, description, changeable)

    def load_robot(self) -> Robot:
        """Load the robot, before the node spins. ``robot_source`` then names it for ``Robot.load``."""
        robot, self.robot_source = parameters.load_robot(self)
        return robot

    def create_subscription(self, kind: Any, topic: str, callback: Any, *args: Any, **options: Any) -> Any:  # type: ignore[override,unused-ignore]
        """As rclpy's, but a message that makes ``callback`` raise is reported, and the node lives on."""

        @functools.wraps(callback)  # rclpy reads from the signature whether to pass the message's info
        async def guarded(*message: Any) -> None:
            try:
                result = callback(*message)
                if inspect.isawaitable(result):
                    await result
            except Exception as error:
                self._reporter.refuse_message(topic, error)

        return super().create_subscription(kind, topic, cast(Any, guarded), *args, **options)

    def subscribe_raw(self, kind: type, topic: str, callback: Receiver, qos: Any, **options: Any) -> Any:
        """Subscribe to messages as bytes, with their info. To deserialise a large one takes seconds."""
        return self.create_subscription(kind, topic, with_info(callback), qos, raw=True, **options)

    def serve(self, name: str, handler: Callable[[], Awaitable[str]]) -> Any:
        """Offer a Trigger service that answers with the handler's text, or fails with its error's."""

        async def answer(_: Trigger.Request, response: Trigger.Response) -> Trigger.Response:
            try:
                response.message = sendable(await handler())
                response.success = True
            except Exception as error:
                response.message = self.explain(error)
                response.success = False
            return response

        return self.create_service(Trigger, name, answer, callback_group=self.service_group)

    def client(self, name: str, kind: type = Trigger) -> Any:
        return self.create_client(kind, name, callback_group=self.service_group)

    async def call(self, client: Any, request: Any = None, timeout: float = 60.0) -> Any:
        """Return a service's response within ``timeout`` s, or raise ``NotReady``."""
        if not await self.until(client.service_is_ready, min(timeout, _DISCOVERY_TIMEOUT)):
            raise NotReady(f"no node offers {client.srv_name}")
        future = client.call_async(request or client.srv_type.Request())
        await self.until(lambda: future.done() or not client.service_is_ready(), timeout)
        if not future.done():
            client.remove_pending_request(future)
            raise NotReady(f"{client.srv_name} did not answer")
        return future.result()
