"""The executor's gripper, of whatever kind: made ready for a run, or opened outside of one."""

from __future__ import annotations

from cml_robot.errors import ExecutionError
from cml_robot.execution.arm_state import ArmState
from cml_robot.execution.run import Run
from cml_robot.robot.robot import Robot
from cml_robot.ros.drivers.gripper_channel import GripperChannel
from cml_robot.ros.drivers.gripper_settings import GripperSettings
from cml_robot.ros.drivers.switch_channel import SwitchChannel
from cml_robot.ros.runtime import names
from cml_robot.ros.runtime.node import CmlNode

_STROKE = 1.0  # s that a command without an answer is given


class Tool:
    def __init__(self, node: CmlNode, robot: Robot, simulated: bool, fingers: ArmState) -> None:
        self._node = node
        self._settings = settings = GripperSettings.declare(
            node, robot, names.SIMULATED_GRIPPER if simulated else ""
        )
        meaning = "A gripper that closes on air fails the run, from the next run on"
        node.setting("require_grasp", True, meaning, changeable=True)
        self._channel: GripperChannel | SwitchChannel | None = None
        if settings.controller and settings.kind == "switch":
            self._channel = SwitchChannel(node, settings, simulated)
        elif settings.controller:
            self._channel = GripperChannel(node, settings, simulated, fingers)

    async def ready_for(self, run: Run) -> GripperChannel | SwitchChannel | None:
        """The connected gripper, if the run works it. Raises a ``CmlError`` if it cannot."""
        plan = run.plan
        events = list(zip(plan.gripper, plan.handled))[run.events_done :]
        if not plan.gripper:
            return None
        channel = self._require("the plan opens or closes the gripper")
        if run.gripper_wait < self._settings.settle:
            raise ExecutionError(
                f"the arm rests for {run.gripper_wait:.2g} s at a gripper event, and gripper_settle is "
                f"{self._settings.settle:g} s; plan with a longer gripper_wait"
            )
        if any(
            event.closes and (name is None or plan.scene.object(name).shape is None) for event, name in events
        ):
            channel.check_blind_closing()
        channel.wait = run.gripper_wait
        channel.must_grasp = self._node.get_parameter("require_grasp").value
        await channel.connect()
        return channel

    async def open(self) -> None:
        """Return once the gripper has let go."""
        channel = self._require("the gripper was asked to open")
        channel.wait = _STROKE
        await channel.connect()
        channel.send(closes=False)
        if channel.finished():
            await self._node.until(lambda: False, _STROKE)
        await self._node.until(channel.finished)

    def _require(self, need: str) -> GripperChannel | SwitchChannel:
        if self._channel is None:
            raise ExecutionError(f"{need}, but no gripper_controller is set")
        return self._channel
