"""Letting a link's visual geometry stand in for the collision geometry that it lacks."""

from __future__ import annotations

import copy
import math
from xml.etree.ElementTree import Element

from cml_robot.errors import InputError
from cml_robot.robot.profile import Profile
from cml_robot.robot.urdf_schema import check_schema, checked_numbers

_LARGEST_MARKER = 0.03  # m across
_MARKER_MASS = 0.01  # kg, at most


def adopt_visuals(robot: Element, profile: Profile) -> list[str]:
    """Give links that have only visual geometry a copy of it to check, and return notes on that.

    It is done for all if the profile asks. A marker needs no asking, as leaving it out could only be less safe.
    """
    on_solids = _fixed_to_solids(robot)
    asked = []
    markers = []
    for link in robot.findall("link[visual]"):
        name = link.attrib["name"]
        if link.find("collision") is not None or name in profile.links_without_geometry:
            continue
        if profile.collision_from_visual:
            asked.append(name)
        elif name in on_solids and _is_marker(link):
            markers.append(name)
        else:
            continue
        for visual in link.findall("visual"):
            collision = copy.deepcopy(visual)
            collision.tag = "collision"
            collision[:] = [child for child in collision if child.tag != "material"]
            link.append(collision)
    notes = []
    if asked:
        notes.append(f"Visual geometry stands in for the collision geometry of {', '.join(asked)}.")
    if markers:
        notes.append(
            f"The small shape drawn at {', '.join(markers)} is checked as a solid. If it only marks a frame, "
            "and is in the way of a grasp, list the link under links_without_geometry in a robot profile."
        )
    if notes:
        check_schema(robot)  # a slip in a picture was harmless until now
    return notes


def _fixed_to_solids(robot: Element) -> set[str]:
    """The links fixed below one with collision geometry. Elsewhere a marker would pass for the missing body."""
    children: dict[str, list[str]] = {}
    for joint in robot.findall("joint[@type='fixed']"):
        parent, child = (joint.findall(end)[0].attrib["link"] for end in ("parent", "child"))
        children.setdefault(parent, []).append(child)
    reached = [link.attrib["name"] for link in robot.findall("link[collision]")]
    for name in reached:
        reached += children.pop(name, [])
    return set(reached)


def _is_marker(link: Element) -> bool:
    """Whether a link weighs next to nothing and is drawn as one small ball or box, as tool frames often are."""
    shapes = link.findall("visual/geometry/*")
    if len(shapes) != 1 or shapes[0].tag not in ("box", "sphere"):
        return False
    try:
        masses = [checked_numbers("mass", "value", m.get("value", ""), 1)[0] for m in link.iter("mass")]
        if shapes[0].tag == "box":
            across = math.hypot(*checked_numbers("box", "size", shapes[0].get("size", ""), 3))
        else:
            across = 2 * checked_numbers("sphere", "radius", shapes[0].get("radius", ""), 1)[0]
    except InputError:
        return False
    return across <= _LARGEST_MARKER and sum(masses) <= _MARKER_MASS
