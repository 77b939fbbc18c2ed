"""Where meshes may be that are not where their URDF says.

Many robots have a ``meshes/base_link.stl``, and another robot's would give a wrong proof. So a folder counts only if
it holds all the files, and is used unasked only if nothing but its name or its place has changed.
"""

from __future__ import annotations

import os
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from cml_robot.robot.packages import declared_name

_DESCRIPTION_FOLDERS = ("urdf", "urdfs", "robots", "robot", "xacro")  # that stand beside a package's meshes
_LEVELS_UP = 2
_MOST_FOLDERS = 2000  # that are searched; a description has dozens


@dataclass(frozen=True)
class Relocation:
    """Paths that begin with ``prefix`` go on in ``folder``."""

    prefix: PurePosixPath
    folder: Path
    is_sure: bool


def relocations(paths: Collection[PurePosixPath], start: Path) -> list[Relocation]:
    """The ways to find all of ``paths`` near a URDF in the folder ``start``: the sure ones, or else the closest.

    Args:
        paths: With one first part, which is a package's name if they had ``package://``.
    """
    above = [start, *start.parents][: _LEVELS_UP + 1]
    home = _home(above)
    nearby = dict.fromkeys([*above, *_folders_within(home)])
    shared = PurePosixPath(os.path.commonpath([path.parent for path in paths]))
    found: dict[Path, Relocation] = {}  # by where the shared folder is, so that each place counts once
    for length in range(1, len(shared.parts) + 1):
        prefix = PurePosixPath(*shared.parts[:length])
        for folder in nearby:
            if not all(os.path.isfile(folder / path.relative_to(prefix)) for path in paths):
                continue
            is_renamed = length == 1 and folder in above
            is_moved = length == 1 and folder.name == prefix.name
            is_cut_out = folder == home and folder.name == prefix.name  # of a larger package
            is_another_package = declared_name(folder) not in (None, prefix.name)
            is_sure = (is_renamed or is_moved or is_cut_out) and not is_another_package
            place = (folder / shared.relative_to(prefix)).resolve()
            if place not in found or (is_sure and not found[place].is_sure):
                found[place] = Relocation(prefix, folder, is_sure)
    sure = [each for each in found.values() if each.is_sure]
    shortest = min((len(each.prefix.parts) for each in found.values()), default=0)
    return sure or [each for each in found.values() if len(each.prefix.parts) == shortest]


def _home(above: list[Path]) -> Path:
    """Of a URDF's folder and those above it, the one that holds the whole description."""
    for folder in above:
        if declared_name(folder):
            return folder
    return above[0].parent if above[0].name.lower() in _DESCRIPTION_FOLDERS else above[0]


def _folders_within(home: Path) -> list[Path]:
    """All of them; or none if they are too many, since a part could hide a rival."""
    folders = []
    for folder, children, _ in os.walk(home):
        children[:] = sorted(name for name in children if not name.startswith("."))
        folders.append(Path(folder))
        if len(folders) > _MOST_FOLDERS:
            return []
    return folders
