"""Calls that carry their arguments, between a client and a node.

Each node reads one topic and answers on another. A call and all its answers have one id, as the message's label.
Calls from one client are begun in their order, so a stop cannot overtake the run that it is meant for.
"""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from std_msgs.msg import UInt8MultiArray

from cml_robot.errors import CmlError, ExecutionError, InputError, PlanningError
from cml_robot.ros.runtime import names
from cml_robot.ros.runtime.node import CmlNode, latched
from cml_robot.ros.runtime.shared_value import Payload
from cml_robot.util import archive

# Answers are latched, for a client that the node has yet to discover. Calls never are: none may be done twice.
ANSWERS_KEPT = 10
CALLS_QUEUED = 100
_VERSION = 1
_BYTES = "$bytes"
_ERRORS = (PlanningError, InputError, ExecutionError, CmlError)


@dataclass(frozen=True)
class Call:
    """Its arguments are read by name. ``report`` tells the caller of progress."""

    arguments: Mapping[str, Any]
    report: Callable[[Mapping[str, Any]], None]

    def __getitem__(self, name: str) -> Any:
        return self.arguments[name]


Handler = Callable[[Call], Awaitable[Mapping[str, Any]]]


def to_message(call_id: str, content: Mapping[str, Any]) -> UInt8MultiArray:
    """``content`` may hold what JSON can, and bytes."""
    return Payload(archive.pack("call", _VERSION, _with_arrays(content), {}), call_id).to_message()


def content_of(payload: Payload) -> dict[str, Any]:
    meta, _ = archive.unpack(payload.data, "call", _VERSION)
    return dict(_with_bytes(meta))


def error_from(fields: Mapping[str, Any]) -> CmlError:
    """The error that a node raised."""
    kind = next(kind for kind in _ERRORS if kind.__name__ in (fields["kind"], CmlError.__name__))
    return kind(fields["message"], *fields["spot"])


def serve_calls(node: CmlNode, role: str, handlers: Mapping[str, Handler]) -> None:
    """Answer the calls to ``role`` from now on, each with its handler's result or error."""
    answers = node.create_publisher(UInt8MultiArray, f"{names.ANSWERS}/{role}", latched(ANSWERS_KEPT))

    async def receive(message: UInt8MultiArray) -> None:
        payload = Payload.from_message(message)

        def send(key: str, value: Mapping[str, Any]) -> None:
            answers.publish(to_message(payload.skill, {key: value}))

        try:
            content = content_of(payload)
            if content["call"] not in handlers:
                raise CmlError(
                    f"{node.get_name()} knows no call '{content['call']}'; it may be an older release"
                )
            call = Call(content["arguments"], lambda progress: send("progress", progress))
            send("result", await handlers[content["call"]](call))
        except Exception as error:
            kind = next((kind for kind in _ERRORS if isinstance(error, kind)), CmlError)
            spot = [error.link, error.obstacle, error.time] if isinstance(error, PlanningError) else []
            send("error", {"kind": kind.__name__, "message": node.explain(error), "spot": spot})

    topic = f"{names.CALLS}/{role}"
    node.create_subscription(UInt8MultiArray, topic, receive, CALLS_QUEUED, callback_group=node.service_group)


def _with_arrays(value: Any) -> Any:
    if isinstance(value, bytes):
        return {_BYTES: np.frombuffer(value, np.uint8)}
    if isinstance(value, Mapping):
        return {key: _with_arrays(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [_with_arrays(item) for item in value]
    return value.item() if isinstance(value, np.generic) else value


def _with_bytes(value: Any) -> Any:
    if isinstance(value, dict):
        return (
            value[_BYTES].tobytes()
            if _BYTES in value
            else {key: _with_bytes(item) for key, item in value.items()}
        )
    if isinstance(value, list):
        return [_with_bytes(item) for item in value]
    return value
