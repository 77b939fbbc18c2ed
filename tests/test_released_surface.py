"""What release 0.1.0 (commit 421c66d) offered is still offered. Additions pass.

fixtures/released/surface.json is what the ``describe_*`` functions here and in ros/test_released_names.py gave for
that commit. It is never made again. Nothing here names a module inside the package, so modules are free to move.
"""

import ast
import dataclasses
import inspect
import json
import pkgutil
import re
import runpy
import subprocess
import sys
from pathlib import Path
from unittest import mock

import click
import pytest
import yaml
from click.testing import CliRunner

import cml_robot as cml

CHECKOUT = Path(__file__).parents[1]
RELEASED = json.loads((CHECKOUT / "tests/fixtures/released/surface.json").read_text())
REQUIRED = "(required)"
POSITIONAL = ("POSITIONAL_ONLY", "POSITIONAL_OR_KEYWORD")


def each(section):
    return pytest.mark.parametrize("name", RELEASED[section])


# The Python interface


def describe_signature(function):
    """[name, kind, default] for each parameter."""
    return [
        [p.name, p.kind.name, REQUIRED if p.default is p.empty else repr(p.default)]
        for p in inspect.signature(function).parameters.values()
        if p.name != "self"
    ]


def describe_name(name):
    """The signature of a function, class or method such as ``Robot.load``; None for what has none of its own."""
    owner_name, _, member = name.partition(".")
    owner = getattr(cml, owner_name)
    if not member:
        is_plain_error = inspect.isclass(owner) and owner.__init__ is Exception.__init__
        return None if is_plain_error else describe_signature(owner)
    if inspect.isroutine(getattr(owner, member, None)) and callable(getattr(owner, member)):
        return describe_signature(getattr(owner, member))
    fields = [field.name for field in dataclasses.fields(owner)] if dataclasses.is_dataclass(owner) else []
    if member not in fields and not hasattr(owner, member):
        getattr(cml.Robot.load("panda") if owner is cml.Robot else owner(""), member)
    return None


def breaks(released, present):
    """The parameters for which a call that worked with ``released`` fails, or means something else."""
    broken = []
    places = {name: place for place, (name, _, _) in enumerate(present)}
    for place, (name, kind, default) in enumerate(released):
        if name not in places:
            broken.append(name)
            continue
        _, new_kind, new_default = present[places[name]]
        is_widened = new_kind == "POSITIONAL_OR_KEYWORD" and not kind.startswith("VAR")
        has_moved = kind in POSITIONAL and places[name] != place
        if has_moved or not (new_kind == kind or is_widened) or default not in (REQUIRED, new_default):
            broken.append(name)
    known = [name for name, _, _ in released]
    for name, kind, default in present:
        if name not in known and default == REQUIRED and not kind.startswith("VAR"):
            broken.append(name)
    return broken


@pytest.mark.parametrize(
    ("present", "broken"),
    [
        (lambda a, b=1, *, c=2: 0, []),
        (lambda a=0, b=1, c=2, d=3, *, e=4, **more: 0, []),
        (lambda a, d=3, b=1, *, c=2: 0, ["b"]),
        (lambda a, *, b=1, c=2: 0, ["b"]),
        (lambda a, /, b=1, *, c=2: 0, ["a"]),
        (lambda a, b, *, c=3: 0, ["b", "c"]),
        (lambda x, b=1, *, c=2: 0, ["a", "x"]),
    ],
)
def test_the_comparison_tells_additions_from_breaks(present, broken):
    assert breaks(describe_signature(lambda a, b=1, *, c=2: 0), describe_signature(present)) == broken


@each("python")
def test_a_name_takes_the_same_calls(name):
    released = RELEASED["python"][name]
    present = describe_name(name)
    if released is not None:
        assert not breaks(released, present)
    elif "." in name:
        assert present is None, "an attribute has become a method"


def test_the_public_names_are_listed():
    assert {name for name in RELEASED["python"] if "." not in name} <= set(cml.__all__)
    assert [name for name in dir(cml) if not name.startswith("__")] == sorted(cml.__all__)


def test_classes_keep_their_kinship():
    for error in (cml.InputError, cml.PlanningError, cml.ExecutionError):
        assert issubclass(error, cml.CmlError)
    assert hasattr(cml.Simulator, "__enter__") and hasattr(cml.Simulator, "__exit__")


# Commands


def describe_scripts():
    """The console scripts, and the object that each runs."""
    with mock.patch("setuptools.setup") as setup:
        runpy.run_path(str(CHECKOUT / "setup.py"))
    return dict(entry.split(" = ") for entry in setup.call_args.kwargs["entry_points"]["console_scripts"])


@pytest.fixture(scope="module")
def main():
    return pkgutil.resolve_name(describe_scripts()["cml-robot"])


def describe_command(command):
    """The arguments in order, and the options by each spelling."""
    context = click.Context(command)
    arguments = []
    options = {}
    for parameter in command.params:
        default = parameter.get_default(context)
        entry = {
            "required": parameter.required,
            "values": 0 if getattr(parameter, "is_flag", False) else parameter.nargs,
            "repeats": parameter.multiple,
            "default": str(default) if isinstance(default, (str, int, float, Path)) and default else None,
            "choices": list(getattr(parameter.type, "choices", [])),
        }
        if isinstance(parameter, click.Argument):
            arguments.append(entry)
        else:
            options |= dict.fromkeys(parameter.opts + parameter.secondary_opts, entry)
    return {"arguments": arguments, "options": options}


