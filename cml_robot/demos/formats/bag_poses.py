"""Tool poses in a bag: PoseStamped messages, or a frame of TF."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property

import numpy as np

from cml_robot.demos.formats.bag_files import Bag, stamp_of
from cml_robot.demos.formats.request import Request
from cml_robot.demos.formats.transforms import Transforms, as_rows, base_from, in_base_frame, pose_row
from cml_robot.demos.joint_stream import JointStream
from cml_robot.demos.table import POSE, Table
from cml_robot.errors import InputError
from cml_robot.util.arrays import Array
from cml_robot.util.fields import located


class BagFrames:
    """A bag's TF, which is large and is read only if a pose needs it."""

    def __init__(self, bag: Bag) -> None:
        self._bag = bag

    @cached_property
    def all(self) -> Transforms:
        transforms = Transforms()
        for topic in self._bag.topics("TFMessage"):
            for arrival, message in self._bag.messages(topic):
                for item in message.transforms:
                    pose = pose_row(item.transform.translation, item.transform.rotation)
                    transforms.add(item.header.frame_id, item.child_frame_id, arrival, stamp_of(item), pose)
        return transforms

    def needed_for(self, frame: str, request: Request) -> Transforms:
        """Enough to place this frame."""
        return self.all if frame and frame.lstrip("/") not in request.base_links else Transforms()


def tool_poses(
    name: str, bag: Bag, topic: str, frames: BagFrames, request: Request
) -> tuple[JointStream, Table]:
    """The poses in the base frame, beside the gripper's joints if the bag has their states."""
    if not request.hand_links:
        raise InputError(f"{name}: holds tool poses, which need a robot to become joint positions")
    if bag.kinds[topic] == "PoseStamped":
        clocks, poses, notes = _stamped(name, bag, topic, frames, request)
    else:
        with located(name):
            clocks, poses, notes = _from_tf(frames.all, request)
    stream = JointStream()
    for (arrival, stamp), pose in zip(clocks.tolist(), poses.tolist()):
        stream.add(stamp, POSE, pose, arrival)
    fingers = {*request.fingers, (request.options.gripper or "").rpartition(":")[0]}
    for states in bag.topics("JointState"):
        for arrival, message in bag.messages(states):
            given = {joint: value for joint, value in zip(message.name, message.position) if joint in fingers}
            stream.add(stamp_of(message), list(given), list(given.values()), arrival)
    table = stream.table(name, POSE)
    return stream, replace(table, notes=(*table.notes, *notes))


def _stamped(
    name: str, bag: Bag, topic: str, frames: BagFrames, request: Request
) -> tuple[Array, Array, list[str]]:
    """Arrivals and stamps (N, 2), poses (N, 7), and notes."""
    rows = []
    given_in = set()
    for arrival, message in bag.messages(topic):
        rows.append((arrival, stamp_of(message), *pose_row(message.pose.position, message.pose.orientation)))
        given_in.add(message.header.frame_id.lstrip("/"))
    if len(given_in) != 1:
        raise InputError(
            f"{name}: the poses on {topic} are in several frames: {', '.join(sorted(given_in)):.200}"
        )
    frame = given_in.pop()
    clocks, poses = np.hsplit(np.array(rows), [2])
    poses, notes = in_base_frame(name, poses, frame, clocks[:, 0], frames.needed_for(frame, request), request)
    return clocks, poses, notes


def _from_tf(transforms: Transforms, request: Request) -> tuple[Array, Array, list[str]]:
    """As ``_stamped``, for the option ``frame``, or else the tool or a link that it is fixed to."""
    wanted = (request.options.frame or "").lstrip("/")
    known = transforms.frames
    frame = next((link for link in ([wanted] if wanted else request.hand_links) if link in known), None)
    if frame is None:
        raise InputError(
            f"TF has no frame {wanted or next(iter(request.hand_links))}; set the option 'frame' to the tool's, "
            f"one of {', '.join(sorted(known)):.400}"
        )
    root = transforms.ancestry(frame)[-1]
    base = next((link for link in request.base_links if transforms.are_joined(frame, link)), root)
    clocks = transforms.updates(frame, base)
    if len(clocks) < 2:
        raise InputError(f"TF gives the frame {frame} no motion")
    if request.options.offset is not None:
        poses, notes = transforms.between(frame, root, clocks[:, 0]), list[str]()
    else:
        try:
            poses, notes = base_from(frame, clocks[:, 0], transforms, request)
        except InputError as error:
            raise InputError(f"{error}; set the option 'offset' to where {root} stands") from None
    return clocks, as_rows(poses @ request.hand_links.get(frame, np.eye(4))), notes
