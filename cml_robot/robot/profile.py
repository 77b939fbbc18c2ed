"""Robot profiles: what a URDF does not say."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from cml_robot.errors import InputError
from cml_robot.geometry.shapes import Shape
from cml_robot.robot import xacro_files
from cml_robot.scene.mappings import split_shape
from cml_robot.util.arrays import finite_array
from cml_robot.util.assets import asset_path
from cml_robot.util.fields import Fields, load_yaml, read_bytes, suggest

FORMAT_VERSION = 1
EXTRA_HULLS = 24
_MOST_EXTRA_HULLS = 200
_KEYS = ("version", "name", "urdf", "srdf", "packages", "tool", "home", "joint_limits", "held_joints")
_KEYS += ("ignore_self_collisions", "links_without_geometry", "attached", "tool_offset", "extra_hulls")  # type: ignore[assignment]
_KEYS += ("xacro_args", "collision_from_visual")  # type: ignore[assignment]


@dataclass(frozen=True)
class Attachment:
    """A shape fixed to ``link`` and posed in its frame. None stands for the tool link."""

    shape: Shape
    link: str | None = None


@dataclass(frozen=True)
class Profile:
    """A URDF and its settings; docs/guides/robots.md describes them."""

    where: str
    urdf: bytes
    folder: Path  # relative meshes are found from here
    name: str = ""
    packages: dict[str, Path] = field(default_factory=dict)
    tool: str | None = None
    tool_offset: tuple[float, ...] | None = None  # of the tool's frame in that of the link ``tool``, m
    home: Any = None
    joint_limits: dict[str, Any] = field(default_factory=dict)
    held_joints: dict[str, float] = field(default_factory=dict)
    ignored_pairs: tuple[tuple[str, str], ...] = ()
    links_without_geometry: tuple[str, ...] = ()
    attached: tuple[Attachment, ...] = ()
    moving_gripper: bool = False  # held joints that do not move the tool may then be anywhere in their travel
    extra_hulls: int = EXTRA_HULLS  # that splitting concave meshes may add to the body
    collision_from_visual: bool = False  # links without collision geometry are then checked as they are drawn
    notes: tuple[str, ...] = ()  # from expanding xacro
    xacro_defaults: dict[str, str] = field(default_factory=dict)  # the arguments that were not given

    @property
    def tool_frame(self) -> str | None:
        """The link that tool poses refer to. With an offset, that is an empty one added to the URDF."""
        return self.tool if self.tool_offset is None else f"{self.tool}_tcp"


def shipped_profiles() -> list[str]:
    """Names that ``load_profile`` takes in place of a path."""
    return sorted(path.stem for path in asset_path("sim/robots").glob("*.yaml"))


def load_profile(source: str | Path, *, named_by_user: bool = True) -> Profile:
    """Read a shipped profile by name, a profile file, or a bare URDF or xacro file.

    Args:
        named_by_user: False if the name came from elsewhere, such as a node. No xacro is then evaluated.
    """
    if str(source).lower() in shipped_profiles():
        source = asset_path(f"sim/robots/{str(source).lower()}.yaml")
    path = Path(source).expanduser()
    if not path.is_file():
        raise InputError(
            f"robot '{source}' is neither a file nor a shipped profile; {suggest(source, shipped_profiles())}"
        )
    if path.suffix.lower() not in (".yaml", ".yml"):
        return bare_profile(path, {}, {}, named_by_user)
    given = Fields(load_yaml(read_bytes(path), str(path), angle_tags=True), str(path), _KEYS)
    if given.get("version", FORMAT_VERSION) != FORMAT_VERSION:
        raise InputError(
            f"{path}: this release reads profiles of version {FORMAT_VERSION}, not {given['version']}"
        )
    urdf = _locate(given["urdf"], path.parent)
    packages = {name: _locate(folder, path.parent) for name, folder in given.mapping("packages").items()}
    return replace(
        bare_profile(urdf, _xacro_args(given, path.parent), packages, named_by_user),
        where=f"{path} ({urdf.name})",
        name=str(given.get("name", path.stem)),
        tool=given.get("tool"),
        tool_offset=_tool_offset(given),
        home=given.get("home"),
        joint_limits=_joint_limits(given, path.parent),
        held_joints={
            name: float(finite_array(value, (), f"{path}: held_joints: {name}"))
            for name, value in given.mapping("held_joints").items()
        },
        ignored_pairs=_ignored_pairs(given, path.parent),
        links_without_geometry=tuple(map(str, given.sequence("links_without_geometry"))),
        attached=tuple(
            Attachment(*split_shape(item, "link", f"{path}: attached[{index}]", path.parent))
            for index, item in enumerate(given.sequence("attached"))
        ),
        extra_hulls=_extra_hulls(given),
        collision_from_visual=_collision_from_visual(given),
    )


def bare_profile(
    file: Path, xacro_args: Mapping[str, str], packages: dict[str, Path], named_by_user: bool
) -> Profile:
    """The profile of a URDF or xacro file, with no settings but those that reading it takes."""
    if not xacro_files.is_xacro(file):
        if xacro_args:
            raise InputError(f"{file}: takes no xacro arguments, since its name does not end in .xacro")
        return Profile(str(file), read_bytes(file), file.resolve().parent, packages=packages)
    expand = xacro_files.expand if named_by_user else xacro_files.last_expansion
    expansion = expand(file, xacro_args, packages)
    return Profile(
        where=str(file),
        urdf=expansion.urdf.encode(),
        folder=file.resolve().parent,
        packages={name: Path(folder) for name, folder in expansion.packages.items()},
        notes=tuple(expansion.notes),
        xacro_defaults=expansion.defaults,
    )


def xacro_argument(value: str, folder: Path) -> str:
    """An argument's text. If it names a file in ``folder``, that is made absolute, as xacro would look elsewhere."""
    is_file = Path(value).suffix and os.path.isfile(folder / value)
    return str((folder / value).resolve()) if is_file else value


