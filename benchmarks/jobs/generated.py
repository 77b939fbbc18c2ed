"""Generated jobs among clutter, on two arms with different grippers: is any certificate false?"""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy.spatial.transform import Rotation

import cml_robot as cml
from benchmarks.jobs.referee import job_referee, stretches_of
from benchmarks.results import Results
from cml_robot.demo.pick import TABLE, PickLayout, pick_demonstration, pick_obstacle
from cml_robot.geometry.shapes import Shape

ROBOTS = ("panda", "xarm_gripper")
_ROOM = 0.17  # m on the table between clutter and either object, so that most jobs can be done


def run(results: Results) -> None:
    """Plan jobs on each arm, and have PyBullet judge every plan."""
    count = 15 if results.quick else 300
    rows = []
    false_certificates = 0
    for name in ROBOTS:
        referee = job_referee(name)
        seconds = []
        faulty = 0
        for seed in range(count):
            task = generated_job(referee.robot, np.random.default_rng(seed))
            try:
                plan = cml.plan(task)
            except cml.PlanningError:
                continue
            block, tray = task.objects
            faults = referee.faults(
                stretches_of(plan), block.shape, [*task.obstacles, tray.shape], task.clearance
            )
            if faults:
                results.say(f"{name}, job {seed}: {', '.join(sorted(faults))}.")
            faulty += bool(faults)
            seconds.append(plan.plan_seconds)
        false_certificates += faulty
        rows.append(
            [
                name,
                count,
                len(seconds),
                faulty,
                *(f"{each:.3f}" for each in np.quantile(seconds, [0.5, 0.95])),
            ]
        )
    results.table(
        ["Arm", "Generated jobs", "Planned", "False certificates", "Median, s", "95th percentile, s"], rows
    )
    results.target(
        "no false certificate, carried object included", f"{false_certificates}", not false_certificates
    )


def generated_job(robot: cml.Robot, rng: np.random.Generator) -> cml.Task:
    """One generated take, then another layout with a block of any size, a divider and clutter."""
    take = pick_demonstration(robot, PickLayout(), rng)
    layout = PickLayout.random(rng)
    block, tray = layout.objects
    if rng.random() < 0.3:
        block = replace(block, shape=cml.Cylinder(block.position, rng.uniform(0.012, 0.028), 0.1))
    else:
        block = replace(
            block, shape=cml.Box(block.position, (rng.uniform(0.03, 0.16), rng.uniform(0.02, 0.055), 0.1))
        )
    obstacles = [TABLE, pick_obstacle(layout, rng), *(_clutter(layout, rng) for _ in range(rng.integers(4)))]
    return cml.Task(robot, cml.fit_reference([take]), obstacles, objects=[block, tray])


def _clutter(layout: PickLayout, rng: np.random.Generator) -> Shape:
    while True:
        position = rng.uniform([0.35, -0.45, 0.08], [0.78, 0.45, 0.3])
        if np.linalg.norm(position[:2] - [layout.block, layout.tray], axis=1).min() > _ROOM:
            break
    if rng.random() < 0.5:
        return cml.Sphere(position, rng.uniform(0.01, 0.05))
    orientation = Rotation.from_rotvec(rng.normal(0, 1, 3)).as_quat()
    return cml.Box(position, rng.uniform(0.005, 0.1, 3), orientation=orientation)
