"""Certified planning beside peers and an earlier checkout: real tasks, generated scenes, and scaling."""

from __future__ import annotations

from collections.abc import Callable
from importlib.util import find_spec

from threadpoolctl import threadpool_limits

from benchmarks.results import MissingInput, Results


def run(results: Results) -> None:
    """Run every chosen part whose data is there."""
    parts = _parts()
    for name in results.chosen("parts", list(parts)):
        try:
            with threadpool_limits(1):
                parts[name](results)
        except MissingInput as reason:
            results.not_measured(reason)


def _parts() -> dict[str, Callable[[Results], None]]:
    for package in ("ompl", "movement_primitives"):
        if find_spec(package) is None:
            raise MissingInput(f"{package} is not installed; it comes with the 'benchmarks' extra")
    from benchmarks.arm import command, scaling, scenes, speed, task_folder

    return {
        "tasks": task_folder.run,
        "speed": speed.run,
        "command": command.run,
        "scenes": scenes.run_generated,
        "reaches": scenes.run_reaches,
        "scaling": scaling.run,
    }
