"""How each motor of the simulated robot follows from its independent joints."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple
from xml.etree import ElementTree

import numpy as np

if TYPE_CHECKING:
    from cml_robot.robot.robot import Robot


class Gearing(NamedTuple):
    """All M movable joints stand at from_arm q + from_held (h, 1).

    Besides the arm's joints q there are the H held joints h, and those that mimic another, which PyBullet ignores.
    """

    motors: list[str]  # (M,)
    from_arm: np.ndarray  # (M, D)
    from_held: np.ndarray  # (M, H + 1)


def read_gearing(robot: Robot) -> Gearing:
    count = len(robot.joint_names)
    *units, constant = np.eye(count + len(robot.held_joints) + 1)
    rows = dict(zip([*robot.joint_names, *robot.held_joints], units, strict=True))
    mimics = {
        joint.attrib["name"]: joint.findall("mimic")[0].attrib
        for joint in ElementTree.parse(robot.urdf).findall("joint[mimic]")
        if joint.get("type") != "fixed"
    }
    for _ in mimics:  # a mimic joint may follow another
        for name, mimic in mimics.items():
            if mimic["joint"] in rows:
                multiplier = float(mimic.get("multiplier", 1))
                offset = float(mimic.get("offset", 0))
                rows[name] = multiplier * rows[mimic["joint"]] + offset * constant
    table = np.array(list(rows.values()))
    return Gearing(motors=list(rows), from_arm=table[:, :count], from_held=table[:, count:])
