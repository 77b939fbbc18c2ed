"""Priors on real Panda demonstrations: what they save, and what they cost as tasks pile up."""

from __future__ import annotations

import time
import tracemalloc
from collections import defaultdict
from dataclasses import replace

import numpy as np
from matplotlib.figure import Figure
from scipy.stats import sem
from tqdm import tqdm

import cml_robot as cml
from benchmarks import skill_baselines as baselines
from benchmarks.results import Results, mean_and_error
from cml_robot.report.deviation import deviation
from cml_robot.util.arrays import Array

GROUPS = ("pick-banana-short", "pick-fruit-basket-short", "pour-coffee-short")
OURS = "Prior: φ and covariance"
CONTROL = "No prior, one demonstration"
HELPED = "Prior, one demonstration"
STEPS = 30


def run(results: Results) -> None:
    """Leave one demonstration out, and reproduce it from its start and goal."""
    robot = cml.Robot.load("panda")
    groups = [cml.read_demonstrations(results.data(f"panda/{name}") / "*.csv", robot) for name in GROUPS]
    references = [[cml.fit_reference([take]) for take in group] for group in groups]
    _leave_one_out(results, robot, groups, references)
    _demonstrations_needed(results, robot, groups, references)
    _growth(results, robot, references[0])


def _trained(robot: cml.Robot, references: list[cml.Reference], seed: int, steps: int = STEPS) -> cml.Prior:
    learner = cml.SkillLearner(robot, seed=seed)
    for reference in references:
        learner.add(reference)
    return learner.train(steps).prior


def _error(robot: cml.Robot, path: Array, take: cml.Demonstration) -> float:
    return 1000 * deviation(robot, path, [take.positions])


def _planned(
    robot: cml.Robot, take: cml.Demonstration, reference: cml.Reference | None, prior: cml.Prior | None
) -> float:
    """Deviation (mm) from ``take`` of the whole certified plan, with any approach, between its two ends."""
    start, goal = np.clip(take.positions[[0, -1]], robot.limits.lower, robot.limits.upper)
    trajectory = cml.plan(cml.Task(robot, reference, start=start, goal=goal, prior=prior)).trajectory
    return _error(robot, trajectory.sample(np.linspace(0, trajectory.duration, 1000)), take)


def _leave_one_out(
    results: Results,
    robot: cml.Robot,
    groups: list[list[cml.Demonstration]],
    references: list[list[cml.Reference]],
) -> None:
    seeds = range(1 if results.quick else 2)
    errors: dict[str, list[list[float]]] = defaultdict(lambda: [[] for _ in groups])
    by_seed: dict[int, list[float]] = defaultdict(list)
    cases = [
        (g, i) for g, group in enumerate(groups) for i in range(0, len(group), 4 if results.quick else 1)
    ]
    for g, index in tqdm(cases, "Leave one out", disable=None):
        take, others = groups[g][index], references[g][:index] + references[g][index + 1 :]
        paths, ends = (
            np.array([baselines.on_grid(reference) for reference in others]),
            take.positions[[0, -1]],
        )
        for name, method in baselines.GOAL_ONLY.items():
            errors[name][g].append(_error(robot, method(paths, *ends), take))
        for seed in seeds:
            prior = _trained(robot, others, seed)
            by_seed[seed].append(_planned(robot, take, None, prior))
        errors[OURS][g].append(float(np.mean([by_seed[seed][-1] for seed in seeds])))
        alone = replace(prior, knowledge=replace(prior.knowledge, rank=0))
        errors["Prior: φ alone"][g].append(_planned(robot, take, None, alone))
    results.say(
        f"Leave one out, given only start and goal: deviation in mm over {len(cases)} demonstrations."
    )
    rows = [
        [name, *map(mean_and_error, each), mean_and_error(np.concatenate(each))]
        for name, each in errors.items()
    ]
    results.table(["Method", *GROUPS, "All"], rows)
    results.say(
        "The prior's mean for each seed: " + ", ".join(f"{np.mean(each):.1f}" for each in by_seed.values())
    )
    mean, allowed = np.concatenate(errors[OURS]).mean(), 32 if results.quick else 25
    results.target(f"mean deviation at most {allowed} mm", f"{mean:.1f} mm", mean <= allowed)


