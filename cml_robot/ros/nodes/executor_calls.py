"""What the executor does for a client."""

from __future__ import annotations

from collections.abc import Awaitable
from typing import Any, Protocol

from cml_robot.errors import InputError
from cml_robot.execution.scene_backlog import Stated
from cml_robot.robot.robot import Robot
from cml_robot.ros.nodes.scene_keeper import SceneKeeper
from cml_robot.ros.runtime.calls import Call, serve_calls
from cml_robot.ros.runtime.node import CmlNode

_PROGRESS_PERIOD = 0.1  # s


class Commander(Protocol):
    """The executor's own part in it."""

    async def execute(self, data: bytes) -> dict[str, object]: ...
    async def resume(self) -> dict[str, object]: ...
    async def open_gripper(self) -> None: ...
    def stop(self) -> None: ...
    def enable(self, is_on: bool) -> None: ...
    def progress(self) -> dict[str, float] | None: ...
    def resting_joints(self) -> list[float]: ...
    def is_at(self, joints: list[float]) -> bool: ...
    def require_idle(self) -> None: ...


class ExecutorCalls:
    def __init__(self, node: CmlNode, commander: Commander, robot: Robot, scene: SceneKeeper) -> None:
        self._node = node
        self._commander = commander
        self._robot = robot
        self._scene = scene
        self._running: Call | None = None
        node.every(_PROGRESS_PERIOD, self._report_progress)
        calls = {
            "robot": self._describe_robot,
            "joints": self._joints,
            "is_at": self._is_at,
            "set_scene": self._set_scene,
            "set_task": self._set_task,
            "setup": self._setup,
            "execute": lambda call: self._run(call, commander.execute(call["plan"])),
            "resume": lambda call: self._run(call, commander.resume()),
            "stop": self._stop,
            "enable": self._enable,
            "open_gripper": self._open_gripper,
        }
        serve_calls(node, "executor", calls)

    async def _describe_robot(self, _: Call) -> dict[str, Any]:
        robot = self._robot
        return {"name": robot.name, "source": self._node.robot_source, "fingerprint": robot.fingerprint}

    async def _joints(self, _: Call) -> dict[str, Any]:
        return {"positions": self._commander.resting_joints()}

    async def _is_at(self, call: Call) -> dict[str, Any]:
        return {"is_at": self._commander.is_at(call["joints"])}

    async def _set_scene(self, call: Call) -> dict[str, Any]:
        await self._scene.set_scene(Stated(call["setup"], call["says_holding"]))
        return {}

    async def _set_task(self, call: Call) -> dict[str, Any]:
        if call["robot"]["fingerprint"] != self._robot.fingerprint:
            raise InputError(
                f"the task's robot, {call['robot']['name']}, is not the nodes' {self._robot.name} "
                f"({self._node.robot_source}); leave 'robot' out of the task file or use the client's, "
                "or start the nodes with the task's"
            )
        self._commander.require_idle()  # a running job's obstacles must stay
        scene = Stated(call["setup"], call["says_holding"])
        self._scene.set_task(scene, call["counts_as_scene"])
        return await self._setup(call)

    async def _setup(self, _: Call) -> dict[str, Any]:
        return {"setup": await self._scene.whole()}

    async def _run(self, call: Call, run: Awaitable[dict[str, object]]) -> dict[str, Any]:
        self._running = self._running or call
        try:
            return await run
        finally:
            if self._running is call:
                self._running = None

    def _report_progress(self) -> None:
        if self._running is not None and (progress := self._commander.progress()) is not None:
            self._running.report(progress)

    async def _stop(self, _: Call) -> dict[str, Any]:
        self._commander.stop()
        return {}

    async def _enable(self, call: Call) -> dict[str, Any]:
        self._commander.enable(call["on"])
        return {}

    async def _open_gripper(self, _: Call) -> dict[str, Any]:
        await self._commander.open_gripper()
        return {}
