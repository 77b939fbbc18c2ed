"""What URDF 1.1 and 1.2 add, restated in the terms of 1.0, which the parser and PyBullet read."""

from __future__ import annotations

import copy
from xml.etree.ElementTree import Element, SubElement

import numpy as np
from scipy.spatial.transform import Rotation

from cml_robot.errors import InputError
from cml_robot.robot.urdf_numbers import numbers_text, roll_pitch_yaw
from cml_robot.robot.urdf_schema import checked_numbers
from cml_robot.util.fields import located

VERSIONS = ("1.0", "1.1", "1.2")
_RATES = {"acceleration": "acceleration", "deceleration": "acceleration", "jerk": "jerk"}  # what each bounds


def urdf_version(robot: Element) -> str:
    """One of ``VERSIONS``."""
    version = robot.get("version", "1.0").strip()
    if version not in VERSIONS:
        raise InputError(f"is a URDF of version {version:.20}; this release reads {', '.join(VERSIONS)}")
    return version


def restate_additions(robot: Element) -> None:
    """Turn quaternions into angles, and each capsule into a cylinder and two balls."""
    version = urdf_version(robot)
    for part in (*robot.findall("link"), *robot.findall("joint")):
        with located(f"{part.tag} {part.get('name')}"):
            for origin in part.findall(".//origin[@quat_xyzw]"):
                _restate_quaternion(origin, version)
            for element in (*part.findall("collision"), *part.findall("visual")):
                if element.find("geometry/capsule") is not None:
                    part.extend(_capsule_parts(element))
                    part.remove(element)


def stated_rates(robot: Element) -> dict[str, dict[str, float]]:
    """By joint, the limits on "acceleration" and "jerk" that a URDF 1.2 gives, in rad or m, and s."""
    if urdf_version(robot) != "1.2":
        return {}
    rates: dict[str, dict[str, float]] = {}
    for joint in robot.findall("joint[limit]"):
        own = rates[joint.attrib["name"]] = {}
        for name, text in joint.findall("limit")[0].items():
            if name in _RATES:
                with located(f"joint {joint.get('name')}"):
                    (value,) = checked_numbers("limit", name, text, 1)
                    if value <= 0:
                        raise InputError(f'<limit {name}="{text}"> must be above zero')
                own[_RATES[name]] = min(value, own.get(_RATES[name], np.inf))
    return rates


def _restate_quaternion(origin: Element, version: str) -> None:
    if version == "1.0":
        raise InputError("ROS ignores 'quat_xyzw' in a URDF of version 1.0; add version=\"1.1\" to <robot>")
    if "rpy" in origin.attrib:
        raise InputError("<origin> has both 'rpy' and 'quat_xyzw'; keep one")
    quaternion = checked_numbers("origin", "quat_xyzw", origin.attrib.pop("quat_xyzw"), 4)
    if not 1e-6 < np.abs(quaternion).max() < 1e6:
        raise InputError(f'<origin quat_xyzw="{numbers_text(quaternion)}"> is no rotation')
    origin.set("rpy", numbers_text(roll_pitch_yaw(Rotation.from_quat(quaternion).as_matrix())))


def _capsule_parts(element: Element) -> list[Element]:
    """For a ``<collision>`` or ``<visual>`` with a capsule along z, whose length is that between the balls' centres."""
    capsule = element.findall("geometry/capsule")[0]
    (radius,) = checked_numbers("capsule", "radius", capsule.get("radius", ""), 1)
    (length,) = checked_numbers("capsule", "length", capsule.get("length", ""), 1)
    origin = next(iter(element.findall("origin")), Element("origin"))
    centre = np.array(checked_numbers("origin", "xyz", origin.get("xyz", "0 0 0"), 3))
    angles = checked_numbers("origin", "rpy", origin.get("rpy", "0 0 0"), 3)
    to_end = Rotation.from_euler("xyz", angles).apply([0, 0, length / 2])
    ball = Element("sphere", radius=repr(radius))
    tube = Element("cylinder", radius=repr(radius), length=repr(length))
    parts = []
    for shape, position in ((tube, centre), (ball, centre - to_end), (ball, centre + to_end)):
        part = Element(element.tag)
        SubElement(part, "origin", xyz=numbers_text(position), rpy=numbers_text(angles))
        SubElement(part, "geometry").append(copy.copy(shape))
        part.extend(element.findall("material"))
        parts.append(part)
    return parts
