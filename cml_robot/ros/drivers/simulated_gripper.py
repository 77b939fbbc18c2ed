"""A gripper controller for the simulator node: a trajectory topic, and GripperCommand where installed."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from trajectory_msgs.msg import JointTrajectory

from cml_robot.errors import InputError
from cml_robot.ros.drivers.simulated_controller import OneGoal, control_msgs, waypoints
from cml_robot.ros.drivers.simulated_scene import SimulatedScene
from cml_robot.ros.runtime.node import CmlNode
from cml_robot.simulation.trajectory_controller import TrajectoryController, Waypoint
from cml_robot.util.arrays import Array

_STROKE = 0.4  # s that a goal takes over the whole travel
_REACHED = 0.02  # share of the travel
_STALL = 1.0  # s after which fingers that have not arrived count as stalled


class SimulatedGripper:
    """A goal's position is that of each finger joint, as for ros2_controllers' gripper controller."""

    def __init__(self, node: CmlNode, name: str, scene: SimulatedScene) -> None:
        self._node = node
        self._scene = scene
        simulator = scene.simulator
        self._names = list(simulator.fingers)
        self._travel = np.array([upper - lower for lower, upper in simulator.fingers.values()])
        self._controller = TrajectoryController(self._names, self._positions())
        self._time = 0.0  # s
        self._target = 0.0  # of each finger joint, rad or m
        self._goal: OneGoal | None = None
        node.create_subscription(JointTrajectory, f"{name}/joint_trajectory", self._receive, 10)
        if actions := control_msgs("action"):
            kind = actions.GripperCommand
            action = f"{name}/gripper_cmd"
            self._goal = OneGoal(node, kind, action, self._check_goal, self._begin_goal, self._hold)

    def advance(self, step: float) -> None:
        self._time += step
        overdue = self._time - self._controller.end
        if overdue < 2 * step:
            commanded, _, _ = self._controller.sample(self._time)
            self._scene.simulator.grip(dict(zip(self._names, commanded, strict=True)))
        if self._goal is not None and self._goal.handle is not None and overdue > 0:
            positions = self._positions()
            if (np.abs(positions - self._target) <= _REACHED * self._travel).all():
                self._goal.end("succeed", position=float(positions[0]), reached_goal=True)
            elif overdue > _STALL:
                self._goal.end("abort", position=float(positions[0]), stalled=True)

    def _positions(self) -> Array:
        states = self._scene.simulator.held_states
        return np.array([states[name][0] for name in self._names])

    def _receive(self, message: JointTrajectory) -> None:
        points, delay = waypoints(self._node, message)
        try:
            self._controller.follow(message.joint_names, points, self._time, delay)
        except InputError as error:
            self._node.announce("trajectory_rejected", reason=f"gripper: {error}")

    def _check_goal(self, request: Any) -> None:
        if not math.isfinite(request.command.position):
            raise InputError("gripper: the goal's position is not finite")

    def _begin_goal(self, request: Any) -> None:
        assert self._goal is not None
        self._goal.end("abort")
        self._target = request.command.position
        share = min(1.0, float(np.max(np.abs(self._positions() - self._target) / self._travel)))
        point = Waypoint(_STROKE * share, [self._target] * len(self._names))
        self._controller.follow(self._names, [point], self._time)

    def _hold(self) -> None:
        if self._node.exit_status is None:
            self._controller.hold(self._positions(), self._time)
