"""What was understood of a robot, in words."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from cml_robot.report.robot_surfaces import Surface
from cml_robot.robot.robot import Robot

NOTABLE_OUTSIDE = 0.005  # m by which a mesh may stand outside the body without a word
_LONGEST_DEFAULT = 30  # characters; longer ones are paths that follow from other arguments


def robot_summary(robot: Robot, surfaces: Sequence[Surface]) -> list[str]:
    """Lines on the joints, the tool, the gripper, the body and every guess."""
    x, y, z = np.round(robot.tool_pose(robot.home)[:3, 3], 3) + 0.0
    drawn_from = "visual" if any(surface.is_visual for surface in surfaces) else "collision"
    lines = [
        f"{robot.name}: {len(robot.joint_names)} joints, from {robot.base_link} to {robot.tool_link}",
        "",
        *_joint_table(robot),
        "",
        f"Tool: {robot.tool_link}, at ({x:g}, {y:g}, {z:g}) m when the arm is at home",
        f"Gripper: {_gripper(robot)}",
        f"Body: {len(robot.hulls)} convex hulls on {len(set(robot.hull_links))} links, drawn over the "
        f"{drawn_from} geometry; {len(robot.self_pairs)} pairs are checked against each other",
    ]
    if others := [name for name in robot.held_joints if name not in robot.gripper.joint_names]:
        lines.append(f"Joints outside the arm: {', '.join(others)}")
    defaults = robot.profile.xacro_defaults.items()
    if short := [f"{name}:={value}" for name, value in defaults if len(value) <= _LONGEST_DEFAULT]:
        lines.append(f"xacro arguments at their defaults: {' '.join(short)}")
    if notes := [*robot.notes, *_outside_notes(robot, surfaces)]:
        lines += ["", "Guesses and notes:", *(f"- {note}" for note in notes)]
    return lines


def _joint_table(robot: Robot) -> list[str]:
    limits = robot.limits
    kinds = {joint.name: joint.type for joint in robot._description.joints[1:]}
    figures = np.column_stack([limits.lower, limits.upper, *limits.rates, robot.home])
    rows = [["Joint", "Type", "Lower", "Upper", "Velocity", "Acceleration", "Jerk", "Home"]]
    for name, values in zip(robot.joint_names, figures, strict=True):
        rows.append([name, kinds[name], *(f"{value:.4g}" for value in values)])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    alignments = "<<>>>>>>"
    lines = ["  ".join(map("{:{}{}}".format, row, alignments, widths)) for row in rows]
    units = (
        "rad and s, or m for a prismatic joint" if "prismatic" in (row[1] for row in rows) else "rad and s"
    )
    return [*lines, f"Figures are in {units}."]


def _gripper(robot: Robot) -> str:
    gripper = robot.gripper
    if not gripper.fingers:
        return "none that moves"
    ends = zip(gripper.joint_names, gripper.opened, gripper.closed, strict=True)
    joints = "; ".join(
        f"{name} is open at {opened:.4g} and closed at {closed:.4g}" for name, opened, closed in ends
    )
    count = len(gripper.fingers)
    return f"{'one moving jaw' if count == 1 else f'{count} fingers'}; {joints}"


def _outside_notes(robot: Robot, surfaces: Sequence[Surface]) -> list[str]:
    farthest: dict[str, float] = {}
    for surface in surfaces:
        farthest[surface.link] = max(farthest.get(surface.link, 0.0), float(surface.outside.max()))
    links = [
        f"{link} {'wholly' if np.isinf(distance) else f'by {1000 * distance:.0f} mm'}"
        for link, distance in farthest.items()
        if distance > NOTABLE_OUTSIDE and link not in robot.missing_geometry
    ]
    if not links:
        return []
    return [
        f"Visual geometry stands outside the collision body, where nothing is proved: {', '.join(links)}."
    ]
