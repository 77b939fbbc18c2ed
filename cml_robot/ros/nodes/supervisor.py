"""Sends one run, watches it until the arm rests, and stops it when there is cause."""

from __future__ import annotations

import time

import numpy as np

from cml_robot.errors import CmlError, ExecutionError
from cml_robot.execution.arm_state import ArmState
from cml_robot.execution.interlocks import RESTING_SPEED
from cml_robot.execution.run import Run
from cml_robot.ros.conversions.messages import trajectory_to_message
from cml_robot.ros.drivers.arm import explain_silence
from cml_robot.ros.drivers.commanding import ArmChannel
from cml_robot.ros.drivers.gripper_channel import GripperChannel
from cml_robot.ros.runtime.node import CmlNode

_CONFIRMATION = 5.0  # s for a cancelled arm to rest, or for a gripper to finish after the arm
_STILL, _STILL_FOR = 5e-3, 0.3  # rad or m, s; not every driver gives velocities


class Supervisor:
    """Making one starts the motion. ``reason`` is why it was cut short; empty while it was not."""

    def __init__(
        self, node: CmlNode, run: Run, arm: ArmState, channel: ArmChannel, gripper: GripperChannel | None
    ) -> None:
        self.run, self.reason = run, ""
        self._node, self._arm, self._channel, self._gripper = node, arm, channel, gripper
        self._ended = False
        self._stop_sent: float | None = None  # when; until it is announced
        channel.send(trajectory_to_message(run.trajectory))
        run.begin(time.monotonic())
        run.record(arm)
        self._place, self._moved = arm.positions, time.monotonic()

    async def watch(self) -> None:
        """Return when the arm rests, or can no longer be watched."""
        try:
            await self._node.until(lambda: self.reason or self._has_arrived())
            if self._gripper is not None:
                gripper = self._gripper
                await self._node.until(lambda: self.reason or gripper.finished(), _CONFIRMATION)
        except Exception as error:
            self.stop(self._node.explain(error), time.monotonic())
        try:
            if self.reason:
                await self._come_to_rest()
        except Exception as error:
            self.reason += f"; the arm was not seen to stop: {self._node.explain(error)}"
        self._ended = True

    def stop(self, reason: str, seen: float) -> None:
        """``seen`` is when, by ``time.monotonic()``, the cause reached this process."""
        self.send_stop(reason)
        self.announce_stop(seen)

    def announce_stop(self, seen: float) -> None:
        """Report a stop that has just been sent, if one has."""
        if self._stop_sent is not None:
            latency = round(self._stop_sent - seen, 4)
            self._stop_sent = None
            interface = self._channel.interface
            self._node.announce("stop_sent", reason=self.reason, latency_s=latency, interface=interface)

    def send_stop(self, reason: str) -> None:
        """The first half of ``stop``, for a caller that learns only afterwards when the cause arrived."""
        if self.reason or self._ended:
            return
        self.reason = reason
        goal = self._channel.goal
        if goal is not None and goal.ended:
            return
        # A cancelled controller holds the position that it measures. If that is false, it would throw the arm there.
        if goal is not None and not self.run.states_jump():
            goal.cancel()
        else:
            stop = self.run.braking(time.monotonic())
            try:
                self._channel.send(trajectory_to_message(stop))
            except CmlError as error:
                self.reason += f"; no braking was sent: {error}"
                if goal is not None:
                    goal.cancel()
                return
            self.run.begin_stop(stop, time.monotonic())
        self._stop_sent = time.monotonic()

    def _has_arrived(self) -> bool:
        now, arm, run = time.monotonic(), self._arm, self.run
        seen = arm.heard + arm.timeout
        try:
            arm.check_fresh(now)
        except ExecutionError as error:
            self.stop(f"{error}; {explain_silence(self._node, arm)}", seen)
            return False
        finished = self._channel.finished()
        arrived = run.follow(arm, now)
        try:
            run.check_tracking(arm)
        except ExecutionError as error:
            self.stop(str(error), arm.heard - arm.queued)
            return False
        if self._gripper is not None:
            self._gripper.finished()
        for event in run.due_gripper_events():
            if self._gripper is not None:
                self._gripper.send(event.closes)
            self._node.announce("gripper_event", closes=event.closes, sent=self._gripper is not None)
        if arrived and not finished and run.progress.overdue(now):
            raise ExecutionError("the arm is at the plan's end, but the controller gives no result")
        return arrived and finished

    async def _come_to_rest(self) -> None:
        goal = self._channel.goal
        self._moved = time.monotonic()
        if goal is None:
            await self._node.until(lambda: self._rests() and self._has_braked())
        elif not await self._node.until(lambda: self._rests() and goal.ended, _CONFIRMATION):
            raise ExecutionError("it still moves" if goal.ended else "the controller did not end its goal")

    def _has_braked(self) -> bool:
        # An arm that is off the path never reaches the stop's end, so resting is enough.
        return time.monotonic() - self.run.progress.began > self.run.progress.trajectory.duration

    def _rests(self) -> bool:
        now, arm = time.monotonic(), self._arm
        arm.check_fresh(now)
        try:
            self.run.follow(arm, now)
        except ExecutionError:  # standing still is now what is wanted, but wandering is not
            if now - self._moved < _STILL_FOR and self._channel.goal is None:
                raise
        if np.abs(arm.positions - self._place).max() > _STILL or np.abs(arm.velocities).max() > RESTING_SPEED:
            self._place, self._moved = arm.positions, now
        return arm.heard - self._moved > _STILL_FOR
