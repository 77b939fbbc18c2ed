"""Certified planning beside RRT-Connect and a DMP: real tasks, generated scenes, and scaling."""

from __future__ import annotations

from collections.abc import Callable
from importlib.util import find_spec

from threadpoolctl import threadpool_limits

from benchmarks.results import MissingInput, Results


def run(results: Results) -> None:
    """Run every part whose data is there."""
    for part in _parts():
        try:
            with threadpool_limits(1):
                part(results)
        except MissingInput as reason:
            results.not_measured(reason)


def _parts() -> list[Callable[[Results], None]]:
    for package in ("ompl", "movement_primitives"):
        if find_spec(package) is None:
            raise MissingInput(f"{package} is not installed; it comes with the 'benchmarks' extra")
    from benchmarks.arm import scaling, scenes, task_folder

    return [task_folder.run, scenes.run_generated, scenes.run_reaches, scaling.run]
