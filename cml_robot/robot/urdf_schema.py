"""Refusing whatever in a URDF could alter geometry or kinematics, but would be skipped or misread.

URDF parsers pass over what they do not know, since vendors add tags of their own. So an unknown name is judged
here: it is a slip if it resembles a name that belongs there, or if it says where something is or how it moves.
"""

from __future__ import annotations

import difflib
import math
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from xml.etree.ElementTree import Element

from cml_robot.errors import InputError
from cml_robot.robot.urdf_xml import XACRO_ADVICE
from cml_robot.util.fields import located


@dataclass(frozen=True)
class _Tag:
    """What a tag may hold.

    Attributes:
        attributes: How many numbers each holds; 0 for one whose text is not judged here.
        required: The attributes and children that it must have.
        once, many: The children that may appear once, and any number of times.
        closed: Whether all that it says is geometry or kinematics, so that any unknown name is a slip.
    """

    attributes: dict[str, int] = field(default_factory=dict)
    required: tuple[str, ...] = ()
    once: tuple[str, ...] = ()
    many: tuple[str, ...] = ()
    closed: bool = False


ENVELOPE_TAG = "position_based_velocity_limits"
_SHAPES = ("box", "cylinder", "sphere", "capsule", "mesh")
_MOTION = ("axis", "limit", "mimic", "safety_controller", ENVELOPE_TAG)
_SCHEMA = {
    "robot": _Tag({"name": 0}, ("name",), many=("link", "joint")),
    "link": _Tag({"name": 0}, ("name",), many=("collision", "visual", "inertial")),
    "collision": _Tag({"name": 0}, ("geometry",), once=("origin", "geometry")),
    "geometry": _Tag(once=_SHAPES, closed=True),
    "box": _Tag({"size": 3}, ("size",), closed=True),
    "cylinder": _Tag({"radius": 1, "length": 1}, ("radius", "length"), closed=True),
    "capsule": _Tag({"radius": 1, "length": 1}, ("radius", "length"), closed=True),
    "sphere": _Tag({"radius": 1}, ("radius",), closed=True),
    "mesh": _Tag({"filename": 0, "scale": 3}, ("filename",), closed=True),
    "origin": _Tag({"xyz": 3, "rpy": 3, "quat_xyzw": 4}, closed=True),
    "joint": _Tag(
        {"name": 0, "type": 0}, ("name", "type", "parent", "child"), ("origin", "parent", "child", *_MOTION)
    ),
    "parent": _Tag({"link": 0}, ("link",), closed=True),
    "child": _Tag({"link": 0}, ("link",), closed=True),
    "axis": _Tag({"xyz": 3}, ("xyz",), closed=True),
    "limit": _Tag({"lower": 1, "upper": 1, "velocity": 1, "effort": 0}, ("velocity", "effort")),
    "mimic": _Tag({"joint": 0, "multiplier": 1, "offset": 1}, ("joint",), closed=True),
    "safety_controller": _Tag(
        {"soft_lower_limit": 1, "soft_upper_limit": 1, "k_position": 0, "k_velocity": 0}
    ),
    ENVELOPE_TAG: _Tag(
        {"velocity_offset": 1, "deceleration_limit": 1},
        ("velocity_offset", "deceleration_limit"),
        closed=True,
    ),
}
_SCHEMA["visual"] = _SCHEMA["collision"]

# Other programs' tags, which may use URDF's words for their own ends.
_EXTENSIONS = {"gazebo", "transmission", "ros2_control", "mujoco", "sensor", "material", "contact", "frame"}
_EXTENSIONS |= {"self_collision_checking", "collision_checking", "dynamics", "calibration", "loop_joint"}
_HARMLESS_ATTRIBUTES = {"name", "id", "comment", "color", "material", "convex", "concave", "k_velocity"}
# URDF's words for place, shape and motion, then those of SDFormat, MJCF and xacro without its prefix.
_TELLING_TAGS = {*_SCHEMA, "pose", "geom", "body", "xyz", "rpy", "scale"} - {"visual"}
_TELLING_TAGS |= {"position", "translation", "orientation", "rotation", "transform", "offset", "mimic_joint"}
_TELLING_TAGS |= {"include", "macro", "insert_block", "if", "unless"}
_TELLING_ATTRIBUTES = {"xyz", "rpy", "size", "radius", "length", "scale", "lower", "upper", "multiplier"}
_TELLING_ATTRIBUTES |= {
    "origin",
    "axis",
    "mimic",
    "offset",
    "pos",
    "quat",
    "quat_xyzw",
    "min",
    "max",
    "range",
}
_TELLING_ATTRIBUTES |= {"x", "y", "z", "roll", "pitch", "yaw", "velocity_offset", "deceleration_limit"}
_NEUTRAL = {"xyz": [0.0] * 3, "rpy": [0.0] * 3, "scale": [1.0] * 3}
_NUMBER = re.compile(
    r"[-+]?(\d+(\.\d*)?|\.\d+)(e[-+]?\d+)?|[-+]?(nan|inf|infinity)", re.ASCII | re.IGNORECASE
)
_LIKENESS = 0.75  # difflib's ratio for a four-letter word with one letter wrong


