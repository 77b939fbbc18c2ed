"""The text of a profile to start from: what was guessed, and as comments what only the user can know."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import yaml

from cml_robot.robot.profile import FORMAT_VERSION
from cml_robot.robot.robot import Robot


def starter_profile(urdf: str, xacro_args: Mapping[str, str], robot: Robot | None) -> str:
    """A profile's YAML for the file ``urdf``. ``robot`` is what that loads as; None if it does not load."""
    lines = _entry({"version": FORMAT_VERSION}) + _entry({"urdf": urdf})
    if xacro_args:
        lines += _entry({"xacro_args": dict(xacro_args)})
    if robot is None:
        lines += _offer("Where a package is.", {"packages": {"NAME": "FOLDER"}})
        lines += _offer("The link at the arm's end.", {"tool": "LINK"})
    else:
        lines += _understood(robot)
    return "\n".join(lines) + "\n"


def _understood(robot: Robot) -> list[str]:
    lines = ["", "# The link that tool poses refer to. This is a guess.", *_entry({"tool": robot.tool_link})]
    if robot.visual_only_links:
        lines += ["", "# Links without collision geometry are checked as they are drawn."]
        lines += _entry({"collision_from_visual": True})
    if undrawn := [name for name in robot.missing_geometry if name not in robot.visual_only_links]:
        remark = "These links have nothing to check, which stops every certificate. List the mere frames."
        lines += _offer(remark, {"links_without_geometry": undrawn})
    lines += _offer("Where the tool's frame lies in that link, in m.", {"tool_offset": [0, 0, 0]})
    # Towards the inside, so that rounding cannot cross a limit.
    home = [
        math.ceil(value * 1000) / 1000 if value - lower < 0.001 else math.floor(value * 1000) / 1000
        for value, lower in zip(robot.home.tolist(), robot.limits.lower.tolist(), strict=True)
    ]
    lines += _offer("Where the simulator starts.", {"home": home})
    if robot.held_joints:
        remark = "Joints outside the arm. Until they are held, the body covers their whole travel."
        lines += _offer(remark, {"held_joints": dict(robot.held_joints)})
    limits = {
        name: {f"max_{rate}": float(f"{values[joint]:.4g}") for rate, values in _rates(robot).items()}
        for joint, name in enumerate(robot.joint_names)
    }
    remark = "The limits in use. Put in the maker's figures where these are cautious defaults."
    return lines + _offer(remark, {"joint_limits": limits})


def _rates(robot: Robot) -> dict[str, Any]:
    limits = robot.limits
    return {"velocity": limits.velocity, "acceleration": limits.acceleration, "jerk": limits.jerk}


def _entry(mapping: dict[str, Any]) -> list[str]:
    is_nested = any(isinstance(value, (dict, list)) for value in mapping.values())
    text = yaml.safe_dump(
        mapping, sort_keys=False, default_flow_style=None if is_nested else False, width=200
    )
    return text.splitlines()


def _offer(remark: str, mapping: dict[str, Any]) -> list[str]:
    """An entry that is commented out."""
    return ["", f"# {remark}", *(f"# {line}" for line in _entry(mapping))]
