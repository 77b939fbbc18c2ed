"""Reading a URDF, with its meshes found on disk."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from typing import Any
from xml.etree import ElementTree

import numpy as np
from scipy.spatial.transform import Rotation
from urdf_parser_py import urdf
from urdf_parser_py.xml_reflection import core

from cml_robot.errors import InputError
from cml_robot.robot.mesh_paths import resolve_meshes
from cml_robot.robot.profile import Profile
from cml_robot.robot.urdf_notes import urdf_notes
from cml_robot.robot.urdf_schema import ENVELOPE_TAG, check_schema
from cml_robot.robot.urdf_versions import restate_additions, stated_rates
from cml_robot.robot.urdf_xml import drop_prefixed, parse_xml
from cml_robot.robot.visual_bodies import adopt_visuals
from cml_robot.util.arrays import Array, finite_array
from cml_robot.util.fields import suggest

_JOINT_TYPES = ("revolute", "continuous", "prismatic", "fixed")


@dataclass(frozen=True)
class Description:
    """A parsed URDF.

    Attributes:
        links: ``urdf_parser_py`` links, parents first.
        joints: The joint above each link; None for the root.
        xml: The URDF with absolute mesh paths, and without what only other programs read.
        notes: What is legal in it, but may not be meant.
        envelopes: The attributes of each ``<position_based_velocity_limits>``, by its joint's name.
        rates: The limits on acceleration and jerk that it gives, by joint.
        lost_pictures: The links with a ``<visual>`` that was left out, as it could not be read or found.
    """

    name: str
    links: list[Any]
    joints: list[Any]
    xml: bytes
    notes: tuple[str, ...] = ()
    envelopes: dict[str, dict[str, str]] = field(default_factory=dict)
    rates: dict[str, dict[str, float]] = field(default_factory=dict)
    lost_pictures: frozenset[str] = frozenset()


def read_urdf(profile: Profile) -> Description:
    """Parse and check the profile's URDF."""
    root = parse_xml(profile.urdf)
    pictures = _picture_counts(root)
    check_schema(root)
    notes = urdf_notes(root)
    notes += adopt_visuals(root, profile)
    root[:] = [element for element in root if element.tag in ("link", "joint", "material")]
    drop_prefixed(root)
    notes += resolve_meshes(root, profile.folder, profile.packages)
    lost_pictures = frozenset(pictures - _picture_counts(root))
    restate_additions(root)
    rates = stated_rates(root)
    if profile.tool_offset is not None:
        _add_tool_frame(root, profile, profile.tool_offset)
    xml = ElementTree.tostring(root)
    root.attrib.pop("version", None)  # the parser knows only the first
    # What the parser still complains of is harmless, as the schema has been checked.
    complain, core.on_error = core.on_error, lambda message: None
    try:
        model = urdf.Robot.from_xml_string(ElementTree.tostring(root))
    except Exception as error:  # it raises bare Exceptions and assertions
        raise InputError(f"not a valid URDF: {error}") from None
    finally:
        core.on_error = complain
    envelopes = {
        joint.attrib["name"]: element.attrib
        for joint in root.findall("joint")
        for element in joint.findall(ENVELOPE_TAG)
    }
    return Description(model.name, *_parents_first(model), xml, tuple(notes), envelopes, rates, lost_pictures)


def _picture_counts(root: ElementTree.Element) -> Counter[str]:
    return Counter(link.get("name", "") for link in root.findall("link") for _ in link.findall("visual"))


def origin_pose(origin: Any) -> Array:
    """An ``<origin>`` as a pose (4, 4)."""
    pose = np.eye(4)
    if origin is not None:
        angles = np.array(finite_array(origin.rpy or [0, 0, 0], (3,), "an origin's rpy"))
        pose[:3, :3] = Rotation.from_euler("xyz", angles).as_matrix()
        pose[:3, 3] = finite_array(origin.xyz or [0, 0, 0], (3,), "an origin's xyz")
    return pose


def _add_tool_frame(root: ElementTree.Element, profile: Profile, offset: tuple[float, ...]) -> None:
    links = [link.get("name", "") for link in root.findall("link")]
    name = str(profile.tool_frame)
    if profile.tool not in links:
        raise InputError(f"tool: there is no link '{profile.tool}'; {suggest(profile.tool, links)}")
    if name in links:
        raise InputError(f"tool_offset adds the link {name}, which the URDF has already")
    joint = ElementTree.SubElement(root, "joint", name=f"{name}_offset", type="fixed")
    ElementTree.SubElement(joint, "parent", link=str(profile.tool))
    ElementTree.SubElement(joint, "child", link=name)
    ElementTree.SubElement(joint, "origin", xyz=" ".join(map(repr, offset)))
    # PyBullet gives 1 kg to a link that states no mass.
    inertial = ElementTree.SubElement(ElementTree.SubElement(root, "link", name=name), "inertial")
    ElementTree.SubElement(inertial, "mass", value="0")
    ElementTree.SubElement(
        inertial, "inertia", dict.fromkeys(("ixx", "iyy", "izz", "ixy", "ixz", "iyz"), "0")
    )


def _parents_first(model: Any) -> tuple[list[Any], list[Any]]:
    for joint in model.joints:
        if joint.type not in _JOINT_TYPES:
            raise InputError(f"joint {joint.name} is {joint.type}; supported are {', '.join(_JOINT_TYPES)}")
        for name in (joint.parent, joint.child):
            if name not in model.link_map:
                raise InputError(f"joint {joint.name} names link {name}, which does not exist")
    roots = [link for link in model.links if link.name not in model.parent_map]
    if (
        len(roots) != 1
        or len(model.joint_map) != len(model.links) - 1
        or len(model.parent_map) != len(model.joints)
    ):
        raise InputError("the links and joints must form one tree, each with a name of its own")
    links, joints = roots, [None]
    for link in links:
        for joint, child in model.child_map.get(link.name, ()):
            links.append(model.link_map[child])
            joints.append(model.joint_map[joint])
    if len(links) != len(model.links):
        raise InputError("some links form a loop that is not joined to the base")
    return links, joints
