"""Stand-ins for the nodes of a driver of an LBR iiwa, with a namespace for each way of being wrong. Nothing moves.

Each offers the names, types and QoS of the upstream file that its comment names. Actions need control_msgs.
"""

import json
import sys
import time
from pathlib import Path
from xml.etree import ElementTree

import pybullet_data
import rclpy
from rclpy.action import ActionServer, GoalResponse
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy, qos_profile_system_default
from rclpy.signals import SignalHandlerOptions
from rclpy.time import Time
from sensor_msgs.msg import JointState
from std_msgs.msg import Float64MultiArray, String
from std_srvs.srv import SetBool, Trigger
from trajectory_msgs.msg import JointTrajectory

try:
    from control_msgs import action as actions
except ImportError:
    actions = None
try:
    from controller_manager_msgs.msg import ControllerState
    from controller_manager_msgs.srv import ListControllers
except ImportError:
    ListControllers = None

JOINTS = [f"lbr_iiwa_joint_{number}" for number in range(1, 8)]
FINGERS = ["left_finger_joint", "right_finger_joint"]
FINGER = """<robot>
  <link name="{side}_finger"><collision><geometry><box size="0.02 0.01 0.05"/></geometry></collision></link>
  <joint name="{side}_finger_joint" type="prismatic">
    <parent link="lbr_iiwa_link_7"/><child link="{side}_finger"/><origin xyz="0 0 0.08"/><axis xyz="0 {sign} 0"/>
    <limit lower="0" upper="0.04" velocity="0.2" effort="20"/>
  </joint>
</robot>"""
ARM_TYPE = "joint_trajectory_controller/JointTrajectoryController"
GRIPPER_TYPES = {
    "GripperCommand": "position_controllers/GripperActionController",
    "ParallelGripperCommand": "parallel_gripper_action_controller/GripperActionController",
}


def urdf(has_fingers=False):
    folder = Path(pybullet_data.getDataPath(), "kuka_iiwa")
    root = ElementTree.parse(folder / "model.urdf").getroot()
    for mesh in root.iter("mesh"):
        mesh.set("filename", f"file://{folder / mesh.get('filename')}")
    if has_fingers:
        root.extend(ElementTree.fromstring(FINGER.format(side="left", sign=1)))
        root.extend(ElementTree.fromstring(FINGER.format(side="right", sign=-1)))
    return ElementTree.tostring(root, encoding="unicode")


def make_node(name, namespace, has_parameters=False):
    return rclpy.create_node(
        name, namespace=namespace, enable_rosout=False, start_parameter_services=has_parameters
    )


def note_command(_):
    print("commanded", flush=True)
    return GoalResponse.REJECT


def serve_action(node, kind, name):
    if hasattr(actions, kind):
        ActionServer(node, getattr(actions, kind), name, lambda _: None, goal_callback=note_command)


def publish_states(node, topic, qos, names, position, late=0):
    publisher = node.create_publisher(JointState, topic, qos)

    def publish():
        message = JointState(name=names, position=[position] * len(names))
        message.header.stamp = Time(seconds=time.time() - late).to_msg()
        publisher.publish(message)

    node.create_timer(0.05, publish)


def robot_state_publisher(namespace, description, kept):
    # As ros/robot_state_publisher does when ``kept``.
    node = make_node("robot_state_publisher", namespace)
    durability = DurabilityPolicy.TRANSIENT_LOCAL if kept else DurabilityPolicy.VOLATILE
    publisher = node.create_publisher(String, "robot_description", QoSProfile(depth=1, durability=durability))
    publisher.publish(String(data=description))
    return node


def controller_manager(namespace, controllers):
    # ros2_control: controller_manager/src/controller_manager.cpp. Only the manager knows a controller's state:
    # controller_interface/src/controller_interface_base.cpp turns the controllers' lifecycle services off.
    node = make_node("controller_manager", namespace)
    if ListControllers is None:  # a client that lacks the type too can still see the name
        node.create_service(Trigger, "~/list_controllers", lambda _, response: response)
        return node
    answer = ListControllers.Response()
    for name, kind, state, joints in controllers:
        interfaces = [f"{joint}/position" for joint in joints]
        listed = ControllerState(name=name, type=kind, state=state)
        listed.required_command_interfaces = interfaces if state in ("active", "inactive") else []
        listed.claimed_interfaces = interfaces if state == "active" else []
        answer.controller.append(listed)
    node.create_service(ListControllers, "~/list_controllers", lambda *_: answer)
    return node


