"""The program that expands one xacro file: a request as JSON on its input, and the answer on its output.

It is a process of its own because xacro keeps global state, and teaches PyYAML's safe loader to evaluate code.
"""

from __future__ import annotations

import json
import sys
from contextlib import redirect_stdout
from pathlib import Path
from types import ModuleType
from typing import Any

from cml_robot.robot.packages import find_package

# Stands for a package that is not here. Often only a simulator's plug-in wants it, which does no harm.
ABSENT = "/package-not-found/"


class _Arguments(dict[str, str]):
    """xacro's arguments. It adds the defaults to them; this notes which names it asks for."""

    def __init__(self, given: dict[str, str]) -> None:
        super().__init__(given)
        self.asked: set[str] = set()

    def __contains__(self, name: object) -> bool:
        self.asked.add(str(name))
        return super().__contains__(name)

    def __getitem__(self, name: str) -> str:
        self.asked.add(name)
        return super().__getitem__(name)


def _answer(file: str, given: dict[str, str], packages: dict[str, str]) -> dict[str, Any]:
    import xacro

    def share_directory(package: str) -> str:
        if package not in packages:
            folder = find_package(package, Path(file).parent)
            if folder is None:
                return f"{ABSENT}{package}"
            packages[package] = str(folder)
        return packages[package]

    # xacro asks ROS's index for $(find ...), and this takes the index's place.
    index = ModuleType("ament_index_python.packages")
    vars(index)["get_package_share_directory"] = share_directory
    sys.modules.update({"ament_index_python": ModuleType("ament_index_python"), index.__name__: index})

    arguments = _Arguments(given)
    answer: dict[str, Any] = {}
    try:
        xacro.init_stacks(file)
        with open(file, "rb") as source:
            document = xacro.parse(source)
        _evaluate_name_last(document)
        xacro.process_doc(document, mappings=arguments)
        answer["urdf"] = document.documentElement.toxml()
    except Exception as error:  # whatever an expression in the file raises
        answer["error"] = str(error) or repr(error)
        answer["missing_file"] = _missing_file(error)
        answer["error_file"] = (xacro.filestack or [file])[-1]
    answer["included"] = xacro.all_includes
    return {**answer, "arguments": arguments, "asked": sorted(arguments.asked), "packages": packages}


def _missing_file(error: Exception | None) -> str | None:
    """The file whose absence is at the bottom of an error. xacro keeps each cause as ``exc``."""
    while error is not None and not isinstance(error, FileNotFoundError):
        error = getattr(error, "exc", None)
    return error.filename if error else None


def _evaluate_name_last(document: Any) -> None:
    """Let ``<robot name="$(arg name)">`` use a default that is declared inside it, as Universal Robots' does."""
    robot = document.documentElement
    if "$" in robot.getAttribute("name"):
        setter = document.createElement("xacro:attribute")
        setter.setAttribute("name", "name")
        setter.setAttribute("value", robot.getAttribute("name"))
        robot.removeAttribute("name")
        robot.appendChild(setter)


if __name__ == "__main__":
    with redirect_stdout(sys.stderr):
        result = _answer(**json.load(sys.stdin))
    json.dump(result, sys.stdout)
