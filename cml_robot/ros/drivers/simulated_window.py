"""The simulator node's window. The physics never waits for it, and goes on if it is closed."""

from __future__ import annotations

import os
from concurrent.futures import Future, ThreadPoolExecutor

from cml_robot.execution.worker import Worker
from cml_robot.robot.robot import Robot
from cml_robot.ros.drivers.simulated_scene import SimulatedScene
from cml_robot.ros.runtime.lifetime import LAUNCHER_VARIABLE
from cml_robot.ros.runtime.node import CmlNode
from cml_robot.simulation.window import Contents, Window

_PERIOD = 1 / 30  # s


class SimulatedWindow:
    def __init__(self, node: CmlNode, robot: Robot, scene: SimulatedScene) -> None:
        self._node = node
        self._scene = scene
        # It is no node of the launcher's: it ends with the simulator.
        environment = {name: value for name, value in os.environ.items() if name != LAUNCHER_VARIABLE}
        self._worker = Worker(Window(robot), environment, may_be_nice=True)
        self._thread = ThreadPoolExecutor(1)  # only waits for the worker
        self._drawing: Future[bool] | None = None
        self._sent: Contents | None = None
        self._timer = node.every(_PERIOD, self._draw)

    def close(self) -> None:
        self._timer.cancel()
        self._worker.close()

    def _draw(self) -> None:
        if self._drawing is not None and not self._drawing.done():
            return
        if self._drawing is not None and (self._drawing.exception() or not self._drawing.result()):
            self._node.get_logger().error("the window was closed or could not be opened; going on without it")
            self.close()
            return
        contents = self._scene.contents
        news = None if contents == self._sent else contents
        self._sent = contents
        self._drawing = self._thread.submit(self._worker.call, (news, self._scene.simulator.snapshot()))
