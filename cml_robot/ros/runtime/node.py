"""What every node shares: coroutines on one thread, slow work on another, events and a clean exit.

All callbacks and coroutines of a node run on the thread that spins it, so its state needs no locks and
changes only at an ``await``. What is passed to ``in_background`` must not touch that state.
"""

from __future__ import annotations

import concurrent.futures
import functools
import inspect
import json
import math
import os
import signal
import sys
import time
import traceback
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, TypeVar, cast

import rclpy
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rcl_interfaces.msg import ParameterDescriptor
from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.clock import Clock, ClockType
from rclpy.executors import SingleThreadedExecutor
from rclpy.logging import get_logger
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile
from rclpy.signals import SignalHandlerOptions
from rclpy.subscription import Subscription
from rclpy.task import Future
from std_msgs.msg import Header, String
from std_srvs.srv import Trigger

from cml_robot.cli.progress import announcing_compilation
from cml_robot.errors import CmlError, InputError
from cml_robot.robot.robot import Robot
from cml_robot.ros.bringup.graph import LAUNCHER_VARIABLE
from cml_robot.ros.drivers import robot_description
from cml_robot.ros.runtime import names
from cml_robot.ros.runtime.arrivals import HEARTBEAT, Arrivals
from cml_robot.util.assets import data_home

T = TypeVar("T")
Receiver = Callable[[Any, Mapping[str, Any]], None]  # takes a message and its info

_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_POLL = 0.01  # s
_QUIET, _MOST_SETTLING = 5, 30  # polls, not seconds: a starved process has not looked at its input
_LOOK = 0.5  # s between looks for new publishers
_CLOSING = 4.0  # s; `ros2 launch` sends SIGTERM after 5
_LONGEST_DRAIN = 0.002  # s for which a queue is emptied before others have their turn
_REFUSAL_PAUSE = 1.0  # s between reports of bad messages on one topic
_received: list[int] = []  # signals


def latched(depth: int = 1) -> QoSProfile:
    """Reliable, with the last ``depth`` messages kept for late joiners."""
    return QoSProfile(depth=depth, durability=DurabilityPolicy.TRANSIENT_LOCAL)


class NotReady(CmlError):
    """A call came before what it depends on; the same call may succeed later."""

    def __init__(self, cause: str) -> None:
        super().__init__(f"not ready: {cause}")