def accepts(present, released):
    return (
        present["required"] <= released["required"]
        and present["repeats"] >= released["repeats"]
        and present["values"] == released["values"]
        and present["default"] == released["default"]
        and (not present["choices"] or set() < set(released["choices"]) <= set(present["choices"]))
    )


@each("scripts")
def test_a_console_script_can_be_loaded(name):
    target = describe_scripts()[name]
    if name != "cml-robot":
        pytest.importorskip("rclpy")
    assert callable(pkgutil.resolve_name(target))


@each("commands")
def test_a_command_takes_the_same_words(main, name):
    released = RELEASED["commands"][name]
    present = describe_command(main.get_command(click.Context(main), name) if name else main)
    for place, argument in enumerate(released["arguments"]):
        assert accepts(present["arguments"][place], argument), place
    for spelling, option in released["options"].items():
        assert accepts(present["options"][spelling], option), spelling
    added = present["arguments"][len(released["arguments"]) :]
    added += [
        option for spelling, option in present["options"].items() if spelling not in released["options"]
    ]
    assert not any(parameter["required"] for parameter in added)


# Keys of the files that people write

STRAY = {"zzzz": 0}  # near no key, so the refusal lists all that are known there
TASK = {"robot": "panda", "demonstrations": str(CHECKOUT / "sim/tasks/letter/1.csv")}
BALL = {"shape": "sphere", "radius": 0.1, "position": [2, 0, 0]}
PROFILE = {"urdf": str(CHECKOUT / "tests/fixtures/released/arm.urdf"), "tool": "hand"}
PLACES = {
    "task": ("task", STRAY),
    "start": ("task", {"start": STRAY}),
    "goal": ("task", {"goal": STRAY}),
    "via": ("task", {"via": [STRAY]}),
    "reading": ("task", {"reading": STRAY}),
    "offset": ("task", {"reading": {"offset": STRAY}}),
    "obstacles": ("task", {"obstacles": [STRAY]}),
    "observed_poses": ("task", {"obstacles": [BALL | {"observed_poses": [STRAY]}]}),
    "regions": ("task", {"regions": [{"applies_to": "tool", **STRAY}]}),
    "holding": ("task", {"holding": [STRAY]}),
    "moveit_scene": ("task", {"moveit_scene": STRAY}),
    "profile": ("profile", STRAY),
    "attached": ("profile", {"attached": [{"link": "hand", **STRAY}]}),
    "joint_limits": ("profile", {"joint_limits": {"shoulder": STRAY}}),
    "settings": ("settings", STRAY),
}


def describe_keys(main, name, folder):
    kind, content = PLACES[name]
    file = folder / "file.yaml"
    file.write_text(
        yaml.safe_dump({"task": TASK, "profile": PROFILE}.get(kind, {}) | content, sort_keys=False)
    )
    if kind == "profile":
        with pytest.raises(cml.InputError) as raised:
            cml.Robot.load(file)
        refusal = str(raised.value)
    else:
        words = {"task": ["plan", "--out", str(folder)], "settings": ["doctor", "--settings"]}[kind]
        refusal = CliRunner().invoke(main, [*words, str(file)], catch_exceptions=False).output
    listed = re.search(r"'zzzz'.*known: (.*)", refusal)
    assert listed, refusal
    return sorted(listed[1].split(", "))


@each("keys")
def test_a_file_takes_the_same_keys(main, name, tmp_path):
    assert set(RELEASED["keys"][name]) <= set(describe_keys(main, name, tmp_path))


# Launch files and events

# The pip wheels of ROS have no launch packages, so this records what a launch file declares to them.
DECLARED = """
import json, runpy, sys
from unittest.mock import MagicMock
launch = MagicMock()
sys.modules.update(dict.fromkeys(["launch", "launch.actions", "launch_ros", "launch_ros.actions"], launch))
runpy.run_path(sys.argv[1])["generate_launch_description"]()
calls = launch.DeclareLaunchArgument.call_args_list
print(json.dumps({call.args[0]: call.kwargs.get("default_value") for call in calls}))
"""


def describe_launch_file(name):
    """Its arguments and their defaults."""
    command = [sys.executable, "-c", DECLARED, f"launch/{name}"]
    return json.loads(subprocess.run(command, cwd=CHECKOUT, capture_output=True, check=True).stdout)


@each("launch")
def test_a_launch_file_takes_the_same_arguments(name, monkeypatch):
    monkeypatch.delenv("VIRTUAL_ENV", raising=False)
    present = describe_launch_file(name)
    assert RELEASED["launch"][name].items() <= present.items()
    assert None not in present.values()


def test_events_and_occasional_parameters_keep_their_names():
    """No one run gives every event or declares every parameter, so these are looked for among the package's strings."""
    trees = [ast.parse(file.read_text(encoding="utf-8")) for file in Path(cml.__file__).parent.rglob("*.py")]
    strings = {node.value for tree in trees for node in ast.walk(tree) if isinstance(node, ast.Constant)}
    documented = set(re.findall(r"`(\w+)`", (CHECKOUT / "docs/reference/ros.md").read_text(encoding="utf-8")))
    assert set(RELEASED["events"]) <= strings & documented
    assert set(RELEASED["other_parameters"]) <= strings
