"""Learning across layouts: a generated family of jobs whose shape depends on where the objects stand."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace
from itertools import pairwise

import numpy as np
from tqdm import tqdm

import cml_robot as cml
from benchmarks.results import Results, mean_and_error
from cml_robot.demo.pick import TABLE, PickLayout, pick_demonstration
from cml_robot.motion.warping import arc_length
from cml_robot.report.deviation import deviation
from cml_robot.robot.inverse_kinematics import inverse_kinematics

COUNTS = (1, 10, 100)
BLENDING = "Blending alone"
WITHOUT_RESIDUAL = "Prior without the residual"
PRIOR = "Prior"
_BUDGET = 30.0  # s; speed is not measured here


def run(results: Results) -> None:
    """Teach 1, 10 and 100 tasks, plan in unseen layouts, and compare with a take that was shown there."""
    robot = cml.Robot.load("panda")
    seeds = 1 if results.quick else 3
    errors: dict[tuple[str, int], list[float]] = defaultdict(list)
    residuals = dict.fromkeys(COUNTS, 0)
    between_takes = []
    for seed in tqdm(range(seeds), "Learning across layouts", disable=None):
        rng = np.random.default_rng(seed)
        taught = [demonstration(robot, PickLayout.random(rng), rng) for _ in range(COUNTS[-1])]
        layouts = [PickLayout.random(rng) for _ in range(5 if results.quick else 20)]
        unseen = [demonstration(robot, layout, rng) for layout in layouts]
        for layout, take in zip(layouts, unseen):
            again = demonstration(robot, layout, rng)
            between_takes.append(1000 * deviation(robot, again.positions, [take.positions]))

        learner = cml.SkillLearner(robot, seed=seed)
        for known, count in pairwise((0, *COUNTS)):
            for take in taught[known:count]:
                learner.add(cml.fit_reference([take]))
            prior = learner.train().prior
            assert prior.job is not None
            residuals[count] += prior.job.kernel is not None
            tasks = {
                BLENDING: cml.Task(robot, cml.fit_reference(taught[:count], robot)),
                WITHOUT_RESIDUAL: cml.Task(robot, prior=replace(prior, job=replace(prior.job, kernel=None))),
                PRIOR: cml.Task(robot, prior=prior),
            }
            for name, task in tasks.items():
                errors[name, count] += [_error(task, take) for take in unseen]

    results.say(f"### Learning across layouts\n\nDeviation in mm in {len(between_takes)} unseen layouts.")
    rows = [[name, *(mean_and_error(errors[name, count]) for count in COUNTS)] for name in tasks]
    rows.append(
        ["Seeds on which the residual joined", *(f"{residuals[count]} of {seeds}" for count in COUNTS)]
    )
    results.table(["Tasks taught", *map(str, COUNTS)], rows)
    results.say(f"Two takes in one layout differ by {mean_and_error(between_takes)} mm.")
    ours = [np.mean(errors[PRIOR, count]) for count in COUNTS]
    blending = min(np.mean(errors[BLENDING, count]) for count in COUNTS)
    results.target(
        "the error falls from 1 to 10 to 100 tasks",
        ", ".join(f"{error:.1f}" for error in ours) + " mm",
        all(later < earlier for earlier, later in pairwise(ours)),
    )
    results.target(
        "it ends below blending alone",
        f"{ours[-1]:.1f} mm against {blending:.1f} at best",
        ours[-1] < blending,
    )


def demonstration(robot: cml.Robot, layout: PickLayout, rng: np.random.Generator) -> cml.Demonstration:
    """The demo's pick, by a teacher with two habits that no displacement of the objects explains.

    The farther the block has to go, the higher it is swung. And its way bows outwards if the tray is farther from
    the base than the block, and inwards if it is nearer.
    """
    take = pick_demonstration(robot, layout, rng)
    poses = robot.tool_pose(take.positions)
    places = poses[:, :3, 3]
    way = np.subtract(layout.tray, layout.block)
    height = 0.5 * (np.linalg.norm(way) - 0.28)
    bow = 0.06 * np.tanh(way[0] / 0.06)

    level_arc = arc_length(places[:, :2])
    at_grasp, at_release = np.interp([event.at for event in take.gripper], take.times, level_arc)
    share = np.clip((level_arc - at_grasp) / (at_release - at_grasp), 0, 1)
    swung = places + np.outer(np.sin(np.pi * share) ** 2, [bow, 0, height])
    positions, reached = inverse_kinematics(robot, swung, poses[:, :3, :3], take.positions)
    if not reached.all():
        raise cml.InputError(f"{robot.name} cannot swing the block at {layout}")
    return replace(take, positions=positions)


def _error(task: cml.Task, unseen: cml.Demonstration) -> float:
    """Of the certified plan among the objects of ``unseen``, mm. A refusal ends the benchmark."""
    trajectory = cml.plan(replace(task, obstacles=[TABLE], objects=unseen.objects), budget=_BUDGET).trajectory
    path = trajectory.sample(np.linspace(0, trajectory.duration, 1000))
    return 1000 * deviation(task.robot, path, [unseen.positions])
