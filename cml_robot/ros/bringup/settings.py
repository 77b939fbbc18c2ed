"""The settings that a user gave, in a file and as arguments. ``setting_table`` says which there are.

`cml-robot --help` imports this, so YAML is imported only where it is used.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from cml_robot.errors import InputError
from cml_robot.ros.bringup.setting_kinds import File
from cml_robot.ros.bringup.setting_table import NODES, SETTINGS
from cml_robot.ros.runtime import names
from cml_robot.util.assets import asset_path

FORMAT_VERSION = 1
FILE_HELP = "A settings file, or an example: franka, ur, ur-robotiq or lbr. Other arguments override it."


@dataclass(frozen=True)
class Settings:
    """Make one with ``read_settings``. Names without a leading slash are inside ``namespace``.

    Attributes:
        given: The checked values, by name. What was not given is absent, and keeps the node's default.
    """

    given: Mapping[str, Any] = field(default_factory=dict)

    @property
    def robot(self) -> str:
        """Empty for the driver's URDF."""
        return str(self.given.get("robot", ""))

    @property
    def namespace(self) -> str:
        return str(self.given.get("namespace") or "/")

    @property
    def controller(self) -> str:
        return str(self.given.get("controller", names.CONTROLLER))

    @property
    def joint_states(self) -> str:
        return str(self.given.get("joint_states", names.JOINT_STATES))

    @property
    def robot_description(self) -> str:
        return str(self.given.get("robot_description", "robot_description"))

    @property
    def nodes(self) -> tuple[str, ...]:
        """Unless they are named, all but a learner that runs elsewhere."""
        if "nodes" in self.given:
            return tuple(self.given["nodes"])
        learner_is_here = (self.given.get("learner_namespace") or self.namespace) == self.namespace
        return tuple(name for name in NODES if name != "learner" or learner_is_here)

    def parameters_of(self, node: str) -> dict[str, Any]:
        """Those of the given values that are this node's parameters."""
        return {name: value for name, value in self.given.items() if node in SETTINGS[name].nodes}

    def resolve(self, name: str) -> str:
        """The full name of a topic, a service or a node."""
        return name if name.startswith("/") else f"{self.namespace.rstrip('/')}/{name}"


def read_settings(file: str | None = None, overrides: Mapping[str, Any] | None = None) -> Settings:
    """The file, then those ``overrides`` that are not None. Values may be given as text."""
    from_file = _read_file(file) if file else {}
    typed = {key: value for key, value in (overrides or {}).items() if value is not None}
    return Settings(from_file | _checked(typed))


def _read_file(name: str) -> dict[str, Any]:
    from cml_robot.util.fields import Fields, located, read_yaml, suggest

    examples = {path.stem: path for path in sorted(asset_path("sim/drivers").glob("*.yaml"))}
    path = examples.get(name, Path(name).expanduser())
    if not path.is_file():
        raise InputError(f"settings '{name}' are neither a file nor an example; {suggest(name, examples)}")
    given = Fields(read_yaml(path), str(path), ("version", *SETTINGS))
    if given.get("version", FORMAT_VERSION) != FORMAT_VERSION:
        raise InputError(
            f"{path}: this release reads settings of version {FORMAT_VERSION}, not {given['version']}"
        )
    raw = {key: given[key] for key in SETTINGS if key in given}
    with located(str(path)):
        values = _checked(raw)
    for key, value in values.items():
        if _is_path(key, value):
            values[key] = str(path.absolute().parent / Path(value).expanduser())
    return values


def _checked(values: Mapping[str, Any]) -> dict[str, Any]:
    return {key: SETTINGS[key].kind.read(key, value) for key, value in values.items()}


def _is_path(key: str, value: Any) -> bool:
    if key == "robot":
        return bool(Path(value).suffix)  # a shipped profile's name has none
    return isinstance(SETTINGS[key].kind, File) and bool(value)