class CmlNode(Node):
    """Base of the nodes. ``main`` runs one as a process."""

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.exit_status: int | None = None  # set to end the process
        self.is_open = True  # until it begins to close
        self._refused: dict[str, float] = {}  # when each topic's last bad message was reported
        self._group = ReentrantCallbackGroup()
        self._worker = concurrent.futures.ThreadPoolExecutor(1)
        self._jobs: list[concurrent.futures.Future[Any]] = []
        self._sleepers: list[Future] = []
        self._inputs = 0  # messages so far
        self._arrivals: list[Arrivals] = []
        self._events = self.create_publisher(String, names.EVENTS, latched(50))
        self._last_event: dict[str, Any] = {"event": "starting"}
        self.health_checks: list[Callable[[], object]] = []  # each raises CmlError while something is wrong
        self._diagnostics = self.create_publisher(DiagnosticArray, names.DIAGNOSTICS, 10)
        self.every(1.0, self._diagnose)
        self._poller = self.every(_POLL, self._wake_sleepers)

    async def start(self) -> None:
        """Runs once the node spins; the event ``ready`` follows."""

    async def close(self) -> None:
        """Runs before the process exits, while the node can still talk."""

    def setting(self, name: str, default: T, description: str, changeable: bool = False) -> T:
        """Declare a parameter and return its value."""
        descriptor = ParameterDescriptor(description=description, read_only=not changeable)
        return self.declare_parameter(name, default, descriptor).value  # type: ignore[type-var,unused-ignore]

    def robot_setting(self) -> str:
        meaning = "A shipped profile, a profile file or a URDF; empty for the URDF on robot_description"
        return self.setting("robot", "panda", meaning)

    def load_robot(self) -> Robot:
        """Load the robot, before the node spins. ``robot_source`` then names it for ``Robot.load``."""
        self.robot_source = source = self.robot_setting()
        if robot_description.overlay_of(source) is None:
            return Robot.load(source)
        topic = self.resolve_topic_name(robot_description.TOPIC)
        urdf = self._await_description(topic)
        robot, self.robot_source = robot_description.described_robot(
            urdf, source, topic, data_home() / "robots"
        )
        return robot

    def _await_description(self, topic: str) -> str:
        patience = self.setting("description_timeout", 60.0, "Seconds to wait for the robot's description")
        self.get_logger().info(f"waiting for the robot's URDF on {topic}")
        messages: list[String] = []
        subscription = self.create_subscription(String, robot_description.TOPIC, messages.append, latched())
        executor, deadline = SingleThreadedExecutor(), time.monotonic() + patience
        executor.add_node(self)
        try:
            while not messages:
                if _received or _launcher_is_gone():
                    sys.exit(0)
                if time.monotonic() > deadline:
                    raise CmlError(
                        f"no URDF arrived on {topic} in {patience:g} s. Start the arm's driver, or name a "
                        "robot profile; `cml-robot doctor` looks for the cause."
                    )
                executor.spin_once(timeout_sec=0.1)
        finally:
            executor.remove_node(self)
            self.destroy_subscription(subscription)
        return str(messages[0].data)

    def announce(self, event: str, **details: Any) -> None:
        """Publish and log an event. One with a ``reason`` is a warning."""
        record = {"event": event, "node": self.get_name(), **details}
        self._events.publish(String(data=json.dumps(record)))
        self._last_event = record
        text = _sendable(" ".join([event, *(f"{key}={value}" for key, value in details.items())]))
        if "reason" in details:
            self.get_logger().warning(text)
        else:
            self.get_logger().info(text)

    def _diagnose(self) -> None:
        """ERROR while a health check fails, WARN if the last event was a failure, else OK."""
        event = self._last_event
        status = DiagnosticStatus(name=self.get_fully_qualified_name(), hardware_id="cml_robot")
        status.level = DiagnosticStatus.WARN if "reason" in event else DiagnosticStatus.OK
        status.message = ": ".join(_sendable(event[key]) for key in ("event", "reason") if key in event)
        status.values = [KeyValue(key=key, value=_sendable(value)) for key, value in event.items()]
        try:
            for check in self.health_checks:
                check()
        except CmlError as error:
            status.level, status.message = DiagnosticStatus.ERROR, _sendable(error)
        self._diagnostics.publish(
            DiagnosticArray(header=Header(stamp=self.get_clock().now().to_msg()), status=[status])
        )

    def every(self, period: float, callback: Callable[[], Any]) -> Any:
        """A timer that also runs while simulated time stands still."""
        return self.create_timer(period, callback, clock=Clock(clock_type=ClockType.STEADY_TIME))

    def create_subscription(self, kind: Any, topic: str, callback: Any, *args: Any, **options: Any) -> Any:  # type: ignore[override,unused-ignore]
        """As rclpy's, but a message that makes ``callback`` raise is reported, and the node lives on."""

        @functools.wraps(callback)  # rclpy reads from the signature whether to pass the message's info
        async def guarded(*message: Any) -> None:
            try:
                result = callback(*message)
                if inspect.isawaitable(result):
                    await result
            except Exception as error:
                self._refuse_message(topic, error)

        return super().create_subscription(kind, topic, cast(Any, guarded), *args, **options)

    def _refuse_message(self, topic: str, error: Exception) -> None:
        now = time.monotonic()
        if now > self._refused.get(topic, -math.inf) + _REFUSAL_PAUSE:
            self._refused[topic] = now
            self.announce("message_refused", topic=self.resolve_topic_name(topic), reason=self.explain(error))

    def subscribe_raw(self, kind: type, topic: str, callback: Receiver, qos: Any, **options: Any) -> Any:
        """Subscribe to messages as bytes, with their info. To deserialise a large one takes seconds."""
        return self.create_subscription(kind, topic, _with_info(callback), qos, raw=True, **options)

    def listen(self, kind: type, topic: str, callback: Callable[[Any], None], depth: int = 100) -> None:
        """Subscribe to users' input, which ``settle`` waits for."""
        receive = self._counted(topic, lambda message, _: callback(message))
        self.create_subscription(kind, topic, _with_info(receive), depth)

    def listen_raw(self, kind: type, topic: str, callback: Receiver, qos: Any) -> None:
        """``listen``, for a quick ``callback`` that takes bytes and their info."""
        receive = self._counted(topic, callback)

        def drain(data: bytes, info: Mapping[str, Any]) -> None:
            # rclpy takes one message in each turn, and a turn costs as much as fifty of them.
            deadline = time.monotonic() + _LONGEST_DRAIN
            receive(data, info)
            while time.monotonic() < deadline and (taken := subscription.handle.take_message(kind, True)):
                receive(*taken)

        subscription = self.subscribe_raw(kind, topic, drain, qos)

    def _counted(self, topic: str, callback: Receiver) -> Receiver:
        arrivals = Arrivals(self, self.resolve_topic_name(topic))
        self._arrivals.append(arrivals)
        self.every(_LOOK, arrivals.look)

        def receive(message: Any, info: Mapping[str, Any]) -> None:
            arrivals.delivered(info)
            self._inputs += 1
            callback(message, info)

        return receive

    async def settle(self) -> None:
        """Take in the input that was sent before now. DDS keeps no order between a topic and a service."""
        await self._quiet()
        if self._expects_input():
            if not await self.until(lambda: not self._expects_input(), 2 * HEARTBEAT):
                raise NotReady(f"new publishers keep appearing on the input topics of {self.get_name()}")
            await self._quiet()
        for arrivals in self._arrivals:
            arrivals.check_audible()

    def _expects_input(self) -> bool:
        return any(arrivals.pending() for arrivals in self._arrivals)

    async def _quiet(self) -> None:
        counts: list[int] = []

        def is_quiet() -> bool:
            counts.append(self._inputs)
            return counts.count(self._inputs) > _QUIET or len(counts) > _MOST_SETTLING

        await self.until(is_quiet)

    def serve(self, name: str, handler: Callable[[], Awaitable[str]]) -> Any:
        """Offer a Trigger service that answers with the handler's text, or fails with its error's."""

        async def answer(_: Trigger.Request, response: Trigger.Response) -> Trigger.Response:
            try:
                response.message, response.success = _sendable(await handler()), True
            except Exception as error:
                response.message, response.success = self.explain(error), False
            return response

        return self.create_service(Trigger, name, answer, callback_group=self._group)

    def explain(self, error: Exception) -> str:
        """An error in the user's words. One that is our own fault is logged in full; the node lives on."""
        if isinstance(error, CmlError):
            return _sendable(error)
        self.get_logger().error(_sendable("".join(traceback.format_exception(error))))
        return f"internal error in {self.get_name()}: {error!r}"

    def client(self, name: str, kind: type = Trigger) -> Any:
        return self.create_client(kind, name, callback_group=self._group)

    async def call(self, client: Any, request: Any = None, timeout: float = 60.0) -> Any:
        """Return a service's response, or raise ``NotReady``."""
        if not await self.until(client.service_is_ready, min(timeout, 5.0)):
            raise NotReady(f"no node offers {client.srv_name}")
        future = client.call_async(request or client.srv_type.Request())
        await self.until(lambda: future.done() or not client.service_is_ready(), timeout)
        if not future.done():
            client.remove_pending_request(future)
            raise NotReady(f"{client.srv_name} did not answer")
        return future.result()

    async def until(self, condition: Callable[[], object], timeout: float = math.inf) -> bool:
        """Wait for a condition. On True it still holds when the caller goes on."""
        deadline = time.monotonic() + timeout
        while not condition():
            if time.monotonic() > deadline:
                return False
            if self._poller.is_canceled():
                self._poller.reset()
            self._sleepers.append(Future(executor=self.executor))
            await self._sleepers[-1]
        return True

    async def in_background(
        self, work: Callable[[], T], thread: concurrent.futures.Executor | None = None
    ) -> T:
        """Run slow work on ``thread`` or the node's own worker thread, after the work that is already there."""
        executor = self.executor
        assert executor is not None
        finished: Future = Future(executor=executor)

        def resume(_: object) -> None:
            finished.set_result(None)
            executor.wake()

        job = (thread or self._worker).submit(work)
        self._jobs = [other for other in self._jobs if not other.done()] + [job]
        job.add_done_callback(resume)
        await finished
        return job.result()

    def spawn(self, routine: Callable[[], Awaitable[None]]) -> Future:
        """Start a coroutine. If it raises, the process ends."""
        assert self.executor is not None
        return self.executor.create_task(routine)

    def _wake_sleepers(self) -> None:
        sleepers, self._sleepers = self._sleepers, []
        if not sleepers:
            self._poller.cancel()
        for sleeper in sleepers:
            sleeper.set_result(None)

    async def _start_and_announce(self) -> None:
        await self.start()
        self.announce("ready")

    @classmethod
    def main(cls) -> None:
        """Run the node until a signal, or its own ``exit_status``, ends it."""
        for number in _SIGNALS:
            signal.signal(number, lambda received, _: _received.append(received))
        # rclpy's own handler would close the context before the arm has been told to stop.
        rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
        executor = SingleThreadedExecutor()
        node = None
        try:
            with announcing_compilation(lambda line: get_logger("cml_robot").info(line)):
                node = cls()  # type: ignore[call-arg]
                executor.add_node(node)
                status = node._spin(executor, interrupted=lambda: bool(_received) or _launcher_is_gone())
        except CmlError as error:
            print(f"Error: {error}", file=sys.stderr, flush=True)
            status = 2 if isinstance(error, InputError) else 1
        for number in _SIGNALS:  # a repeated signal can come after Python has dropped its handlers
            signal.signal(number, signal.SIG_IGN)
        if node is not None:
            busy = not all(job.cancel() or job.done() for job in node._jobs)
            node.destroy_node()
            if busy:  # a solver cannot be interrupted, and Python would wait for its thread
                sys.stdout.flush()
                os._exit(status)
        rclpy.try_shutdown()
        sys.exit(status)

    def _spin(self, executor: SingleThreadedExecutor, interrupted: Callable[[], bool]) -> int:
        self.spawn(self._start_and_announce)
        try:
            while self.exit_status is None and not interrupted():
                executor.spin_once(timeout_sec=0.1)
        finally:
            self.is_open = False
            executor.spin_until_future_complete(self.spawn(self.close), timeout_sec=_CLOSING)
        return self.exit_status or 0


def _with_info(callback: Receiver) -> Any:
    gives_info = hasattr(Subscription, "CallbackType")  # Humble does not
    return callback if gives_info else lambda message: callback(message, {})


def _sendable(value: object) -> str:
    """As text that a message or the log can hold: rclpy dies of a lone surrogate, and cuts at a NUL."""
    return str(value).encode(errors="backslashreplace").decode().replace("\0", "\\0")


def _launcher_is_gone() -> bool:
    """A launcher that was killed could not end its nodes, so they end themselves."""
    try:
        if LAUNCHER_VARIABLE in os.environ:
            os.kill(int(os.environ[LAUNCHER_VARIABLE]), 0)
    except (ProcessLookupError, PermissionError):
        return True
    return False
