"""The topics on which users send input, and waiting until all that they have sent is in."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping
from typing import Any

from rclpy.node import Node
from rclpy.subscription import Subscription

from cml_robot.ros.runtime.arrivals import HEARTBEAT, Arrivals
from cml_robot.ros.runtime.scheduler import NotReady, Scheduler

Receiver = Callable[[Any, Mapping[str, Any]], None]  # takes a message and its info

# In polls, not seconds: a starved process has not looked at its input.
_QUIET_POLLS = 5
_MOST_POLLS = 30
_DISCOVERY_PERIOD = 0.5  # s between looks for new publishers
_LONGEST_DRAIN = 0.002  # s for which a queue is emptied before others have their turn


def with_info(callback: Receiver) -> Any:
    """The callback as rclpy can call it. The info is empty on Humble, which gives none."""
    gives_info = hasattr(Subscription, "CallbackType")
    return callback if gives_info else lambda message: callback(message, {})


class Inputs:
    """One node's subscriptions to users' input."""

    def __init__(self, node: Node, scheduler: Scheduler) -> None:
        self._node = node
        self._scheduler = scheduler
        self._message_count = 0
        self._arrivals: list[Arrivals] = []  # one for each topic

    def listen(self, kind: type, topic: str, callback: Callable[[Any], None], depth: int = 100) -> None:
        """Subscribe to a topic that ``settle`` is to wait for."""
        receive = self._counted(topic, lambda message, _: callback(message))
        self._node.create_subscription(kind, topic, with_info(receive), depth)

    def listen_raw(self, kind: type, topic: str, callback: Receiver, qos: Any) -> None:
        """``listen``, for a quick ``callback`` that takes bytes and their info."""
        receive = self._counted(topic, callback)

        def drain(data: bytes, info: Mapping[str, Any]) -> None:
            # rclpy takes one message in each turn, and a turn costs as much as fifty of them.
            deadline = time.monotonic() + _LONGEST_DRAIN
            receive(data, info)
            while time.monotonic() < deadline and (taken := subscription.handle.take_message(kind, True)):
                receive(*taken)

        subscription: Any = self._node.create_subscription(kind, topic, with_info(drain), qos, raw=True)

    async def settle(self, waits: bool = True) -> None:
        """Take in the input that was sent before now. DDS keeps no order between a topic and a service.

        Args:
            waits: False for a call that carries its own input. It is only refused while a publisher cannot be heard.
        """
        if waits:
            await self._until_quiet()
        if waits and self._expects_input():
            all_heard = await self._scheduler.until(lambda: not self._expects_input(), 2 * HEARTBEAT)
            if not all_heard:
                name = self._node.get_name()
                raise NotReady(f"new publishers keep appearing on the input topics of {name}")
            await self._until_quiet()
        for arrivals in self._arrivals:
            arrivals.check_audible()

    def _counted(self, topic: str, callback: Receiver) -> Receiver:
        arrivals = Arrivals(self._node, self._node.resolve_topic_name(topic))
        self._arrivals.append(arrivals)
        self._scheduler.every(_DISCOVERY_PERIOD, arrivals.look)

        def receive(message: Any, info: Mapping[str, Any]) -> None:
            arrivals.delivered(info)
            self._message_count += 1
            callback(message, info)

        return receive

    def _expects_input(self) -> bool:
        return any(arrivals.pending() for arrivals in self._arrivals)

    async def _until_quiet(self) -> None:
        counts: list[int] = []  # of messages, at each poll

        def is_quiet() -> bool:
            counts.append(self._message_count)
            quiet_polls = counts.count(self._message_count)
            return quiet_polls > _QUIET_POLLS or len(counts) > _MOST_POLLS

        await self._scheduler.until(is_quiet)
