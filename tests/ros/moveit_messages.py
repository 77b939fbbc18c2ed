"""moveit_msgs where it is installed, and otherwise stand-ins with the fields that are read."""

from types import SimpleNamespace

from geometry_msgs.msg import Pose
from rclpy.serialization import deserialize_message, serialize_message
from sensor_msgs.msg import JointState, MultiDOFJointState
from std_msgs.msg import Header

try:
    from moveit_msgs import msg as real
except ImportError:
    real = None


def _message(name, **defaults):
    def stand_in(**given):
        assert given.keys() <= defaults.keys()
        return SimpleNamespace(**{key: make() for key, make in defaults.items()} | given)

    return getattr(real, name) if real else stand_in


def as_received(message):
    return deserialize_message(serialize_message(message), type(message)) if real else message


CollisionObject = _message(
    "CollisionObject",
    header=Header,
    pose=Pose,
    id=str,
    operation=lambda: b"\0",
    **dict.fromkeys(["primitives", "primitive_poses", "meshes", "mesh_poses", "planes", "plane_poses"], list),
)
AttachedCollisionObject = _message(
    "AttachedCollisionObject", link_name=str, object=CollisionObject, touch_links=list
)
RobotState = _message(
    "RobotState",
    joint_state=JointState,
    multi_dof_joint_state=MultiDOFJointState,
    attached_collision_objects=list,
    is_diff=bool,
)
AllowedCollisionEntry = _message("AllowedCollisionEntry", enabled=list)
AllowedCollisionMatrix = _message(
    "AllowedCollisionMatrix",
    **dict.fromkeys(["entry_names", "entry_values", "default_entry_names", "default_entry_values"], list),
)
LinkPadding = _message("LinkPadding", link_name=str, padding=float)
LinkScale = _message("LinkScale", link_name=str, scale=float)
PlanningSceneWorld = _message(
    "PlanningSceneWorld",
    collision_objects=list,
    octomap=lambda: SimpleNamespace(octomap=SimpleNamespace(id="", data=[])),
)
PlanningScene = _message(
    "PlanningScene",
    robot_state=RobotState,
    allowed_collision_matrix=AllowedCollisionMatrix,
    link_padding=list,
    link_scale=list,
    world=PlanningSceneWorld,
    is_diff=bool,
)
