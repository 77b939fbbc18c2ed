"""How to reach a real arm. One table serves the settings file, the launch file and the commands.

`cml-robot --help` imports this, so YAML is imported only where it is used.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from cml_robot.errors import InputError
from cml_robot.ros.runtime import names
from cml_robot.util.assets import asset_path

FORMAT_VERSION = 1
NODES = ("executor", "adaptation", "fitter", "learner", "viewer")  # in the order of stopping
SWITCHES = ("use_sim_time", "replan")
FILE_HELP = "A settings file, or a shipped example: franka, ur or lbr. Other arguments override it."

_ROS_NAME = re.compile(r"/?[A-Za-z_]\w*(/[A-Za-z_]\w*)*", re.ASCII)
_NAMESPACES = ("namespace", "learner_namespace")
_NAMES = (
    "controller",
    "gripper_controller",
    "joint_states",
    "robot_description",
    "planning_scene",
    *_NAMESPACES,
)


def _setting(default: Any, meaning: str) -> Any:
    return field(default=default, metadata={"meaning": meaning})


@dataclass(frozen=True)
class Settings:
    """Make one with ``read_settings``. Names without a leading slash are inside ``namespace``."""

    robot: str = _setting(
        "", "A shipped profile, a profile file or a URDF; by default the URDF that the driver publishes."
    )
    namespace: str = _setting("", "Namespace of the nodes, and of every name without a leading slash.")
    controller: str = _setting(names.CONTROLLER, "The joint trajectory controller.")
    interface: str = _setting("auto", "How to command it: auto, action or topic.")
    gripper_controller: str = _setting("", "The gripper's controller, if there is one.")
    joint_states: str = _setting(names.JOINT_STATES, "Topic of the measured joint states.")
    robot_description: str = _setting("robot_description", "Topic of the driver's URDF.")
    speed: float = _setting(0.1, "Share of the planned speed, above 0 and at most 1.")
    state_timeout: float = _setting(0.5, "Seconds after which a joint's state is stale.")
    frames: str = _setting("", "Fixed frames, as YAML: {NAME: {parent, position, orientation}}.")
    use_sim_time: bool = _setting(False, "Follow /clock, as with Gazebo: true or false.")
    nodes: tuple[str, ...] = _setting(NODES, f"The nodes to run here, with commas: {', '.join(NODES)}.")
    learner_namespace: str = _setting("", "Namespace of a learner that several robots share.")
    replan: bool = _setting(False, "Go round what gets in the way, instead of stopping: true or false.")
    cameras: str = _setting("", "Frames of the cameras whose clouds must arrive, with commas.")
    planning_scene: str = _setting(
        "", "MoveIt's topic to take obstacles from, such as monitored_planning_scene."
    )

    def resolve(self, name: str) -> str:
        """The full name of a topic, a service or a node."""
        return name if name.startswith("/") else f"{self.namespace.rstrip('/')}/{name}"


MEANINGS = {setting.name: str(setting.metadata["meaning"]) for setting in fields(Settings)}


def read_settings(file: str | None = None, overrides: Mapping[str, Any] | None = None) -> Settings:
    """The defaults, then the file, then those ``overrides`` that are not None. Values may be given as text."""
    values = _read_file(file) if file else {}
    values |= {key: _checked(key, value) for key, value in (overrides or {}).items() if value is not None}
    here = values.get("namespace") or "/"
    learner_is_elsewhere = (values.get("learner_namespace") or here) != here
    if learner_is_elsewhere and "nodes" not in values:
        values["nodes"] = tuple(name for name in NODES if name != "learner")
    return Settings(**values)


def _read_file(name: str) -> dict[str, Any]:
    from cml_robot.util.fields import Fields, located, read_yaml, suggest

    examples = {path.stem: path for path in sorted(asset_path("sim/drivers").glob("*.yaml"))}
    path = examples.get(name, Path(name).expanduser())
    if not path.is_file():
        raise InputError(f"settings '{name}' are neither a file nor an example; {suggest(name, examples)}")
    given = Fields(read_yaml(path), str(path), ("version", *MEANINGS))
    if given.get("version", FORMAT_VERSION) != FORMAT_VERSION:
        raise InputError(
            f"{path}: this release reads settings of version {FORMAT_VERSION}, not {given['version']}"
        )
    raw = {key: given[key] for key in MEANINGS if key in given}
    with located(str(path)):
        values = {key: _checked(key, value) for key, value in raw.items()}
    if Path(values.get("robot", "")).suffix:  # a file, not a shipped profile
        values["robot"] = str(path.absolute().parent / Path(values["robot"]).expanduser())
    return values


def _checked(key: str, value: Any) -> Any:
    import yaml

    if key == "nodes":
        return _nodes(value)
    if key in ("speed", "state_timeout"):
        return _number(key, value, 1.0 if key == "speed" else 10.0)
    if key in SWITCHES:
        if str(value).lower() not in ("true", "false"):
            raise InputError(f"{key} must be true or false, not {value!r:.60}")
        return str(value).lower() == "true"
    if key == "frames" and isinstance(value, dict):
        return yaml.safe_dump(value, default_flow_style=True)
    if not isinstance(value, str):
        raise InputError(f"{key} must be text, not {value!r:.60}")
    if key == "interface" and value not in ("auto", "action", "topic"):
        raise InputError(f"interface must be auto, action or topic, not {value!r:.60}")
    if key in _NAMESPACES and value:
        value = "/" + value.strip("/")
        if value == "/":
            return value
    is_left_empty = not value and not getattr(Settings, key)  # allowed where the default is empty too
    if key in _NAMES and not is_left_empty and not _ROS_NAME.fullmatch(value):
        raise InputError(
            f"{key}: {value!r:.60} is not a ROS name, which has letters, digits, _ and / only, "
            "and no part that starts with a digit"
        )
    return value


def _number(key: str, value: Any, most: float) -> float:
    try:
        if not isinstance(value, bool) and 0 < float(value) <= most:
            return float(value)
    except (TypeError, ValueError, OverflowError):
        pass
    raise InputError(f"{key} must be a number above 0 and at most {most:g}, not {value!r:.60}")


def _nodes(value: Any) -> tuple[str, ...]:
    from cml_robot.util.fields import suggest

    chosen = value if isinstance(value, (list, tuple)) else str(value).replace(",", " ").split()
    for name in chosen:
        if name not in NODES:
            raise InputError(f"nodes: there is no node '{name}'; {suggest(name, NODES)}")
    if not chosen:
        raise InputError(f"nodes: name at least one of {', '.join(NODES)}")
    return tuple(name for name in NODES if name in chosen)
