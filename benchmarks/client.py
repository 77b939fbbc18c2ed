"""Job after job through ``cml.Client``, with the nodes and the simulator of ``cml-robot up``."""

from __future__ import annotations

import contextlib
import json
import queue
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import rclpy
from rclpy.executors import SingleThreadedExecutor
from sensor_msgs.msg import JointState
from std_msgs.msg import String
from trajectory_msgs.msg import JointTrajectory

import cml_robot as cml
from benchmarks.private_graph import private_graph
from benchmarks.results import Results
from cml_robot.demo.pick import TABLE, PickLayout, pick_demonstration, pick_obstacle
from cml_robot.ros.runtime import names
from cml_robot.ros.runtime.lifetime import LAUNCHER_VARIABLE

MOVED = 1e-4  # rad from where a joint stood at the request
WARM_JOBS = 20  # after which the caches are full


class Observer:
    """Sees the controller's side: when a command came, when a joint first moved, and what the simulator measured."""

    def __init__(self) -> None:
        self.node = rclpy.create_node("observer")
        self.measured: queue.SimpleQueue[dict] = queue.SimpleQueue()
        self.positions = np.zeros(7)
        self.watch()
        self.node.create_subscription(JointState, names.JOINT_STATES, self._receive_state, 1)
        self.node.create_subscription(JointTrajectory, names.COMMANDED, self._receive_command, 1, raw=True)
        self.node.create_subscription(String, names.EVENTS, self._receive_event, 100)

    def watch(self) -> None:
        self._rest = self.positions
        self.commanded_at = np.inf
        self.moved_at = np.inf

    def _receive_state(self, message: JointState) -> None:
        self.positions = np.array(message.position[:7])
        if np.abs(self.positions - self._rest).max() > MOVED:
            self.moved_at = min(self.moved_at, time.monotonic())

    def _receive_command(self, _: bytes) -> None:
        self.commanded_at = min(self.commanded_at, time.monotonic())

    def _receive_event(self, message: String) -> None:
        if (event := json.loads(message.data))["event"] == "run_measured":
            self.measured.put(event)


@contextlib.contextmanager
def observing() -> Iterator[Observer]:
    rclpy.init(args=[])
    observer = Observer()
    executor = SingleThreadedExecutor()
    executor.add_node(observer.node)
    thread = threading.Thread(target=executor.spin, daemon=True)
    thread.start()
    try:
        yield observer
    finally:
        executor.shutdown()
        thread.join()
        rclpy.shutdown()


def resident_megabytes(launcher: int) -> float:
    """Of this process, the launcher's nodes and their children."""
    mark = f"{LAUNCHER_VARIABLE}={launcher}\0".encode()
    processes = [Path("/proc/self")]
    for folder in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if mark in (folder / "environ").read_bytes():
                children = " ".join(file.read_text() for file in folder.glob("task/*/children")).split()
                processes += [folder, *(Path("/proc", child) for child in children)]
    return sum(int((folder / "statm").read_text().split()[1]) for folder in processes) * 4096 / 1e6


def run(results: Results) -> None:
    robot = cml.Robot.load("panda")
    random = np.random.default_rng(0)
    reference = cml.fit_reference([pick_demonstration(robot, PickLayout(), random)], robot)
    count = 25 if results.quick else 100
    delays = []
    memory = []
    failures = []
    command = [sys.executable, "-m", "cml_robot", "up", "--headless"]
    with contextlib.ExitStack() as stack:
        stack.enter_context(private_graph(robot, "unused"))
        log = stack.enter_context((results.folder / "nodes.log").open("w"))
        launcher = stack.enter_context(subprocess.Popen(command, stdout=log, stderr=log))
        stack.callback(launcher.terminate)
        observer = stack.enter_context(observing())
        arm = stack.enter_context(cml.Client(timeout=120))
        arm.plan(cml.Task(robot, reference, objects=PickLayout().objects))  # waits for the nodes
        time.sleep(5)  # for the others, which this call does not need
        for number in range(1, count + 1):
            layout = PickLayout.random(random)
            obstacles = [TABLE, pick_obstacle(layout, random)]
            task = cml.Task(robot, reference, obstacles, objects=layout.objects, goal=robot.home)
            observer.watch()
            asked = time.monotonic()
            try:
                plan = arm.plan(task)
                planned = time.monotonic()
                arm.execute(plan)
            except cml.CmlError as error:
                failures.append(f"job {number}: {error}")
                continue
            delays.append(np.array([planned, observer.commanded_at, observer.moved_at]) - asked)
            if not (measured := observer.measured.get(timeout=10)).get("job_succeeded"):
                failures.append(f"job {number}: {measured}")
            memory.append(resident_megabytes(launcher.pid))

    for failure in failures:
        results.say(failure)
    moments = ("The plan is back", "The controller has the command", f"A joint has moved by {MOVED} rad")
    quantiles = 1000 * np.percentile(delays, [50, 95, 100], axis=0).T
    results.table(
        ["After the request, ms", "Median", "95th percentile", "Longest"],
        [[moment, *(f"{value:.0f}" for value in row)] for moment, row in zip(moments, quantiles)],
    )
    results.target("every job succeeds", f"{count - len(failures)} of {count}", not failures)
    median, tail, _ = quantiles[-1]
    results.target(
        "the arm moves within 200 ms", f"median {median:.0f} ms, 95th percentile {tail:.0f} ms", tail < 200
    )
    growth = memory[-1] / memory[WARM_JOBS - 1] - 1
    figures = f"{memory[0]:.0f} MB after the first job, {memory[WARM_JOBS - 1]:.0f} after {WARM_JOBS}"
    results.target(
        "memory then grows by under 1%", f"{figures}, {memory[-1]:.0f} after the last", growth < 0.01
    )
