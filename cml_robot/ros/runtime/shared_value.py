"""A value that one node owns and others follow, without races.

The owner latches the value's bytes on a topic, and answers ``<topic>/sync`` with their digest once it has
worked through its input. A follower that waits for those very bytes acts on all that was sent before.
"""

from __future__ import annotations

import array
import hashlib
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from rclpy.callback_groups import ReentrantCallbackGroup
from std_msgs.msg import MultiArrayDimension, UInt8MultiArray

from cml_robot.errors import CmlError
from cml_robot.ros.runtime.node import CmlNode, NotReady, latched

_DELIVERY = 5.0  # s


@dataclass(frozen=True)
class Payload:
    """Versioned bytes, or none for no value, and the skill that they belong to, if any."""

    data: bytes = b""
    skill: str = ""

    @classmethod
    def from_message(cls, message: UInt8MultiArray) -> Payload:
        skill = message.layout.dim[0].label if message.layout.dim else ""
        return cls(bytes(message.data), skill)

    def to_message(self) -> UInt8MultiArray:
        message = UInt8MultiArray(data=array.array("B", self.data))
        size = len(self.data)
        message.layout.dim = [MultiArrayDimension(label=self.skill, size=size, stride=size)]
        return message

    @property
    def digest(self) -> str:
        return hashlib.sha256(self.skill.encode() + b"\0" + self.data).hexdigest()


class Owned:
    """The owner's end. ``catch_up`` returns once the value reflects all input, or raises why it cannot."""

    def __init__(self, node: CmlNode, topic: str, catch_up: Callable[[], Awaitable[None]]) -> None:
        self._catch_up = catch_up
        self._publisher = node.create_publisher(UInt8MultiArray, topic, latched())
        self.payload = Payload()
        node.serve(f"{topic}/sync", self._sync)

    def publish(self, payload: Payload) -> None:
        self.payload = payload
        self._publisher.publish(payload.to_message())

    async def _sync(self) -> str:
        await self._catch_up()
        return self.payload.digest


class _Pausable(ReentrantCallbackGroup):
    """Leaves messages with the middleware, unread, while ``paused`` holds."""

    def __init__(self, paused: Callable[[], bool]) -> None:
        super().__init__()
        self._paused = paused

    def can_execute(self, entity: Any) -> Any:
        return not self._paused()


class Followed:
    """A follower's end. It spends no time on new values while ``paused`` holds."""

    def __init__(self, node: CmlNode, topic: str, paused: Callable[[], bool] = lambda: False) -> None:
        self._node = node
        self._topic = topic
        self._latest = Payload()
        self._digest = self._latest.digest
        self._waiting: list[
            dict[str, Payload]
        ] = []  # for each call of ``current``, what it has seen, by digest
        self._sync = node.client(f"{topic}/sync")
        node.create_subscription(
            UInt8MultiArray, topic, self._receive, latched(), callback_group=_Pausable(paused)
        )

    def has_owner(self) -> bool:
        return bool(self._sync.service_is_ready())

    async def current(self) -> Payload:
        """The value after everything that its owner was sent before this call."""
        # A tracker changes the scene many times a second, so the value that is meant may not stay the latest.
        seen = {self._digest: self._latest}
        self._waiting.append(seen)
        try:
            for _ in range(3):  # it can also be replaced before it is delivered
                answer = await self._node.call(self._sync)
                if not answer.success:
                    raise CmlError(answer.message)
                if await self._node.until(partial(seen.__contains__, answer.message), _DELIVERY / 3):
                    return seen[answer.message]
        finally:
            self._waiting = [other for other in self._waiting if other is not seen]
        raise NotReady(f"{self._topic} keeps changing, or does not arrive")

    def _receive(self, message: UInt8MultiArray) -> None:
        self._latest = Payload.from_message(message)
        self._digest = self._latest.digest
        for seen in self._waiting:
            seen[self._digest] = self._latest
