"""The robot as a peer is given it."""

from __future__ import annotations

from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import trimesh
from scipy.spatial.transform import Rotation

import cml_robot as cml
from cml_robot.util.arrays import Array


def write_urdf(robot: cml.Robot, folder: Path, convex: bool) -> Path:
    """Write a URDF with no visuals, the profile's position limits, and its held joints fixed.

    Its meshes are STL files beside it, since the peers' readers refuse some of the originals.

    Args:
        convex: Whether each mesh is replaced by its convex hull.
    """
    root = ElementTree.parse(robot.urdf).getroot()
    for link in root.findall("link"):
        for child in link.findall("visual") + link.findall("contact"):
            link.remove(child)
    for number, element in enumerate(root.iter("mesh")):
        mesh = trimesh.load(element.get("filename"), force="mesh", skip_materials=True)
        name = f"mesh_{number}.stl"
        (mesh.convex_hull if convex else mesh).export(folder / name)
        element.set("filename", name)
    limits = dict(zip(robot.joint_names, zip(robot.limits.lower, robot.limits.upper)))
    for joint in root.findall("joint"):
        if joint.get("name") in limits:
            lower, upper = limits[joint.get("name")]
            joint.find("limit").attrib.update(lower=str(lower), upper=str(upper))
        elif joint.get("type") != "fixed":
            _fix(joint, robot.held_joints)
        for child in joint.findall("safety_controller") + joint.findall("mimic"):
            joint.remove(child)
    file = folder / "robot.urdf"
    file.write_text(ElementTree.tostring(root, encoding="unicode"), encoding="utf-8")
    return file


def _fix(joint: ElementTree.Element, held: dict[str, float]) -> None:
    """Move a joint's origin to where the joint is held."""
    value = held.get(joint.get("name"), 0.0)
    if (mimic := joint.find("mimic")) is not None:
        value = float(mimic.get("multiplier", 1)) * held[mimic.get("joint")] + float(mimic.get("offset", 0))
    if joint.find("origin") is None:
        ElementTree.SubElement(joint, "origin")
    origin = joint.find("origin")
    rotation = Rotation.from_euler("xyz", _vector(origin, "rpy", "0 0 0"))
    motion = value * _vector(joint.find("axis"), "xyz", "1 0 0")
    if joint.get("type") == "prismatic":
        position = _vector(origin, "xyz", "0 0 0") + rotation.apply(motion)
        origin.set("xyz", " ".join(map(str, position)))
    else:
        angles = (rotation * Rotation.from_rotvec(motion)).as_euler("xyz")
        origin.set("rpy", " ".join(map(str, angles)))
    joint.set("type", "fixed")


def _vector(element: ElementTree.Element | None, key: str, default: str) -> Array:
    text = default if element is None else element.get(key, default)
    return np.array(text.split(), dtype=float)
