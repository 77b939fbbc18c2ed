"""Planning the task files, and planning them again after an obstacle moved, against an earlier checkout."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

import cml_robot as cml
from benchmarks.arm.referee import TOLERANCE, Referee, referee_for
from benchmarks.arm.task_files import GivenTask, read_tasks
from benchmarks.planners.attempts import Attempt, attempt_all, judged, milliseconds, time_percentiles
from benchmarks.planners.problem import Problem, obstacle_name
from benchmarks.planners.process import CHECKOUT, PlannerProcess, start_cml
from benchmarks.results import MissingInput, Results

SPEED_UPS = {"median": 4, "95th percentile": 6}
REPLANNING_SHARE = 0.1  # of the baseline's time for the same task
SHIFT = 0.02  # m by which an obstacle moves
_DIRECTIONS = 50  # that are drawn at most, in search of one that leaves the start and the goal clear


def baseline(results: Results) -> Path:
    """The earlier checkout."""
    if not results.options.get("baseline"):
        raise MissingInput("speed is set against an earlier checkout; name one with --baseline")
    return results.options["baseline"].resolve()


def run(results: Results) -> None:
    """Both checkouts plan every task in turns. Then ours plans each solvable one again."""
    earlier = baseline(results)
    tasks = read_tasks(results)
    robot = tasks[0].contents.robot.name
    referee = referee_for(robot)
    with start_cml(CHECKOUT, robot) as ours, start_cml(earlier, robot) as before:
        planners = {"cml_robot": ours, "cml_robot, baseline": before}
        attempts = attempt_all(planners, [task.problem for task in tasks], {"cml_robot": referee})
        _report_planning(results, tasks, attempts)
        if not hasattr(cml, "Planner"):
            raise MissingInput("this checkout has no cml.Planner with which to plan again")
        solvable = [index for index, task in enumerate(tasks) if not task.is_blocked]
        problems = [tasks[index].problem for index in solvable]
        plan_again(ours, problems[0], referee)  # to warm up
        again = [plan_again(ours, problem, referee) for problem in problems]
    report_replanning(
        results, problems, again, [attempts["cml_robot, baseline"][index] for index in solvable]
    )


def plan_again(planner: PlannerProcess, problem: Problem, referee: Referee) -> Attempt:
    """Plan, move the obstacle that is nearest to the plan, and return the second attempt."""
    first = planner.ask(problem.message() | {"keep": True})
    if "refusal" in first:
        return Attempt(first["seconds"], refusal=f"the first plan was refused: {first['refusal']}")
    changed = with_obstacle_moved(problem, first["nearest"], referee)
    second = planner.ask({"again": True, "obstacles": changed.message()["obstacles"]})
    return judged(second, changed, referee)


def with_obstacle_moved(problem: Problem, name: str | None, referee: Referee) -> Problem:
    """Move the named obstacle, or else the first, by ``SHIFT``. The problem's name seeds the direction."""
    names = [obstacle_name(shape, index) for index, shape in enumerate(problem.obstacles)]
    index = names.index(name) if name in names else 0
    shape = problem.obstacles[index]
    rng = np.random.default_rng(list(problem.name.encode()))
    for direction in rng.normal(size=(_DIRECTIONS, 3)):
        shift = SHIFT * direction / np.linalg.norm(direction)
        moved = replace(shape, position=shape.position + shift)
        referee.place([moved])
        if all(referee.is_clear(end, problem.clearance + TOLERANCE) for end in (problem.start, problem.goal)):
            break
    obstacles = list(problem.obstacles)
    obstacles[index] = moved
    return replace(problem, obstacles=obstacles)


def report_replanning(
    results: Results, problems: Sequence[Problem], again: Sequence[Attempt], before: Sequence[Attempt]
) -> None:
    """``before`` is the baseline on the same problems. A refusal counts as slower than any plan."""
    shares = [new.seconds / old.seconds if new.solved else np.inf for new, old in zip(again, before)]
    # Without interpolation, which an infinite share would spoil.
    median, slow = np.sort(shares)[np.ceil(np.array([0.5, 0.95]) * (len(shares) - 1)).astype(int)]
    certified = sum(attempt.solved for attempt in again)
    results.say(
        f"Planning again after the nearest obstacle moved {100 * SHIFT:g} cm. A share is of the baseline's time "
        "for the same task, and is infinite for a refusal."
    )
    results.table(
        [
            "Tasks",
            "Certified",
            "Median (CPU ms)",
            "95th percentile (CPU ms)",
            "Median share",
            "95th percentile",
        ],
        [
            [
                len(again),
                certified,
                *map(milliseconds, time_percentiles(again)),
                f"{median:.3f}",
                f"{slow:.3f}",
            ]
        ],
    )
    if refused := [problem.name for problem, attempt in zip(problems, again) if not attempt.solved]:
        results.say(f"Refused: {', '.join(refused)}.")
    false = [f"{problem.name}: {attempt.fault}" for problem, attempt in zip(problems, again) if attempt.fault]
    results.target("no false certificate on planning again", "; ".join(false) or "none", not false)
    target = f"planning again in {REPLANNING_SHARE} of the baseline's time, at the median"
    results.target(target, f"{median:.3f}", median <= REPLANNING_SHARE)


def _report_planning(
    results: Results, tasks: Sequence[GivenTask], attempts: dict[str, list[Attempt]]
) -> None:
    right = {
        name: sum(
            attempt.solved != task.is_blocked and not attempt.fault for attempt, task in zip(own, tasks)
        )
        for name, own in attempts.items()
    }
    results.say(f"{len(tasks)} task files, planned by this checkout and by the baseline in turns.")
    results.table(
        ["Method", "Right", "Median (CPU ms)", "95th percentile (CPU ms)"],
        [[name, right[name], *map(milliseconds, time_percentiles(own))] for name, own in attempts.items()],
    )
    ours, before = map(time_percentiles, attempts.values())
    all_right = right["cml_robot"] == len(tasks)  # a quick refusal is no gain
    for (name, wanted), gain in zip(SPEED_UPS.items(), before / ours):
        measured = f"{gain:.1f} times, with {right['cml_robot']} of {len(tasks)} right"
        results.target(
            f"{wanted} times as fast as the baseline at the {name}", measured, gain >= wanted and all_right
        )
