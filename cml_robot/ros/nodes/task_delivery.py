"""Handing finished tasks to a learner that may be on another machine, or away.

A task is sent until the learner answers with its digest, which it does once the task is on its own disk.
"""

from __future__ import annotations

import hashlib
import time
from collections.abc import Callable
from functools import partial

import numpy as np
from std_msgs.msg import String, UInt8MultiArray

from cml_robot.demos.demonstration import Demonstration
from cml_robot.errors import CmlError, InputError
from cml_robot.ros.runtime import names
from cml_robot.ros.runtime.node import CmlNode, latched
from cml_robot.ros.runtime.shared_value import Payload
from cml_robot.scene.mappings import scene_from_dict, scene_to_dict
from cml_robot.scene.scene import Scene
from cml_robot.store.store import Store, StoredTask
from cml_robot.util import archive

_VERSION = 1
_RETRY = 10.0  # s


def learner_topic(node: CmlNode, name: str) -> str:
    """A topic in the learner's namespace."""
    if not node.has_parameter("learner_namespace"):
        node.setting(
            "learner_namespace", "", "Namespace of a shared learner, such as /; by default this node's own"
        )
    namespace = node.get_parameter("learner_namespace").value
    return f"/{namespace.strip('/')}/{name}".replace("//", "/") if namespace else name


def digest(takes: list[Demonstration]) -> str:
    """The same for the same takes, in any store."""
    samples = b"".join(take.times.tobytes() + take.positions.tobytes() for take in takes)
    return hashlib.sha256(samples).hexdigest()


def task_to_bytes(takes: list[Demonstration], scene: Scene | None) -> bytes:
    members = {str(index): np.frombuffer(take.to_bytes(), np.uint8) for index, take in enumerate(takes)}
    return archive.pack("task", _VERSION, {"scene": scene and scene_to_dict(scene)}, members)


def task_from_bytes(data: bytes) -> tuple[list[Demonstration], Scene | None]:
    meta, members = archive.unpack(data, "task", _VERSION)
    with archive.reading("task"):
        takes = [Demonstration.from_bytes(member.tobytes()) for member in members.values()]
        return takes, meta["scene"] and scene_from_dict(meta["scene"], "the task's scene")


class TaskSender:
    """The fitter's end. It also tells the learner which skill's prior is wanted here."""

    def __init__(self, node: CmlNode, store: Store, skill: Callable[[], str]) -> None:
        self._node = node
        self._store = store
        self._skill = skill
        self._skills: dict[str, None] = {}  # that may have undelivered tasks
        self._wanted = ""
        self._sent: dict[str, tuple[str, StoredTask]] = {}
        self._due = 0.0
        self._reported: set[str] = set()  # why tasks cannot be read
        self._tasks = node.create_publisher(UInt8MultiArray, learner_topic(node, names.FINISHED_TASKS), 10)
        self._wanted_skill = node.create_publisher(String, learner_topic(node, names.WANTED_SKILL), latched())
        node.create_subscription(String, learner_topic(node, names.RECEIVED_TASKS), self._acknowledged, 100)
        node.every(0.25, self._look)

    def send_soon(self, skill: str) -> None:
        """Call when a task of the skill has been finished."""
        self._skills[skill] = None
        self._due = 0.0
        self._look()

    def _look(self) -> None:
        if self._wanted != self._skill():
            self._wanted = self._skill()
            self._wanted_skill.publish(String(data=self._wanted))
            self._skills[self._wanted] = None
            self._due = 0.0
        if self._skills and time.monotonic() > self._due and self._tasks.get_subscription_count():
            self._due = time.monotonic() + _RETRY
            self._node.spawn(self._send_next)

    async def _send_next(self) -> None:
        for skill in list(self._skills):
            self._skills.pop(skill, None)  # a later round may have overtaken this one
            try:
                found, faults = await self._node.in_background(partial(self._undelivered, skill))
            except CmlError as error:
                self._node.announce("task_unreadable", skill=skill, reason=str(error))
                continue
            for fault in faults:
                if fault not in self._reported:
                    self._reported.add(fault)
                    self._node.announce("task_unreadable", skill=skill, reason=fault)
            if found:
                task, key, data = found
                self._skills[skill] = None
                self._sent[f"{skill}/{key}"] = (skill, task)
                self._tasks.publish(Payload(data, skill).to_message())

    def _undelivered(self, skill: str) -> tuple[tuple[StoredTask, str, bytes] | None, list[str]]:
        """The first task to send, with its digest and bytes, and the faults of damaged ones before it."""
        faults: list[str] = []
        for task in self._store.tasks(skill):
            if task.finished and not task.delivered:
                try:
                    takes = task.demonstrations
                    return (task, digest(takes), task_to_bytes(takes, task.scene)), faults
                except InputError as error:
                    faults.append(str(error))
        return None, faults

    def _acknowledged(self, message: String) -> None:
        if message.data in self._sent:
            skill, task = self._sent.pop(message.data)
            try:
                self._store.mark_delivered(skill, task.number)
            except CmlError:  # it will be sent again, and the learner knows a repeat
                return
            self._node.announce("task_delivered", skill=skill, task=task.number)
            self.send_soon(skill)
