"""The GMM fitter: takes demonstrations, stores each before it acknowledges it, and publishes their reference.

The store is the truth. What is held here is checked against it before use, so a restart loses nothing.
"""

from __future__ import annotations

import contextlib
import importlib
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from functools import partial
from itertools import takewhile
from typing import Any

from rcl_interfaces.msg import SetParametersResult
from rclpy.parameter import Parameter
from trajectory_msgs.msg import JointTrajectory

from cml_robot.demos.demonstration import Demonstration
from cml_robot.errors import CmlError, InputError
from cml_robot.ros.conversions import formats
from cml_robot.ros.conversions.messages import take_from_message, with_warnings
from cml_robot.ros.nodes.open_task import OpenTask, fit, last_taught
from cml_robot.ros.nodes.record_services import Offer, RecordServices
from cml_robot.ros.nodes.take_layout import LayoutSource
from cml_robot.ros.nodes.task_delivery import TaskSender
from cml_robot.ros.runtime import names
from cml_robot.ros.runtime.calls import Call, Handler, serve_calls
from cml_robot.ros.runtime.node import CmlNode, NotReady
from cml_robot.ros.runtime.process import run_node
from cml_robot.ros.runtime.shared_value import Followed, Owned, Payload
from cml_robot.store.store import Store


class Fitter(CmlNode):
    def __init__(self) -> None:
        super().__init__("cml_fitter")
        self._robot = self.load_robot()
        self._profile = self.robot_source
        self._store = Store()
        if not self.setting("skill", "", "The skill that is taught and planned", changeable=True):
            resumed = last_taught(self._store, self._robot) or "default"
            self.set_parameters([Parameter("skill", value=resumed)])
        self._store.tasks(self._skill)  # refuses a bad name
        self.add_on_set_parameters_callback(self._check_settings)
        self._task = OpenTask(self._skill)
        self._waiting: list[Offer] = []
        self._busy = False  # a coroutine is changing the task
        self._layouts = LayoutSource(self)
        self._recording = RecordServices(
            self, self._robot, lambda: self._skill, self._layouts, self._store_offer
        )
        self._published = Owned(self, names.REFERENCE, self._catch_up)
        self._scene = Followed(self, names.KNOWN_SCENE)
        self._sender = TaskSender(self, self._store, lambda: self._skill)
        self._forget_goal = self.client(names.FORGET_GOAL)
        self.listen(JointTrajectory, names.DEMONSTRATIONS, self._receive)
        self.serve(names.NEW_TASK, self._new_task)
        self.serve(names.RECORD_UNDO, self._undo)

    @property
    def _skill(self) -> str:
        return str(self.get_parameter("skill").value)

    async def start(self) -> None:
        await self._open_chosen_skill()
        await self.in_background(lambda: importlib.import_module("sklearn.mixture"))
        calls: dict[str, Handler] = {
            "teach": self._answer_teach,
            "reference": self._answer_reference,
            "start_recording": self._answer_start,
            "stop_recording": self._answer_stop,
            "discard_recording": lambda _: _said(self._recording.discard()),
            "undo": partial(self._answer_for_skill, partial(self._undo, settles=False)),
            "finish_task": partial(self._answer_for_skill, partial(self._new_task, settles=False)),
        }
        serve_calls(self, "fitter", calls)

    def _choose(self, skill: str) -> None:
        """Make a skill the current one."""
        if skill != self._skill:
            (answer,) = self.set_parameters([Parameter("skill", value=skill)])
            if not answer.successful:
                raise InputError(answer.reason)

    async def _answer_teach(self, call: Call) -> dict[str, Any]:
        self._choose(call["skill"])
        takes = [Demonstration.from_bytes(data).ordered(self._robot.joint_names) for data in call["takes"]]
        offers = [Offer.of_take(call["skill"], take) for take in takes]
        for offer in offers:
            self._offer(offer)
        await self.until(lambda: not any(offer in self._waiting for offer in offers))
        if refusals := [offer.refusal for offer in offers if not offer.answer]:
            stored = len(offers) - len(refusals)
            raise InputError(
                "; ".join(refusals) + (f"; the other {stored} take(s) are stored" if stored else "")
            )
        return {"takes": [offer.stored for offer in offers]}

    async def _answer_reference(self, call: Call) -> dict[str, Any]:
        self._choose(call["skill"])
        async with self._turn():
            await self._reread(call["skill"])
            return {"reference": self._published.payload.data}

    async def _answer_start(self, call: Call) -> dict[str, Any]:
        self._choose(call["skill"])
        return {"message": await self._recording.start()}

    async def _answer_stop(self, _: Call) -> dict[str, Any]:
        return (await self._recording.stop()).stored

    async def _answer_for_skill(self, work: Callable[[], Awaitable[str]], call: Call) -> dict[str, Any]:
        self._choose(call["skill"])
        return await _said(work())

    async def close(self) -> None:
        await self.until(lambda: not self._busy and not self._waiting, 3.5)

    def _check_settings(self, parameters: list[Parameter]) -> SetParametersResult:
        try:
            for parameter in parameters:
                if parameter.name == "skill":
                    self._store.tasks(parameter.value)
                    self.spawn(self._open_chosen_skill)
        except CmlError as error:
            return SetParametersResult(successful=False, reason=str(error))
        return SetParametersResult(successful=True)

    @contextlib.asynccontextmanager
    async def _turn(self) -> AsyncIterator[None]:
        """The sole right to change the task, after the demonstrations that came before."""
        if not await self.until(lambda: not self._busy and not self._waiting, 50.0):
            raise NotReady("the demonstrations are still being fitted")
        self._busy = True
        try:
            yield
        finally:
            self._busy = False

    async def _open_chosen_skill(self) -> None:
        try:
            async with self._turn():
                await self._reread(self._skill)
        except Exception as error:
            self.announce("task_unreadable", skill=self._skill, reason=self.explain(error))
        else:
            self.announce("task_opened", skill=self._task.skill, demonstrations=len(self._task.takes))

    async def _reread(self, skill: str) -> None:
        task = await self.in_background(partial(self._task.reread, self._store, self._robot, skill))
        self._adopt(task)

    def _adopt(self, task: OpenTask) -> None:
        if task is not self._task or not self._published.payload.skill:
            self._task = task
            data = task.reference.to_bytes() if task.reference else b""
            self._published.publish(Payload(data, task.skill))

    async def _catch_up(self) -> None:
        await self.settle()
        async with self._turn():
            await self._reread(self._skill)

    def _receive(self, message: JointTrajectory) -> None:
        self._offer(Offer(self._skill, lambda name: take_from_message(message, self._robot, name)))

    def _offer(self, offer: Offer) -> None:
        self._waiting.append(offer)
        self.spawn(self._work_through_offers)

    async def _store_offer(self, offer: Offer) -> None:
        self._offer(offer)
        await self.until(lambda: offer not in self._waiting)

    async def _work_through_offers(self) -> None:
        await self.until(lambda: not self._busy)
        if not self._waiting:
            return
        self._busy = True
        skill = self._waiting[0].skill
        burst = list(takewhile(lambda offer: offer.skill == skill, self._waiting))
        if unplaced := [offer for offer in burst if offer.layout is None]:
            layout = await self._layouts.current()
            for offer in unplaced:
                offer.layout = layout
        # A burst costs one fit; only if that fails is each take tried, to find the bad one.
        if len(burst) > 1:
            with contextlib.suppress(Exception):
                await self._accept(burst)
        for offer in (offer for offer in burst if not offer.answer):
            try:
                await self._accept([offer])
            except Exception as error:
                offer.refusal = self.explain(error)
                self.announce("demonstration_refused", name=offer.name, skill=skill, reason=offer.refusal)
        del self._waiting[: len(burst)]
        self._busy = False

    async def _accept(self, offers: list[Offer]) -> None:
        skill = offers[0].skill
        began = time.monotonic()
        offers[0].unwritten = True
        await self._reread(skill)
        offers[0].unwritten = False
        stored = dict(self._task.takes)
        told = set(self._task.reference.notes if self._task.reference else ())
        read = await self.in_background(lambda: [offer.take() for offer in offers])
        takes, reference = await self.in_background(partial(fit, [*stored.values(), *read], self._robot))
        seconds = time.monotonic() - began
        for offer, take in zip(offers, takes[len(stored) :], strict=True):
            offer.unwritten = True
            number, index = await self.in_background(
                partial(self._store.add_take, skill, take, robot=self._profile)
            )
            stored[index] = take
            offer.unwritten = False
            notes = [note for note in reference.notes if note not in told]
            told.update(notes)
            place = {"skill": skill, "task": number, "take": index, "samples": len(take.times)}
            self.announce("demonstration_accepted", name=take.name, **place, **offer.counts, notes=notes)
            offer.answer = with_warnings(
                f"stored take {index} of task {number} of skill '{skill}': "
                f"{len(take.times)} samples in {take.duration:.1f} s",
                notes,
            )
            offer.stored = {
                "skill": skill,
                "task": number,
                "take": index,
                "notes": notes,
                "data": take.to_bytes(),
                "message": offer.answer,
            }
        self._adopt(OpenTask(skill, number, stored, reference))
        self.announce(
            "reference_fitted",
            demonstrations=len(stored),
            components=int(reference.components),
            reference_seconds=round(seconds, 4),
            notes=list(reference.notes),
        )

    async def _undo(self, settles: bool = True) -> str:
        await self._recording.require_idle()
        await self.settle(waits=settles)
        async with self._turn():
            await self._reread(self._skill)
            task = self._task
            if task.number is None or not task.takes:
                raise InputError(f"the current task of skill '{task.skill}' has no take")
            last = max(task.takes)
            await self.in_background(partial(self._store.remove_take, task.skill, task.number, last))
            self.announce("demonstration_removed", skill=task.skill, task=task.number, take=last)
            await self._reread(task.skill)
        return f"removed take {last} of task {task.number} of skill '{task.skill}'"

    async def _new_task(self, settles: bool = True) -> str:
        await self._recording.require_idle()
        skill = self._skill
        scene = None
        if self._scene.has_owner():
            with contextlib.suppress(CmlError):  # demonstrations are worth keeping without their scene
                known_scene = await self._scene.current()
                scene = formats.scene_from_bytes(known_scene.data)
        await self.settle(waits=settles)
        async with self._turn():
            if self._task.skill != skill:
                self._task = OpenTask(skill)
            with contextlib.suppress(InputError):  # this is also the way out of a task that cannot be fitted
                await self._reread(skill)
            count = len(self._task.takes)
            notes = self._task.reference.notes if self._task.reference else ()
            outcome = "there was no demonstration to learn from"
            finished = await self.in_background(partial(self._store.finish_task, skill, scene))
            if finished is not None:
                self._sender.send_soon(skill)
                self.announce("task_stored", skill=skill, demonstrations=count)
                outcome = f"{count} demonstration(s) of skill '{skill}' were stored and handed to the learner"
            self._adopt(OpenTask(skill))
            if self._forget_goal.service_is_ready():
                with contextlib.suppress(NotReady):
                    await self.call(self._forget_goal, timeout=10.0)
        return with_warnings(f"{outcome}; a new task of skill '{skill}' has begun", notes)


async def _said(work: Awaitable[str]) -> dict[str, Any]:
    return {"message": await work}


def main() -> None:
    run_node(Fitter)


if __name__ == "__main__":
    main()
