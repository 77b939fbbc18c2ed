"""Standard messages to the library's values, and back."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from builtin_interfaces.msg import Duration
from sensor_msgs.msg import JointState
from trajectory_msgs.msg import JointTrajectory, JointTrajectoryPoint

from cml_robot.demos.demonstration import Demonstration
from cml_robot.demos.joint_stream import JointStream
from cml_robot.errors import InputError
from cml_robot.motion.trajectory import NANOSECONDS, Trajectory
from cml_robot.robot.robot import Robot
from cml_robot.util.arrays import Array, finite_array

_FINGER_STROKE = 0.25  # s


def seconds(stamp: Any) -> float:
    """Of a ``Time`` or ``Duration``."""
    return stamp.sec + stamp.nanosec / NANOSECONDS


def position_and_orientation(pose: Any) -> tuple[tuple[float, ...], tuple[float, ...]]:
    """Of a ``Pose``: (x, y, z) and (x, y, z, w)."""
    p = pose.position
    q = pose.orientation
    return (p.x, p.y, p.z), (q.x, q.y, q.z, q.w)


def point_array(points: Sequence[Any], what: str) -> Array:
    """Of N ``Point`` messages: (N, 3). ``what`` names them in errors."""
    coordinates = np.array([(point.x, point.y, point.z) for point in points])
    return finite_array(coordinates.reshape(-1, 3), (None, 3), what)


def joints_from_message(message: JointState, joint_names: Sequence[str]) -> Array:
    """The positions, (D,), of these joints."""
    if len(message.name) != len(message.position):
        raise InputError(f"it has {len(message.name)} names and {len(message.position)} positions")
    given = dict(zip(message.name, message.position, strict=True))
    if missing := [name for name in joint_names if name not in given]:
        raise InputError(f"it lacks {', '.join(missing)}")
    return finite_array([given[name] for name in joint_names], (len(joint_names),), "its positions")


def demonstration_from_message(message: JointTrajectory, name: str) -> Demonstration:
    count = len(message.joint_names)
    for index, point in enumerate(message.points):
        if len(point.positions) != count:
            raise InputError(f"{name}: point {index} has {len(point.positions)} positions for {count} joints")
    times = np.array([seconds(point.time_from_start) for point in message.points])
    positions = np.array([point.positions for point in message.points])
    return Demonstration(message.joint_names, times, positions, name)


def take_from_message(message: JointTrajectory, robot: Robot, name: str) -> Demonstration:
    """The arm's joints in the robot's order, with gripper events from any finger joints."""
    given = demonstration_from_message(message, name)
    take = given.ordered(robot.joint_names)
    if len(given.joint_names) == len(take.joint_names):
        return take
    stream = JointStream()
    for time, positions in zip(given.times.tolist(), given.positions.tolist(), strict=True):
        stream.add(time, given.joint_names, positions)
    return stream.demonstration(robot, name)


def with_warnings(answer: str, notes: Sequence[str]) -> str:
    """A service's answer, followed by each warning on a line of its own."""
    return "\n".join([answer, *(f"Warning: {note}" for note in dict.fromkeys(notes))])


def demonstration_to_message(demonstration: Demonstration, robot: Robot | None = None) -> JointTrajectory:
    """With a ``robot``, gripper events become motions of its finger joints, as its driver would report them."""
    times = demonstration.times
    stamps = np.round((times - times[0]) * NANOSECONDS).astype(np.int64)
    if robot is None or not demonstration.gripper:
        return _trajectory_message(demonstration.joint_names, stamps, positions=demonstration.positions)
    closures = np.full(len(times), 0.0 if demonstration.gripper[0].closes else 1.0)
    for event in demonstration.gripper:
        done = np.clip((times - event.at) / _FINGER_STROKE, 0.0, 1.0)
        closures += done * (float(event.closes) - closures)
    joint_names = [*demonstration.joint_names, *robot.gripper.joint_names]
    positions = np.hstack([demonstration.positions, robot.gripper.positions(closures)])
    return _trajectory_message(joint_names, stamps, positions=positions)


def trajectory_to_message(trajectory: Trajectory) -> JointTrajectory:
    """With a zero stamp, which tells the controller to start now."""
    return _trajectory_message(
        trajectory.joint_names,
        trajectory.nanoseconds,
        positions=trajectory.positions,
        velocities=trajectory.velocities,
        accelerations=trajectory.accelerations,
    )


def _trajectory_message(joint_names: Sequence[str], nanoseconds: Array, **states: Array) -> JointTrajectory:
    points = [
        JointTrajectoryPoint(
            time_from_start=Duration(sec=stamp // NANOSECONDS, nanosec=stamp % NANOSECONDS),
            **{field: values[index].tolist() for field, values in states.items()},
        )
        for index, stamp in enumerate(nanoseconds.tolist())
    ]
    return JointTrajectory(joint_names=list(joint_names), points=points)
