"""joint_trajectory_controller's topic, state and action, for the simulator node."""

from __future__ import annotations

import importlib
import time
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from rclpy.action import ActionServer, CancelResponse, GoalResponse
from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.duration import Duration
from rclpy.task import Future
from trajectory_msgs.msg import JointTrajectory, JointTrajectoryPoint

from cml_robot.errors import InputError
from cml_robot.ros.conversions.messages import seconds
from cml_robot.ros.runtime.arrivals import arrival
from cml_robot.ros.runtime.inputs import with_info
from cml_robot.ros.runtime.node import CmlNode
from cml_robot.simulation import goal_tolerances
from cml_robot.simulation.trajectory_controller import TrajectoryController, Waypoint
from cml_robot.util.arrays import Array

RECEIVED = "cml/simulator/received"  # each trajectory that arrives: no subscriber can overhear a goal

_OUTCOMES = {
    goal_tolerances.SUCCESSFUL: "the goal was reached",
    goal_tolerances.INVALID_GOAL: "a new goal took its place",
    goal_tolerances.PATH_TOLERANCE_VIOLATED: "the arm left the path tolerance",
    goal_tolerances.GOAL_TOLERANCE_VIOLATED: "the arm was not within the goal tolerance in time",
}


def control_msgs(part: str) -> Any:
    """``control_msgs.action`` or ``.msg``, or None: the package has no wheel."""
    try:
        return importlib.import_module(f"control_msgs.{part}")
    except ImportError:
        return None


def waypoints(node: CmlNode, message: JointTrajectory, ago: float = 0.0) -> tuple[list[Waypoint], float]:
    """The points, and the seconds until their time 0, counted from ``ago`` s before now."""
    stamp = seconds(message.header.stamp)
    points = [
        Waypoint(seconds(p.time_from_start), p.positions, p.velocities, p.accelerations, p.effort)
        for p in message.points
    ]
    now = node.get_clock().now().nanoseconds * 1e-9
    delay = stamp - (now - ago) if stamp else 0.0
    return points, delay


class OneGoal:
    """An action server whose goals start on acceptance and replace each other, as in ros2_controllers."""

    def __init__(
        self,
        node: CmlNode,
        kind: Any,
        name: str,
        check: Callable[[Any], None],
        begin: Callable[[Any], None],
        halt: Callable[[], None],
    ) -> None:
        """Offer the action.

        Args:
            node: Serves it.
            kind: The action's type.
            name: The action's name.
            check: Rejects a request by raising ``InputError``.
            begin: Starts on a request. It must first ``end`` the goal before it.
            halt: Stops the motion when the active goal is cancelled.
        """
        self.kind = kind
        self.handle: Any = None  # of the active goal
        self._node = node
        self._check = check
        self._begin = begin
        self._halt = halt
        self._endings: dict[bytes, Any] = {}  # futures of (status, result)
        self._server = ActionServer(
            node,
            kind,
            name,
            self._await_end,
            callback_group=ReentrantCallbackGroup(),
            goal_callback=self._consider,
            handle_accepted_callback=self._accept,
            cancel_callback=self._cancel,
        )

    def end(self, status: str, **result: Any) -> None:
        """End the active goal, if any, by its handle's method ``succeed``, ``abort`` or ``canceled``."""
        handle = self.handle
        self.handle = None
        if handle is not None:
            self._endings[bytes(handle.goal_id.uuid)].set_result((status, result))

    def _consider(self, request: Any) -> GoalResponse:
        try:
            self._check(request)
        except InputError as error:
            self._node.announce("trajectory_rejected", reason=str(error))
            return GoalResponse.REJECT
        return GoalResponse.ACCEPT if self._node.exit_status is None else GoalResponse.REJECT

    def _accept(self, handle: Any) -> None:
        self._begin(handle.request)
        self.handle = handle
        self._endings[bytes(handle.goal_id.uuid)] = Future(executor=self._node.executor)
        handle.execute()

    def _cancel(self, handle: Any) -> CancelResponse:
        if handle is self.handle:
            self._halt()
            self.end("canceled")
        return CancelResponse.ACCEPT

    async def _await_end(self, handle: Any) -> Any:
        status, result = await self._endings[bytes(handle.goal_id.uuid)]
        del self._endings[bytes(handle.goal_id.uuid)]
        getattr(handle, status)()
        return self.kind.Result(**result)


