"""Sends one run, watches it until the arm rests, and stops it when there is cause."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from cml_robot.errors import CmlError, ExecutionError
from cml_robot.execution.arm_state import ArmState
from cml_robot.execution.controller import Controller, GripperController
from cml_robot.execution.interlocks import RESTING_SPEED
from cml_robot.execution.run import Run
from cml_robot.execution.stop import LEADS, Stop, stamped_stop, unstamped_stop
from cml_robot.motion.braking import remainder

_CONFIRMATION = 5.0  # s for a stopped goal to end, or for a gripper to finish after the arm
_STILL = 5e-3  # rad or m; not every driver gives velocities
_STILL_FOR = 0.3  # s
_STALE_STOP = 0.04  # s after which a stop that has not left yet is computed again
_COMPUTATIONS = 3  # of one stop, at most
_DELIVERY = 0.03  # s for a new trajectory to be written and to reach the controller
_DIVERGED = 0.01  # rad or m by which the arm is nearer to one path than to another
_MOST_GOALS = len(LEADS) + 1  # for one stop; then the goal is cancelled


@dataclass(frozen=True)
class Host:
    """What the program around a supervisor does for it.

    Attributes:
        announce: Reports an event, given its name and its details as keywords.
        explain: Puts any error in the user's words.
        explain_silence: Gives the likely causes of stale joint states.
        clock: The time in s, on the clock of the arm's state.
    """

    announce: Callable[..., None]
    explain: Callable[[Exception], str]
    explain_silence: Callable[[], str]
    clock: Callable[[], float] = time.monotonic


class Supervisor:
    """Making one starts the motion. Then call ``poll`` every few ms, until it returns True.

    Attributes:
        reason: Why the run was cut short; empty while it was not.
        may_go_on: Whether that was for something that another plan might go round.
    """

    def __init__(
        self,
        run: Run,
        arm: ArmState,
        controller: Controller,
        gripper: GripperController | None,
        host: Host,
        fingers: ArmState | None = None,
        may_splice: bool = False,
    ) -> None:
        """
        Args:
            fingers: The state of the gripper's joints, which a job needs if the robot has fingers.
            may_splice: Stamp the motion, so that it is known when the controller began it.
        """
        run.check_fingers(fingers, host.clock())
        self.run = run
        self.reason = ""
        self.may_go_on = False
        self._replaced: Run | None = None  # until the arm is seen to follow its successor
        self._arm = arm
        self._controller = controller
        self._gripper = gripper
        self._fingers = fingers
        self._host = host
        self._ended = False
        self._arrived_at: float | None = None
        self._stopping_since: float | None = None
        self._unannounced_stop_at: float | None = None
        self._stop: Stop | None = None  # the last one sent
        self._stops_sent = 0
        self._has_cancelled = False
        self._states_are_false = False  # judged when the stop is first sent
        now = host.clock()
        stamp = self._controller_time(now) if may_splice else None
        self._is_stamped = stamp is not None
        motion = run.trajectory.between(run.plan.first_knot, len(run.trajectory.times) - 1)
        sent_at = controller.send(motion.restarted() if run.plan.first_knot else motion, stamp)
        run.begin(now if self._is_stamped else sent_at)
        run.record(arm)
        self._resting_place = arm.positions
        self._moved_at = host.clock()

    def poll(self) -> bool:
        """Look at the arm once. Return whether it rests, or can no longer be watched."""
        if not self._ended and not self.reason:
            try:
                self._ended = self._has_completed()
            except Exception as error:
                self.stop(self._host.explain(error), self._host.clock())
        if not self._ended and self.reason:
            try:
                self._ended = self._has_stopped()
            except Exception as error:
                self.reason += f"; the arm was not seen to stop: {self._host.explain(error)}"
                self._cancel()
                self._ended = True
        return self._ended

    @property
    def is_moving(self) -> bool:
        """Whether the run is on its way, and has been neither stopped nor completed."""
        return not self.reason and not self._ended and self._arrived_at is None

    def splicing_time(self) -> float | None:
        """Where the controller is on the run's trajectory, s; None unless that is known well enough for a splice."""
        now = self._host.clock()
        if not (self.is_moving and self._is_stamped) or self._controller_time(now) is None:
            return None
        return self.run.plan_progress.for_splicing(now)

    def splice(self, run: Run) -> bool:
        """Replace the motion by one that is the same up to its first knot. Return False if that is too late."""
        now = self._host.clock()
        time = self.splicing_time()
        if time is None or not _is_continued_by(self.run, run):
            return False
        if time + _DELIVERY * self.run.plan_progress.pace(now) > run.proof.origin:
            return False
        # A controller skips to the stamp, or in the newest versions begins at once. So the message begins now.
        rest = remainder(run.trajectory, time)
        cut_early_by = time - (run.trajectory.duration - rest.duration)
        self._controller.send(rest, self._controller_time(now - cut_early_by))
        run.take_over(self.run)
        self._replaced = self.run
        self.run = run
        return True

    def stop(self, reason: str, seen: float, may_go_on: bool = False) -> None:
        """``seen`` is when, by the host's clock, the cause reached this process."""
        self.send_stop(reason, may_go_on)
        self.announce_stop(seen)

    def send_stop(self, reason: str, may_go_on: bool = False) -> None:
        """The first half of ``stop``, for a caller that learns only afterwards when the cause arrived."""
        if self.reason or self._ended:
            self.may_go_on &= may_go_on
            return
        self.reason = reason
        self.may_go_on = may_go_on
        if self._controller.goal_ended:
            return
        self._states_are_false = self.run.states_jump()
        try:
            self._brake()
        except CmlError as error:
            self.reason += f"; no braking was sent: {error}"
            self._cancel()
            return
        self._unannounced_stop_at = self._host.clock()

    def announce_stop(self, seen: float) -> None:
        """Report a stop that has just been sent, if one has."""
        if self._unannounced_stop_at is None:
            return
        latency = round(self._unannounced_stop_at - seen, 4)
        self._unannounced_stop_at = None
        interface = self._controller.interface
        self._host.announce("stop_sent", reason=self.reason, latency_s=latency, interface=interface)

    def _brake(self) -> None:
        for _ in range(_COMPUTATIONS):
            now = self._host.clock()
            stop = self._compute_stop(now)
            if self._host.clock() - now < _STALE_STOP:
                break
        sent_at = self._controller.send(stop.trajectory, stop.stamp)
        self.run.begin_stop(stop.trajectory, sent_at if stop.stamp is None else now)
        self._stop = stop
        self._stops_sent += 1

    def _cancel(self) -> None:
        if not self._has_cancelled:
            self._has_cancelled = True
            self._controller.cancel()

    def _controller_time(self, now: float) -> float | None:
        return self._arm.driver_time(now) if self._controller.stamps_joint_states else None

    def _compute_stop(self, now: float) -> Stop:
        stamp = self._controller_time(now)
        command = self._controller.last_command
        if stamp is not None and command is not None and not self._stops_sent:
            self.run.plan_progress.note_command(command.positions, now + command.stamp - stamp)
        if stamp is None or self._stops_sent >= len(LEADS):
            return unstamped_stop(self.run, now)
        states_are_sound = not self._arm.stale(now) and not self._states_are_false
        return stamped_stop(self.run, now, stamp, LEADS[self._stops_sent], may_expire=states_are_sound)

    def _has_completed(self) -> bool:
        if self._arrived_at is None:
            if not self._has_arrived():
                return False
            self._arrived_at = self._host.clock()
        if self._gripper is None or self._gripper.finished():
            return True
        return self._host.clock() - self._arrived_at > _CONFIRMATION

    def _has_arrived(self) -> bool:
        now = self._host.clock()
        arm = self._arm
        try:
            arm.check_fresh(now)
        except ExecutionError as error:
            self.stop(f"{error}; {self._host.explain_silence()}", arm.heard + arm.timeout)
            return False
        controller_finished = self._controller.finished()
        is_at_end = self.run.follow(arm, now)
        if self._has_missed_splice(now):
            self.stop("the controller did not take the new trajectory", arm.arrived, may_go_on=True)
            return False
        if self.run.must_brake(now):
            self.stop(f"the scene changed: {self.run.finding.objection}", now, self.run.finding.may_go_round)
            return False
        try:
            self.run.check_tracking(arm)
        except ExecutionError as error:
            self.stop(str(error), arm.arrived)
            return False
        self._work_gripper()
        fingers_are_right = self.run.check_fingers(self._fingers, now)
        if self._fingers is not None and self._gripper is not None and self._gripper.must_grasp:
            self.run.check_grasped(self._fingers)
        if is_at_end and not controller_finished and self.run.progress.overdue(now):
            raise ExecutionError("the arm is at the plan's end, but the controller gives no result")
        return is_at_end and controller_finished and fingers_are_right

    def _has_missed_splice(self, now: float) -> bool:
        """If the arm keeps to the replaced path, go back to that run, to brake along it."""
        replaced = self._replaced
        if replaced is None:
            return False
        with contextlib.suppress(ExecutionError):  # it is meant to stall there
            replaced.plan_progress.update(self._arm, now)
        from_old, from_new = (
            np.linalg.norm(self._arm.positions - run.trajectory.sample(run.plan_progress.reached))
            for run in (replaced, self.run)
        )
        if abs(from_old - from_new) < _DIVERGED:
            return False
        self._replaced = None
        if from_old < from_new:
            replaced.events_done = self.run.events_done
            self.run = replaced
        return self.run is replaced

    def _work_gripper(self) -> None:
        gripper = self._gripper
        if gripper is not None:
            gripper.finished()  # raises if the last command failed
        for event in self.run.due_gripper_events():
            if gripper is not None:
                gripper.send(event.closes, self.run.expected_closure)
            self._host.announce("gripper_event", closes=event.closes, sent=gripper is not None)

    def _has_stopped(self) -> bool:
        now = self._host.clock()
        if self._stopping_since is None:
            self._stopping_since = now
            self._resting_place = self._arm.positions
            self._moved_at = now
        controller = self._controller
        is_overdue = now - self._stopping_since > _CONFIRMATION
        if controller.goal_was_refused and not controller.goal_ended and not self._has_cancelled:
            self._stop_again("the controller did not take the braking goal")
            return False
        if self._arm.stale(now) and controller.has_goal and not (controller.goal_ended or is_overdue):
            return False  # only the goal's end now tells whether the stop arrived
        moves = self._watch_motion(now)
        if moves and self._has_gone_on():
            self._stop_again("the arm went on, so the stop was lost or came too late")
            return False
        # An arm that is off the path never reaches the stop's end, so resting is enough.
        progress = self.run.progress
        rests = self._arm.heard - self._moved_at > _STILL_FOR
        is_over = rests and (self._stop is None or now - progress.began > progress.trajectory.duration)
        return self._goal_has_stopped(is_over, is_overdue) if controller.has_goal else is_over

    def _has_gone_on(self) -> bool:
        # A stop starts where the arm is reported to be, so false states would lead it on, stop by stop.
        if self._stop is None or self._states_are_false or self._has_cancelled:
            return False
        return self._stop.was_missed(self.run, self._arm)

    def _stop_again(self, reason: str) -> None:
        """By topic there is nothing to do but brake again. A goal can be cancelled, as the last resort."""
        if self._controller.has_goal and self._stops_sent >= _MOST_GOALS:
            self._cancel()
            self._host.announce("stop_repeated", reason=f"{reason}, so its goal is cancelled")
        else:
            self._brake()
            self._host.announce("stop_repeated", reason=reason)

    def _goal_has_stopped(self, is_over: bool, is_overdue: bool) -> bool:
        goal_ended = self._controller.goal_ended
        if is_over and goal_ended:
            return True
        # A controller that is paused, or short of its tolerance, would finish the braking whenever it can.
        # A cancelled one holds the position that it measures, so that must not be false.
        if is_over and not self._states_are_false:
            self._cancel()
        if is_overdue:
            raise ExecutionError("it still moves" if goal_ended else "the controller did not end its goal")
        return False

    def _watch_motion(self, now: float) -> bool:
        """Follow an arm that was told to stop. Return whether it has just moved."""
        arm = self._arm
        arm.check_fresh(now)
        try:
            self.run.follow(arm, now)
        except ExecutionError:  # standing still is now what is wanted, but wandering is not
            if now - self._moved_at < _STILL_FOR and not self._controller.has_goal:
                raise
        drift = np.abs(arm.positions - self._resting_place).max()
        moves = bool(drift > _STILL or np.abs(arm.velocities).max() > RESTING_SPEED)
        if moves:
            self._resting_place = arm.positions
            self._moved_at = now
        return moves


def _is_continued_by(old: Run, new: Run) -> bool:
    """Whether both have the same knots up to the new one's first, and the same gripper events."""
    shared = new.plan.first_knot
    if shared >= len(old.trajectory.times):
        return False
    cut = old.plan.trajectory.times[shared]
    before, after = (
        (
            run.trajectory.between(0, shared).fingerprint,
            [event for event in run.plan.gripper if event.at < cut],
        )
        for run in (old, new)
    )
    return before == after
