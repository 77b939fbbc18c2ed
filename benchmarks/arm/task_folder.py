"""Task files with real demonstrations, beside the peers. Those named blocked-* must be refused."""

from __future__ import annotations

import resource
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

import cml_robot as cml
from benchmarks.arm import methods, trajopt
from benchmarks.arm.methods import Outcome
from benchmarks.arm.referee import Referee, referee_for
from benchmarks.arm.task_files import GivenTask, read_tasks
from benchmarks.planners.process import ServerFailed
from benchmarks.results import Results
from cml_robot.planning import warm_up
from cml_robot.report.deviation import deviation
from cml_robot.util.arrays import Array

METHODS = ("ours", "rrt-connect", "dmp", "trajopt")
DEVIATION = 24  # mm, at the median
_SUBSET_DEVIATION = 35  # mm
_HEADER = (
    *("Method", "Right", "Paths that fail the check", "Deviation (mm), median / 95th percentile"),
    *("Median (CPU s)", "95th percentile (CPU s)", "Peak memory (MB)"),
)

Method = Callable[[cml.Task, Referee], Outcome]


@dataclass(frozen=True)
class Score:
    """One method on all the tasks.

    Attributes:
        deviation: The median and the 95th percentile, mm.
        seconds: The same of the CPU time.
        memory: This process's peak so far, MB.
    """

    name: str
    right: int
    faulty: int
    deviation: Array
    seconds: Array
    memory: float

    def row(self, in_this_process: bool = True) -> list[object]:
        """For the table."""
        errors = "{:.1f} / {:.1f}".format(*self.deviation)
        memory = f"{self.memory:.0f}" if in_this_process else "-"
        return [self.name, self.right, self.faulty, errors, *map("{:.3f}".format, self.seconds), memory]


class Contest:
    """The tasks, fitted once for all the methods."""

    def __init__(self, given: list[GivenTask]) -> None:
        self.given = given
        self.tasks = [each.contents.task(cml.fit_reference(each.contents.demonstrations)) for each in given]

    def score(self, name: str, method: Method) -> Score:
        """Run a method on every task."""
        outcomes = []
        errors = []
        right = 0
        for given, task in zip(self.given, self.tasks):
            outcome = method(task, referee_for(task.robot.name))
            outcomes.append(outcome)
            right += outcome.path is None if given.is_blocked else outcome.good
            if outcome.path is not None and not given.is_blocked:
                takes = [take.positions for take in given.contents.demonstrations]
                errors.append(1000 * deviation(task.robot, outcome.path, takes))
        faulty = sum(outcome.fault is not None for outcome in outcomes)
        spread = np.percentile(errors or [np.nan], [50, 95])
        return Score(name, right, faulty, spread, methods.median_and_p95(outcomes), _peak_megabytes())


def run(results: Results) -> None:
    """Plan each task with the chosen methods."""
    chosen = results.chosen("methods", METHODS)
    contest = Contest(read_tasks(results))
    scores = {}
    if "ours" in chosen:
        warm_up(contest.tasks[0].robot)
        scores["ours"] = contest.score("cml_robot", methods.ours)
    if "rrt-connect" in chosen:
        scores["rrt-connect"] = contest.score("RRT-Connect, simplified", methods.rrt_connect)
    if "dmp" in chosen:
        scores["dmp"] = _best_dmp(contest)
    rows = [score.row() for score in scores.values()]
    if "trajopt" in chosen:
        rows += _trajopt_rows(results, contest)
    blocked = sum(task.is_blocked for task in contest.given)
    results.say(
        f"{len(contest.tasks)} task files, of which {blocked} must be refused. The DMP has the best of "
        f"{len(methods.DMP_SETTINGS)} settings, in hindsight. "
        "Memory is the whole process's peak so far, so it only rises."
    )
    results.table(_HEADER, rows)
    if "ours" in scores:
        _targets(results, len(contest.tasks), scores["ours"], scores.get("rrt-connect"))


def _best_dmp(contest: Contest) -> Score:
    """In hindsight, the setting that gets most tasks right."""
    scores = [
        contest.score(f"DMP, γ = {gamma}, β = {beta:.1f}", partial(methods.dmp, gamma=gamma, beta=beta))
        for gamma, beta in methods.DMP_SETTINGS
    ]
    return max(scores, key=lambda score: score.right)


def _trajopt_rows(results: Results, contest: Contest) -> list[list[object]]:
    python = results.options.get("trajopt")
    if not python:
        results.say("Not run, since --trajopt was not given: TrajOpt.")
        return []
    rows = []
    try:
        with trajopt.start(python, contest.tasks[0].robot) as process:
            for settings in trajopt.SETTINGS:
                method = partial(trajopt.optimise, process=process, settings=settings)
                rows.append(contest.score(f"TrajOpt, {settings}", method).row(in_this_process=False))
    except ServerFailed as reason:
        results.not_measured(reason)
    return rows


def _targets(results: Results, count: int, ours: Score, rrt_connect: Score | None) -> None:
    allowed = DEVIATION if results.every(quick=2) == 1 else _SUBSET_DEVIATION
    error = ours.deviation[0]
    median, p95 = ours.seconds
    results.target("every task right", f"{ours.right} of {count}", ours.right == count)
    results.target(f"median deviation at most {allowed} mm", f"{error:.1f} mm", error <= allowed)
    results.target(
        "median 0.1 s and 95th percentile 1 s", f"{median:.3f} s and {p95:.3f} s", median <= 0.1 and p95 <= 1
    )
    if rrt_connect is not None:
        peer = rrt_connect.seconds[0]
        results.target(
            "median no slower than RRT-Connect", f"{median:.3f} s against {peer:.3f} s", median <= peer
        )
    results.target("under 1 GB", f"{ours.memory:.0f} MB", ours.memory < 1000)


def _peak_megabytes() -> float:
    return (
        resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
    )
