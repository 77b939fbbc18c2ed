"""The executor's scene. Its messages pass through as bytes, and another process reads and proves them."""

from __future__ import annotations

import math
import os
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

from rclpy.qos import HistoryPolicy, QoSProfile
from std_msgs.msg import String
from visualization_msgs.msg import MarkerArray

from cml_robot.errors import ExecutionError, InputError
from cml_robot.execution.outlines import SceneOutline
from cml_robot.execution.path_proof import PathProof
from cml_robot.execution.run import Run
from cml_robot.execution.scene_backlog import Batch, Loss, MarkerTopic, SceneBacklog
from cml_robot.execution.worker import Worker
from cml_robot.geometry.shapes import Shape
from cml_robot.robot.robot import Robot
from cml_robot.ros.bringup.graph import LAUNCHER_VARIABLE
from cml_robot.ros.conversions import frames
from cml_robot.ros.nodes.scene_reader import Question, SceneReader, Verdict
from cml_robot.ros.runtime import names
from cml_robot.ros.runtime.arrivals import Gaps, arrival
from cml_robot.ros.runtime.node import CmlNode, NotReady, latched
from cml_robot.ros.runtime.shared_value import Owned, Payload

SCENE_TIMEOUT = 0.03  # s; with the braking's own time, a stop is then sent within 50 ms
# Among a tracker's hundreds of reports in a run, some always meet a busy moment.
OBJECT_TIMEOUT = 0.25  # s
_PATIENCE = 25.0  # s for which a call waits for a scene to be read