def _xacro_args(given: Fields, folder: Path) -> dict[str, str]:
    arguments = {}
    for name, value in given.mapping("xacro_args").items():
        if not isinstance(value, (str, int, float)):
            raise InputError(
                f"{given.where}: xacro_args: {name} must be text, a number, true or false, "
                f"not {value!r:.60}; put it in quotes"
            )
        text = str(value).lower() if isinstance(value, bool) else str(value)
        arguments[name] = xacro_argument(text, folder)
    return arguments


def _collision_from_visual(given: Fields) -> bool:
    value = given.get("collision_from_visual", False)
    if not isinstance(value, bool):
        raise InputError(f"{given.where}: collision_from_visual must be true or false, not {value!r:.60}")
    return value


def _locate(name: Any, folder: Path) -> Path:
    if str(name).startswith("pybullet://"):
        import pybullet_data

        return Path(pybullet_data.getDataPath()) / name.removeprefix("pybullet://")
    return folder / Path(str(name)).expanduser()


def _tool_offset(given: Fields) -> tuple[float, ...] | None:
    if given.get("tool_offset") is None:
        return None
    if not given.get("tool"):
        raise InputError(f"{given.where}: tool_offset needs 'tool', the link that it is measured from")
    return tuple(finite_array(given["tool_offset"], (3,), f"{given.where}: tool_offset").tolist())


def _extra_hulls(given: Fields) -> int:
    count = given.get("extra_hulls", EXTRA_HULLS)
    if type(count) is not int or not 0 <= count <= _MOST_EXTRA_HULLS:
        raise InputError(
            f"{given.where}: extra_hulls must be a whole number from 0 to {_MOST_EXTRA_HULLS}, not {count!r:.60}"
        )
    return count


def _joint_limits(given: Fields, folder: Path) -> dict[str, Any]:
    """The ``joint_limits`` mapping, given in place or as the name of a MoveIt file."""
    if not isinstance(given.get("joint_limits"), str):
        return given.mapping("joint_limits")
    path = _locate(given["joint_limits"], folder)
    keys = ("joint_limits", "default_velocity_scaling_factor", "default_acceleration_scaling_factor")
    document = load_yaml(read_bytes(path), str(path), angle_tags=True)
    return Fields(document, str(path), (*keys, "cartesian_limits")).mapping(keys[0])


def _ignored_pairs(given: Fields, folder: Path) -> tuple[tuple[str, str], ...]:
    pairs = given.sequence("ignore_self_collisions")
    if any(not isinstance(pair, list) or len(pair) != 2 for pair in pairs):
        raise InputError(f"{given.where}: ignore_self_collisions must list pairs of links, such as [[a, b]]")
    if "srdf" in given:
        path = _locate(given["srdf"], folder)
        try:
            entries = ElementTree.fromstring(read_bytes(path)).findall("disable_collisions")
        except ElementTree.ParseError as error:
            raise InputError(f"{path}: not valid XML: {error}") from None
        # "Never" records that sampling found no collision. That is no proof, and checking costs little.
        pairs += [
            (entry.get("link1"), entry.get("link2")) for entry in entries if entry.get("reason") != "Never"
        ]
    return tuple((str(a), str(b)) for a, b in pairs)
