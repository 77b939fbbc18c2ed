"""The simulator's driver for a tool without fingers, which answers as one with a vacuum sensor would."""

from __future__ import annotations

from std_srvs.srv import SetBool

from cml_robot.ros.drivers.simulated_scene import SimulatedScene
from cml_robot.ros.runtime.node import CmlNode


class SimulatedSwitch:
    def __init__(self, node: CmlNode, name: str, scene: SimulatedScene) -> None:
        self._scene = scene
        node.create_service(SetBool, f"{name}/gripper_cmd", self._switch)

    def _switch(self, request: SetBool.Request, response: SetBool.Response) -> SetBool.Response:
        simulator = self._scene.simulator
        if request.data:
            simulator.close_gripper()
        else:
            simulator.open_gripper()
        response.success = not request.data or simulator.gripper_state.holding is not None
        response.message = "" if response.success else "no object is at the tool"
        return response
