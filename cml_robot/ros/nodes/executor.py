"""The executor: the only node that commands the arm. It owns the scene, to see a change first."""

from __future__ import annotations

import gc
import time
from collections.abc import Callable
from functools import partial
from typing import Any

from rcl_interfaces.msg import ParameterDescriptor, SetParametersResult
from rclpy.parameter import Parameter
from std_srvs.srv import SetBool

from cml_robot.errors import ExecutionError, InputError
from cml_robot.execution.arm_state import ArmState
from cml_robot.execution.fingers import FINGER_TIMEOUT
from cml_robot.execution.interlocks import check_start
from cml_robot.execution.planned_objects import OBJECT_TOLERANCE
from cml_robot.execution.run import MAX_DEVIATION, Run, checked_speed, warm_up
from cml_robot.execution.supervisor import Host, Supervisor
from cml_robot.ros.drivers import arm
from cml_robot.ros.drivers.commanding import ArmChannel, checked_interface
from cml_robot.ros.drivers.gripper_channel import GripperChannel
from cml_robot.ros.nodes.scene_keeper import OBJECT_TIMEOUT, SCENE_TIMEOUT, SceneKeeper
from cml_robot.ros.runtime import names
from cml_robot.ros.runtime.arrivals import time_requests
from cml_robot.ros.runtime.node import CmlNode
from cml_robot.ros.runtime.process import run_node
from cml_robot.ros.runtime.shared_value import Followed
from cml_robot.safety.plan import Plan
from cml_robot.util.arrays import positive
from cml_robot.util.assets import data_home

