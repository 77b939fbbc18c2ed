"""The doctor's checks of a running driver. It listens and asks; it never commands."""

from __future__ import annotations

import math
import os
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import rclpy
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from rclpy.signals import SignalHandlerOptions
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import JointState
from std_msgs.msg import String

from cml_robot.errors import CmlError
from cml_robot.ros.bringup.settings import Settings
from cml_robot.ros.drivers.doctor import Finding, choose
from cml_robot.ros.drivers.doctor_controllers import Controllers
from cml_robot.ros.drivers.doctor_probe import Probe
from cml_robot.ros.runtime import names
from cml_robot.ros.runtime.arrivals import HEARTBEAT

if TYPE_CHECKING:
    from cml_robot.robot.robot import Robot

_STATE_TIMEOUT = 0.5  # s; the nodes' default
_SKEW = 0.5  # s between a state's stamp and our clock
_WATCH = 0.5  # s of listening after everything has appeared
_LONGEST_DISCOVERY = 4 * HEARTBEAT  # s; some graphs never stop changing
_INPUTS = (names.OBSTACLES, names.SCENE, names.DEMONSTRATIONS, names.GOAL_POSE, names.GOAL_JOINTS)


def check_graph(settings: Settings, patience: float) -> list[Finding]:
    """Look at the caller's ROS domain, waiting up to ``patience`` s for what should be there.

    Whatever the patience, nothing is called missing while discovery may still bring it.
    """
    context = rclpy.Context()
    rclpy.init(args=[], context=context, signal_handler_options=SignalHandlerOptions.NO)
    try:
        return list(_Visit(Probe(context, patience), settings).findings())
    finally:
        context.shutdown()


