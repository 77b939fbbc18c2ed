"""The doctor's checks of a running driver. It listens and asks; it never commands."""

from __future__ import annotations

import importlib.util
import math
import os
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import rclpy
from lifecycle_msgs.srv import GetState
from rcl_interfaces.srv import GetParameters
from rclpy.executors import SingleThreadedExecutor
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from rclpy.signals import SignalHandlerOptions
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import JointState
from std_msgs.msg import String

from cml_robot.errors import CmlError
from cml_robot.ros.bringup.settings import Settings
from cml_robot.ros.drivers.doctor import Finding
from cml_robot.ros.runtime import names
from cml_robot.ros.runtime.arrivals import HEARTBEAT

_SKEW = 0.5  # s between a state's stamp and our clock
_WATCH = 0.5  # s of listening after everything has appeared
_LONGEST_DISCOVERY = 4 * HEARTBEAT  # s; some graphs never stop changing
_RESEND = 1.0  # s
_STATUS = "/follow_joint_trajectory/_action/status"
_INPUTS = (names.OBSTACLES, names.SCENE, names.DEMONSTRATIONS, names.GOAL_POSE, names.GOAL_JOINTS)


def check_graph(settings: Settings, patience: float) -> list[Finding]:
    """Look at the caller's ROS domain, waiting up to ``patience`` s for what should be there.

    Whatever the patience, nothing is called missing while discovery may still bring it.
    """
    context = rclpy.Context()
    rclpy.init(args=[], context=context, signal_handler_options=SignalHandlerOptions.NO)
    try:
        return list(_Visit(context, settings, patience).findings())
    finally:
        context.shutdown()


