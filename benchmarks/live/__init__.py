"""Clouds, and going round what gets in the way, on the whole node graph."""

from __future__ import annotations

import importlib.util

from benchmarks.results import MissingInput, Results

PARTS = ("reading", "tasks", "intrusions", "static")


def run(results: Results) -> None:
    if importlib.util.find_spec("rclpy") is None:
        raise MissingInput("this benchmark needs ROS 2")
    for part in results.chosen("parts", PARTS):
        try:
            importlib.import_module(f"{__name__}.{part}").run(results)
        except MissingInput as reason:
            results.not_measured(reason)