class _Visit:
    def __init__(self, probe: Probe, settings: Settings) -> None:
        self._probe = probe
        self._settings = settings
        self._node = node = probe.node
        self._state_timeout = settings.given.get("state_timeout", _STATE_TIMEOUT)
        self._use_sim_time = settings.given.get("use_sim_time", False)
        self._states_topic = settings.resolve(settings.joint_states)
        self._urdf_topic = settings.resolve(settings.robot_description)
        gripper_states = settings.given.get("gripper_states")
        self._fingers_topic = settings.resolve(gripper_states) if gripper_states else ""
        self._finger_states: list[JointState] = []
        self._urdfs: set[str] = set()
        self._clock: list[float] = []
        self._heard: dict[str, float] = {}  # when each joint last had a finite position
        self._skews: list[float] = []
        self._stamps: list[float] = []
        loose = QoSProfile(depth=5, reliability=ReliabilityPolicy.BEST_EFFORT)
        kept = QoSProfile(depth=5, durability=DurabilityPolicy.TRANSIENT_LOCAL)
        node.create_subscription(JointState, self._states_topic, self._receive, loose)
        node.create_subscription(Clock, "/clock", lambda m: self._clock.append(_seconds(m.clock)), loose)
        node.create_subscription(String, self._urdf_topic, lambda m: self._urdfs.add(m.data), kept)
        if self._fingers_topic:
            node.create_subscription(JointState, self._fingers_topic, self._finger_states.append, loose)

    def findings(self) -> Iterator[Finding]:
        from cml_robot.ros.runtime.robot_description import overlay_of

        settings = self._settings
        controllers = Controllers(self._probe, settings)
        robot = None
        described = overlay_of(settings.robot) is not None
        drives = "executor" in settings.nodes
        watches = drives or "adaptation" in settings.nodes or "fitter" in settings.nodes
        reads_fingers = bool(self._fingers_topic) and (drives or "fitter" in settings.nodes)

        def is_all_there() -> bool:
            return bool(
                (self._urdfs or not described)
                and (self._stamps or not watches)
                and (self._finger_states or not reads_fingers)
                and (not drives or controllers.are_there())
                and (self._clock or not self._use_sim_time)
            )

        self._probe.spin(self._probe.patience, is_all_there)
        self._finish_discovery(is_all_there)
        self._probe.spin(max(_WATCH, self._state_timeout))
        now = time.monotonic()
        self._probe.take_waiting_messages()  # what came while we were not scheduled is not the driver's delay
        fresh = [name for name, at in self._heard.items() if now - at <= self._state_timeout]
        if described and len(self._urdfs) != 1:
            yield self._no_description()
        else:
            finding, robot = self._robot(described)
            yield finding
        joints = robot.joint_names if robot else None
        if watches:
            yield self._states(joints, fresh)
            if self._stamps or self._use_sim_time:
                yield self._clocks()
            yield from self._quality_of_service()
        if drives:
            yield from controllers.findings(robot)
        fingers = robot.gripper.joint_names if robot and robot.gripper.fingers else ()
        moves_fingers = drives and fingers and settings.given.get("gripper_controller")
        if reads_fingers or (moves_fingers and self._stamps):
            yield self._fingers(fingers)

    def _receive(self, message: JointState) -> None:
        stamp = _seconds(message.header.stamp)
        self._stamps.append(stamp)
        if stamp and (self._clock or not self._use_sim_time):
            now = self._clock[-1] if self._use_sim_time else time.time()
            self._skews.append(now - stamp)
        self._heard |= dict.fromkeys(_measured(message), time.monotonic())

    def _finish_discovery(self, is_all_there: Callable[[], bool]) -> None:
        """Wait until the graph stops changing. DDS repeats a lost announcement only at its next heartbeat."""
        known = None
        changed_at = time.monotonic()

        def is_settled() -> bool:
            nonlocal known, changed_at
            graph = (
                self._node.get_node_names_and_namespaces(),
                self._node.get_topic_names_and_types(),
                self._node.get_service_names_and_types(),
            )
            if graph != known:
                known = graph
                changed_at = time.monotonic()
            return time.monotonic() - changed_at > (_WATCH if is_all_there() else HEARTBEAT)

        self._probe.spin(_LONGEST_DISCOVERY, is_settled)

    def _state_topics(self) -> list[str]:
        return self._probe.published(lambda _, types: "sensor_msgs/msg/JointState" in types)

    def _no_description(self) -> Finding:
        topic = self._urdf_topic
        if self._urdfs:
            fix = "Give each robot's driver a namespace of its own, and set namespace."
            return Finding("Robot", f"{len(self._urdfs)} different URDFs are published on {topic}.", fix)
        if self._node.count_publishers(topic):
            fix = "Publish it reliable and transient local, as robot_state_publisher does, or set robot."
            return Finding("Robot", f"{topic} has a publisher, but its QoS keeps no URDF for us.", fix)
        others = self._probe.published(lambda name, _: name.endswith("/robot_description"))
        fix = choose("robot_description", others, "Start the arm's driver, or set robot to a profile.")
        return Finding("Robot", f"No URDF is published on {topic}.", fix)

    def _robot(self, described: bool) -> tuple[Finding, Robot | None]:
        source = self._settings.robot
        try:
            from cml_robot.robot.robot import Robot
            from cml_robot.ros.runtime.robot_description import described_robot

            if described:
                with tempfile.TemporaryDirectory() as folder:
                    robot, _ = described_robot(min(self._urdfs), source, self._urdf_topic, Path(folder))
            else:
                robot = Robot.load(source)
        except ImportError as error:
            return Finding("Robot", f"It cannot be loaded: {error}.", "Install what Python lacks."), None
        except CmlError as error:
            return Finding("Robot", str(error), "Correct the URDF, or the profile that robot names."), None
        text = f"{robot.name}, with {len(robot.joint_names)} joints and the tool {robot.tool_link}."
        fix = ""
        if robot.missing_geometry:
            text += f" Nothing is certified while {', '.join(robot.missing_geometry)} cannot be checked."
            fix = f"{robot.geometry_advice[0].upper()}{robot.geometry_advice[1:]}."
        return Finding("Robot", " ".join([text, *robot.notes]), fix), robot

    def _states(self, joints: tuple[str, ...] | None, fresh: list[str]) -> Finding:
        subject = "Joint states"
        topic = self._states_topic
        if not self._stamps:
            if self._node.count_publishers(topic):
                fix = "Activate joint_state_broadcaster, and check that no firewall drops the messages."
                return Finding(subject, f"{topic} has a publisher, but no joint states arrive.", fix)
            others = self._state_topics()
            domain = os.environ.get("ROS_DOMAIN_ID") or "0"
            start = f"Start the driver, with ROS_DOMAIN_ID {domain} and the same RMW_IMPLEMENTATION as here."
            return Finding(subject, f"Nothing publishes {topic}.", choose("joint_states", others, start))
        if missing := [name for name in joints or () if name not in self._heard]:
            named = ", ".join(self._heard) or "no joint"
            text = f"The joint names differ: {topic} has positions for {named}, but not {', '.join(missing)}."
            return Finding(subject, text, "Use the driver's own URDF (leave robot unset), or fix the prefix.")
        if stale := [name for name in joints or self._heard if name not in fresh]:
            text = f"The state of {', '.join(stale)} is older than {self._state_timeout:g} s."
            return Finding(subject, text, "Raise the driver's publishing rate, or check its connection.")
        return Finding(subject, f"They arrive on {topic}.")

    def _fingers(self, joints: tuple[str, ...]) -> Finding:
        subject = "Fingers"
        topic = self._fingers_topic
        others = [name for name in self._state_topics() if name not in (topic, self._states_topic)]
        fix = choose("gripper_states", others, "Start the gripper's driver, and check its joint's name.")
        if topic and not self._finger_states:
            return Finding(subject, f"No joint states arrive on {topic}.", fix)
        heard = set(self._heard).union(*map(_measured, self._finger_states))
        where = " or ".join(filter(None, [self._states_topic, topic]))
        if missing := [name for name in joints if name not in heard]:
            return Finding(subject, f"No position of {', '.join(missing)} arrives on {where}.", fix)
        return Finding(subject, f"Their states arrive on {topic or self._states_topic}.")

    def _clocks(self) -> Finding:
        if self._use_sim_time and len(set(self._clock)) < 2:
            fix = "Start or unpause the simulation, or set use_sim_time to false."
            return Finding("Clocks", "use_sim_time is true, but /clock is silent or stands still.", fix)
        skew = min(self._skews, key=abs, default=0.0)  # the least delayed message
        if abs(skew) <= _SKEW:
            return Finding("Clocks", "The driver's agrees." if self._skews else "The states carry no stamps.")
        if self._use_sim_time:
            fix = "Give the driver and these nodes the same use_sim_time."
        elif self._clock:
            fix = "The driver seems to follow /clock: set use_sim_time to true."
        else:
            fix = "Synchronise the machines' clocks, with chrony or PTP."
        side = "behind" if skew > 0 else "ahead of"
        return Finding("Clocks", f"Joint states are stamped {abs(skew):.1f} s {side} our clock.", fix)

    def _quality_of_service(self) -> Iterator[Finding]:
        for topic in map(self._settings.resolve, _INPUTS):
            for publisher in self._node.get_publishers_info_by_topic(topic):
                if publisher.qos_profile.reliability == ReliabilityPolicy.BEST_EFFORT:
                    text = f"{publisher.node_name} publishes {topic} best effort, so nothing of it arrives."
                    yield Finding("QoS", text, "Make that publisher reliable.")


def _measured(message: JointState) -> list[str]:
    """The joints that have a finite position."""
    if len(message.name) != len(message.position):
        return []
    return [name for name, position in zip(message.name, message.position) if math.isfinite(position)]


def _seconds(stamp: Any) -> float:
    return float(stamp.sec + 1e-9 * stamp.nanosec)
