"""A robot whose URDF comes from the driver's ``robot_description`` topic. Needs no ROS."""

from __future__ import annotations

import hashlib
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any
from xml.etree import ElementTree

import yaml

from cml_robot.errors import CmlError, InputError
from cml_robot.util.durable import write_atomically
from cml_robot.util.fields import read_yaml

if TYPE_CHECKING:
    from cml_robot.robot.robot import Robot

TOPIC = "robot_description"


def overlay_of(source: str) -> dict[str, Any] | None:
    """What ``source`` lays over the topic's URDF, or None if it is a whole robot.

    An empty source lays nothing over it, and a profile without ``urdf`` all that it says.
    """
    if not source:
        return {}
    path = Path(source).expanduser()
    if path.suffix.lower() not in (".yaml", ".yml") or not path.is_file():
        return None
    given = read_yaml(path)
    if not isinstance(given, dict) or "urdf" in given:
        return None
    return _anchored(given, path.absolute().parent)


def described_robot(urdf: str, source: str, topic: str, folder: Path) -> tuple[Robot, str]:
    """The robot, and a profile file in ``folder`` from which ``Robot.load`` makes it again.

    The file is named after the URDF's robot and the overlay, not their content: a skill is tied to that
    name, and must outlive a new IP address or a tighter limit.
    """
    from cml_robot.robot.robot import Robot

    origin = f"{topic} with {source}" if source else topic
    try:
        name = ElementTree.fromstring(urdf).get("name") or "robot"
    except ElementTree.ParseError as error:
        raise InputError(f"{topic}: not valid XML: {error}") from None
    # Never as .xacro, which would be evaluated: anyone may publish on a topic.
    saved = _keep(folder / "versions" / f"{_digest(urdf)}.urdf", urdf)
    profile = yaml.safe_dump({"name": name, **(overlay_of(source) or {}), "urdf": str(saved)})
    try:
        # From a file that no other driver's nodes can replace under us.
        robot = Robot.load(_keep(folder / "versions" / f"{_digest(profile)}.yaml", profile))
    except InputError as error:
        raise InputError(f"the robot from {origin}: {error}") from None
    stem = re.sub(r"[^\w-]", "_", f"{name}-{Path(source).stem}" if source else name)[:100]
    return robot, str(_keep(folder / f"{stem}.yaml", profile))


def _anchored(profile: dict[str, Any], folder: Path) -> dict[str, Any]:
    """The profile with absolute paths, so that it means the same in another folder."""

    def anchor(value: Any) -> Any:
        is_path = isinstance(value, str) and "://" not in value
        return str(folder / Path(value).expanduser()) if is_path else value

    for key in ("srdf", "joint_limits"):
        if key in profile:
            profile[key] = anchor(profile[key])
    if isinstance(profile.get("packages"), dict):
        profile["packages"] = {name: anchor(path) for name, path in profile["packages"].items()}
    if isinstance(profile.get("attached"), list):
        for shape in profile["attached"]:
            if isinstance(shape, dict) and "file" in shape:
                shape["file"] = anchor(shape["file"])
    return profile


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _keep(path: Path, text: str) -> Path:
    # Several nodes start at once, and none may see half a file.
    try:
        write_atomically(path, text.encode())
    except OSError as error:
        raise CmlError(f"Cannot keep the robot's description in {path}: {error.strerror or error}.") from None
    return path