def check_schema(robot: Element) -> None:
    """Raise InputError at the first slip. Parts that cannot matter, and would trip a parser, are removed."""
    for joint in robot.findall("joint[@type='fixed']"):
        joint[:] = [child for child in joint if child.tag not in _MOTION]
    _check(robot)
    for kind in ("link", "joint"):
        for name, count in Counter(part.get("name") for part in robot.findall(kind)).items():
            if count > 1:
                raise InputError(f"{count} {kind}s are named {name}; each needs a name of its own")


def _check(element: Element) -> None:
    schema = _SCHEMA[element.tag]
    for name, text in element.attrib.items():
        if name not in schema.attributes:
            _check_unknown_attribute(element, name)
        elif schema.attributes[name]:
            checked_numbers(element.tag, name, text, schema.attributes[name])
    _check_text(element)
    _drop_repeats(element)
    for child in list(element):
        if child.tag in ("visual", "inertial") and element.tag == "link":
            _check_inert(element, child)
        elif child.tag in ("link", "joint") and element.tag == "robot":
            with located(f"{child.tag} {child.get('name', 'without a name')}"):
                _check(child)
        elif child.tag in (*schema.once, *schema.many):
            _check(child)
        else:
            _check_unknown_tag(element, child)
    for name in schema.required:
        if name in schema.attributes and not element.get(name, "").strip():
            raise InputError(f"<{element.tag}> lacks its '{name}'")
        if name in schema.once and element.find(name) is None:
            raise InputError(f"<{element.tag}> lacks its <{name}>")
    if element.tag == "geometry":
        _check_one_shape(element)


def _check_inert(link: Element, part: Element) -> None:
    """A picture or an inertia alters nothing, unless the body has strayed into it."""
    for inner in part.iter():
        if _resembled(inner.tag, ["collision"]):
            raise InputError(f"<{inner.tag}> is inside <{part.tag}>, where it would be ignored")
    if part.tag == "visual" and link.find("collision") is not None:
        try:
            _check(part)
        except InputError:
            link.remove(part)


def _check_one_shape(geometry: Element) -> None:
    geometry[:] = [child for child in geometry if child.tag not in _EXTENSIONS and not _is_neutral(child)]
    tags = [child.tag for child in geometry]
    if len(tags) != 1 or tags[0] not in _SHAPES:
        found = " and ".join(f"<{tag}>" for tag in tags) or "nothing"
        raise InputError(
            f"<geometry> must hold one box, cylinder, sphere, capsule or mesh, not {found}; "
            "each shape needs a <collision> of its own"
        )


def _drop_repeats(element: Element) -> None:
    """Refuse a second tag where one is allowed, since parsers differ in which they take; drop a mere copy."""
    for tag in _SCHEMA[element.tag].once:
        found = element.findall(tag)
        for repeat in found[1:]:
            if _content(repeat) != _content(found[0]):
                raise InputError(f"<{element.tag}> has more than one <{tag}>")
        repeats = set(found[1:])
        element[:] = [child for child in element if child not in repeats]


def _content(element: Element) -> list[tuple[str, dict[str, str], str]]:
    return [(part.tag, part.attrib, (part.text or "").strip()) for part in element.iter()]


