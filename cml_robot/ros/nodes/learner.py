"""The meta-learner: trains each skill's prior on finished tasks, in the background, and publishes it."""

from __future__ import annotations

import contextlib
import importlib
import os
import threading
from collections.abc import Iterable
from functools import partial
from itertools import takewhile
from pathlib import Path

from std_msgs.msg import String, UInt8MultiArray

from cml_robot.errors import CmlError, InputError
from cml_robot.ros.nodes.task_delivery import digest, task_from_bytes
from cml_robot.ros.runtime import names
from cml_robot.ros.runtime.node import CmlNode, latched
from cml_robot.ros.runtime.process import run_node
from cml_robot.ros.runtime.shared_value import Payload
from cml_robot.skills.learner import DEFAULT_STEPS
from cml_robot.skills.prior import Prior
from cml_robot.store.store import Store, StoredTask
from cml_robot.store.training import Intake, SkillBuffer, buffer_tasks, train_skill


class Learner(CmlNode):
    def __init__(self) -> None:
        super().__init__("cml_learner")
        self._robot = self.load_robot()
        self._store = Store()
        self._steps = self.setting("steps", 0, "Meta-gradient steps after each task; 0 for the default")
        path = self.setting("initial_prior", "", "File of the prior that a skill without one starts from")
        self._initial = _read_prior(path) if path else None
        self._digests: dict[tuple[str, int], str] = {}  # of stored tasks; the worker thread's alone
        self._buffers: dict[str, SkillBuffer] = {}  # only `_train_waiting` uses them
        self._waiting: list[str] = []  # skills that may have new tasks in the store
        self._closing = threading.Event()
        self._publisher = self.create_publisher(UInt8MultiArray, names.PRIOR, latched())
        self._receipts = self.create_publisher(String, names.RECEIVED_TASKS, 100)
        self.create_subscription(String, names.WANTED_SKILL, self._offer_skill, latched(100))
        self.create_subscription(UInt8MultiArray, names.FINISHED_TASKS, self._receive, 100)
        self._training = False

    async def start(self) -> None:
        await self.in_background(lambda: os.nice(10))  # planning and the arm come first
        await self.in_background(lambda: importlib.import_module("sklearn.mixture"))

    async def close(self) -> None:
        self._closing.set()
        await self.until(lambda: not self._training, 1.0)

    def _offer_skill(self, message: String) -> None:
        try:
            self._publish(message.data)
        except CmlError as error:
            self.announce("learning_failed", skill=message.data, reason=str(error))
        else:
            self._look_at(message.data)

    def _publish(self, skill: str) -> None:
        """The current prior, which `cml-robot learn` or `restore` may have changed meanwhile."""
        if (prior := self._store.load_prior(skill) or self._initial) is not None:
            self._publisher.publish(Payload(prior.to_bytes(), skill).to_message())

    def _receive(self, message: UInt8MultiArray) -> None:
        self.spawn(partial(self._take_in, Payload.from_message(message)))

    async def _take_in(self, payload: Payload) -> None:
        try:
            key = await self.in_background(partial(self._store_task, payload))
        except Exception as error:
            reason = f"a task was not stored: {self.explain(error)}"
            self.announce("learning_failed", skill=payload.skill, reason=reason)
            return
        self._receipts.publish(String(data=f"{payload.skill}/{key}"))
        self._look_at(payload.skill)

    def _store_task(self, payload: Payload) -> str:
        """Store a task unless it is there already, as when the fitter shares this store. Return its digest."""
        skill = payload.skill
        takes, scene = task_from_bytes(payload.data)
        key = digest(takes)
        stored = [task for task in self._store.tasks(skill) if task.finished]
        for task in reversed(stored):
            if (skill, task.number) not in self._digests:
                with contextlib.suppress(InputError):  # a damaged task is reported when it is learned from
                    self._digests[skill, task.number] = digest(task.demonstrations)
            if self._digests.get((skill, task.number)) == key:
                return key
        for take in takes:
            take.ordered(self._robot.joint_names)  # refuses another robot's
        self._store.add_task(skill, takes, scene)
        return key

    def _look_at(self, skill: str) -> None:
        if skill not in self._waiting:
            self._waiting.append(skill)
        if not self._training:
            self._training = True
            self.spawn(self._train_waiting)

    async def _train_waiting(self) -> None:
        while self._waiting and not self._closing.is_set():
            skill = self._waiting.pop(0)
            try:
                await self._train(skill)
            except Exception as error:
                self._buffers.pop(skill, None)  # the next try starts again from what is on disk
                self.announce("learning_failed", skill=skill, reason=self.explain(error))
        self._training = False

    async def _train(self, skill: str) -> None:
        intake = await self.in_background(partial(self._buffer_tasks, skill))
        buffer = self._buffers[skill]
        for fault in intake.faults:
            self.announce("learning_failed", skill=skill, reason=fault)
        if not intake.new and not (buffer.fresh and intake.added):
            if intake.added and buffer.learner.prior:
                self.announce("prior_unchanged", skill=skill, tasks=int(buffer.learner.prior.tasks))
            return
        self.announce("learning_started", skill=skill, new_tasks=intake.new)
        steps = self._steps or DEFAULT_STEPS
        result = await self.in_background(partial(train_skill, buffer, steps, self._closing.is_set))
        if result.kept:
            self._publish(skill)
        outcome = "prior_updated" if result.kept else "prior_unchanged"
        self.announce(outcome, skill=skill, tasks=int(result.prior.tasks))

    def _buffer_tasks(self, skill: str) -> Intake:
        if skill not in self._buffers or self._buffers[skill].is_stale():
            self._buffers[skill] = SkillBuffer.open(self._store, skill, self._robot, initial=self._initial)
        return buffer_tasks(self._buffers[skill], self._until_closing)

    def _until_closing(self, tasks: list[StoredTask]) -> Iterable[StoredTask]:
        return takewhile(lambda _: not self._closing.is_set(), tasks)


def _read_prior(path: str) -> Prior:
    try:
        return Prior.from_bytes(Path(path).read_bytes())
    except (OSError, InputError) as error:
        raise InputError(f"initial_prior {path}: {error}") from None


def main() -> None:
    run_node(Learner)


if __name__ == "__main__":
    main()
