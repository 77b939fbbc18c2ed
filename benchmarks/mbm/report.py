"""The tables and targets for one robot."""

from __future__ import annotations

import csv
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from benchmarks.mbm.methods import TITLES
from benchmarks.mbm.problems import scene_of
from benchmarks.planners.attempts import Attempt, milliseconds, time_percentiles
from benchmarks.planners.problem import BUDGET, Problem
from benchmarks.results import Results

Attempts = Mapping[str, Sequence[Attempt]]

SOLVED_SHARE = 0.99
SPEED_UP = 5  # over the baseline on the Panda, at the median and at the 95th percentile
PANDA_LENGTH = 4.7  # rad; the mean over all problems at commit 421c66d


def tables(
    results: Results, robot: str, problems: Sequence[Problem], attempts: Attempts, judged: Collection[str]
) -> None:
    """Each method overall, then by scene, then against ours problem by problem. Every attempt goes to a CSV file."""
    results.say(
        f"{robot}: {len(problems)} problems, with {BUDGET:g} s for each. Times are CPU time, and a refusal counts "
        "at the time that it took. Lengths are means over a method's own paths."
    )
    results.table(
        [
            "Method",
            "Solved",
            "Paths that fail the check",
            "Median (ms)",
            "95th percentile (ms)",
            "Length (rad)",
        ],
        [_overall(method, own, method in judged) for method, own in attempts.items()],
    )
    results.say("By scene: solved, and the median / 95th percentile in ms.")
    scenes = dict.fromkeys(map(scene_of, problems))
    results.table(
        ["Scene", "Problems", *(TITLES[method] for method in attempts)],
        [_by_scene(scene, problems, attempts) for scene in scenes],
    )
    if "ours" in attempts and len(attempts) > 1:
        results.say("cml_robot against each other method, problem by problem.")
        results.table(
            [
                "Against",
                "Only we solve",
                "Only it solves",
                "Both solve",
                "We are faster",
                "Our path is shorter",
            ],
            [_duel(method, attempts["ours"], own) for method, own in attempts.items() if method != "ours"],
        )
    _write_attempts(results, robot, problems, attempts)


def targets(
    results: Results, robot: str, problems: Sequence[Problem], attempts: Attempts, complete: bool
) -> None:
    """Those of our planner. ``complete`` says that no problem was left out."""
    ours = attempts["ours"]
    refused = [problem.name for problem, attempt in zip(problems, ours) if not attempt.solved]
    if refused:
        results.say(f"Refused: {', '.join(refused)}.")
    solved = len(ours) - len(refused)
    enough = solved >= SOLVED_SHARE * len(ours) or (results.quick and len(refused) <= 1)
    results.target(f"{robot}: at least {SOLVED_SHARE:.0%} solved", f"{solved} of {len(ours)}", enough)
    false = [f"{problem.name}: {attempt.fault}" for problem, attempt in zip(problems, ours) if attempt.fault]
    results.target(f"{robot}: no false certificate", "; ".join(false) or "none", not false)
    if robot != "panda":
        return
    if complete:
        length = _mean_length(ours)
        met = round(length, 1) <= PANDA_LENGTH
        results.target(f"panda: paths no longer than {PANDA_LENGTH} rad", f"{length:.2f} rad", met)
    if "baseline" not in attempts:
        results.not_measured("the Panda's speed is set against an earlier checkout; name one with --baseline")
        return
    if not complete:  # a subset has its own mean
        both = [pair for pair in zip(ours, attempts["baseline"]) if pair[0].solved and pair[1].solved]
        length = _mean_length([our for our, _ in both])
        before = _mean_length([their for _, their in both])
        met = round(length, 1) <= round(before, 1)
        results.target(
            "panda: paths no longer than the baseline's", f"{length:.2f} against {before:.2f} rad", met
        )
    gains = time_percentiles(attempts["baseline"]) / time_percentiles(ours)
    for name, gain in zip(("median", "95th percentile"), gains):
        target = f"panda: {SPEED_UP} times as fast as the baseline at the {name}"
        results.target(target, f"{gain:.1f} times", gain >= SPEED_UP)


def _mean_length(attempts: Sequence[Attempt]) -> float:
    lengths = [attempt.length for attempt in attempts if attempt.solved]
    return float(np.mean(lengths)) if lengths else np.nan


def _overall(method: str, attempts: Sequence[Attempt], judged: bool) -> list[object]:
    solved = sum(attempt.solved for attempt in attempts)
    faulty = sum(attempt.fault is not None for attempt in attempts) if judged else "not judged"
    times = map(milliseconds, time_percentiles(attempts))
    return [TITLES[method], solved, faulty, *times, f"{_mean_length(attempts):.2f}"]


def _by_scene(scene: str, problems: Sequence[Problem], attempts: Attempts) -> list[object]:
    members = [index for index, problem in enumerate(problems) if scene_of(problem) == scene]
    row: list[object] = [scene, len(members)]
    for own in attempts.values():
        in_scene = [own[index] for index in members]
        solved = sum(attempt.solved for attempt in in_scene)
        median, slow = map(milliseconds, time_percentiles(in_scene))
        row.append(f"{solved}; {median} / {slow}")
    return row


def _duel(method: str, ours: Sequence[Attempt], theirs: Sequence[Attempt]) -> list[object]:
    both = [(our, their) for our, their in zip(ours, theirs) if our.solved and their.solved]
    only_ours = sum(attempt.solved for attempt in ours) - len(both)
    only_theirs = sum(attempt.solved for attempt in theirs) - len(both)
    faster = sum(our.seconds < their.seconds for our, their in both)
    shorter = sum(our.length < their.length for our, their in both)
    return [TITLES[method], only_ours, only_theirs, len(both), faster, shorter]


def _write_attempts(results: Results, robot: str, problems: Sequence[Problem], attempts: Attempts) -> None:
    with (results.folder / f"{robot}.csv").open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(["method", "problem", "cpu_s", "length_rad", "fault", "refusal"])
        for method, own in attempts.items():
            for problem, each in zip(problems, own):
                writer.writerow([method, problem.name, each.seconds, each.length, each.fault, each.refusal])
