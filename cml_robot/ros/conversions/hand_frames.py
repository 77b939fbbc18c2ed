"""Poses of objects that pass between the world and the hand."""

from __future__ import annotations

from typing import Any

import numpy as np

from cml_robot.errors import InputError
from cml_robot.robot.kinematics_kernels import FIXED
from cml_robot.robot.robot import Robot
from cml_robot.ros.conversions.messages import joints_from_message
from cml_robot.scene.frames import Frames
from cml_robot.util.arrays import Array
from cml_robot.util.fields import located


class HandFrames:
    """The links that only fixed joints part from the tool. A finger is none of them."""

    def __init__(self, frames: Frames, robot: Robot) -> None:
        self._frames = frames
        self._robot = robot
        self._tool_from = _links_fixed_to_tool(robot)

    def tool_from_link(self, link: str) -> Array:
        """(4, 4), for the link that an object is attached to."""
        if link not in self._tool_from:
            raise InputError(
                f"it is attached to '{link}', which is not rigid with the tool; "
                f"attach it to one of {', '.join(self._tool_from)}"
            )
        return self._tool_from[link]

    def link_from_frame(self, link: str, frame: str, joint_state: Any) -> Array:
        """(4, 4). The ``JointState`` is needed only for a frame that does not move with the hand."""
        link_from_tool = np.linalg.inv(self.tool_from_link(link))
        if frame in self._tool_from:
            return link_from_tool @ self._tool_from[frame]
        base_from_frame = self._frames.base_from(frame)
        return np.linalg.inv(self.base_from_link(link, joint_state)) @ base_from_frame

    def base_from_link(self, link: str, joint_state: Any) -> Array:
        """(4, 4), with the arm at a ``JointState``."""
        with located("its pose depends on the arm's, which the same message's joint_state must give"):
            positions = joints_from_message(joint_state, self._robot.joint_names)
        return self._robot.tool_pose(positions) @ self.tool_from_link(link)


def _links_fixed_to_tool(robot: Robot) -> dict[str, Array]:
    """Their tool-from-link poses (4, 4), by name."""
    roots = list(range(len(robot.link_names)))
    for link in roots[1:]:
        if robot.tree.kind[link] == FIXED:
            roots[link] = roots[robot.tree.parent[link]]
    tool = robot.link_names.index(robot.tool_link)
    poses = robot.link_poses(robot.home)
    tool_from = np.linalg.inv(poses[tool]) @ poses
    return {name: tool_from[link] for link, name in enumerate(robot.link_names) if roots[link] == roots[tool]}
