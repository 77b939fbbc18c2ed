"""Pick-and-place jobs from one real take each. Every baseline's path is handed to our planner, to get round obstacles."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation, Slerp

import cml_robot as cml
from benchmarks.jobs import baselines
from benchmarks.jobs.baselines import Shown
from benchmarks.jobs.reach import Method
from benchmarks.jobs.referee import job_referee, stretches_of
from benchmarks.results import MissingInput, Results
from cml_robot.motion.gripper import GripperEvent
from cml_robot.planning.task_file import read_task_file
from cml_robot.reference.joint_transfer import follow
from cml_robot.util.arrays import Array

_APPROACH = 0.04  # m before a gripper event, over which the direction of approach is taken
_STRETCH_SECONDS = 4.0


@dataclass(frozen=True, eq=False)
class Job:
    """A task, the take's joint path (N, D) cut at its events, and the poses (2, 4, 4) of item and tray then and now."""

    task: cml.Task
    shown: list[Array]
    taught: Array
    present: Array

    @classmethod
    def read(cls, file: Path) -> Job:
        given = read_task_file(file, lambda skill: None)
        (task,) = given.tasks()
        (take,) = given.demonstrations
        rows = [0, *np.searchsorted(take.times, [event.at for event in take.gripper]), len(take.times) - 1]
        shown = [take.positions[first : last + 1] for first, last in pairwise(rows)]
        taught, present = (np.array([thing.pose for thing in each]) for each in (take.objects, task.objects))
        return cls(task, shown, taught, present)


@dataclass(frozen=True)
class Verdict:
    """Of one plan: whether the referee found a fault, the approach's error in degrees, and the time to plan in s."""

    is_faulty: bool
    approach: float
    seconds: float


def job_files(results: Results) -> list[Path]:
    """The job files beside the data folder."""
    folder = results.data(".").resolve().parent / "jobs"
    files = sorted(folder.glob("*.yaml"))[:: 5 if results.quick else 1]
    if not files:
        raise MissingInput(f"there are no job files in {folder}")
    return files


def run(results: Results) -> None:
    """Plan each job with each method."""
    jobs = [Job.read(file) for file in job_files(results)]
    tp_gmms = [partial(baselines.tp_gmm, components=k, floor=floor) for k, floor in baselines.TP_GMM_SETTINGS]
    best_tp_gmm = min(
        tp_gmms, key=lambda method: np.median([_unplanned_approach(job, method) for job in jobs])
    )
    methods: dict[str, Callable[[Job], cml.Task]] = {
        "cml_robot": lambda job: job.task,
        "TP-GMM": partial(_as_task, method=best_tp_gmm),
        "DMP": partial(_as_task, method=baselines.dmp),
        "Straight lift and lower": partial(_as_task, method=baselines.lift_and_lower),
    }
    verdicts = {
        name: [each for job in jobs if (each := _judged(job, task(job)))] for name, task in methods.items()
    }
    results.say(f"{len(jobs)} jobs from real takes.")
    results.table(
        ["Method", "Planned", "Faulty", "Median approach error, °", "Median time to plan, s"],
        [
            [
                name,
                len(own),
                sum(each.is_faulty for each in own),
                f"{np.median([each.approach for each in own]):.1f}",
                f"{np.median([each.seconds for each in own]):.3f}",
            ]
            for name, own in verdicts.items()
        ],
    )
    ours = verdicts["cml_robot"]
    faulty = sum(each.is_faulty for each in ours)
    approach = np.median([each.approach for each in ours])
    results.target("no faulty plan", f"{faulty} faulty", not faulty)
    results.target(
        "95% of the jobs done", f"{len(ours) - faulty} of {len(jobs)}", len(ours) - faulty >= 0.95 * len(jobs)
    )
    results.target("a median approach within 15° of the one shown", f"{approach:.1f}°", approach <= 15)


