"""The task files with their obstacles given only as one dense cloud, judged on the true shapes."""

from __future__ import annotations

import time
from dataclasses import replace

import numpy as np
import trimesh

import cml_robot as cml
from benchmarks.arm.referee import referee_for
from benchmarks.arm.task_files import read_tasks
from benchmarks.results import Results
from cml_robot.geometry.poses import transform
from cml_robot.geometry.shapes import Shape
from cml_robot.report.deviation import deviation
from cml_robot.util.arrays import Array

MOST_DEVIATION = 0.03  # m
MOST_SLOWING = 3.0
_SPACING = 0.002  # m between points, on average


def surface_points(shape: Shape) -> Array:
    """Drawn evenly over a sphere, a box or a cylinder, (N, 3)."""
    if isinstance(shape, cml.Sphere):
        mesh = trimesh.creation.icosphere(4, shape.radius)
    elif isinstance(shape, cml.Box):
        mesh = trimesh.creation.box(shape.size)
    else:
        mesh = trimesh.creation.cylinder(shape.radius, shape.height, sections=64)
    points, _ = trimesh.sample.sample_surface(mesh, int(mesh.area / _SPACING**2), seed=0)
    return transform(shape.pose, points)


def run(results: Results) -> None:
    """The time with a cloud includes thinning and indexing it."""
    given = [task for task in read_tasks(results) if not task.is_blocked]
    rows = []
    for number, each in enumerate([given[0], *given]):  # the first warms up
        (task,) = each.contents.tasks()
        points = np.concatenate([surface_points(shape) for shape in task.obstacles])
        began = time.process_time()
        cml.plan(task)
        between = time.process_time()
        try:
            trajectory = cml.plan(replace(task, obstacles=[cml.PointCloud(points=points)])).trajectory
        except cml.PlanningError as refusal:
            results.say(f"{each.file.stem} was refused: {refusal}")
            continue
        seconds = (between - began, time.process_time() - between)
        path = trajectory.sample(np.linspace(0, trajectory.duration, 2000))
        referee = referee_for(task.robot.name)
        referee.place(task.obstacles)
        is_right = not referee.fault(path, task.clearance)
        error = deviation(task.robot, path, [take.positions for take in each.contents.demonstrations])
        rows += [(*seconds, error, is_right, len(points))] if number else []
    as_shapes, as_cloud, error, _, count = np.median(rows, axis=0)
    slow_shapes, slow_cloud, *_ = np.percentile(rows, 95, axis=0)
    right = sum(row[3] for row in rows)
    results.say(f"{len(given)} task files; the median cloud has {count:,.0f} points.")
    results.table(
        ["Obstacles", "Median (CPU ms)", "95th percentile (CPU ms)"],
        [
            ["Shapes", f"{1000 * as_shapes:.1f}", f"{1000 * slow_shapes:.0f}"],
            ["A cloud", f"{1000 * as_cloud:.1f}", f"{1000 * slow_cloud:.0f}"],
        ],
    )
    results.target("every task is solved in its cloud", f"{right} of {len(given)}", right == len(given))
    results.target("median deviation at most 30 mm", f"{1000 * error:.1f} mm", error <= MOST_DEVIATION)
    ratio = as_cloud / as_shapes
    results.target(
        "at most 3 times the time with shapes, at the median", f"{ratio:.1f} times", ratio <= MOST_SLOWING
    )
