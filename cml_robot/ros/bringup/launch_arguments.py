"""Refusing the arguments of `ros2 launch` that a launch file does not take. Needs no ROS."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from pathlib import Path

from cml_robot.errors import InputError
from cml_robot.util.fields import suggest

_PACKAGE = "cml_robot"
_OPTIONS_WITH_VALUE = ("--launch-prefix", "--launch-prefix-filter")
# Launch's own actions read these, though no file declares them.
_BUILT_IN = ("launch-prefix", "launch-prefix-filter", "sigterm_timeout", "sigkill_timeout", "emulate_tty")


def is_launched_directly(file: str, command_line: Sequence[str]) -> bool:
    """Whether the command line names this file, rather than one that includes it.

    Launch cannot tell: it includes the first file like any other, and all files share one set of arguments.
    """
    words = [
        word
        for before, word in zip(command_line, command_line[1:])
        if not word.startswith("-") and ":=" not in word and before not in _OPTIONS_WITH_VALUE
    ]
    match words:
        case ["launch", package, name]:
            return package == _PACKAGE and name == Path(file).name
        case ["launch", path]:
            return Path(path).resolve() == Path(file).resolve()
    return False


def refuse_unknown(typed: Sequence[str], known: Collection[str]) -> None:
    """Raise ``InputError`` for the first ``name:=value`` whose name is not known."""
    for argument in typed:
        name = argument.partition(":=")[0]
        if name not in known and name not in _BUILT_IN:
            raise InputError(f"unknown launch argument '{name}'; {suggest(name, known)}")
