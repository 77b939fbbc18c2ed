"""The executor's parameters for the gripper."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from cml_robot.errors import InputError
from cml_robot.robot.robot import Robot
from cml_robot.ros.runtime.node import CmlNode
from cml_robot.util.arrays import positive

KINDS = ("auto", "position", "width", "switch")
_FRANKA_HAND = re.compile(r"(franka|fr3|fer|panda)_gripper/gripper_action$")


@dataclass(frozen=True)
class GripperSettings:
    """How to command a gripper. Positions are those of ``joint``, in rad or m.

    Attributes:
        controller: Empty for none.
        kind: "position" for fingers that are sent to ``closed`` and stall on the object, "width" for those that must
            be told where they will meet it, "switch" for a tool that is on or off.
        ends: Where the model's fingers are open and closed, if ``joint`` moves them.
        effort: N.
        settle: For how long the arm must rest at an event at least, s.
    """

    controller: str
    kind: str
    action: str
    joint: str
    opened: float
    closed: float
    ends: tuple[float, float] | None
    effort: float
    settle: float

    @classmethod
    def declare(cls, node: CmlNode, robot: Robot, default_controller: str) -> GripperSettings:
        """``default_controller`` serves while the parameter ``gripper_controller`` is empty."""
        return cls._read(node.setting, robot, default_controller)

    @classmethod
    def of(cls, given: Mapping[str, Any], robot: Robot) -> GripperSettings:
        """What an executor with these parameters would make of them."""
        return cls._read(lambda name, default, _: given.get(name, default), robot, "")

    @classmethod
    def _read(
        cls, setting: Callable[[str, Any, str], Any], robot: Robot, default_controller: str
    ) -> GripperSettings:
        """``setting`` gives a value from its name, its default and its meaning."""
        given = setting("gripper_controller", "", "Name of the gripper's controller; empty for none")
        controller = given or default_controller
        kind = setting("gripper_kind", "auto", f"How it is commanded: {', '.join(KINDS)}")
        if kind not in KINDS:
            raise InputError(f"gripper_kind is one of {', '.join(KINDS)}, not {kind!r:.60}")
        action = setting("gripper_action", "gripper_cmd", "The controller's action, or a switch's service")
        moving = robot.gripper.joint_names if robot.gripper.fingers else ()
        joint = setting(
            "gripper_joint", next(iter([*moving, *robot.held_joints]), ""), "The joint to command"
        )
        ends = None
        if joint in moving:
            index = moving.index(joint)
            ends = float(robot.gripper.opened[index]), float(robot.gripper.closed[index])
        opened, closed = ends or (float(robot.held_joints.get(joint, 0.0)), 0.0)
        opened = setting("gripper_open", opened, "Position of the open gripper, m or rad")
        closed = setting("gripper_closed", closed, "Position of the closed gripper, m or rad")
        effort = setting("gripper_effort", 20.0, "Largest effort of a gripper's goal, N")
        settle = setting("gripper_settle", 0.0, "Seconds that the gripper needs at each event, at least")
        if kind == "auto" and not moving and opened == closed:
            kind = "switch"
        elif kind == "auto":
            kind = "width" if _FRANKA_HAND.search(f"{controller}/{action}") else "position"
        settle = positive(settle, "gripper_settle", allow_zero=True)
        return cls(controller, kind, action, joint, opened, closed, ends, effort, settle)
