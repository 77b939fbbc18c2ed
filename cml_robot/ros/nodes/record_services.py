"""The services that start, stop and discard a recording."""

from __future__ import annotations

import contextlib
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass, field, replace
from typing import Any

from cml_robot.demos.demonstration import Demonstration
from cml_robot.errors import CmlError
from cml_robot.robot.robot import Robot
from cml_robot.ros.conversions.messages import with_warnings
from cml_robot.ros.drivers.recorder import Recorder
from cml_robot.ros.nodes.take_layout import Layout, LayoutSource
from cml_robot.ros.runtime import names
from cml_robot.ros.runtime.node import CmlNode


@dataclass(eq=False)
class Offer:
    """A demonstration on its way to the disk. ``read`` makes it under a name.

    Attributes:
        layout: The objects when it began. None for a take that came whole, which gets those of its arrival.
    """

    skill: str
    read: Callable[[str], Demonstration]
    counts: dict[str, Any] = field(default_factory=dict)
    layout: Layout | None = None
    name: str = field(default_factory=lambda: time.strftime("shown %Y-%m-%d %H:%M:%S"))
    answer: str = ""
    stored: dict[str, Any] = field(default_factory=dict)  # what a client is told of it
    refusal: str = ""
    unwritten: bool = False  # refused for no fault of its own

    @classmethod
    def of_take(cls, skill: str, take: Demonstration) -> Offer:
        """For a client's take, which keeps its name, and its objects if it has any."""
        layout = Layout(tuple(take.objects)) if take.objects else None
        return cls(skill, lambda name: replace(take, name=take.name or name), layout=layout)

    def take(self) -> Demonstration:
        """Read it, with its objects. This is slow work."""
        return (self.layout or Layout()).given_to(self.read(self.name))


class RecordServices:
    """The fitter's services under cml/record, except undo.

    Args:
        node: Serves them.
        robot: Whose joints are recorded.
        skill: Gives the current skill.
        layouts: Says where the objects stand.
        store: Returns once an offer is stored or refused.
    """

    def __init__(
        self,
        node: CmlNode,
        robot: Robot,
        skill: Callable[[], str],
        layouts: LayoutSource,
        store: Callable[[Offer], Awaitable[object]],
    ) -> None:
        self._node = node
        self._skill = skill
        self._layouts = layouts
        self._layout = Layout()  # of the recording
        self._store = store
        self._recorder = Recorder(node, robot)
        self._recording: str | None = None  # its skill
        self._recorded: Offer | None = None  # kept until it is on disk, or found faulty
        self._switching = False  # a recording is being started or stopped
        node.serve(names.RECORD_START, self.start)
        node.serve(names.RECORD_STOP, self._answer_stop)
        node.serve(names.RECORD_DISCARD, self.discard)

    async def require_idle(self) -> None:
        """Raise while there is a recording, since it belongs in the current task."""
        async with self._switch():
            self._check_idle()

    @contextlib.asynccontextmanager
    async def _switch(self) -> AsyncIterator[None]:
        await self._node.until(lambda: not self._switching)
        self._switching = True
        try:
            yield
        finally:
            self._switching = False

    def _check_idle(self) -> None:
        if self._recording or self._recorded:
            state = "is running" if self._recording else "is not stored yet"
            raise CmlError(f"a recording {state}; call /{names.RECORD_STOP} or /{names.RECORD_DISCARD} first")

    async def start(self) -> str:
        async with self._switch():
            self._check_idle()
            skill = self._skill()
            self._layout = await self._layouts.current()
            source = await self._recorder.start()
            self._recording = skill
        objects = [thing.name for thing in self._layout.objects]
        self._node.announce("recording_started", skill=skill, objects=objects)
        among = f", with the poses of {', '.join(objects)}" if objects else ""
        return with_warnings(f"recording {source} for skill '{skill}'{among}", self._layout.notes)

    async def _answer_stop(self) -> str:
        return (await self.stop()).answer

    async def stop(self) -> Offer:
        """Return the take once it is on disk."""
        async with self._switch():
            if self._recording:
                skill = self._recording
                self._recording = None
                self._recorded = await self._end_recording(skill)
            if (offer := self._recorded) is None:
                raise CmlError(f"nothing is being recorded; call /{names.RECORD_START} first")
            await self._store(offer)
            if offer.unwritten:
                raise CmlError(
                    f"{offer.refusal.rstrip('.')}. The recording is held in memory: "
                    f"call /{names.RECORD_STOP} to try again, or /{names.RECORD_DISCARD}"
                )
            self._recorded = None
        if not offer.answer:
            raise CmlError(offer.refusal)
        return offer

    async def _end_recording(self, skill: str) -> Offer:
        unheard = self._recorder.unheard()
        log, stopped = await self._recorder.stop()
        counts = {"messages": log.messages, "lost": log.lost}
        self._node.announce("recording_stopped", **counts)

        def read(name: str) -> Demonstration:
            take, _ = log.demonstration(name, stopped)
            return take.noting(*unheard)

        return Offer(skill, read, counts, self._layout)

    async def discard(self) -> str:
        async with self._switch():
            if not self._recording and not self._recorded:
                raise CmlError(
                    f"nothing is being recorded; /{names.RECORD_UNDO} removes the last stored take"
                )
            self._recorder.discard()
            self._recording = self._recorded = None
        self._node.announce("recording_discarded")
        return "the recording is discarded"
