"""The executor: the only node that commands the arm. It owns the scene, to see a change first."""

from __future__ import annotations

import gc
import math
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from functools import partial

import numpy as np
from rcl_interfaces.msg import SetParametersResult
from rclpy.parameter import Parameter
from std_msgs.msg import UInt8MultiArray
from std_srvs.srv import SetBool

from cml_robot.errors import CmlError, ExecutionError
from cml_robot.execution.arm_state import ArmState
from cml_robot.execution.fingers import FINGER_TIMEOUT
from cml_robot.execution.interlocks import START_TOLERANCE, check_start
from cml_robot.execution.run import Run, RunOptions, warm_up
from cml_robot.execution.supervisor import Host, Supervisor
from cml_robot.planning.going_on import Place
from cml_robot.ros.drivers import arm
from cml_robot.ros.drivers.commanding import ArmChannel
from cml_robot.ros.drivers.tool import Tool
from cml_robot.ros.nodes.executor_calls import ExecutorCalls
from cml_robot.ros.nodes.executor_settings import check_settings, declare_motion_settings
from cml_robot.ros.nodes.replanner import Replanner
from cml_robot.ros.nodes.scene_keeper import SceneKeeper
from cml_robot.ros.runtime import names
from cml_robot.ros.runtime.arrivals import time_requests
from cml_robot.ros.runtime.node import CmlNode
from cml_robot.ros.runtime.process import run_node
from cml_robot.ros.runtime.shared_value import Followed, Payload
from cml_robot.safety.plan import Plan
from cml_robot.util.arrays import Array, finite_array
from cml_robot.util.assets import data_home

_COMPLETED = "the arm reached the end of the plan"
_PROGRESS_PERIOD = 0.5  # s
_RETRY = 0.2  # s between searches for a way
_BUDGET_AT_REST = 1.0  # s for each