class SceneKeeper:
    """Keeps the newest scene, and stops a run that is not proved clear in it soon enough.

    Args:
        moving: Gives the run that is on its way and has not been stopped, if there is one.
        stop: Takes the reason, and when its cause arrived by ``time.monotonic()``.
        object_tolerance: How far a tracker's noise may move an object, m.
    """

    def __init__(
        self,
        node: CmlNode,
        robot: Robot,
        simulated: bool,
        moving: Callable[[], Run | None],
        stop: Callable[[str, float], None],
        object_tolerance: float,
    ) -> None:
        self.finding = ""  # against a scene whose verdict came after the arm was stopped for it
        self._node = node
        self._robot = robot
        self._moving = moving
        self._stop = stop
        self._object_tolerance = object_tolerance
        self._given_frames = self._frames = frames.given_frames(node, robot, simulated)
        self._backlog = SceneBacklog()
        self._gaps = Gaps()  # it tells publishers apart, and so topics
        self._has_arrived = simulated
        self._scene: SceneOutline | None = None
        self._problem = ""
        self._objects_data = b""
        self._objects_problem = ""
        self._mismatch = ""
        self._proof: PathProof | None = None
        self._workers_proof: PathProof | None = None
        self._worker: Worker[Question, Verdict] | None = self._new_worker()
        self._thread = ThreadPoolExecutor(1)  # only waits for the worker
        self._is_reading = True  # until ``start``
        self._timeout = SCENE_TIMEOUT
        self._object_timeout = OBJECT_TIMEOUT
        self._was_late = False
        self._alarm = node.every(SCENE_TIMEOUT, self._check_deadline)
        self._known = Owned(node, names.KNOWN_SCENE, self._catch_up)
        self._objects = Owned(node, names.KNOWN_OBJECTS, self._catch_up_on_objects)
        every_message = QoSProfile(history=HistoryPolicy.KEEP_ALL)
        node.listen_raw(
            MarkerArray, names.OBSTACLES, partial(self._receive_markers, "markers"), every_message
        )
        node.listen_raw(MarkerArray, names.OBJECTS, partial(self._receive_markers, "objects"), every_message)
        node.listen_raw(String, names.SCENE, self._receive_written, 100)
        if frames.TFMessage is not None:
            node.subscribe_raw(frames.TFMessage, frames.TOPIC, self._receive_transforms, latched(100))

    async def start(self) -> None:
        """Return once the worker has answered for the first time."""
        self._backlog.ask(time.monotonic())
        await self._read_batch()
        self._is_reading = False
        self._attend()

    def close(self) -> None:
        if self._worker is not None:
            self._worker.close()

    def understood(self) -> SceneOutline:
        """The scene that was read last. Raises a ``CmlError`` if there is none, or it is not understood."""
        if self._problem:
            raise InputError(self._problem)
        if self._scene is None or not self._has_arrived:
            raise NotReady(
                f"no scene has arrived on /{names.OBSTACLES} or /{names.SCENE}, not even an empty one"
            )
        return self._scene

    @property
    def holding(self) -> tuple[Shape, ...]:
        """What the scene that was last understood fixes to the tool."""
        return () if self._scene is None else self._scene.holding

    def check_certified(self) -> None:
        """Raise a ``CmlError`` unless the scene that was read last is that of the expected run's plan."""
        self.understood()
        if self._mismatch:
            raise ExecutionError(self._mismatch)

    def expect(self, run: Run, timeout: float, object_timeout: float) -> None:
        """Make ready to prove ``run`` in new scenes, each within ``timeout`` s of its arrival.

        Args:
            object_timeout: The same for a report of objects, if it is longer.
        """
        self._proof = run.proof
        self._timeout = timeout
        self._object_timeout = max(object_timeout, timeout)
        self._was_late = False
        self.finding = ""
        self._backlog.ask(time.monotonic())
        self._attend()

    async def end_run(self, run: Run) -> None:
        """Bring the objects up to date, which the scene did not follow while they moved as planned."""
        if run.plan.scene.objects:
            self._backlog.end_job(run.handling_stage, time.monotonic())
            self._attend()
            # What the caller sends after the run's answer must count as newer than this.
            batch = self._backlog.newest
            await self._node.until(
                lambda: self._backlog.has_finished(batch) or not self._node.is_open, _PATIENCE
            )

    async def until_read(self, cancelled: Callable[[], object]) -> None:
        """Return when no message waits, or when ``cancelled`` holds."""
        if not await self._node.until(lambda: cancelled() or not self._backlog.pending, _PATIENCE):
            raise _still_reading()

    async def _catch_up(self) -> None:
        await self._read_what_was_sent()
        self._share(self.understood())

    async def _catch_up_on_objects(self) -> None:
        await self._read_what_was_sent()
        if self._objects_problem:
            raise InputError(self._objects_problem)
        self._objects.publish(Payload(self._objects_data))

    async def _read_what_was_sent(self) -> None:
        await self._node.settle()
        if not await self._node.until(partial(self._backlog.has_finished, self._backlog.newest), _PATIENCE):
            raise _still_reading()

    def _receive_written(self, data: bytes, info: Mapping[str, Any]) -> None:
        self._backlog.add_written(data, arrival(info))
        self._attend()

    def _receive_markers(self, topic: MarkerTopic, data: bytes, info: Mapping[str, Any]) -> None:
        if missed := self._gaps.before(info):
            loss = Loss(f"{missed} message(s) never arrived; give the publisher a deeper queue")
            self._backlog.add_markers(loss, arrival(info), topic)
        self._backlog.add_markers(data, arrival(info), topic)
        self._attend()

    def _receive_transforms(self, data: bytes, info: Mapping[str, Any]) -> None:
        self._backlog.add_transforms(data, arrival(info))
        self._attend()

    def _attend(self) -> None:
        self._check_deadline()
        if self._backlog.pending and not self._is_reading:
            self._is_reading = True
            self._node.spawn(self._read_all)

    def _check_deadline(self) -> None:
        """Stop an arm whose scene is overdue, or set the alarm for when it would be."""
        self._alarm.cancel()
        if not self._backlog.pending or self._moving() is None:
            return
        deadlines = [
            (self._backlog.urgent_since, self._timeout, "scene_timeout"),
            (self._backlog.since, self._object_timeout, "object_timeout"),
        ]
        since, timeout, setting = min(deadlines, key=lambda deadline: deadline[0] + deadline[1])
        left = since + timeout - time.monotonic()
        if left > 0:
            self._alarm.timer_period_ns = math.ceil(left * 1e9)
            self._alarm.reset()
            return
        self._was_late = True
        limit = f"{1000 * timeout:g} ms ({setting})"
        self._stop(f"the scene changed, and the path was not proved clear in it within {limit}", since)

    async def _read_all(self) -> None:
        while self._backlog.pending and self._node.is_open:
            await self._read_batch()
        self._is_reading = False

    async def _read_batch(self) -> None:
        run = self._moving()
        worker = self._worker = self._worker or self._new_worker()
        batch = self._backlog.take()
        proof = None if self._proof is self._workers_proof else self._proof
        self._workers_proof = self._proof
        question = Question(batch, proof, None if run is None else run.progress.reached)
        try:
            verdict = await self._node.in_background(partial(worker.call, question), self._thread)
        except ExecutionError as error:
            if not self._node.is_open:
                return
            verdict = self._lose_worker(f"the scene's reader failed: {error}", bool(batch.transforms))
        self._has_arrived = self._has_arrived or batch.written is not None or bool(batch.markers)
        self._backlog.finish()
        self._judge(verdict, run, batch.since)  # first, because a stop must not wait for the publishing
        self._check_deadline()
        self._publish(verdict, batch)

    def _new_worker(self) -> Worker[Question, Verdict]:
        # It is no node of the launcher's: it ends with the executor.
        environment = {name: value for name, value in os.environ.items() if name != LAUNCHER_VARIABLE}
        return Worker(SceneReader(self._robot, self._frames, self._object_tolerance), environment)

    def _lose_worker(self, cause: str, had_transforms: bool) -> Verdict:
        self._worker = None
        self._workers_proof = None
        self._backlog.lose_all_read(Loss(cause))
        if had_transforms:  # any frame may have moved
            self._frames = self._given_frames
        problem = f"the scene is not understood; send all of it again: {cause}"
        return Verdict(problem=problem, objects_problem=problem)

    def _judge(self, verdict: Verdict, run: Run | None, since: float) -> None:
        if run is not None:
            run.enter_scene(verdict.checkers)
        if self._was_late:
            self.finding = self.finding or verdict.problem or verdict.objection
        if verdict.problem and self._moving() is not None:
            self._stop(verdict.problem, since)
        elif verdict.objection:
            self._stop(f"the scene changed: {verdict.objection}", since)

    def _publish(self, verdict: Verdict, batch: Batch) -> None:
        # A tracker's every report would repeat a refusal.
        is_news = verdict.problem != self._problem or not batch.objects
        self._problem = verdict.problem
        self._objects_problem = verdict.objects_problem
        self._mismatch = verdict.mismatch
        self._objects_data = verdict.objects or self._objects_data
        self._frames = verdict.frames or self._frames
        for frame, reason in verdict.refused_frames.items():
            self._node.announce("frame_refused", frame=frame, reason=reason)
        if verdict.problem:
            if is_news:
                self._node.announce("scene_refused", reason=verdict.problem)
            return
        scene = self._scene = verdict.scene or self._scene
        if not self._has_arrived or scene is None:
            return
        # A tracker's noise would keep every other node busy, so it is shared only when one asks.
        is_noise = verdict.scene is None or (verdict.is_noise and batch.written is None)
        if (not is_noise or not self._known.payload.data) and self._share(scene):
            self._node.announce("scene_changed", obstacles=scene.obstacles, objects=scene.objects)

    def _share(self, scene: SceneOutline) -> bool:
        """Publish the scene for the other nodes. Return whether it was new to them."""
        is_new = scene.data != self._known.payload.data
        if is_new:
            self._known.publish(Payload(scene.data))
        return is_new


def _still_reading() -> NotReady:
    return NotReady(
        f"what came on /{names.OBSTACLES}, /{names.OBJECTS} or /{names.SCENE} is still being read"
    )
