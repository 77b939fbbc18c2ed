"""Stand-ins for grippers' drivers, each after the upstream files that it names. They live on the test's own node."""

import math
import time

from rclpy.action import ActionServer
from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.task import Future
from sensor_msgs.msg import JointState


class Fingers:
    """Joints that move together at a steady speed, and their joint states.

    Attributes:
        stop: The position at which something is in their way, if anything is.
        commands: Of each goal so far.
    """

    def __init__(self, client, joints, topic, position, speed):
        self.position = self.target = position
        self.stop = None
        self.commands = []
        self._client, self._joints, self._speed = client, list(joints), speed
        self._time = time.monotonic()
        self._sleepers = []
        self._states = client.node.create_publisher(JointState, topic, 1)
        self._timer = client.node.create_timer(1 / 15, self._tick)
        self._server = None

    def serve(self, kind, name, execute):
        self._server = ActionServer(
            self._client.node, kind, name, execute, callback_group=ReentrantCallbackGroup()
        )

    def place(self, position, stop=None):
        """Begin afresh."""
        self.position = self.target = position
        self.stop = stop
        self.commands.clear()

    def destroy(self):
        self._client.node.destroy_timer(self._timer)
        self._client.node.destroy_publisher(self._states)
        if self._server is not None:
            self._server.destroy()

    async def next_tick(self):
        self._sleepers.append(Future(executor=self._client.executor))
        await self._sleepers[-1]

    @property
    def end(self):
        """Where they will come to rest."""
        low, high = sorted((self.position, self.target))
        is_blocked = self.stop is not None and low <= self.stop <= high and self.is_in_the_way()
        return self.stop if is_blocked else self.target

    def is_in_the_way(self):
        raise NotImplementedError

    def _tick(self):
        now = time.monotonic()
        reach = self._speed * (now - self._time)
        self._time = now
        left = self.end - self.position
        self.position = self.end if abs(left) <= reach else self.position + math.copysign(reach, left)
        count = len(self._joints)
        # Neither maker's driver measures a velocity.
        message = JointState(name=self._joints, position=[self.position] * count, velocity=[0.0] * count)
        message.header.stamp = self._client.node.get_clock().now().to_msg()
        self._states.publish(message)
        while self._sleepers:
            self._sleepers.pop().set_result(None)


class FrankaHand(Fingers):
    """franka_ros2 2.5: franka_gripper/src/gripper_action_server.cpp, with config/franka_gripper_node.yaml.

    A position is that of one finger, and a width is twice that. ``stalled`` is never set.
    """

    MAX_WIDTH = 0.0798  # m; homing measures it, and each hand has its own
    EPSILON = 0.005  # m

    def __init__(self, client, joints, name="/franka_gripper"):
        from control_msgs.action import GripperCommand

        super().__init__(client, joints, f"{name}/joint_states", self.MAX_WIDTH / 2, speed=0.05)
        self._result = GripperCommand.Result
        self.serve(GripperCommand, f"{name}/gripper_action", self._execute)

    def is_in_the_way(self):
        return self.target < self.stop

    async def _execute(self, handle):
        self.commands.append(handle.request.command)
        width = 2 * handle.request.command.position
        if not 0 <= width <= self.MAX_WIDTH:
            handle.abort()
            return self._result()
        is_grasp = width <= 2 * self.position - 1e-4
        # libfranka's grasp closes until it meets something, and only then compares the widths.
        self.target = 0.0 if is_grasp else max(width / 2, self.position)
        while self.position != self.end:
            await self.next_tick()
        reached = not is_grasp or abs(2 * self.position - width) < self.EPSILON
        (handle.succeed if reached else handle.abort)()
        return self._result(position=2 * self.position, reached_goal=reached)


class ParallelGripper(Fingers):
    """ros2_controllers 5.16: parallel_gripper_controller's parallel_gripper_action_controller_impl.hpp.

    Its parameters are those of ros2_robotiq_gripper's robotiq_controllers.yaml. The velocity in that project's
    hardware_interface.cpp stays 0, so a goal stalls as soon as its timeout allows, and the fingers go on.

    Attributes:
        jams: Whether ``stop`` keeps the fingers from opening, instead of from closing.
    """

    STALL_TIMEOUT = 0.05  # s
    GOAL_TOLERANCE = 0.025  # share of the travel

    def __init__(self, client, joint, name, topic, opened, closed):
        from control_msgs.action import ParallelGripperCommand

        super().__init__(client, [joint], topic, opened, speed=abs(closed - opened) / 0.6)
        self.allow_stalling = True
        self.jams = False
        self._travel = closed - opened
        self._result = ParallelGripperCommand.Result
        self.serve(ParallelGripperCommand, f"{name}/gripper_cmd", self._execute)

    def is_in_the_way(self):
        return ((self.target - self.stop) / self._travel > 0) != self.jams

    async def _execute(self, handle):
        self.commands.append(handle.request.command)
        (self.target,) = handle.request.command.position
        began = time.monotonic()
        while not (reached := abs((self.target - self.position) / self._travel) < self.GOAL_TOLERANCE):
            if time.monotonic() - began > self.STALL_TIMEOUT:
                break
            await self.next_tick()
        (handle.succeed if reached or self.allow_stalling else handle.abort)()
        state = JointState(position=[self.position], effort=[0.0])
        return self._result(state=state, reached_goal=reached, stalled=not reached)