_CHECKS: dict[str, Callable[[Any], object]] = {
    "speed": checked_speed,
    "interface": checked_interface,
    "scene_timeout": partial(positive, what="scene_timeout"),
    "object_timeout": partial(positive, what="object_timeout"),
}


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
        self._stop_reason = ""  # of a stop that came before the sending
        self._declare_motion_settings()
        self._plan = Followed(self, names.CERTIFIED_PLAN, paused=lambda: self._moving() is not None)
        self._channel = ArmChannel(self, controller, self._simulated)
        gripper = self.setting("gripper_controller", "", "Name of the gripper's controller; empty for none")
        self._gripper = GripperChannel(self, self._robot, gripper, self._simulated) if gripper else None
        self._job_gripper = self._gripper
        if self._gripper is None and self._simulated and self._robot.gripper.fingers:
            self._job_gripper = GripperChannel(self, self._robot, names.SIMULATED_GRIPPER, simulated=True)
        self._scene = SceneKeeper(
            self, self._robot, self._simulated, self._moving, self._stop, self._object_tolerance
        )
        self.serve(names.EXECUTE, self._serve_execute)
        time_requests(self.serve(names.STOP, self._serve_stop), self._announce_stop)
        time_requests(self.create_service(SetBool, names.ENABLE, self._serve_enable), self._announce_stop)
        self.health_checks += [self._check_joint_states, self._scene.understood]

    def _declare_motion_settings(self) -> None:
        meaning = "Share of the planned pace, 0.01 to 1, from the next run on"
        descriptor = ParameterDescriptor(description=meaning, dynamic_typing=True)  # so that 1 means 1.0
        self.declare_parameter("speed", 1.0 if self._simulated else 0.1, descriptor)
        self.setting("interface", "auto", "auto, action or topic, from the next run on", changeable=True)
        meaning = "Seconds that the arm goes on in a scene that is not yet proved, from the next run on"
        self.setting("scene_timeout", SCENE_TIMEOUT, meaning, changeable=True)
        meaning = f"As scene_timeout, for a message on /{names.OBJECTS}"
        self.setting("object_timeout", OBJECT_TIMEOUT, meaning, changeable=True)
        deviation = self.setting("max_deviation", MAX_DEVIATION, "Distance off the path that stops a joint")
        self._max_deviation = positive(deviation, "max_deviation")
        meaning = "Metres from its planned place within which an object counts as unmoved"
        tolerance = self.setting("object_tolerance", OBJECT_TOLERANCE, meaning)
        self._object_tolerance = positive(tolerance, "object_tolerance", allow_zero=True)
        for name, check in _CHECKS.items():
            check(self.get_parameter(name).value)
        self.add_on_set_parameters_callback(_check_settings)

    async def start(self) -> None:
        await self.in_background(partial(warm_up, self._robot))
        await self._scene.start()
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
        if self._executing:
            raise ExecutionError("a plan is already running")
        self._executing = True
        self._stop_reason = ""
        try:
            try:
                supervisor = self._supervisor = await self._begin()
            except Exception as error:
                reason = self.explain(error)
                self.announce("run_refused", completed=False, reason=reason)
                raise ExecutionError(reason) from error
            await self.until(supervisor.poll)
            self._supervisor = None
            if self._scene.finding:
                supervisor.reason += f"; {self._scene.finding}"
            await self._scene.end_run(supervisor.run)
            await self._report(supervisor)
        finally:
            self._executing = False
            self._supervisor = None
        if supervisor.reason:
            raise ExecutionError(f"stopped: {supervisor.reason}")
        return "the arm reached the end of the plan"

    async def _begin(self) -> Supervisor:
        if self._exiting:
            raise ExecutionError("the executor is exiting")
        if not self._enabled:
            raise ExecutionError(f"motion is off; call /{names.ENABLE} with true to allow it")
        data = (await self._plan.current()).data
        if not data:
            raise ExecutionError(f"there is no certified plan; call /{names.PLAN} first")
        plan = await self.in_background(partial(Plan.from_bytes, data))
        if plan.gripper and self._gripper is None and not self._simulated:
            raise ExecutionError("the plan opens or closes the gripper, but no gripper_controller is set")
        if plan.is_job and self._job_gripper is None:
            raise ExecutionError("the simulator node works only grippers with fingers, and the plan is a job")
        speed = self.get_parameter("speed").value
        interface = self.get_parameter("interface").value
        tolerances = (self._max_deviation, self._object_tolerance)
        run = await self.in_background(
            partial(Run, self._robot, plan, speed, *tolerances, self._scene.holding)
        )
        timeouts = self.get_parameters(["scene_timeout", "object_timeout"])
        self._scene.expect(run, *(timeout.value for timeout in timeouts))
        gripper = self._gripper_for(plan)
        await self._channel.connect(interface)
        if gripper is not None:
            gripper.wait = run.gripper_wait
            await gripper.connect("topic" if interface == "topic" else "auto")
        await self.settle()
        await self._scene.until_read(cancelled=lambda: self._stop_reason)
        # Nothing is awaited from here to the sending, so what is checked is still true then.
        if self._stop_reason:
            raise ExecutionError(f"stopped before the start: {self._stop_reason}")
        self._check_joint_states()
        self._scene.check_certified()
        check_start(plan, self._arm, time.monotonic())
        if gripper is not None:
            gripper.check_receivers()
        host = Host(self.announce, self.explain, partial(arm.explain_silence, self, self._arm))
        supervisor = Supervisor(run, self._arm, self._channel, gripper, host, self._fingers)
        duration = round(run.trajectory.duration, 3)
        self.announce("run_started", duration_s=duration, speed=run.speed, interface=self._channel.interface)
        if mismatch := arm.clock_mismatch(self, self._arm):
            self.announce("clock_mismatch", reason=mismatch)
        return supervisor

    def _gripper_for(self, plan: Plan) -> GripperChannel | None:
        """Only a job drives the simulator's fingers without being told to: it is nothing without them."""
        if plan.is_job:
            return self._job_gripper
        return self._gripper if plan.gripper else None

    async def _report(self, supervisor: Supervisor) -> None:
        log = supervisor.run.log(self._channel.interface, supervisor.reason)
        details: dict[str, object] = {"reason": log.reason} if log.reason else {}
        if self._channel.following_error is not None:
            details["following_error"] = round(self._channel.following_error, 5)
        try:
            details["log"] = str(await self.in_background(partial(log.save, data_home() / "runs")))
        except OSError as error:
            self.announce("run_not_logged", reason=str(error))
        self.announce("run_ended", completed=not log.reason, **details, **log.summary)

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

    def _stop(self, reason: str, seen: float) -> None:
        self._send_stop(reason)
        self._announce_stop(seen)

    def _announce_stop(self, seen: float) -> None:
        if self._supervisor is not None:
            self._supervisor.announce_stop(seen)

    def _send_stop(self, reason: str) -> None:
        if self._supervisor is not None:
            self._supervisor.send_stop(reason)
        elif self._executing:
            self._stop_reason = self._stop_reason or reason


def _check_settings(parameters: list[Parameter]) -> SetParametersResult:
    try:
        for parameter in parameters:
            if parameter.name in _CHECKS:
                _CHECKS[parameter.name](parameter.value)
    except InputError as error:
        return SetParametersResult(successful=False, reason=str(error))
    return SetParametersResult(successful=True)


def main() -> None:
    run_node(Executor)


if __name__ == "__main__":
    main()
