"""Finding a ROS package's folder, without ROS."""

from __future__ import annotations

from pathlib import Path
from xml.etree import ElementTree

from cml_robot.errors import InputError
from cml_robot.util.assets import package_parents

_WORKSPACE_LEVELS = 4  # folders above a description whose children may be its neighbouring packages


def declared_name(folder: Path) -> str | None:
    """The name in a folder's package.xml, which is what ROS goes by. None without a readable one."""
    try:
        return ElementTree.parse(folder / "package.xml").findtext("name", "").strip() or None
    except (OSError, ElementTree.ParseError, LookupError, ValueError):
        return None


def folders_named(package: str, start: Path) -> list[Path]:
    """Where a folder of the package's own name may be, for a file in ``start``; best first."""
    return [folder / package for folder in (start, *start.parents, *package_parents())]


def folder_declaring(package: str, start: Path) -> Path | None:
    """The folder of any name, above ``start`` or beside one that is, whose package.xml names the package."""
    above = [start, *start.parents]
    for folder in above:
        if declared_name(folder) == package:
            return folder
    for folder in above[:_WORKSPACE_LEVELS]:
        children = {manifest.parent.resolve() for manifest in _manifests_below(folder)}
        found = sorted(child for child in children if declared_name(child) == package)
        if len(found) > 1:
            raise InputError(
                f"both {found[0]} and {found[1]} are the package {package}; "
                f"choose with 'packages: {{{package}: FOLDER}}' in a robot profile"
            )
        if found:
            return found[0]
    return None


def find_package(package: str, start: Path) -> Path | None:
    """The folder that xacro's ``$(find package)`` stands for, for a file in ``start``."""
    named = [folder for folder in folders_named(package, start) if folder.is_dir()]
    # A package may hold a Python module of its own name, and a repository a package of its own name.
    declared = [folder for folder in named if declared_name(folder) == package]
    if declared:
        return declared[0]
    return folder_declaring(package, start) or next(iter(named), None)


def _manifests_below(folder: Path) -> list[Path]:
    try:
        return list(folder.glob("*/package.xml"))
    except OSError:
        return []