class _Visit:
    def __init__(self, context: Any, settings: Settings, patience: float) -> None:
        self._settings = settings
        self._patience = patience
        self._node = node = rclpy.create_node(f"cml_doctor_{os.getpid()}", context=context)
        self._executor = SingleThreadedExecutor(context=context)
        self._executor.add_node(node)
        self._states_topic = settings.resolve(settings.joint_states)
        self._urdf_topic = settings.resolve(settings.robot_description)
        self._controller = settings.resolve(settings.controller)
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

    def findings(self) -> Iterator[Finding]:
        from cml_robot.ros.runtime.robot_description import overlay_of

        settings = self._settings
        joints = None
        described = overlay_of(settings.robot) is not None
        drives = "executor" in settings.nodes
        watches = drives or "adaptation" in settings.nodes or "fitter" in settings.nodes

        def is_all_there() -> bool:
            return bool(
                (self._urdfs or not described)
                and (self._stamps or not watches)
                and (self._offers() or not drives)
                and (self._clock or not settings.use_sim_time)
            )

        self._spin(self._patience, is_all_there)
        self._finish_discovery(is_all_there)
        self._spin(max(_WATCH, settings.state_timeout))
        now = time.monotonic()
        for _ in range(20):  # what came while this process was not scheduled is not the driver's delay
            self._executor.spin_once(timeout_sec=0)
        fresh = [name for name, at in self._heard.items() if now - at <= settings.state_timeout]
        if described and len(self._urdfs) != 1:
            yield self._no_description()
        else:
            finding, joints = self._robot(described)
            yield finding
        if watches:
            yield self._states(joints, fresh)
            if self._stamps or settings.use_sim_time:
                yield self._clocks()
            yield from self._quality_of_service()
        if drives:
            yield self._check_controller(joints)

    def _receive(self, message: JointState) -> None:
        stamp = _seconds(message.header.stamp)
        self._stamps.append(stamp)
        if stamp and (self._clock or not self._settings.use_sim_time):
            now = self._clock[-1] if self._settings.use_sim_time else time.time()
            self._skews.append(now - stamp)
        if len(message.name) == len(message.position):
            for name, position in zip(message.name, message.position, strict=True):
                if math.isfinite(position):
                    self._heard[name] = time.monotonic()

    def _spin(self, seconds: float, done: Callable[[], object] = lambda: False) -> None:
        deadline = time.monotonic() + seconds
        while not done() and time.monotonic() < deadline:
            self._executor.spin_once(timeout_sec=0.05)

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

        self._spin(_LONGEST_DISCOVERY, is_settled)

    def _published(self, keep: Callable[[str, list[str]], bool]) -> list[str]:
        topics = self._node.get_topic_names_and_types()
        return [name for name, types in topics if keep(name, types) and self._node.count_publishers(name)]

    def _no_description(self) -> Finding:
        topic = self._urdf_topic
        if self._urdfs:
            fix = "Give each robot's driver a namespace of its own, and set namespace."
            return Finding("Robot", f"{len(self._urdfs)} different URDFs are published on {topic}.", fix)
        if self._node.count_publishers(topic):
            fix = "Publish it reliable and transient local, as robot_state_publisher does, or set robot."
            return Finding("Robot", f"{topic} has a publisher, but its QoS keeps no URDF for us.", fix)
        others = self._published(lambda name, _: name.endswith("/robot_description"))
        fix = _choose("robot_description", others, "Start the arm's driver, or set robot to a profile.")
        return Finding("Robot", f"No URDF is published on {topic}.", fix)

    def _robot(self, described: bool) -> tuple[Finding, tuple[str, ...] | None]:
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
            fix = "Give them collision geometry, or list them under links_without_geometry in a profile."
        return Finding("Robot", " ".join([text, *robot.notes]), fix), robot.joint_names

    def _states(self, joints: tuple[str, ...] | None, fresh: list[str]) -> Finding:
        subject = "Joint states"
        topic = self._states_topic
        if not self._stamps:
            if self._node.count_publishers(topic):
                fix = "Activate joint_state_broadcaster, and check that no firewall drops the messages."
                return Finding(subject, f"{topic} has a publisher, but no joint states arrive.", fix)
            others = self._published(lambda _, types: "sensor_msgs/msg/JointState" in types)
            domain = os.environ.get("ROS_DOMAIN_ID") or "0"
            start = f"Start the driver, with ROS_DOMAIN_ID {domain} and the same RMW_IMPLEMENTATION as here."
            return Finding(subject, f"Nothing publishes {topic}.", _choose("joint_states", others, start))
        if missing := [name for name in joints or () if name not in self._heard]:
            named = ", ".join(self._heard) or "no joint"
            text = f"The joint names differ: {topic} has positions for {named}, but not {', '.join(missing)}."
            return Finding(subject, text, "Use the driver's own URDF (leave robot unset), or fix the prefix.")
        if stale := [name for name in joints or self._heard if name not in fresh]:
            text = f"The state of {', '.join(stale)} is older than {self._settings.state_timeout:g} s."
            return Finding(subject, text, "Raise the driver's publishing rate, or check its connection.")
        return Finding(subject, f"They arrive on {topic}.")

    def _clocks(self) -> Finding:
        if self._settings.use_sim_time and len(set(self._clock)) < 2:
            fix = "Start or unpause the simulation, or set use_sim_time to false."
            return Finding("Clocks", "use_sim_time is true, but /clock is silent or stands still.", fix)
        skew = min(self._skews, key=abs, default=0.0)  # the least delayed message
        if abs(skew) <= _SKEW:
            return Finding("Clocks", "The driver's agrees." if self._skews else "The states carry no stamps.")
        if self._settings.use_sim_time:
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

    def _offers(self) -> list[str]:
        """The controller's interfaces that are there and that the settings allow."""
        there = {
            "action": self._node.count_publishers(self._controller + _STATUS),
            "topic": self._node.count_subscribers(f"{self._controller}/joint_trajectory"),
        }
        return [name for name, count in there.items() if count and self._settings.interface in ("auto", name)]

    def _check_controller(self, joints: tuple[str, ...] | None) -> Finding:
        subject = "Controller"
        name = self._controller
        offers = self._offers()
        if not offers:
            others = {
                topic.removesuffix(ending)
                for topic, _ in self._node.get_topic_names_and_types()
                for ending, count in (
                    (_STATUS, self._node.count_publishers),
                    ("/joint_trajectory", self._node.count_subscribers),
                )
                if topic.endswith(ending) and count(topic)
            }
            if name in others:
                text = f"{name} does not offer the {self._settings.interface} interface."
                return Finding(subject, text, "Set interface to auto.")
            start = "Start one: ros2 run controller_manager spawner joint_trajectory_controller"
            fix = _choose("controller", sorted(others), start)
            return Finding(subject, f"There is no controller {name}.", fix)
        if offers == ["action"] and importlib.util.find_spec("control_msgs") is None:
            fix = "Install ros-<distribution>-control-msgs, or use the topic interface."
            return Finding(subject, "The action needs control_msgs, which is missing.", fix)
        if offers == ["topic"] and all(
            listener.qos_profile.durability == DurabilityPolicy.TRANSIENT_LOCAL
            for listener in self._node.get_subscriptions_info_by_topic(f"{name}/joint_trajectory")
        ):
            text = f"The QoS of {name}/joint_trajectory is transient local, which no command matches."
            return Finding(subject, text, "Make the controller's subscription volatile.")
        try:
            state = self._ask(GetState, "get_state")
            answer = self._ask(GetParameters, "get_parameters", names=["joints"])
        except TimeoutError as silence:
            return Finding(subject, str(silence), "Check that controller_manager runs and is not overloaded.")
        if state and state.current_state.label != "active":
            fix = f"Run: ros2 control set_controller_state {name.rpartition('/')[2]} active"
            return Finding(subject, f"{name} is {state.current_state.label}.", fix)
        moved = list(answer.values[0].string_array_value) if answer and answer.values else []
        if moved and joints and set(moved) != set(joints):
            text = f"The joint names differ: {name} moves {', '.join(moved)}, the robot {', '.join(joints)}."
            return Finding(subject, text, "Choose the arm's controller, or set tool in a robot profile.")
        return Finding(subject, f"{name} listens by {' and '.join(offers)}.")

    def _ask(self, kind: Any, service: str, **request: Any) -> Any:
        """The controller's answer, or None: one that is not from ros2_control may lack the service.

        Raises:
            TimeoutError: If it has the service and does not answer.
        """
        client: Any = self._node.create_client(kind, f"{self._controller}/{service}")
        self._spin(HEARTBEAT, client.service_is_ready)
        if not client.service_is_ready():
            return None
        # A server that has not yet discovered this client loses its answer, so the question is repeated.
        calls: list[Any] = []
        deadline = time.monotonic() + max(self._patience, 2 * HEARTBEAT)
        while time.monotonic() < deadline:
            calls.append(client.call_async(kind.Request(**request)))
            self._spin(_RESEND, lambda: any(call.done() for call in calls))
            for call in calls:
                if call.done():
                    return call.result()
        raise TimeoutError(f"{client.srv_name} does not answer.")


def _choose(setting: str, candidates: list[str], otherwise: str) -> str:
    return f"Set {setting} (or namespace) to reach {' or '.join(candidates)}." if candidates else otherwise


def _seconds(stamp: Any) -> float:
    return float(stamp.sec + 1e-9 * stamp.nanosec)