def checked_numbers(tag: str, name: str, text: str, count: int) -> list[float]:
    """The ``count`` numbers in the text of a tag's attribute ``name``."""
    quoted = f'<{tag} {name}="{text:.60}">'
    words = text.split()
    if "$" in text:
        raise InputError(f"{quoted} holds a xacro expression; {XACRO_ADVICE}")
    if "," in text:
        raise InputError(f"{quoted} has a comma; write decimal points, and spaces between numbers")
    if len(words) != count or not all(_NUMBER.fullmatch(word) for word in words):
        raise InputError(f"{quoted} must be {'one number' if count == 1 else f'{count} numbers'}")
    values = [float(word) for word in words]
    unlimited = name in ("velocity", "acceleration", "deceleration", "jerk") and values == [math.inf]
    if not unlimited and not all(map(math.isfinite, values)):
        raise InputError(f"{quoted} is not finite")
    if name in ("size", "radius", "length") and min(values) < 0:
        raise InputError(f"{quoted} is negative")
    if name == "scale" and not all(values):
        raise InputError(f"{quoted} has a zero, which flattens the mesh")
    return values


def _check_text(element: Element) -> None:
    """Text is skipped, so it may be neither a value nor a tag that has lost its bracket."""
    text = " ".join(filter(None, [element.text, *(child.tail for child in element)])).strip()
    holds_value = _SCHEMA[element.tag].closed or element.tag == "limit"
    if re.search(r"\w" if holds_value else r"=\s*[\"']|\$[{(]", text):
        raise InputError(f"<{element.tag}> holds the text '{text:.60}', which would be ignored")


def _check_unknown_attribute(element: Element, name: str) -> None:
    schema = _SCHEMA[element.tag]
    unused = [known for known in schema.attributes if known not in element.attrib]
    prefix, _, local_name = name.rpartition(":")
    if name in _HARMLESS_ATTRIBUTES or (prefix and local_name not in unused):
        return
    lengthened_or_cut = (known for known in unused if known in name.lower() or known.startswith(f"{name}_"))
    meant = _resembled(name, unused) or next(lengthened_or_cut, None)
    if not meant and _has_no_effect(name, element.attrib[name]):
        return
    telling = name.lower() in {*_TELLING_ATTRIBUTES, *schema.attributes}
    if meant or telling or schema.closed:
        hint = f"did you mean '{meant}'?" if meant else f"it takes {', '.join(schema.attributes) or 'none'}"
        raise InputError(f"<{element.tag}> has the attribute '{name}', which would be ignored; {hint}")


def _check_unknown_tag(parent: Element, element: Element) -> None:
    schema = _SCHEMA[parent.tag]
    known = (*schema.once, *schema.many)
    prefix, _, name = element.tag.rpartition(":")
    if name in _EXTENSIONS or _is_neutral(element) or (prefix and name not in known):
        return
    meant = _resembled(name, known)
    if meant in ("visual", "inertial"):
        _check_inert(parent, element)
        if meant == "visual" and parent.find("collision") is None:
            element.tag = meant  # it shows that the link is solid
        return
    if meant or schema.closed or _is_telling(element, parent):
        hint = f"did you mean <{meant}>?" if meant else f"it takes {', '.join(known) or 'no tags'}"
        raise InputError(f"<{parent.tag}> holds <{element.tag}>, which would be ignored; {hint}")


def _is_telling(element: Element, parent: Element) -> bool:
    """Whether an unknown tag says where something is, what shape it has or how it moves."""
    if element.tag.lower() in _TELLING_TAGS:
        return True
    if parent.tag == "robot":  # extensions here refer to links and joints, but do not define them
        return any(element.find(path) is not None for path in (".//collision", ".//joint/child"))
    return any(
        part.tag.lower() in _TELLING_TAGS or not _TELLING_ATTRIBUTES.isdisjoint(part.attrib)
        for part in element.iter()
    )


def _is_neutral(element: Element) -> bool:
    """Whether a misplaced tag is a pose of all zeros, which would change nothing anywhere."""
    if element.tag not in ("origin", "anchor") or len(element) or (element.text or "").strip():
        return False
    return all(_has_no_effect(name, text) for name, text in element.attrib.items())


def _has_no_effect(name: str, text: str) -> bool:
    return [float(word) if _NUMBER.fullmatch(word) else None for word in text.split()] == _NEUTRAL.get(name)


def _resembled(name: str, known: Iterable[str]) -> str | None:
    """The known name that ``name`` misspells, if any."""
    lowered = name.lower()
    for candidate in known:
        similar = abs(len(candidate) - len(lowered)) <= 2 and (
            sorted(candidate) == sorted(lowered)
            or difflib.SequenceMatcher(None, candidate, lowered).ratio() >= _LIKENESS
        )
        if similar:
            return candidate
    return None