def joint_state_broadcaster(namespace, names, late):
    # ros2_controllers: joint_state_broadcaster/src/joint_state_broadcaster.cpp, with its topic remapped.
    node = make_node("joint_state_broadcaster", namespace)
    publish_states(node, "measured", qos_profile_system_default, names, 0.3, late)
    return node


def trajectory_controller(namespace, name, joints):
    # ros2_controllers: joint_trajectory_controller/src/joint_trajectory_controller.cpp.
    # It makes both interfaces when it is configured, so an inactive one looks just like an active one.
    node = make_node(name, namespace, has_parameters=True)
    node.declare_parameter("joints", joints)
    node.create_subscription(JointTrajectory, "~/joint_trajectory", note_command, qos_profile_system_default)
    serve_action(node, "FollowJointTrajectory", "~/follow_joint_trajectory")
    return node


def gripper_controller(namespace, kind, state):
    # ros2_controllers: parallel_gripper_controller's parallel_gripper_action_controller_impl.hpp and, up to
    # Jazzy, gripper_controllers' gripper_action_controller_impl.hpp. They make the action when first activated.
    node = make_node("gripper_controller", namespace)
    if state == "active":
        serve_action(node, kind, "~/gripper_cmd")
    return node


def franka_gripper(namespace):
    # franka_ros2: franka_gripper/src/gripper_action_server.cpp. No manager knows of it.
    node = make_node("franka_gripper", namespace)
    serve_action(node, "GripperCommand", "~/gripper_action")
    publish_states(node, "~/joint_states", 1, FINGERS, 0.04)
    return node


def suction_controller(namespace):
    # ros2_controllers: forward_command_controller/src/forward_controllers_base.cpp. The service is a user's own.
    node = make_node("suction", namespace)
    node.create_subscription(Float64MultiArray, "~/commands", note_command, qos_profile_system_default)
    node.create_service(SetBool, "valve/switch", lambda request, response: note_command(request) and response)
    return node


def best_effort_publisher(namespace):
    node = make_node("perception", namespace)
    node.create_publisher(String, "cml/scene", QoSProfile(depth=1, reliability=ReliabilityPolicy.BEST_EFFORT))
    return node


def driver(
    namespace,
    prefix="",
    late=0,
    state="active",
    moves=7,
    kept=True,
    best_effort_scene=False,
    managed=True,
    gripper="",
    gripper_state="active",
    suction=False,
):
    """The nodes of one arm. ``gripper`` is ``franka``, or the type of a gripper controller's action."""
    measured = [prefix + name for name in JOINTS]
    controllers = [("arm_controller", ARM_TYPE, state, JOINTS[:moves])]
    yield robot_state_publisher(namespace, urdf(has_fingers=bool(gripper)), kept)
    yield trajectory_controller(namespace, "arm_controller", JOINTS[:moves])
    if gripper == "franka":
        yield franka_gripper(namespace)
    elif gripper:
        measured += FINGERS
        controllers.append(("gripper_controller", GRIPPER_TYPES[gripper], gripper_state, FINGERS))
        yield gripper_controller(namespace, gripper, gripper_state)
    yield joint_state_broadcaster(namespace, measured, late)
    if suction:
        yield suction_controller(namespace)
    if managed:
        yield controller_manager(namespace, controllers)
    if best_effort_scene:
        yield best_effort_publisher(namespace)


if __name__ == "__main__":
    rclpy.init(args=[], signal_handler_options=SignalHandlerOptions.NO)
    executor = rclpy.get_global_executor()
    for namespace, faults in json.loads(sys.argv[1]).items():
        for node in driver(namespace, **faults):
            executor.add_node(node)
    print("ready", flush=True)
    executor.spin()
