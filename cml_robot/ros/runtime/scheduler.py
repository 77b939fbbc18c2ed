"""Coroutines on the thread that spins a node, and slow work on another.

All callbacks and coroutines of a node run on one thread, so its state needs no locks and changes only at an
``await``. What is passed to ``in_background`` must not touch that state.
"""

from __future__ import annotations

import concurrent.futures
import math
import time
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from rclpy.clock import Clock, ClockType
from rclpy.node import Node
from rclpy.task import Future

from cml_robot.errors import CmlError

T = TypeVar("T")

_POLL_PERIOD = 0.01  # s


class NotReady(CmlError):
    """A call came before what it depends on; the same call may succeed later."""

    def __init__(self, cause: str) -> None:
        super().__init__(f"not ready: {cause}")


class Scheduler:
    """One node's timers, coroutines and background jobs."""

    def __init__(self, node: Node) -> None:
        self._node = node
        self._worker = concurrent.futures.ThreadPoolExecutor(1)
        self._jobs: list[concurrent.futures.Future[Any]] = []
        self._sleepers: list[Future] = []
        self._poller = self.every(_POLL_PERIOD, self._wake_sleepers)

    def every(self, period: float, callback: Callable[[], Any]) -> Any:
        """A timer with this period (s), which also runs while simulated time stands still."""
        steady_clock = Clock(clock_type=ClockType.STEADY_TIME)
        return self._node.create_timer(period, callback, clock=steady_clock)

    def spawn(self, routine: Callable[[], Awaitable[object]]) -> Future:
        """Start a coroutine. If it raises, the process ends."""
        assert self._node.executor is not None
        return self._node.executor.create_task(routine)

    async def until(self, condition: Callable[[], object], timeout: float = math.inf) -> bool:
        """Wait up to ``timeout`` s for a condition. On True it still holds when the caller goes on."""
        deadline = time.monotonic() + timeout
        while not condition():
            if time.monotonic() > deadline:
                return False
            if self._poller.is_canceled():
                self._poller.reset()
            next_poll: Future = Future(executor=self._node.executor)
            self._sleepers.append(next_poll)
            await next_poll
        return True

    async def in_background(
        self, work: Callable[[], T], thread: concurrent.futures.Executor | None = None
    ) -> T:
        """Run slow work, after the work that is already waiting, and return its result.

        Args:
            work: Must not touch the node's state.
            thread: Where to run it; by default the node's own worker thread.
        """
        executor = self._node.executor
        assert executor is not None
        finished: Future = Future(executor=executor)

        def resume(_: object) -> None:
            finished.set_result(None)
            executor.wake()

        job = (thread or self._worker).submit(work)
        unfinished = [other for other in self._jobs if not other.done()]
        self._jobs = [*unfinished, job]
        job.add_done_callback(resume)
        await finished
        return job.result()

    def nudge(self) -> None:
        """Have every ``until`` look at its condition now, instead of at the next poll."""
        if self._sleepers:
            self._wake_sleepers()

    def cancel_jobs(self) -> bool:
        """Cancel waiting background jobs. Return False on meeting one that is running."""
        return all(job.cancel() or job.done() for job in self._jobs)

    def _wake_sleepers(self) -> None:
        sleepers = self._sleepers
        self._sleepers = []
        if not sleepers:
            self._poller.cancel()
        for sleeper in sleepers:
            sleeper.set_result(None)