def _demonstrations_needed(
    results: Results,
    robot: cml.Robot,
    groups: list[list[cml.Demonstration]],
    references: list[list[cml.Reference]],
) -> None:
    """KMP and the prior on the same unseen takes, with more and more of the group's other takes."""
    counts, rng = (1, 2, 3, 5, 8, 12), np.random.default_rng(0)
    errors: dict[tuple[str, int], list[float]] = defaultdict(list)
    kmp: dict[int, list[list[float]]] = defaultdict(list)
    for group, fitted in zip(groups, references):
        for _ in range(1 if results.quick else 5):
            order = rng.permutation(len(group))
            unseen, shown, past = [group[i] for i in order[:2]], order[2], order[3:]
            alone = {take.name: _planned(robot, take, fitted[shown], None) for take in unseen}
            for count in counts:
                prior = _trained(robot, [fitted[i] for i in past[:count]], 0, STEPS // 3)
                reference = cml.fit_reference([group[i] for i in order[2 : 2 + count]])
                for take in unseen:
                    start, goal = take.positions[[0, -1]]
                    paths = (baselines.kmp(reference, start, goal, *each) for each in baselines.KMP_SETTINGS)
                    kmp[count].append([_error(robot, path, take) for path in paths])
                    errors[CONTROL, count].append(alone[take.name])
                    errors["Prior, no demonstration", count].append(_planned(robot, take, None, prior))
                    errors[HELPED, count].append(_planned(robot, take, fitted[shown], prior))
    names = ["KMP", *dict.fromkeys(name for name, _ in errors)]
    for count, table in kmp.items():  # KMP gets its best setting in hindsight
        errors["KMP", count] = [row[np.mean(table, axis=0).argmin()] for row in table]
    results.say("Deviation in mm from unseen takes, after N demonstrations (KMP) or N past tasks (prior).")
    results.table(
        ["N", *counts], [[name, *(mean_and_error(errors[name, n]) for n in counts)] for name in names]
    )
    changes = {count: np.subtract(errors[HELPED, count], errors[CONTROL, count]) for count in counts}
    results.target(
        "with one demonstration, a prior of any size does no worse than none, within one standard error",
        ", ".join(f"{mean_and_error(change)} mm at {count}" for count, change in changes.items()),
        all(change.mean() <= sem(change) for change in changes.values()),
    )
    for name in names[2:]:
        level = np.mean(errors[name, counts[-1]])
        needed = next(
            (str(n) for n in counts if np.mean(errors["KMP", n]) <= level), f"more than {counts[-1]}"
        )
        results.say(
            f"To match '{name}' after {counts[-1]} tasks, the demonstrations that KMP needs: {needed}."
        )
    figure = Figure(figsize=(6, 3.5), tight_layout=True)
    axes = figure.add_subplot(xlabel="Demonstrations (KMP) or past tasks (prior)", ylabel="Deviation (mm)")
    for name in names:
        values = np.array([errors[name, n] for n in counts])
        axes.errorbar(
            counts, values.mean(axis=1), values.std(axis=1) / np.sqrt(values.shape[1]), label=name, capsize=3
        )
    axes.legend()
    figure.savefig(results.folder / "learning-curve.png")


def _growth(results: Results, robot: cml.Robot, references: list[cml.Reference]) -> None:
    """Memory held and the time of one round, with tasks generated by shifting the real ones."""
    rng, rows = np.random.default_rng(0), []
    for total in (100, 300 if results.quick else 1000):
        tracemalloc.start()
        learner = cml.SkillLearner(robot)
        for index in range(total):
            reference = references[index % len(references)]
            learner.add(replace(reference, takes=reference.takes + rng.normal(0, 0.02, 7)))
        learner.train(0)
        held = tracemalloc.get_traced_memory()[0]
        tracemalloc.stop()
        began = time.process_time()
        stored = len(learner.train().prior.to_bytes())
        rows.append((total, held / 1e6, stored / 1e3, time.process_time() - began))
    results.table(
        ["Tasks", "Learner's memory (MB)", "Stored prior (kB)", "One round of 40 steps (CPU s)"],
        [[total, f"{memory:.1f}", f"{size:.0f}", f"{seconds:.2f}"] for total, memory, size, seconds in rows],
    )
    memory, seconds = rows[1][1] / rows[0][1], rows[1][3] / rows[0][3]
    results.target(
        "memory and time stay bounded", f"{memory:.2f} and {seconds:.2f} times", max(memory, seconds) < 2
    )
