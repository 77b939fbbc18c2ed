"""The take in a bag, from whichever kind of message shows the motion."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from cml_robot.demos.formats.bag_files import Bag, listed_parts, opened_bag, stamp_of
from cml_robot.demos.formats.bag_objects import recorded_objects
from cml_robot.demos.formats.bag_poses import BagFrames, tool_poses
from cml_robot.demos.formats.bag_trajectories import commanded_joints
from cml_robot.demos.formats.request import Request
from cml_robot.demos.joint_stream import JointStream
from cml_robot.demos.table import Table
from cml_robot.errors import InputError

_KINDS = ("JointState", "JointTrajectory", "PoseStamped", "TFMessage")  # the best first


def read_bag(parts: Sequence[Path], request: Request) -> Table:
    """The motion on one topic, from a bag or from the parts of a split one."""
    path = parts[0]
    name = str(path) if len(parts) == 1 else f"{path} to {parts[-1].name}"
    with opened_bag(parts) as bag:
        topic = _chosen_topic(bag, request)
        frames = BagFrames(bag)
        if bag.kinds[topic] == "JointState":
            stream = _measured_joints(bag, topic)
            table = stream.table(name, request.joints)
        elif bag.kinds[topic] == "JointTrajectory":
            stream = commanded_joints(bag, topic)
            table = stream.table(name, request.joints)
        else:
            stream, table = tool_poses(name, bag, topic, frames, request)
        objects = recorded_objects(bag, frames, request, stream.span, table.values[-1, 0])
    notes = list(table.notes)
    if bag.kinds[topic] != "JointState" and not request.options.topic:
        notes.append(f"it has no joint states, so the motion is read from {topic}")
    listed = listed_parts(path)
    if path.name in listed and len(parts) < len(listed):
        notes.append(
            f"it is only {len(parts)} of the {len(listed)} parts of its bag; name the folder to read all"
        )
    return replace(table, notes=tuple(notes), objects=objects)


def _chosen_topic(bag: Bag, request: Request) -> str:
    """The wanted topic, or the only one of the best kind."""
    usable = [topic for topic in bag.topics(*_KINDS) if not topic.endswith("tf_static")]
    if not usable:
        held = ", ".join(f"{topic} ({kind})" for topic, kind in sorted(bag.kinds.items())) or "no messages"
        raise InputError(
            f"{bag.path}: holds no sensor_msgs/JointState messages, and no JointTrajectory, PoseStamped or TF; "
            f"it has {held:.400}"
        )
    wanted = request.options.topic
    if wanted:
        found = [topic for topic in usable if topic.strip("/") == wanted.strip("/")]
    else:
        of_objects = {source.strip("/") for source in request.options.object_sources.values()}
        free = [topic for topic in usable if topic.strip("/") not in of_objects]
        best = min((_KINDS.index(bag.kinds[topic]) for topic in free), default=0)
        found = [topic for topic in free if bag.kinds[topic] == _KINDS[best]]
        if request.options.frame:
            found = [topic for topic in free if bag.kinds[topic] == "TFMessage"]
    if len(found) != 1:
        cause = "has several topics" if found else f"has no motion on {wanted or 'TF'}"
        raise InputError(
            f"{bag.path}: {cause}; set the option 'topic' to one of {', '.join(found or usable)}"
        )
    return found[0]


def _measured_joints(bag: Bag, topic: str) -> JointStream:
    stream = JointStream()
    for arrival, message in bag.messages(topic):
        stream.add(stamp_of(message), message.name, message.position.tolist(), arrival)
    return stream
