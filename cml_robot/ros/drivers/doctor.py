"""What `cml-robot doctor` reports, and its checks of the installation. Needs no ROS."""

from __future__ import annotations

import json
import os
import shlex
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

_MODULES = ("rclpy", "torch", "numba", "scipy", "sklearn", "pybullet")
_PATIENCE = 120.0  # s
# Importing, not just finding: a numba built for another NumPy is found, and then fails.
_PROBE = """
import importlib, json, sys
failed = {}
for name in sys.argv[1:]:
    try:
        importlib.import_module(name)
    except Exception as error:
        failed[name] = str(error).strip().split("\\n")[0]
print("\\n" + json.dumps(failed))
"""


@dataclass(frozen=True)
class Finding:
    """Something that was checked. It is wrong if it has a fix.

    Attributes:
        is_unchecked: Nothing wrong was found, but the check could not be finished. The fix says how it can be.
    """

    subject: str
    text: str
    fix: str = ""
    is_unchecked: bool = False


def choose(setting: str, candidates: list[str], otherwise: str) -> str:
    """The fix for a name that leads nowhere."""
    return f"Set {setting} (or namespace) to reach {' or '.join(candidates)}." if candidates else otherwise


def nodes_pythons() -> list[str]:
    """The Python of `cml-robot up` and, if it is another, the one that `ros2 launch` gives the nodes."""
    launched = _launched_python()
    is_other = launched and Path(launched).parent != Path(sys.executable).parent
    return [sys.executable, launched] if is_other else [sys.executable]


def check_python(python: str) -> list[Finding]:
    """Whether that interpreter can import what the nodes need."""
    environment = dict(os.environ)
    environment.pop("_ROS_WHEELS_BOOTSTRAP_COMPLETE", None)  # another environment's wheels set themselves up
    command = [python, "-c", _PROBE, *_MODULES]
    try:
        run = subprocess.run(command, env=environment, capture_output=True, timeout=_PATIENCE, check=True)
        failed = json.loads(run.stdout.splitlines()[-1])
    except (OSError, subprocess.SubprocessError, ValueError, IndexError) as error:
        cause = getattr(error, "strerror", None) or f"it crashed or hung importing {', '.join(_MODULES)}"
        fix = "Activate the virtual environment that has cml_robot, or name a working Python."
        return [Finding("Python", f"{python} cannot be used: {cause}.", fix)]
    return [
        Finding("Python", f"{python} cannot import {name}: {reason}.", _fix(python, name))
        for name, reason in failed.items()
    ] or [Finding("Python", f"{python} imports {', '.join(_MODULES)}.")]


def _fix(python: str, module: str) -> str:
    if module == "rclpy":
        return (
            "Source your ROS 2 installation (/opt/ros/<distribution>/setup.bash) and use its Python version. "
            "On a machine without ROS, install cml_robot with its extra 'ros'."
        )
    package = "scikit-learn" if module == "sklearn" else module
    return (
        f"Run: {shlex.quote(python)} -m pip install {package}. If another Python has it, activate that "
        "virtual environment or give the launch file python:=<its path>."
    )


def _launched_python() -> str:
    for prefix in filter(None, os.environ.get("AMENT_PREFIX_PATH", "").split(os.pathsep)):
        try:
            first = Path(prefix, "lib/cml_robot/cml_executor").read_text().partition("\n")[0]
        except (OSError, ValueError):
            continue
        if environment := os.environ.get("VIRTUAL_ENV"):  # the launch files prefer it to colcon's
            return str(Path(environment, "bin", "python"))
        return first.removeprefix("#!").strip()
    return ""
