"""Notes on what is legal in a URDF, but may not mean what its author thinks."""

from __future__ import annotations

from collections.abc import Iterator
from xml.etree.ElementTree import Element

from cml_robot.robot.urdf_versions import urdf_version

_LARGEST_RPY = 7.0  # rad, a little over a turn
_DEGREE_LIKE = (20.0, 720.0)  # a larger limit stands for none


def urdf_notes(robot: Element) -> list[str]:
    """A sentence for each kind of questionable entry in a URDF that has passed ``check_schema``."""
    found: dict[str, list[str]] = {}
    for part in robot:
        for note in _remarks(part, urdf_version(robot)):
            found.setdefault(note, []).append(part.get("name", part.tag))
    return [f"{note}: {', '.join(dict.fromkeys(names))}." for note, names in found.items()]


def _remarks(part: Element, version: str) -> Iterator[str]:
    if part.tag == "loop_joint":
        yield "A <loop_joint> is not modelled, so the joints of its loop count as independent"
    if part.tag not in ("link", "joint"):
        return
    for origin in part.findall("origin" if part.tag == "joint" else "collision/origin"):
        if any(abs(float(angle)) > _LARGEST_RPY for angle in origin.get("rpy", "").split()):
            yield "An rpy is read in radians, but looks like degrees"
    limit = part.find("limit")
    if limit is None:
        return
    lower = float(limit.get("lower", 0))
    upper = float(limit.get("upper", 0))
    if part.get("type") == "continuous":
        if lower < upper:
            yield "A continuous joint turns without end, whatever its lower and upper limit say"
    elif "lower" not in limit.attrib and "upper" not in limit.attrib:
        yield "A <limit> without lower and upper holds its joint at zero"
    elif part.get("type") == "revolute" and _DEGREE_LIKE[0] < max(-lower, upper) <= _DEGREE_LIKE[1]:
        yield "A <limit> is read in radians, but looks like degrees"
    if version != "1.2" and not {"acceleration", "deceleration", "jerk"}.isdisjoint(limit.attrib):
        yield "Acceleration and jerk are read from a profile's joint_limits, and from <limit> only in URDF 1.2"
