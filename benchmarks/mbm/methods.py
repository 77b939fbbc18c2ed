"""Starting each planner for one of MotionBenchMaker's robots."""

from __future__ import annotations

import shutil
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path

import cml_robot as cml
from benchmarks.planners.process import CHECKOUT, SERVERS, PlannerProcess, start_cml
from benchmarks.planners.urdf import write_urdf
from benchmarks.results import Results

TITLES = {
    "ours": "cml_robot",
    "baseline": "cml_robot, baseline",
    "mplib": "mplib",
    "mplib-raw": "mplib, not simplified",
    "vamp": "VAMP",
}
# The RRT's longest step in rad, and whether links are convex hulls. The manual has those that were tried.
MPLIB_SETTINGS = {"panda": {"range": 0.6, "convex": True}, "ur5": {"range": 1.0, "convex": False}}


def option_of(method: str) -> str:
    """The option that says where a method is, which is also the name of a peer's package."""
    return method.removesuffix("-raw")


def is_available(method: str, results: Results) -> bool:
    """Whether the method's option was given, or its package is in this interpreter."""
    option = option_of(method)
    if method == "ours" or results.options.get(option):
        return True
    return method != "baseline" and find_spec(option) is not None


def start(method: str, results: Results, folder: Path, robot: cml.Robot) -> PlannerProcess:
    """The method's process, for the robot of ``folder``."""
    given = results.options.get(option_of(method))
    if method in ("ours", "baseline"):
        return start_cml(given or CHECKOUT, folder / "profile.yaml")
    python = given or sys.executable
    if method == "vamp":
        return PlannerProcess(SERVERS / "serve_vamp.py", {"name": folder.name}, python)
    return _start_mplib(python, folder, robot, simplify=method == "mplib")


def _start_mplib(python: Path | str, folder: Path, robot: cml.Robot, simplify: bool) -> PlannerProcess:
    settings = MPLIB_SETTINGS[folder.name]
    with tempfile.TemporaryDirectory() as scratch:
        urdf = write_urdf(robot, Path(scratch), settings["convex"])
        if settings["convex"]:  # mplib then looks for this suffix
            for mesh in list(urdf.parent.glob("*.stl")):
                shutil.copy(mesh, f"{mesh}.convex.stl")
        setup = {
            "urdf": str(urdf),
            "srdf": str(folder / f"{folder.name}.srdf"),
            "tool": robot.tool_link,
            "velocity": robot.limits.velocity.tolist(),
            "acceleration": robot.limits.acceleration.tolist(),
            "simplify": simplify,
            **settings,
        }
        return PlannerProcess(SERVERS / "serve_mplib.py", setup, python)
