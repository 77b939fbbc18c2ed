"""The real controller_manager with mock hardware, for the tests that run wherever ros2_control is installed."""

import os
from pathlib import Path
from xml.etree import ElementTree

import pytest
import yaml
from std_msgs.msg import String

ARM_TYPE = "joint_trajectory_controller/JointTrajectoryController"
GRIPPER_TYPE = "parallel_gripper_action_controller/GripperActionController"
BROADCASTER_TYPE = "joint_state_broadcaster/JointStateBroadcaster"
_PACKAGES = ("joint_state_broadcaster", "joint_trajectory_controller", "parallel_gripper_controller")


def _installed(path):
    prefixes = filter(None, os.environ.get("AMENT_PREFIX_PATH", "").split(os.pathsep))
    return next((Path(prefix, path) for prefix in prefixes if Path(prefix, path).exists()), None)


MANAGER = _installed("lib/controller_manager/ros2_control_node")
needs_ros2_control = pytest.mark.skipif(
    not (MANAGER and all(_installed(f"share/{package}/package.xml") for package in _PACKAGES)),
    reason=f"needs ros2_control's controller_manager, with {', '.join(_PACKAGES)}",
)


def publish_description(client, urdf):
    """As robot_state_publisher does. Returns the publisher."""
    publisher = client.node.create_publisher(String, "/robot_description", client.latched)
    publisher.publish(String(data=urdf))
    return publisher


def with_mock_hardware(urdf, positions, ranges=None):
    """The URDF with hardware that is always where it is told to be, and reports no velocity.

    Args:
        positions: At the start, by joint.
        ranges: To which the manager confines a joint's commands. That stands for an object between the fingers.
    """
    root = ElementTree.fromstring(urdf)
    system = ElementTree.SubElement(root, "ros2_control", name="mock", type="system")
    hardware = ElementTree.SubElement(system, "hardware")
    ElementTree.SubElement(hardware, "plugin").text = "mock_components/GenericSystem"
    for name, position in positions.items():
        joint = ElementTree.SubElement(system, "joint", name=name)
        command = ElementTree.SubElement(joint, "command_interface", name="position")
        for end, value in zip(("min", "max"), (ranges or {}).get(name, ())):
            ElementTree.SubElement(command, "param", name=end).text = str(value)
        if name not in (ranges or {}):  # so that nothing smooths a wrong command
            ElementTree.SubElement(joint, "limits", enable="false")
        for interface, value in (("position", position), ("velocity", 0.0)):
            state = ElementTree.SubElement(joint, "state_interface", name=interface)
            ElementTree.SubElement(state, "param", name="initial_value").text = str(value)
    return ElementTree.tostring(root, encoding="unicode")


def arm_controller(joints):
    """Its type and parameters."""
    interfaces = {"command_interfaces": ["position"], "state_interfaces": ["position", "velocity"]}
    return ARM_TYPE, {"joints": list(joints), **interfaces}


class Manager:
    """A ros2_control_node with a broadcaster and these controllers, all active. It reads /robot_description.

    Args:
        controllers: By name, the type and the parameters.
        states: The broadcaster's topic.
    """

    def __init__(self, start, client, folder, controllers, states="joint_states"):
        from controller_manager_msgs import srv

        self._client, self._types = client, srv
        controllers = {"joint_state_broadcaster": (BROADCASTER_TYPE, {}), **controllers}
        file = folder / "controllers.yaml"
        manager = {"update_rate": 100, "enforce_command_limits": True}
        manager |= {
            name: {"type": kind, "params_file": [str(file)]} for name, (kind, _) in controllers.items()
        }
        nodes = {"controller_manager": manager} | {
            name: given for name, (_, given) in controllers.items() if given
        }
        file.write_text(yaml.safe_dump({name: {"ros__parameters": given} for name, given in nodes.items()}))
        self.started = start(
            str(MANAGER), "--ros-args", "--params-file", str(file), "-r", f"joint_states:={states}"
        )
        for name in controllers:
            self._ask(srv.LoadController, "load_controller", name=name)
            self._ask(srv.ConfigureController, "configure_controller", name=name)
        self.switch(activate_controllers=list(controllers))

    def switch(self, **controllers):
        kind = self._types.SwitchController
        self._ask(kind, "switch_controller", strictness=kind.Request.STRICT, **controllers)

    def end(self):
        self.started.end()

    def _ask(self, kind, call, **fields):
        service = self._client.node.create_client(kind, f"/controller_manager/{call}")
        self._client.wait_for(lambda: service.service_is_ready() or self.started.process.poll() is not None)
        assert self.started.process.poll() is None, self.started.output
        assert self._client.finish(service.call_async(kind.Request(**fields))).ok, self.started.output
        self._client.node.destroy_client(service)
