"""Teach a robot arm by demonstration, and get motions that are proved clear.

The names in ``__all__`` are the public interface. Modules are imported on first use, so the command starts quickly.
"""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from cml_robot.public import *  # noqa: F403

__all__ = [
    *("Box", "Cylinder", "Mesh", "PointCloud", "Sphere"),
    *("Region", "Scene", "SceneObject", "read_moveit_scene"),
    *("CmlError", "ExecutionError", "InputError", "PlanningError"),
    *("Demonstration", "Reference", "fit_reference", "read_demonstrations"),
    *("Certificate", "Plan", "RiskBound", "Task", "ToolGoal", "Trajectory", "ViaPoint"),
    *("Planner", "certify", "plan"),
    *("Prior", "Robot", "Simulator", "SkillLearner", "Store", "read_task"),
    *("Client", "RunProgress", "RunResult", "StoredTake"),
]


def __dir__() -> list[str]:
    return [*__all__, *(name for name in globals() if name.startswith("__"))]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'cml_robot' has no attribute '{name}'")
    return getattr(import_module("cml_robot.public"), name)
