"""The executor's scene. Its messages pass through as bytes, and another process reads and proves them."""

from __future__ import annotations

import math
import os
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any

from rclpy.qos import HistoryPolicy, QoSProfile
from std_msgs.msg import String
from visualization_msgs.msg import MarkerArray

from cml_robot.errors import CmlError, ExecutionError, InputError
from cml_robot.execution.arm_state import ArmState
from cml_robot.execution.outlines import SceneOutline
from cml_robot.execution.path_proof import PathProof
from cml_robot.execution.prover import Finding
from cml_robot.execution.reporters import Reporters
from cml_robot.execution.run import Run, RunOptions
from cml_robot.execution.scene_backlog import Batch, Loss, MarkerTopic, SceneBacklog, Stated
from cml_robot.execution.worker import Worker
from cml_robot.geometry.shapes import Shape
from cml_robot.robot.robot import Robot
from cml_robot.ros.bringup.graph import LAUNCHER_VARIABLE
from cml_robot.ros.conversions import frames
from cml_robot.ros.nodes.cameras import Cameras
from cml_robot.ros.nodes.moveit_feed import MoveItFeed
from cml_robot.ros.nodes.scene_reader import Question, SceneReader, Verdict
from cml_robot.ros.runtime import names
from cml_robot.ros.runtime.arrivals import Gaps, arrival
from cml_robot.ros.runtime.node import CmlNode, NotReady, latched
from cml_robot.ros.runtime.shared_value import Owned, Payload

SCENE_TIMEOUT = 0.03  # s; with the braking's own time, a stop is then sent within 50 ms
# Among a tracker's hundreds of reports in a run, some always meet a busy moment.
OBJECT_TIMEOUT = 0.25  # s
_REPLANNING_TIMEOUT = 0.1  # s; the reader has new plans to prove too
_PATIENCE = 25.0  # s for which a call waits for a scene to be read
_SILENCE_PERIOD = 0.05  # s between looks for a source that has fallen silent
_TOPICS: dict[MarkerTopic, str] = {"markers": names.OBSTACLES, "objects": names.OBJECTS}


@dataclass
class _Trial:
    """A plan that is to take over, until its verdict has come."""

    data: bytes
    options: RunOptions
    take: Callable[[Run], bool]
    outcome: bool | str | None = None  # whether it was taken, or why it does not hold


