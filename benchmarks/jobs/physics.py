"""Whether planned jobs succeed in PyBullet, where only friction holds the item."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

import cml_robot as cml
from benchmarks.jobs.given import job_files
from benchmarks.results import BadInput, Results
from cml_robot.geometry.poses import pose_matrix, transform
from cml_robot.planning.task_file import TaskFile, read_task_file
from cml_robot.robot.body import shape_hulls
from cml_robot.scene.objects import SceneObject
from cml_robot.util.arrays import Array

NEAR = 0.01  # m from its place
LEAST_SHARE = 0.9


@dataclass(frozen=True, eq=False)
class PlannedJob:
    """One item to pick and place.

    Attributes:
        plan: None if the planner refused, which counts as a job not done.
        place: Where the item should end, (4, 4). By default, where the plan's tool lets go of it.
    """

    name: str
    robot: cml.Robot
    plan: cml.Plan | None
    place: Array | None = None


@dataclass(frozen=True)
class Trial:
    """How a job ended. The item's ``distance`` (m) and ``angle`` (rad) are from its place.

    ``settling`` is its distance, m, from where the plan's tool let go of it.
    """

    name: str
    failure: str | None
    distance: float = np.inf
    angle: float = np.inf
    settling: float = np.inf

    @property
    def succeeded(self) -> bool:
        return self.failure is None and self.distance <= NEAR


def run(results: Results) -> None:
    """Report on the job files in the folder ``jobs`` beside the real data."""
    report(results, job_files(results))


def report(results: Results, jobs: Iterable[Path | PlannedJob], title: str = "Jobs") -> list[Trial]:
    """Simulate job files or plans, and report a table, each job that was not done, and the target."""
    trials = [simulate(job if isinstance(job, PlannedJob) else plan_file(job)) for job in jobs]
    done = [trial for trial in trials if trial.succeeded]
    columns = {
        title: len(trials),
        "Done in physics": len(done),
        "From its place, mm": _median_and_most([1000 * trial.distance for trial in done]),
        "Turned from it, °": _median_and_most([np.degrees(trial.angle) for trial in done]),
        "From where it was let go, mm": _median_and_most([1000 * trial.settling for trial in done]),
        f"Within {1000 * NEAR:g} mm of that": sum(trial.settling <= NEAR for trial in done),
    }
    results.table(list(columns), [list(columns.values())])
    for trial in trials:
        if not trial.succeeded:
            missed = f"the item ended {1000 * trial.distance:.1f} mm from its place"
            results.say(f"{trial.name}: {trial.failure or missed}.")
    results.target(
        f"in physics, at least {LEAST_SHARE:.0%} end with the item within {1000 * NEAR:g} mm of its place",
        f"{len(done)} of {len(trials)}",
        bool(trials) and len(done) >= LEAST_SHARE * len(trials),
    )
    return trials


def plan_file(path: Path) -> PlannedJob:
    """Plan a job file in which one take puts the first of its two objects on the second."""
    given = read_task_file(path, load_prior=lambda skill: None)
    place = _shown_place(given)
    try:
        plan = cml.plan(given.tasks())
    except cml.PlanningError:
        plan = None
    return PlannedJob(path.stem, given.robot, plan, place)


def simulate(job: PlannedJob) -> Trial:
    """Run a job in PyBullet."""
    if job.plan is None:
        return Trial(job.name, "it was not planned")
    if len(job.plan.handled) != 2 or job.plan.handled[0] is None:
        return Trial(job.name, "the plan does not pick and place one object")
    item = job.plan.scene.object(job.plan.handled[0])
    if item.shape is None:
        return Trial(job.name, f"{item.name} has no shape")
    with cml.Simulator(job.robot) as simulator:
        execution = simulator.execute(job.plan)

    positions = job.plan.trajectory.sample(np.array([event.at for event in job.plan.gripper]))
    released = _moved_by_tool(job.robot, positions, item.pose)
    ended = pose_matrix(*execution.objects[item.name])
    error = np.linalg.solve(released if job.place is None else job.place, ended)
    return Trial(
        job.name,
        execution.failure,
        distance=float(np.linalg.norm(error[:3, 3])),
        angle=float(Rotation.from_matrix(error[:3, :3]).magnitude()),
        settling=float(np.linalg.norm(ended[:3, 3] - released[:3, 3])),
    )


def _shown_place(given: TaskFile) -> Array:
    """(4, 4): where the take left the item, relative to the tray as it now stands. The planner has no part in it."""
    takes = given.demonstrations
    if len(takes) != 1 or len(takes[0].gripper) != 2 or len(given.scene.objects) != 2:
        raise BadInput(f"{given.where} must have two objects, and one take that closes once and opens once")
    (take,) = takes
    (task,) = given.tasks()
    item, tray = given.scene.objects
    taught = {thing.name: thing.pose for thing in task.taught_objects or take.objects}
    rows = np.searchsorted(take.times, [event.at for event in take.gripper])
    columns = [take.joint_names.index(name) for name in given.robot.joint_names]
    left_at = _moved_by_tool(given.robot, take.positions[rows][:, columns], taught[item.name])
    return _settled(item, tray.pose @ np.linalg.solve(taught[tray.name], left_at), tray)


def _settled(item: SceneObject, released: Array, tray: SceneObject) -> Array:
    """(4, 4): the pose ``released``, made level and lowered on to the tray.

    A teacher lets go a little above the tray and tilted, where nothing can stay.
    """
    own_vertical = item.pose[2, :3]
    levelling, _ = Rotation.align_vectors([[0, 0, 1]], [released[:3, :3] @ own_vertical])
    place = released.copy()
    place[:3, :3] = levelling.as_matrix() @ released[:3, :3]
    bottom, _ = _heights(item.at(place))
    _, top = _heights(tray)
    place[2, 3] -= bottom - top
    return place


def _heights(thing: SceneObject) -> tuple[float, float]:
    """Of its lowest and its highest point, m."""
    hulls = shape_hulls(thing.shape, link=0)
    heights = np.concatenate([transform(thing.pose, hull.vertices)[:, 2] for hull in hulls])
    rounding = max(hull.radius for hull in hulls)
    return heights.min() - rounding, heights.max() + rounding


def _moved_by_tool(robot: cml.Robot, positions: Array, pose: Array) -> Array:
    """A pose (4, 4), carried from the first of two joint positions (2, D) to the second."""
    grasp, release = robot.tool_pose(positions)
    return release @ np.linalg.solve(grasp, pose)


def _median_and_most(values: Sequence[float]) -> str:
    return f"{np.median(values):.1f} (at most {max(values):.1f})" if values else "none"
