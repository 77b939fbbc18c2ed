"""Time and memory at ten times the obstacles and ten times the duration."""

from __future__ import annotations

from collections import defaultdict
from contextlib import suppress
from functools import partial

import numpy as np

import cml_robot as cml
from benchmarks.arm import cases, methods
from benchmarks.arm.referee import referee_for
from benchmarks.results import Results
from cml_robot.planning import warm_up
from cml_robot.report.deviation import deviation

BASE = "10 obstacles, one swing of 3 s"


def variants(index: int) -> dict[str, cml.Task]:
    """One task and its larger forms. One obstacle blocks the first swing; the others stand close by."""
    name, rng = cases.ROBOTS[index % len(cases.ROBOTS)], np.random.default_rng([3, index])
    points = cases.waypoints(name, rng, swings=10)
    short, slow, long = (
        cml.fit_reference(cases.demonstrations(name, through, rng, 1, slower))
        for through, slower in ((points[:3], 1), (points[:3], 10), (points, 1))
    )
    referee = referee_for(name)
    while True:
        obstacles = [cases.blocker(name, short.positions, rng)]
        if referee.is_clear(points[-1], 2 * cases.CLEARANCE):
            break
    obstacles += [cases.bystander(name, np.r_[short.positions, long.positions], rng, 200) for _ in range(9)]
    more = [cases.bystander(name, short.positions, rng, 20) for _ in range(90)]
    return {
        BASE: cases.task(name, short, obstacles),
        "100 obstacles": cases.task(name, short, obstacles + more),
        "the same swing in 30 s": cases.task(name, slow, obstacles),
        "ten swings in 30 s": cases.task(name, long, obstacles),
    }


def run(results: Results) -> None:
    """Compare each larger task with its own base."""
    count, measured = 3 if results.quick else 6, defaultdict(list)
    for index in range(count):
        for name, task in variants(index).items():
            warm_up(task.robot)
            outcome = methods.ours(task, referee_for(task.robot.name))
            memory = methods.peak_bytes(partial(_plan, task)) / 1e6
            error = deviation(task.robot, outcome.path, task.reference.takes) if outcome.good else np.nan
            measured[name].append((outcome.seconds, memory, 1000 * error, outcome.good, bool(outcome.fault)))
    tables = {name: np.array(rows) for name, rows in measured.items()}
    results.say(f"Scaling: medians over {count} generated tasks. Memory is the peak that planning allocates.")
    results.table(
        ["Task", "Solved", "CPU s", "Memory (MB)", "Deviation (mm)"],
        [
            [name, int(table[:, 3].sum()), *map("{:.3g}".format, np.nanmedian(table[:, :3], axis=0))]
            for name, table in tables.items()
        ],
    )
    base = tables.pop(BASE)
    for name, table in tables.items():
        seconds, memory = np.median(table[:, :2] / base[:, :2], axis=0)
        solved = table[:, 3].sum()  # a quick refusal is no proof of scaling
        results.target(
            f"{name}: at most 10 times the time and memory",
            f"{seconds:.1f} and {memory:.1f} times, with {solved:.0f} of {count} solved",
            max(seconds, memory) <= 10 and solved > count / 2 and not table[:, 4].any(),
        )


def _plan(task: cml.Task) -> None:
    with suppress(cml.PlanningError):
        cml.plan(task)
