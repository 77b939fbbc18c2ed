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
from typing import Any

import numpy as np

from benchmarks.private_graph import private_graph
from benchmarks.results import MissingInput, Results
from cml_robot.robot.robot import Robot
from cml_robot.ros.bringup.graph import NodeSpec
from cml_robot.store.store import Store

_SKILL = "recording"
_TICK = 1e-6  # rad; the last joint counts the messages, so that the stored take shows which are missing


def run(results: Results) -> None:
    if importlib.util.find_spec("rclpy") is None:
        raise MissingInput("this benchmark needs ROS 2")
    robot, seconds = Robot.load("panda"), 6 if results.quick else 60
    with _graph(robot) as (node, fitter, store):
        user = _User(node, robot)
        user.wait_for(lambda: user.events("learning_started"))
        runs = {
            "Reliable, 500 Hz": user.record(store, 500, seconds, reliable=True),
            "Best-effort, 1 kHz, fitter frozen for 3 s": user.record(store, 1000, 6, False, freeze=fitter),
        }
        trained = not user.events("prior_updated", "prior_unchanged", "learning_failed")
    results.table(
        ["Publisher", "Sent", "Seconds", "Missing on disk", "Reported lost", "Stop to stored, s"],
        [[name, *figures] for name, figures in runs.items()],
    )
    (sent, _, missing, lost, _), (_, _, dropped, counted, _) = runs.values()
    results.target("the prior trains throughout", str(trained), trained)
    results.target("a reliable publisher loses no sample", f"{missing} of {sent}", missing == lost == 0)
    results.target("best-effort losses are counted", f"{counted} of {dropped}", counted == dropped)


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
        self,
        store: Store,
        rate: int,
        seconds: int,
        reliable: bool,
        freeze: subprocess.Popen[bytes] | None = None,
    ) -> tuple[int, float, int, int, float]:
        """Return messages sent, in what time, missing on disk, reported lost, and the time that stop took."""
        from rclpy.qos import QoSProfile, ReliabilityPolicy
        from sensor_msgs.msg import JointState

        policy = ReliabilityPolicy.RELIABLE if reliable else ReliabilityPolicy.BEST_EFFORT
        publisher = self._node.create_publisher(
            JointState, "/joint_states", QoSProfile(depth=100, reliability=policy)
        )
        count, home = rate * seconds, self._robot.home

        def send(number: int) -> None:
            positions = home + np.array([0.8 * number / count, 0, 0, 0, 0, 0, _TICK * number])
            message = JointState(name=self._robot.joint_names, position=positions.tolist())
            message.header.stamp = self._node.get_clock().now().to_msg()
            publisher.publish(message)

        self.wait_for(lambda: self._start.service_is_ready() and self._stop.service_is_ready())
        started = self._start.call_async(self._request)
        self.wait_for(started.done, lambda: send(0))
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
        if not stopped.result().success:
            raise RuntimeError(f"{started.result().message}; {stopped.result().message}")
        self.wait_for(lambda: self.events("recording_stopped"))
        take = store.tasks(_SKILL)[-1].demonstrations[-1]
        numbers = np.round((take.positions[:, -1] - home[-1]) / _TICK)
        missing = len(np.setdiff1d(np.arange(1, count + 1), numbers))
        lost = self.events("recording_stopped")[-1]["lost"]
        return count, round(ended - began, 1), missing, lost, round(answered - ended, 2)
