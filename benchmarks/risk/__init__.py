"""Obstacle poses uncertain by 15 mm: planning for a stated risk, beside padding and the one-dataset game."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.stats import binom

import cml_robot as cml
from benchmarks.arm.referee import referee_for
from benchmarks.results import MissingInput, Results, mean_and_error
from benchmarks.risk import methods
from benchmarks.risk.methods import RISK, STD
from cml_robot.collision.checker import CollisionChecker
from cml_robot.planning import warm_up
from cml_robot.planning.task_file import read_task_file
from cml_robot.report.deviation import deviation
from cml_robot.safety.sample_collisions import collisions
from cml_robot.scene.samples import FRESH, SceneSample
from cml_robot.util.arrays import Array
from cml_robot.util.threads import single_threaded

SCENES = 2000
OURS, PADDED = "cml_robot", "Padding by 3σ"
METHODS: dict[str, Callable[[cml.Task], cml.Trajectory]] = {
    OURS: methods.ours,
    "Ignoring the uncertainty": methods.ignoring,
    PADDED: methods.three_sigma,
    "The least padding that meets the risk": methods.least_padding,
    "The one-dataset game": methods.one_dataset,
}


@dataclass(frozen=True)
class Outcome:
    """CPU seconds; and if there is a plan, its collisions in PyBullet's scenes and its deviation in mm."""

    seconds: float
    collisions: int | None = None
    deviation: float = np.nan

    @property
    def too_risky(self) -> bool:
        """By a one-sided binomial test at 1%."""
        return self.collisions is not None and binom.sf(self.collisions - 1, SCENES, RISK) < 0.01


def run(results: Results) -> None:
    folder = results.data(".").resolve().parent / "tasks"
    files = [file for kind in ("hand", "clutter") for file in sorted(folder.glob(f"{kind}-*.yaml"))]
    if not files:
        raise MissingInput(f"there are no hand-* or clutter-* task files in {folder}")
    tasks, takes = [], []
    for file in files[:: 4 if results.quick else 1]:
        given = read_task_file(file, lambda skill: None)
        task = given.task(cml.fit_reference(given.demonstrations))
        tasks.append(
            replace(task, obstacles=[replace(o, position_std=STD) for o in task.obstacles], risk=RISK)
        )
        takes.append([take.positions for take in given.demonstrations])
    warm_up(tasks[0].robot)
    with single_threaded():
        outcomes = {
            name: [_attempt(method, *case, seed) for seed, case in enumerate(zip(tasks, takes))]
            for name, method in METHODS.items()
        }
        _compare(results, outcomes)
        _gaps(
            results, [task for task, outcome in zip(tasks, outcomes[OURS]) if outcome.collisions is not None]
        )


def _attempt(
    method: Callable[[cml.Task], cml.Trajectory], task: cml.Task, takes: list[Array], seed: int
) -> Outcome:
    began = time.process_time()
    try:
        trajectory = method(task)
    except cml.PlanningError:
        return Outcome(time.process_time() - began)
    seconds, referee = time.process_time() - began, referee_for(task.robot.name)
    path = trajectory.sample(np.linspace(0, trajectory.duration, 3000))
    shifts = np.random.default_rng([7, 7, 7, seed]).normal(0, STD, (len(task.obstacles), SCENES, 3))
    referee.place(task.obstacles)
    return Outcome(
        seconds, int(referee.collides(path, shifts).sum()), 1000 * deviation(task.robot, path, takes)
    )


def _compare(results: Results, outcomes: dict[str, list[Outcome]]) -> None:
    planned = {
        name: [each for each in all_ if each.collisions is not None] for name, all_ in outcomes.items()
    }
    shared = [
        i for i, each in enumerate(zip(*outcomes.values())) if all(o.collisions is not None for o in each)
    ]
    median = {name: np.median([each.deviation for each in own]) for name, own in planned.items()}
    alike = {name: np.median([own[i].deviation for i in shared]) for name, own in outcomes.items()}
    seconds = {name: [each.seconds for each in own] for name, own in outcomes.items()}
    results.say(f"{len(outcomes[OURS])} tasks; {len(shared)} of them are planned by every method.")
    results.table(
        [
            *("Method", "Plans", "Significantly above the risk", "Collision rate, least / median / most (%)"),
            *("Deviation, median / mean (mm)", "Median on the shared tasks (mm)", "CPU s, median / most"),
        ],
        [
            [
                name,
                len(own),
                sum(each.too_risky for each in own),
                " / ".join(
                    f"{100 * n / SCENES:.1f}"
                    for n in np.percentile([e.collisions for e in own], [0, 50, 100])
                ),
                f"{median[name]:.1f} / {np.mean([each.deviation for each in own]):.1f}",
                f"{alike[name]:.1f}",
                f"{np.median(seconds[name]):.2f} / {max(seconds[name]):.1f}",
            ]
            for name, own in planned.items()
            if own
        ],
    )
    risky, solved, padded = (
        sum(each.too_risky for each in planned[OURS]),
        len(planned[OURS]),
        len(planned[PADDED]),
    )
    results.target("no plan collides significantly more than the risk", f"{risky} of {solved}", not risky)
    results.target("solves as many tasks as 3σ padding", f"{solved} against {padded}", solved >= padded)
    results.target(
        "a lower median deviation than 3σ padding",
        f"{median[OURS]:.1f} against {median[PADDED]:.1f} mm; {alike[OURS]:.1f} against {alike[PADDED]:.1f} if shared",
        alike[OURS] < alike[PADDED] and (results.quick or median[OURS] < median[PADDED]),
    )
    results.target("median under 3 s", f"{np.median(seconds[OURS]):.2f} s", np.median(seconds[OURS]) < 3)


def _gaps(results: Results, tasks: Sequence[cml.Task]) -> None:
    """How much more a game's plan collides in fresh scenes than in those that its multiplier player saw."""
    rows = []
    for scenes in (300, 30) if results.quick else (1000, 300, 100, 30):
        row: list[object] = [scenes]
        for datasets in (1, 2):
            seen, fresh = [], []
            for seed, task in enumerate(tasks):
                trajectory, rate = methods.game_on(task, scenes, datasets, seed)
                sample = SceneSample(task.scene, FRESH, SCENES, seed)
                seen.append(100 * rate)
                fresh.append(
                    100 * collisions(CollisionChecker(task.robot, task.scene), trajectory, sample).rate
                )
            row += [
                f"{np.mean(seen):.2f}",
                f"{np.mean(fresh):.2f}",
                mean_and_error(np.subtract(fresh, seen), 2),
            ]
        rows.append(row)
    results.say(f"Collision rates (%) of games that aim at {RISK:.0%}, as means over {len(tasks)} tasks.")
    columns = [f"{name}: {what}" for name in ("One dataset", "Two") for what in ("seen", "fresh", "gap")]
    results.table(["Scenes in all", *columns], rows)
