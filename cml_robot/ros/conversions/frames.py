"""Fixed frames, from the URDF, the ``frames`` parameter and /tf_static.

Frames on /tf move, and a pose in one is only as good as its timing, so they are refused rather than guessed.
"""

from __future__ import annotations

from typing import Any

from cml_robot.errors import InputError
from cml_robot.robot.robot import Robot
from cml_robot.ros.runtime.node import CmlNode, latched
from cml_robot.scene.frames import Frames
from cml_robot.util.fields import Fields, load_yaml, located

try:
    from tf2_msgs.msg import TFMessage
except ImportError:  # the pip wheels of ROS lack it
    TFMessage = None  # type: ignore[assignment,misc,unused-ignore]

TOPIC = "/tf_static"


def given_frames(node: CmlNode, robot: Robot, simulated: bool) -> Frames:
    """Those of the URDF and the parameter. The simulator's base is at ``world``."""
    frames = Frames([robot.base_link, "world"] if simulated else [robot.base_link])
    frames.add_fixed_links(robot.fixed_link_poses())
    text = node.setting("frames", "", "YAML of fixed frames: {NAME: {parent, position, orientation}}")
    parameter = Fields({"frames": load_yaml(text, "frames") or {}}, "parameter", ["frames"])
    for name, entry in parameter.mapping("frames").items():
        given = Fields(entry, f"frames: {name}", ("parent", "position", "orientation"))
        parent = str(given.get("parent", robot.base_link))
        position = given["position"]
        with located(given.where):
            frames.add(parent, name, position, given.get("orientation", (0, 0, 0, 1)))
    return frames


def add_transforms(frames: Frames, message: Any) -> dict[str, str]:
    """Take in a ``TFMessage``, and return the reason for each frame that is refused."""
    refused = {}
    for stamped in message.transforms:
        p = stamped.transform.translation
        q = stamped.transform.rotation
        try:
            frames.add(stamped.header.frame_id, stamped.child_frame_id, (p.x, p.y, p.z), (q.x, q.y, q.z, q.w))
        except InputError as error:
            refused[stamped.child_frame_id] = str(error)
    return refused


def watch_frames(node: CmlNode, robot: Robot, simulated: bool) -> Frames:
    """Frames that stay up to date."""
    frames = given_frames(node, robot, simulated)

    def receive(message: Any) -> None:
        for frame, reason in add_transforms(frames, message).items():
            node.announce("frame_refused", frame=frame, reason=reason)

    if TFMessage is not None:
        node.create_subscription(TFMessage, TOPIC, receive, latched(100))
    return frames
