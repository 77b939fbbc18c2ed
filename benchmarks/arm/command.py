"""The whole process of ``cml-robot plan``, warm, against an earlier checkout."""

from __future__ import annotations

import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.arm.speed import baseline
from benchmarks.arm.task_files import read_tasks
from benchmarks.planners.process import CHECKOUT, environment
from benchmarks.results import MissingInput, Results

SHARE = 0.5  # of the baseline's time
_TASKS = 8  # at most; the time is mostly start-up, which they share


def run(results: Results) -> None:
    """The two checkouts take turns, after one run each that fills their caches."""
    checkouts = {"cml_robot": CHECKOUT, "cml_robot, baseline": baseline(results)}
    solvable = [task.file for task in read_tasks(results) if not task.is_blocked]
    files = solvable[:: max(1, len(solvable) // _TASKS)][:_TASKS]
    for checkout in checkouts.values():
        time_command(checkout, files[0])
    # (tasks, checkouts, CPU and elapsed)
    seconds = np.array([[time_command(checkout, file) for checkout in checkouts.values()] for file in files])
    rows = []
    for name, own in zip(checkouts, seconds.swapaxes(0, 1)):
        figures = np.percentile(own, [50, 95], axis=0).T.ravel()
        rows.append([name, *map("{:.2f}".format, figures)])
    results.say(f"The whole process of `cml-robot plan`, warm, on {len(files)} task files.")
    results.table(
        [
            "Method",
            "Median (CPU s)",
            "95th percentile (CPU s)",
            "Median (elapsed s)",
            "95th percentile (elapsed s)",
        ],
        rows,
    )
    share = np.median(seconds[:, 0, 0] / seconds[:, 1, 0])
    results.target(
        f"the command in {SHARE} of the baseline's CPU time, at the median", f"{share:.2f}", share <= SHARE
    )


def time_command(checkout: Path, task_file: Path) -> tuple[float, float]:
    """The CPU time and the elapsed time, in s, in which a checkout's command plans a file and writes its report."""
    # The working folder comes first on Python's path, so it must hold no checkout.
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "cml_robot", "plan", str(task_file), "--out", "out"]
        used_before = _children_seconds()
        began = time.perf_counter()
        ended = subprocess.run(command, cwd=folder, env=environment(checkout), capture_output=True, text=True)
        elapsed = time.perf_counter() - began
    if ended.returncode:
        raise MissingInput(
            f"the command of {checkout} failed on {task_file.name}: {ended.stderr.strip()[-300:]}"
        )
    return _children_seconds() - used_before, elapsed


def _children_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