def _judged(job: Job, task: cml.Task) -> Verdict | None:
    try:
        plan = cml.plan(task)
    except cml.PlanningError:
        return None
    stretches = stretches_of(plan)
    item, tray = task.objects
    faults = job_referee("panda").faults(stretches, item.shape, [*task.obstacles, tray.shape], task.clearance)
    poses = [task.robot.tool_pose(stretch) for stretch in stretches]
    is_placed = all(_is_placed(job, index, poses[index][-1]) for index in range(2))
    approach = _approach_error(job, [each[:, :3, 3] for each in poses])
    return Verdict(bool(faults) or not is_placed, approach, plan.plan_seconds)


def _is_placed(job: Job, event: int, pose: Array) -> bool:
    """Whether the tool's pose (4, 4) at an event is as shown, relative to the object, within 5 mm and 3°."""
    shown = np.linalg.solve(job.taught[event], job.task.robot.tool_pose(job.shown[event][-1]))
    error = np.linalg.solve(shown, np.linalg.solve(job.present[event], pose))
    return np.linalg.norm(error[:3, 3]) <= 0.005 and Rotation.from_matrix(
        error[:3, :3]
    ).magnitude() <= np.radians(3)


def _approach_error(job: Job, paths: list[Array]) -> float:
    """The mean angle in degrees between the shown approaches and those of tool paths (N, 3), in the objects' frames."""
    cosines = []
    for event in range(2):
        shown = job.task.robot.tool_pose(job.shown[event])[:, :3, 3]
        cosines.append(_direction(shown, job.taught[event]) @ _direction(paths[event], job.present[event]))
    return float(np.degrees(np.arccos(np.clip(cosines, -1, 1))).mean())


def _direction(path: Array, frame: Array) -> Array:
    offsets = path[::-1] - path[-1]
    distances = np.linalg.norm(offsets, axis=1)
    row = np.argmax(distances >= min(_APPROACH, distances.max()))
    return frame[:3, :3].T @ offsets[row] / distances[row]


def _unplanned_approach(job: Job, method: Method) -> float:
    return _approach_error(job, [poses[:, :3, 3] for poses in _tool_paths(job, method)])


def _tool_paths(job: Job, method: Method) -> list[Array]:
    """Tool poses (N, 4, 4) for each stretch. The orientation turns evenly between those at its ends."""
    base = np.eye(4)
    taught = pairwise([base, *job.taught, job.taught[-1]])
    present = pairwise([base, *job.present, job.present[-1]])
    paths = []
    for stretch, old, new in zip(job.shown, map(np.array, taught), map(np.array, present)):
        shown = job.task.robot.tool_pose(stretch)
        positions = method([Shown(shown[:, :3, 3], old)], new)
        ends = new @ np.linalg.inv(old) @ shown[[0, -1]]
        turning = Slerp([0, 1], Rotation.from_matrix(ends[:, :3, :3]))
        poses = np.tile(base, (len(positions), 1, 1))
        poses[:, :3, 3] = positions
        poses[:, :3, :3] = turning(np.clip(np.linspace(-0.25, 1.25, len(positions)), 0, 1)).as_matrix()
        paths.append(poses)
    return paths


def _as_task(job: Job, method: Method) -> cml.Task:
    """The job, with the baseline's motion as a take that was shown among today's objects."""
    robot = job.task.robot
    targets = np.concatenate(_tool_paths(job, method))
    count = len(targets) // 3
    shown = np.concatenate([np.linspace(stretch[0], stretch[-1], count) for stretch in job.shown])
    is_key = np.isin(np.arange(len(targets)) % count, [0, count - 1])
    positions = follow(robot, shown, targets, np.linspace(0, 1, len(targets)), is_key)
    times = np.arange(len(targets)) * _STRETCH_SECONDS / count
    events = (GripperEvent(times[count], closes=True), GripperEvent(times[2 * count], closes=False))
    take = cml.Demonstration(robot.joint_names, times, positions, gripper=events, objects=job.task.objects)
    return replace(job.task, reference=cml.fit_reference([take]))
