"""Predicting a hand-drawn reach from others that went to targets elsewhere."""

from __future__ import annotations

import csv
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from scipy.spatial.transform import Rotation

import cml_robot as cml
from benchmarks.jobs import baselines
from benchmarks.jobs.baselines import Shown
from benchmarks.results import Results, mean_and_error
from cml_robot.geometry.poses import pose_matrix
from cml_robot.motion.warping import resample_evenly, warp
from cml_robot.robot.inverse_kinematics import inverse_kinematics
from cml_robot.util.arrays import Array

Method = Callable[[Sequence[Shown], Array], Array]

_ORIGIN = np.array([0.48, 0.0, 0.3])  # m; of the drawing, in front of a Panda
_NAMES = ("start", "target")
_TARGETS = {1: 20.0, 5: 16.0}  # mm, by the number of takes


def run(results: Results) -> None:
    """Leave each take out, and predict it from one and from five of the others."""
    takes = _takes(results)
    robot = cml.Robot.load("panda")
    methods: dict[str, list[Method]] = {
        "cml_robot": [partial(_planned, robot)],
        "TP-GMM": [
            partial(baselines.tp_gmm, components=k, floor=floor) for k, floor in baselines.TP_GMM_SETTINGS
        ],
        "DMP": [baselines.dmp],
    }
    errors = {
        (name, count): min((_errors(method, takes, count) for method in settings), key=np.mean)
        for name, settings in methods.items()
        for count in _TARGETS
    }
    results.say("Reaches: mm from the take that was left out, after time warping.")
    results.table(
        ["Method", "From one take", "From five"],
        [[name, *(mean_and_error(errors[name, count]) for count in _TARGETS)] for name in methods],
    )
    for count, most in _TARGETS.items():
        error = np.mean(errors["cml_robot", count])
        results.target(f"{most:g} mm from {count} take(s)", f"{error:.1f} mm", error <= most)


def _takes(results: Results) -> list[Shown]:
    with results.data("reach/frames.csv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    takes = []
    for name in sorted({row["take"] for row in rows}):
        path = np.loadtxt(results.data(f"reach/takes/{name}.csv"), delimiter=",", skiprows=1)
        own = {row["frame"]: row for row in rows if row["take"] == name}
        takes.append(Shown(_ORIGIN + path, np.array([_pose(own[frame]) for frame in _NAMES])))
    return takes


def _pose(row: dict[str, str]) -> Array:
    position = _ORIGIN + [float(row[axis]) for axis in "xyz"]
    return pose_matrix(position, Rotation.from_euler("z", float(row["yaw"])).as_quat())


def _errors(method: Method, takes: Sequence[Shown], count: int) -> list[float]:
    """For each take, the mean error in mm over every run of ``count`` consecutive others."""
    errors = []
    for index, unseen in enumerate(takes):
        others = [*takes[:index], *takes[index + 1 :]]
        subsets = [(others * 2)[first : first + count] for first in range(len(others))]
        paths = [resample_evenly(method(subset, unseen.frames), 80) for subset in subsets]
        errors.append(1000 * np.mean([warp(path, resample_evenly(unseen.path, 80))[0] for path in paths]))
    return errors


def _planned(robot: cml.Robot, takes: Sequence[Shown], frames: Array) -> Array:
    """The tool's positions in a certified plan."""
    objects = _objects(frames)
    reference = cml.fit_reference([_demonstration(robot, take) for take in takes], robot, objects)
    trajectory = cml.plan(cml.Task(robot, reference, objects=objects)).trajectory
    return robot.tool_pose(trajectory.sample(np.linspace(0, trajectory.duration, 400)))[:, :3, 3]


def _demonstration(robot: cml.Robot, take: Shown) -> cml.Demonstration:
    downwards = robot.tool_pose(robot.home)[:3, :3]
    positions, _ = inverse_kinematics(robot, take.path, downwards, np.tile(robot.home, (len(take.path), 1)))
    times = np.arange(len(positions)) / 20  # the drawings have no times
    return cml.Demonstration(robot.joint_names, times, positions, objects=_objects(take.frames))


def _objects(frames: Array) -> list[cml.SceneObject]:
    return [cml.SceneObject(name, (0, 0, 0)).at(frame) for name, frame in zip(_NAMES, frames)]