class Executor(CmlNode):
    def __init__(self) -> None:
        super().__init__("cml_executor")
        self._robot = self.load_robot()
        self._simulated = arm.is_simulated(self)
        self._fingers = ArmState(self._robot.gripper.joint_names, FINGER_TIMEOUT)
        self._arm = arm.watch_arm(self, self._robot, self._fingers)
        controller = self.setting("controller", names.CONTROLLER, "Name of the joint trajectory controller")
        self._executing = False
        self._enabled = self._simulated
        self._exiting = False
        self._supervisor: Supervisor | None = None  # while the arm is on its way
        self._stop_reason = ""  # of a stop after which nothing may be sent
        self._stopped: Run | None = None  # the last run, if its job may go on
        self._held_at: Array | None = None  # the end of the last run, if it was completed
        self._tolerances = declare_motion_settings(self, self._simulated)
        self._given_plan = self.create_publisher(UInt8MultiArray, names.GIVEN_PLAN, 1)
        self._plan = Followed(self, names.CERTIFIED_PLAN, paused=lambda: self._moving() is not None)
        self._channel = ArmChannel(self, controller, self._simulated)
        self._tool = Tool(self, self._robot, self._simulated, self._fingers)
        self._scene = SceneKeeper(
            self, self._robot, self._simulated, self._arm, self._moving, self._stop, self._tolerances.objects
        )
        self.add_on_set_parameters_callback(self._apply_cameras)
        self._replanner = Replanner(self, self._scene)
        self.serve(names.RESUME, self._serve_resume)
        self.every(_PROGRESS_PERIOD, self._announce_progress)
        self.serve(names.EXECUTE, self._serve_execute)
        time_requests(self.serve(names.STOP, self._serve_stop), self._announce_stop)
        time_requests(self.create_service(SetBool, names.ENABLE, self._serve_enable), self._announce_stop)
        self.health_checks += [self._check_joint_states, self._scene.understood]

    def _apply_cameras(self, parameters: list[Parameter]) -> SetParametersResult:
        answer = check_settings(parameters)
        for parameter in parameters:
            if answer.successful and parameter.name == "cameras":
                self._scene.forget_cameras(but=str(parameter.value))
        return answer

    async def start(self) -> None:
        await self.in_background(partial(warm_up, self._robot))
        await self._scene.start()
        ExecutorCalls(self, self, self._robot, self._scene)
        gc.freeze()  # a full collection of all that was imported would hold up a stop

    async def close(self) -> None:
        self._exiting = True
        self._stop("the executor was told to exit", time.monotonic())
        await self.until(lambda: not self._executing, 3.0)
        self._scene.close()

    def _check_joint_states(self) -> None:
        try:
            self._arm.check_fresh(time.monotonic())
        except ExecutionError as error:
            raise ExecutionError(f"{error}; {arm.explain_silence(self, self._arm)}") from None

    def _moving(self) -> Run | None:
        """The run that is on its way and has not been stopped."""
        supervisor = self._supervisor
        return None if supervisor is None or supervisor.reason else supervisor.run

    async def _serve_execute(self) -> str:
        await self._execute(self._begin_plan)
        return _COMPLETED

    async def _serve_resume(self) -> str:
        await self.resume()
        return _COMPLETED

    async def execute(self, data: bytes) -> dict[str, object]:
        """Run the plan of these bytes, and return the run's figures."""
        return await self._execute(partial(self._begin_plan, data))

    async def resume(self) -> dict[str, object]:
        """Run the rest of a stopped job, and return the run's figures."""
        return await self._execute(self._begin_rest)

    async def open_gripper(self) -> None:
        """The stopped job, if any, can then no longer go on."""
        with self._sole_command():
            self._check_allowed()
            self._stopped = None
            self._scene.settle_on(None)
            await self._tool.open()
            self._scene.let_go()

    def resting_joints(self) -> list[float]:
        self._check_joint_states()
        return self._arm.positions.tolist()

    def is_at(self, joints: list[float]) -> bool:
        """Whether a plan that starts there could be sent."""
        start = finite_array(joints, (len(self._robot.joint_names),), "the plan's joints")
        return bool(np.abs(self.resting_joints() - start).max() <= self._start_tolerance(start))

    def require_idle(self) -> None:
        if self._executing:
            raise ExecutionError("a plan is already running")

    @contextmanager
    def _sole_command(self) -> Iterator[None]:
        self.require_idle()
        self._executing = True
        self._stop_reason = ""
        try:
            yield
        finally:
            self._executing = False
            self._supervisor = None
            self._scene.settle_on(self._stopped)

    async def _execute(self, begin: Callable[[], Awaitable[Supervisor]]) -> dict[str, object]:
        with self._sole_command():
            try:
                supervisor = await begin()
            except Exception as error:
                reason = self.explain(error)
                self.announce("run_refused", completed=False, reason=reason)
                raise ExecutionError(reason) from error
            self._held_at = None
            supervisor = await self._see_through(supervisor)
            await self._scene.end_run(supervisor.run)
            figures = await self._report(supervisor)
        if supervisor.reason:
            raise ExecutionError(f"stopped: {supervisor.reason}")
        self._held_at = supervisor.run.trajectory.positions[-1]
        return figures

    async def _see_through(self, supervisor: Supervisor) -> Supervisor:
        """Watch a run, and any that go on after its stops. Return the last one's supervisor."""
        replans = self.get_parameter("replan").value
        while True:
            if replans:
                self.spawn(partial(self._replanner.watch, supervisor))
            await self.until(supervisor.poll)
            self._supervisor = None
            if self._scene.late_objection:
                supervisor.reason += f"; {self._scene.late_objection}"
            if replans and not supervisor.reason and self._replanner.new_goal_since < math.inf:
                supervisor.reason = "the goal changed too late to be joined"
                supervisor.may_go_on = True
            self._stopped = supervisor.run if supervisor.reason else None
            self._scene.settle_on(self._stopped)
            if not (replans and supervisor.may_go_on):
                return supervisor
            try:
                following = await self._wait_for_a_way(supervisor.reason)
            except Exception as error:
                supervisor.reason += f"; {self.explain(error)}"
                return supervisor
            self.spawn(partial(self._save_log, supervisor))  # the arm is moving, and must be watched
            supervisor = following

    async def _wait_for_a_way(self, reason: str) -> Supervisor:
        wait = self.get_parameter("replan_wait").value
        self.announce("run_waiting", reason=reason, wait_s=wait)
        given_up = time.monotonic() + wait
        while True:
            try:
                return await self._begin_rest(_BUDGET_AT_REST, is_new_run=False)
            except CmlError as error:
                self._scene.settle_on(self._stopped)
                if await self.until(lambda: self._stop_reason, _RETRY):
                    raise ExecutionError(self._stop_reason) from None
                if time.monotonic() > given_up:
                    raise ExecutionError(f"no way was found in {wait:g} s (replan_wait): {error}") from None

    def _check_allowed(self) -> None:
        if self._exiting:
            raise ExecutionError("the executor is exiting")
        if not self._enabled:
            raise ExecutionError(f"motion is off; call /{names.ENABLE} with true to allow it")

    async def _begin_plan(self, given: bytes | None = None) -> Supervisor:
        """Send a client's plan, or else the adaptation node's latest."""
        self._check_allowed()
        if given is not None:
            self._given_plan.publish(Payload(given).to_message())
        data = (await self._plan.current()).data if given is None else given
        if not data:
            raise ExecutionError(f"there is no certified plan; call /{names.PLAN} first")
        supervisor = await self._begin(data, settles=given is None)
        self._replanner.new_goal_since = math.inf
        return supervisor

    async def _begin_rest(self, budget: float | None = None, is_new_run: bool = True) -> Supervisor:
        self._check_allowed()
        stopped = self._stopped
        if stopped is None:
            raise ExecutionError(
                f"there is no stopped job to resume; call /{names.PLAN} and /{names.EXECUTE}"
            )
        since = time.monotonic()

        def place() -> Place:
            self._check_joint_states()
            return stopped.place_at_rest(self._arm.positions)

        data = await self._replanner.from_rest(stopped, place, budget)
        supervisor = await self._begin(data, is_new_run, goes_on=True)
        self._replanner.took_over(data, supervisor.run, since, stopped=True)
        return supervisor

    async def _begin(
        self, data: bytes, is_new_run: bool = True, goes_on: bool = False, settles: bool = True
    ) -> Supervisor:
        """Send a plan, if all is well.

        Args:
            goes_on: It is for the rest of a job.
            settles: First take in what may have been published just before the call.
        """
        plan = await self.in_background(partial(Plan.from_bytes, data))
        speed = self.get_parameter("speed").value
        interface = self.get_parameter("interface").value
        tolerances = self._tolerances
        options = RunOptions(
            speed, tolerances.deviation, tolerances.objects, self._scene.holding, tolerances.arrival
        )
        run = await self.in_background(partial(Run, self._robot, plan, *options))
        if bool(plan.first_knot) != goes_on:
            raise ExecutionError(f"only /{names.RESUME} runs the rest of a job")
        settings = self.get_parameters(["scene_timeout", "object_timeout", "replan"])
        timeout, object_timeout, replans = (setting.value for setting in settings)
        self._scene.expect(run, timeout, object_timeout, replans)
        gripper = await self._tool.ready_for(run)
        await self._channel.connect(interface)
        await self.settle(waits=settles)
        await self._scene.until_read(cancelled=lambda: self._stop_reason)
        # Nothing is awaited from here to the sending, so what is checked is still true then.
        if self._stop_reason:
            raise ExecutionError(f"stopped before the start: {self._stop_reason}")
        self._check_joint_states()
        self._scene.check_certified()
        check_start(
            plan,
            self._arm,
            time.monotonic(),
            self._start_tolerance(plan.trajectory.positions[plan.first_knot]),
        )
        if gripper is not None:
            gripper.check_receivers()
        host = Host(self.announce, self.explain, partial(arm.explain_silence, self, self._arm))
        supervisor = Supervisor(run, self._arm, self._channel, gripper, host, self._fingers, replans)
        self._supervisor = supervisor
        if not is_new_run:
            return supervisor
        duration = round(run.trajectory.duration - run.proof.origin, 3)
        self.announce("run_started", duration_s=duration, speed=run.speed, interface=self._channel.interface)
        if mismatch := arm.clock_mismatch(self, self._arm):
            self.announce("clock_mismatch", reason=mismatch)
        return supervisor

    def _start_tolerance(self, start: Array) -> float:
        """A controller that holds the plan's start does not jump, though the arm may sag below it."""
        holds_start = self._held_at is not None and np.abs(self._held_at - start).max() <= START_TOLERANCE
        return max(START_TOLERANCE, self._tolerances.arrival) if holds_start else START_TOLERANCE

    def progress(self) -> dict[str, float] | None:
        """How far the arm is; None unless it is on its way."""
        if (run := self._moving()) is None:
            return None
        reached = run.progress.reached
        duration = run.trajectory.duration
        return {
            "share": round(reached / duration, 3),
            "at_s": round(reached, 2),
            "duration_s": round(duration, 2),
        }

    def _announce_progress(self) -> None:
        if (progress := self.progress()) is not None:
            self.announce("run_progress", **progress)

    async def _save_log(self, supervisor: Supervisor) -> dict[str, object]:
        """Return what the run's last event is to say of it."""
        log = supervisor.run.log(self._channel.interface, supervisor.reason)
        details: dict[str, object] = {"reason": log.reason} if log.reason else {}
        try:
            details["log"] = str(await self.in_background(partial(log.save, data_home() / "runs")))
        except OSError as error:
            self.announce("run_not_logged", reason=str(error))
        return details | log.summary

    async def _report(self, supervisor: Supervisor) -> dict[str, object]:
        details = await self._save_log(supervisor)
        if self._channel.following_error is not None:
            details["following_error"] = round(self._channel.following_error, 5)
        self.announce("run_ended", completed=not supervisor.reason, **details)
        return details

    def stop(self) -> None:
        self._stop("the client asked for it", time.monotonic())

    def enable(self, is_on: bool) -> None:
        asked = time.monotonic()
        self._serve_enable(SetBool.Request(data=is_on), SetBool.Response())
        self._announce_stop(asked)

    async def _serve_stop(self) -> str:
        self._send_stop(f"/{names.STOP} was called")
        return "the arm is braking" if self._supervisor else "the arm was not moving"

    def _serve_enable(self, request: SetBool.Request, response: SetBool.Response) -> SetBool.Response:
        self._enabled = request.data
        if not request.data:
            self._send_stop("motion was disabled")
        speed = self.get_parameter("speed").value
        self.announce("motion_enabled" if request.data else "motion_disabled", speed=speed)
        response.success = True
        response.message = f"motion is on, at {speed:.0%} speed" if request.data else "motion is off"
        return response

    def _stop(self, reason: str, seen: float, may_go_on: bool = False) -> None:
        self._send_stop(reason, may_go_on)
        self._announce_stop(seen)

    def _announce_stop(self, seen: float) -> None:
        if self._supervisor is not None:
            self._supervisor.announce_stop(seen)

    def _send_stop(self, reason: str, may_go_on: bool = False) -> None:
        if self._supervisor is not None:
            self._supervisor.send_stop(reason, may_go_on)
        if self._executing and not may_go_on:
            self._stop_reason = self._stop_reason or reason


def main() -> None:
    run_node(Executor)


if __name__ == "__main__":
    main()
