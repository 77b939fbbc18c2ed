"""Giving each mesh of a URDF its absolute path."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from pathlib import Path, PurePosixPath
from typing import NamedTuple
from xml.etree.ElementTree import Element

from cml_robot.errors import InputError
from cml_robot.robot import cache
from cml_robot.robot.mesh_search import Relocation, relocations
from cml_robot.robot.packages import folder_declaring, folders_named

_SCHEME = "package://"
_STL_WITHOUT_FACES = bytes(84)
_MOST_OFFERS = 3


class _Use(NamedTuple):
    """A ``<mesh>`` in a link's ``<collision>`` or ``<visual>``."""

    link: Element
    part: Element
    mesh: Element

    @property
    def name(self) -> str:
        return self.mesh.get("filename", "")

    @property
    def path(self) -> PurePosixPath:
        return PurePosixPath(self.name.removeprefix(_SCHEME).removeprefix("file://"))

    @property
    def source(self) -> tuple[bool, tuple[str, ...]]:
        """Whether it is in a package, and the first part of its path."""
        return self.name.startswith(_SCHEME), self.path.parts[:1]


def resolve_meshes(robot: Element, start: Path, packages: Mapping[str, Path]) -> list[str]:
    """Rewrite the paths of a URDF that lies in the folder ``start``. Returns notes on the folders that were guessed.

    Raises:
        InputError: If a collision mesh is not found.
    """
    uses = [
        _Use(link, part, mesh)
        for link in robot.findall("link")
        for part in (*link.findall("collision"), *link.findall("visual"))
        for mesh in part.findall("geometry/mesh")
    ]
    files = {use: _stated_file(use, start, packages) for use in uses}
    notes = []
    # The body's meshes decide first, so that a picture can neither sway nor stop them.
    for kind in ("collision", "visual"):
        judged = [use for use in uses if use.part.tag == kind]
        for guess, group in _guesses(judged, files, start, packages):
            for use in uses:
                if files[use] is None and use.source == group[0].source:
                    files[use] = _file_under({guess.prefix: guess.folder}, use.path)
            if kind == "collision":
                notes.append(
                    f"{_SCHEME}{guess.prefix} is taken to be {guess.folder}, which has all its meshes; "
                    "'packages' in a robot profile changes that."
                )
    for use in uses:
        if files[use] is None and use.part.tag == "collision":
            lost = [other.path for other in uses if files[other] is None and _is_like(other, use)]
            raise InputError(
                f"link {use.link.get('name')}: cannot find {use.name}; {_advice(use, lost, start)}"
            )
    for use, file in files.items():
        if file is not None:
            use.mesh.set("filename", str(_readable(file)))
        elif use.link.find("collision") is not None:
            use.link.remove(use.part)  # only the picture suffers
    return notes


def _is_like(use: _Use, other: _Use) -> bool:
    return use.source == other.source and use.part.tag == other.part.tag


def _stated_file(use: _Use, start: Path, packages: Mapping[str, Path]) -> Path | None:
    """The file where the URDF, the profile or a package.xml says that it is."""
    given = {PurePosixPath(prefix): folder for prefix, folder in packages.items()}
    if not use.name.startswith(_SCHEME):
        return _file(start / use.path) or _file_under(given, use.path)
    if any(use.path.is_relative_to(prefix) for prefix in given):
        return _file_under(given, use.path)
    package, _, rest = use.name.removeprefix(_SCHEME).partition("/")
    rest = rest.lstrip("/")
    for folder in folders_named(package, start):
        if _file(folder / rest):
            return folder / rest
    try:
        declared = folder_declaring(package, start)
    except InputError:
        if use.part.tag == "collision":
            raise
        return None
    return declared and _file(declared / rest)


def _file(path: Path) -> Path | None:
    return path if os.path.isfile(path) else None


def _file_under(folders: Mapping[PurePosixPath, Path], path: PurePosixPath) -> Path | None:
    """The file in the folder of one of the path's prefixes, the longest first."""
    files = (folders[prefix] / path.relative_to(prefix) for prefix in path.parents if prefix in folders)
    return next(filter(_file, files), None)


def _guesses(
    uses: list[_Use], files: Mapping[_Use, Path | None], start: Path, packages: Mapping[str, Path]
) -> list[tuple[Relocation, list[_Use]]]:
    """For each package that is wholly lost, the one folder that can be it, and the package's meshes."""
    groups: dict[tuple[str, ...], list[_Use]] = {}
    for use in uses:
        is_in_package, first = use.source
        if is_in_package and first and first[0] not in packages:
            groups.setdefault(first, []).append(use)
    guesses = []
    for group in groups.values():
        if not any(files[use] for use in group):
            found = relocations({use.path for use in group}, start)
            if len(found) == 1 and found[0].is_sure:
                guesses.append((found[0], group))

    # A folder that has the meshes of one package is not another package too.
    taken = [file.resolve() for use in uses if (file := files[use])]
    folders = [guess.folder for guess, _ in guesses]
    return [
        (guess, group)
        for guess, group in guesses
        if folders.count(guess.folder) == 1 and not any(file.is_relative_to(guess.folder) for file in taken)
    ]


def _advice(use: _Use, lost: list[PurePosixPath], start: Path) -> str:
    beside = [path for path in lost if path.parent == use.path.parent]
    found = relocations(lost, start) or relocations(beside, start)
    offers = [
        f"'packages: {json.dumps({str(each.prefix): str(each.folder)}, ensure_ascii=False)}'"
        for each in found[:_MOST_OFFERS]
    ]
    if offers:
        return (
            "files of the same names are nearby; if they are this robot's, "
            f"put {' or '.join(offers)} in a robot profile"
        )
    if use.name.startswith(_SCHEME):
        return "name its package's folder under 'packages' in a robot profile"
    return f"there is no file {start / use.path}"


def _readable(file: Path) -> Path:
    """A file of no bytes is a placeholder, which is given the form that every reader knows."""
    return file.resolve() if file.stat().st_size else cache.write("empty.stl", _STL_WITHOUT_FACES)
