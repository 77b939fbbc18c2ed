"""The nodes as processes, on loopback in a domain and a store of their own, and a user's node beside them."""

from __future__ import annotations

import contextlib
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

import numpy as np
import rclpy
from rcl_interfaces.srv import SetParameters
from rclpy.executors import SingleThreadedExecutor
from rclpy.parameter import Parameter
from rclpy.qos import QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import JointState
from std_msgs.msg import String, UInt8MultiArray
from std_srvs.srv import SetBool, Trigger
from trajectory_msgs.msg import JointTrajectory
from visualization_msgs.msg import Marker, MarkerArray

from benchmarks.private_graph import private_graph
from cml_robot.geometry.shapes import Shape, Sphere
from cml_robot.robot.robot import Robot
from cml_robot.ros.bringup.graph import simulated_graph
from cml_robot.ros.conversions.messages import joints_from_message
from cml_robot.ros.runtime import names
from cml_robot.ros.runtime.node import latched
from cml_robot.scene.mappings import scene_to_dict
from cml_robot.scene.objects import SceneObject
from cml_robot.scene.scene import Scene
from cml_robot.util.arrays import Array

CONTROLLER = f"{names.CONTROLLER}/joint_trajectory"
_SIMULATED_SCENE = "fault_benchmark/simulated_scene"
SKILL = "faults"
NodeSettings = Mapping[str, Mapping[str, Any]]  # the nodes to start, each with its own parameters


@contextlib.contextmanager
def running_cell(robot: Robot, log: Path, nodes: NodeSettings) -> Iterator[Cell]:
    """The nodes write to ``log``. The store has four generated tasks of ``SKILL``."""
    with private_graph(robot, SKILL), contextlib.ExitStack() as stack:
        rclpy.init(args=[])
        stack.callback(rclpy.try_shutdown)
        cell = Cell(robot, stack.enter_context(log.open("w")), nodes)
        stack.callback(cell.close)
        cell.start(*nodes)
        yield cell


