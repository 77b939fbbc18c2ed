"""An arm that is always where its controller commands, like ros2_control's mock_components/generic_system.cpp.

Its controller is the simulator's. It has no fingers.
"""

import json
import sys
import time

import numpy as np
from sensor_msgs.msg import JointState

from cml_robot.ros.drivers.simulated_controller import SimulatedController
from cml_robot.ros.runtime.node import CmlNode
from cml_robot.ros.runtime.process import run_node


class MockArm(CmlNode):
    def __init__(self, controller, joints, states):
        super().__init__("mock_arm")
        self._names = list(joints)
        self._state = np.array([list(joints.values()), np.zeros(len(joints))])
        self._time = time.monotonic()
        self._controller = SimulatedController(
            self, controller, self._names, lambda: self._state, self._catch_up
        )
        self._states = self.create_publisher(JointState, states, 10)
        self.every(0.02, self._tick)

    def _catch_up(self, _):
        self._advance()
        return 0.0

    def _advance(self):
        now = time.monotonic()
        self._state = np.array(self._controller.advance(now - self._time, 1.0))
        self._time = now

    def _tick(self):
        self._advance()
        positions, velocities = self._state.tolist()
        message = JointState(name=self._names, position=positions, velocity=velocities)
        message.header.stamp = self.get_clock().now().to_msg()
        self._states.publish(message)


if __name__ == "__main__":
    run_node(lambda: MockArm(**json.loads(sys.argv[1])))
