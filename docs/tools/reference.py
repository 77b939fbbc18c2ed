"""Writes the reference pages that come from the code: the Python interface, the commands and the settings."""

import inspect
import re
from collections.abc import Iterator
from pathlib import Path

import click
import griffe

import cml_robot as cml
from cml_robot.cli.main import main
from cml_robot.cli.setting_options import SettingsCommand
from cml_robot.geometry.shapes import Shape
from cml_robot.ros.bringup.setting_table import SECTIONS

FOLDER = Path(__file__).parents[1] / "reference"
NOTICE = "<!-- `make docs` writes this page from the code. -->"
STORED = "to_bytes from_bytes"
SHAPE = "position orientation name"
# The public interface. A member that is listed here must keep working in every later release.
PUBLIC = {
    "Teaching": {
        "Robot": "load holding with_moving_gripper tool_pose joint_names home notes",
        "read_demonstrations": "",
        "Demonstration": f"joint_names times positions gripper objects duration notes {STORED}",
        "fit_reference": "",
        "Reference": f"times positions covariance gripper notes {STORED}",
        "SkillLearner": "add train",
        "Prior": f"joint_names tasks {STORED}",
        "Store": "skills add_task load_prior save_prior prior_versions",
    },
    "Scenes": {
        "Sphere": SHAPE,
        "Box": SHAPE,
        "Cylinder": SHAPE,
        "Mesh": SHAPE,
        "PointCloud": "points resolution name",
        "read_moveit_scene": "",
        "Region": "shape applies_to",
        "SceneObject": "name position orientation shape symmetry mass",
        "Scene": "obstacles clearance regions risk objects",
    },
    "Planning": {
        "Task": "scene",
        "ToolGoal": "position orientation",
        "ViaPoint": "position orientation",
        "read_task": "",
        "plan": "",
        "Planner": "plan",
        "Plan": f"trajectory certificate risk scene gripper handled prior_used notes {STORED}",
        "Trajectory": "joint_names duration times positions velocities accelerations sample to_dict from_dict",
        "certify": "",
        "Certificate": "clearance link obstacle time",
        "RiskBound": "bound confidence scenes collisions tries",
    },
    "Running": {
        "Simulator": "execute close",
        "Client": "robot teach start_recording stop_recording discard_recording undo finish_task task set_scene plan "
        "enable run execute move_to stop resume open_gripper close",
        "StoredTake": "skill task take demonstration notes message",
        "RunProgress": "share at duration",
        "RunResult": "planned_clearance executed_clearance max_deviation log",
    },
    "Errors": {"CmlError": "", "InputError": "", "PlanningError": "link obstacle time", "ExecutionError": ""},
}
# The package makes these, so their constructors are not offered.
RESULTS = {
    "Robot",
    "Reference",
    "Prior",
    "Plan",
    "Certificate",
    "RiskBound",
    "StoredTake",
    "RunProgress",
    "RunResult",
}
INTERNAL_ARGUMENTS = {"constraints", "dropped", "on_step"}
WIDTH = 100  # characters of a signature on one line


def python_page() -> Iterator[str]:
    yield "# Python"
    yield (
        "The names on this page, with the members that it lists, are the public interface. Reach them with "
        "`import cml_robot as cml`. **Every submodule is internal, and may change in any release.** Units are metres, "
        "seconds and radians, and quaternions are `[x, y, z, w]`. In the shapes of arrays, D counts the robot's joints. "
        "[The examples](../tutorials/examples.md) show these names in use."
    )
    for section, names in PUBLIC.items():
        yield f"## {section}"
        for name, members in names.items():
            yield from _described(name, members.split())


def _described(name: str, members: list[str]) -> Iterator[str]:
    public = getattr(cml, name)
    is_called = name not in RESULTS and not (inspect.isclass(public) and issubclass(public, Exception))
    arguments = _arguments(public) if is_called else {}
    yield f"### `{name}`"
    if is_called:
        yield _signature(name, public)
    methods = [member for member in members if inspect.isroutine(getattr(public, member, None))]
    methods = [member for member in methods if callable(getattr(public, member))]
    text, meanings = _parsed(public)
    if public is cml.Sphere:
        text += " Every shape takes these arguments."
        meanings |= _parsed(Shape)[1]
    elif inspect.isclass(public) and issubclass(public, Shape):
        text += " Its other arguments are as for [`Sphere`](#sphere)."
    for member in set(members) - set(methods) - set(meanings):
        if inspect.isdatadescriptor(value := getattr(public, member, None)) or inspect.isroutine(value):
            meanings[member] = _markdown(inspect.getdoc(value))
    attributes = [member for member in members if member not in methods]
    yield text
    yield from _table([*arguments, *attributes], meanings)
    if attributes and (is_called or not set(attributes) <= set(meanings)):
        yield f"Attributes: {', '.join(f'`{member}`' for member in attributes)}."
    for member in methods:
        method = getattr(public, member)
        text, meanings = _parsed(method)
        yield f"#### `{name}.{member}`"
        yield _signature(member, method)
        yield text
        yield from _table(list(_arguments(method)), meanings)


