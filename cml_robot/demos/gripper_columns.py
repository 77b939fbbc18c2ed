"""Finding a gripper's events among a table's columns."""

from __future__ import annotations

import re

import numpy as np

from cml_robot.demos.gripper_signals import (
    events_from_jaw,
    events_from_opening,
    events_from_presses,
    without_blips,
)
from cml_robot.demos.holes import filled
from cml_robot.demos.servos import JOINTS
from cml_robot.demos.table import Table, split_unit
from cml_robot.errors import InputError
from cml_robot.motion.gripper import GripperEvent
from cml_robot.robot.robot import Robot
from cml_robot.util.arrays import Array

FLAGS = ("grip_presses", "gripper_width", "gripper_open", "gripper_closed")
# Whether a growing value opens: it does for Franka's hands, and closes Robotiq's 2F and the xArm's.
_OPENS = re.compile(r"gripper_(width|open)|.*(panda|fr3|fer|fp3)_finger_joint\d")
_CLOSES = re.compile(r"gripper_closed|finger_joint|.*robotiq_85_left_knuckle_joint|drive_joint")


class AmbiguousGripper(InputError):
    """A gripper moves, and nothing says which way it opens."""


def jaw_column(table: Table) -> str | None:
    """The gripper of an SO-101, or of another arm that one of LeRobot's drivers recorded. It opens as it grows."""
    is_lerobots = table.has(JOINTS) or "gripper.pos" in table.columns
    return "gripper" if is_lerobots and table.has(["gripper"]) else None


def gripper_events(
    table: Table, times: Array, robot: Robot | None, option: str | None
) -> tuple[tuple[GripperEvent, ...], list[str]]:
    """The events on the clock of ``times`` (N,), and notes. ``option`` is that of ``ReadOptions.gripper``."""
    if option == "none":
        return (), []
    if option is not None:
        name, _, way = option.rpartition(":")
        return _events(table, times, name, way == "opens")
    if table.has(["grip_presses"]):
        return events_from_presses(times, table.select(["grip_presses"])[:, 0]), []
    if jaw := jaw_column(table):
        assumed = ["gripper.pos is taken to grow as the gripper opens; the option 'gripper' changes that"]
        events, notes = _events(table, times, jaw, opens=True)
        return events, notes + assumed * (bool(events) and not table.has(JOINTS))
    fingers = list(robot.held_joints) if robot else []
    if robot and table.is_episode:  # a dataset's state holds nothing idle
        fingers += [
            name for name in table.columns if "gripper" in name.lower() and name not in robot.joint_names
        ]
    for name in (*FLAGS[1:], *fingers):
        if table.has([name]):
            if _OPENS.fullmatch(name) or _CLOSES.fullmatch(name):
                return _events(table, times, name, bool(_OPENS.fullmatch(name)))
            signal = table.select([name], finite=False)[:, 0]
            known = np.isfinite(signal)
            if events_from_opening(times[known], signal[known]):
                raise AmbiguousGripper(
                    f"{table.name}: {name} moves, and may be a gripper; set the option 'gripper' to "
                    f"{name}:opens or {name}:closes, for what it does as the value grows, or to none"
                )
    return (), []


def _events(table: Table, times: Array, name: str, opens: bool) -> tuple[tuple[GripperEvent, ...], list[str]]:
    given = table.select([name], finite=False)
    values, _, notes = filled(table.name, [name], times, given, np.zeros(1, dtype=bool))
    signal, blips = without_blips(times, values[:, 0])
    if len(blips):
        notes.append(f"{name} has a spike at {blips[0] - times[0]:.2f} s, which is not taken for a grasp")
    is_jaw = table.has(JOINTS) and split_unit(name)[0] == "gripper"
    find = events_from_jaw if is_jaw else events_from_opening
    return find(times, signal if opens else np.negative(signal)), notes