class SimulatedController:
    """Runs on a clock of its own, which speed scaling slows."""

    def __init__(
        self,
        node: CmlNode,
        name: str,
        joint_names: list[str],
        measure: Callable[[], Array],
        catch_up: Callable[[float], float],
    ) -> None:
        """Offer the controller's interfaces.

        Args:
            node: Serves them.
            name: The controller's name, which prefixes its topics and its action.
            joint_names: The D joints that it moves.
            measure: Gives positions and velocities, (2, D).
            catch_up: Steps the physics up to a time of ``time.monotonic()``. Returns by how many s they trail now.
        """
        self._node = node
        self._names = joint_names
        self._measure = measure
        self._catch_up = catch_up
        self._controller = TrajectoryController(joint_names, measure()[0])
        self._time = 0.0  # s, slowed by speed scaling
        self._real_time = 0.0  # s, not slowed
        self._real_start = 0.0  # of the trajectory, in real time
        self._tolerances = goal_tolerances.GoalTolerances(joint_names, {}, {}, 0.0)
        self._first_sample = False
        self._messages = control_msgs("msg")
        self._goal: OneGoal | None = None
        self._received = node.create_publisher(JointTrajectory, RECEIVED, 10)
        topic = f"{name}/joint_trajectory"
        self._subscription = node.create_subscription(JointTrajectory, topic, with_info(self._receive), 10)
        if self._messages is not None:
            kind = self._messages.JointTrajectoryControllerState
            self._state = node.create_publisher(kind, f"{name}/controller_state", 1)
            kind = control_msgs("action").FollowJointTrajectory
            action = f"{name}/follow_joint_trajectory"
            self._goal = OneGoal(node, kind, action, self._check_goal, self._begin_goal, self._cancel)

    @property
    def moving(self) -> bool:
        return self._time < self._controller.end

    def advance(self, step: float, scaling: float) -> tuple[Array, Array]:
        """The positions and velocities, (D,) each, to have ``step`` s from now."""
        if self._goal is not None and self._goal.handle is not None:
            self._judge()
        self._real_time += step
        self._time += step * scaling
        positions, velocities, _ = self._controller.sample(self._time)
        return positions, velocities * scaling

    def publish(self, scaling: float) -> None:
        """The controller's state, and the active goal's feedback."""
        if self._goal is None or not (self._goal.handle or self._state.get_subscription_count()):
            return
        wanted = np.array(self._controller.sample(self._time))
        measured = self._measure()
        desired = _point(wanted, self._time - self._controller.start)
        actual = _point(measured, self._real_time - self._real_start)
        error = _point(np.array([wanted[0] - measured[0], np.zeros(len(self._names))]), 0.0)
        state = self._messages.JointTrajectoryControllerState(
            joint_names=self._names, reference=desired, feedback=actual, error=error
        )
        state.header.stamp = self._node.get_clock().now().to_msg()
        state.output.positions = desired.positions
        if hasattr(state, "speed_scaling_factor"):  # not in Humble
            state.speed_scaling_factor = scaling
        self._state.publish(state)
        if self._goal.handle is not None:
            self._goal.handle.publish_feedback(
                self._goal.kind.Feedback(
                    header=state.header, joint_names=self._names, desired=desired, actual=actual, error=error
                )
            )

    def take_waiting(self) -> None:
        """Call this before the physics go on. A real controller is not held up when this process is."""
        while taken := self._subscription.handle.take_message(JointTrajectory, False):
            self._receive(*taken)

    def _receive(self, message: JointTrajectory, info: Mapping[str, Any]) -> None:
        self._echo(message)
        try:
            self._follow(message, arrival(info))
        except InputError as error:
            self._node.announce("trajectory_rejected", reason=str(error))

    def _echo(self, message: JointTrajectory) -> None:
        if self._node.exit_status is None and self._received.get_subscription_count():
            self._received.publish(message)

    def _follow(self, message: JointTrajectory, arrived: float) -> None:
        if self._node.exit_status is None:
            trailing = self._catch_up(arrived)
            points, delay = waypoints(self._node, message, trailing)
            self._controller.follow(message.joint_names, points, self._time, delay, self._measure())
            self._real_start = self._real_time + delay
            self._first_sample = True

    def _check_goal(self, request: Any) -> None:
        self._echo(request.trajectory)
        self._controller.validate(request.trajectory.joint_names, *waypoints(self._node, request.trajectory))

    def _begin_goal(self, request: Any) -> None:
        self._end(goal_tolerances.INVALID_GOAL)
        try:
            self._follow(request.trajectory, time.monotonic())
        except InputError:  # its end passed between the check and now
            self._hold()
        path = _tolerances_by_joint(request.path_tolerance)
        goal = _tolerances_by_joint(request.goal_tolerance)
        self._tolerances = goal_tolerances.GoalTolerances(
            self._names, path, goal, seconds(request.goal_time_tolerance)
        )

    def _judge(self) -> None:
        error = np.array(self._controller.sample(self._time)[:2]) - self._measure()
        error[1] = 0.0  # a controller that commands only positions works out no error of velocity
        code = self._tolerances.verdict(error, self._time - self._controller.end, self._first_sample)
        self._first_sample = False
        if code is not None:
            self._end(code)
            if code != goal_tolerances.SUCCESSFUL:
                self._hold()

    def _end(self, code: int) -> None:
        assert self._goal is not None
        status = "succeed" if code == goal_tolerances.SUCCESSFUL else "abort"
        self._goal.end(status, error_code=code, error_string=_OUTCOMES[code])

    def _cancel(self) -> None:
        if self._node.exit_status is None:
            self._catch_up(time.monotonic())
            self._hold()

    def _hold(self) -> None:
        self._controller.hold(self._measure()[0], self._time)
        self._real_start = self._real_time


def _tolerances_by_joint(entries: Any) -> dict[str, tuple[float, float]]:
    """Of position and velocity, from ``JointTolerance`` messages."""
    return {entry.name: (entry.position, entry.velocity) for entry in entries}


def _point(state: Array, time: float) -> JointTrajectoryPoint:
    fields = dict(zip(("positions", "velocities", "accelerations"), state.tolist(), strict=False))
    return JointTrajectoryPoint(time_from_start=Duration(nanoseconds=round(time * 1e9)).to_msg(), **fields)
