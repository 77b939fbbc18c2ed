"""MotionBenchMaker's Panda and UR5 problems, beside an earlier checkout, mplib and VAMP."""

from __future__ import annotations

from contextlib import ExitStack

import cml_robot as cml
from benchmarks.mbm import methods, report
from benchmarks.mbm.problems import read_problems
from benchmarks.mbm.referee import SrdfReferee
from benchmarks.planners.attempts import attempt_all
from benchmarks.planners.process import ServerFailed
from benchmarks.results import MissingInput, Results

ROBOTS = ("panda", "ur5")
QUICK_EVERY = 20


def run(results: Results) -> None:
    """Compare the chosen methods on each chosen robot."""
    chosen = results.chosen("methods", list(methods.TITLES))
    for name in results.chosen("parts", ROBOTS):
        try:
            _compare(results, name, chosen)
        except MissingInput as reason:
            results.not_measured(reason)


def _compare(results: Results, name: str, chosen: list[str]) -> None:
    file = results.data(f"mbm/{name}/problems.json").resolve()
    robot = cml.Robot.load(file.with_name("profile.yaml"))
    every = results.every(QUICK_EVERY)
    problems = read_problems(file, robot.joint_names, every)
    with ExitStack() as running:
        planners = {}
        for method in chosen:
            if not methods.is_available(method, results):
                option = methods.option_of(method)
                results.say(f"Not run, since --{option} was not given: {methods.TITLES[method]}.")
                continue
            try:
                planners[method] = running.enter_context(methods.start(method, results, file.parent, robot))
            except ServerFailed as reason:
                results.not_measured(reason)
        judged = [method for method in planners if method == "ours" or results.options.get("judge_all")]
        referees = dict.fromkeys(judged, SrdfReferee(robot)) if judged else {}
        attempts = attempt_all(planners, problems, referees)
    report.tables(results, name, problems, attempts, judged)
    if "ours" in attempts:
        report.targets(results, name, problems, attempts, complete=every == 1)
