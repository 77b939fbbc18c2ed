"""Recording /joint_states at full rate while the prior trains, with the fitter and learner as real processes."""

from __future__ import annotations

import contextlib
import importlib.util
import json
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from benchmarks.private_graph import private_graph
from benchmarks.results import MissingInput, Results
from cml_robot.robot.robot import Robot
from cml_robot.ros.bringup.graph import NodeSpec
from cml_robot.store.store import Store

_SKILL = "recording"
_TICK = 1e-6  # rad; the last joint counts the messages, so that the stored take shows which are missing


class _Recorded(NamedTuple):
    sent: int  # messages
    sent_before: int  # while the recording started; it has some of those
    received: int  # by the fitter's count, as is the next
    lost: int
    delay: float  # s from the call of stop to its answer
    is_stored: bool
    answer: str


def run(results: Results) -> None:
    if importlib.util.find_spec("rclpy") is None:
        raise MissingInput("this benchmark needs ROS 2")
    robot = Robot.load("panda")
    seconds = 6 if results.quick else 60
    with _graph(robot) as (node, fitter, store):
        user = _User(node, robot)
        user.wait_for(lambda: user.events("learning_started"))
        whole = user.record(500, seconds, reliable=True)
        missing = _missing_on_disk(store, robot, whole.sent) if whole.is_stored else whole.sent
        broken = user.record(1000, 6, reliable=False, freeze=fitter)
        trained = not user.events("prior_updated", "prior_unchanged", "learning_failed")
    runs = {"Reliable, 500 Hz": whole, "Best-effort, 1 kHz, fitter frozen for 3 s": broken}
    results.table(
        ["Publisher", "Sent", "Reported lost", "Stop to answer, s", "Stored"],
        [[name, each.sent, each.lost, f"{each.delay:.2f}", each.is_stored] for name, each in runs.items()],
    )
    results.target("the prior trains throughout", str(trained), trained)
    results.target(
        "a reliable publisher loses no sample", f"{missing} of {whole.sent}", missing == whole.lost == 0
    )
    accounted_for = broken.received + broken.lost - broken.sent
    results.target(
        "best-effort losses are counted, and a take with a long gap is refused",
        f"{broken.received} received and {broken.lost} lost of {broken.sent}, after {broken.sent_before} at rest",
        not broken.is_stored and "gap" in broken.answer and 0 <= accounted_for <= broken.sent_before,
    )


def _missing_on_disk(store: Store, robot: Robot, sent: int) -> int:
    take = store.tasks(_SKILL)[-1].demonstrations[-1]
    numbers = np.round((take.positions[:, -1] - robot.home[-1]) / _TICK)
    return len(np.setdiff1d(np.arange(1, sent + 1), numbers))


@contextlib.contextmanager
def _graph(robot: Robot) -> Iterator[tuple[Any, subprocess.Popen[bytes], Store]]:
    import rclpy

    with private_graph(robot, _SKILL) as store, contextlib.ExitStack() as stack:
        for spec in (
            NodeSpec("learner", {"steps": 10**8}, "error"),
            NodeSpec("fitter", {"skill": _SKILL}, "error"),
        ):
            process = subprocess.Popen(
                [sys.executable, "-m", f"cml_robot.ros.nodes.{spec.name}", "--ros-args", *spec.ros_arguments]
            )
            stack.callback(process.wait)
            stack.callback(process.terminate)
        rclpy.init(args=[])
        stack.callback(rclpy.try_shutdown)
        yield rclpy.create_node("recording_benchmark"), process, store


class _User:
    def __init__(self, node: Any, robot: Robot) -> None:
        from std_msgs.msg import String
        from std_srvs.srv import Trigger

        from cml_robot.ros.runtime.node import latched

        self._node, self._robot, self._request = node, robot, Trigger.Request()
        self._heard: list[dict[str, Any]] = []
        node.create_subscription(
            String, "/cml/events", lambda m: self._heard.append(json.loads(m.data)), latched(50)
        )
        self._start, self._stop = (node.create_client(Trigger, f"/cml/record/{n}") for n in ("start", "stop"))

    def events(self, *kinds: str) -> list[dict[str, Any]]:
        return [event for event in self._heard if event["event"] in kinds]

    def wait_for(self, condition: Callable[[], object], meanwhile: Callable[[], None] = lambda: None) -> None:
        import rclpy

        deadline = time.monotonic() + 120
        while not condition():
            if time.monotonic() > deadline:
                raise TimeoutError(self._heard)
            meanwhile()
            rclpy.spin_once(self._node, timeout_sec=0.02)

    def record(
        self, rate: int, seconds: int, reliable: bool, freeze: subprocess.Popen[bytes] | None = None
    ) -> _Recorded:
        from rclpy.qos import QoSProfile, ReliabilityPolicy
        from sensor_msgs.msg import JointState

        policy = ReliabilityPolicy.RELIABLE if reliable else ReliabilityPolicy.BEST_EFFORT
        publisher = self._node.create_publisher(
            JointState, "/joint_states", QoSProfile(depth=100, reliability=policy)
        )
        count, home = rate * seconds, self._robot.home

        numbers = []

        def send(number: int) -> None:
            numbers.append(number)
            positions = home + np.array([0.8 * number / count, 0, 0, 0, 0, 0, _TICK * number])
            message = JointState(name=self._robot.joint_names, position=positions.tolist())
            message.header.stamp = self._node.get_clock().now().to_msg()
            publisher.publish(message)

        self.wait_for(lambda: self._start.service_is_ready() and self._stop.service_is_ready())
        started = self._start.call_async(self._request)
        self.wait_for(started.done, lambda: send(0))
        sent_before = len(numbers)
        began = time.monotonic()
        try:
            for number in range(1, count + 1):
                time.sleep(max(0.0, began + number / rate - time.monotonic()))
                if freeze and number in (rate, 4 * rate):
                    freeze.send_signal(signal.SIGSTOP if number == rate else signal.SIGCONT)
                send(number)
        finally:
            if freeze:
                freeze.send_signal(signal.SIGCONT)
        ended = time.monotonic()
        self._heard = [event for event in self._heard if event["event"] != "recording_stopped"]
        stopped = self._stop.call_async(self._request)
        self.wait_for(stopped.done)
        answered = time.monotonic()
        self._node.destroy_publisher(publisher)
        if not started.result().success:
            raise RuntimeError(started.result().message)
        self.wait_for(lambda: self.events("recording_stopped"))
        counts = self.events("recording_stopped")[-1]
        answer = stopped.result()
        delay = answered - ended
        return _Recorded(
            count, sent_before, counts["messages"], counts["lost"], delay, answer.success, answer.message
        )
