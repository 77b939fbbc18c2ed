"""From a camera's serialised message to a running job that is proved in it, as the executor's worker does it."""

from __future__ import annotations

import os
import time
from dataclasses import replace

import numpy as np
from rclpy.serialization import serialize_message

import cml_robot as cml
from benchmarks.arm.methods import peak_bytes
from benchmarks.cell import scene_message
from benchmarks.results import Results
from cml_robot.demo.pick import TABLE, PickLayout, pick_demonstration, pick_obstacle
from cml_robot.execution.joint_history import JointHistory
from cml_robot.execution.run import Run
from cml_robot.execution.scene_backlog import Batch
from cml_robot.execution.worker import Worker
from cml_robot.ros.conversions.clouds import points_to_message
from cml_robot.ros.conversions.formats import Setup
from cml_robot.ros.nodes.scene_reader import Question, SceneReader
from cml_robot.scene.frames import Frames
from cml_robot.simulation.depth_camera import DepthCamera

LONGEST = 0.03  # s
_SIZES = ((640, 480), (2024, 1518))
_VIEW = {"position": [1.3, 0.4, 0.9], "look_at": [0.4, 0, 0.15]}
_ROOM = [cml.Box((0, 0, -0.75), (6, 6, 0.1)), cml.Box((-0.8, 0, 0.5), (0.1, 6, 3))]
_PICTURES = 3  # each with its own noise


def run(results: Results) -> None:
    """The table, a divider, the floor and a wall are only in the cloud. The arm and the objects are in it too."""
    robot = cml.Robot.load("panda")
    rng = np.random.default_rng(0)
    layout = PickLayout()
    shapes = [TABLE, pick_obstacle(layout, rng), *_ROOM]
    reference = cml.fit_reference([pick_demonstration(robot, layout, rng)])
    task = cml.Task(robot, reference, objects=layout.objects, taught_objects=layout.objects)
    rows = []
    with cml.Simulator(robot, shapes) as simulator:
        simulator.set_objects(layout.objects)
        for width, height in _SIZES:
            camera = DepthCamera.read(
                _VIEW | {"width": width, "height": height, "noise": 0.0005}, robot, "camera"
            )
            images = [simulator.look(camera, rng) for _ in range(_PICTURES)]
            messages = [serialize_message(points_to_message(image, "")) for image in images]
            rows.append((width * height, *_measure(task, messages, 10 if results.quick else 60)))
    results.table(
        ["Points", "Median (ms)", "95th percentile (ms)", "Memory (MB)"],
        [
            [f"{count:,}", f"{1000 * median:.1f}", f"{1000 * slow:.1f}", f"{peak / 1e6:.0f}"]
            for count, median, slow, peak in rows
        ],
    )
    (_, median, _, peak), (_, large_median, _, large_peak) = rows
    results.target(
        "a 640 x 480 cloud is read and proved in 30 ms", f"{1000 * median:.1f} ms", median <= LONGEST
    )
    ratios = (large_median / median, large_peak / peak)
    target = "ten times the points take at most ten times the time and memory"
    results.target(target, "{:.1f} and {:.1f} times".format(*ratios), max(ratios) <= 10)


def _measure(task: cml.Task, messages: list[bytes], count: int) -> tuple[float, float, int]:
    """The median and 95th percentile of the elapsed time in s, the pipe included, and the peak of memory in bytes."""
    robot = task.robot
    joints = JointHistory(np.zeros(1), robot.home[None])
    written = serialize_message(scene_message([], task.objects))

    def question(number: int) -> Question:
        batch = Batch(number, clouds={"": messages[number % len(messages)]})
        return Question(batch, reached=0.0, proves=True, cameras=frozenset([""]), joints=joints)

    reader = SceneReader(robot, Frames([robot.base_link]))
    reader(Question(Batch(0, written)))
    seen = Setup.from_bytes(reader(replace(question(0), shares=True)).scene.data).scene
    plan = cml.plan(replace(task, obstacles=seen.fixed_obstacles))
    first = Question(Batch(0, written), Run(robot, plan, 1.0).proof, reached=0.0, proves=True)
    worker = Worker(SceneReader(robot, Frames([robot.base_link])), os.environ)
    seconds = []
    try:
        worker.call(first)
        for number in range(count + 2):
            began = time.perf_counter()
            verdict = worker.call(question(number))
            seconds.append(time.perf_counter() - began)
            if problem := verdict.problem or verdict.finding.objection:
                raise RuntimeError(f"the plan should hold in the cloud: {problem}")
    finally:
        worker.close()
    reader(first)
    return *np.percentile(seconds[2:], [50, 95]), peak_bytes(lambda: reader(question(1)))