class Cell:
    """What it hears is kept, until ``forget``, as pairs of ``time.monotonic()`` and the message."""

    def __init__(self, robot: Robot, log: IO[str], nodes: NodeSettings) -> None:
        self._settings = nodes
        self.processes: dict[str, subprocess.Popen[bytes]] = {}
        self.training = False
        # PyBullet stands still while it adds hundreds of bodies, and a real controller would not.
        self.shows_scenes_to_simulator = True
        self._robot = robot
        self._log = log
        self._node = node = rclpy.create_node("fault_benchmark")
        self._executor = SingleThreadedExecutor()
        self._executor.add_node(node)
        self._events: list[dict[str, Any]] = []
        node.create_subscription(String, names.EVENTS, self._hear, latched(200))
        self.commanded = self._collect(JointTrajectory, names.COMMANDED, 10)
        self.received = self._collect(JointTrajectory, "cml/simulator/received", 10)
        self.planned = self._collect(JointTrajectory, names.PLANNED_TRAJECTORY, latched())
        self.measured = self._collect(UInt8MultiArray, names.MEASURED_RUN, latched(10))
        self._simulated_scene = node.create_publisher(UInt8MultiArray, _SIMULATED_SCENE, latched())
        node.create_subscription(UInt8MultiArray, names.KNOWN_SCENE, self._relay_scene, latched())
        newest = QoSProfile(depth=1, reliability=ReliabilityPolicy.BEST_EFFORT)
        self._states = self._collect(JointState, names.JOINT_STATES, newest)
        topics = {
            names.SCENE: String,
            names.UNANNOUNCED: String,
            names.DEMONSTRATIONS: JointTrajectory,
            CONTROLLER: JointTrajectory,
        }
        self._publishers = {topic: node.create_publisher(kind, topic, 10) for topic, kind in topics.items()}
        self._publishers[names.OBSTACLES] = node.create_publisher(MarkerArray, names.OBSTACLES, 1000)
        services = {
            **dict.fromkeys(
                [names.PLAN, names.EXECUTE, names.STOP, names.RESUME, names.RECORD_UNDO], Trigger
            ),
            **{f"cml_{name}/set_parameters": SetParameters for name in ("executor", "simulator")},
            names.ENABLE: SetBool,
        }
        self._clients = {name: node.create_client(kind, name) for name, kind in services.items()}

    def start(self, *nodes: str) -> None:
        """Start these nodes of ``cml-robot up``, and wait for them."""
        self.forget()
        for spec in simulated_graph(headless=True).nodes:
            if spec.name == "simulator":
                spec = replace(spec, remappings={names.KNOWN_SCENE: _SIMULATED_SCENE})
            if spec.name in nodes:
                arguments = replace(
                    spec, parameters={**spec.parameters, **self._settings[spec.name]}
                ).ros_arguments
                self.processes[spec.name] = subprocess.Popen(
                    [sys.executable, "-m", f"cml_robot.ros.nodes.{spec.name}", "--ros-args", *arguments],
                    stdout=self._log,
                    stderr=self._log,
                )
        self.wait_for(lambda: len(self.events("ready")) == len(nodes), 300)
        self.wait_for(lambda: all(client.service_is_ready() for client in self._clients.values()))
        self.wait_for(lambda: all(each.get_subscription_count() for each in self._publishers.values()))

    def close(self) -> None:
        for process in self.processes.values():
            process.terminate()
        for process in self.processes.values():
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(10)
            process.kill()

    def events(self, kind: str) -> list[dict[str, Any]]:
        """Each with the time at which it was ``heard``."""
        return [event for event in self._events if event["event"] == kind]

    def forget(self) -> None:
        for heard in (self._events, self.commanded, self.received, self.planned, self.measured):
            heard.clear()

    def wait_for(self, condition: Callable[[], object], timeout: float = 30.0) -> None:
        deadline = time.monotonic() + timeout
        while not condition():
            if time.monotonic() > deadline:
                raise TimeoutError(f"see {self._log.name}; the last events were {self._events[-5:]}")
            self._executor.spin_once(timeout_sec=0.01)

    def resting_joints(self) -> Array:
        """(D,), once the arm stands still."""
        self._states.clear()
        self.wait_for(lambda: len(self._states) > 1 and np.abs(self._states[-1][1].velocity).max() < 2e-3)
        return joints_from_message(self._states[-1][1], self._robot.joint_names)

    def publish(self, topic: str, message: Any) -> None:
        self._publishers[topic].publish(message)

    def begin(self, service: str, **fields: Any) -> Any:
        """Call a service, and return the future."""
        client = self._clients[service]
        return client.call_async(client.srv_type.Request(**fields))

    def call(self, service: str, **fields: Any) -> Any:
        future = self.begin(service, **fields)
        self.wait_for(future.done)
        return future.result()

    def set(self, node: str, **values: Any) -> None:
        parameters = [Parameter(name, value=value).to_parameter_msg() for name, value in values.items()]
        for result in self.call(f"cml_{node}/set_parameters", parameters=parameters).results:
            if not result.successful:
                raise RuntimeError(result.reason)

    def learner_seconds(self) -> float:
        """The processor time that the learner has used."""
        fields = Path(f"/proc/{self.processes['learner'].pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def _collect(self, kind: type, topic: str, qos: Any) -> list[tuple[float, Any]]:
        heard: list[tuple[float, Any]] = []
        self._node.create_subscription(kind, topic, lambda got: heard.append((time.monotonic(), got)), qos)
        return heard

    def _relay_scene(self, message: UInt8MultiArray) -> None:
        if self.shows_scenes_to_simulator:
            self._simulated_scene.publish(message)

    def _hear(self, message: String) -> None:
        self._events.append(event := json.loads(message.data) | {"heard": time.monotonic()})
        if event["node"] == "cml_learner" and event["event"] != "ready":
            self.training = event["event"] == "learning_started"


def marker_message(number: int, sphere: Sphere) -> MarkerArray:
    marker = Marker(id=number, type=Marker.SPHERE)
    marker.scale.x = marker.scale.y = marker.scale.z = 2 * sphere.radius
    marker.pose.position.x, marker.pose.position.y, marker.pose.position.z = sphere.position
    return MarkerArray(markers=[marker])


def scene_message(obstacles: Sequence[Shape], objects: Sequence[SceneObject] = (), **keys: object) -> String:
    return String(data=json.dumps(scene_to_dict(Scene(obstacles, objects=objects)) | keys))
