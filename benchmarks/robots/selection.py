"""Which arms of Daniella1/urdf_files_dataset are tried. The rule uses nothing of the product."""

from __future__ import annotations

import hashlib
import json
from pathlib import Path, PurePosixPath
from xml.etree import ElementTree

_WHEELED = "Pioneer"  # mobile bases without an arm, which the metadata calls arms


def single_arms(collections: Path) -> list[Path]:
    """The URDFs that the dataset's own metadata calls a "robotic arm", ordered by the SHA-256 of their paths."""
    files = {
        index.parent / name
        for index in collections.rglob("meta-information.json")
        for robot in json.loads(index.read_text(encoding="utf-8"))["robots"]
        if robot["type"] == "robotic arm" and not robot["name"].startswith(_WHEELED)
        for name in robot["urdf"]
    }
    return sorted(
        files, key=lambda file: hashlib.sha256(file.relative_to(collections).as_posix().encode()).digest()
    )


def invalidity(file: Path, collections: Path) -> str | None:
    """Why a URDF does not count as valid; None if it does."""
    try:
        robot = ElementTree.parse(file).getroot()
    except ElementTree.ParseError:
        return "not well-formed XML"
    links = [link.get("name") for link in robot.findall("link")]
    parents = [parent.get("link") for parent in robot.findall("joint/parent")]
    children = [child.get("link") for child in robot.findall("joint/child")]
    is_tree = len(set(links)) == len(links) == len(set(children)) + 1 == len(children) + 1
    if not robot.get("name") or not is_tree or not {*parents, *children} <= set(links):
        return "no name, or its links are not one tree"
    for joint in robot.findall("joint"):
        limit = joint.find("limit")
        has_limit = limit is not None and {"effort", "velocity"} <= set(limit.attrib)
        if joint.get("type") in ("revolute", "prismatic") and not has_limit:
            return "a joint lacks the <limit> that URDF requires"
    collection = collections / file.relative_to(collections).parts[0]
    present = {path.parts[-2:] for path in collection.rglob("*.*")}
    for mesh in robot.findall("link/collision/geometry/mesh"):
        named = PurePosixPath(mesh.get("filename", ""))
        if named.parts[-2:] not in present and not (file.parent / named).is_file():
            return "a collision mesh is not in its collection"
    return None
