"""Jobs with objects: see docs/method/benchmarks/jobs.md."""

from __future__ import annotations

from importlib import import_module

from benchmarks.results import MissingInput, Results

_PARTS = ("given", "physics", "generated", "reach", "family", "pace")


def run(results: Results) -> None:
    """Run each part. One that lacks its data or its peer does not keep the others from running."""
    for part in _PARTS:
        try:
            import_module(f"benchmarks.jobs.{part}").run(results)
        except (MissingInput, ModuleNotFoundError) as reason:
            results.not_measured(reason)
