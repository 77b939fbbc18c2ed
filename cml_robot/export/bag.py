"""A plan as a ROS 2 bag. No ROS is needed."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from rosbags.rosbag2 import Writer
from rosbags.typesys import Stores, get_typestore

from cml_robot.export.samples import GRIPPER, gripper_commands, sample_times
from cml_robot.motion.trajectory import NANOSECONDS
from cml_robot.robot.robot import Robot
from cml_robot.safety.plan import Plan

# No driver or controller listens to these, so playing the bag moves no arm and feigns no measurement.
JOINT_STATES = "/planned/joint_states"
TRAJECTORY = "/planned/trajectory"
GRIPPER_EVENTS = "/planned/gripper_closed"

_START = NANOSECONDS  # to ROS, a time of zero means that none was set

Types = Mapping[str, Any]
Record = tuple[int, str, Any]  # nanoseconds, topic and message


def plan_as_bag(plan: Plan, robot: Robot, rate: int, name: str) -> dict[str, bytes]:
    """The files of an sqlite3 bag, by name: ``name``.db3, then metadata.yaml. States are sampled at ``rate`` Hz."""
    store = get_typestore(Stores.ROS2_HUMBLE)
    types: Types = store.types
    records = [_trajectory(types, plan), *_joint_states(types, plan, robot, rate), *_events(types, plan)]
    records.sort(key=lambda record: record[0])
    # Not at its final place: the library reads a path as a URI, in which ? and # have a meaning.
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, name)
        with Writer(folder, version=8) as writer:  # Humble cannot read the QoS profiles of version 9
            connections = {}
            for stamp, topic, message in records:
                kind = message.__msgtype__
                if topic not in connections:
                    connections[topic] = writer.add_connection(topic, kind, typestore=store)
                writer.write(connections[topic], stamp, store.serialize_cdr(message, kind))
        return {file: (folder / file).read_bytes() for file in (f"{name}.db3", "metadata.yaml")}


def _trajectory(types: Types, plan: Plan) -> Record:
    trajectory = plan.trajectory
    points = [
        types["trajectory_msgs/msg/JointTrajectoryPoint"](
            positions=trajectory.positions[knot],
            velocities=trajectory.velocities[knot],
            accelerations=trajectory.accelerations[knot],
            effort=np.zeros(0),
            time_from_start=types["builtin_interfaces/msg/Duration"](*divmod(stamp, NANOSECONDS)),
        )
        for knot, stamp in enumerate(trajectory.nanoseconds.tolist())
    ]
    at_once = _header(types, 0)
    message = types["trajectory_msgs/msg/JointTrajectory"](at_once, list(trajectory.joint_names), points)
    return _START, TRAJECTORY, message


def _joint_states(types: Types, plan: Plan, robot: Robot, rate: int) -> Iterator[Record]:
    """With the joints outside the arm too, without which robot_state_publisher leaves out their links."""
    times = sample_times(plan, rate)
    others = {name: np.full(len(times), position) for name, position in robot.held_joints.items()}
    if plan.gripper:
        commands = gripper_commands(plan, times)
        others.update(zip(robot.gripper.joint_names, robot.gripper.positions(commands).T))
        others[GRIPPER] = commands
    names = [*plan.trajectory.joint_names, *others]
    positions = np.column_stack([plan.trajectory.sample(times), *others.values()])
    velocities = np.pad(plan.trajectory.sample(times, derivative=1), [(0, 0), (0, len(others))])
    for time, position, velocity in zip(times.tolist(), positions, velocities):
        stamp = _stamp(time)
        header = _header(types, stamp)
        yield (
            stamp,
            JOINT_STATES,
            types["sensor_msgs/msg/JointState"](header, names, position, velocity, np.zeros(0)),
        )


def _events(types: Types, plan: Plan) -> Iterator[Record]:
    for event in plan.gripper:
        yield _stamp(event.at), GRIPPER_EVENTS, types["std_msgs/msg/Bool"](bool(event.closes))


def _stamp(seconds: float) -> int:
    return _START + round(seconds * NANOSECONDS)


def _header(types: Types, stamp: int) -> Any:
    return types["std_msgs/msg/Header"](types["builtin_interfaces/msg/Time"](*divmod(stamp, NANOSECONDS)), "")
