"""Tools and held objects. Each becomes a fixed link of the URDF, so the planner and PyBullet see the same."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from xml.etree.ElementTree import Element, SubElement, fromstring, tostring

import numpy as np
from scipy.spatial import ConvexHull, QhullError

from cml_robot.errors import InputError
from cml_robot.geometry.shapes import Box, Cylinder, Mesh, Shape, Sphere
from cml_robot.geometry.solids import mesh_parts
from cml_robot.robot import cache
from cml_robot.robot.profile import Attachment
from cml_robot.robot.urdf import Description
from cml_robot.robot.urdf_numbers import numbers_text, roll_pitch_yaw
from cml_robot.util.arrays import fingerprint
from cml_robot.util.fields import suggest

_MOST_PARTS = 16  # a mesh of more gets one hull, as each is checked against the whole arm
_MASS = 0.01  # kg; PyBullet gives 1 kg to a link that states none


def attach(
    description: Description, attachments: Sequence[Attachment], tool: str
) -> tuple[bytes, list[Shape]]:
    """The URDF with a link for each attachment, and the shapes, each named as its link is.

    Args:
        tool: The link that holds an attachment which names none.
    """
    root = fromstring(description.xml)
    links = [link.name for link in description.links]
    shapes = []
    for index, attachment in enumerate(attachments):
        shape = replace(attachment.shape, name=attachment.shape.name or f"held_{index}")
        parent = tool if attachment.link is None else attachment.link
        if shape.is_uncertain:
            raise InputError(
                f"the pose of the attached shape '{shape.name}' cannot be uncertain; make it larger"
            )
        if shape.name in links:
            raise InputError(f"the attached shape '{shape.name}' needs a name that no link or other one has")
        if parent not in links:
            raise InputError(
                f"{shape.name}: there is no link '{parent}' to hold it; {suggest(parent, links)}"
            )
        _add_fixed_link(root, shape, parent)
        links.append(shape.name)
        shapes.append(shape)
    for shape in shapes:
        for name in shape.touchable_by:
            if name not in links:
                raise InputError(f"{shape.name}: touchable_by: no link '{name}'; {suggest(name, links)}")
    return tostring(root), shapes


def _add_fixed_link(root: Element, shape: Shape, parent: str) -> None:
    shape.require_solid("what the arm holds")
    """Add to a URDF a link of the shape's name and geometry, at the shape's pose in the frame of ``parent``."""
    angles = roll_pitch_yaw(shape.pose[:3, :3])
    joint = SubElement(root, "joint", name=f"{shape.name}_attachment", type="fixed")
    SubElement(joint, "parent", link=parent)
    SubElement(joint, "child", link=shape.name)
    SubElement(joint, "origin", xyz=numbers_text(shape.position), rpy=numbers_text(angles))

    link = SubElement(root, "link", name=shape.name)
    inertial = SubElement(link, "inertial")
    SubElement(inertial, "mass", value=str(_MASS))
    SubElement(inertial, "inertia", ixx="1e-5", iyy="1e-5", izz="1e-5", ixy="0", ixz="0", iyz="0")
    collision = SubElement(link, "collision")
    SubElement(collision, "geometry").append(_geometry(shape))


def _geometry(shape: Shape) -> Element:
    if isinstance(shape, Sphere):
        return Element("sphere", radius=numbers_text([shape.radius]))
    if isinstance(shape, Box):
        return Element("box", size=numbers_text(shape.size))
    if isinstance(shape, Cylinder):
        return Element("cylinder", radius=numbers_text([shape.radius]), length=numbers_text([shape.height]))
    assert isinstance(shape, Mesh)
    text = _obj(shape)
    path = cache.write(f"{fingerprint(text)}.obj", text.encode())
    return Element("mesh", filename=str(path))


def _obj(mesh: Mesh) -> str:
    """An OBJ file with an object for the hull of each connected part."""
    parts = mesh_parts(mesh.vertices, mesh.faces)
    if len(parts) > _MOST_PARTS:
        parts = [np.concatenate(parts)]
    lines = []
    first_vertex = 1  # OBJ counts from 1, through the whole file
    for index, triangles in enumerate(parts):
        points = triangles.reshape(-1, 3)
        with suppress(QhullError):  # a flat part keeps its own triangles
            points = points[ConvexHull(points).simplices.ravel()]
        corners, faces = np.unique(points, axis=0, return_inverse=True)
        lines.append(f"o part_{index}")
        lines += [f"v {numbers_text(corner)}" for corner in corners]
        lines += [f"f {a} {b} {c}" for a, b, c in faces.reshape(-1, 3) + first_vertex]
        first_vertex += len(corners)
    return "\n".join(lines) + "\n"