class SceneKeeper:
    """Keeps the newest scene, and stops a run that is not proved clear in it soon enough.

    Args:
        moving: Gives the run that is on its way and has not been stopped, if there is one.
        stop: Takes the reason, when its cause arrived by ``time.monotonic()``, and whether another plan may mend it.
        object_tolerance: How far a tracker's noise may move an object, m.

    Attributes:
        late_objection: Against a scene whose verdict came after the arm was stopped for it.
        objection_since: When the scene came that blocks the moving arm farther on; infinite if none does.
        on_new_options: Is called when the YAML's options for the motion change.
    """

    def __init__(
        self,
        node: CmlNode,
        robot: Robot,
        simulated: bool,
        arm: ArmState,
        moving: Callable[[], Run | None],
        stop: Callable[[str, float, bool], None],
        object_tolerance: float,
    ) -> None:
        self.late_objection = ""
        self.objection_since = math.inf
        self.on_new_options: Callable[[], None] = lambda: None
        self._node = node
        self._arm = arm
        self._moving = moving
        self._stop = stop
        self._given_frames = self._frames = frames.given_frames(node, robot, simulated)
        self._backlog = SceneBacklog()
        self._gaps = Gaps()  # it tells publishers apart, and so topics
        self._reporters = Reporters()
        self.cameras = Cameras(node, self._reporters, self._receive_cloud)
        if moveit_topic := node.setting(
            "planning_scene", "", "MoveIt's topic, such as monitored_planning_scene"
        ):
            MoveItFeed(node, moveit_topic, self._receive_moveit)
        self._new_reader = partial(
            SceneReader,
            robot,
            object_tolerance=object_tolerance,
            rules=self.cameras.rules,
            follows_moveit=bool(moveit_topic),
        )
        self._has_arrived = simulated
        self._scene: SceneOutline | None = None
        self._verdict = Verdict()  # the last
        self._objects_data = b""
        self._run: Run | None = None  # from when it is expected until its job is done or given up
        self._is_expected = False
        self._replans = False
        self._workers_proof: PathProof | None = None
        self._wishes: set[str] = set()  # the flags that the next ``Question`` is to have set
        self._trial: _Trial | None = None
        self._worker: Worker[Question, Verdict] | None = self._new_worker()
        self._thread = ThreadPoolExecutor(1)  # only waits for the worker
        self._is_reading = True  # until ``start``
        self._timeout = SCENE_TIMEOUT
        self._object_timeout = OBJECT_TIMEOUT
        self._was_late = False
        self._alarm = node.every(SCENE_TIMEOUT, self._check_deadline)
        node.every(_SILENCE_PERIOD, self._check_silence)
        self._known = Owned(node, names.KNOWN_SCENE, self._catch_up)
        self._objects = Owned(node, names.KNOWN_OBJECTS, self._catch_up_on_objects)
        every_message = QoSProfile(history=HistoryPolicy.KEEP_ALL)
        for field, topic in _TOPICS.items():
            node.listen_raw(MarkerArray, topic, partial(self._receive_markers, field), every_message)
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

    def understood(self, goes_on: bool = False) -> SceneOutline:
        """The scene that was read last. Raises a ``CmlError`` if there is none, or it is not understood.

        Args:
            goes_on: It is for the rest of a stopped job, which knows what the hand holds.
        """
        if problem := self._verdict.problem or self._reporters.fault(time.monotonic()):
            raise InputError(problem)
        if self._verdict.hand_problem and not goes_on:
            raise InputError(self._verdict.hand_problem)
        if self._scene is None or not self._has_arrived:
            raise NotReady(
                f"no scene has arrived on /{names.OBSTACLES} or /{names.SCENE} or from a client, not even an empty one"
            )
        return self._scene

    @property
    def holding(self) -> tuple[Shape, ...]:
        """What the scene that was last understood fixes to the tool."""
        return () if self._scene is None else self._scene.holding

    def expect(self, run: Run, timeout: float, object_timeout: float, replans: bool) -> None:
        """Make ready to prove ``run`` in new scenes, each within ``timeout`` s of its arrival.

        Args:
            object_timeout: The same for a report of objects or a cloud, if it is longer.
            replans: A blocked run goes on for as long as it can still brake in time.
        """
        self._run = run
        self._is_expected = True
        self._replans = replans
        self._timeout = max(timeout, _REPLANNING_TIMEOUT) if replans else timeout
        self._object_timeout = max(object_timeout, self._timeout)
        self._was_late = False
        self.late_objection = ""
        self.objection_since = math.inf
        self._ask()

    def check_certified(self) -> None:
        """Raise a ``CmlError`` unless the expected run is proved in the scene that was read last."""
        assert self._run is not None
        self.understood(goes_on=self._run.plan.first_knot > 0)
        if objection := self._run.finding.objection:
            raise ExecutionError(
                f"the scene has changed since the plan was certified: {objection}; plan again"
            )

    def settle_on(self, run: Run | None) -> None:
        """Nothing is about to start. ``run`` is a stopped one whose job may still go on."""
        self._run = run
        self._is_expected = False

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
        """Return when no message waits but a tracker's or a camera's latest, or when ``cancelled`` holds."""
        backlog = self._backlog
        batch = backlog.newest

        def is_read() -> bool:
            return backlog.has_finished(batch) and backlog.urgent_since == math.inf

        if not await self._node.until(lambda: cancelled() or is_read(), _PATIENCE):
            raise _still_reading()

    async def situation(self, fresh: bool = False) -> bytes:
        """The setup for planning the rest of the run. With ``fresh``, it has all that was sent before this call."""
        if fresh:
            await self._node.settle()
        if fresh or self._verdict.situation is None:
            await self._answered("wants_situation")
        self.understood(goes_on=True)
        if not isinstance(self._verdict.situation, bytes):
            raise ExecutionError(self._verdict.situation or "the scene is still being read")
        return self._verdict.situation

    async def try_out(self, data: bytes, options: RunOptions, take: Callable[[Run], bool]) -> bool:
        """Prove a plan in the latest scene. If it holds, offer its run to ``take`` at once, and return that's answer."""
        trial = self._trial = _Trial(data, options, take)
        self._ask(is_urgent=False)
        await self._node.until(lambda: trial.outcome is not None or not self._node.is_open, _PATIENCE)
        if isinstance(trial.outcome, str):
            raise ExecutionError(trial.outcome)
        return bool(trial.outcome)

    async def set_scene(self, scene: Stated) -> None:
        """As YAML would. Return once it is in force, or raise why it is not understood."""
        self._reporters.hear(f"/{names.SCENE}", time.monotonic())
        self._backlog.add_written(scene, time.monotonic())
        await self._answered("shares")
        self.understood(goes_on=True)

    def set_task(self, scene: Stated, counts_as_scene: bool) -> None:
        """Add a task's scene in place of the last one's."""
        self._backlog.add_task(scene, time.monotonic())
        self._has_arrived = self._has_arrived or counts_as_scene

    async def whole(self) -> bytes:
        """The bytes of the setup, with all that has arrived."""
        await self._node.settle(waits=False)
        await self._answered("shares")
        whole = self.understood()
        self._share(whole)
        return whole.data

    def let_go(self) -> None:
        """The hand is empty, whatever the last job left in it."""
        self._backlog.let_go(time.monotonic())
        self._attend()

    def forget_cameras(self, but: str) -> None:
        """See ``Cameras.name_all``."""
        self.cameras.name_all(but)
        self._ask(is_urgent=False)

    def _ask(self, is_urgent: bool = True) -> None:
        self._backlog.ask(time.monotonic(), is_urgent)
        self._attend()

    async def _answered(self, wish: str) -> None:
        """Ask with a flag of ``Question`` set, and keep it so until an answer to that is the last one."""
        self._wishes.add(wish)
        try:
            self._ask(is_urgent=False)
            if not await self._node.until(
                partial(self._backlog.has_finished, self._backlog.newest), _PATIENCE
            ):
                raise _still_reading()
        finally:
            self._wishes.discard(wish)

    async def _catch_up(self) -> None:
        await self._node.settle()
        await self._answered("shares")
        self._share(self.understood())

    async def _catch_up_on_objects(self) -> None:
        await self._node.settle()
        if not await self._node.until(partial(self._backlog.has_finished, self._backlog.newest), _PATIENCE):
            raise _still_reading()
        if self._verdict.objects_problem:
            raise InputError(self._verdict.objects_problem)
        self._objects.publish(Payload(self._objects_data))

    def _receive_written(self, data: bytes, info: Mapping[str, Any]) -> None:
        self._reporters.hear(f"/{names.SCENE}", arrival(info))
        self._backlog.add_written(data, arrival(info))
        self._attend()

    def _receive_markers(self, topic: MarkerTopic, data: bytes, info: Mapping[str, Any]) -> None:
        self._reporters.hear(f"/{_TOPICS[topic]}", arrival(info))
        if missed := self._gaps.before(info):
            loss = Loss(f"{missed} message(s) never arrived; give the publisher a deeper queue")
            self._backlog.add_markers(loss, arrival(info), topic)
        self._backlog.add_markers(data, arrival(info), topic)
        self._attend()

    def _receive_moveit(self, message: bytes | Loss, arrived: float) -> None:
        self._backlog.add_markers(message, arrived, "moveit")
        self._attend()

    def _receive_cloud(self, frame: str, data: bytes, arrived: float) -> None:
        self._backlog.add_cloud(frame, data, arrived)
        self._attend()

    def _receive_transforms(self, data: bytes, info: Mapping[str, Any]) -> None:
        self._backlog.add_transforms(data, arrival(info))
        self._attend()

    def _attend(self) -> None:
        self._check_deadline()
        if self._backlog.pending and not self._is_reading:
            self._is_reading = True
            self._node.spawn(self._read_all)

    def _check_silence(self) -> None:
        now = time.monotonic()
        if self._moving() is not None and (fault := self._reporters.fault(now)):
            self._stop(fault, now, False)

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
        self._stop(f"the scene changed, and the path was not proved clear in it within {limit}", since, True)

    async def _read_all(self) -> None:
        while self._backlog.pending and self._node.is_open:
            await self._read_batch()
        self._is_reading = False

    async def _read_batch(self) -> None:
        run = self._run = self._moving() or self._run
        trial = self._trial
        self._trial = None
        worker = self._worker = self._worker or self._new_worker()
        batch = self._backlog.take()
        question = self._question(batch, run, trial)
        try:
            verdict = await self._node.in_background(partial(worker.call, question), self._thread)
        except ExecutionError as error:
            if not self._node.is_open:
                return
            verdict = self._lose_worker(f"the scene's reader failed: {error}", bool(batch.transforms))
        has_spoken = batch.written is not None or bool(batch.markers or batch.clouds or batch.moveit)
        self._has_arrived = self._has_arrived or has_spoken
        self._backlog.finish()
        # First, because a stop must not wait for the publishing.
        if not (trial is not None and self._is_taken(trial, verdict)):
            self._judge(verdict, run, batch.since)
        self._check_deadline()
        self._publish(verdict, batch)
        if trial is not None or verdict.situation is not None or self._moving() is None:
            self._node.nudge()

    def _question(self, batch: Batch, run: Run | None, trial: _Trial | None) -> Question:
        is_moving = self._moving() is not None
        is_news = run is not None and run.proof is not self._workers_proof
        proof = run.proof if run is not None and is_news else None
        self._workers_proof = proof or self._workers_proof
        wishes = dict.fromkeys(self._wishes, True)
        self._wishes.discard("took_candidate")
        return Question(
            batch,
            proof,
            reached=None if run is None else run.job_time,
            proves=is_moving or self._is_expected,
            replans=is_moving and self._replans,
            candidate=None if trial is None or not is_moving else (trial.data, trial.options),
            cameras=frozenset(self.cameras.frames),
            joints=self._arm.history if batch.clouds else None,
            **wishes,
        )

    def _new_worker(self) -> Worker[Question, Verdict]:
        # It is no node of the launcher's: it ends with the executor.
        environment = {name: value for name, value in os.environ.items() if name != LAUNCHER_VARIABLE}
        return Worker(self._new_reader(self._frames), environment)

    def _lose_worker(self, cause: str, had_transforms: bool) -> Verdict:
        self._worker = None
        self._workers_proof = None
        self._backlog.lose_all_read(Loss(cause))
        if had_transforms:  # any frame may have moved
            self._frames = self._given_frames
        problem = f"the scene is not understood; send all of it again: {cause}"
        return Verdict(problem=problem, objects_problem=problem)

    def _is_taken(self, trial: _Trial, verdict: Verdict) -> bool:
        candidate = verdict.candidate
        if not isinstance(candidate, Run) or verdict.problem:
            trial.outcome = verdict.problem or str(candidate or "the arm is no longer moving")
            return False
        try:
            trial.outcome = trial.take(candidate)
        except CmlError as error:
            trial.outcome = str(error)
        if trial.outcome is not True:
            return False
        self._run = candidate
        self._workers_proof = candidate.proof
        self._wishes.add("took_candidate")
        self.objection_since = math.inf
        verdict.situation = None
        return True

    def _judge(self, verdict: Verdict, run: Run | None, since: float) -> None:
        finding = verdict.finding or Finding()
        if run is not None and verdict.finding is not None:
            run.enter_scene(finding)
        if self._was_late:
            self.late_objection = self.late_objection or verdict.problem or finding.objection
        self.objection_since = min(self.objection_since, since) if finding.objection else math.inf
        if self._moving() is None:
            return
        if verdict.problem:
            self._stop(verdict.problem, since, False)
        elif run is not None and run.must_brake(time.monotonic()):
            self._stop(f"the scene changed: {finding.objection}", since, finding.may_go_round)

    def _publish(self, verdict: Verdict, batch: Batch) -> None:
        # A tracker's or a camera's every report would repeat a refusal.
        is_repeated = verdict.problem == self._verdict.problem and batch.written is None and not batch.markers
        self._verdict = verdict
        self._objects_data = verdict.objects or self._objects_data
        self._frames = verdict.frames or self._frames
        for frame, reason in verdict.refused_frames.items():
            self._node.announce("frame_refused", frame=frame, reason=reason)
        if verdict.problem:
            if not is_repeated:
                self._node.announce("scene_refused", reason=verdict.problem)
            return
        for topic, horizon in verdict.horizons.items():
            self._reporters.expect(f"/{topic}", horizon, "the horizon of an obstacle that moves")
        if verdict.has_new_options:
            self.on_new_options()
        scene = self._scene = verdict.scene or self._scene
        if not self._has_arrived or scene is None:
            return
        # Noise would keep every other node busy, so it is shared only when one asks.
        is_noise = verdict.scene is None or (
            verdict.is_noise and batch.written is None and batch.task is None
        )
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
