"""From a xacro file to a URDF. That runs the file's expressions, so it is only for files that the user names."""

from __future__ import annotations

import hashlib
import json
import os
import re
import subprocess
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cml_robot.errors import InputError
from cml_robot.robot import cache, xacro_process
from cml_robot.util.fields import located, read_bytes, suggest

MAX_SECONDS = 60.0  # an arm takes less than one
MAX_BYTES = 16 << 20
_CACHE_VERSION = 1
_MOST_WARNINGS = 5
_ABSENT_PACKAGE = re.compile(re.escape(xacro_process.ABSENT) + r"([\w.-]+)")


@dataclass(frozen=True)
class Expansion:
    """What a xacro file stands for.

    Attributes:
        packages: The folder of each package that was given or found.
        defaults: The arguments that were left at their defaults.
        notes: xacro's warnings.
    """

    urdf: str
    packages: dict[str, str]
    defaults: dict[str, str]
    notes: list[str]


def is_xacro(path: Path) -> bool:
    """Only the name decides, so that no content can get itself evaluated."""
    return path.suffix.lower() == ".xacro"


def expand(path: Path, arguments: Mapping[str, str], packages: Mapping[str, Path]) -> Expansion:
    """Expand a file that the user has named, and remember the result for ``last_expansion``."""
    read_bytes(path, MAX_BYTES)  # for the usual messages about a file that cannot be read
    request = _request(path, arguments, packages)
    with located(str(path)):
        answer, printed = _run(request)
        defaults = {name: value for name, value in answer["arguments"].items() if name not in arguments}
        if "error" in answer:
            raise InputError(_explanation(answer, defaults, path.resolve()))
        # xacro passes over an optional include, or a pattern, that finds nothing.
        if absent := _ABSENT_PACKAGE.search(" ".join([*answer["included"], printed])):
            raise InputError(_package_advice(absent[1]))
        for name in arguments:
            if name not in answer["asked"]:
                hint = suggest(name, answer["asked"]) if answer["asked"] else "it has none"
                raise InputError(f"has no xacro argument '{name}'; {hint}")
        if "<link" not in answer["urdf"]:
            raise InputError("makes no links; if it only defines macros, name the file that calls them")
    urdf = re.sub(f"(file://)?{re.escape(xacro_process.ABSENT)}", "package://", answer["urdf"])
    warnings = dict.fromkeys(re.findall(r"^(?:warning|error): (.*)", printed, re.MULTILINE))
    notes = [f"xacro warns: {warning:.200}" for warning in warnings if "is deprecated" not in warning]
    expansion = Expansion(urdf, answer["packages"], defaults, notes[:_MOST_WARNINGS])
    cache.write(_cache_name(request), json.dumps(vars(expansion)).encode())
    return expansion


def last_expansion(path: Path, arguments: Mapping[str, str], packages: Mapping[str, Path]) -> Expansion:
    """What ``expand`` last gave on this machine, which may be out of date. Nothing is evaluated."""
    try:
        return Expansion(**json.loads(cache.read(_cache_name(_request(path, arguments, packages)))))
    except (ValueError, TypeError):
        raise InputError(
            f"{path}: xacro runs code, so it is expanded only if you name it yourself; if you trust it, "
            "run 'cml-robot check-robot' on it or its profile once"
        ) from None


def _request(path: Path, arguments: Mapping[str, str], packages: Mapping[str, Path]) -> dict[str, Any]:
    folders = {name: str(folder.resolve()) for name, folder in packages.items()}
    return {"file": str(path.resolve()), "given": dict(arguments), "packages": folders}


def _cache_name(request: dict[str, Any]) -> str:
    recipe = json.dumps([_CACHE_VERSION, request], sort_keys=True)
    return f"{hashlib.sha256(recipe.encode()).hexdigest()}.expansion"


def _run(request: dict[str, Any]) -> tuple[dict[str, Any], str]:
    """The answer of ``xacro_process``, and what xacro printed."""
    # By its path, since -m would import from the description's folder.
    command = [sys.executable, "-X", "utf8", xacro_process.__file__]
    import_path = [str(Path(__file__).parents[2]), *filter(os.path.isabs, sys.path)]
    try:
        run = subprocess.run(
            command,
            input=json.dumps(request),
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=MAX_SECONDS,
            cwd=Path(request["file"]).parent,
            env={**os.environ, "PYTHONPATH": os.pathsep.join(import_path)},
            check=False,
        )
    except subprocess.TimeoutExpired:
        raise InputError(f"xacro did not finish in {MAX_SECONDS:g} s") from None
    if run.returncode:
        last_line = run.stderr.strip().rpartition("\n")[2]
        raise InputError(f"xacro stopped with status {run.returncode}: {last_line:.200}")
    if len(run.stdout) > MAX_BYTES:
        raise InputError(f"expands to more than {MAX_BYTES >> 20} MiB")
    return json.loads(run.stdout), run.stderr


def _explanation(answer: dict[str, Any], defaults: dict[str, str], path: Path) -> str:
    error = " ".join(answer["error"].split())
    if absent := _ABSENT_PACKAGE.search(error):
        return _package_advice(absent[1])
    if undefined := re.search(r"Undefined substitution argument (\S+)", error):
        return f"needs the argument '{undefined[1]}'; {_argument_advice(undefined[1])}"
    within = "" if answer["error_file"] == str(path) else f" in {answer['error_file']}"
    text = f"xacro fails{within}: {error:.400}"
    if answer["missing_file"] is None:
        return text
    # A default may be meant to fail, as is the UR's type, and then shows in the part of a path that is not there.
    missing = Path(answer["missing_file"])
    absent_parts = [part.name for part in (missing, *missing.parents) if not os.path.exists(part)]
    words = re.findall(r"[\w-]+", absent_parts[-1]) if absent_parts else []
    text = f"cannot find {missing}"
    for name, value in defaults.items():
        if value in words:
            return f"{text}. The argument '{name}' was left at '{value}'; {_argument_advice(name)}"
    if empty := [name for name, value in defaults.items() if not value]:
        return (
            f"{text}. If one of the empty arguments ({', '.join(empty)}) is due, {_argument_advice('NAME')}"
        )
    return text


def _argument_advice(name: str) -> str:
    return (
        f"give it as 'xacro_args: {{{name}: VALUE}}' in a robot profile, "
        f"which 'cml-robot check-robot FILE {name}:=VALUE' writes"
    )


def _package_advice(package: str) -> str:
    return (
        f"cannot find the package {package}; give it as 'packages: {{{package}: FOLDER}}' in a robot profile"
    )