def _arguments(function: object) -> dict[str, inspect.Parameter]:
    parameters = inspect.signature(function).parameters
    return {name: value for name, value in parameters.items() if name not in ("self", *INTERNAL_ARGUMENTS)}


def _signature(name: str, function: object) -> str:
    parts = []
    for parameter in _arguments(function).values():
        if parameter.kind is parameter.KEYWORD_ONLY and "*" not in parts:
            parts.append("*")
        stars = "**" if parameter.kind is parameter.VAR_KEYWORD else ""
        default = "" if parameter.default is parameter.empty else f" = {parameter.default!r}"
        parts.append(f"{stars}{parameter.name}: {parameter.annotation}{default}")
    result = "" if inspect.isclass(function) else f" -> {inspect.signature(function).return_annotation}"
    line = f"{name}({', '.join(parts)}){result}"
    if len(line) > WIDTH:
        line = "\n".join([f"{name}(", *(f"    {part}," for part in parts), f"){result}"])
    return f"```py\n{line}\n```"


def _parsed(thing: object) -> tuple[str, dict[str, str]]:
    """A docstring's prose, and what it says of each argument or attribute."""
    docstring = inspect.getdoc(thing)
    if not docstring:
        raise SystemExit(f"{thing} is public, and has no docstring")
    paragraphs = []
    meanings = {}
    for section in griffe.Docstring(docstring).parse("google", warnings=False):
        if section.kind.value == "text":
            paragraphs.append(_markdown(section.value))
        elif section.kind.value == "raises":
            paragraphs += [f"Raises `{each.annotation}`: {_line(each.description)}" for each in section.value]
        elif section.kind.value == "returns":
            paragraphs.append(f"Returns: {_line(' '.join(each.description for each in section.value))}")
        else:
            meanings |= {each.name: _line(each.description) for each in section.value}
    return "\n\n".join(paragraphs), meanings


def _table(names: list[str], meanings: dict[str, str]) -> Iterator[str]:
    rows = [f"| `{name}` | {meanings[name]} |" for name in dict.fromkeys(names) if name in meanings]
    if rows:
        yield "\n".join(["| Name | Meaning |", "|---|---|", *rows])


def _markdown(text: str) -> str:
    return text.replace("``", "`")


def _line(text: str) -> str:
    return " ".join(_markdown(text).split()).replace("|", r"\|")


def commands_page() -> Iterator[str]:
    yield "# Commands"
    group = click.Context(main, info_name="cml-robot")
    yield _markdown(inspect.cleandoc(main.help))
    for name, command in main.commands.items():
        context = click.Context(command, group, name)
        yield f"## `cml-robot {name}`"
        yield f"```text\ncml-robot {name} {' '.join(command.collect_usage_pieces(context))}\n```"
        yield _with_code(inspect.cleandoc(command.help))
        rows = [_option_row(option) for option in command.params if isinstance(option, click.Option)]
        if any(rows):
            yield "\n".join(["| Option | Meaning |", "|---|---|", *filter(None, rows)])
        if isinstance(command, SettingsCommand):
            yield "It also takes [the settings](settings.md) as options."


def _option_row(option: click.Option) -> str:
    """Not click's own help record, whose wording changes with its version."""
    if option.hidden:
        return ""
    kinds = {"integer": "N", "float": "X", "choice": ", ".join(getattr(option.type, "choices", ()))}
    kind = option.type.name.split()[0]
    value = "" if option.is_flag else f" {option.metavar or kinds.get(kind, kind.upper())}"
    meaning = option.help or ""
    if option.show_default:
        meaning += f" [default: {option.default}]"
    meaning = re.sub(r"\[default: (.*?)\]", r"Default: \1.", meaning) + (
        " Required." if option.required else ""
    )
    return f"| `{option.opts[0]}{value.replace('|', ' or ')}` | {_with_code(_line(meaning))} |"


def _with_code(text: str) -> str:
    return re.sub(r"(?<!\S)(--[a-z-]+)", r"`\1`", text)


def settings_page() -> Iterator[str]:
    yield "# Settings"
    yield (
        "Every parameter of a node is a setting of the same name. Give it as a key of a settings file, as a launch "
        "argument (`state_timeout:=1`), or as an option of `cml-robot up` (`--state-timeout 1`). "
        "Arguments override the file. The guides give the defaults, and say how to choose."
    )
    for section, settings in SECTIONS.items():
        yield f"## {section}"
        rows = [
            f"| `{setting.name}` | {_line(setting.meaning)} | {', '.join(setting.nodes) or 'the launcher'} |"
            for setting in settings
        ]
        yield "\n".join(["| Setting | Meaning | Read by |", "|---|---|---|", *rows])


def pages() -> dict[Path, str]:
    made = {"python.md": python_page(), "commands.md": commands_page(), "settings.md": settings_page()}
    return {FOLDER / name: "\n\n".join([NOTICE, *blocks]) + "\n" for name, blocks in made.items()}


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8")
